"""Copy a student's files out of a folder or a zip, within limits."""

import os
import shutil
import tempfile
import zipfile
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath

from rodeo_env.policy_file import is_policy_file
from rodeo_env.utils import InputError

MAX_BYTES = 2**30  # of one submission, unpacked
MAX_FILES = 20_000  # in one submission, counting folders
ENTRY_SIGNATURE = b"PK\x01\x02"  # what each entry in a zip's list of files begins with
CODE_SUFFIXES = (".py", ".ipynb")
# Names, in lower case, that an operating system or a tool leaves behind.
CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "site-packages", "node_modules", ".git"}


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open a zip, and spell its members' names as relative paths with forward slashes. A damaged zip is refused."""
    try:
        try:
            archive = zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS writes UTF-8 and does not say so
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(path)
    except Exception as error:  # damage comes out as many kinds of error
        raise InputError(f"{path.name} cannot be read as a zip: {error}") from None
    for member in archive.infolist():
        # A damaged length makes one entry swallow those after it, and zipfile leaves them out without a word.
        variable_fields = member.orig_filename.encode() + member.extra + member.comment
        if ENTRY_SIGNATURE in variable_fields:
            archive.close()
            raise InputError(f"{path.name} cannot be read as a zip: its list of files is damaged")
        member.filename = _relative_name(member.filename)
    archive.filelist = [member for member in archive.infolist() if member.filename not in (".", "./")]
    archive.NameToInfo = {member.filename: member for member in archive.infolist()}
    return archive


def _relative_name(member_name: str) -> str:
    """Spell a zip member's name as a relative path with forward slashes. A folder keeps its final slash."""
    name = member_name.replace("\\", "/")
    ending = "/" if name.endswith("/") else ""
    return PurePosixPath(name.lstrip("/")).as_posix() + ending


def is_clutter(source: Traversable) -> bool:
    """Tell whether a name is one that an operating system or a tool leaves behind."""
    return source.name.lower() in CLUTTER or source.name.startswith("._")


def files_in(folder: Path) -> list[Path]:
    """List the files in a folder and in all of its subfolders, sorted."""
    return sorted(path for path in folder.rglob("*") if path.is_file())


def code_in(folder: Path) -> list[Path]:
    """List the scripts and the notebooks in a folder and in its subfolders, apart from hidden ones."""
    code_files = []
    for path in files_in(folder):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in CODE_SUFFIXES and not is_hidden:
            code_files.append(path)
    return code_files


class SubmissionCopy:
    """A copy of one submission in a new folder, with its zips unpacked. Links are followed, so that it holds none.

    Attributes:
        folder: The folder that holds the copy.
        errors: A message for each file that could not be copied or unpacked.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.errors: list[str] = []
        self._total_bytes = 0
        self._total_files = 0

    def add(self, source: Traversable, target: Path, ancestors: tuple[Path, ...] = ()) -> None:
        """Copy a file or a folder to `target`. `ancestors` are the folders on disk through which it was reached.

        Raises:
            InputError: If `target` lies outside the copy, or the copy grows past its limits.
        """
        if target.name == ".." or not target.is_relative_to(self.folder):
            raise InputError("the submission has a file whose name points outside its folder")
        if source.is_file():
            self._add_file(source, target)
        elif source.is_dir():
            self._add_folder(source, target, ancestors)

    def _add_folder(self, source: Traversable, target: Path, ancestors: tuple[Path, ...]) -> None:
        """Copy a folder, without clutter and without a virtual environment's subfolders."""
        if isinstance(source, Path):
            resolved = source.resolve()
            if any(ancestor.is_relative_to(resolved) for ancestor in ancestors):  # a link that leads in a circle
                return
            ancestors = (*ancestors, resolved)
        self._count_towards_limits(0)
        target.mkdir(exist_ok=True)
        is_virtual_environment = source.joinpath("pyvenv.cfg").is_file()
        for child in source.iterdir():
            if is_clutter(child):
                continue
            if is_virtual_environment and child.is_dir():  # its files are kept, since the work may lie loose in it
                continue
            self.add(child, target / child.name, ancestors)

    def _add_file(self, source: Traversable, target: Path) -> None:
        """Copy a file, and unpack it if it is a zip other than a policy file.

        A file that cannot be copied is recorded in `errors`. Passing the limits raises `InputError`.
        """
        if isinstance(source, zipfile.Path):
            size = source.root.getinfo(source.at).file_size  # no more than this is ever read
        else:
            size = Path(str(source)).stat().st_size
        self._count_towards_limits(size)
        name = target.relative_to(self.folder).as_posix()
        try:
            with source.open("rb") as original, target.open("xb") as copy:
                shutil.copyfileobj(original, copy)
        except FileExistsError:
            self.errors.append(f"two files are called {name}")
        except Exception as error:  # damage comes out as many kinds of error
            reason = getattr(error, "strerror", None) or error
            self.errors.append(f"{name} cannot be read: {reason}")
            target.unlink(missing_ok=True)
        else:
            if isinstance(source, Path) and os.access(source, os.X_OK):
                target.chmod(0o700)
            if target.suffix.lower() == ".zip" and not is_policy_file(target):
                self._unpack(target)

    def _unpack(self, path: Path) -> None:
        """Replace a zip by a folder of the same name, unless it holds only data, as a saved model does.

        A zip that cannot be opened is removed from the copy, and recorded in `errors`.
        """
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as temporary_folder:
            moved_zip = path.rename(Path(temporary_folder, path.name))
            try:
                archive = open_zip(moved_zip)
            except InputError as error:
                self.errors.append(str(error))
                return
            with archive:
                self.add(zipfile.Path(archive), path)
            is_only_data = not code_in(path) and not any(is_policy_file(file) for file in files_in(path))
            if is_only_data:
                shutil.rmtree(path, ignore_errors=True)
                moved_zip.rename(path)

    def _count_towards_limits(self, size: int) -> None:
        """Count one more file of `size` bytes, and refuse the submission if it is now too large."""
        self._total_bytes += size
        self._total_files += 1
        if self._total_bytes > MAX_BYTES or self._total_files > MAX_FILES:
            raise InputError(
                f"the submission holds more than {MAX_BYTES // 2**30} GiB, or more than {MAX_FILES:,} files"
            )
