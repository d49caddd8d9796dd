"""Copy a student's files out of a folder or a zip, within limits."""

import os
import shutil
import tempfile
import zipfile
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath

from rodeo_env.policy_file import is_policy_file
from rodeo_env.utils import InputError

LARGEST_BYTES = 2**30
MOST_FILES = 20_000
ENTRY_SIGNATURE = b"PK\x01\x02"  # what each entry in a zip's list of files begins with
CODE_SUFFIXES = (".py", ".ipynb")
CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "site-packages", "node_modules", ".git"}


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open a zip, and spell its members' names as relative paths with forward slashes."""
    try:
        try:
            archive = zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS writes UTF-8 and does not say so
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(path)
    except Exception as error:  # damage comes out as many kinds of error
        raise InputError(f"{path.name} cannot be read as a zip: {error}") from None
    for member in archive.infolist():
        # A damaged length makes one entry swallow those after it, and zipfile leaves them out without a word.
        if ENTRY_SIGNATURE in member.orig_filename.encode() + member.extra + member.comment:
            archive.close()
            raise InputError(f"{path.name} cannot be read as a zip: its list of files is damaged")
        name = member.filename.replace("\\", "/")
        ending = "/" if name.endswith("/") else ""
        member.filename = PurePosixPath(name.lstrip("/")).as_posix() + ending
    archive.filelist = [member for member in archive.infolist() if member.filename not in (".", "./")]
    archive.NameToInfo = {member.filename: member for member in archive.infolist()}
    return archive


def is_clutter(source: Traversable) -> bool:
    """Tell whether a name is one that an operating system or a tool leaves behind."""
    return source.name.lower() in CLUTTER or source.name.startswith("._")


def files_in(folder: Path) -> list[Path]:
    """List the files at any depth."""
    return sorted(path for path in folder.rglob("*") if path.is_file())


def code_in(folder: Path) -> list[Path]:
    """List the scripts and the notebooks that are not hidden."""
    code = [path for path in files_in(folder) if path.suffix.lower() in CODE_SUFFIXES]
    return [path for path in code if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


class Copy:
    """A fresh copy of one submission. Links are followed, so that it holds none.

    Attributes:
        folder: Where the copy lies.
        damage: A message for each file that could not be copied or unpacked.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.damage: list[str] = []
        self._bytes = 0
        self._files = 0

    def add(self, source: Traversable, target: Path, above: tuple[Path, ...] = ()) -> None:
        """Copy a file or a folder. `above` lists the folders on disk that lead to it."""
        if target.name == ".." or not target.is_relative_to(self.folder):
            raise InputError("it has a file whose name points outside its folder")
        if source.is_file():
            self._add_file(source, target)
        elif source.is_dir():
            if isinstance(source, Path):
                if any(each.is_relative_to(source.resolve()) for each in above):  # a link that leads in a circle
                    return
                above = (*above, source.resolve())
            self._count(0)
            target.mkdir(exist_ok=True)
            is_virtual_environment = source.joinpath("pyvenv.cfg").is_file()  # the work may lie loose in it
            for inner in source.iterdir():
                if not is_clutter(inner) and not (is_virtual_environment and inner.is_dir()):
                    self.add(inner, target / inner.name, above)

    def _add_file(self, source: Traversable, target: Path) -> None:
        if isinstance(source, zipfile.Path):
            self._count(source.root.getinfo(source.at).file_size)  # no more than this is ever read
        else:
            self._count(Path(str(source)).stat().st_size)
        name = target.relative_to(self.folder).as_posix()
        try:
            with source.open("rb") as original, target.open("xb") as copy:
                shutil.copyfileobj(original, copy)
        except FileExistsError:
            self.damage.append(f"two files are called {name}")
        except Exception as error:  # damage comes out as many kinds of error
            self.damage.append(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}")
            target.unlink(missing_ok=True)
        else:
            if isinstance(source, Path) and os.access(source, os.X_OK):
                target.chmod(0o700)
            if target.suffix.lower() == ".zip" and not is_policy_file(target):
                self._unpack(target)

    def _unpack(self, path: Path) -> None:
        """Replace a zip by a folder of the same name, unless it holds only data, as a saved model does."""
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as aside:
            packed = path.rename(Path(aside, path.name))
            try:
                archive = open_zip(packed)
            except InputError as error:
                self.damage.append(str(error))
                return
            with archive:
                self.add(zipfile.Path(archive), path)
            if not code_in(path) and not any(map(is_policy_file, files_in(path))):
                shutil.rmtree(path, ignore_errors=True)
                packed.rename(path)

    def _count(self, size: int) -> None:
        self._bytes += size
        self._files += 1
        if self._bytes > LARGEST_BYTES or self._files > MOST_FILES:
            raise InputError(f"it holds more than {LARGEST_BYTES // 2**30} GiB, or more than {MOST_FILES:,} files")
