"""A live bar on standard error, for work that turns out to be long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.7
_REFRESH_SECONDS = 0.1


@contextmanager
def live_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function that takes a label, the steps done and their total (0 if unknown)."""
    state, finished = [("Working", 0, 0)], threading.Event()

    def display() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        from mlcli.render.terminal import make_console

        label, count = (
            TextColumn(text, markup=False)
            for text in ("{task.description}", "{task.fields[count]}")
        )
        columns = (label, BarColumn(), count, TimeElapsedColumn())
        console = make_console(sys.stderr)
        with Progress(
            *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=None, count="")
            while not finished.wait(_REFRESH_SECONDS):
                name, done, total = state[0]
                bar.tasks[0].total = total + 1 if total else None
                steps = f"{done:,}/{total:,}" if total else ""
                bar.update(task, description=name, completed=done, count=steps, refresh=True)

    def report(label: str, done: int, total: int) -> None:
        state[0] = (label, done, total)

    thread = threading.Thread(target=display, daemon=True)
    if sys.stderr.isatty():
        thread.start()
    try:
        yield report
    finally:
        finished.set()
        if thread.ident:
            thread.join()
