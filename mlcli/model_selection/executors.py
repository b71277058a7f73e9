"""Executors, which run jobs in this process, in local worker processes, or on a Dask cluster.

Each worker receives the data once, and hands it to every job that it runs.
"""

import logging
import math
import multiprocessing
import os
import pickle
import pkgutil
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
from mlcli.core.deadline import enforce_time_limit
from mlcli.core.errors import RunFailed, TimedOut, UserError
from mlcli.core.parallel import limit_threads
from mlcli.core.resources import count_processors
from mlcli.core.specs import ResourceSpec
from mlcli.core.warning_filter import ignore_warnings
from mlcli.model_selection.session import Progress, Session, ignore_progress

K = TypeVar("K")
R = TypeVar("R")


_CONNECT_SECONDS, _MIN_FORKED_SECONDS = 3, 20
_WORKER_SECONDS = 30
_RUNS_ARE_KEPT = "Runs that finished are kept."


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
        with limit_threads(job.threads), enforce_time_limit(job.seconds):
            return job.work(data, Session(progress, deadline))
    except UserError as error:
        return error
    except MemoryError:
        return RunFailed("Out of memory.")


class Executor(ABC):
    """Runs jobs that share one value, such as the splits of a table."""

    # How many jobs run at once, and the threads that each should ask for.
    size = 1
    threads: int | None = None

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
        self.size, self.threads = count, 1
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
    def __init__(self, client: Any, data: Any, threads: int | None) -> None:
        self.threads = threads
        self._client, self._finished = client, threading.Event()
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"The scheduler has had no worker for {_WORKER_SECONDS} s.") from None
        _check_versions(client)
        # Scattered data is lost with the workers that hold it. The scheduler keeps a task's
        # arguments, and so can run this one again. Dask warns of their size.
        with ignore_warnings():
            self._data = client.submit(pickle.loads, pickle.dumps(data, 5), pure=False)
        self.size = sum(client.nthreads().values())

    def _submit(self, job: Job[R], timeout: float | None) -> Any:
        future = self._client.submit(_perform, job, self._data, pure=False)
        future.add_done_callback(lambda _: self._finished.set())
        return future

    def _first_done(self, running: Collection[Any]) -> Iterable[Any]:
        last_seen = time.monotonic()
        while True:
            self._finished.clear()
            if done := [future for future in running if future.done()]:
                return done
            if threads := sum(self._client.nthreads().values()):
                self.size, last_seen = threads, time.monotonic()
            elif time.monotonic() - last_seen > _WORKER_SECONDS:
                raise RunFailed(
                    f"The scheduler has had no worker for {_WORKER_SECONDS} s.", _RUNS_ARE_KEPT
                )
            self._finished.wait(1)


def _check_versions(client: Any) -> None:
    """Jobs are pickled, so the scheduler and each worker must run the code that the client does."""
    found = client.get_versions()
    hosts = [found["scheduler"], *found["workers"].values()]
    ours = found["client"]["packages"]["distributed"]
    _require_version("Dask", ours, [host["packages"]["distributed"] for host in hosts])
    # A function of the standard library, as another version of mlcli may lack any of ours.
    question = (pkgutil.resolve_name, "mlcli:__version__")
    try:
        versions = [client.run_on_scheduler(*question), *client.run(*question).values()]
    except ImportError:
        versions = ["none"]
    _require_version("mlcli", __version__, versions)


def _require_version(package: str, ours: str, theirs: Iterable[str]) -> None:
    if others := {*map(str, theirs)} - {ours}:
        raise UserError(
            f"This client has {package} version {ours}, "
            f"but the scheduler or a worker has {', '.join(sorted(others))}.",
            "Install the same version on all of them.",
        )


@contextmanager
def open_executor(
    resources: ResourceSpec, data: Any, progress: Progress, jobs: int = 0
) -> Iterator[Executor]:
    """The cluster if there is one; else a process per core, up to `jobs`; else this process."""
    if resources.scheduler:
        with _client(resources.scheduler) as client:
            try:
                yield _DaskExecutor(client, data, resources.threads)
            except (OSError, futures.CancelledError):
                raise RunFailed(
                    f"Lost the scheduler {resources.scheduler}.", _RUNS_ARE_KEPT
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


def count_quick_workers(resources: ResourceSpec) -> int:
    """Count the worker processes that are worth starting for short jobs. 0 means none.

    Threads would queue for the interpreter, and only a forked process starts at once. A short time
    limit is kept in this process, where it does not count the time of compiling.
    """
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    has_time = (resources.time_limit or math.inf) >= _MIN_FORKED_SECONDS
    return count if can_fork and has_time and (count := count_workers(resources)) > 1 else 0


def count_workers(resources: ResourceSpec) -> int:
    return min(resources.threads or count_processors(), count_processors())


def _client(address: str) -> Any:
    level = logging.getLogger("distributed").level
    try:
        from distributed import Client, Security
    except ImportError:
        raise UserError(
            "--scheduler needs Dask.", "Install the extra: pip install '.[cluster]'"
        ) from None
    # Importing Dask resets the level that the caller has chosen.
    for name in ("distributed", "distributed.client") if level else ():
        logging.getLogger(name).setLevel(level)
    try:
        # Security() takes certificates from Dask's own configuration. Versions are checked later.
        with ignore_warnings():
            return Client(
                address, timeout=_CONNECT_SECONDS, security=Security(), set_as_default=False
            )
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise UserError(
            f"Cannot reach the scheduler {address}: {error}.", "Is it running?"
        ) from None
