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

LOCK = ".lock"  # the file by which a command claims a folder
# Names, in lower case, that a file browser leaves in any folder that it has shown.
LITTER = {".ds_store", "thumbs.db", "desktop.ini", ".ipynb_checkpoints"}


def user_path(path: str | os.PathLike[str]) -> Path:
    """Return a path that a user gave, with a leading `~` as their home folder. Not every shell expands it."""
    path = Path(path)
    return path.expanduser() if path.parts[:1] == ("~",) else path


def is_partial(path: Path) -> bool:
    """Return whether a path is what a killed process left of a file that it was writing."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.partial", path.name))


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, which replaces `path` only if the block ends without an error.

    Missing parent folders are created.
    """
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
    """Write a whole file, so that a crash leaves the old content or the new. Text is written as UTF-8."""
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def require_empty_folder(folder: Path, advice: str = "") -> None:
    """Refuse a folder that holds anything but partial files, a lock and `LITTER`. `advice` ends the message."""
    if not folder.exists():
        return
    for path in folder.iterdir():
        if not is_partial(path) and not _is_bystander(path):
            raise InputError(f"{folder} is not empty, and nothing is overwritten; choose another folder{advice}")


@contextmanager
def claimed_folder(
    folder: Path | None, job: str, may_hold_work: bool = False, is_all_or_nothing: bool = False
) -> Iterator[Path]:
    """Lock a folder, so that only this command writes in it. A new folder is removed again if it stays empty.

    Args:
        folder: The folder, or None for a new one under runs/.
        job: The start of that new folder's name.
        may_hold_work: Accept a folder that is not empty.
        is_all_or_nothing: Delete what is in the folder if the block fails.

    Raises:
        InputError: The folder is not empty, or another command holds it.
    """
    from filelock import FileLock, Timeout

    wanted = folder or Path("runs", job)
    new_parents = [parent for parent in wanted.parents if not parent.exists()]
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
                    _clear_folder(folder)
                raise
    finally:
        with suppress(OSError):
            (folder / LOCK).unlink(missing_ok=True)
            if is_new:
                for new_folder in (folder, *new_parents):
                    new_folder.rmdir()  # which fails unless it is empty


def _is_bystander(path: Path) -> bool:
    return path.name == LOCK or path.name.lower() in LITTER


def _clear_folder(folder: Path) -> None:
    """Delete everything in a folder but its lock and any `LITTER`."""
    for path in folder.iterdir():
        if _is_bystander(path):
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _fresh_folder(job: str) -> Path:
    """Create a folder under runs/, named after the job and the time, and numbered if that name is taken."""
    stamp = f"{job}-{datetime.now():%Y%m%d-%H%M%S}"
    number = 1
    Path("runs").mkdir(exist_ok=True)
    while True:
        folder = Path("runs", f"{stamp}-{number}" if number > 1 else stamp)
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            number += 1
