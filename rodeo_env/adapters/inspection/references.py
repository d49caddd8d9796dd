"""A search for the objects that a user's object refers to. It changes nothing, and serves to record or refuse a run."""

import gc
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import ProxyTypes

import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import LevelPack, LevelSet, Observer, Starts
from rodeo_env.rendering import Renderer
from rodeo_env.solver import Solution
from rodeo_env.utils import is_torch_module, is_users

MOST_OBJECTS = 50_000  # the search stops when it has found this many
MOST_ITEMS = 4096  # a longer container is data, and its items are not searched

_CACHED_FUNCTION = type(lru_cache(len))
_UNCHANGING_TYPES = (int, float, str, bytes, type(None), np.generic, np.dtype, np.ufunc, CodeType, _CACHED_FUNCTION)
_RODEO_TYPES = (Game, Solution, Observer, Starts, Renderer, LevelPack, LevelSet)
# These packages' objects stand for something outside the agent, such as a thread or a file, or else never change.
_SKIPPED_PACKAGES = {
    "_asyncio",
    "_io",
    "_queue",
    "_thread",
    "asyncio",
    "concurrent",
    "jax",
    "jaxlib",
    "logging",
    "multiprocessing",
    "numba",
    "queue",
    "socket",
    "threading",
    "weakref",
}


def reachable(roots: Iterable[object], stops: Iterable[object] = (), through_code: bool = True) -> list[Any]:
    """Return the roots and the objects that they refer to, directly or not, nearest first.

    Numbers, strings, the libraries' code and Rodeo's own games and solutions are left out. The search stops at
    `MOST_OBJECTS` objects, and skips the items of a container that has more than `MOST_ITEMS`.

    Args:
        roots: The objects that the search starts from.
        stops: Objects that are neither returned nor searched.
        through_code: Whether to include and search functions, methods, classes and modules. A function refers to its
            defaults, its closure and the globals that it names.
    """
    reached: list[object] = []
    queue = deque(roots)
    seen_ids = set(map(id, stops))
    while queue and len(reached) < MOST_OBJECTS:
        current = queue.popleft()
        if type(current) in ProxyTypes:  # a proxy holds nothing, and once its object is gone even `isinstance` raises
            continue
        if id(current) in seen_ids or _is_skipped(current):
            continue
        if not through_code and isinstance(current, FunctionType | MethodType | type | ModuleType):
            continue
        seen_ids.add(id(current))
        reached.append(current)
        queue.extend(_referents(current))
    return reached


def held_by_code(code: FunctionType | type | ModuleType) -> list[object]:
    """Return what defines a user's function, class or module.

    A function gives its code, defaults, closure and the globals that it names. A class or a module gives its
    attributes and its base classes. Stored fingerprints are made from this list, so its form must not change.
    """
    if isinstance(code, FunctionType):
        return [code.__code__, code.__defaults__, code.__kwdefaults__, code.__closure__, globals_named(code)]
    attributes = {
        name: value
        for name, value in vars(code).items()
        if type(value) is FunctionType or not name.startswith(("__", "_abc_"))
    }
    return [attributes, getattr(code, "__bases__", ())]


def globals_named(function: FunctionType) -> dict[str, object]:
    """Return by name the globals that a user's function mentions, in its own body or in code nested in that.

    The result is empty for a library's function.
    """
    if not is_users(function):
        return {}
    variables: dict[str, object] = {}
    pending = deque([function.__code__])
    while pending:
        code = pending.popleft()
        pending.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
        for name in code.co_names:
            if name in function.__globals__:
                variables[name] = function.__globals__[name]
    return variables


def variables_of(function: FunctionType) -> dict[str, object]:
    """Return by name a function's default arguments, the variables of its closure, and the globals that it names."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount]
    variables = globals_named(function) | (function.__kwdefaults__ or {})
    defaults = function.__defaults__ or ()  # which belong to the last parameters
    variables.update(zip(reversed(parameters), reversed(defaults), strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            variables[name] = cell.cell_contents
    return variables


def layers_in_training(objects: Iterable[Any], base_class: str) -> list[Any]:
    """Return the torch modules among `objects` that are in training mode and derive from a class, e.g. `_BatchNorm`."""
    modules = [module for module in objects if is_torch_module(module) and module.training]
    return [module for module in modules if _derives_from(module, base_class)]


def _derives_from(instance: object, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(instance).__mro__)


def _is_skipped(candidate: object) -> bool:
    """Return whether the search leaves an object out, because it can hold none of the user's state."""
    if isinstance(candidate, _UNCHANGING_TYPES + _RODEO_TYPES):
        return True
    if isinstance(candidate, type | ModuleType):
        return not is_users(candidate)
    if isinstance(candidate, FunctionType):
        return not candidate.__closure__ and not is_users(candidate)
    package = str(type(candidate).__module__).partition(".")[0]
    return package in _SKIPPED_PACKAGES and not is_users(type(candidate))


def _referents(holder: object) -> Iterable[object]:
    """Return the objects that an object refers to directly, or none for a container longer than `MOST_ITEMS`."""
    if isinstance(holder, FunctionType):
        return [*variables_of(holder).values(), vars(holder)]
    if isinstance(holder, type | ModuleType):
        return held_by_code(holder)
    if isinstance(holder, dict | list | tuple | set | deque) and len(holder) > MOST_ITEMS:
        return ()
    # Asking an object for a `__dict__` that it lacks would run its `__getattr__`.
    attributes = vars(holder) if type(holder).__dictoffset__ else None
    return [attributes, *gc.get_referents(holder)]
