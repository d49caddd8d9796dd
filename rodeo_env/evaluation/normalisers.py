"""Show a model its observations as it saw them in training: under its own normaliser, applied once."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.envs.stack import Stack
from rodeo_env.utils.errors import InputError, NotExactError

_SETTINGS = ("obs_rms", "epsilon", "clip_obs", "norm_obs_keys")
LOST = (
    "this model was trained under a normaliser, and a loaded model has lost its normaliser; pass the env under the "
    "one from training, as with `VecNormalize.load(path, venv)`, which both `evaluate` and `simulate` need"
)


def last_normaliser(stack: Stack, model: Any) -> Callable[[Any], Any] | None:
    """Give a borrowed stack's normalisers the model's statistics. Returns what is still to be done to a batch."""
    own, theirs = _training_normalisers(model), stack.normalisers()
    if own and theirs[0] and [_kind(layer) for layer in own] != [_kind(layer) for layer in theirs[0]]:
        for layer in {id(layer): layer for layers in theirs for layer in layers}.values():
            stack.bypass(layer)
        theirs = [[]]
    if own and not theirs[0] and not stack.remote_normaliser():
        return _in_turn([_frozen(layer) for layer in own])
    for layers in theirs if own else ():
        for layer, source in zip(layers, own, strict=False):
            vars(layer).update({name: vars(source)[name] for name in _SETTINGS if name in vars(source)})
    is_new = [not _has_learned(layer, stack.size) for layer in theirs[0]]
    if not own and all(is_new) and (_lost_normaliser(model, stack) or (is_new and _was_loaded(model))):
        raise NotExactError(LOST)
    _require_same_space(model, stack)
    outermost = next(iter(stack.active()), None)
    if theirs[0] and outermost is theirs[0][-1] and type(outermost).__name__ == "VecNormalize":
        stack.bypass(outermost)  # it takes a batch of any size, which is far quicker than a probe for each state
        return outermost.normalize_obs
    return None


def training_stack(model: Any) -> Stack | None:
    """The env that a Stable-Baselines3 model holds, if it is a Rodeo env."""
    with suppress(InputError):
        return Stack(model.get_env()) if hasattr(model, "get_vec_normalize_env") and model.get_env() else None
    return None


def _training_normalisers(model: Any) -> list[Any]:
    stack = training_stack(model)
    if stack and stack.remote_normaliser():
        return [stack.remote_normaliser(), *stack.normalisers()[0]]
    return stack.normalisers()[0] if stack else []


def _kind(layer: Any) -> bool:
    return hasattr(type(layer), "normalize_obs")


def _frozen(layer: Any) -> Callable[[Any], Any]:
    if _kind(layer):
        return layer.normalize_obs
    mean, deviation = layer.obs_rms.mean, np.sqrt(layer.obs_rms.var + layer.epsilon)
    return lambda observations: ((observations - mean) / deviation).astype(np.float32)


def _in_turn(steps: list[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    def normalise(observations: Any) -> Any:
        try:
            for step in steps:
                observations = step(observations)
        except (ValueError, KeyError, IndexError):
            raise _other_observations("its normaliser does not fit this env's") from None
        return observations

    return normalise


def _was_loaded(model: Any) -> bool:
    return hasattr(model, "get_vec_normalize_env") and model.num_timesteps > 0 and model.get_env() is None


def _has_learned(layer: Any, members: int) -> bool:
    """Whether it has seen more than a reset or two."""
    statistics = layer.obs_rms.values() if isinstance(layer.obs_rms, dict) else [layer.obs_rms]
    return any(each.count > 3 * members for each in statistics)


def _lost_normaliser(model: Any, stack: Stack) -> bool:
    """A saved model keeps its last observation, both as the env gave it and as the network was given it."""
    if getattr(model, "_last_original_obs", None) is None or model.get_vec_normalize_env() is not None:
        return False
    seen = model._last_obs
    if seen is None:  # it was loaded with an env. An off-policy model keeps the first even with no normaliser.
        is_on_policy = not hasattr(model, "replay_buffer")
        return is_on_policy and not any("ret_rms" in vars(layer) and not layer.norm_obs for layer in stack.layers)
    if isinstance(seen, dict):
        return not all(_within(model.observation_space[key], part) for key, part in seen.items())
    if stack.setup.observer.space == model.observation_space:
        return int(np.count_nonzero(seen % 1)) > 4 * len(
            seen
        )  # ours are whole numbers, apart from four of the features
    is_unbounded = isinstance(model.observation_space, gym.spaces.Box) and not model.observation_space.is_bounded()
    return not _within(model.observation_space, seen) or (is_unbounded and not hasattr(model, "replay_buffer"))


def _within(space: gym.Space[Any], batch: np.ndarray) -> bool:
    return not isinstance(space, gym.spaces.Box) or bool(((batch >= space.low) & (batch <= space.high)).all())


def _require_same_space(model: Any, stack: Stack) -> None:
    trained, given = getattr(model, "observation_space", None), stack.observation_space
    if not hasattr(model, "get_vec_normalize_env") or trained is None or trained == given:
        return
    if isinstance(trained, gym.spaces.Box) and isinstance(given, gym.spaces.Box):
        is_image = trained.dtype == np.uint8  # which Stable-Baselines3 transposes by itself
        if is_image or (
            trained.shape == given.shape and np.allclose([trained.low, trained.high], [given.low, given.high])
        ):
            return
    raise _other_observations(f"it was trained on {trained!s:.70}, and this env gives {given!s:.70}")


def _other_observations(cause: str) -> NotExactError:
    return NotExactError(
        f"this model expects other observations: {cause}; make the env with the corral, the `observation=`, the "
        "wrappers and the normaliser that it was trained under, which both `evaluate` and `simulate` need"
    )
