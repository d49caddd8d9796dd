"""What a user's object holds, and a copy of it that shares nothing which could be changed."""

import contextvars
import gc
import io
import pickle
import sys
import threading
from abc import ABCMeta
from collections import deque
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import LevelPack, LevelSet, Observer, Starts
from rodeo_env.rendering import Renderer
from rodeo_env.solver import Solution

MOST_OBJECTS = 50_000
MOST_ITEMS = 4096  # a longer container is data, and its items are not searched
LARGEST_COPIED = 2**25  # bytes; a copy gets a larger array as a view that it cannot write to
_UNCHANGING = (int, float, str, bytes, type(None), np.generic, np.dtype, np.ufunc, CodeType, type(lru_cache(len)))
_OURS = (Game, Solution, Observer, Starts, Renderer, LevelPack, LevelSet)
# Their objects stand for something outside the agent, such as a thread or a file, or else never change.
_SHARED_PACKAGES = {"_thread", "threading", "queue", "_queue", "concurrent", "multiprocessing", "asyncio", "_asyncio"}
_SHARED_PACKAGES |= {"logging", "_io", "socket", "weakref", "jax", "jaxlib", "numba"}
_PYTHON = str(Path(threading.__file__).parent)  # `sysconfig` names another folder where Python is reached by a link
_REBUILT_FROM: dict[Any, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
}


def reachable(roots: Iterable[Any], stops: Iterable[Any] = (), through_code: bool = True) -> list[Any]:
    """The objects that `roots` hold, nearest first. Code holds its closure, and the globals that it names."""
    found: dict[int, Any] = {}
    queue, seen = deque(roots), set(map(id, stops))
    while queue and len(found) < MOST_OBJECTS:
        thing = queue.popleft()
        is_code = isinstance(thing, FunctionType | MethodType | type | ModuleType)
        if id(thing) not in seen and not _is_shared(thing) and (through_code or not is_code):
            seen.add(id(thing))
            found[id(thing)] = thing
            queue.extend(_parts(thing))
    return list(found.values())


def copy_of(thing: Any, shared: Iterable[Any] = ()) -> Any:
    """A deep copy that has its own closures, globals and classes too. None if something in it cannot be copied.

    Cloudpickle will not do: within one process it gives back the user's own class, and sets its attributes anew.
    """
    stream, kept = io.BytesIO(), {id(each): each for each in shared}
    reader = _Reader(stream, kept)
    try:
        # In a context of its own, so that copying an env does not count as a policy's look at it.
        contextvars.Context().run(_Writer(stream, kept).dump, thing)
        stream.seek(0)
        return reader.load()
    except Exception:  # a user's `__getstate__` may raise anything
        return None


def is_users(kind: Any) -> bool:
    """Whether a class, function or module is the user's own, and not of an installed library or of Python."""
    name = kind.__name__ if isinstance(kind, ModuleType) else str(kind.__module__)
    module, package = sys.modules.get(name), name.partition(".")[0]
    file = getattr(module, "__file__", None)
    if package in sys.stdlib_module_names:  # so is a user's code.py, and a class that was made by `exec`
        return not file.startswith(_PYTHON) if file else name == "builtins" and _is_written_in_python(kind)
    file = file or getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in ("rodeo_env", "rodeo_agents", "rodeo_scripts") and "-packages" not in file


def _is_written_in_python(kind: Any) -> bool:
    return isinstance(kind, FunctionType) or any(isinstance(each, FunctionType) for each in vars(kind).values())


def _is_shared(thing: Any) -> bool:
    if isinstance(thing, _UNCHANGING + _OURS):
        return True
    if isinstance(thing, type | ModuleType):
        return not is_users(thing)
    if isinstance(thing, FunctionType):
        return not thing.__closure__ and not is_users(thing)
    return str(type(thing).__module__).partition(".")[0] in _SHARED_PACKAGES and not is_users(type(thing))


def _parts(thing: Any) -> Iterable[Any]:
    if isinstance(thing, FunctionType):
        return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing), *_globals(thing).values()]
    if isinstance(thing, type | ModuleType):
        return [*_members(thing).values(), *getattr(thing, "__bases__", ())]
    if isinstance(thing, dict | list | tuple | set | deque) and len(thing) > MOST_ITEMS:
        return ()
    return [getattr(thing, "__dict__", None), *gc.get_referents(thing)]


def _globals(function: FunctionType) -> dict[str, Any]:
    def names(code: CodeType) -> list[str]:
        return [*code.co_names, *(name for each in code.co_consts if type(each) is CodeType for name in names(each))]

    used = names(function.__code__) if is_users(function) else []
    return {name: function.__globals__[name] for name in used if name in function.__globals__}


def _members(owner: Any) -> dict[str, Any]:
    """What the user put in a class or a module, as against Python's own records."""
    return {
        name: value
        for name, value in vars(owner).items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    }


class _Writer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, kept: dict[int, Any]) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._kept, self._namespaces = kept, dict[int, ModuleType]()

    def persistent_id(self, thing: Any) -> int | None:
        if type(thing) in (int, float, str, tuple, list) and id(thing) not in self._kept:
            return None
        if isinstance(thing, np.ndarray) and thing.nbytes > LARGEST_COPIED:
            thing = np.lib.stride_tricks.as_strided(thing, writeable=False)
        elif not (id(thing) in self._kept or _is_shared(thing) or _cannot_be_cloned(thing)):
            return None
        self._kept[id(thing)] = thing
        return id(thing)

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType):
            own = {name: getattr(thing, name) for name in ("__defaults__", "__kwdefaults__", "__dict__", "__module__")}
            shell = thing.__code__, self._namespace(thing.__globals__), thing.__closure__
            return _made_then_filled(_function, shell, own, _globals(thing))
        if isinstance(thing, type):
            members, made_anew = _members(thing), ("__dict__", "__weakref__", "_abc_impl")
            records = {name: each for name, each in vars(thing).items() if name not in (*members, *made_anew)}
            self._kept[id(records)] = records
            return _made_then_filled(type(thing), (thing.__name__, thing.__bases__, records), members)
        if isinstance(thing, ModuleType):
            return _made_then_filled(lambda made: made, (self._namespace(vars(thing)),), _members(thing))
        if isinstance(thing, CellType):  # it may be empty
            content = dict(zip(["cell_contents"], gc.get_referents(thing), strict=False))
            return _made_then_filled(CellType, (), content)
        if names := _REBUILT_FROM.get(type(thing)):
            return type(thing), tuple(getattr(thing, name) for name in names)
        return NotImplemented

    def _namespace(self, names: dict[str, Any]) -> ModuleType:
        if id(names) not in self._namespaces:
            made = self._namespaces[id(names)] = ModuleType("copy")
            vars(made).update(names)
            self._kept[id(made)] = made
        return self._namespaces[id(names)]


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, kept: dict[int, Any]) -> None:
        super().__init__(stream)
        self.persistent_load = kept.__getitem__  # type: ignore[method-assign]


def _cannot_be_cloned(thing: Any) -> bool:
    """A class of values must stay one class, or its instances would no longer be equal as keys."""
    if isinstance(thing, type):
        return type(thing) not in (type, ABCMeta) or bool(vars(thing).get("__hash__")) or "__slots__" in vars(thing)
    return isinstance(thing, cached_property) or (hasattr(type(thing), "__del__") and not is_users(type(thing)))


def _function(code: CodeType, namespace: ModuleType, closure: Any) -> FunctionType:
    return FunctionType(code, vars(namespace), closure=closure)


def _made_then_filled(make: Any, arguments: Any, attributes: dict[str, Any], used_globals: Any = ()) -> Any:
    """A reduction in two steps, since what a function or a class holds may refer back to it."""
    return make, arguments, (attributes, used_globals), None, None, _fill


def _fill(shell: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    for name, value in state[0].items():
        setattr(shell, name, value)
    getattr(shell, "__globals__", {}).update(state[1])
