"""The modules and the data files that a run reads, each as it was when it was first read. This only looks."""

import hashlib
import os
import sys
import time
from pathlib import Path
from types import FrameType
from typing import Any

import platformdirs

from rodeo_env.utils import is_installed

ABSENT = "absent"
SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/run", "/System", "/Library")
COMPILED = (".pyc", ".nbi", ".nbc")  # Python's and numba's


def digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ABSENT


class Inputs:
    """It listens for as long as the process lasts. A file that a library opens outside of Python is not seen."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        caches = [value for name, value in os.environ.items() if "CACHE" in name or name == "MPLCONFIGDIR"]
        caches = [*filter(os.path.isabs, caches), platformdirs.user_cache_dir()]
        self._folder, self._begun, self._is_busy = folder, time.time(), False
        # A project may itself lie in one of these.
        self._others = [Path(each) for each in (*SYSTEM, *caches) if not folder.is_relative_to(each)] + [scratch]
        self._read: dict[Path, str] = {}
        self._written: set[Path] = set()
        self._updatable: set[Path] = set()  # opened for both reading and writing, as a memory map is by default
        self._recent: dict[Path, str] = {}  # files that changed after the run began, and before it read them
        sys.addaudithook(self._hear)

    def digests(self) -> dict[str, str | list[str]]:
        """Return each input's digest, by its path from the agent's folder.

        A file that the run read and then wrote to has two: as it was read, and as it is now. A file that the run
        created, or wrote to before it read it, is no input.
        """
        for module in list(sys.modules.values()):  # compiled ones, and those that were loaded before this listened
            self._note_module(getattr(module, "__dict__", {}).get("__file__"))
        inputs: dict[str, str | list[str]] = {}
        for path, digest in sorted((self._recent | self._read).items()):
            if path in self._written or (path in self._updatable and digest_of(path) != digest):
                if digest != ABSENT:
                    inputs[self._name(path)] = [digest, digest_of(path)]
            elif path in self._read:
                inputs[self._name(path)] = digest
        return inputs

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "exec", "os.rename") or self._is_busy:
            return
        self._is_busy = True  # taking a digest opens the file too
        try:
            if event == "exec":
                self._note_module(getattr(arguments[0], "co_filename", None))
            elif event == "os.rename":
                self._written.add(_absolute(arguments[1]))
            elif not isinstance(arguments[0], int):
                self._note_data(_absolute(arguments[0]), arguments[2])
        finally:
            self._is_busy = False

    def _note_module(self, file: object) -> None:
        if not isinstance(file, str) or is_installed(file):
            return
        path = Path(file).absolute()
        if path in self._read or path in self._written:
            return
        if os.path.isfile(path) and not self._is_others(path):  # noqa: PTH113
            self._read[path] = digest_of(path)

    def _note_data(self, path: Path, flags: int) -> None:
        if path in self._written or is_installed(str(path)) or self._is_others(path):
            return
        is_read = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL)
        if is_read and path not in self._read and path not in self._recent and not _is_importing_a_library():
            self._note_content(path)
        if not is_read:
            self._written.add(path)
        elif flags & os.O_RDWR:
            self._updatable.add(path)

    def _note_content(self, path: Path) -> None:
        if not os.path.exists(path):  # noqa: PTH110
            if path.is_relative_to(self._folder):  # it may be optional
                self._read[path] = ABSENT
        elif path.is_file():
            # A library may have written it for this run, out of Python's sight.
            is_recent = self._begun < path.stat().st_mtime <= time.time() and path.suffix != ".py"
            digests = self._recent if is_recent else self._read
            digests[path] = digest_of(path)

    def _is_others(self, path: Path) -> bool:
        is_compiled = path.suffix in COMPILED or "__pycache__" in path.parts
        return is_compiled or any(path.is_relative_to(folder) for folder in self._others)

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder) if path.drive == self._folder.drive else path).as_posix()


def _absolute(file: str | bytes | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.fsdecode(file)))  # noqa: PTH100


def _is_importing_a_library() -> bool:
    """Libraries read their settings as they load, from wherever they keep them."""
    frame: FrameType | None = sys._getframe()
    while frame and (is_installed(frame.f_code.co_filename) or frame.f_code.co_filename.startswith("<frozen")):
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False
