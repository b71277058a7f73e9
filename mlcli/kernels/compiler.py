"""How kernels are compiled and cached."""

import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic as _intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counting and compile faster for it.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Announcer(event.Listener):  # type: ignore[misc]
    message = "Compiling the fast loops. This takes a few seconds and happens only once."
    announced = False

    def on_start(self, _: object) -> None:
        if not self.announced:
            self.announced = True
            logging.getLogger("mlcli").info(self.message)

    def on_end(self, _: object) -> None:
        """Numba requires the method; only the start is announced."""


@cache
def _sources() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """What `cache=True` installs, less its first step, which readies the whole compiler.

    That takes a fifth of a small run, and finished code that allocates nothing has no use for it.
    """

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba watches only a kernel's own file, and would miss a change to a helper."""
        return super()._index_key(signature, codegen), _sources()

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


_announcer = _Announcer()
event.register("numba:compile", _announcer)


def kernel(function: F) -> F:
    """A loop that Python calls. Call it with one set of array types, so that it compiles once."""
    compiled = numba.njit(**_OPTIONS)(function)
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:
        _announcer.message = "Compiling the fast loops. Set NUMBA_CACHE_DIR to do so only once."
    return cast(F, compiled)


def helper(function: F) -> F:
    """A function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def vector_helper(function: F) -> F:
    """A helper whose floating-point sums may be reordered, which lets them use SIMD."""
    reordering = {"reassoc", "nsz", "contract"}
    return cast(F, numba.njit(no_cpython_wrapper=True, fastmath=reordering, **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], _intrinsic(definition))
