"""The `predict` command."""

import sys
from typing import Annotated

import typer

from mlcli.cli.options import Json, configured, present
from mlcli.workflows.config import READING_KEYS, Config

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .mlcli file or a run's id.")]
Keep = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Copy an input column; repeat it.")
]

Exact = Annotated[
    bool, typer.Option("--exact", help="Leave out the guard against spreadsheet formulas.")
]


@configured(
    *("data", "out", "threshold", *READING_KEYS, "threads", "runs_dir"),
    out="Where the CSV goes. Default: standard output.",
    threshold="Probability or anomaly score from which a row is flagged.",
)
def command(
    model: Model, config: Config, keep: Keep = None, exact: Exact = False, as_json: Json = False
) -> None:
    """One output row per input row, in order, as CSV.

    \b
    Examples:
      mlcli predict model.mlcli new.csv --keep id -o predictions.csv
      cat new.csv | mlcli predict model.mlcli -
    """
    from mlcli.workflows.predict import predict
    from mlcli.workflows.trained_model import open_model

    write = sys.stdout.buffer.write
    present(
        lambda _: predict(open_model(model, config), config, keep or [], as_json, write, exact),
        as_json,
    )
