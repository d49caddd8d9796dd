"""Threads for work that comes in pieces of a few milliseconds."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count


def threads_apart(threads: int) -> ThreadPoolExecutor:
    """Linux may leave threads that often wait on one core, where they gain nothing. So each gets cores of its own."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if len(cores) < threads:
        return ThreadPoolExecutor(threads)
    numbers = count()
    return ThreadPoolExecutor(threads, initializer=lambda: os.sched_setaffinity(0, cores[next(numbers) :: threads]))
