"""Show a model its observations as it saw them in training: through its own normaliser, once."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.protocol import EnvLike, Observation
from rodeo_env.adapters.reading.batches import are_same
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv, borrowed, class_names, remote_normaliser
from rodeo_env.adapters.reading.probe import probing
from rodeo_env.adapters.reading.wrapped_env import (
    WrappedEnv,
    is_normaliser,
    is_updating,
    is_vec_normalize,
    set_updating,
)
from rodeo_env.utils import NotExactError

_STATISTICS = ("obs_rms", "epsilon", "clip_obs", "norm_obs_keys")
ENOUGH_OBSERVATIONS = 1000
ALMOST_NO_OBSERVATIONS = 20
STATES_AT_ONCE = 512


def own_normaliser(env: BorrowedEnv, agent: Any) -> Callable[[Observation], Observation] | None:
    """What is still to be done to the env's observations. The env's own normalisers get the model's statistics."""
    if not sb3_models.is_model(agent):
        _require_data_seen(env)
        return None
    training, theirs = sb3_models.held_env(agent), env.wrapped.normalisers()
    held = [*filter(None, [remote_normaliser(training)]), *training.normalisers()[0]] if training else []
    held = held or [layer for layer in filter(None, [sb3_models.held_normaliser(agent)]) if is_normaliser(layer)]
    own = [layer for layer in held if _has_learned(layer, agent)]
    if remote := remote_normaliser(env.wrapped):
        if not _has_learned(remote, agent):
            _require_data_seen(env)
        return None
    if not own:
        _require_none_lost(env, agent, had_one=bool(held))
        _require_data_seen(env)
    elif list(map(is_vec_normalize, own)) == list(map(is_vec_normalize, theirs[0])):
        for layer, source in (pair for layers in theirs for pair in zip(layers, own, strict=True)):
            vars(layer).update({name: vars(source)[name] for name in _STATISTICS if name in vars(source)})
    else:
        for layer in (layer for layers in theirs for layer in layers):
            env.bypass(layer)
        env.wrapper_names = [name for name in env.wrapper_names if name not in env.normaliser_names]
        env.normaliser_names = [f"{name} of the model" for name in class_names(own)]
        return None if _is_applied_already(env, training, own) else lambda shown: reduce(_scaled, own, shown)
    _require_same_space(agent, env.wrapped.observation_space)
    return None


@contextmanager
def frozen_normalisers(env: EnvLike) -> Iterator[None]:
    """Freeze an env's normalisers meanwhile. For scoring, that says that their statistics are the ones meant."""
    with ExitStack() as undo:
        for layer in filter(is_normaliser, WrappedEnv(env).layers):
            undo.callback(set_updating, layer, is_updating(layer))
            set_updating(layer, False)
        yield


def _require_data_seen(env: BorrowedEnv) -> None:
    """Refuse a normaliser that is new. Freezing it would show the policy other numbers than it was trained on."""
    too_few = max(ALMOST_NO_OBSERVATIONS, 2 * env.wrapped.size)  # a reset alone shows it one for each member
    for layer in env.updating_normalisers:
        seen = _observations_seen(layer)
        if seen >= too_few:
            continue
        if is_vec_normalize(layer):
            load, freeze = "`VecNormalize.load(path, venv)`", "`env.training = False`"
        else:
            load, freeze = "`env.obs_rms = trained.obs_rms`", "`env.update_running_mean = False`"
        raise NotExactError(
            f"the env's normaliser has seen only {seen:.0f} observations, and is still updating",
            f"pass the env that the policy was trained on, or load its statistics with {load}. If the statistics are "
            f"the ones that you mean, freeze them with {freeze}",
        )


def _observations_seen(layer: Any) -> float:
    statistics = layer.obs_rms.values() if isinstance(layer.obs_rms, dict) else [layer.obs_rms]
    return max(each.count for each in statistics)


def _scaled(observations: Observation, layer: Any) -> Observation:
    if is_vec_normalize(layer):
        return layer.normalize_obs(observations)
    return ((observations - layer.obs_rms.mean) / np.sqrt(layer.obs_rms.var + layer.epsilon)).astype(np.float32)


def _is_applied_already(env: BorrowedEnv, training: WrappedEnv | None, own: list[Any]) -> bool:
    """Compare what the env shows at its start with what the model's own env shows, above and below its normaliser."""
    if env.wrapped.is_remote:
        return False
    with probing(env) as probe:
        start = np.array([probe.game.start])
        [shown], below = probe.show(start)[0], probe.observer.batch(*probe.game.split(start))[0]
    if training and not training.is_remote and len(training.active()) > len(own):
        with borrowed(training, None) as lent, probing(lent) as theirs:
            for layer in filter(is_normaliser, training.layers):
                lent.bypass(layer)
            boards = {(each.corral.shape, each.n_cells) for each in (theirs.game, probe.game)}
            below = theirs.show(start)[0][0] if len(boards) == 1 else shown
    if are_same(shown, below):
        try:
            reduce(_scaled, own, shown)
        except (ValueError, KeyError, IndexError):
            raise _other_observations("its normaliser does not fit this env's") from None
        return False
    if np.shape(shown) != np.shape(below):
        raise _other_observations("its normaliser does not fit this env's")
    if are_same(shown, reduce(_scaled, own, below)):
        return True
    raise NotExactError(
        "this model holds a normaliser, and the env shows neither what went into that nor what came out of it",
        "put the normaliser on the env where it belongs, or pass `lambda obs: model.predict(obs, deterministic=True)` "
        "to show the model just what the env returns",
    )


def _require_none_lost(env: BorrowedEnv, model: Any, had_one: bool) -> None:
    wrapped, (raw, seen) = env.wrapped, sb3_models.traces_of_normaliser(model)
    theirs = wrapped.normalisers()[0]
    if any(_has_learned(layer, model) for layer in theirs):
        return
    is_lost = had_one or (bool(theirs) and not sb3_models.trained_on_held_env(model))
    only_rewards = any(is_vec_normalize(layer) and not layer.norm_obs for layer in wrapped.layers)
    can_be_scaled = isinstance(model.observation_space, gym.spaces.Box | gym.spaces.Dict)
    may_be_lost = raw is not None and can_be_scaled and not only_rewards and sb3_models.held_normaliser(model) is None
    if is_lost or (may_be_lost and _shows_only_raw(env, raw, seen)):
        raise NotExactError(
            "this model was trained under a normaliser, and a loaded model has lost its normaliser",
            "pass the env under the one from training, as with `VecNormalize.load(path, venv)`. If only its rewards "
            "were normalised, pass `VecNormalize(venv, norm_obs=False)`",
        )


def _shows_only_raw(env: BorrowedEnv, raw: Observation, seen: Observation) -> bool:
    """Whether the env shows the numbers from below the model's normaliser, and not those that its network saw."""
    unmet = [np.setdiff1d(_numbers(each), [0]) for each in (raw, [np.inf] if seen is None else seen)]
    if env.wrapped.is_remote:
        return np.intersect1d(unmet[0], unmet[1]).size < unmet[1].size / 2
    with probing(env) as probe:
        states = probe.anywhere(probe.game.n_states)
        states = np.append(probe.game.start, states)
        for at in range(0, len(states), STATES_AT_ONCE):
            shown = _numbers(probe.batch(states[at : at + STATES_AT_ONCE])[0])
            unmet = [np.setdiff1d(each, shown) for each in unmet]
            if not unmet[1].size:
                return False
    return not unmet[0].size


def _numbers(batch: Observation) -> np.ndarray:
    parts = batch.values() if isinstance(batch, dict) else [batch]
    return np.unique(np.concatenate([np.asarray(part, np.float32).ravel() for part in parts]))


def _has_learned(layer: Any, model: Any) -> bool:
    """Whether a normaliser has seen enough to be the one that the model was trained under."""
    return _observations_seen(layer) >= min(sb3_models.steps_trained(model) / 2, ENOUGH_OBSERVATIONS)


def _require_same_space(model: Any, given: gym.Space[Any]) -> None:
    trained = model.observation_space
    if isinstance(trained, gym.spaces.Box) and isinstance(given, gym.spaces.Box):
        is_image = trained.dtype == np.uint8  # which Stable-Baselines3 transposes by itself
        if is_image or are_same((trained.low, trained.high), (given.low, given.high)):
            return
    if trained != given:
        raise _other_observations(f"it was trained on {trained!s:.70}, and this env gives {given!s:.70}")


def _other_observations(cause: str) -> NotExactError:
    return NotExactError(
        f"this model expects other observations: {cause}",
        "make the env with the corral, the `observation=`, the wrappers and the normaliser that it was trained under",
    )
