import sys
from typing import Annotated

import typer

from mlcli.cli.options import READING, Json, configured, present
from mlcli.workflows.config import Config

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .mlcli file or a run's id.")]
Keep = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Copy an input column; repeat it.")
]


@configured(
    *("data", "out", "threshold", *READING, "threads", "runs_dir"),
    out="Where the CSV goes. Default: standard output.",
    threshold="Probability or anomaly score from which a row is flagged.",
)
def command(model: Model, config: Config, keep: Keep = None, as_json: Json = False) -> None:
    """One output row per input row, in order, as CSV.

    \b
    Examples:
      mlcli predict model.mlcli new.csv --keep id -o predictions.csv
      cat new.csv | mlcli predict model.mlcli -
    """
    from mlcli.workflows.predict import predict

    present(lambda _: predict(model, config, keep or [], as_json, sys.stdout.buffer.write), as_json)
