"""What a worker keeps from one job of a command to the next: a table, and its preparation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_command: ContextVar[str | None] = ContextVar("command", default=None)
# Only the latest of each kind, as jobs on the same data come together.
_latest: dict[str, tuple[object, Any]] = {}


@contextmanager
def remembering(command: str) -> Iterator[None]:
    previous = _command.set(command)
    try:
        yield
    finally:
        _command.reset(previous)


def remembered(kind: str, key: object, make: Callable[[], T]) -> T:
    if _command.get() is None:
        return make()
    wanted, found = (_command.get(), key), _latest.get(kind)
    if found is None or found[0] != wanted:
        found = None
        _latest.pop(kind, None)
        found = _latest[kind] = wanted, make()
    value: T = found[1]
    return value
