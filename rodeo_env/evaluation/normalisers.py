"""Show a model its observations as it saw them in training: under its own normaliser, applied once."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.core import layers_of, members_of
from rodeo_env.envs import Stack, is_normaliser
from rodeo_env.utils import InputError, NotExactError

_SETTINGS = ("obs_rms", "epsilon", "clip_obs", "norm_obs_keys")
ENOUGH_OBSERVATIONS = 1000
LOST = (
    "this model was trained under a normaliser, and a loaded model has lost its normaliser; pass the env under the "
    "one from training, as with `VecNormalize.load(path, venv)`, which both `evaluate` and `simulate` need. If only "
    "its rewards were normalised, pass `VecNormalize(venv, norm_obs=False)`"
)


def last_normaliser(stack: Stack, model: Any) -> Callable[[Any], Any] | None:
    """Give a borrowed stack's normalisers the model's statistics. Returns what is still to be done to a batch."""
    own, theirs = _training_normalisers(model), stack.normalisers()
    needs_one = bool(own) or _was_normalised(model, stack) or (bool(theirs[0]) and _was_loaded(model))
    own = [layer for layer in own if _has_learned(layer, model)]
    if (
        needs_one
        and not own
        and not stack.remote_normaliser()
        and not any(_has_learned(each, model) for each in theirs[0])
    ):
        raise NotExactError(LOST)
    if own and theirs[0] and [_kind(layer) for layer in own] != [_kind(layer) for layer in theirs[0]]:
        for layer in {id(layer): layer for layers in theirs for layer in layers}.values():
            stack.bypass(layer)
        theirs = [[]]
    if own and not theirs[0] and not stack.remote_normaliser():
        return _in_turn([_frozen(layer) for layer in own])
    for layers in theirs if own else ():
        for layer, source in zip(layers, own, strict=False):
            vars(layer).update({name: vars(source)[name] for name in _SETTINGS if name in vars(source)})
    _require_same_space(model, stack)
    outermost = next(iter(stack.active()), None)
    if theirs[0] and outermost is theirs[0][-1] and type(outermost).__name__ == "VecNormalize":
        stack.bypass(outermost)  # it takes a batch of any size, which is far quicker than a probe for each state
        return outermost.normalize_obs
    return None


def _training_normalisers(model: Any) -> list[Any]:
    """Those of the env that a Stable-Baselines3 model holds, innermost first."""
    env = model.get_env() if hasattr(model, "get_vec_normalize_env") else None
    layers = layers_of(env) if env else []
    inner = [layer for member in members_of(layers[-1])[:1] for layer in layers_of(member)] if layers else []
    found = [layer for layer in layers + inner if is_normaliser(layer)][::-1]
    if layers and hasattr(layers[-1], "remotes") and not layers[-1].closed:
        with suppress(InputError):
            found[:0] = filter(None, [Stack(env).remote_normaliser()])
    return found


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


def _has_learned(layer: Any, model: Any) -> bool:
    """Whether a normaliser has seen enough to be the one that the model was trained under."""
    statistics = layer.obs_rms.values() if isinstance(layer.obs_rms, dict) else [layer.obs_rms]
    steps = getattr(model, "num_timesteps", 0) / getattr(model, "n_envs", 1)
    return any(each.count >= min(steps / 2, ENOUGH_OBSERVATIONS) for each in statistics)


def _was_normalised(model: Any, stack: Stack) -> bool:
    """A saved model keeps an observation as the env gave it, and one as its network was given it."""
    raw, seen = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if raw is None or model.get_vec_normalize_env() is not None:
        return False
    if any("ret_rms" in vars(layer) and not layer.norm_obs for layer in stack.layers):
        return False  # the user says that only the rewards were
    if seen is None:  # it was loaded with an env. An off-policy model keeps the first even with no normaliser.
        return not hasattr(model, "replay_buffer")
    pairs = [(raw[key], seen[key]) for key in seen] if isinstance(seen, dict) else [(raw, seen)]
    # Scaling leaves no number as it was, apart from zeros and perhaps the bound at which it clips.
    return any(
        scaled.dtype.kind == "f" and scaled.any() and not np.setdiff1d(np.intersect1d(plain, scaled), (0, -10, 10)).size
        for plain, scaled in pairs
    )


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
