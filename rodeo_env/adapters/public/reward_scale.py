"""What a critic's rewards were multiplied by: where that is plain to see, and otherwise by asking."""

import math
from typing import Any

import numpy as np

from rodeo_env import rules as r
from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv, is_vec_normalize
from rodeo_env.utils import InputError

STATES_TRIED = 20_000
STEPS_TRIED = 200  # anywhere, beside a pen, and beside the bull


def of_model(model: Any, env: WrappedEnv) -> float:
    """A model that has lost its training env is believed only if the env that it is given scales rewards."""
    training = sb3_models.held_env(model)
    if sb3_models.trained_on_held_env(model):
        if training is None or training.is_remote:
            raise _unknown("its training env cannot be looked into")
        scale = _paid_by(training)
        was_counting = any(
            is_vec_normalize(each) and not each.norm_reward and each.ret_rms.count > 1 for each in training.layers
        )
        if was_counting and not math.isclose(sb3_models.usual_reward(model) or 0, -scale, rel_tol=1e-5):
            raise _unknown("its VecNormalize does not scale rewards now, and may have in training")
        return scale
    for given in filter(None, [training, env]):
        is_fresh = any(is_vec_normalize(each) and each.ret_rms.count < 1 for each in given.layers)
        if not given.is_remote and not is_fresh and not math.isclose(scale := _paid_by(given), 1):
            return scale
    raise _unknown("a loaded model does not say whether its rewards were scaled in training")


def of_plain_critic(env: WrappedEnv) -> float:
    is_normalised = any(is_vec_normalize(each) for each in env.layers)
    if is_normalised or not math.isclose(_paid_by(env), 1):
        raise _unknown("this env's wrappers may change the rewards, and it may have learned either kind")
    return 1.0


def _paid_by(wrapped: WrappedEnv) -> float:
    """Step the env into each kind of outcome, and see what it pays."""
    if not wrapped.active(rewards=True):
        return 1.0
    with borrowed(wrapped, None) as env, probing(env) as probe:
        game, states = probe.game, probe.anywhere(STATES_TRIED)
        bulls, robots = game.split(states)
        near_a_pen = game.pens[game.rules.cells["next"][bulls]].any(axis=1)
        near_the_bull = np.abs(game.coordinates[bulls] - game.coordinates[robots]).max(axis=1) <= 1
        kinds = [states[kind] for kind in (slice(None), near_a_pen, near_the_bull)]
        chosen = np.concatenate([np.resize(kind, STEPS_TRIED) for kind in kinds if len(kind)])
        _, paid, outcomes = probe.step(chosen, probe.random_actions(len(chosen)))
    ratios = paid / r.REWARDS[outcomes]
    if not 0 < ratios[0] < math.inf or not np.allclose(ratios, ratios[0], rtol=1e-5, atol=0):
        raise _unknown("its env's rewards are clipped or shaped")
    return float(ratios[0])


def _unknown(cause: str) -> InputError:
    return InputError(
        f"this critic cannot be put in the game's own rewards, since {cause}; if its rewards were the game's times "
        "some number, pass that as `reward_scale=`, which is 1 if they were not scaled"
    )
