"""Write one output row per input row, from a file of any length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.parallel import limit_threads
from mlcli.io.csv.writer import format_line, format_rows
from mlcli.io.frame import make_records
from mlcli.io.table import Column, StringColumn
from mlcli.storage.atomic import atomic_write, check_output
from mlcli.workflows.config import Config
from mlcli.workflows.result import Result
from mlcli.workflows.trained_model import TrainedModel

_PROBABILITY_DIGITS = 9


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
) -> PredictionOutput:
    """Write CSV to `config.out` or to `write`. With `as_records` and no file, return the rows."""
    findings, out = list[Finding](), config.out
    batches = model.predict_batches(config, kept, findings)
    with limit_threads(config.threads):
        if out and out != "-":
            check_output(out, [config.data, model.path, *model.list_input_files()])
            if Path(out).suffix == ".mlcli":
                raise UserError(
                    f"-o names the CSV file of predictions, and {out} is a model's name."
                )
            with atomic_write(out) as file:
                return PredictionOutput(_write_csv(batches, file.write), out, None, findings)
        if as_records:
            records = [record for columns in batches for record in make_records(columns)]
            return PredictionOutput(len(records), None, records, findings)
        return PredictionOutput(_write_csv(batches, write), None, None, findings)


def _write_csv(batches: Iterator[dict[str, Column]], write: Callable[[bytes], object]) -> int:
    rows = 0
    for number, columns in enumerate(batches):
        if not number:
            write(format_line(columns).encode())
        probabilities = (
            n for n, c in columns.items() if n.startswith("p_") and not isinstance(c, StringColumn)
        )
        write(format_rows(columns, dict.fromkeys(probabilities, _PROBABILITY_DIGITS)).encode())
        rows += len(next(iter(columns.values())))
    return rows
