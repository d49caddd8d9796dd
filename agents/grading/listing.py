"""List the files in a student's folder or zip, without copying any."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from rodeo_agents.grading.faults import MachineFault, is_machine_fault
from rodeo_env.utils import InputError

ENTRY_SIGNATURE = b"PK\x01\x02"  # what each entry in a zip's list of files begins with
CODE_SUFFIXES = (".py", ".ipynb")
# Names, in lower case, that an operating system or a tool leaves behind.
CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "site-packages", "node_modules", ".git"}
# The file that marks a virtual environment. Its subfolders are left out, but work may lie loose in it.
ENVIRONMENT_MARKER = "pyvenv.cfg"
MAX_BYTES_IN_MEMORY = 2**23  # of a zip's member that is read out of order


class Item(NamedTuple):
    """A file or a folder in a submission."""

    name: str  # its path within the submission, with forward slashes
    size: int | None  # None for a folder; no more than this is ever read
    source: Path | tuple[zipfile.ZipFile, zipfile.ZipInfo]

    @property
    def is_zipped(self) -> bool:
        """Whether the item is a member of a zip, and not on the disk."""
        return not isinstance(self.source, Path)

    def open(self) -> IO[bytes]:
        """Open the file, to be read from its start on."""
        if not isinstance(self.source, Path):
            archive, member = self.source
            return archive.open(member)
        with _as_machine_fault():
            return self.source.open("rb")

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Open the file, to be read in any order. A zip's member is unpacked for that, since it seeks slowly."""
        with self.open() as file:
            if not self.is_zipped:
                yield file
                return
            with tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as unpacked:
                shutil.copyfileobj(file, unpacked)
                yield unpacked


class TooMuchError(InputError):
    """A submission is past a limit."""


class Allowance:
    """A running count of some files and their bytes, which refuses a submission that has too many."""

    def __init__(self, max_bytes: int, max_files: int, subject: str) -> None:
        self._bytes_left = max_bytes
        self._files_left = max_files
        self._message = f"{subject} more than {max_bytes / 2**30:g} GiB, or more than {max_files:,} files"

    def spend(self, n_bytes: int = 0, n_files: int = 0) -> None:
        """Count more bytes or files, and raise `TooMuchError` if there are now too many."""
        self._bytes_left -= n_bytes
        self._files_left -= n_files
        if self._bytes_left < 0 or self._files_left < 0:
            raise TooMuchError(self._message)


def items_of(source: Traversable, name: str) -> Iterator[Item]:
    """Yield a file under this name, or else all that a folder holds, in order and without clutter.

    Links are followed. A folder comes before the items in it.
    """
    if not isinstance(source, zipfile.Path):
        yield from _items_on_disk(Path(str(source)), name, ())
    elif source.is_dir():
        yield from items_in_zip(source.root, name, source.at)
    else:
        member = source.root.getinfo(source.at)
        yield Item(name, member.file_size, (source.root, member))


def items_in_zip(archive: zipfile.ZipFile, name: str, folder: str = "") -> Iterator[Item]:
    """Yield what a zip from `open_zip` holds, or what one of its folders does, with `name` before each path."""
    members = [member for member in archive.infolist() if member.filename.startswith(folder)]
    paths = [PurePosixPath(member.filename.removeprefix(folder)) for member in members]
    environments = {path.parent for path in paths if path.name == ENVIRONMENT_MARKER}
    for path, member in sorted(zip(paths, members, strict=True), key=lambda pair: pair[0]):
        is_in_environment = bool(environments) and not environments.isdisjoint(path.parent.parents)
        if not is_in_environment and not any(map(is_clutter, path.parts)):
            size = None if member.is_dir() else member.file_size
            yield Item(PurePosixPath(name, path).as_posix(), size, (archive, member))


def _items_on_disk(path: Path, name: str, ancestors: tuple[Path, ...]) -> Iterator[Item]:
    """Yield a file, or a folder and what it holds. `ancestors` are the folders through which it was reached."""
    if os.path.isfile(path):  # noqa: PTH113 (it is False for a path that the system cannot handle)
        yield Item(name, path.stat().st_size, path)
    if not os.path.isdir(path):  # noqa: PTH112
        return
    resolved = path.resolve()
    if any(ancestor.is_relative_to(resolved) for ancestor in ancestors):  # a link that leads in a circle
        return
    yield Item(name, None, path)
    with _as_machine_fault():
        children = sorted(path.iterdir())
    is_environment = path / ENVIRONMENT_MARKER in children
    for child in children:
        if not is_clutter(child.name) and not (is_environment and child.is_dir()):
            yield from _items_on_disk(child, PurePosixPath(name, child.name).as_posix(), (*ancestors, resolved))


@contextmanager
def _as_machine_fault() -> Iterator[None]:
    """Blame this machine for a file on its disk that cannot be opened."""
    try:
        yield
    except OSError as error:
        raise MachineFault(f"{error.filename} cannot be read: {error.strerror}") from None


def is_clutter(name: str) -> bool:
    """Tell whether a name is one that an operating system or a tool leaves behind."""
    return name.lower() in CLUTTER or name.startswith("._")


def is_code(name: str) -> bool:
    """Tell whether a path within a submission is that of a script or a notebook, and is not hidden."""
    is_hidden = any(part.startswith(".") for part in name.split("/"))
    return name.lower().endswith(CODE_SUFFIXES) and not is_hidden


def open_zip(file: Path | IO[bytes], name: str) -> zipfile.ZipFile:
    """Open a zip, and spell its members' names as relative paths with forward slashes. A damaged zip is refused."""
    try:
        try:
            archive = zipfile.ZipFile(file, metadata_encoding="utf-8")  # macOS writes UTF-8 and does not say so
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(file)
    except Exception as error:  # damage comes out as many kinds of error
        if is_machine_fault(error):
            raise
        raise InputError(f"{name} cannot be read as a zip: {error}") from None
    for member in archive.infolist():
        # A damaged length makes one entry swallow those after it, and zipfile leaves them out without a word.
        variable_fields = member.orig_filename.encode() + member.extra + member.comment
        if ENTRY_SIGNATURE in variable_fields:
            archive.close()
            raise InputError(f"{name} cannot be read as a zip: its list of files is damaged")
        member.filename = _relative_name(member.filename)
    archive.filelist = [member for member in archive.infolist() if member.filename not in (".", "./")]
    archive.NameToInfo = {member.filename: member for member in archive.infolist()}
    return archive


def _relative_name(member_name: str) -> str:
    """Spell a zip member's name as a relative path with forward slashes. A folder keeps its final slash."""
    name = member_name.replace("\\", "/")
    ending = "/" if name.endswith("/") else ""
    return PurePosixPath(name.lstrip("/")).as_posix() + ending
