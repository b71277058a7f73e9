"""The two stages of a time limit: the deadline, and the cutoff shortly after it.

At its deadline, a fit returns its best model so far. At the cutoff, whatever is still running
raises `TimedOut`. The cutoff is a context variable, so that scoring and other code without a
`FitContext` heeds it too, and jobs on different threads each have their own.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import TypeVar

from mlcli.core.errors import TimedOut

T = TypeVar("T")

# The cutoff follows the limit by the larger of these. The rest of the second or the tenth that a
# run may overrun is for start-up and saving.
GRACE_SECONDS, _GRACE_SHARE = 0.5, 0.07
# A wait looks at the cutoff this often, since a pause moves it.
_POLL_SECONDS = 0.05
# Loading a kernel from the cache is briefer, and counts as any other work does.
_SHORTEST_PAUSE = 0.5


@dataclass
class _Cutoff:
    at: float
    # When each of the pauses that are under way began.
    pauses: list[float] = field(default_factory=list)


# Limits nest, as a job's does within its command's.
_cutoffs: ContextVar[tuple[_Cutoff, ...]] = ContextVar("cutoffs", default=())
_is_awaited: ContextVar[bool] = ContextVar("is_awaited", default=False)


def read_clock() -> float:
    """Read the clock that deadlines are set by, which is `time.monotonic`."""
    return monotonic()


def get_cutoff() -> float:
    """Return the earliest cutoff that is in force, or infinity."""
    return min((cutoff.at for cutoff in _cutoffs.get() if not cutoff.pauses), default=math.inf)


def is_cut_off() -> bool:
    return bool(_cutoffs.get()) and read_clock() > get_cutoff()


def is_past(deadline: float) -> bool:
    return read_clock() > deadline or is_cut_off()


def split_time(deadline: float, share: float) -> float:
    """Return the moment at which `share` of the time from now to `deadline` has passed."""
    now = read_clock()
    return min(deadline, now + share * (deadline - now))


def take_until(deadline: float, items: Iterable[T], fewest: int = 1) -> Iterator[T]:
    """Yield `items` until the deadline, but at least `fewest` of them."""
    for count, item in enumerate(items, 1):
        yield item
        if count >= fewest and is_past(deadline):
            return


def require_time() -> None:
    """Raise `TimedOut` if the cutoff has passed."""
    if is_cut_off():
        raise TimedOut(
            "The time limit was reached before there was a result.",
            "Allow more time, or use less data or smaller settings.",
        )


@contextmanager
def _add_cutoff(cutoff: _Cutoff) -> Iterator[None]:
    previous = _cutoffs.set((*_cutoffs.get(), cutoff))
    try:
        yield
    finally:
        _cutoffs.reset(previous)


@contextmanager
def enforce_time_limit(seconds: float) -> Iterator[None]:
    """Cut the block off shortly after `seconds` from now, which may be infinite."""
    if math.isinf(seconds):
        yield
        return
    grace = max(GRACE_SECONDS, _GRACE_SHARE * seconds)
    with _add_cutoff(_Cutoff(read_clock() + max(seconds, 0) + grace)):
        yield


@contextmanager
def pause_cutoff() -> Iterator[None]:
    """Suspend the cutoff during the block, and move it back by as much if the block was long.

    This is for compiling: cut off, it would never reach the cache, and every run would fail.
    """
    cutoffs, start = _cutoffs.get(), read_clock()
    moved = [cutoff.at for cutoff in cutoffs]
    for cutoff in cutoffs:
        cutoff.pauses.append(start)
    try:
        yield
    finally:
        seconds = read_clock() - start
        for cutoff, before in zip(cutoffs, moved, strict=True):
            # Pauses on several threads overlap, so they don't add up.
            if seconds > _SHORTEST_PAUSE and math.isfinite(cutoff.at):
                cutoff.at = max(cutoff.at, before + seconds)
            cutoff.pauses.remove(start)


def hand_over(work: Callable[[], T]) -> Callable[[], T]:
    """Bind `work` to the caller's context, for another thread whose result the caller awaits.

    The context holds the cutoff, the thread limit and NumPy's handling of floating-point errors.
    """
    context = copy_context()
    context.run(_is_awaited.set, True)
    return partial(context.run, work)


def wait_for_result(future: Future[T]) -> T:
    """Return the result of `future`, or raise `TimedOut` at the cutoff."""
    while _cutoffs.get() and not future.done():
        require_time()
        wait([future], _POLL_SECONDS)
    return future.result()


def run_with_cutoff(work: Callable[[], T]) -> T:
    """Call `work`, and raise `TimedOut` at the cutoff even if it is inside a long library call.

    Under a time limit it runs on its own thread. No thread can be killed, so one that is cut off
    finishes its library call, and ends at its next look at the clock.
    """
    if not _cutoffs.get() or _is_awaited.get():
        return work()
    require_time()
    future, own = Future[T](), _Cutoff(math.inf)

    def run() -> None:
        try:
            with _add_cutoff(own):
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    # Not a daemon: BLAS can crash if the interpreter shuts down in the middle of a call.
    threading.Thread(target=hand_over(run), name="mlcli-time-limit").start()
    try:
        return wait_for_result(future)
    finally:
        # This also stops the work after Ctrl-C.
        own.at = -math.inf
