"""What the benchmarks share: timers, and the printing of Markdown tables."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import llvmlite.binding
import psutil


def machine() -> str:
    """Describe this machine's processor, memory and Python in one line."""
    return (
        f"{os.cpu_count()} cores ({llvmlite.binding.get_host_cpu_name()}, {platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
    )


def seconds(work: Callable[[], object]) -> float:
    """Call `work` once, and return how long it took."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_gib() -> float:
    """Return the most memory that this process has used so far, in GiB."""
    import resource  # only Unix has it, and the other benchmarks run anywhere

    units_per_gib = 2**30 if sys.platform == "darwin" else 2**20  # macOS counts bytes, and Linux KiB
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_gib


def process(*command: str | Path) -> Callable[[], object]:
    """Return a function that runs the command in a new process, and waits for it."""
    return lambda: subprocess.run(command, check=True, capture_output=True)


def race(ours: Callable[[], object], peer: Callable[[], object], repeats: int = 7) -> tuple[float, float]:
    """Return the best time of each function, after a warm-up. They take turns, so that both meet the same machine."""
    ours()
    peer()
    our_times = []
    peer_times = []
    for _ in range(repeats):
        our_times.append(seconds(ours))
        peer_times.append(seconds(peer))
    return min(our_times), min(peer_times)


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*names: str) -> None:
    """Begin a Markdown table with these columns."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
