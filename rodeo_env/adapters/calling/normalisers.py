"""The matching of observation normalisers, so that a model sees what it saw in training: normalised by its own, once.

A Stable-Baselines3 model holds the env that it was trained on, and with it the statistics of that env's normalisers.
The env that it is scored on may have the same normalisers, new ones, or none.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.protocol import EnvLike, Observation
from rodeo_env.adapters.reading.batches import are_same
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv, borrowed, class_names
from rodeo_env.adapters.reading.probe import probing
from rodeo_env.adapters.reading.wrapped_env import (
    WrappedEnv,
    is_normaliser,
    is_updating,
    is_vec_normalize,
    set_updating,
)
from rodeo_env.adapters.reading.wrapper_setup import bypass, remote_normaliser
from rodeo_env.core import Game
from rodeo_env.utils import NotExactError

_STATISTICS = ("obs_rms", "epsilon", "clip_obs", "norm_obs_keys")  # the attributes that decide a normaliser's output
ENOUGH_OBSERVATIONS = 1000  # a normaliser that has seen this many is taken to be trained
ALMOST_NO_OBSERVATIONS = 20  # one that has seen fewer is taken to be new
STATES_AT_ONCE = 512


def match_normalisers(env: BorrowedEnv, agent: Any) -> Callable[[Observation], Observation] | None:
    """Set a borrowed env up so that a model's observations are normalised as they were in training.

    If the env has the same kinds of normaliser as the model, they are given the model's statistics. Otherwise they
    are bypassed, and the model's own are applied in their place. Nothing is changed if the agent is not a
    Stable-Baselines3 model that holds a trained normaliser, or if the env's normaliser is in another process.

    Returns:
        The function that must still be applied to the env's observations, or None if they are ready for the agent.

    Raises:
        NotExactError: The statistics from training are lost, the env's normaliser is new and still updating, or the
            env's observations are not those of the model.
    """
    if not sb3_models.is_model(agent):
        _require_data_seen(env)
        return None
    training_env = sb3_models.held_env(agent)
    held_normalisers = _held_normalisers(agent, training_env)
    model_normalisers = [layer for layer in held_normalisers if _has_learned(layer, agent)]

    remote = remote_normaliser(env.wrapped)
    if remote:  # its statistics cannot be replaced from here
        if not _has_learned(remote, agent):
            _require_data_seen(env)
        return None

    if not model_normalisers:
        _require_none_lost(env, agent, holds_untrained=bool(held_normalisers))
        _require_data_seen(env)
    elif _are_same_kinds(model_normalisers, env.wrapped.normalisers()[0]):
        _copy_statistics(model_normalisers, env)
    else:
        _bypass_env_normalisers(env, model_normalisers)
        if _is_applied_already(env, training_env, model_normalisers):
            return None
        return partial(_normalise, model_normalisers)
    _require_same_space(agent, env.wrapped.observation_space)
    return None


@contextmanager
def frozen_normalisers(env: EnvLike) -> Iterator[None]:
    """Freeze an env's normalisers inside a `with` block. Scoring then takes their statistics to be the ones meant.

    Only normalisers of observations that are in this process are frozen.
    """
    with ExitStack() as undo:
        for layer in filter(is_normaliser, WrappedEnv(env).layers):
            undo.callback(set_updating, layer, is_updating(layer))
            set_updating(layer, False)
        yield


def _held_normalisers(model: Any, training_env: WrappedEnv | None) -> list[Any]:
    """Return the observation normalisers that a model holds, innermost first."""
    normalisers: list[Any] = []
    if training_env:
        remote = remote_normaliser(training_env)
        if remote:
            normalisers.append(remote)
        normalisers += training_env.normalisers()[0]
    if not normalisers:
        vec_normalize = sb3_models.held_normaliser(model)
        if vec_normalize and is_normaliser(vec_normalize):
            normalisers.append(vec_normalize)
    return normalisers


def _are_same_kinds(left: list[Any], right: list[Any]) -> bool:
    """Return whether two lists have Gymnasium's and Stable-Baselines3's normalisers in the same order."""
    return [is_vec_normalize(layer) for layer in left] == [is_vec_normalize(layer) for layer in right]


def _copy_statistics(model_normalisers: list[Any], env: BorrowedEnv) -> None:
    """Give the normalisers of each of the env's members the statistics of the model's."""
    for member_normalisers in env.wrapped.normalisers():
        for target, source in zip(member_normalisers, model_normalisers, strict=True):
            for name in _STATISTICS:
                if name in vars(source):
                    vars(target)[name] = vars(source)[name]


def _bypass_env_normalisers(env: BorrowedEnv, model_normalisers: list[Any]) -> None:
    """Take the env's normalisers out of play, and let the report name the model's in their place."""
    for member_normalisers in env.wrapped.normalisers():
        for layer in member_normalisers:
            bypass(layer)
    env.wrapper_names = [name for name in env.wrapper_names if name not in env.normaliser_names]
    env.normaliser_names = [f"{name} of the model" for name in class_names(model_normalisers)]


def _normalise(normalisers: list[Any], observations: Observation) -> Observation:
    """Apply normalisers in turn, without updating their statistics."""
    for layer in normalisers:
        if is_vec_normalize(layer):
            observations = layer.normalize_obs(observations)
        else:
            deviation = np.sqrt(layer.obs_rms.var + layer.epsilon)
            observations = ((observations - layer.obs_rms.mean) / deviation).astype(np.float32)
    return observations


def _observations_seen(layer: Any) -> float:
    statistics = layer.obs_rms.values() if isinstance(layer.obs_rms, dict) else [layer.obs_rms]
    return max(running.count for running in statistics)


def _has_learned(layer: Any, model: Any) -> bool:
    """Return whether a normaliser has seen enough observations to be the one that the model was trained under."""
    return _observations_seen(layer) >= min(sb3_models.steps_trained(model) / 2, ENOUGH_OBSERVATIONS)


def _require_data_seen(env: BorrowedEnv) -> None:
    """Refuse a normaliser that is new and still updating.

    Freezing it would show the policy other numbers than it was trained on.
    """
    fewest = max(ALMOST_NO_OBSERVATIONS, 2 * env.wrapped.size)  # a reset alone shows it one for each member
    for layer in env.updating_normalisers:
        seen = _observations_seen(layer)
        if seen >= fewest:
            continue
        if is_vec_normalize(layer):
            load = "`VecNormalize.load(path, venv)`"
            freeze = "`env.training = False`"
        else:
            load = "`env.obs_rms = trained.obs_rms`"
            freeze = "`env.update_running_mean = False`"
        raise NotExactError(
            f"the env's normaliser has seen only {seen:.0f} observations, and is still updating",
            f"pass the env that the policy was trained on, or load its statistics with {load}. If the statistics are "
            f"the ones that you mean, freeze them with {freeze}",
        )


def _is_applied_already(env: BorrowedEnv, training_env: WrappedEnv | None, model_normalisers: list[Any]) -> bool:
    """Return whether the env's own wrappers already do what the model's normalisers do.

    The env is reset to the start, and its observation is compared with the input and with the output of the model's
    normalisers. An env that shows neither is refused. One in other processes cannot be probed, and gives False.
    """
    if env.wrapped.is_remote:
        return False
    with probing(env) as probe:
        game = probe.game
        start = np.array([game.start])
        [observed], _ = probe.observe(start)
        unnormalised = probe.observer.batch(*game.split(start))[0]
    if training_env and not training_env.is_remote and len(training_env.active()) > len(model_normalisers):
        # Other wrappers took part in training, so the normalisers' input was not the base env's observation.
        unnormalised = _unnormalised_start(training_env, game, default=observed)

    if are_same(observed, unnormalised):
        try:
            _normalise(model_normalisers, observed)
        except (ValueError, KeyError, IndexError):
            raise _other_observations_error("its normaliser does not fit this env's observations") from None
        return False
    if np.shape(observed) != np.shape(unnormalised):
        raise _other_observations_error("its normaliser does not fit this env's observations")
    if are_same(observed, _normalise(model_normalisers, unnormalised)):
        return True
    raise NotExactError(
        "this model holds a normaliser, and the env's observations match neither its input nor its output",
        "put the normaliser on the env where it belongs, or pass `lambda obs: model.predict(obs, deterministic=True)` "
        "to show the model just what the env returns",
    )


def _unnormalised_start(training_env: WrappedEnv, game: Game, default: Observation) -> Observation:
    """Return what the training env shows at a game's start without its normalisers, or `default` on another board."""
    with borrowed(training_env, None) as env, probing(env) as probe:
        for layer in filter(is_normaliser, training_env.layers):
            bypass(layer)
        if probe.game.corral.shape != game.corral.shape or probe.game.n_cells != game.n_cells:
            return default
        [observation], _ = probe.observe(np.array([game.start]))
        return observation


def _require_none_lost(env: BorrowedEnv, model: Any, holds_untrained: bool) -> None:
    """Refuse a model that seems to have been trained under a normaliser, which neither it nor the env has now.

    `holds_untrained` says whether the model holds a normaliser that has seen too little to be the one from training.
    """
    wrapped = env.wrapped
    raw_batch, normalised_batch = sb3_models.traces_of_normaliser(model)
    env_normalisers = wrapped.normalisers()[0]
    if any(_has_learned(layer, model) for layer in env_normalisers):
        return
    is_lost = holds_untrained or (bool(env_normalisers) and not sb3_models.trained_on_held_env(model))
    scales_only_rewards = any(is_vec_normalize(layer) and not layer.norm_obs for layer in wrapped.layers)
    can_be_normalised = isinstance(model.observation_space, gym.spaces.Box | gym.spaces.Dict)
    may_be_lost = (
        raw_batch is not None
        and can_be_normalised
        and not scales_only_rewards
        and sb3_models.held_normaliser(model) is None
    )
    if is_lost or (may_be_lost and _shows_only_raw(env, raw_batch, normalised_batch)):
        raise NotExactError(
            "this model was trained under a normaliser, and a loaded model has lost its normaliser",
            "pass the env under the one from training, as with `VecNormalize.load(path, venv)`. If only its rewards "
            "were normalised, pass `VecNormalize(venv, norm_obs=False)`",
        )


def _shows_only_raw(env: BorrowedEnv, raw_batch: Observation, normalised_batch: Observation) -> bool:
    """Return whether the env shows the numbers that went into a model's normaliser, and not those that came out.

    The nonzero numbers of both batches are looked for in the env's observations of every state, which may reset it.
    """
    if normalised_batch is None:
        normalised_batch = [np.inf]  # a number that no env shows
    unmet_raw = np.setdiff1d(_distinct_numbers(raw_batch), [0])
    unmet_normalised = np.setdiff1d(_distinct_numbers(normalised_batch), [0])
    if env.wrapped.is_remote:  # it cannot be probed, so just see whether the normaliser changed most of the numbers
        return np.intersect1d(unmet_raw, unmet_normalised).size < unmet_normalised.size / 2
    with probing(env) as probe:
        states = np.append(probe.game.start, probe.anywhere(probe.game.n_states))
        for first in range(0, len(states), STATES_AT_ONCE):
            observations, _ = probe.observe_batch(states[first : first + STATES_AT_ONCE])
            numbers = _distinct_numbers(observations)
            unmet_raw = np.setdiff1d(unmet_raw, numbers)
            unmet_normalised = np.setdiff1d(unmet_normalised, numbers)
            if unmet_normalised.size == 0:
                return False
    return unmet_raw.size == 0


def _distinct_numbers(batch: Observation) -> np.ndarray:
    parts = batch.values() if isinstance(batch, dict) else [batch]
    flat_parts = [np.asarray(part, np.float32).ravel() for part in parts]
    return np.unique(np.concatenate(flat_parts))


def _require_same_space(model: Any, env_space: gym.Space[Any]) -> None:
    """Refuse an env whose observation space is not the one that the model was trained on.

    A model of images, whose space is a `Box` of uint8, is allowed any `Box`.
    """
    model_space = model.observation_space
    if isinstance(model_space, gym.spaces.Box) and isinstance(env_space, gym.spaces.Box):
        is_image = model_space.dtype == np.uint8  # which Stable-Baselines3 transposes by itself
        if is_image or are_same((model_space.low, model_space.high), (env_space.low, env_space.high)):
            return
    if model_space != env_space:
        raise _other_observations_error(f"it was trained on {model_space!s:.70}, and this env gives {env_space!s:.70}")


def _other_observations_error(cause: str) -> NotExactError:
    return NotExactError(
        f"this model expects other observations: {cause}",
        "make the env with the corral, the `observation=`, the wrappers and the normaliser that it was trained under",
    )
