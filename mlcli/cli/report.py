"""The `report` command."""

from collections.abc import Callable
from typing import Annotated

import typer

from mlcli.cli.evaluate import By
from mlcli.cli.options import Json, configured, present
from mlcli.workflows.config import Config

Models = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[MODEL]...", help=".mlcli files or runs' ids. Default: the newest run."
    ),
]
Drift = Annotated[
    str | None, typer.Option(metavar="FILE", help="Also compare these new rows with training.")
]


@configured(
    "out", "threads", "time_limit", "runs_dir", out="Where the page goes. Default: report.html."
)
def command(
    models: Models = None,
    *,
    config: Config,
    drift: Drift = None,
    by: By = None,
    as_json: Json = False,
) -> None:
    """One HTML file on a run, or on several side by side.

    \b
    Examples:
      mlcli report
      mlcli report first.mlcli second.mlcli -o both.html
    """
    from mlcli.render.views.report import write_report
    from mlcli.workflows.report import Report, report
    from mlcli.workflows.trained_model import open_model

    def write(progress: Callable[[str, int, int], None]) -> Report:
        opened = [open_model(name, config) for name in models or ()] or [open_model(None, config)]
        write_report(made := report(opened, config, progress, drift, by or ()))
        return made

    present(write, as_json)
