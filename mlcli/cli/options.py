"""Flags made from the fields of Config, and what every command does with its result."""

import functools
import inspect
import io
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, get_origin

import typer

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.render.views import make_view
from mlcli.workflows.config import Config, get_options
from mlcli.workflows.result import Result


def _find_heading(key: str) -> str:
    """Find an option's heading in the help: the docstring of the spec that declares it."""
    spec = next(kind for kind in Config.__mro__ if key in inspect.get_annotations(kind))
    return (spec.__doc__ or "").partition("\n")[0].removesuffix(".")


_OUTPUT = _find_heading("out")
Json = Annotated[
    bool,
    typer.Option(
        "--json", help="Print one JSON document instead of tables.", rich_help_panel=_OUTPUT
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .mlcli file or a run's id.")]
ModelName = Annotated[
    str | None,
    typer.Argument(metavar="[MODEL]", help="A .mlcli file or a run's id. Default: the newest run."),
]
Plot = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Save the charts as .png or .svg.", rich_help_panel=_OUTPUT),
]
_ConfigFile = Annotated[
    str | None,
    typer.Option("-c", "--config", metavar="FILE", help="A YAML config; flags override it."),
]


def configured(
    *keys: str, from_file: bool = False, **helps: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each key, gathered into its `config` argument.

    `helps` rewords the keys that mean something else to this command.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_config(config_file: str | None = None, **arguments: Any) -> None:
            given = {key: _value(key, arguments.pop(key)) for key in keys}
            config = Config()
            if config_file is not None:
                from mlcli.workflows.config_file import load_config

                config = load_config(config_file)
            given = {key: value for key, value in given.items() if value is not None}
            config = config.update(given)
            if (plot := arguments.get("plot")) is not None:
                from mlcli.render.images import check_image_path

                check_image_path(plot, config.out)
            command(config=config, **arguments)

        annotations: dict[str, Any] = {}
        defaults: dict[str, Any] = {}
        for name, parameter in inspect.signature(command).parameters.items():
            if name == "config":
                annotations |= {key: _annotation(key, helps.get(key)) for key in keys}
                annotations |= {"config_file": _ConfigFile} if from_file else {}
            else:
                annotations[name], defaults[name] = parameter.annotation, parameter.default
        parameters = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=kind
            )
            for name, kind in annotations.items()
        ]
        vars(with_config)["__signature__"] = inspect.Signature(parameters)
        with_config.__annotations__ = annotations
        return with_config

    return decorate


def _annotation(key: str, own_help: str | None) -> Any:
    rule = get_options()[key]
    text = own_help or rule.setting.help
    if key == "data":
        return Annotated[str | None, typer.Argument(metavar="[DATA]", help=text)]
    flags, heading = rule.get_flags(key), _find_heading(key)
    if rule.kind is bool:
        switch = f"{flags[0]}/--no-{flags[0][2:]}"
        return Annotated[bool | None, typer.Option(switch, help=text, rich_help_panel=heading)]
    metavar = rule.setting.metavar or "|".join(rule.setting.choices) or "NAME"
    option = typer.Option(*flags, metavar=metavar, help=text, rich_help_panel=heading)
    return (
        Annotated[list[str] | None, option]
        if get_origin(rule.kind)
        else Annotated[str | None, option]
    )


def _value(key: str, given: Any) -> Any:
    rule = get_options()[key]
    if not isinstance(given, list):
        return given
    if get_origin(rule.kind) is not dict:
        return given[0] if len(given) == 1 else given or None
    for pair in given:
        if "=" not in pair:
            raise UserError(
                f"{rule.get_flags(key)[-1]} takes {rule.setting.metavar}, not {quote(pair)}."
            )
    # A column's name may hold =, and so may a setting's value.
    return dict(
        pair.rsplit("=", 1) if rule.setting.choices else pair.split("=", 1) for pair in given
    )


def use_utf8_when_redirected() -> None:
    """Write standard output as UTF-8 if it goes to a file, which mlcli would read as UTF-8."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)


def present(
    work: Callable[[Callable[[str, int, int], None]], Result],
    as_json: bool,
    plot: str | None = None,
) -> None:
    """Do `work`, which takes a progress callback, then show its result and exit with its status."""
    from mlcli.render.progress import live_progress

    status = 0
    # A reader that has seen enough, such as head, is no error.
    with suppress(BrokenPipeError):
        with live_progress() as progress:
            view = make_view(work(progress))
        if plot is not None:
            from mlcli.render.images import save_charts

            view = save_charts(view, plot)
        status = view.exit_status
        from mlcli.render.terminal import show

        show(view, as_json)
        sys.stdout.flush()
    raise typer.Exit(status)
