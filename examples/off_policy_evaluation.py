"""Estimate one policy's value from another's Minari dataset in three ways, each beside the exact value."""

import os
import tempfile

import gymnasium as gym
import numpy as np
import tyro
from minari import EpisodeData

import rodeo_env

DISCOUNT = 0.95
SWEEPS = 300  # of fitted Q evaluation
ESTIMATORS = ("importance sampling", "weighted importance sampling", "fitted Q evaluation")


def importance_sampling(episodes: list[EpisodeData], target: np.ndarray) -> tuple[float, float]:
    """Return the ordinary and the weighted importance-sampling estimate of the target policy's value."""
    ratios = []
    returns = []
    for episode in episodes:
        rounds = np.arange(len(episode))
        # Action t was drawn from row t.
        behaviour_probabilities = episode.infos["action_probabilities"][rounds, episode.actions]
        target_probabilities = target[episode.observations[:-1], episode.actions]
        ratios.append(np.prod(target_probabilities / behaviour_probabilities))
        returns.append(DISCOUNT**rounds @ episode.rewards)
    ordinary = np.dot(ratios, returns) / len(episodes)
    weighted = np.average(returns, weights=ratios)
    return ordinary, weighted


def fitted_q(episodes: list[EpisodeData], target: np.ndarray) -> float:
    """Estimate the target policy's value by fitted Q evaluation, with a table for Q, so that each fit is a mean."""
    states = np.concatenate([episode.observations[:-1] for episode in episodes])
    actions = np.concatenate([episode.actions for episode in episodes])
    rewards = np.concatenate([episode.rewards for episode in episodes])
    next_states = np.concatenate([episode.observations[1:] for episode in episodes])
    terminated = np.concatenate([episode.terminations for episode in episodes])
    pairs = np.ravel_multi_index((states, actions), target.shape)
    counts = np.bincount(pairs, minlength=target.size)

    # Actions that the data lacks in a state are left out of the policy there.
    policy = target * (counts > 0).reshape(target.shape)
    policy /= np.maximum(policy.sum(axis=1, keepdims=True), 1e-12)

    v = np.zeros(len(target))
    for _ in range(SWEEPS):
        backups = rewards + DISCOUNT * v[next_states] * ~terminated
        q = np.bincount(pairs, backups, target.size) / np.maximum(counts, 1)
        v = (policy * q.reshape(target.shape)).sum(axis=1)
    start_states = [episode.observations[0] for episode in episodes]
    return v[start_states].mean()


def epsilon_greedy(best_actions: np.ndarray, n_actions: int, epsilon: float) -> np.ndarray:
    """Return the probability of each action in each state, for the best action but for a chance of a random one."""
    greedy = np.eye(n_actions)[best_actions]
    return (1 - epsilon) * greedy + epsilon / n_actions


def main(episodes: int = 500, datasets: int = 10, behaviour_epsilon: float = 0.4, target_epsilon: float = 0.1) -> None:
    """Both policies play the best move on the small corral, but for a chance of a random one.

    Args:
        episodes: The size of each dataset.
        datasets: How many are recorded. Each gives one estimate of each kind.
        behaviour_epsilon: That chance for the policy that is recorded.
        target_epsilon: That chance for the policy whose value is wanted.
    """
    env = gym.make("RodeoSmall-v0", observation="index")
    best_actions = rodeo_env.solve(env).policy
    behaviour = epsilon_greedy(best_actions, env.action_space.n, behaviour_epsilon)
    target = epsilon_greedy(best_actions, env.action_space.n, target_epsilon)
    target_value = rodeo_env.ground_truth(env, target, DISCOUNT).expected_return
    behaviour_value = rodeo_env.ground_truth(env, behaviour, DISCOUNT).expected_return

    estimates = []  # a row for each dataset, and a column for each estimator
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder  # so that nothing is left among your own datasets
        for seed in range(datasets):
            data = list(rodeo_env.record_dataset(env, behaviour, f"rodeo/small-v{seed}", episodes, seed))
            ordinary, weighted = importance_sampling(data, target)
            estimates.append([ordinary, weighted, fitted_q(data, target)])

    print(
        f"The recorded policy is worth {behaviour_value:.3f}. "
        f"The target, from {datasets} datasets of {episodes:,} episodes:"
    )
    print("estimator                       exact     mean   lowest  highest  RMS error")
    for name, values in zip(ESTIMATORS, np.transpose(estimates), strict=True):
        rms_error = np.sqrt(np.mean((values - target_value) ** 2))
        print(
            f"{name:<28} {target_value:>8.3f} {values.mean():>8.3f} {values.min():>8.3f} {values.max():>8.3f} "
            f"{rms_error:>10.3f}"
        )


if __name__ == "__main__":
    tyro.cli(main)
