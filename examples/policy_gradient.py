"""The exact policy gradient of a plain PyTorch network, and how many sampled steps it takes to point the same way."""

import gymnasium as gym
import numpy as np
import torch
import tyro
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import rodeo_env

DISCOUNT, SAME_WAY, NUDGE = 0.95, 0.9, 1e-4


def sampled_weights(truth: rodeo_env.GroundTruth, episodes: int, seed: int) -> tuple[int, np.ndarray]:
    """The steps played, and two estimates of the weight of each log-probability: from returns, and exact advantages."""
    envs = gym.make_vec("RodeoSmall-v0", episodes, observation="index", random_start=True, autoreset_mode="Disabled")
    rng, below = np.random.default_rng([seed, episodes]), truth.policy.cumsum(axis=1)[:, :-1]
    states, playing, rounds = envs.reset(seed=int(rng.integers(2**31)))[0], np.ones(episodes, bool), []
    while playing.any():
        actions = (below[states] < rng.random((episodes, 1))).sum(axis=1)
        onward, rewards, terminated, truncated, _ = envs.step(actions)
        rounds.append((np.flatnonzero(playing), states[playing], actions[playing], rewards[playing]))
        states, playing = onward, playing & ~terminated & ~truncated

    weights, returns = np.zeros((2, *truth.policy.shape)), np.zeros(episodes)
    for t, (who, states, actions, rewards) in reversed(list(enumerate(rounds))):
        returns[who] = rewards + DISCOUNT * returns[who]
        signals = returns[who] - returns[who].mean(), truth.advantages[states, actions]
        for table, signal in zip(weights, signals, strict=True):
            np.add.at(table, (states, actions), DISCOUNT**t * signal / episodes)
    return sum(len(who) for who, *_ in rounds), weights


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
        torch.nn.Linear(env.observation_space.shape[0], 64), torch.nn.Tanh(), torch.nn.Linear(64, env.action_space.n)
    ).double()

    def policy(observations: np.ndarray) -> torch.Tensor:
        return network(torch.from_numpy(observations).double()).softmax(-1)

    truth = rodeo_env.ground_truth(env, policy, discount=DISCOUNT)
    observations = truth.observations(np.arange(len(truth.v)))

    def gradient(weights: np.ndarray) -> torch.Tensor:
        objective = (torch.from_numpy(weights) * policy(observations).log()).sum()
        return parameters_to_vector(torch.autograd.grad(objective, list(network.parameters())))

    exact = gradient(truth.visits[:, None] * truth.policy * truth.advantages)  # the policy gradient theorem

    origin, returns = parameters_to_vector(network.parameters()).detach(), []
    for nudge in (NUDGE, -NUDGE, 0):
        vector_to_parameters(origin + nudge * exact / exact.norm(), network.parameters())
        returns.append(rodeo_env.ground_truth(env, policy, discount=DISCOUNT).expected_return)
    slope = (returns[0] - returns[1]) / (2 * NUDGE)
    print(f"The exact gradient has length {exact.norm():.6f}, and finite differences along it give {slope:.6f}.")

    print("episodes       steps  REINFORCE  exact advantages")
    episodes, enough = 16, {}
    while episodes <= most_episodes:
        batches = (sampled_weights(truth, episodes, seed) for seed in range(repeats))
        rows = [[steps, *(torch.cosine_similarity(gradient(w), exact, 0).item() for w in ws)] for steps, ws in batches]
        steps, *cosines = np.median(rows, axis=0)
        print(f"{episodes:>8,} {steps:>11,.0f} {cosines[0]:>10.3f} {cosines[1]:>17.3f}")
        for name, cosine in zip(("REINFORCE", "exact advantages"), cosines, strict=True):
            if cosine >= SAME_WAY:
                enough.setdefault(name, steps)
        episodes *= 4
    for name, steps in enough.items():
        print(f"With {name}, the first batch to reach a cosine of {SAME_WAY} has {steps:,.0f} steps.")


if __name__ == "__main__":
    tyro.cli(main)
