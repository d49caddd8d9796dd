"""A digest of an object's code and data, which is the same in every process."""

import gc
import hashlib
import inspect
import uuid
from collections.abc import Iterator
from functools import partial
from types import CellType, CodeType, ModuleType
from typing import Any

import numpy as np

from rodeo_agents.common.learner import Learner
from rodeo_env.adapters import held_by_code
from rodeo_env.core import Corral, Game
from rodeo_env.utils import is_users


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def fingerprint(thing: Any) -> str:
    """Two objects that could behave differently never have the same one. What cannot be read is like nothing else."""
    total, pending = hashlib.sha256(), [thing]
    seen: dict[int, tuple[int, Any]] = {}  # it holds each object, so that no id is used twice
    try:
        while pending:
            part = pending.pop()
            if isinstance(part, int | float | complex | str | bytes | np.generic | None):
                total.update(f"{part!r},".encode())
            elif id(part) in seen and not isinstance(part, tuple):
                total.update(b"#%d," % seen[id(part)][0])
            else:
                seen[id(part)] = len(seen), part
                parts = list(_parts(part))
                total.update(f"{type(part).__name__}:{len(parts)},".encode())
                pending += parts
    except Exception:  # a user's `__reduce__` may raise anything
        return uuid.uuid4().hex[:16]
    return total.hexdigest()[:16]


def _parts(thing: Any) -> Iterator[Any]:
    if isinstance(thing, type | ModuleType) or inspect.isfunction(thing):
        yield getattr(thing, "__qualname__", thing.__name__)
        yield from (
            held_by_code(thing)
            if is_users(thing)
            else [getattr(thing, "__module__", None), inspect.isfunction(thing) and thing.__closure__]
        )
        if attributes := _attributes_set_on(thing):
            yield attributes
    elif isinstance(thing, CodeType):
        yield from (thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames)
    elif type(thing) in (list, tuple, dict):
        yield from thing.items() if isinstance(thing, dict) else thing
    elif isinstance(thing, set | frozenset):
        yield from sorted(map(fingerprint, thing))
    elif hasattr(thing, "detach") or (isinstance(thing, np.ndarray) and thing.dtype != object):
        array = np.asarray(thing.detach().cpu().double() if hasattr(thing, "detach") else thing)
        yield from (array.shape, str(array.dtype), digest(array.tobytes()))
    elif isinstance(thing, Learner):
        yield thing.snapshot().checksum()
    elif isinstance(thing, Game | Corral):
        yield thing.keywords if isinstance(thing, Game) else thing.rows
    elif isinstance(thing, property | CellType) or _is_a_librarys_decorator(thing):
        yield from (getattr(thing, name, None) for name in ("__wrapped__", "fget"))
        yield from gc.get_referents(thing) if isinstance(thing, CellType) else ()
    else:
        made = thing.__reduce_ex__(4)
        yield from (
            [made] if isinstance(made, str) else (list(each) if isinstance(each, Iterator) else each for each in made)
        )


def _attributes_set_on(thing: Any) -> dict[str, Any]:
    """Return what a user has set on their function. Python's own names, such as `__wrapped__`, are left out."""
    if not inspect.isfunction(thing) or not is_users(thing):
        return {}
    return {name: value for name, value in vars(thing).items() if not (name.startswith("__") and name.endswith("__"))}


def _is_a_librarys_decorator(thing: object) -> bool:
    """Such as a cache or a compiler, which adds nothing to its function. A `partial` has arguments of its own."""
    return hasattr(thing, "__wrapped__") and not isinstance(thing, partial) and not is_users(type(thing))
