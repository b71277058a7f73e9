"""The `batch` command."""

from typing import Annotated

import typer

from mlcli.cli.options import Json, configured, present
from mlcli.workflows.config import Config

File = Annotated[str, typer.Argument(metavar="FILE.yaml", help="A config with a `grid` of lists.")]
Keep = Annotated[
    str | None, typer.Option(metavar="N", help="Keep only the N best models of each table.")
]
Timeout = Annotated[
    str | None, typer.Option(metavar="SECONDS", help="Give up on a run after this long.")
]
Retry = Annotated[bool, typer.Option("--retry", help="Run again what failed or timed out before.")]


@configured("metric", "scheduler", "threads", "time_limit", "runs_dir")
def command(
    file: File,
    config: Config,
    keep: Keep = None,
    timeout: Timeout = None,
    retry: Retry = False,
    as_json: Json = False,
) -> None:
    """Run every combination that the file lists; resume where it stopped.

    \b
    Examples:
      mlcli batch configs/batch.yaml
      mlcli batch grid.yaml --keep 3 --timeout 60
    """
    from mlcli.workflows.batch import batch

    own = {key: value for key, value in {"keep": keep, "timeout": timeout}.items() if value}
    present(lambda progress: batch(file, config, own, retry, progress), as_json)
