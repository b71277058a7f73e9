"""Threads that work in lockstep, and so must each have a processor to themselves."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from mlcli.core.parallel import get_pool

R = TypeVar("R")

# Threads that wait for each other must enter the pool together.
_submitting = threading.Lock()
_JUDGED_SECONDS, _LONGEST_PAUSE = 0.05, 2.0
# Members that ran for under this share of the time have had to queue for their processors.
_CROWDED = 0.65


class ThreadGroup:
    """It shrinks while other programs take the processors, or all would wait for the last."""

    def __init__(self, most: int) -> None:
        self.size = self._most = most
        self._passed = self._ran = self._pause = self._retry_at = 0.0
        self._has_run = False

    def run(self, work: Callable[[int], R]) -> R:
        """`work` for each member, from 0. Returns the result of the first, which is the caller."""

        def timed(member: int) -> tuple[R, float]:
            start = time.thread_time()
            return work(member), time.thread_time() - start

        start = time.perf_counter()
        with _submitting:
            others = [get_pool().submit(timed, member) for member in range(1, self.size)]
        result, ran = timed(0)
        ran += sum(other.result()[1] for other in others)
        now = time.perf_counter()
        # In the first run, one member loads the kernel while the others sleep.
        if self._has_run:
            self._ran, self._passed = self._ran + ran, self._passed + now - start
        self._has_run = True
        if self._passed > _JUDGED_SECONDS:
            self._resize(now)
        return result

    def _resize(self, now: float) -> None:
        running, self._ran, self._passed = self._ran / self._passed, 0.0, 0.0
        if self.size > 1 and running < _CROWDED * self.size:
            # The other program may be brief, so the pauses start short.
            self._pause = min(2 * self._pause or _JUDGED_SECONDS, _LONGEST_PAUSE)
            self.size, self._retry_at = max(1, int(running)), now + self._pause
        elif self.size == self._most:
            self._pause = 0.0
        elif now > self._retry_at:
            self.size = self._most
