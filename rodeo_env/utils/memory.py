"""Refuse work that cannot fit in memory, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rodeo_env.utils.errors import TooLargeError

ALWAYS_FITS = 8 * 2**20  # work of up to this many bytes is not checked
# Address space for what the work brings along: threads' stacks and heaps, the compiler and late imports.
ADDRESS_RESERVE = 256 * 2**20
OWN_CGROUPS = Path("/proc/self/cgroup")  # lists the groups that this process is in
CGROUPS = Path("/sys/fs/cgroup")


class _CgroupLayout(NamedTuple):
    """The names under which one version of cgroups reports a group's memory."""

    folder: str  # under CGROUPS
    limit_file: str
    usage_file: str
    cache_keys: tuple[str, str]  # the entries of memory.stat for the part of the usage that is file cache


# By the controller in a line of OWN_CGROUPS. Version 2 names none.
_CGROUP_LAYOUTS = {
    "": _CgroupLayout("", "memory.max", "memory.current", ("inactive_file", "active_file")),
    "memory": _CgroupLayout(
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")
    ),
}

_share: int | None = None


def limit_memory(share: int | None) -> None:
    """Make `available_memory` allow this process `share` bytes in all, or None for no cap. The system is not told.

    Workers need this, or each would count the same memory as free.
    """
    global _share
    _share = share


def available_memory() -> int:
    """Return the bytes that this process can still take, within its cgroups, `ulimit -v` and `limit_memory`."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *_room_in_cgroups()]
    if _share is not None:
        room.append(_share - used.rss)
    if hasattr(psutil, "RLIMIT_AS"):
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit > 0:
            room.append(address_limit - used.vms - ADDRESS_RESERVE)
    return max(0, min(room))


def require_memory(needed: int, work: str) -> None:
    """Raise `TooLargeError` if `needed` bytes are over `ALWAYS_FITS` and not free. The message starts with `work`."""
    if needed <= ALWAYS_FITS:
        return
    free = available_memory()
    if needed > free:
        raise TooLargeError(f"{work} needs {_format_bytes(needed)} of memory, and {_format_bytes(free)} is free")


def _room_in_cgroups() -> Iterator[int]:
    """Yield the bytes that are left under each limit, from this process's own group up to the root."""
    if not OWN_CGROUPS.exists():
        return
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, group_name = line.split(":", 2)
        own_group = Path(group_name.lstrip("/"))
        layouts = [_CGROUP_LAYOUTS[name] for name in controllers.split(",") if name in _CGROUP_LAYOUTS]
        for layout in layouts:
            for group in (own_group, *own_group.parents):
                with suppress(OSError, ValueError):  # no such group here, or no limit
                    yield _room_in_cgroup(group, layout)


def _room_in_cgroup(group: Path, layout: _CgroupLayout) -> int:
    """Return the bytes that are left under one group's limit. File cache counts as free: it can be given back."""
    folder = CGROUPS / layout.folder / group
    stat_lines = (folder / "memory.stat").read_text().splitlines()
    statistics = dict(line.split() for line in stat_lines)
    cached = sum(int(statistics.get(key, 0)) for key in layout.cache_keys)
    limit = int((folder / layout.limit_file).read_text())
    usage = int((folder / layout.usage_file).read_text())
    return limit - usage + cached


def _format_bytes(count: int) -> str:
    if count >= 2**30:
        return f"{count / 2**30:,.1f} GiB"
    return f"{count / 2**20:,.0f} MiB"
