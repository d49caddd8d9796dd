"""Copy a student's files out of a folder or a zip, within limits."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path, PureWindowsPath

from rodeo_env.utils import InputError

LARGEST_BYTES, MOST_FILES = 2**30, 20_000
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "site-packages", "node_modules", ".git"}


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise InputError(f"{path.name} cannot be read as a zip") from None
    for member in archive.infolist():
        name = PureWindowsPath(member.filename)  # which takes both kinds of slash
        if name.anchor or ".." in name.parts:
            raise InputError(f"{path.name} has a member that points outside it: {member.filename}")
        member.filename = member.filename.replace("\\", "/")  # as some of Windows' tools write them
        archive.NameToInfo[member.filename] = member
    return archive


def is_clutter(source: Traversable) -> bool:
    return source.name.lower() in _CLUTTER or (source.is_dir() and source.joinpath("pyvenv.cfg").is_file())


def copy_into(folder: Path, sources: dict[str, Traversable]) -> None:
    """Each goes under its key, and no file there is replaced. Links are followed, so that the copy holds none."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    listed, size = [], sum(path.stat().st_size for path in files)
    for name, top in sources.items():
        for source, target in _walk(top, folder / name):
            listed.append((source, target))
            size += _size(source)
            if size > LARGEST_BYTES or len(files) + len(listed) > MOST_FILES:
                raise InputError(f"it holds more than {LARGEST_BYTES // 2**30} GiB, or more than {MOST_FILES:,} files")
    for source, target in listed:
        if source.is_dir():
            target.mkdir(parents=True, exist_ok=True)
        elif not target.exists():
            _copy_file(source, target)


def _walk(source: Traversable, target: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Traversable, Path]]:
    if source.is_file():
        yield source, target
    elif source.is_dir():
        if isinstance(source, Path):
            if any(each.is_relative_to(source.resolve()) for each in above):  # a link that leads in a circle
                return
            above = (*above, source.resolve())
        yield source, target
        for inner in source.iterdir():
            if not is_clutter(inner):
                yield from _walk(inner, target / inner.name, above)


def _size(source: Traversable) -> int:
    if source.is_dir():
        return 0
    if isinstance(source, zipfile.Path):
        return source.root.getinfo(source.at).file_size  # no more than this is ever read
    return Path(str(source)).stat().st_size


def _copy_file(source: Traversable, target: Path) -> None:
    try:
        with source.open("rb") as original, target.open("wb") as copy:
            shutil.copyfileobj(original, copy)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:  # damaged, or locked with a password
        raise InputError(f"{source.name} cannot be unpacked: {error}") from None
