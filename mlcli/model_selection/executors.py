"""Where jobs run: in this process, in local worker processes, or on a Dask cluster.

A job is a picklable function of a Session. All three kinds of worker run it through `_perform`.
"""

import logging
import multiprocessing
import os
import secrets
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from mlcli import __version__
from mlcli.core.errors import RunFailed, TimedOut, UserError
from mlcli.core.resources import processors
from mlcli.io import content
from mlcli.model_selection.session import Session
from mlcli.workflows import memory
from mlcli.workflows.config import Config

K = TypeVar("K")
R = TypeVar("R")
Job = Callable[[Session], R]

_CONNECT_SECONDS = 3
_WORKER_SECONDS = 30


@dataclass(frozen=True)
class Shared:
    """What all jobs of one command have in common."""

    # Names the command, so that a worker knows when what it remembers still holds.
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    # The files that workers cannot read for themselves.
    files: Mapping[str, bytes] = field(default_factory=dict)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with content.supplying(self.files), memory.remembering(self.token):
            yield


def _perform(job: Job[R], shared: Shared, session: Session | None = None) -> R | UserError:
    try:
        with shared.applied():
            return job(session or Session())
    except UserError as error:
        return error
    except MemoryError:
        return RunFailed("Out of memory.")


class Workers(ABC):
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


class _ThisProcess(Workers):
    def __init__(self, shared: Shared, session: Session) -> None:
        self._shared, self._session = shared, session

    def _submit(self, job: Job[R], timeout: float | None) -> Any:
        future: futures.Future[Any] = futures.Future()
        future.set_result(_perform(job, self._shared, Session(self._session.progress)))
        return future


class _LocalProcesses(Workers):
    def __init__(self, shared: Shared, count: int) -> None:
        from pebble import ProcessPool

        # A forked worker starts at once, with the libraries and the table already in memory.
        method: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.size = count
        self.pool: Any = ProcessPool(
            count, initializer=_start_worker, initargs=[shared], context=method
        )

    def _submit(self, job: Job[R], timeout: float | None) -> Any:
        return self.pool.schedule(_perform_locally, [job], timeout=timeout)


_inherited: list[Shared] = []


def _start_worker(shared: Shared) -> None:
    _inherited.append(shared)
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


class _Cluster(Workers):
    def __init__(self, client: Any, shared: Shared) -> None:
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
        # Each worker gets the files once. One that joins later gets them from another.
        self._shared = client.scatter([shared], broadcast=True, hash=False)[0]
        self.size = sum(client.nthreads().values())

    def _submit(self, job: Job[R], timeout: float | None) -> Any:
        return self._client.submit(_perform, job, self._shared, pure=False)

    def _first_done(self, running: Collection[Any]) -> Iterable[Any]:
        from distributed import as_completed

        self.size = max(1, sum(self._client.nthreads().values()))
        return [next(iter(as_completed(list(running), loop=self._client.loop, raise_errors=False)))]


def _installed_version() -> str:
    return __version__


def share_files(configs: Iterable[Config]) -> Shared:
    """Standard input can be read only once, and a cluster's workers cannot read our disk."""
    needed = {
        path
        for config in configs
        for path in (config.data, config.dev, config.test)
        if path and (config.scheduler or path == content.STANDARD_INPUT)
    }
    return Shared(files={path: content.raw_bytes(path) for path in needed})


@contextmanager
def open_workers(
    config: Config, shared: Shared, session: Session, jobs: int = 0
) -> Iterator[Workers]:
    """The cluster if there is one; else a process per core, up to `jobs`; else this process."""
    if config.scheduler:
        with _client(config.scheduler) as client:
            try:
                yield _Cluster(client, shared)
            except (OSError, futures.CancelledError):
                raise RunFailed(
                    f"Lost the scheduler {config.scheduler}, or all of its workers.",
                    "Runs that finished are kept.",
                ) from None
    elif jobs:
        workers = _LocalProcesses(shared, min(jobs, cores(config)))
        try:
            yield workers
        finally:
            workers.pool.stop()
            workers.pool.join()
    else:
        yield _ThisProcess(shared, session)


def cores(config: Config) -> int:
    return min(config.threads or processors(), processors())


def _client(address: str) -> Any:
    try:
        from distributed import Client, Security
    except ImportError:
        raise UserError(
            "--scheduler needs Dask.", "Install the extra: pip install '.[cluster]'"
        ) from None
    for name in ("distributed", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        # Security() takes certificates from Dask's own configuration.
        return Client(address, timeout=_CONNECT_SECONDS, security=Security(), set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise UserError(
            f"Cannot reach the scheduler {address}: {error}.", "Is it running?"
        ) from None
