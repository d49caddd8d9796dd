"""Estimate one policy's value from another's Minari dataset in three ways, each beside the exact value."""

import os
import tempfile

import gymnasium as gym
import numpy as np
import tyro
from minari import EpisodeData

import rodeo_env

DISCOUNT, SWEEPS = 0.95, 300


def importance_sampling(episodes: list[EpisodeData], target: np.ndarray) -> tuple[float, float]:
    """The ordinary estimate, and the weighted one."""
    ratios, returns = [], []
    for episode in episodes:
        rounds, actions = np.arange(len(episode)), episode.actions
        behaviour = episode.infos["action_probabilities"][rounds, actions]  # action t was drawn from row t
        ratios.append(np.prod(target[episode.observations[:-1], actions] / behaviour))
        returns.append(DISCOUNT**rounds @ episode.rewards)
    return np.dot(ratios, returns) / len(episodes), np.average(returns, weights=ratios)


def fitted_q(episodes: list[EpisodeData], target: np.ndarray) -> float:
    """With a table for Q, so that each fit is a mean. Actions that the data lacks in a state are left out there."""
    columns = [(e.observations[:-1], e.actions, e.rewards, e.observations[1:], e.terminations) for e in episodes]
    states, actions, rewards, onward, ended = map(np.concatenate, zip(*columns, strict=True))
    pairs = np.ravel_multi_index((states, actions), target.shape)
    counts = np.bincount(pairs, minlength=target.size)
    known = target * (counts > 0).reshape(target.shape)
    known /= np.maximum(known.sum(axis=1, keepdims=True), 1e-12)
    v = np.zeros(len(target))
    for _ in range(SWEEPS):
        q = np.bincount(pairs, rewards + DISCOUNT * v[onward] * ~ended, target.size) / np.maximum(counts, 1)
        v = (known * q.reshape(target.shape)).sum(axis=1)
    return v[[episode.observations[0] for episode in episodes]].mean()


def main(episodes: int = 500, datasets: int = 10, behaviour_epsilon: float = 0.4, target_epsilon: float = 0.1) -> None:
    """Both policies play the best move on the small corral, but for a chance of a random one.

    Args:
        episodes: The size of each dataset.
        datasets: How many are recorded. Each gives one estimate of each kind.
        behaviour_epsilon: That chance for the policy that is recorded.
        target_epsilon: That chance for the policy whose value is wanted.
    """
    env = gym.make("RodeoSmall-v0", observation="index")
    best = np.eye(env.action_space.n)[rodeo_env.solve(env).policy]
    behaviour, target = ((1 - each) * best + each / env.action_space.n for each in (behaviour_epsilon, target_epsilon))
    exact, recorded = (rodeo_env.ground_truth(env, each, DISCOUNT).expected_return for each in (target, behaviour))

    estimates = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder  # so that nothing is left among your own datasets
        for seed in range(datasets):
            data = list(rodeo_env.record_dataset(env, behaviour, f"rodeo/small-v{seed}", episodes, seed))
            estimates.append([*importance_sampling(data, target), fitted_q(data, target)])

    print(
        f"The recorded policy is worth {recorded:.3f}. The target, from {datasets} datasets of {episodes:,} episodes:"
    )
    print("estimator                       exact     mean   lowest  highest  RMS error")
    names = "importance sampling", "weighted importance sampling", "fitted Q evaluation"
    for name, found in zip(names, np.transpose(estimates), strict=True):
        figures = exact, found.mean(), found.min(), found.max()
        print(f"{name:<28}", *(f"{each:>8.3f}" for each in figures), f"{np.sqrt(np.mean((found - exact) ** 2)):>10.3f}")


if __name__ == "__main__":
    tyro.cli(main)
