"""Silencing a library's warnings for one call."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def ignore_warnings() -> Iterator[None]:
    """Ignore warnings inside the block.

    The filters belong to the whole process, and blocks that overlapped would restore each other's.
    """
    with _lock, warnings.catch_warnings(action="ignore"):
        yield
