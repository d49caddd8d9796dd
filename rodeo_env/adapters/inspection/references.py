"""What a user's object holds. This only looks, so that a run can be recorded or refused."""

import gc
import sys
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import ProxyTypes

import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import LevelPack, LevelSet, Observer, Starts
from rodeo_env.rendering import Renderer
from rodeo_env.solver import Solution
from rodeo_env.utils import is_users

MOST_OBJECTS = 50_000
MOST_ITEMS = 4096  # a longer container is data, and its items are not searched
_UNCHANGING = (int, float, str, bytes, type(None), np.generic, np.dtype, np.ufunc, CodeType, type(lru_cache(len)))
_OURS = (Game, Solution, Observer, Starts, Renderer, LevelPack, LevelSet)
# Their objects stand for something outside the agent, such as a thread or a file, or else never change.
_OUTSIDE_PACKAGES = {"_thread", "threading", "queue", "_queue", "concurrent", "multiprocessing", "asyncio", "_asyncio"}
_OUTSIDE_PACKAGES |= {"logging", "_io", "socket", "weakref", "jax", "jaxlib", "numba"}


def reachable(roots: Iterable[object], stops: Iterable[object] = (), through_code: bool = True) -> list[Any]:
    """The objects that `roots` hold, nearest first. Code holds its closure, and the globals that it names."""
    found: dict[int, object] = {}
    queue, seen = deque(roots), set(map(id, stops))
    while queue and len(found) < MOST_OBJECTS:
        thing = queue.popleft()
        if type(thing) in ProxyTypes:  # it holds nothing, and once its object is gone even `isinstance` raises
            continue
        is_code = isinstance(thing, FunctionType | MethodType | type | ModuleType)
        if id(thing) not in seen and not _is_outside(thing) and (through_code or not is_code):
            seen.add(id(thing))
            found[id(thing)] = thing
            queue.extend(_parts(thing))
    return list(found.values())


def held_by_code(code: FunctionType | type | ModuleType) -> list[object]:
    """What a user's function refers to, or what they put in a class or a module."""
    if isinstance(code, FunctionType):
        return [code.__code__, code.__defaults__, code.__kwdefaults__, code.__closure__, globals_named(code)]
    members = {
        name: each
        for name, each in vars(code).items()
        if type(each) is FunctionType or not name.startswith(("__", "_abc_"))
    }
    return [members, getattr(code, "__bases__", ())]


def globals_named(function: FunctionType) -> dict[str, object]:
    """Those that a function of the user's names. A library's function has none."""
    codes = [function.__code__] if is_users(function) else []
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
    return {
        name: function.__globals__[name] for each in codes for name in each.co_names if name in function.__globals__
    }


def layers_in_training(held: Iterable[object], base_class: str) -> list[Any]:
    """Those of torch's layers of one family, such as `_BatchNorm`, that are in training mode."""
    if not (torch := sys.modules.get("torch")):
        return []
    layers = [each for each in held if isinstance(each, torch.nn.Module) and each.training]
    return [layer for layer in layers if any(kind.__name__ == base_class for kind in type(layer).__mro__)]


def _is_outside(thing: object) -> bool:
    if isinstance(thing, _UNCHANGING + _OURS):
        return True
    if isinstance(thing, type | ModuleType):
        return not is_users(thing)
    if isinstance(thing, FunctionType):
        return not thing.__closure__ and not is_users(thing)
    return str(type(thing).__module__).partition(".")[0] in _OUTSIDE_PACKAGES and not is_users(type(thing))


def _parts(thing: object) -> Iterable[object]:
    if isinstance(thing, FunctionType):
        return [*held_by_code(thing), vars(thing)]
    if isinstance(thing, type | ModuleType):
        return held_by_code(thing)
    if isinstance(thing, dict | list | tuple | set | deque) and len(thing) > MOST_ITEMS:
        return ()
    return [getattr(thing, "__dict__", None), *gc.get_referents(thing)]
