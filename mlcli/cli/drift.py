"""The `drift` command."""

from typing import Annotated

import typer

from mlcli.cli.options import Json, Model, configured, present
from mlcli.workflows.config import DRIFT_KEYS, Config

Fail = Annotated[bool, typer.Option("--fail", help="Exit 1 if any column has drifted.")]


@configured(
    *DRIFT_KEYS,
    data="The new rows, which need no labels.",
    group="The column of related rows. Default: as in training, or found in the data; or none.",
)
def command(model: Model, config: Config, fail: Fail = False, as_json: Json = False) -> None:
    """Do new rows differ from those that the model learned from?

    \b
    Examples:
      mlcli drift model.mlcli march.csv
      mlcli drift model.mlcli march.csv --fail --json
    """
    from mlcli.workflows.drift import measure_drift
    from mlcli.workflows.trained_model import open_model

    present(lambda _: measure_drift(open_model(model, config), config, fail), as_json)
