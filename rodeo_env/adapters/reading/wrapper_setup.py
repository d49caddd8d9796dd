"""The changes that set an env's layers up for scoring: frozen normalisers, no recording, and the chosen time limit.

Only the libraries' wrappers are changed, which are known by their classes. A user's own wrapper is left as it is.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import gymnasium as gym

from rodeo_env.adapters.reading.wrapped_env import (
    PASSES_ALL_ON,
    RECORDERS,
    STEPPING_METHODS,
    WrappedEnv,
    implementing_classes,
    library_classes,
)
from rodeo_env.core import layers_of
from rodeo_env.envs import RodeoVectorEnv
from rodeo_env.utils import InputError


class _FrozenStatistics:
    """A copy of a normaliser's running mean and variance that ignores new data."""

    def __init__(self, statistics: Any) -> None:
        vars(self).update(vars(statistics))

    def update(self, batch: Any) -> None:
        """Leave the statistics as they are."""


def set_up_local_layers(wrapped: WrappedEnv, limit: int | None) -> None:
    """Set up the layers that are in this process. The caller must have saved them, in order to restore them."""
    attributes_by_class: dict[str, dict[str, Any]] = {
        "TimeLimit": {"_max_episode_steps": limit or sys.maxsize},
        "NormalizeObservation": {"_update_running_mean": False},
        "NormalizeReward": {"_update_running_mean": False},
        "VecNormalize": {"training": False},
        "Monitor": {"results_writer": None, "allow_early_resets": True},
        "VecMonitor": {"results_writer": None},
        "VecEnv": {"_seeds": [None] * wrapped.size, "_options": [{}] * wrapped.size},
    }
    for layer in reversed(wrapped.layers):
        for class_name in library_classes(layer) & attributes_by_class.keys():
            vars(layer).update(attributes_by_class[class_name])
        classes = implementing_classes(layer)
        if classes & RECORDERS and classes <= PASSES_ALL_ON:
            bypass(layer)
    for base in wrapped.bases:
        base.on_step = None
        if base.render_mode == "human":
            base.render_mode = None
        if isinstance(base, RodeoVectorEnv):
            base.max_episode_steps = limit


def bypass(layer: object) -> None:
    """Make a library's wrapper hand each reset and step straight to the layer below, until the env is restored."""
    inner = layers_of(layer)[1]
    for name in STEPPING_METHODS:
        if hasattr(type(layer), name):
            vars(layer)[name] = getattr(inner, name)


def set_up_remote_layers(wrapped: WrappedEnv, limit: int | None, undo: ExitStack) -> None:
    """Freeze the normalisers and raise the time limit of members in other processes, until `undo` closes.

    In another process an attribute is set on the outermost wrapper that has it, so that wrapper must be a library's.
    If the limit has to be raised under a user's own wrappers, the env is refused with an `InputError`.
    """
    # Both normalisers have a flag of the same name, and only the outer one's can be reached. So the statistics are
    # frozen instead.
    for class_name, attribute in (("NormalizeObservation", "obs_rms"), ("NormalizeReward", "return_rms")):
        if class_name in wrapped.remote_wrappers:
            _replace_remote_attribute(wrapped, attribute, _FrozenStatistics, undo)
    steps = limit or sys.maxsize
    if wrapped.limit is not None and steps > wrapped.limit:
        if not all(name in PASSES_ALL_ON or hasattr(gym.wrappers, name) for name in wrapped.remote_wrappers):
            raise InputError(
                f"the time limit of {wrapped.limit} cannot be raised in another process, under wrappers of your own; "
                "make the envs with a larger `max_episode_steps=`, or pass a single env"
            )
        _replace_remote_attribute(wrapped, "_max_episode_steps", lambda _: steps, undo)


def remote_normaliser(wrapped: WrappedEnv) -> SimpleNamespace | None:
    """Return a copy of the statistics of the first member's normaliser, or None if it has none in another process."""
    if "NormalizeObservation" not in wrapped.remote_wrappers:
        return None
    return SimpleNamespace(obs_rms=remote_attribute(wrapped, "obs_rms"), epsilon=remote_attribute(wrapped, "epsilon"))


def remote_attribute(wrapped: WrappedEnv, name: str) -> Any:
    """Fetch an attribute from the outermost of the first member's layers that has it."""
    return wrapped.call_members("get_wrapper_attr", name)[0]


def _replace_remote_attribute(wrapped: WrappedEnv, name: str, replace: Callable[[Any], Any], undo: ExitStack) -> None:
    """Set an attribute of each member to `replace(its value)`, until `undo` closes."""
    originals = wrapped.call_members("get_wrapper_attr", name)
    undo.callback(wrapped.set_on_members, name, originals)
    wrapped.set_on_members(name, [replace(original) for original in originals])
