"""The `predict` command."""

import sys
from typing import Annotated

import typer

from mlcli.cli.extras import Explain, ExplainedClass, Interval, Reasons
from mlcli.cli.options import Json, Model, configured, present
from mlcli.workflows.config import DECISION_KEYS, READING_KEYS, Config

Keep = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Copy an input column; repeat it.")
]

Exact = Annotated[
    bool, typer.Option("--exact", help="Leave out the guard against spreadsheet formulas.")
]
Submission = Annotated[
    bool,
    typer.Option("--submission", help="Write only an ID and the prediction, named as the target."),
]
Probability = Annotated[
    bool, typer.Option("--probability", help="As --submission, but with probabilities.")
]


@configured(
    *("data", "out", *DECISION_KEYS, *READING_KEYS, "threads", "runs_dir"),
    out="A .csv, .tsv, .jsonl, .parquet or .xlsx file. Default: CSV on standard output.",
    threshold="Probability or anomaly score from which a row is flagged.",
)
def command(
    model: Model,
    config: Config,
    keep: Keep = None,
    exact: Exact = False,
    submission: Submission = False,
    probability: Probability = False,
    interval: Interval = None,
    explain: Explain = False,
    reasons: Reasons = None,
    explained_class: ExplainedClass = None,
    as_json: Json = False,
) -> None:
    """One output row per input row, in order.

    \b
    Examples:
      mlcli predict model.mlcli new.csv --keep id -o predictions.csv
      mlcli predict model.mlcli test.csv --submission -o submission.csv
      mlcli predict model.mlcli new.csv --interval 0.9 --explain --reasons 3
      cat new.csv | mlcli predict model.mlcli -
    """
    from mlcli.workflows.extras import Extras
    from mlcli.workflows.predict import predict
    from mlcli.workflows.submission import choose_submission
    from mlcli.workflows.trained_model import open_model

    write, form = sys.stdout.buffer.write, choose_submission(submission, probability)
    extras = Extras(explain, reasons, explained_class, interval)
    present(
        lambda _: predict(
            open_model(model, config), config, keep or [], as_json, write, exact, form, extras
        ),
        as_json,
    )
