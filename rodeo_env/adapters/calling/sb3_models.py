"""All that depends on the internals of Stable-Baselines3's models, and of their kin in sb3-contrib and SBX."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.adapters.protocol import Critic, Observation
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.utils import CriticError, InputError, is_instance_of


def is_model(agent: Any) -> bool:
    """Return whether an agent is a Stable-Baselines3 model, without importing that library."""
    return is_instance_of(agent, "stable_baselines3.common.base_class", "BaseAlgorithm")


def is_stock(agent: Any) -> bool:
    """Return whether an agent's `predict` is the library's own, and keeps no state between calls."""
    predict = getattr(agent, "predict", None)
    module = str(getattr(predict, "__module__", ""))
    if not module.startswith(("stable_baselines3.", "sb3_contrib.", "sbx.")):
        return False
    network = getattr(agent, "policy", agent)
    is_recurrent = hasattr(network, "lstm_actor")
    return not is_recurrent


def steps_trained(agent: Any) -> int:
    """Return the number of steps that an SB3 model has trained for, per env. Any other agent gives 0."""
    return agent.num_timesteps // agent.n_envs if is_model(agent) else 0


def held_env(agent: Any) -> WrappedEnv | None:
    """Return the env that an SB3 model holds, or None if it holds no Rodeo env that can be looked into."""
    try:
        env = agent.get_env() if is_model(agent) else None
        return None if env is None else WrappedEnv(env)
    except (InputError, OSError):  # it is another kind of env, or its processes have been closed
        return None


def held_normaliser(agent: Any) -> Any:
    """Return the `VecNormalize` that an SB3 model holds, or None if the agent holds none."""
    return agent.get_vec_normalize_env() if is_model(agent) else None


def trained_on_held_env(model: Any) -> bool:
    """Return whether a model holds an env, and has either trained on that very env or not trained at all."""
    if model.get_env() is None:
        return False
    # Loading a model with an env, or giving it another, drops its last observation.
    return model._last_obs is not None or not model.num_timesteps


def traces_of_normaliser(agent: Any) -> tuple[Observation, Observation]:
    """Return the last batch of observations that a model kept from training, before and after normalisation.

    Either may be None. A model saves both, so they can show that it had a normaliser which it has since lost.
    """
    if not is_model(agent):
        return None, None
    raw_batch = agent._last_original_obs
    normalised_batch = agent._last_obs
    if normalised_batch is None and hasattr(agent, "replay_buffer"):
        # An off-policy model keeps the raw batch even if it has no normaliser, so that batch alone shows nothing.
        return None, None
    return raw_batch, normalised_batch


def usual_reward(model: Any) -> float | None:
    """Return the median of the nonzero rewards in an on-policy model's latest rollout, or None if it has none."""
    buffer = getattr(model, "rollout_buffer", None)
    rewards = np.ravel(getattr(buffer, "rewards", ()))
    if not rewards.any():
        return None
    return float(np.median(rewards[rewards != 0]))


def sampling_distribution(agent: Any) -> Callable[..., Any] | None:
    """Return a function from observations to the probabilities that a stock model's `predict` samples from.

    The result is None for any other agent, and for a model whose distribution cannot be read.
    """
    if not is_stock(agent) or not isinstance(agent.action_space, gym.spaces.Discrete):
        return None
    network = getattr(agent, "policy", agent)
    n_actions = int(agent.action_space.n)

    def softmax_of_logits(observations: Observation, action_masks: np.ndarray | None = None) -> Any:
        import torch

        with torch.no_grad():
            return _logits(network, observations, action_masks).double().softmax(dim=-1)

    def epsilon_greedy(observations: Observation) -> np.ndarray:
        epsilon = agent.exploration_rate
        rows_by_greedy_action = np.eye(n_actions) * (1 - epsilon) + epsilon / n_actions
        greedy_actions, _ = agent.predict(observations, deterministic=True)
        return rows_by_greedy_action[greedy_actions]

    if hasattr(network, "get_distribution") or hasattr(network, "actor_state"):
        return softmax_of_logits
    if hasattr(agent, "exploration_rate"):
        return epsilon_greedy
    return None


def critic_of(
    model: Any, scale: float | None = None, convert: Callable[[Observation], Observation] = lambda batch: batch
) -> Critic:
    """Return the functions through which `diagnose` reads a model's values or Q-values.

    Args:
        model: A model of Stable-Baselines3, sb3-contrib or SBX.
        scale: What the env's rewards were multiplied by in training, if that is known.
        convert: Turns the policy's observations into those that a torch network reads.

    Raises:
        InputError: The model has no critic of a known kind.
    """
    import torch

    network = model.policy

    def torch_estimates(head: Callable[[Any], Any]) -> Callable[[Observation], Any]:
        def estimates(observations: Observation) -> Any:
            with torch.no_grad():
                tensor, _ = network.obs_to_tensor(convert(observations))
                return head(tensor)

        return estimates

    def jax_estimates(train_state: Any) -> Callable[[Observation], Any]:
        return lambda observations: _apply_jax(network, train_state, observations)

    def probabilities(observations: Observation, masks: np.ndarray | None) -> Any:
        return _logits(network, convert(observations), masks).softmax(dim=-1)

    def mean_of_quantiles(tensor: Any) -> Any:
        return network.quantile_net(tensor).mean(dim=1)

    if hasattr(network, "predict_values"):
        is_discrete = isinstance(model.action_space, gym.spaces.Discrete)
        values = torch_estimates(network.predict_values)
        return Critic(model.gamma, scale, values, is_greedy=False, probabilities=probabilities if is_discrete else None)
    if hasattr(network, "q_net"):
        return Critic(model.gamma, scale, torch_estimates(network.q_net), is_greedy=True)
    if hasattr(network, "quantile_net"):
        return Critic(model.gamma, scale, torch_estimates(mean_of_quantiles), is_greedy=True)
    if hasattr(network, "vf_state"):
        return Critic(model.gamma, scale, jax_estimates(network.vf_state), is_greedy=False)
    if hasattr(network, "qf_state"):
        return Critic(model.gamma, scale, jax_estimates(network.qf_state), is_greedy=True)
    raise CriticError(f"{type(model).__name__} has no critic that `diagnose` can read", "pass one as `critic=`")


def _logits(network: Any, observations: Observation, masks: np.ndarray | None) -> Any:
    """Return the action logits of a model's policy network as a torch tensor, even if the network is SBX's.

    A torch network is taken out of training mode, and is left so.
    """
    import torch

    if hasattr(network, "actor_state"):
        distribution = _apply_jax(network, network.actor_state, observations)
        return torch.tensor(np.asarray(distribution.logits))
    network.set_training_mode(False)  # as its `predict` does
    keywords = {} if masks is None else {"action_masks": masks}
    tensor, _ = network.obs_to_tensor(observations)
    return network.get_distribution(tensor, **keywords).distribution.logits


def _apply_jax(network: Any, train_state: Any, observations: Observation) -> Any:
    """Run one of an SBX policy's networks on a batch of observations."""
    prepared, _ = network.prepare_obs(observations)
    return train_state.apply_fn(train_state.params, prepared)
