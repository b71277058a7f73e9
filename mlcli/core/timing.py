"""Measuring how long the phases of a run take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def measure_time(seconds: dict[str, float], phase: str) -> Iterator[None]:
    """Add the duration of the block to `seconds[phase]`."""
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds[phase] = round(seconds.get(phase, 0) + time.perf_counter() - start, 4)
