"""Where the segments run: joblib's worker processes on this machine, or a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol

import psutil
from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from rodeo_agents.studies.planning.listener import Listener
from rodeo_env.utils import MissingExtraError, available_memory, limit_memory

CONNECT_SECONDS, CLOSE_SECONDS = 10, 3


class SchedulerLost(ConnectionError):
    """The cluster's scheduler is gone. What was saved can be resumed."""


class Pool(Protocol):
    slots: int

    def submit(self, slot: int, work: Callable[[], Any]) -> Future[Any]: ...

    def require_alive(self) -> None: ...

    def close(self) -> None: ...


def open_pool(jobs: int | None, scheduler: str | None, runs: int, run_bytes: int, listener: Listener) -> Pool:
    if scheduler is not None:
        return ClusterPool(scheduler, runs if jobs is None or jobs == -1 else jobs, listener)
    wanted, free = min(runs, cpu_count() if jobs is None or jobs == -1 else jobs), available_memory()
    slots = max(1, min(wanted, free // run_bytes))
    if slots < wanted:
        listener.note(f"There is memory for only {slots} of the {wanted} runs at a time.")
    return LocalPool(slots, free // slots if slots > 1 else None)


class LocalPool:
    """A process for each slot, each with its own executor, so that one that dies takes no other along."""

    def __init__(self, slots: int, share: int | None) -> None:
        self.slots, self._share = slots, share
        self._executors: dict[int, Any] = {}
        # joblib swaps a worker that has grown, as one does by loading torch. No work is lost by that.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)

    def submit(self, slot: int, work: Callable[[], Any]) -> Future[Any]:
        if slot not in self._executors:
            self._executors[slot] = ProcessPoolExecutor(
                1,
                initializer=_serve,
                initargs=(os.getpid(), self._share),
                env={"OMP_NUM_THREADS": "1"},
            )
        try:
            return self._executors[slot].submit(work)
        except BrokenProcessPool:
            del self._executors[slot]
            return self.submit(slot, work)

    def require_alive(self) -> None:
        pass  # a worker that dies breaks its future, and is replaced

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)


def _serve(parent: int, share: int | None) -> None:
    """A worker leaves Ctrl-C to the command, and ends when the command does, even by SIGKILL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # what a library prints must not reach the command's own output
    limit_memory(share)

    def watch() -> None:
        with suppress(psutil.Error):  # not `os.getppid`, which on Windows does not change when the parent dies
            command = psutil.Process(parent)
            while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class ClusterPool:
    """Dask runs a segment again elsewhere if its worker dies."""

    def __init__(self, address: str, slots: int, listener: Listener) -> None:
        try:
            from distributed import Client
        except ModuleNotFoundError:
            raise MissingExtraError(
                '--scheduler needs Dask: run pip install ".[cluster]" in a Rodeo checkout'
            ) from None
        self.slots, self._address = slots, address
        self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        if not self._client.nthreads():
            listener.note(f"The scheduler at {address} has no workers yet; waiting for one.")
        self._executor = self._client.get_executor(pure=False)

    def submit(self, slot: int, work: Callable[[], Any]) -> Future[Any]:
        self.require_alive()
        return self._executor.submit(work)

    def require_alive(self) -> None:
        """A client that is reconnecting or closing accepts work, and never ends it."""
        if self._client.status != "running":
            raise SchedulerLost(f"the Dask scheduler at {self._address} is gone")

    def close(self) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=CLOSE_SECONDS)
