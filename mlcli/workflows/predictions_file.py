"""The file of `--predictions`: the predictions behind a score, beside the truth."""

import re
from collections.abc import Iterable
from pathlib import Path

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.io.output import make_writer, read_column_names
from mlcli.storage.atomic import atomic_write, check_output
from mlcli.tasks.supervised.scored_rows import ScoredRows

_COLUMN = re.compile(r"row|fold|(actual|prediction)(_.+)?|p_.+")


class PredictionsFile:
    """It is checked on construction, before any work is done."""

    def __init__(self, path: str, other_files: Iterable[str | None]) -> None:
        others = [*filter(None, other_files)]
        if path == "-" or Path(path).resolve() in (Path(other).resolve() for other in others):
            raise UserError(f"--predictions needs a file of its own, not {path}.")
        check_output(path, others)
        self._path, self._findings = path, list[Finding]()
        self._write = make_writer(path, False, self._findings)
        if Path(path).is_file() and Path(path).stat().st_size:
            names = read_column_names(path)
            if names[:1] != ["row"] or not all(map(_COLUMN.fullmatch, names)):
                raise UserError(
                    f"{path} exists and holds more than held-out predictions.",
                    "Name another file, or remove it.",
                )

    def write(self, rows: ScoredRows) -> list[Finding]:
        with atomic_write(self._path) as file:
            self._write([rows.make_columns()], file)
        return self._findings
