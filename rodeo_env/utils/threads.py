"""Threads for work that comes in pieces of a few milliseconds."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

BATCHES_PER_VERDICT = 4  # how many batches are timed before deciding whether threads pay
LONGEST_PAUSE = 256  # the most batches that run in turn before threads are tried again
LEAST_GAIN = 1.15  # the pieces' processor time over the time that passed, below which threads do not pay


class Crew:
    """A thread pool that runs a batch's pieces side by side while that pays, and in turn while it does not.

    Threads pay when they save time, which they do not while another program holds a core.
    They last as long as the outermost `with`.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._depth = 0  # how many `with` blocks are open
        self._in_turn = 0  # how many more batches will run without threads
        self._pause = 0  # the length of the latest such pause, in batches
        self._pool: ThreadPoolExecutor | None = None
        # Since the last decision on threads: the batches, their pieces' processor time, and the time that passed.
        self._batches = 0
        self._worked = 0.0
        self._waited = 0.0

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._pool and not self._depth:
            self._pool.shutdown()
            self._pool = None

    def run(self, pieces: Sequence[Callable[[], Any]]) -> list[Any]:
        """Call each piece, and return their results in order."""
        if self._in_turn:
            self._in_turn -= 1
            return [piece() for piece in pieces]
        if self._pool is None:
            self._pool = _pinned_pool(self._threads)
        start_time = time.perf_counter()
        results, seconds = zip(*self._pool.map(_timed, pieces), strict=True)
        self._batches += 1
        self._worked += sum(seconds)
        self._waited += time.perf_counter() - start_time
        if self._batches == BATCHES_PER_VERDICT:
            self._decide_on_threads()
        return list(results)

    def _decide_on_threads(self) -> None:
        """Pause the threads if they have not paid since the last call, for longer each time. Restart the timing."""
        if self._worked >= LEAST_GAIN * self._waited:
            self._pause = 0
        elif self._pause == 0:
            # The first pauses are short, since the first rounds of play may give one thread all the work.
            self._pause = BATCHES_PER_VERDICT
        else:
            self._pause = min(3 * self._pause, LONGEST_PAUSE)
        self._in_turn = self._pause
        self._batches = 0
        self._worked = 0.0
        self._waited = 0.0


def _timed(piece: Callable[[], Any]) -> tuple[Any, float]:
    """Call a piece, and return its result and the processor time that it took."""
    start_time = time.thread_time()
    result = piece()
    return result, time.thread_time() - start_time


def _pinned_pool(threads: int) -> ThreadPoolExecutor:
    """Return a pool in which each thread has cores of its own, if there are enough.

    Linux may leave threads that often wait on one core, where they gain nothing.
    """
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if len(cores) < threads:
        return ThreadPoolExecutor(threads)
    thread_numbers = count()

    def pin_thread() -> None:
        number = next(thread_numbers)
        os.sched_setaffinity(0, cores[number::threads])

    return ThreadPoolExecutor(threads, initializer=pin_thread)
