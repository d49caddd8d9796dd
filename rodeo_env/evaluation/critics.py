"""What a model believes about returns, in the env's own rewards."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rodeo_env import rules as r
from rodeo_env.envs import Probe, Stack, borrowed, changes_nothing
from rodeo_env.utils import InputError

STATES_TRIED = 20_000
STEPS_TRIED = 200  # anywhere, beside a pen, and beside the bull
WAY_OUT = "if the model's rewards were the env's times some number, pass that as `reward_scale=`"


class Critic(NamedTuple):
    """How to read a model. Each function takes a batch of what its policy is shown, and one of the first two is set.

    Attributes:
        discount: The model's own.
        reward_scale: What the env's rewards were multiplied by in training, or None if the env must tell.
        values: An actor-critic's estimate for each observation.
        action_values: A Q-network's or a Q-table's estimates, with NaN for an action that it never tries.
        probabilities: An actor's, as a torch tensor that carries gradients. It is given the masks too.
        parameters: What the policy gradient is taken over.
    """

    discount: float
    reward_scale: float | None
    values: Callable[[Any], np.ndarray] | None = None
    action_values: Callable[[Any], np.ndarray] | None = None
    probabilities: Callable[[Any, np.ndarray | None], Any] | None = None
    parameters: tuple[Any, ...] = ()


def sb3_critic(model: Any, scale: float | None = None, convert: Callable[[Any], Any] = lambda shown: shown) -> Critic:
    """That of a Stable-Baselines3 model. `convert` turns what is shown into the observations that it reads."""
    import torch

    network = model.policy

    def as_tensor(observations: Any) -> Any:
        return network.obs_to_tensor(convert(observations))[0]

    def reading(head: Callable[[Any], Any]) -> Callable[[Any], np.ndarray]:
        def read(observations: Any) -> np.ndarray:
            with torch.no_grad():
                return head(as_tensor(observations)).double().cpu().numpy()

        return read

    def probabilities(observations: Any, masks: np.ndarray | None) -> Any:
        keywords = {} if masks is None else {"action_masks": masks}
        return network.get_distribution(as_tensor(observations), **keywords).distribution.logits.softmax(dim=-1)

    if hasattr(network, "predict_values"):
        values = reading(lambda tensor: network.predict_values(tensor).flatten())
        has_choices = isinstance(model.action_space, gym.spaces.Discrete)
        return Critic(
            model.gamma, scale, values, None, probabilities if has_choices else None, (*network.parameters(),)
        )
    if hasattr(network, "q_net"):
        return Critic(model.gamma, scale, action_values=reading(network.q_net))
    if hasattr(network, "quantile_net"):
        return Critic(
            model.gamma, scale, action_values=reading(lambda tensor: network.quantile_net(tensor).mean(dim=1))
        )
    raise InputError(f"{type(model).__name__} has no critic to diagnose; `ground_truth` gives the truth for any policy")


def trained_reward_scale(model: Any, env: Any) -> float:
    """What a Stable-Baselines3 model's rewards were multiplied by. A loaded model is held to the env that is given."""
    training = model.get_env()
    if training is None:
        _require_reward_normaliser_known(model, Stack(env))
    try:
        stack = Stack(env if training is None else training)
    except (InputError, OSError):
        raise _unknown("its training env cannot be looked into") from None
    scale = _remote_scale(stack) if stack.is_remote else _probed_scale(stack) if stack.active(rewards=True) else 1.0
    # A monitor inside the reward wrappers logs the env's own returns, and one outside them the scaled ones.
    logged = [episode["r"] / -episode["l"] for episode in model.ep_info_buffer or ()] if training is None else []
    if (
        logged
        and not stack.setup.observer.game.lethal
        and not any(np.allclose(logged, each, 1e-3) for each in (1, scale))
    ):
        raise _unknown("the returns that it logged in training are not this env's")
    return scale


def _require_reward_normaliser_known(model: Any, stack: Stack) -> None:
    normalisers = [layer for layer in stack.layers if "ret_rms" in vars(layer)]
    raw, seen = model._last_original_obs, model._last_obs
    # An off-policy model keeps its previous observation there when it has no normaliser.
    had_one = raw is not None and (not hasattr(model, "replay_buffer") or str(raw) == str(seen))
    if (had_one or normalisers) and not any(layer.norm_reward and layer.ret_rms.count >= 1 for layer in normalisers):
        raise _unknown("a loaded model does not say whether VecNormalize scaled its rewards, and this env's does not")


def _remote_scale(stack: Stack) -> float:
    inner = re.findall(r"<(\w+)<", stack.env.env_method("__str__")[0])
    outer = [layer for layer in stack.active(rewards=True) if "venv" in vars(layer)]
    if not all(map(changes_nothing, inner)) or not all("ret_rms" in vars(layer) for layer in outer):
        raise _unknown("its training env has wrappers in other processes")
    own = paid = r.REWARDS if stack.setup.observer.game.lethal else r.REWARDS[: r.CRUSHED]
    for layer in outer[::-1]:
        paid = layer.normalize_reward(paid)
    return _common_ratio(paid, own)


def _probed_scale(stack: Stack) -> float:
    """Step the stack into each kind of outcome, and see what it pays."""
    levels, rng = stack.setup.level_set, np.random.default_rng(0)
    level = levels.numbers[0] if levels else None
    game = levels.game_at(levels.numbers[0]) if levels else stack.setup.observer.game
    states = rng.choice(game.n_states, min(STATES_TRIED, game.n_states), replace=False)
    states = states[~game.is_finished(states)]
    bulls, robots = game.split(states)
    near_a_pen = game.pens[game.rules.cells["next"][bulls]].any(axis=1)
    near_the_bull = np.abs(game.coordinates[bulls] - game.coordinates[robots]).max(axis=1) <= 1
    chosen = np.concatenate(
        [np.resize(states[kind], STEPS_TRIED) for kind in (slice(None), near_a_pen, near_the_bull) if len(states[kind])]
    )
    with borrowed(stack, None) as saved:
        return _common_ratio(*Probe(stack, saved, game, level, any_start=True).rewards(chosen))


def _common_ratio(paid: np.ndarray, own: np.ndarray) -> float:
    ratios = paid / own
    if not ratios[0] > 0 or not np.allclose(ratios, ratios[0], rtol=1e-5, atol=0) or ratios[0] == math.inf:
        raise _unknown("its rewards were clipped or shaped in training")
    return float(ratios[0])


def _unknown(cause: str) -> InputError:
    return InputError(f"this model's critic cannot be put in the env's rewards, since {cause}; {WAY_OUT}")
