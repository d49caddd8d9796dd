"""Measure how far DQN's Q-values are above what its own greedy policy earns, as it trains."""

import gymnasium as gym
import torch
import tyro
from stable_baselines3 import DQN

from rodeo_env.sb3 import ExactGapCallback, RodeoVecEnv


def main(steps: int = 256_000, points: int = 8, seed: int = 0) -> None:
    """Train DQN on the small corral, and diagnose it along the way.

    Args:
        steps: The budget in env steps.
        points: How many times it is diagnosed.
        seed: For the network and the episodes.
    """
    torch.set_num_threads(1)
    train_envs = RodeoVecEnv("RodeoSmall-v0", 64, observation="features", random_start=True, max_episode_steps=50)
    eval_env = gym.make("RodeoSmall-v0", observation="features", random_start=True)
    model = DQN(
        "MlpPolicy",
        train_envs,
        learning_rate=lambda progress_remaining: 2e-3 * progress_remaining,
        buffer_size=100_000,
        learning_starts=2000,
        batch_size=256,
        gamma=0.95,
        train_freq=1,
        target_update_interval=4096,
        exploration_fraction=0.5,
        exploration_final_eps=0.1,
        seed=seed,
    )
    callback = ExactGapCallback(eval_env, every=max(1, steps // points), diagnose=True)
    model.learn(steps, callback)
    print("    steps  overestimation  critic error  distance from Q*  best moves      gap")
    for point in callback.history:
        print(
            "{steps:>9,} {overestimation:>+15.2f} {critic_error:>13.2f} {q_star_error:>17.2f} "
            "{best_move_share:>11.1%} {gap:>8.1%}".format(**point)
        )


if __name__ == "__main__":
    tyro.cli(main)
