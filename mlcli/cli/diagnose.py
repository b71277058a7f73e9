"""The `diagnose` command."""

from typing import Annotated

import typer

from mlcli.cli.options import Json, ModelName, Plot, configured, present
from mlcli.workflows.config import Config

Vary = Annotated[
    str | None,
    typer.Option(
        metavar="KEY[=VALUES]", help="The setting of the validation curve. Default: the main one."
    ),
]


@configured("metric", "threads", "time_limit", "runs_dir")
def command(
    model: ModelName = None,
    *,
    config: Config,
    vary: Vary = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Would more rows, or a simpler or richer model, help? Measured by refitting.

    \b
    Examples:
      mlcli diagnose
      mlcli diagnose model.mlcli --vary k=1,5,25 --plot curves.png
    """
    from mlcli.workflows.diagnose import diagnose
    from mlcli.workflows.trained_model import open_model

    present(
        lambda progress: diagnose(open_model(model, config), config, vary, progress), as_json, plot
    )
