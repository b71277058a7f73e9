"""The `mlcli` process. Small runs are mostly start-up, so it does as little of that as it can."""

import ctypes
import gc
import io
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from mlcli.core.errors import DEBUG_VARIABLE

_INTERRUPTED = 130
_GRACE_SECONDS = 0.7


def _reuse_memory() -> None:
    """glibc hands freed blocks back at once, and fresh pages cost more than the work in them."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        library.mallopt(trim_threshold, 32 << 20)
        library.mallopt(mmap_threshold, 7 << 20)


def _watch_for_interrupts() -> None:
    """Python acts on Ctrl-C only between calls, and one call of LAPACK can take a minute."""
    ends = socket.socketpair()
    ends[1].setblocking(False)
    signal.set_wakeup_fd(ends[1].fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        while signal.SIGINT not in ends[0].recv(64):
            pass
        time.sleep(_GRACE_SECONDS)
        if os.isatty(2):
            # The progress bar hid the cursor.
            os.write(2, b"\x1b[?25h\n")
        os._exit(_INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    # Imports make many objects and no garbage.
    gc.set_threshold(2_000_000)
    # OpenBLAS threads would otherwise spin for a long time after a product, on our threads' cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    _reuse_memory()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _watch_for_interrupts()
        from mlcli.cli.app import run_guarded

        status = run_guarded(sys.argv[1:])
    except KeyboardInterrupt:
        status = _INTERRUPTED
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    if os.environ.get(DEBUG_VARIABLE):
        sys.exit(status)
    # Every file is closed by now. This skips unloading modules, and waiting for a busy worker.
    os._exit(status)


if __name__ == "__main__":
    main()
