"""Sizes past which a job is refused at once."""

from mlcli.core.errors import UserError
from mlcli.core.resources import get_memory_limit

MAX_COLUMNS = 100_000
MAX_CLASSES = 2_000
MAX_CELL_CHARACTERS = 10_000_000
LARGEST_TARGET = 1e100
MAX_TERMS = 20_000
MAX_WEIGHTS = 100_000_000
MAX_LAYERS = 100
MAX_GRID_RUNS = 100_000
MAX_CONFIG_BYTES = 1 << 20
MAX_MODEL_BYTES = 16 << 30
FEWER_ROWS = "Train on a sample of the rows; `predict` takes a file of any length."


def require_memory(size: float, what: str, hint: str) -> None:
    """Refuse `what` if its `size` in bytes is more than half of the memory that may be used."""
    if size > get_memory_limit() / 2:
        needed, there = f"{size / 1e9:,.1f} GB", f"{get_memory_limit() / 1e9:,.1f} GB"
        raise UserError(f"{what} would need {needed}, over half of the {there} of memory.", hint)
