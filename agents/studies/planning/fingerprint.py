"""A digest of an object's code and data, which is the same in every process."""

import gc
import hashlib
import inspect
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import CellType, CodeType, ModuleType
from typing import Any

import numpy as np

from rodeo_agents.common.learner import Learner
from rodeo_agents.common.migrations import VERSION_IN_FINGERPRINTS, names_in_fingerprints
from rodeo_agents.user_code import DIGEST_LENGTH, digest
from rodeo_env.adapters import held_by_code
from rodeo_env.core import Corral, Game
from rodeo_env.utils import is_tensor, is_users


def fingerprint(thing: Any) -> str:
    """Return a short hash of an object and of everything that it refers to.

    Objects that could behave differently get different fingerprints, except that a library's code counts only by its
    name. An object that cannot be read gets a random one, so that it is like nothing else.
    """
    hasher = hashlib.sha256()
    pending = [thing]
    seen: dict[int, tuple[int, Any]] = {}  # by id, a number and the object, which is held so that no id is used twice
    try:
        while pending:
            part = pending.pop()
            if isinstance(part, int | float | complex | str | bytes | np.generic | None):
                hasher.update(f"{part!r},".encode())
            elif id(part) in seen and not isinstance(part, tuple):
                number, _ = seen[id(part)]
                hasher.update(b"#%d," % number)
            else:
                seen[id(part)] = (len(seen), part)
                inner_parts = list(_parts(part))
                hasher.update(f"{type(part).__name__}:{len(inner_parts)},".encode())
                pending += inner_parts
    except Exception:  # a user's `__reduce__` may raise anything
        return uuid.uuid4().hex[:DIGEST_LENGTH]
    return hasher.hexdigest()[:DIGEST_LENGTH]


def _parts(thing: Any) -> Iterator[Any]:
    """Yield the objects that decide how this one behaves."""
    if isinstance(thing, type | ModuleType) or inspect.isfunction(thing):
        yield from _parts_of_definition(thing)
    elif isinstance(thing, CodeType):
        yield from (thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames)
    elif type(thing) is dict:
        yield from thing.items()
    elif type(thing) in (list, tuple):
        yield from thing
    elif isinstance(thing, set | frozenset):
        yield from sorted(map(fingerprint, thing))
    elif is_tensor(thing):
        yield from _parts_of_array(np.asarray(thing.detach().cpu().double()))
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        yield from _parts_of_array(np.asarray(thing))
    elif isinstance(thing, Learner):
        snapshot = thing.snapshot()
        yield replace(snapshot, header=snapshot.header | {"rodeo_version": VERSION_IN_FINGERPRINTS}).checksum()
    elif isinstance(thing, Game):
        yield thing.keywords
    elif isinstance(thing, Corral):
        yield thing.rows
    elif isinstance(thing, property | CellType) or _is_a_librarys_decorator(thing):
        yield getattr(thing, "__wrapped__", None)
        yield getattr(thing, "fget", None)
        if isinstance(thing, CellType):
            yield from gc.get_referents(thing)
    else:
        yield from _parts_as_pickled(thing)


def _parts_of_definition(definition: Any) -> Iterator[Any]:
    """Yield the parts of a class, a module or a function. A library's is known by its name, and not by its code."""
    module, name = names_in_fingerprints(
        getattr(definition, "__module__", None), getattr(definition, "__qualname__", definition.__name__)
    )
    yield name
    if is_users(definition):
        yield from held_by_code(definition)
    else:
        yield module
        yield definition.__closure__ if inspect.isfunction(definition) else False
    if attributes := _attributes_set_on(definition):
        yield attributes


def _parts_of_array(array: np.ndarray) -> Iterator[Any]:
    yield array.shape
    yield str(array.dtype)
    yield digest(array.tobytes())


def _parts_as_pickled(thing: Any) -> Iterator[Any]:
    """Yield what `pickle` would store of an object."""
    reduced = thing.__reduce_ex__(4)
    if isinstance(reduced, str):  # the name of a global
        yield reduced
        return
    for item in reduced:
        yield list(item) if isinstance(item, Iterator) else item


def _attributes_set_on(thing: Any) -> dict[str, Any]:
    """Return what a user has set on their function. Python's own names, such as `__wrapped__`, are left out."""
    if not inspect.isfunction(thing) or not is_users(thing):
        return {}
    return {name: value for name, value in vars(thing).items() if not (name.startswith("__") and name.endswith("__"))}


def _is_a_librarys_decorator(thing: object) -> bool:
    """Return whether this is a wrapper such as a cache or a compiler, which adds nothing to its function.

    A `partial` is not one, since it has arguments of its own.
    """
    return not is_users(type(thing)) and not isinstance(thing, partial) and hasattr(thing, "__wrapped__")
