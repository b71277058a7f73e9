"""Sizes past which a job is refused at once."""

from mlcli.core.errors import UserError
from mlcli.core.resources import memory

MOST_COLUMNS = 100_000
MOST_CLASSES = 2_000
MOST_CELL_CHARACTERS = 10_000_000
LARGEST_TARGET = 1e100
MOST_TERMS = 20_000
MOST_WEIGHTS = 100_000_000
MOST_LAYERS = 100
MOST_GRID_RUNS = 100_000
MOST_CONFIG_BYTES = 1 << 20
MOST_MODEL_BYTES = 16 << 30
FEWER_ROWS = "Train on a sample of the rows; `predict` takes a file of any length."


def require_memory(size: float, what: str, hint: str) -> None:
    """Refuse `what` if its `size` in bytes is more than half of the memory that may be used."""
    if size > memory() / 2:
        needed, there = f"{size / 1e9:,.1f} GB", f"{memory() / 1e9:,.1f} GB"
        raise UserError(f"{what} would need {needed}, over half of the {there} of memory.", hint)
