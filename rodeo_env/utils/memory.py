"""Refuse work that cannot fit in memory, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rodeo_env.utils.errors import TooLargeError

ALWAYS_FITS = 8 * 2**20
# Address space for what the work brings along: threads' stacks and heaps, the compiler and late imports.
ADDRESS_RESERVE = 256 * 2**20
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controllers in a line of OWN_CGROUPS: the folder, the limit, the use, and the part of that use which is cache.
_CGROUP_FILES = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}

_share: int | None = None


def limit_memory(share: int | None) -> None:
    """Hold this process to so many bytes in all. Workers need this, or each would count the same memory as free."""
    global _share
    _share = share


def available_memory() -> int:
    """Bytes that this process can still take, within its cgroups' limits, its `ulimit -v` and its share."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *_room_in_cgroups()]
    if _share is not None:
        room.append(_share - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(most - used.vms - ADDRESS_RESERVE)
    return max(0, min(room))


def require_memory(needed: int, work: str) -> None:
    if needed > ALWAYS_FITS and needed > (free := available_memory()):
        raise TooLargeError(f"{work} needs {_size(needed)} of memory, and {_size(free)} is free")


def _room_in_cgroups() -> Iterator[int]:
    """What is left under each limit from this process's own group up to the root. File cache can be given back."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        for folder, limit, use, cache in (
            _CGROUP_FILES[name] for name in controllers.split(",") if name in _CGROUP_FILES
        ):
            own = Path(group.lstrip("/"))
            for place in (CGROUPS / folder / part for part in (own, *own.parents)):
                with suppress(OSError, ValueError):  # no such group here, or no limit
                    figures = dict(line.split() for line in (place / "memory.stat").read_text().splitlines())
                    cached = sum(int(figures.get(name, 0)) for name in (cache, cache.replace("inactive", "active")))
                    yield int((place / limit).read_text()) - int((place / use).read_text()) + cached


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"
