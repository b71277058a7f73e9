"""What one command shares among its fits: the clock, the threads and the progress display."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mlcli.core.monitor import FitContext
from mlcli.core.parallel import set_threads
from mlcli.workflows.config import Config

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Session:
    progress: Progress = lambda label, done, total: None
    started: float = field(default_factory=time.monotonic)

    def deadline(self, config: Config) -> float:
        """When fitting must end, leaving time for any refit, and for scoring and saving."""
        return self.started + (0.4 if config.refit else 0.9) * (config.time_limit or math.inf)

    def context(self, config: Config, label: str, deadline: float = math.inf) -> FitContext:
        set_threads(config.threads)
        self.progress(label, 0, 0)
        rng = np.random.default_rng([config.seed, 1])
        limit = min(deadline, self.deadline(config))
        return FitContext(rng, None, limit, partial(self.progress, label))


@contextmanager
def timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds[name] = round(seconds.get(name, 0) + time.perf_counter() - start, 4)
