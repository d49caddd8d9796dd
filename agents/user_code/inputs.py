"""A record of the modules and data files that a run reads, as each was when first read. It changes no file."""

import hashlib
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import platformdirs

from rodeo_env.utils import is_installed

DIGEST_LENGTH = 16  # hexadecimal digits
LARGEST_TEXT = 2**22  # bytes; a larger file is taken to be data, in which every byte counts
ABSENT = "absent"  # in place of the digest of a file that cannot be read
SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr", "/run", "/System", "/Library")
COMPILED_SUFFIXES = (".pyc", ".nbi", ".nbc")  # Python's and numba's
WRITING_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


def digest(content: bytes) -> str:
    """Return a short hash of some bytes."""
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def digest_of(path: Path) -> str:
    """Return a short hash of a file's content, or `ABSENT` if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    except OSError:
        return ABSENT


def lf_digests(paths: Iterable[Path]) -> dict[str, str]:
    """Map the digest of each text file, as it is and as it would be with CRLF line endings, to its digest with LF.

    Git and editors change a file's line endings between systems, and that is no edit.
    """
    digests = {}
    for path in paths:
        content = b""
        with suppress(OSError):
            if path.stat().st_size <= LARGEST_TEXT:
                content = path.read_bytes()
        if b"\n" not in content or b"\0" in content:
            continue
        with_lf = content.replace(b"\r\n", b"\n")
        for other_form in {content, with_lf.replace(b"\n", b"\r\n")} - {with_lf}:
            digests[digest(other_form)] = digest(with_lf)
    return digests


class Inputs:
    """A recorder of the files that this process reads, by an audit hook that lasts as long as the process.

    A file that a library opens outside of Python is not seen.
    """

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._start_time = time.time()
        self._is_busy = False
        # Files in these folders are ignored, unless the agent's own folder lies in the same one.
        candidates = (*SYSTEM_FOLDERS, *_cache_folders())
        self._ignored_folders = [Path(candidate) for candidate in candidates if not folder.is_relative_to(candidate)]
        self._ignored_folders.append(scratch)
        self._read: dict[Path, str] = {}  # each file's digest when it was first read
        self._written: set[Path] = set()
        self._updatable: set[Path] = set()  # opened for both reading and writing, as a memory map is by default
        self._recent: dict[Path, str] = {}  # files that changed after the run began, and before it read them
        sys.addaudithook(self._on_audit_event)

    def digests(self) -> dict[str, str | list[str]]:
        """Return each input's digest, by its path from the agent's folder.

        A file that the run read and then wrote to has two: as it was read, and as it is now. A file that the run
        created, or wrote to before it read it, is no input.
        """
        for module in list(sys.modules.values()):  # compiled ones, and those that were loaded before the hook was added
            variables = getattr(module, "__dict__", {})
            self._note_module(variables.get("__file__"))
        inputs: dict[str, str | list[str]] = {}
        first_digests = self._recent | self._read
        for path, first_digest in sorted(first_digests.items()):
            was_written = path in self._written or (path in self._updatable and digest_of(path) != first_digest)
            if was_written:
                if first_digest != ABSENT:
                    inputs[self._relative_name(path)] = [first_digest, digest_of(path)]
            elif path in self._read:
                inputs[self._relative_name(path)] = first_digest
        return inputs

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "exec", "os.rename") or self._is_busy:
            return
        self._is_busy = True  # taking a digest opens the file too
        try:
            if event == "exec":
                code = arguments[0]
                self._note_module(getattr(code, "co_filename", None))
            elif event == "os.rename":
                destination = arguments[1]
                self._written.add(_absolute(destination))
            elif not isinstance(arguments[0], int):  # a descriptor names no file
                self._note_opened(_absolute(arguments[0]), flags=arguments[2])
        finally:
            self._is_busy = False

    def _note_module(self, file: object) -> None:
        """Record the digest of a module's file, if it is the user's and has not been seen yet."""
        if not isinstance(file, str) or is_installed(file):
            return
        path = Path(file).absolute()
        if path in self._read or path in self._written:
            return
        if os.path.isfile(path) and not self._is_ignored(path):  # noqa: PTH113
            self._read[path] = digest_of(path)

    def _note_opened(self, path: Path, flags: int) -> None:
        """Record that a file is being opened with these flags of `os.open`."""
        if path in self._written or is_installed(str(path)) or self._is_ignored(path):
            return
        if flags & WRITING_FLAGS:
            self._written.add(path)
            return
        is_first_read = path not in self._read and path not in self._recent
        if is_first_read and not _is_importing_a_library():
            self._note_content(path)
        if flags & os.O_RDWR:
            self._updatable.add(path)

    def _note_content(self, path: Path) -> None:
        """Record the digest of a data file that is about to be read, or that it is missing."""
        if not os.path.exists(path):  # noqa: PTH110
            if path.is_relative_to(self._folder):  # it may be optional
                self._read[path] = ABSENT
        elif path.is_file():
            # A library may have written it for this run, out of Python's sight.
            is_recent = self._start_time < path.stat().st_mtime <= time.time() and path.suffix != ".py"
            digests = self._recent if is_recent else self._read
            digests[path] = digest_of(path)

    def _is_ignored(self, path: Path) -> bool:
        is_compiled = path.suffix in COMPILED_SUFFIXES or "__pycache__" in path.parts
        return is_compiled or any(path.is_relative_to(folder) for folder in self._ignored_folders)

    def _relative_name(self, path: Path) -> str:
        """Return a file's path from the agent's folder, or its whole path if it is on another drive."""
        if path.drive == self._folder.drive:
            path = Path(os.path.relpath(path, self._folder))
        return path.as_posix()


def _cache_folders() -> list[str]:
    """Return the user's cache folder, and those that environment variables name."""
    settings = [value for name, value in os.environ.items() if "CACHE" in name or name == "MPLCONFIGDIR"]
    return [*filter(os.path.isabs, settings), platformdirs.user_cache_dir()]


def _absolute(file: str | bytes | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.fsdecode(file)))  # noqa: PTH100


def _is_importing_a_library() -> bool:
    """Return whether the caller is an installed library that is being imported.

    Libraries read their settings as they load, from wherever they keep them, and those files are not the user's inputs.
    """
    frame: FrameType | None = sys._getframe()
    while frame:
        code = frame.f_code
        is_library = is_installed(code.co_filename) or code.co_filename.startswith("<frozen")
        if not is_library:
            return False
        if code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False
