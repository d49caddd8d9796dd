"""The process as a file finds it when Python runs it in its own folder. Every command runs users' code so."""

import builtins
import importlib.util
import multiprocessing
import os
import random
import re
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np

from rodeo_env.adapters import generators_among, global_sources
from rodeo_env.utils import is_users

_TURN = threading.RLock()  # a process has one working folder


class Room:
    """While it is entered, the folder, the import path, the modules, `__main__`, the command line, the environment
    and the global generators are the file's own. They are put away on leaving, and come back on entering again.

    Attributes:
        import_seconds: The processor time that loading libraries has taken.
    """

    _present: ClassVar["Room | None"] = None

    def __init__(self, folder: Path, script: str | None, seed: int, source: str = "") -> None:
        """With no `script` it is for an object, whose modules are the process's own."""
        self.folder, self.import_seconds = folder if folder.is_dir() else Path.cwd(), 0.0
        self._seed, self._argv, self._environ = seed, [script or ""], dict(os.environ)
        others = [entry for entry in sys.path if Path(entry).resolve() != Path.cwd()]
        self._path = [str(self.folder), *others] if script else list(sys.path)
        self._modules: dict[str, ModuleType] = {}
        self._shadowing = {name for name in _imported_names(source) if self._shadows(name)}
        self._entropy, self._states = random.Random(seed), list[Any]()  # for generators that are made with no seed
        self._read, self._written, self._made = set[Path](), set[Path](), time.time()
        self.is_importing = self._has_seeded_torch = False

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _TURN, ExitStack() as undo:
            if Room._present is not self:
                for each in (chdir(self.folder), self._own_modules(), self._own_generators()):
                    undo.enter_context(each)
                undo.enter_context(patch.object(Room, "_present", self))
                undo.enter_context(patch.object(sys, "argv", self._argv))
                undo.enter_context(patch.dict(os.environ, self._environ, clear=True))
                undo.callback(lambda: setattr(self, "_environ", dict(os.environ)))
                undo.enter_context(patch.object(builtins, "__import__", self._timed(builtins.__import__)))
                undo.callback(multiprocessing.set_start_method, multiprocessing.get_start_method(True), True)
                multiprocessing.set_start_method(None, True)  # the platform's own, and not that of our workers
                undo.enter_context(redirect_stdout(sys.stderr))
                _listen_for_opens()
            yield

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """What is drawn from the global generators meanwhile is drawn again afterwards."""
        with ExitStack() as undo:
            for generator in generators_among([self._entropy, *global_sources()]):
                undo.callback(generator.set, generator.get())
            yield

    def holds(self, name: str) -> bool:
        """Whether a file is one of the user's, and not of a library."""
        return name.startswith(f"{self.folder}{os.sep}") and "-packages" not in name and not name.startswith(_OURS)

    def inputs(self) -> dict[Path, bytes | None]:
        """The user's modules and data files that the code has read and has not written. None for one edited since."""
        modules = {Path(file) for module in self._modules.values() if (file := vars(module).get("__file__"))}
        files = sorted(
            file for file in modules | self._read - self._written if file.suffix != ".pyc" and file.is_file()
        )
        return {file: None if self._is_new(file) else file.read_bytes() for file in files}

    def _is_new(self, file: Path) -> bool:
        return file.is_file() and self._made < file.stat().st_mtime <= time.time()

    def _shadows(self, name: str) -> bool:
        """Whether a neighbour has the name of a library that this process happens to have loaded already."""
        is_beside = (self.folder / f"{name}.py").is_file() or (self.folder / name / "__init__.py").is_file()
        return is_beside and not name.startswith("rodeo_")

    def _is_library(self, package: str) -> bool:
        spec = (
            getattr(sys.modules[package], "__spec__", None)
            if package in sys.modules
            else importlib.util.find_spec(package)
        )
        return bool(spec and spec.origin and _is_installed(spec.origin))

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        outside, theirs = dict(sys.modules), set(sys.path) - {"", str(self.folder)}
        for name in outside:
            if name.partition(".")[0] in self._shadowing:
                del sys.modules[name]
        sys.modules.update(self._modules)
        try:
            with patch.object(sys, "path", self._path):
                try:
                    yield
                finally:
                    self._path = sys.path
        finally:
            places = tuple(str(Path(entry).resolve()) for entry in self._path if entry not in theirs)
            for name, module in list(sys.modules.items()):
                if outside.get(name) is not module and (name == "__main__" or _is_from(module, places)):
                    self._modules[name] = sys.modules.pop(name)
            sys.modules.update({name: module for name, module in outside.items() if name not in sys.modules})
            importlib.invalidate_caches()  # which forgets where relative entries of the path led

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        generators = generators_among(global_sources())
        with ExitStack() as undo, patch.object(np.random.bit_generator, "randbits", self._entropy.getrandbits):
            for number, generator in enumerate(generators):
                undo.callback(generator.set, generator.get())
                generator.set(self._states[number]) if number < len(self._states) else generator.seed(self._seed)
            self._has_seeded_torch = "torch" in sys.modules
            undo.callback(lambda: setattr(self, "_states", [each.get() for each in generators_among(global_sources())]))
            yield

    def _timed(self, plain_import: Any) -> Any:
        """`__import__`, which also seeds torch as soon as it has been loaded."""

        def timed(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            load = partial(plain_import, name, globals, locals, fromlist, level)
            if self.is_importing or level or name in sys.modules or not self._is_library(name.partition(".")[0]):
                return load()
            begun, self.is_importing = time.process_time(), True
            try:
                return load()
            finally:
                self.import_seconds, self.is_importing = self.import_seconds + time.process_time() - begun, False
                if not self._has_seeded_torch and "torch" in sys.modules:
                    self._has_seeded_torch = True
                    sys.modules["torch"].manual_seed(self._seed)

        return timed


_OURS = tuple(str(Path(__file__).parents[2] / name) + os.sep for name in ("agents", "scripts", "rodeo_env"))
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/System/", "/Library/")


def _is_installed(name: str) -> bool:
    return "-packages" in name or name.startswith((*_OURS, sysconfig.get_path("stdlib")))


def _is_data(name: str) -> bool:
    """Whether a file outside the user's folder is theirs all the same. Caches are in hidden folders."""
    return not (_is_installed(name) or name.startswith(_SYSTEM) or f"{os.sep}." in name or "__pycache__" in name)


def _imported_names(source: str) -> set[str]:
    """The top-level modules that some Python imports. It need not parse."""
    found = re.findall(r"(?m)^\s*(?:from\s+(\w+)|import\s+([\w., \t]+))", source)
    return {re.split(r"\W", each.strip())[0] for pair in found for each in "".join(pair).split(",")}


def _is_from(module: Any, places: tuple[str, ...]) -> bool:
    names = getattr(module, "__dict__", {})
    where = names.get("__file__") or next(iter(getattr(names.get("__path__"), "_path", ())), "")
    return isinstance(module, ModuleType) and str(Path(where).resolve()).startswith(places) and is_users(module)


@cache
def _listen_for_opens() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        room = Room._present if event == "open" and isinstance(arguments[0], str | Path) else None
        if room and not room.is_importing and (room.holds(name := os.path.abspath(arguments[0])) or _is_data(name)):  # noqa: PTH100
            # A file that is new when it is first read was written by a library, out of Python's sight.
            is_output = arguments[2] & (os.O_WRONLY | os.O_RDWR) or (
                Path(name) not in room._read and room._is_new(Path(name))
            )
            (room._written if is_output else room._read).add(Path(name))

    sys.addaudithook(note)
