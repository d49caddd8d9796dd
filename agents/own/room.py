"""The process as a file finds it when Python runs it in its own folder. Every command runs users' code so."""

import builtins
import importlib
import os
import random
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np

from rodeo_env.adapters import generators_among, global_sources, is_users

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
        self._shadowing = {name for name in imported_names(source) if self._shadows(name)}
        self._entropy, self._states = random.Random(seed), list[Any]()  # for generators that are made with no seed
        self._read, self._written = set[Path](), set[Path]()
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

    def inputs(self) -> list[Path]:
        """The modules and the data files that the code has read from its folder, and has not written itself."""
        files = {Path(file) for module in self._modules.values() if (file := vars(module).get("__file__"))}
        return sorted(file for file in files | self._read - self._written if file.suffix != ".pyc" and file.is_file())

    def _shadows(self, name: str) -> bool:
        """Whether a neighbour has the name of a library that this process happens to have loaded already."""
        is_beside = (self.folder / f"{name}.py").is_file() or (self.folder / name / "__init__.py").is_file()
        return is_beside and not name.startswith("rodeo_")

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

    def _timed(self, load: Any) -> Any:
        """`__import__`, which also seeds torch as soon as it has been loaded."""

        def timed(name: str, *arguments: Any, **keywords: Any) -> Any:
            is_library = not self.is_importing and name not in sys.modules and not self._shadows(name.split(".")[0])
            if not is_library:
                return load(name, *arguments, **keywords)
            begun, self.is_importing = time.process_time(), True
            try:
                return load(name, *arguments, **keywords)
            finally:
                self.import_seconds, self.is_importing = self.import_seconds + time.process_time() - begun, False
                if not self._has_seeded_torch and "torch" in sys.modules:
                    self._has_seeded_torch = True
                    sys.modules["torch"].manual_seed(self._seed)

        return timed


_OURS = tuple(str(Path(__file__).parents[2] / name) + os.sep for name in ("agents", "scripts", "rodeo_env"))


def imported_names(source: str) -> set[str]:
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
        if room and room.holds(name := os.path.abspath(arguments[0])):  # noqa: PTH100
            (room._written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else room._read).add(Path(name))

    sys.addaudithook(note)
