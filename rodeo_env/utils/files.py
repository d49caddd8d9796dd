"""Write a file so that a crash leaves the old one or the new one, never a part."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from rodeo_env.utils.errors import InputError

LOCK = ".lock"


def is_partial(path: Path) -> bool:
    """Whether this is what a killed process left of a file that it was writing."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.partial", path.name))


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def require_empty_folder(folder: Path, advice: str = "") -> None:
    if folder.exists() and not all(is_partial(path) or path.name == LOCK for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and nothing is overwritten; choose another folder{advice}")


@contextmanager
def claimed_folder(
    folder: Path | None, job: str, may_hold_work: bool = False, is_all_or_nothing: bool = False
) -> Iterator[Path]:
    """A folder in which only this command writes: by default a new one under runs/. A new one goes again if unused."""
    from filelock import FileLock, Timeout

    wanted = folder or Path("runs", job)
    new_parents = [each for each in wanted.parents if not each.exists()]
    is_new = folder is None or not folder.exists()
    folder = folder or _fresh_folder(job)
    if not may_hold_work:
        require_empty_folder(folder)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another command is still writing to {folder}; choose another folder") from None
    try:
        with lock:
            if not may_hold_work:
                require_empty_folder(folder)  # again, since another command may have ended meanwhile
            try:
                yield folder
            except BaseException:
                if is_all_or_nothing:
                    _empty(folder)
                raise
    finally:
        with suppress(OSError):
            (folder / LOCK).unlink(missing_ok=True)
            for each in [folder, *new_parents] if is_new else []:
                each.rmdir()  # which fails unless it is empty


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != LOCK:
            path.unlink()


def _fresh_folder(job: str) -> Path:
    stamp, number = f"{job}-{datetime.now():%Y%m%d-%H%M%S}", 1
    Path("runs").mkdir(exist_ok=True)
    while True:
        folder = Path("runs", f"{stamp}-{number}" if number > 1 else stamp)
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            number += 1
