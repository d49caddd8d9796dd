"""Functions that stack, unstack, compare and print observations and actions of any space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rodeo_env.adapters.protocol import Observation


def stacked(space: spaces.Space[Any] | None, items: Sequence[Observation]) -> Observation:
    """Stack items of a space into a batch, in the form that a vector env would give.

    The items keep their own dtype, since wrappers often misstate the dtype of their space.
    """
    first = items[0]
    if isinstance(first, Mapping):
        return {key: stacked(_subspace(space, key), [item[key] for item in items]) for key in first}
    if isinstance(space, spaces.Tuple):
        return tuple(stacked(subspace, [item[index] for item in items]) for index, subspace in enumerate(space))
    if isinstance(first, str):
        return tuple(items)
    return np.array(items)


def member(space: spaces.Space[Any] | None, batch: Observation, index: int) -> Observation:
    """Return one item of a batch, in the form that a single env would give. `space` is the space of one item."""
    if isinstance(batch, Mapping):
        return {key: member(_subspace(space, key), part, index) for key, part in batch.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(member(subspace, part, index) for subspace, part in zip(space, batch, strict=True))
    item = batch[index]
    return item.item() if isinstance(item, np.generic) else item


def are_same(left: Observation, right: Observation) -> bool:
    """Return whether two observations, which may be nested, are equal but for floating-point rounding."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(are_same(left[key], right[key]) for key in left)
    if isinstance(left, tuple | list) and isinstance(right, tuple | list):
        return len(left) == len(right) and all(map(are_same, left, right))
    left = np.asarray(left)
    right = np.asarray(right)
    if np.array_equal(left, right):
        return True
    are_floats = left.dtype.kind == right.dtype.kind == "f"
    return are_floats and left.shape == right.shape and np.allclose(left, right, atol=1e-6, equal_nan=True)


def shortened(value: object) -> str:
    """Return a value's `repr` on one line, cut short enough for an error message."""
    with np.printoptions(threshold=12, precision=3):
        text = " ".join(repr(value).split())
    return text if len(text) <= 90 else f"{text[:87]}..."


def _subspace(space: spaces.Space[Any] | None, key: str) -> spaces.Space[Any] | None:
    return space.get(key) if isinstance(space, spaces.Dict) else None
