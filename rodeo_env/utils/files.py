"""Write a file so that a crash leaves the old one or the new one, never a part."""

import itertools
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from rodeo_env.utils.errors import InputError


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
    if folder.exists() and not all(map(is_partial, folder.iterdir())):
        raise InputError(f"{folder} is not empty, and nothing is overwritten; choose another folder{advice}")


def fresh_folder(job: str) -> Path:
    stamp = f"{job}-{datetime.now():%Y%m%d-%H%M%S}"
    names = (Path("runs", f"{stamp}-{number}" if number > 1 else stamp) for number in itertools.count(1))
    return next(name for name in names if not name.exists())
