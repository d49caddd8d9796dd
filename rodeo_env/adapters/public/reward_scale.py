"""The factor by which a critic's rewards were scaled. Where it cannot be measured, the user is asked for it."""

import math
from typing import Any

import numpy as np

from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv, is_vec_normalize
from rodeo_env.rules import REWARDS
from rodeo_env.utils import CriticError

STATES_DRAWN = 20_000  # from which the states to step from are picked
STEPS_TRIED = 200  # from each of three groups of states: any, the bull beside a pen, and the robot beside the bull


def reward_scale_of_model(model: Any, env: WrappedEnv) -> float:
    """Return the factor by which a Stable-Baselines3 model's rewards were scaled in training.

    The factor is measured on the training env, if the model still holds it. Otherwise it is measured on the env that
    the model holds now, and then on `env`, and the first result other than 1 is returned. A result of 1 there says
    nothing about training. An env in other processes, or with a `VecNormalize` that has seen no reward, is skipped.

    Raises:
        InputError: The factor cannot be seen, so the user must give it.
    """
    model_env = sb3_models.held_env(model)
    if sb3_models.trained_on_held_env(model):
        return _scale_in_training(model, model_env)
    for candidate in (model_env, env):
        if candidate is None or _has_fresh_normaliser(candidate) or candidate.is_remote:
            continue
        scale = _measure_scale(candidate)
        if not math.isclose(scale, 1):
            return scale
    raise _unknown_scale("a loaded model does not say whether its rewards were scaled in training")


def reward_scale_of_plain_critic(env: WrappedEnv) -> float:
    """Return 1 for a critic that is a table or a function, unless the env may have scaled its rewards.

    Raises:
        InputError: The env has a `VecNormalize` or changes the rewards. The critic may then have learned either the
            game's rewards or the changed ones, so the user must give the factor.
    """
    is_normalised = any(is_vec_normalize(layer) for layer in env.layers)
    if is_normalised or not math.isclose(_measure_scale(env), 1):
        raise _unknown_scale(
            "this env's wrappers may change the rewards, and the critic may have been trained with or without them"
        )
    return 1.0


def _scale_in_training(model: Any, training_env: WrappedEnv | None) -> float:
    """Measure the reward scale on the env that the model trained on.

    Raises:
        InputError: That env cannot be probed, or clips or shapes rewards; or its `VecNormalize` may have stopped
            scaling rewards since training, and the model's latest rollout does not confirm the measured scale.
    """
    if training_env is None or training_env.is_remote:
        raise _unknown_scale("its training env cannot be inspected")
    scale = _measure_scale(training_env)
    normalisers = [layer for layer in training_env.layers if is_vec_normalize(layer)]
    may_be_switched_off = any(not layer.norm_reward and layer.ret_rms.count > 1 for layer in normalisers)
    if may_be_switched_off:
        usual_reward = sb3_models.usual_reward(model) or 0
        # An ordinary round pays -1, so the usual reward was `-scale` if training had this scale.
        if not math.isclose(usual_reward, -scale, rel_tol=1e-5):
            raise _unknown_scale("its VecNormalize does not scale rewards now, but may have done so in training")
    return scale


def _has_fresh_normaliser(env: WrappedEnv) -> bool:
    """Return whether the env has a `VecNormalize` that has seen no reward yet."""
    return any(is_vec_normalize(layer) and layer.ret_rms.count < 1 for layer in env.layers)


def _measure_scale(wrapped: WrappedEnv) -> float:
    """Step the env into each kind of outcome, and return the ratio of what it pays to the game's own rewards.

    The env is restored afterwards. If no layer could change the rewards, the ratio is 1 and no step is taken.

    Raises:
        InputError: The ratio is not one positive number for every step.
    """
    if not wrapped.active(rewards=True):
        return 1.0
    with borrowed(wrapped, None) as env, probing(env) as probe:
        game = probe.game
        states = probe.anywhere(STATES_DRAWN)
        bulls, robots = game.split(states)
        near_a_pen = game.pens[game.rules.cells["next"][bulls]].any(axis=1)
        near_the_bull = np.abs(game.coordinates[bulls] - game.coordinates[robots]).max(axis=1) <= 1
        groups = [states, states[near_a_pen], states[near_the_bull]]
        chosen = np.concatenate([np.resize(group, STEPS_TRIED) for group in groups if len(group)])
        _, rewards, outcomes = probe.step(chosen, probe.random_actions(len(chosen)))
    ratios = rewards / REWARDS[outcomes]
    scale = ratios[0]
    if not 0 < scale < math.inf or not np.allclose(ratios, scale, rtol=1e-5, atol=0):
        raise _unknown_scale("its env's rewards are clipped or shaped")
    return float(scale)


def _unknown_scale(cause: str) -> CriticError:
    return CriticError(
        f"this critic's values cannot be converted to the game's own rewards, since {cause}",
        "if its training rewards were multiplied by a constant, pass that as `reward_scale=` (1 if unscaled)",
    )
