"""Sizes past which a job is refused at once."""

import os

from mlcli.core.errors import UserError

MOST_COLUMNS = 100_000
MOST_CLASSES = 2_000
MOST_CELL_CHARACTERS = 10_000_000
LARGEST_TARGET = 1e100
MOST_TERMS = 20_000
MOST_GRID_RUNS = 100_000
MOST_CONFIG_BYTES = 1 << 20
MOST_MODEL_BYTES = 16 << 30


def require_memory(size: float, what: str, hint: str) -> None:
    """Refuse `what` if its `size` in bytes is more than half of this machine's memory."""
    if not hasattr(os, "sysconf"):
        return
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > total / 2:
        raise UserError(
            f"{what} would need {size / 1e9:,.1f} GB; this machine has {total / 1e9:.1f} GB.", hint
        )
