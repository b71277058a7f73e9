"""The progress display and the deadline that the fits of one job share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from mlcli.core.deadline import enforce_time_limit, read_clock
from mlcli.core.fitting import FitContext
from mlcli.core.parallel import limit_threads
from mlcli.core.specs import ResourceSpec

# Takes a label, the steps done, and their total (0 if unknown).
Progress: TypeAlias = Callable[[str, int, int], None]


# A process has spent about this long on imports before its clock starts.
_START_UP_SECONDS = 0.3


def ignore_progress(label: str, done: int, total: int) -> None:
    """Progress that nobody displays."""


@dataclass(frozen=True)
class Session:
    """The deadline and the progress callback of one command or call."""

    progress: Progress = ignore_progress
    # When fitting must end, and when a final refit must, by `time.monotonic`.
    deadline: float = math.inf
    refit_deadline: float = math.inf

    @property
    def seconds_left(self) -> float:
        return self.deadline - read_clock()

    def make_context(self, seed: int, label: str, deadline: float | None = None) -> FitContext:
        self.progress(label, 0, 0)
        return FitContext.from_seed(seed, deadline or self.deadline, partial(self.progress, label))


@contextmanager
def open_session(resources: ResourceSpec, progress: Progress) -> Iterator[Session]:
    """Start the clock and limit the threads. The deadlines leave time for scoring and saving."""
    now, limit = read_clock(), resources.time_limit or math.inf
    limit -= min(_START_UP_SECONDS, limit / 6)
    with limit_threads(resources.threads), enforce_time_limit(limit):
        yield Session(progress, now + 0.9 * limit, now + 0.9 * limit)
