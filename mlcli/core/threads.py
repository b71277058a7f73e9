"""The one thread pool that drives every hot loop."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_state = threading.local()
_limit: int | None = None


@cache
def processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def set_threads(count: int | None) -> None:
    global _limit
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
    if getattr(_state, "in_worker", False):
        return [work(item) for item in items]
    import numpy as np

    errors: Any = np.geterr()

    def run(item: T) -> R:
        with np.errstate(**errors):
            return work(item)

    with one_blas_thread():
        return list(pool().map(run, items))


def parallel_stream(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """As `parallel_map`, for results that are too large to hold all at once."""
    if thread_count() == 1 or len(items) == 1:
        yield from map(work, items)
        return
    ahead: deque[Future[R]] = deque()
    for item in items:
        ahead.append(pool().submit(work, item))
        if len(ahead) > thread_count():
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()


def map_blocks(work: Callable[[slice], R], count: int, size: int) -> list[R]:
    """`work` on consecutive slices of `count` items. Their bounds never depend on the threads."""
    if count <= size:
        return [work(slice(0, count))]
    blocks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    batch = -(-len(blocks) // (4 * thread_count()))
    batches = [blocks[start : start + batch] for start in range(0, len(blocks), batch)]
    done = parallel_map(lambda some: [work(block) for block in some], batches)
    return [result for results in done for result in results]
