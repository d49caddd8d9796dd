"""Compute the exact policy gradient of a PyTorch network, and see how many sampled steps point the same way."""

import gymnasium as gym
import numpy as np
import torch
import tyro
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import rodeo_env

DISCOUNT = 0.95
TARGET_COSINE = 0.9  # a sampled gradient this close to the exact one points the same way
NUDGE = 1e-4  # the step of the finite differences


def play(policy: np.ndarray, episodes: int, seed: int) -> list[tuple[np.ndarray, ...]]:
    """Play episodes side by side. Return, for each round, those still running and their states, actions and rewards."""
    envs = gym.make_vec("RodeoSmall-v0", episodes, observation="index", random_start=True, autoreset_mode="Disabled")
    rng = np.random.default_rng([seed, episodes])
    cumulative = policy.cumsum(axis=1)[:, :-1]
    states, _ = envs.reset(seed=int(rng.integers(2**31)))
    playing = np.ones(episodes, bool)
    rounds = []
    while playing.any():
        actions = (cumulative[states] < rng.random((episodes, 1))).sum(axis=1)
        next_states, rewards, terminated, truncated, _ = envs.step(actions)
        rounds.append((np.flatnonzero(playing), states[playing], actions[playing], rewards[playing]))
        states = next_states
        playing = playing & ~terminated & ~truncated
    return rounds


def sampled_weights(truth: rodeo_env.GroundTruth, episodes: int, seed: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Estimate the weight of each log-probability in the policy gradient, from a batch of episodes.

    Returns:
        The steps played, the weights from the sampled returns (REINFORCE), and those from the exact advantages.
    """
    rounds = play(truth.policy, episodes, seed)
    reinforce_weights = np.zeros(truth.policy.shape)
    advantage_weights = np.zeros(truth.policy.shape)
    returns = np.zeros(episodes)
    steps = 0
    for t in reversed(range(len(rounds))):
        running, states, actions, rewards = rounds[t]
        returns[running] = rewards + DISCOUNT * returns[running]
        centred_returns = returns[running] - returns[running].mean()
        advantages = truth.advantages[states, actions]
        np.add.at(reinforce_weights, (states, actions), DISCOUNT**t * centred_returns / episodes)
        np.add.at(advantage_weights, (states, actions), DISCOUNT**t * advantages / episodes)
        steps += len(running)
    return steps, reinforce_weights, advantage_weights


def main(most_episodes: int = 65_536, repeats: int = 9) -> None:
    """Hold REINFORCE to the exact gradient, for a new network on the small corral.

    Args:
        most_episodes: The largest batch. The batches grow fourfold from 16.
        repeats: How many batches of each size are played. The medians are printed.
    """
    torch.manual_seed(0)
    torch.set_num_threads(1)
    env = gym.make("RodeoSmall-v0", observation="features", random_start=True)
    network = torch.nn.Sequential(
        torch.nn.Linear(env.observation_space.shape[0], 64),
        torch.nn.Tanh(),
        torch.nn.Linear(64, env.action_space.n),
    ).double()

    def policy(observations: np.ndarray) -> torch.Tensor:
        return network(torch.from_numpy(observations).double()).softmax(-1)

    truth = rodeo_env.ground_truth(env, policy, discount=DISCOUNT, batched=True)
    observations = truth.observations(np.arange(len(truth.v)))

    def gradient(weights: np.ndarray) -> torch.Tensor:
        """Return the gradient of the weighted sum of the log-probabilities of every action in every state."""
        objective = (torch.from_numpy(weights) * policy(observations).log()).sum()
        return parameters_to_vector(torch.autograd.grad(objective, list(network.parameters())))

    exact = gradient(truth.visits[:, None] * truth.policy * truth.advantages)  # the policy gradient theorem

    # Check it by finite differences of the exact return.
    origin = parameters_to_vector(network.parameters()).detach()
    returns = []
    for nudge in (NUDGE, -NUDGE):
        vector_to_parameters(origin + nudge * exact / exact.norm(), network.parameters())
        returns.append(rodeo_env.ground_truth(env, policy, discount=DISCOUNT, batched=True).expected_return)
    vector_to_parameters(origin, network.parameters())
    slope = (returns[0] - returns[1]) / (2 * NUDGE)
    print(f"The exact gradient has length {exact.norm():.6f}, and finite differences along it give {slope:.6f}.")

    def cosine_with_exact(weights: np.ndarray) -> float:
        return torch.cosine_similarity(gradient(weights), exact, 0).item()

    print("episodes       steps  REINFORCE  exact advantages")
    steps_needed = {}
    episodes = 16
    while episodes <= most_episodes:
        rows = []
        for seed in range(repeats):
            steps, reinforce_weights, advantage_weights = sampled_weights(truth, episodes, seed)
            rows.append([steps, cosine_with_exact(reinforce_weights), cosine_with_exact(advantage_weights)])
        steps, reinforce_cosine, advantage_cosine = np.median(rows, axis=0)
        print(f"{episodes:>8,} {steps:>11,.0f} {reinforce_cosine:>10.3f} {advantage_cosine:>17.3f}")
        if reinforce_cosine >= TARGET_COSINE:
            steps_needed.setdefault("REINFORCE", steps)
        if advantage_cosine >= TARGET_COSINE:
            steps_needed.setdefault("exact advantages", steps)
        episodes *= 4
    for name, steps in steps_needed.items():
        print(f"With {name}, the first batch to reach a cosine of {TARGET_COSINE} has {steps:,.0f} steps.")


if __name__ == "__main__":
    tyro.cli(main)
