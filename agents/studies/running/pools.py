"""The pools of workers that do a study's runs: joblib's worker processes on this machine, or a Dask cluster."""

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

CONNECT_SECONDS = 10
CLOSE_SECONDS = 3


class SchedulerLost(ConnectionError):
    """The error for a cluster whose scheduler is gone. What was saved can be resumed."""


class Pool(Protocol):
    """A set of workers. It has a number of slots, each of which takes one piece of work at a time."""

    slots: int

    def submit(self, slot: int, work: Callable[[], Any]) -> Future[Any]:
        """Start a piece of work in a slot that is free."""

    def require_alive(self) -> None:
        """Raise an error if the pool can no longer finish its work."""

    def close(self) -> None:
        """Give up the workers, without waiting for their work."""


def open_pool(jobs: int | None, scheduler: str | None, runs: int, run_bytes: int, listener: Listener) -> Pool:
    """Open a pool on the scheduler's cluster, or else on this machine with as many slots as its memory allows.

    Args:
        jobs: How many runs at a time. None or -1 means one for each core or, on a cluster, all of them.
        scheduler: The address of a Dask scheduler, if any.
        runs: How many runs there are.
        run_bytes: The most memory that one run takes.
        listener: It is told if there are fewer workers than expected.
    """
    if scheduler is not None:
        slots = runs if jobs is None or jobs == -1 else jobs
        return ClusterPool(scheduler, slots, listener)
    if jobs is None or jobs == -1:
        jobs = cpu_count()
    wanted = min(runs, jobs)
    free_bytes = available_memory()
    slots = max(1, min(wanted, free_bytes // run_bytes))
    if slots < wanted:
        listener.note(f"There is memory for only {slots} of the {wanted} runs at a time.")
    memory_per_slot = free_bytes // slots if slots > 1 else None
    return LocalPool(slots, memory_per_slot)


class LocalPool:
    """A process for each slot, each with its own executor, so that one that dies takes no other along."""

    def __init__(self, slots: int, memory_per_slot: int | None) -> None:
        self.slots = slots
        self._memory_per_slot = memory_per_slot
        self._executors: dict[int, Any] = {}
        # joblib swaps a worker that has grown, as one does by loading torch. No work is lost by that.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)

    def submit(self, slot: int, work: Callable[[], Any]) -> Future[Any]:
        if slot not in self._executors:
            self._executors[slot] = ProcessPoolExecutor(
                1,
                initializer=_set_up_worker,
                initargs=(os.getpid(), self._memory_per_slot),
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


def _set_up_worker(parent_id: int, memory: int | None) -> None:
    """Make this worker leave Ctrl-C to the command, and end when the command does, even by SIGKILL.

    Also send its stdout to stderr, and limit it to `memory` bytes if that is given.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # what a library prints must not reach the command's own output
    limit_memory(memory)

    def exit_with_parent() -> None:
        with suppress(psutil.Error):  # not `os.getppid`, which on Windows does not change when the parent dies
            command = psutil.Process(parent_id)
            while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


class ClusterPool:
    """The workers of a Dask cluster. Dask runs a segment again elsewhere if its worker dies."""

    def __init__(self, address: str, slots: int, listener: Listener) -> None:
        try:
            from distributed import Client
        except ModuleNotFoundError:
            raise MissingExtraError(
                '--scheduler needs Dask: run pip install ".[cluster]" in a Rodeo checkout'
            ) from None
        self.slots = slots
        self._address = address
        self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        if not self._client.nthreads():
            listener.note(f"The scheduler at {address} has no workers yet; waiting for one.")
        self._executor = self._client.get_executor(pure=False)

    def submit(self, slot: int, work: Callable[[], Any]) -> Future[Any]:
        self.require_alive()
        return self._executor.submit(work)

    def require_alive(self) -> None:
        """Raise `SchedulerLost` if the client is reconnecting or closing: it would accept work, and never end it."""
        if self._client.status != "running":
            raise SchedulerLost(f"the connection to the Dask scheduler at {self._address} was lost")

    def close(self) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=CLOSE_SECONDS)
