"""All that is known of the insides of Stable-Baselines3's models, and of their kin in sb3-contrib and SBX."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.adapters.protocol import Critic
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.utils import InputError


def is_model(agent: Any) -> bool:
    return hasattr(type(agent), "get_vec_normalize_env")


def is_stock(agent: Any) -> bool:
    """Whether its `predict` is the library's own, and keeps no state."""
    module = str(getattr(getattr(agent, "predict", None), "__module__", ""))
    is_recurrent = hasattr(getattr(agent, "policy", agent), "lstm_actor")
    return module.startswith(("stable_baselines3.", "sb3_contrib.", "sbx.")) and not is_recurrent


def steps_trained(agent: Any) -> int:
    """Those of each of its envs."""
    return agent.num_timesteps // agent.n_envs if is_model(agent) else 0


def held_env(agent: Any) -> WrappedEnv | None:
    """The Rodeo env that a model holds, if it can be looked into."""
    with suppress(InputError, OSError):
        return WrappedEnv(agent.get_env()) if is_model(agent) and agent.get_env() is not None else None
    return None


def held_normaliser(agent: Any) -> Any:
    return agent.get_vec_normalize_env() if is_model(agent) else None


def trained_on_held_env(model: Any) -> bool:
    """Loading it with an env, or giving it another, drops its last observation."""
    return model.get_env() is not None and (model._last_obs is not None or not model.num_timesteps)


def traces_of_normaliser(agent: Any) -> tuple[Any, Any]:
    """A batch of observations from below its normaliser, and one that its network was given. Either may be None.

    An off-policy model keeps the first even if it has no normaliser, so alone it shows nothing.
    """
    raw, seen = (agent._last_original_obs, agent._last_obs) if is_model(agent) else (None, None)
    return (None, None) if seen is None and hasattr(agent, "replay_buffer") else (raw, seen)


def usual_reward(model: Any) -> float | None:
    """What most steps paid in an on-policy model's latest rollout."""
    paid = np.ravel(getattr(getattr(model, "rollout_buffer", None), "rewards", ()))
    return float(np.median(paid[paid != 0])) if paid.any() else None


def sampling_distribution(agent: Any) -> Callable[..., Any] | None:
    """From observations, the probabilities that a stock model's `predict` draws from when it is not deterministic."""
    if not is_stock(agent) or not isinstance(agent.action_space, gym.spaces.Discrete):
        return None
    network, count = getattr(agent, "policy", agent), int(agent.action_space.n)

    def epsilon_greedy(observations: Any) -> np.ndarray:
        rows = np.eye(count) * (1 - agent.exploration_rate) + agent.exploration_rate / count
        return rows[agent.predict(observations, deterministic=True)[0]]

    def from_actor(observations: Any, action_masks: np.ndarray | None = None) -> Any:
        import torch

        with torch.no_grad():
            return _logits(network, observations, action_masks).double().softmax(dim=-1)

    if hasattr(network, "get_distribution") or hasattr(network, "actor_state"):
        return from_actor
    return epsilon_greedy if hasattr(agent, "exploration_rate") else None


def critic_of(model: Any, scale: float | None = None, convert: Callable[[Any], Any] = lambda shown: shown) -> Critic:
    """`convert` turns what is shown into the observations that the network reads."""
    import torch

    network = model.policy

    def by_torch(head: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return torch.no_grad()(lambda shown: head(network.obs_to_tensor(convert(shown))[0]))

    def by_jax(name: str) -> Callable[[Any], Any]:
        state = getattr(network, f"{name}_state")
        return lambda shown: state.apply_fn(state.params, network.prepare_obs(shown)[0])

    def probabilities(shown: Any, masks: np.ndarray | None) -> Any:
        return _logits(network, convert(shown), masks).softmax(dim=-1)

    if hasattr(network, "predict_values"):
        actor = probabilities if isinstance(model.action_space, gym.spaces.Discrete) else None
        return Critic(model.gamma, scale, by_torch(network.predict_values), False, actor)
    if hasattr(network, "q_net"):
        return Critic(model.gamma, scale, by_torch(network.q_net), True)
    if hasattr(network, "quantile_net"):
        return Critic(model.gamma, scale, by_torch(lambda tensor: network.quantile_net(tensor).mean(dim=1)), True)
    if hasattr(network, "vf_state") or hasattr(network, "qf_state"):
        is_greedy = not hasattr(network, "vf_state")
        return Critic(model.gamma, scale, by_jax("qf" if is_greedy else "vf"), is_greedy)
    raise InputError(f"{type(model).__name__} has no critic that `diagnose` can read; pass one as `critic=`")


def _logits(network: Any, observations: Any, masks: np.ndarray | None) -> Any:
    import torch

    if hasattr(network, "actor_state"):
        state = network.actor_state
        return torch.tensor(np.asarray(state.apply_fn(state.params, network.prepare_obs(observations)[0]).logits))
    network.set_training_mode(False)  # as its `predict` does
    keywords = {} if masks is None else {"action_masks": masks}
    return network.get_distribution(network.obs_to_tensor(observations)[0], **keywords).distribution.logits
