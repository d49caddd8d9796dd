"""Snapshots of the objects that make up an env, so that the env can be restored after it has been borrowed."""

import copy
from collections import deque
from contextlib import ExitStack
from typing import Any

import numpy as np

from rodeo_env.adapters.inspection.generators import generators_among, global_sources
from rodeo_env.adapters.inspection.references import reachable
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.utils import is_users

LARGEST_SAVED_ARRAY = 2**25  # bytes; a larger array that a wrapper holds is taken to be constant


def parts_of_env(wrapped: WrappedEnv, agent: object) -> list[object]:
    """Return the objects that make up an env: its layers, and the data that they hold.

    A wrapper may hold the agent or a global random generator. Those are no part of the env, and are left out.
    """
    held_by_agent = reachable([agent], stops=wrapped.layers)
    agent_objects = [held for held in held_by_agent if is_users(type(held)) or hasattr(type(held), "predict")]
    return reachable(wrapped.layers, stops=[*agent_objects, *global_sources()], through_code=False)


def restore_on_exit(part: object, undo: ExitStack) -> None:
    """Save the contents of a random generator, a container or an array, and restore them in place when `undo` closes.

    An array that is read-only or larger than `LARGEST_SAVED_ARRAY` is ignored. So is any other object, whose attributes
    are restored through its `__dict__`, which is a part too.
    """
    for generator in generators_among([part]):
        undo.callback(generator.set, generator.get())
    if isinstance(part, dict):
        undo.callback(_restore_container, part, copy.copy(part))
    elif isinstance(part, list | set | deque):
        undo.callback(_restore_container, part, list(part))
    elif isinstance(part, np.ndarray) and part.flags.writeable and part.nbytes <= LARGEST_SAVED_ARRAY:
        undo.callback(_restore_array, part, part.copy())


def _restore_array(array: np.ndarray, saved: np.ndarray) -> None:
    if not np.array_equal(array, saved):
        np.copyto(array, saved)


def _restore_container(container: Any, saved: Any) -> None:
    if _item_ids(container) == _item_ids(saved):
        return
    container.clear()
    if isinstance(container, dict | set):
        container.update(saved)
    else:
        container.extend(saved)


def _item_ids(container: Any) -> list[int]:
    """Return the identities of a container's items, which for a dict are its keys and then its values."""
    ids = list(map(id, container))
    if isinstance(container, dict):
        ids += map(id, container.values())
    return ids
