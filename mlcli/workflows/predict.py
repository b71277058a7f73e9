"""One output row per input row, from a file of any length or from a DataFrame."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlcli.core.errors import UserError, counted, quoted
from mlcli.io.csv import writer
from mlcli.io.csv.dialect import names_by_position
from mlcli.io.table import Cells, Column, as_cells, table_of_frame
from mlcli.render.blocks import Facts, Finding, Result
from mlcli.storage.atomic import check_output, replacing
from mlcli.tasks import family_of
from mlcli.tasks.base import Opened
from mlcli.tasks.reading import NewData, data_source
from mlcli.workflows.config import Config
from mlcli.workflows.load_model import open_model

_PROBABILITY_DIGITS = 9
_MORE = " Later rows have more."


@dataclass(frozen=True)
class Predictor:
    """A saved model, for use from Python."""

    opened: Opened

    @staticmethod
    def open(path: str) -> "Predictor":
        return Predictor(open_model(path, Config()))

    @property
    def config(self) -> dict[str, Any]:
        """The effective config of the run that made it."""
        return self.opened.saved.config

    def predict(self, frame: Any) -> Any:
        """A DataFrame with the columns that `mlcli predict` writes, and the index of `frame`."""
        table = table_of_frame(frame)
        if not table.has_header and self.opened.saved.schema is not None:
            positions = NewData(self.opened.schema, self.opened.options).positions
            names = names_by_position(positions, len(table.columns), table.source)
            table = replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
        columns = family_of(self.opened.saved.task).predict(self.opened, table)
        for finding in table.findings:
            warnings.warn(finding.message, stacklevel=2)
        return writer.frame_of(columns, frame)


def predict(
    model: str,
    options: Config,
    kept: Sequence[str],
    as_json: bool,
    write: Callable[[bytes], object],
) -> Result:
    """CSV goes to `options.out`, else to `write`; with `as_json` and no file, to the document."""
    opened, source, out = open_model(model, options), data_source(options), options.out
    findings: dict[tuple[str, str | None], Finding] = {}
    batches = _predictions(opened, source, kept, findings)
    document: dict[str, Any] = {}
    if out and out != "-":
        trained = opened.config
        check_output(out, [source, opened.path, trained.data, trained.dev, trained.test])
        if Path(out).suffix == ".mlcli":
            raise UserError(f"-o names the CSV file of predictions, and {out} is a model's name.")
        with replacing(out) as file:
            document = {"rows": _write_csv(batches, file.write), "out": out}
    elif as_json:
        records = [record for columns in batches for record in writer.records_of(columns)]
        document = {"rows": len(records), "predictions": records}
    else:
        _write_csv(batches, write)
    blocks = (
        [Facts([("Wrote", f"{out}: {counted(document['rows'], 'row')}")])]
        if "out" in document
        else []
    )
    return Result(document, blocks, list(findings.values()))


def _write_csv(batches: Iterator[dict[str, Column]], write: Callable[[bytes], object]) -> int:
    rows = 0
    for number, columns in enumerate(batches):
        if not number:
            write(writer.header_line(columns).encode())
        digits = {
            n: _PROBABILITY_DIGITS
            for n, c in columns.items()
            if n.startswith("p_") and not isinstance(c, Cells)
        }
        write(writer.csv_rows(columns, digits).encode())
        rows += len(next(iter(columns.values())))
    return rows


def _predictions(
    opened: Opened,
    source: str,
    kept: Sequence[str],
    findings: dict[tuple[str, str | None], Finding],
) -> Iterator[dict[str, Column]]:
    family, rows = family_of(opened.saved.task), 0
    for table in family.batches(opened, source, kept):
        copied = {name: as_cells(table.columns[name]) for name in map(table.require, kept)}
        if table.rows:
            columns = family.predict(opened, table)
            if clash := copied.keys() & columns.keys():
                raise UserError(f"--keep {quoted(clash.pop())} has the name of an output column.")
            yield copied | columns
        rows += table.rows
        for finding in table.findings:
            first = findings.setdefault((finding.code, finding.column), finding)
            if first is not finding and not first.message.endswith(_MORE):
                findings[finding.code, finding.column] = replace(
                    first, message=first.message + _MORE
                )
    if not rows:
        raise UserError(f"{source} has a header but no rows.")
