"""Note the state of a user's objects, so that what we change by using them can be put back."""

import copy
import pickle
import random
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

MOST_OBJECTS = 50_000
MOST_ITEMS = 4096  # a longer container is data, and its items are not searched
LARGEST_ARRAY = 2**24  # bytes
_NEVER_THE_USERS = sys.stdlib_module_names | {"rodeo_env", "rodeo_agents"}
_STANDARD_FOLDER = sysconfig.get_path("stdlib")
_PLAIN = (int, float, str, bytes, type(None), ModuleType, np.generic, threading.Thread)


class _Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]


class SavedState:
    """The state of all that can be reached from some objects, through attributes, containers and closures.

    All that `owned` holds is put back. Of `watched`, so are random generators, torch modules, and the attributes and
    arrays of its own objects. Its containers and closures may be logs or caches, so are put back only on request.
    """

    def __init__(self, owned: Any = None, watched: Any = None, opaque: tuple[type, ...] = ()) -> None:
        self._opaque: Any = (*_PLAIN, *opaque)
        self._torch: Any = sys.modules.get("torch")
        self._generators: list[_Generator] = []
        self._always: list[Callable[[], Any]] = []
        self._on_request: list[Callable[[], Any]] = []
        self._seen: dict[int, Any] = {}
        self._met: set[int] = set()
        behind_functions = self._search([owned], self._always, into_functions=False)
        self._met.clear()
        self._search([watched], self._on_request, into_functions=True)
        self._watched_meets = frozenset(self._met)
        self._search([random.random, np.random.get_state, *behind_functions], self._on_request, into_functions=True)
        # Last, so that the others get the same seeds whether torch has been imported or not.
        self._search([self._torch and self._torch.default_generator], self._on_request, into_functions=True)
        self._always += [partial(generator.set, generator.get()) for generator in self._generators]

    def is_watched(self, thing: Any) -> bool:
        """Whether `watched` can reach this object."""
        return id(thing) in self._watched_meets

    def draws(self) -> bytes:
        """A value that changes whenever any of the generators is drawn from."""
        return pickle.dumps([generator.get() for generator in self._generators])

    def seed(self, seed: np.random.SeedSequence) -> None:
        for generator, number in zip(self._generators, seed.generate_state(len(self._generators)), strict=True):
            generator.seed(int(number))
        for thing in self._seen.values():
            if getattr(thing, "__dict__", {}).get("_np_random", 0) is None:  # Gymnasium makes these on first use
                self._always.append(partial(setattr, thing, "_np_random", None))
                thing._np_random = np.random.default_rng(seed.spawn(1)[0])

    def restore(self, everything: bool = False) -> None:
        for undo in self._on_request * everything + self._always:
            undo()

    def _search(self, roots: list[Any], undos: list[Callable[[], Any]], into_functions: bool) -> list[Any]:
        """Note what `roots` reach, nearest first. Returns the functions that it did not look into."""
        queue, functions = deque(roots), []
        while queue and len(self._seen) < MOST_OBJECTS:
            thing = queue.popleft()
            self._met.add(id(thing))
            if isinstance(thing, self._opaque) or id(thing) in self._seen:
                continue
            if isinstance(thing, FunctionType | type) and not into_functions:
                functions.append(thing)
                continue
            self._seen[id(thing)] = thing  # held, so that its id is not used again
            if generator := self._as_generator(thing):
                self._generators.append(generator)
            else:
                queue.extend(self._note(thing, undos))
        return functions

    def _note(self, thing: Any, undos: list[Callable[[], Any]]) -> Iterable[Any]:
        """Add what puts one object back, and return the objects that it holds."""
        if isinstance(thing, dict | list | set | deque):
            undos.append(partial(_refill, thing, copy.copy(thing) if isinstance(thing, dict) else list(thing)))
            return (thing.values() if isinstance(thing, dict) else thing) if len(thing) <= MOST_ITEMS else ()
        if isinstance(thing, tuple):
            return thing[:MOST_ITEMS]
        if isinstance(thing, np.ndarray):
            if thing.flags.writeable and thing.nbytes <= (
                LARGEST_ARRAY if undos is self._always else LARGEST_ARRAY // 16
            ):
                undos.append(partial(np.copyto, thing, thing.copy()))
            return ()
        if isinstance(thing, FunctionType):
            return _note_function(thing, undos)
        if isinstance(thing, type):
            return () if _is_installed(thing.__module__) else [*vars(thing).values(), *thing.__bases__]
        if isinstance(thing, staticmethod | classmethod):
            return [thing.__func__]
        if isinstance(thing, partial):
            return thing.func, thing.args, thing.keywords
        if isinstance(thing, MethodType):
            return thing.__self__, thing.__func__
        if isinstance(thing, BuiltinMethodType):
            return [thing.__self__]
        if self._torch and isinstance(thing, self._torch.nn.Module):
            self._always.append(partial(setattr, thing, "training", thing.training))
            self._always += [partial(buffer.data.copy_, buffer.clone()) for buffer in thing.buffers(recurse=False)]
        # The standard library's own objects, such as locks and queues, may be shared with other threads.
        if not hasattr(thing, "__dict__") or (_is_standard(type(thing)) and not isinstance(thing, SimpleNamespace)):
            return ()
        if undos is not self._always and not _is_installed(type(thing).__module__):
            for part in (vars(thing), *(value for value in vars(thing).values() if isinstance(value, np.ndarray))):
                self._note(part, self._always)
        return [vars(thing), type(thing)]

    def _as_generator(self, thing: Any) -> _Generator | None:
        if isinstance(thing, np.random.Generator):
            bits = thing.bit_generator
            put = partial(setattr, bits, "state")
            return _Generator(lambda: bits.state, put, lambda seed: put(type(bits)(seed).state))
        if isinstance(thing, np.random.RandomState):
            return _Generator(partial(thing.get_state, legacy=False), thing.set_state, thing.seed)
        if isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
            return _Generator(thing.getstate, thing.setstate, thing.seed)
        if self._torch and isinstance(thing, self._torch.Generator):
            as_tensor = self._torch.from_numpy
            return _Generator(
                lambda: thing.get_state().numpy(), lambda state: thing.set_state(as_tensor(state)), thing.manual_seed
            )
        return None


def _note_function(function: FunctionType, undos: list[Callable[[], Any]]) -> list[Any]:
    names = [] if _is_installed(function.__module__) else _names(function.__code__)
    held = {name: function.__globals__[name] for name in names if name in function.__globals__}
    undos.append(partial(function.__globals__.update, held))
    found = [*held.values(), function.__defaults__, function.__kwdefaults__, vars(function)]
    for module in held.values():
        if isinstance(module, ModuleType) and not _is_installed(module.__name__):
            found += [vars(module).get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            found.append(cell.cell_contents)
            undos.append(partial(setattr, cell, "cell_contents", found[-1]))
    return found


def _is_standard(kind: type) -> bool:
    """A user's class can bear a standard module's name: under `exec` it is "builtins", and a file may be code.py."""
    module = sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", None)
    is_there = file.startswith(_STANDARD_FOLDER) if file else hasattr(module, kind.__name__)
    return is_there and kind.__module__.partition(".")[0] in sys.stdlib_module_names


def _is_installed(module: str | None) -> bool:
    """Whether a module is a library's. Only the user's own code is searched for the globals that it uses."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return str(module).partition(".")[0] in _NEVER_THE_USERS or "-packages" in file


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]


def _refill(container: Any, saved: Any) -> None:
    def identities(items: Any) -> list[int]:
        return [*map(id, items), *map(id, items.values() if isinstance(items, dict) else ())]

    if identities(container) != identities(saved):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(saved)
