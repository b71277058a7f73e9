"""The thread pool that drives every hot loop, and limits that last only as long as a call."""

import math
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial, reduce
from typing import Any, TypeVar

from mlcli.core.deadline import hand_over, require_time, wait_for_result
from mlcli.core.resources import count_processors, count_visible_processors

T = TypeVar("T")
R = TypeVar("R")

_state = threading.local()


_max_threads: ContextVar[int | None] = ContextVar("max_threads", default=None)


class _BlasLimiter:
    """BLAS has one thread count for the whole process, so overlapping calls must share it.

    The lowest limit of any call is in force, and the last call to end restores the original.
    """

    def __init__(self) -> None:
        self._lock, self._held = threading.Lock(), list[int]()
        self._applied: int | None = None
        self._limiter: Any = None

    @contextmanager
    def hold(self, count: int) -> Iterator[None]:
        try:
            with self._lock:
                self._held.append(count)
                self._apply()
            yield
        finally:
            with self._lock:
                self._held.remove(count)
                self._apply()

    def _apply(self) -> None:
        wanted = min(self._held, default=None)
        if wanted != self._applied:
            if self._limiter is not None:
                self._limiter.restore_original_limits()
            self._limiter = None if wanted is None else _find_blas().limit(limits=wanted)
            self._applied = wanted


@cache
def _find_blas() -> Any:
    import numpy  # noqa: F401  (the controller finds only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


# A forked child has none of its parent's threads, and perhaps a lock that one of them held.
_limiters: dict[int, _BlasLimiter] = {}


def _limit_blas(count: int) -> AbstractContextManager[None]:
    return _limiters.setdefault(os.getpid(), _BlasLimiter()).hold(count)


def limit_blas_to_one_thread() -> AbstractContextManager[None]:
    return _limit_blas(1)


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` threads inside the block. Calls on other threads keep their own limit."""
    previous = _max_threads.set(count or _max_threads.get())
    try:
        # BLAS knows nothing of a container's quota.
        is_limited = count_threads() < count_visible_processors()
        with _limit_blas(count_threads()) if is_limited else nullcontext():
            yield
    finally:
        _max_threads.reset(previous)


def count_threads() -> int:
    """Count the threads that the caller may use: one, inside a worker of the pool."""
    if getattr(_state, "in_worker", False):
        return 1
    return min(_max_threads.get() or count_processors(), count_processors())


def get_pool() -> ThreadPoolExecutor:
    return _pool(count_threads(), os.getpid())


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    # A forked child has none of its parent's threads, hence one pool per process.
    return ThreadPoolExecutor(size, initializer=lambda: setattr(_state, "in_worker", True))


def parallel_map(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on each item, in order. The caller only waits, so Ctrl-C reaches it at once."""
    return list(parallel_stream(work, items, math.inf))


def parallel_stream(work: Callable[[T], R], items: Iterable[T], lead: float = 1) -> Iterator[R]:
    """As `parallel_map`, but at most `lead` items a thread ahead of the caller."""
    # Jobs on threads of their own would queue for the pool's one thread.
    if count_threads() == 1 and threading.current_thread() is not threading.main_thread():
        yield from _map_in_time(work, items)
        return
    ahead: deque[Future[R]] = deque()
    with limit_blas_to_one_thread():
        try:
            for item in items:
                ahead.append(get_pool().submit(hand_over(partial(work, item))))
                if len(ahead) > lead * count_threads():
                    yield wait_for_result(ahead.popleft())
            while ahead:
                yield wait_for_result(ahead.popleft())
        finally:
            for future in ahead:
                future.cancel()


def _map_in_time(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, but heeding the cutoff between the items."""
    for place, item in enumerate(items):
        if place:
            require_time()
        yield work(item)


def sum_blocks(work: Callable[[slice], R], count: int, size: int) -> R:
    """The sum of `map_blocks`, of which only a few terms are held at a time."""

    def add(part: slice) -> Any:
        starts = range(part.start, part.stop, size)
        blocks = (slice(i, min(i + size, part.stop)) for i in starts)
        return reduce(operator.add, _map_in_time(work, blocks))

    total: R = reduce(operator.add, map_blocks(add, count, size * (4 + count // (8 * size))))
    return total


def map_blocks(work: Callable[[slice], R], count: int, size: int) -> list[R]:
    """`work` on consecutive slices of `count` items. Their bounds never depend on the threads."""
    if count <= size:
        return [work(slice(0, count))]
    blocks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    batch = -(-len(blocks) // (4 * count_threads()))
    batches = [blocks[start : start + batch] for start in range(0, len(blocks), batch)]
    done = parallel_map(lambda some: list(_map_in_time(work, some)), batches)
    return [result for results in done for result in results]
