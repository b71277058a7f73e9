"""The column that says how much each row was exposed, such as its years of insurance."""

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.io.table import Column, StringColumn, Table


def check_exposures(values: Column, table: Table, name: str) -> None:
    assert not isinstance(values, StringColumn)
    if not (valid := (values > 0) & (values < np.inf)).all():
        row = int(valid.argmin())
        found = "blank" if np.isnan(values[row]) else f"{values[row]:g}"
        raise UserError(
            f"The exposure {quote(name)} is {found} on {table.locate(row)} of {table.source}.",
            "Every row needs an exposure above 0. Correct such rows, or remove them.",
        )
