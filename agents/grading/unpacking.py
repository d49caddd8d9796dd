"""Make the copy of a submission in which the lecturer's command runs."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from rodeo_agents.grading.downloads import Upload
from rodeo_agents.grading.faults import is_machine_fault
from rodeo_agents.grading.listing import Allowance, Item, is_code, items_in_zip, items_of, open_zip
from rodeo_agents.grading.searching import MAX_BYTES, MAX_FILES, is_meant_as_policy_file
from rodeo_env.utils import InputError


class SubmissionCopy:
    """A copy of one submission in a new folder, with its zips unpacked and without its policy files.

    Args:
        folder: The folder to make.
        uploads: What the student handed in.
        command_line: The command that is to run in the copy.

    Attributes:
        left_out: A message for each file that could not be copied or unpacked.

    Raises:
        InputError: A name points outside the folder, or the copy would be past its limits.
    """

    def __init__(self, folder: Path, uploads: list[Upload], command_line: str) -> None:
        folder.mkdir()
        self.left_out: list[str] = []
        self._folder = folder
        self._allowance = Allowance(MAX_BYTES, MAX_FILES, "the submission holds")
        for upload in uploads:
            self._add(items_of(upload.source, upload.name))
        for path in _policy_files_in(folder):
            path.unlink()
        self._restore_names(uploads, command_line)

    @property
    def working_folder(self) -> Path:
        """The innermost folder that holds all of the code, or all of the files if there is no code."""
        paths = _code_in(self._folder) or _files_in(self._folder)
        if not paths:
            return self._folder
        return Path(os.path.commonpath([path.parent for path in paths]))

    def _add(self, items: Iterable[Item]) -> None:
        """Copy items and unpack the zips among them. One that is damaged, or whose name is refused, is left out."""
        for item in items:
            target = self._folder / item.name
            if ".." in target.parts or not target.is_relative_to(self._folder):
                raise InputError("the submission has a file whose name points outside its folder")
            self._allowance.spend(item.size or 0, 1)
            try:
                _copy(item, target)
            except Exception as error:  # damage comes out as many kinds of error
                if is_machine_fault(error):
                    raise
                self.left_out.append(f"{item.name} could not be copied ({getattr(error, 'strerror', None) or error})")
                continue
            if item.size is not None and target.suffix.lower() == ".zip":
                self._unpack(target, item.name)

    def _unpack(self, path: Path, name: str) -> None:
        """Replace a zip by a folder of the same name, unless it holds only data, as a saved model does."""
        with tempfile.TemporaryDirectory(dir=self._folder.parent) as temporary_folder:
            moved_zip = path.rename(Path(temporary_folder, "moved.zip"))
            try:
                archive = open_zip(moved_zip, name)
            except InputError as error:
                self.left_out.append(str(error))
                return
            with archive:
                self._add(items_in_zip(archive, name))
            if not _code_in(path) and not _policy_files_in(path):
                shutil.rmtree(path, ignore_errors=True)
                moved_zip.rename(path)

    def _restore_names(self, uploads: list[Upload], command_line: str) -> None:
        """Give each file that the platform has numbered its original name too, unless another file has that name.

        A notebook gets only one of the two names, or `*.ipynb` would run it twice.
        """
        name_counts = Counter(upload.original_name or upload.name for upload in uploads)
        for upload in uploads:
            path = self._folder / upload.name
            if not upload.original_name or name_counts[upload.original_name] > 1 or not path.is_file():
                continue
            if path.suffix.lower() != ".ipynb":
                shutil.copy(path, self._folder / upload.original_name)
            elif upload.name not in command_line:
                path.rename(self._folder / upload.original_name)


def _copy(item: Item, target: Path) -> None:
    """Copy a file or make a folder. No file is replaced, and one on the disk stays executable."""
    if item.size is None:
        target.mkdir(parents=True, exist_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with item.open() as original, target.open("xb") as copy:
        shutil.copyfileobj(original, copy)
    if isinstance(item.source, Path) and os.access(item.source, os.X_OK):
        target.chmod(0o700)


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _code_in(folder: Path) -> list[Path]:
    return [path for path in _files_in(folder) if is_code(path.relative_to(folder).as_posix())]


def _policy_files_in(folder: Path) -> list[Path]:
    paths = []
    for path in _files_in(folder):
        with path.open("rb") as file:
            if is_meant_as_policy_file(file, path.name):
                paths.append(path)
    return paths
