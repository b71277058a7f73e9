"""The command line: its commands, and the one place where errors become messages."""

import errno
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import typer

from mlcli import __version__
from mlcli.cli import (
    algorithms,
    batch,
    compare,
    diagnose,
    drift,
    evaluate,
    examples,
    explain,
    export,
    init,
    inspect,
    predict,
    report,
    runs,
    serve,
    train,
    tune,
)
from mlcli.cli.help import GroupedCommand, GroupedCommands
from mlcli.core.errors import DEBUG_VARIABLE, RunFailed, UserError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MODULES = {
    "Prepare": (examples, inspect, init, algorithms),
    "Train": (train, compare, tune, batch, runs),
    "Judge": (evaluate, diagnose, explain, report),
    "Put to use": (predict, drift, serve, export),
}
# By name: the function, and its heading in the help.
COMMANDS = {
    module.__name__.rpartition(".")[2]: (module.command, heading)
    for heading, modules in _MODULES.items()
    for module in modules
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mlcli {__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Train, judge and use machine-learning models on tables.

    \b
    Start with:
      mlcli examples
      mlcli train datasets/penguins.csv --target species
    """


def build(arguments: Sequence[str] = ()) -> typer.Typer:
    app = typer.Typer(
        cls=GroupedCommands,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    # Building every command's options takes longer than some fits.
    asked = [name for name in arguments[:1] if name in COMMANDS]
    for name in asked or COMMANDS:
        command, heading = COMMANDS[name]
        app.command(name, cls=GroupedCommand, rich_help_panel=heading)(command)
    return app


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("note:", record.getMessage(), "yellow")


def _say(label: str, message: str, style: str) -> None:
    from mlcli.render.terminal import show_message

    show_message(label, message, style)


def _invoke(arguments: Sequence[str]) -> int:
    status = 0
    try:
        build(arguments)(list(arguments), prog_name="mlcli")
    except SystemExit as end:
        status = int(end.code or 0)
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    return status


def run(arguments: Sequence[str]) -> int:
    """Carry out one command, and return its exit status."""
    logger = logging.getLogger("mlcli")
    logger.handlers, logger.propagate = [_Notes()], False
    logger.setLevel(logging.INFO)
    # Their failures reach the user as our messages.
    for library in ("distributed", "tornado", "matplotlib"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        return _invoke(arguments)
    except MemoryError:
        error: UserError = RunFailed(
            "Out of memory.", "Use fewer rows or columns, or a smaller model."
        )
    except UserError as refusal:
        error = refusal
    except OSError as failure:
        # Every other output is written by `atomic_write`, which names its file.
        if failure.errno not in _NO_ROOM or failure.filename:
            raise
        error = RunFailed(f"Cannot write standard output: {failure.strerror}.")
    _say("error:", str(error), "bold red")
    return error.exit_status


def run_guarded(arguments: Sequence[str]) -> int:
    """As `run`, with a message in place of a traceback for a failure that nothing foresaw."""
    try:
        return run(arguments)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        problem = f"mlcli failed: {type(error).__name__}: {str(error).strip()[-300:]}"
        _say("error:", f"{problem}. {DEBUG_VARIABLE}=1 shows where.", "bold red")
        return RunFailed.exit_status
