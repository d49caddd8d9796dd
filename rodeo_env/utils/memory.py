"""Refuse work that cannot fit in memory, before it starts."""

from contextlib import suppress
from pathlib import Path

from rodeo_env.utils.errors import TooLargeError

ALWAYS_FITS = 32 * 2**20
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """Bytes that this process can still take, within its container's limit and its `ulimit -v`."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for limit in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            room.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(most - used.vms)
    return max(0, min(room))


def require_memory(needed: int, work: str) -> None:
    if needed > ALWAYS_FITS and needed > (free := available_memory()):
        raise TooLargeError(f"{work} needs {_size(needed)} of memory, and {_size(free)} is free")


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"
