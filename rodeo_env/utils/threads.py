"""Threads for work that comes in pieces of a few milliseconds."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

BATCHES_PER_VERDICT, LONGEST_PAUSE = 4, 256
LEAST_GAIN = 1.15  # the pieces' processor time over the time that passed, below which threads do not pay


class Crew:
    """It runs the pieces of a batch side by side while that pays, and in turn while another program holds a core.

    The threads last as long as the outermost `with`.
    """

    def __init__(self, threads: int) -> None:
        self._threads, self._depth, self._in_turn, self._pause = threads, 0, 0, 0
        self._pool: ThreadPoolExecutor | None = None
        self._batches, self._worked, self._waited = 0, 0.0, 0.0

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._pool and not self._depth:
            self._pool.shutdown()
            self._pool = None

    def run(self, pieces: Sequence[Callable[[], Any]]) -> list[Any]:
        if self._in_turn:
            self._in_turn -= 1
            return [piece() for piece in pieces]
        self._pool, begun = self._pool or _pool_apart(self._threads), time.perf_counter()
        results, seconds = zip(*self._pool.map(_timed, pieces), strict=True)
        self._batches, self._worked = self._batches + 1, self._worked + sum(seconds)
        self._waited += time.perf_counter() - begun
        if self._batches == BATCHES_PER_VERDICT:
            # The first pauses are short, since the first rounds of play may give one thread all the work.
            pays = self._worked >= LEAST_GAIN * self._waited
            self._in_turn = self._pause = 0 if pays else min(3 * self._pause or BATCHES_PER_VERDICT, LONGEST_PAUSE)
            self._batches, self._worked, self._waited = 0, 0.0, 0.0
        return list(results)


def _timed(piece: Callable[[], Any]) -> tuple[Any, float]:
    begun = time.thread_time()
    return piece(), time.thread_time() - begun


def _pool_apart(threads: int) -> ThreadPoolExecutor:
    """Linux may leave threads that often wait on one core, where they gain nothing. So each gets cores of its own."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if len(cores) < threads:
        return ThreadPoolExecutor(threads)
    numbers = count()
    return ThreadPoolExecutor(threads, initializer=lambda: os.sched_setaffinity(0, cores[next(numbers) :: threads]))
