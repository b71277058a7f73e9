"""How kernels are compiled and cached."""

import logging
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.extending import intrinsic as _intrinsic

from mlcli.core.deadline import pause_cutoff

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counting and compile faster for it.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# The private names of Numba's cache that `_make_quick_cache` relies on.
_CACHE_HOOKS = ("_index_key", "_load_overload")
_announced = threading.Event()


def _announce(message: str) -> None:
    if not _announced.is_set():
        _announced.set()
        logging.getLogger("mlcli").info(message)


@cache
def _hash_sources() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def _has_cache_hooks(dispatcher: Any) -> bool:
    base = getattr(caching, "FunctionCache", None)
    return hasattr(dispatcher, "_cache") and all(hasattr(base, name) for name in _CACHE_HOOKS)


class _KeyedCacheFiles:
    """Numba's cache files, with the key stored beside the code and checked on loading.

    Numba numbers its files and writes the index first, without a lock. After a failed write, or a
    race between hosts, the index may name the code of another version or processor.
    """

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush

    def save(self, key: Any, code: Any) -> None:
        self._files.save(key, (numba.__version__, key, code))

    def load(self, key: Any) -> Any:
        saved = self._files.load(key)
        return saved[2] if saved and saved[:2] == (numba.__version__, key) else None


def _make_quick_cache(function: Callable[..., Any]) -> Any:
    """Make what `cache=True` installs, less its first step, which readies the whole compiler.

    That takes a fifth of a small run, and finished code that allocates nothing has no use for it.
    """

    class QuickCache(caching.FunctionCache):  # type: ignore[misc]
        def _index_key(self, signature: Any, codegen: Any) -> Any:
            """Numba watches only a kernel's own file, and would miss a change to a helper."""
            return super()._index_key(signature, codegen), _hash_sources()

        def load_overload(self, signature: Any, context: Any) -> Any:
            try:
                loaded = self._load_overload(signature, context)
            except Exception:
                # An empty or cut file is a miss. Saving reads the index too, so it is emptied.
                loaded = None
                with suppress(OSError):
                    self.flush()
            if loaded is None:
                _announce(
                    "Compiling the fast loops. This takes a few seconds and happens only once."
                )
            return loaded

        def save_overload(self, signature: Any, compiled: Any) -> None:
            # The kernel works without its cache, as on a full disk.
            with suppress(Exception):
                super().save_overload(signature, compiled)

    quick = QuickCache(function)
    if hasattr(quick, "_cache_file"):
        quick._cache_file = _KeyedCacheFiles(quick._cache_file)
    return quick


def kernel(function: F) -> F:
    """Compile a loop that Python calls. Use one set of array types, so that it compiles once."""
    compiled = numba.njit(**_OPTIONS)(function)
    try:
        if _has_cache_hooks(compiled):
            compiled._cache = _make_quick_cache(function)
        else:
            compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        _announce("Compiling the fast loops. Set NUMBA_CACHE_DIR to do so only once.")
    compiled.compile = pause_cutoff()(compiled.compile)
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
