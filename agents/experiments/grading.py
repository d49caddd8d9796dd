"""Score many agents, each in a process of its own, so that one that hangs or exits costs only its own row."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from joblib import cpu_count

from rodeo_env.utils import available_memory, limit_memory

WARM_UP = "rodeo_agents.experiments.warm_up"

Row = dict[str, Any]


def grade(
    names: Sequence[str], work: Callable[[str], Row], timeout: float | None, run_bytes: int
) -> Iterator[tuple[int, Row]]:
    """The number of each name with `work(name)`, as they finish. Where that never returns, the row has an `error`."""
    # A server that has loaded the kernels once forks each process, which takes a tenth of the time of a new one.
    context: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload([WARM_UP])
    free = available_memory()
    slots = max(1, min(cpu_count(), len(names), free // run_bytes))
    waiting, running = list(enumerate(names))[::-1], dict[Any, tuple[int, Any, float]]()
    try:
        while waiting or running:
            while waiting and len(running) < slots:
                (number, name), (receiver, sender) = waiting.pop(), context.Pipe(duplex=False)
                process = context.Process(
                    target=_serve, args=(sender, work, name, free // slots if slots > 1 else None)
                )
                process.start()
                sender.close()
                running[receiver] = number, process, time.monotonic()
            ready = wait(list(running), 0.05)
            for receiver, (number, process, begun) in list(running.items()):
                is_late = timeout is not None and time.monotonic() - begun > timeout
                if receiver in ready or is_late or not process.is_alive():
                    row = _row_from(receiver, process, f"it timed out after {timeout:g} seconds" if is_late else None)
                    _end(running.pop(receiver)[1])
                    yield number, row
    finally:
        for _, process, _ in running.values():
            _end(process)


def _row_from(receiver: Any, process: Any, lateness: str | None) -> Row:
    with receiver, suppress(EOFError, BrokenPipeError):  # a closed pipe, on POSIX and on Windows
        if receiver.poll():
            return receiver.recv()
    process.join(0 if lateness else 1)
    return {"error": lateness or f"it ended its process, with the exit status {process.exitcode}"}


def _end(process: Any) -> None:
    with suppress(ProcessLookupError, PermissionError, AttributeError):
        os.killpg(process.pid, signal.SIGKILL)  # with whatever it started
    process.kill()
    process.join()


def _serve(sender: Any, work: Callable[[str], Row], name: str, share: int | None) -> None:
    if hasattr(os, "setsid"):
        os.setsid()
    os.dup2(2, 1)
    limit_memory(share)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    row = work(name)
    sys.stdout.flush()
    sender.send(row)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
