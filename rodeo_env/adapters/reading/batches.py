"""Observations and actions of any kind, one at a time and in batches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rodeo_env.adapters.protocol import Observation


def stacked(space: spaces.Space[Any] | None, items: Sequence[Observation]) -> Observation:
    """A batch as a vector env would give it. The items keep their own dtype, since wrappers often misstate theirs."""
    first = items[0]
    if isinstance(first, Mapping):
        return {key: stacked(_part(space, key), [item[key] for item in items]) for key in first}
    if isinstance(space, spaces.Tuple):
        return tuple(stacked(part, [item[at] for item in items]) for at, part in enumerate(space))
    return tuple(items) if isinstance(first, str) else np.array(items)


def member(space: spaces.Space[Any] | None, batch: Observation, number: int) -> Observation:
    """One item of a batch, in the form that a single env has."""
    if isinstance(batch, Mapping):
        return {key: member(_part(space, key), part, number) for key, part in batch.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(member(part, each, number) for part, each in zip(space, batch, strict=True))
    item = batch[number]
    return item.item() if isinstance(item, np.generic) else item


def are_same(left: Observation, right: Observation) -> bool:
    """Equal but for rounding."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(are_same(left[key], right[key]) for key in left)
    if isinstance(left, tuple | list) and isinstance(right, tuple | list):
        return len(left) == len(right) and all(map(are_same, left, right))
    left, right = np.asarray(left), np.asarray(right)
    if np.array_equal(left, right):
        return True
    is_rounded = left.dtype.kind == right.dtype.kind == "f" and left.shape == right.shape
    return is_rounded and np.allclose(left, right, atol=1e-6, equal_nan=True)


def shortened(value: object) -> str:
    """An observation or an answer, short enough for a message."""
    with np.printoptions(threshold=12, precision=3):
        text = " ".join(repr(value).split())
    return text if len(text) <= 90 else f"{text[:87]}..."


def _part(space: spaces.Space[Any] | None, key: str) -> spaces.Space[Any] | None:
    return space.get(key) if isinstance(space, spaces.Dict) else None
