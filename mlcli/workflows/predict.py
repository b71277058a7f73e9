"""Write one output row per input row, from a file of any length."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.parallel import limit_threads
from mlcli.io.csv.writer import guard_cell, write_csv
from mlcli.io.frame import make_records
from mlcli.io.output import make_writer, read_column_names
from mlcli.storage.atomic import atomic_write, check_output
from mlcli.workflows.config import Config
from mlcli.workflows.extras import NO_EXTRAS, Extras
from mlcli.workflows.result import Result
from mlcli.workflows.trained_model import TrainedModel

# The output columns of every task, by which a file of predictions is recognised.
_FIRST_OUTPUT = re.compile(r"prediction(_.+)?|cluster|pc1|anomaly|action")
_OUTPUT = re.compile(
    rf"{_FIRST_OUTPUT.pattern}|p_.+|pc\d+|anomaly_score|value|confidence|lift|because|suggestions"
    r"|shap_.+|reason_.+|(lower|upper|set)(_.+)?"
)
# A submission has the columns of a file of true labels, so only its name tells them apart.
_SUBMISSION_NAME = re.compile(
    r"submi|predict|(?<![a-z])(sub|pred|out|output)s?(?![a-z])", re.IGNORECASE
)


@dataclass(frozen=True)
class PredictionOutput(Result):
    rows: int
    # The file that was written, if any.
    out: str | None
    # The predictions, if they were asked for as records.
    records: list[dict[str, Any]] | None
    findings: list[Finding]


def predict(
    model: TrainedModel,
    config: Config,
    kept: Sequence[str],
    as_records: bool,
    write: Callable[[bytes], object],
    exact: bool = False,
    submission: str | None = None,
    extras: Extras = NO_EXTRAS,
) -> PredictionOutput:
    """Write `config.out`, or CSV to `write`. With `as_records` and no file, return the rows."""
    findings, out, input_names = list[Finding](), config.out, set[str]()
    batches = model.predict_batches(config, kept, findings, input_names, submission, extras)
    with limit_threads(config.threads):
        if out and out != "-":
            check_output(out, [config.data, model.path, *model.list_input_files()])
            if Path(out).suffix == ".mlcli":
                raise UserError(f"-o names the file of predictions, and {out} is a model's name.")
            write_file = make_writer(out, exact, findings)
            first = next(batches)
            _check_replaceable(Path(out), list(first), input_names, bool(submission))
            with atomic_write(out) as file:
                rows = write_file(chain([first], batches), file)
            return PredictionOutput(rows, out, None, findings)
        if as_records:
            records = [record for columns in batches for record in make_records(columns)]
            return PredictionOutput(len(records), None, records, findings)
        return PredictionOutput(write_csv(batches, write, exact, findings), None, None, findings)


def _check_replaceable(
    path: Path, names: Sequence[str], input_names: Collection[str], is_submission: bool
) -> None:
    """Refuse to replace any file but predictions: columns of the input, and then outputs."""
    if not path.is_file() or not path.stat().st_size:
        return
    header = read_column_names(str(path))
    if header in (names, [*map(guard_cell, names)]):
        if is_submission and not _SUBMISSION_NAME.search(path.name):
            raise UserError(
                f"{path} exists, and its columns could hold the true labels.",
                "Remove it, or name another file. One named like submission.csv is replaced.",
            )
        return
    copied = {*input_names, *map(guard_cell, input_names)}
    outputs = list(dropwhile(copied.__contains__, header))
    if not (
        outputs and _FIRST_OUTPUT.fullmatch(outputs[0]) and all(map(_OUTPUT.fullmatch, outputs))
    ):
        raise UserError(
            f"{path} exists and holds more than predictions.", "Name another file, or remove it."
        )
