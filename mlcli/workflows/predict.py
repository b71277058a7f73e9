"""Write one output row per input row, from a file of any length."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.parallel import limit_threads
from mlcli.io.csv.writer import format_line, format_rows, guard_cell
from mlcli.io.frame import make_records
from mlcli.io.table import Column, StringColumn
from mlcli.storage.atomic import atomic_write, check_output
from mlcli.workflows.config import Config
from mlcli.workflows.result import Result
from mlcli.workflows.trained_model import TrainedModel

_PROBABILITY_DIGITS = 9
# The output columns of every task, by which a file of predictions is recognised.
_FIRST_OUTPUT = re.compile(r"prediction(_.+)?|cluster|pc1|anomaly|action")
_OUTPUT = re.compile(
    rf"{_FIRST_OUTPUT.pattern}|p_.+|pc\d+|anomaly_score|value|confidence|lift|because|suggestions"
)
_MAX_HEADER_BYTES = 1 << 22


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
) -> PredictionOutput:
    """Write CSV to `config.out` or to `write`. With `as_records` and no file, return the rows."""
    findings, out, input_names = list[Finding](), config.out, set[str]()
    batches = model.predict_batches(config, kept, findings, input_names)
    with limit_threads(config.threads):
        if out and out != "-":
            check_output(out, [config.data, model.path, *model.list_input_files()])
            if Path(out).suffix == ".mlcli":
                raise UserError(
                    f"-o names the CSV file of predictions, and {out} is a model's name."
                )
            first = next(batches)
            _check_replaceable(Path(out), list(first), input_names)
            with atomic_write(out) as file:
                rows = _write_csv(chain([first], batches), file.write, exact, findings)
            return PredictionOutput(rows, out, None, findings)
        if as_records:
            records = [record for columns in batches for record in make_records(columns)]
            return PredictionOutput(len(records), None, records, findings)
        return PredictionOutput(_write_csv(batches, write, exact, findings), None, None, findings)


def _check_replaceable(path: Path, names: Sequence[str], input_names: Collection[str]) -> None:
    """Refuse to replace any file but predictions: columns of the input, and then outputs."""
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header = next(csv.reader(iter(lambda: file.readline(_MAX_HEADER_BYTES), "")), [])
    except (OSError, csv.Error):
        header = []
    if header in (names, [*map(guard_cell, names)]):
        return
    copied = {*input_names, *map(guard_cell, input_names)}
    outputs = list(dropwhile(copied.__contains__, header))
    if not (
        outputs and _FIRST_OUTPUT.fullmatch(outputs[0]) and all(map(_OUTPUT.fullmatch, outputs))
    ):
        raise UserError(
            f"{path} exists and holds more than predictions.", "Name another file, or remove it."
        )


def _write_csv(
    batches: Iterator[dict[str, Column]],
    write: Callable[[bytes], object],
    exact: bool,
    findings: list[Finding],
) -> int:
    rows, guarded = 0, dict[str, str]()
    for number, columns in enumerate(batches):
        if not number:
            write(format_line(columns, exact).encode())
        probabilities = (
            n for n, c in columns.items() if n.startswith("p_") and not isinstance(c, StringColumn)
        )
        digits = dict.fromkeys(probabilities, _PROBABILITY_DIGITS)
        write(format_rows(columns, digits, exact).encode())
        rows += len(next(iter(columns.values())))
        for name, column in columns.items():
            if not exact and name not in guarded and (text := _find_guarded_text(name, column)):
                guarded[name] = text
    findings += [
        Finding(
            "guarded_cells",
            f"In {quote(name)}, text such as {quote(text)} is written as {guard_cell(text)[:60]}, "
            "so that a spreadsheet or terminal won't run it. --exact writes it unchanged.",
            name,
        )
        for name, text in guarded.items()
    ]
    return rows


def _find_guarded_text(name: str, column: Column) -> str | None:
    """Find a cell, or else the heading, that the formula guard changes."""
    if isinstance(column, StringColumn):
        for code, text in enumerate(column.values):
            if guard_cell(text) != text and code in column.codes:
                return text
    return name if guard_cell(name) != name else None
