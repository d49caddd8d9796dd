"""What the benchmarks share."""

import os
import platform
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import llvmlite.binding
import psutil


def machine() -> str:
    return (
        f"{os.cpu_count()} cores ({llvmlite.binding.get_host_cpu_name()}, {platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
    )


def seconds(work: Callable[[], object]) -> float:
    begun = time.perf_counter()
    work()
    return time.perf_counter() - begun


def process(*command: str | Path) -> Callable[[], object]:
    return lambda: subprocess.run(command, check=True, capture_output=True)


def race(ours: Callable[[], object], peer: Callable[[], object], repeats: int = 7) -> tuple[float, float]:
    """The best time of each, after a warm-up. They take turns, so that both meet the same machine."""
    times = [(seconds(ours), seconds(peer)) for _ in range(repeats + 1)][1:]
    return min(own for own, _ in times), min(theirs for _, theirs in times)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
