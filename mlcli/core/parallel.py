"""The one thread pool that drives every hot loop."""

import math
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, reduce
from typing import Any, TypeVar

from mlcli.core.resources import processors, visible_processors

T = TypeVar("T")
R = TypeVar("R")

_state = threading.local()
_limit: int | None = None


def set_threads(count: int | None) -> None:
    global _limit
    # BLAS knows nothing of a container's quota.
    count = count or (processors() if processors() < visible_processors() else None)
    if count != _limit:
        _limit = count
        _blas().limit(limits=thread_count())


def thread_count() -> int:
    """How many threads the caller may use: one, inside a worker of the pool."""
    if getattr(_state, "in_worker", False):
        return 1
    return min(_limit or processors(), processors())


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  (the controller finds only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _blas().limit(limits=1)
    return limit


def pool() -> ThreadPoolExecutor:
    return _pool(thread_count(), os.getpid())


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    # A forked child has none of its parent's threads, hence one pool per process.
    return ThreadPoolExecutor(size, initializer=lambda: setattr(_state, "in_worker", True))


def parallel_map(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on each item, in order. The caller only waits, so Ctrl-C reaches it at once."""
    return list(parallel_stream(work, items, math.inf))


def parallel_stream(work: Callable[[T], R], items: Iterable[T], lead: float = 1) -> Iterator[R]:
    """As `parallel_map`, but at most `lead` items a thread ahead of the caller."""
    if getattr(_state, "in_worker", False):
        yield from map(work, items)
        return
    import numpy as np

    errors: Any = np.geterr()

    def run(item: T) -> R:
        with np.errstate(**errors):
            return work(item)

    ahead: deque[Future[R]] = deque()
    with one_blas_thread():
        try:
            for item in items:
                ahead.append(pool().submit(run, item))
                if len(ahead) > lead * thread_count():
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                future.cancel()


def sum_blocks(work: Callable[[slice], R], count: int, size: int) -> R:
    """The sum of `map_blocks`, of which only a few terms are held at a time."""

    def add(part: slice) -> Any:
        starts = range(part.start, part.stop, size)
        return reduce(operator.add, (work(slice(at, min(at + size, part.stop))) for at in starts))

    total: R = reduce(operator.add, map_blocks(add, count, size * (4 + count // (8 * size))))
    return total


def map_blocks(work: Callable[[slice], R], count: int, size: int) -> list[R]:
    """`work` on consecutive slices of `count` items. Their bounds never depend on the threads."""
    if count <= size:
        return [work(slice(0, count))]
    blocks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    batch = -(-len(blocks) // (4 * thread_count()))
    batches = [blocks[start : start + batch] for start in range(0, len(blocks), batch)]
    done = parallel_map(lambda some: [work(block) for block in some], batches)
    return [result for results in done for result in results]
