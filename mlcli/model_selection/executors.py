"""Executors, which run jobs in this process, in local worker processes, or on a Dask cluster.

Each worker receives the data once, and hands it to every job that it runs.

"""

import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from mlcli import __version__
from mlcli.core.errors import RunFailed, TimedOut, UserError
from mlcli.core.parallel import limit_threads
from mlcli.core.resources import count_processors
from mlcli.core.specs import ResourceSpec
from mlcli.model_selection.session import Progress, Session, ignore_progress

K = TypeVar("K")
R = TypeVar("R")


_CONNECT_SECONDS = 3
_WORKER_SECONDS = 30


@dataclass(frozen=True)
class Job(Generic[R]):
    # A picklable function of the executor's data and a session.
    work: Callable[[Any, Session], R]
    # How long it may take from when it starts, and on how many threads.
    seconds: float = math.inf
    threads: int | None = None


def _perform(job: Job[R], data: Any, progress: Progress = ignore_progress) -> R | UserError:
    deadline = time.monotonic() + job.seconds
    try:
        with limit_threads(job.threads):
            return job.work(data, Session(progress, deadline))
    except UserError as error:
        return error
    except MemoryError:
        return RunFailed("Out of memory.")


class Executor(ABC):
    """Runs jobs that share one value, such as the splits of a table."""

    size = 1

    @abstractmethod
    def _submit(self, job: Job[R], timeout: float | None) -> Any: ...

    def _first_done(self, running: Collection[Any]) -> Iterable[Any]:
        return futures.wait(running, return_when=futures.FIRST_COMPLETED).done

    def run(
        self, jobs: Iterable[tuple[K, Job[R]]], timeout: float | None = None
    ) -> Iterator[tuple[K, R | UserError]]:
        """Each job's key and its result or failure, as they finish.

        A job is drawn only when a worker is free, so it can depend on the time left.
        """
        waiting, running = iter(jobs), dict[Any, K]()
        while True:
            for key, job in islice(waiting, self.size - len(running)):
                running[self._submit(job, timeout)] = key
            if not running:
                return
            for future in self._first_done(running):
                yield running.pop(future), _outcome(future)


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except TimeoutError:
        return TimedOut("It ran out of time.")
    except futures.CancelledError:
        # The cluster is at fault and not the job, which must stay missing.
        raise
    except Exception as error:
        # Whatever took one worker down must not end the other runs.
        return RunFailed(f"Its worker failed: {type(error).__name__}: {error}")


class _SerialExecutor(Executor):
    def __init__(self, data: Any, progress: Progress) -> None:
        self._data, self._progress = data, progress

    def _submit(self, job: Job[R], timeout: float | None) -> Any:
        future: futures.Future[Any] = futures.Future()
        future.set_result(_perform(job, self._data, self._progress))
        return future


class _ProcessExecutor(Executor):
    def __init__(self, data: Any, count: int) -> None:
        from pebble import ProcessPool

        # A forked worker starts at once, with the libraries and the table already in memory.
        method: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.size = count
        self.pool: Any = ProcessPool(
            count, initializer=_start_worker, initargs=[data], context=method
        )

    def _submit(self, job: Job[R], timeout: float | None) -> Any:
        return self.pool.schedule(_perform_locally, [job], timeout=timeout)


_inherited: list[Any] = []


def _start_worker(data: Any) -> None:
    _inherited.append(data)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("mlcli").disabled = True
    parent = multiprocessing.parent_process()

    def leave_with_parent() -> None:
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _perform_locally(job: Job[R]) -> R | UserError:
    return _perform(job, _inherited[-1])


class _DaskExecutor(Executor):
    def __init__(self, client: Any, data: Any) -> None:
        self._client = client
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"The scheduler has had no worker for {_WORKER_SECONDS} s.") from None
        try:
            versions = set(client.run(_installed_version).values())
        except ImportError:
            versions = {"none"}
        if versions != {__version__}:
            raise UserError(
                f"Every worker needs mlcli {__version__}; they have {', '.join(versions)}."
            )
        # Each worker gets the data once. One that joins later gets them from another.
        self._data = client.scatter([data], broadcast=True, hash=False)[0]
        self.size = sum(client.nthreads().values())

    def _submit(self, job: Job[R], timeout: float | None) -> Any:
        return self._client.submit(_perform, job, self._data, pure=False)

    def _first_done(self, running: Collection[Any]) -> Iterable[Any]:
        from distributed import as_completed

        self.size = max(1, sum(self._client.nthreads().values()))
        return [next(iter(as_completed(list(running), loop=self._client.loop, raise_errors=False)))]


def _installed_version() -> str:
    return __version__


@contextmanager
def open_executor(
    resources: ResourceSpec, data: Any, progress: Progress, jobs: int = 0
) -> Iterator[Executor]:
    """The cluster if there is one; else a process per core, up to `jobs`; else this process."""
    if resources.scheduler:
        with _client(resources.scheduler) as client:
            try:
                yield _DaskExecutor(client, data)
            except (OSError, futures.CancelledError):
                raise RunFailed(
                    f"Lost the scheduler {resources.scheduler}, or all of its workers.",
                    "Runs that finished are kept.",
                ) from None
    elif jobs:
        executor = _ProcessExecutor(data, min(jobs, count_workers(resources)))
        try:
            yield executor
        finally:
            executor.pool.stop()
            executor.pool.join()
    else:
        yield _SerialExecutor(data, progress)


def count_workers(resources: ResourceSpec) -> int:
    return min(resources.threads or count_processors(), count_processors())


def _client(address: str) -> Any:
    try:
        from distributed import Client, Security
    except ImportError:
        raise UserError(
            "--scheduler needs Dask.", "Install the extra: pip install '.[cluster]'"
        ) from None
    try:
        # Security() takes certificates from Dask's own configuration.
        return Client(address, timeout=_CONNECT_SECONDS, security=Security(), set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise UserError(
            f"Cannot reach the scheduler {address}: {error}.", "Is it running?"
        ) from None
