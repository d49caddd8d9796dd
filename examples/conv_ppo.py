"""Plain PPO with a small convolutional network on the `"grid"`: the floor for a study of unseen corrals.

It is told nothing about the game, and has no features of ours. docs/results.md has its result:

    rodeo compare --suite unseen --agents examples/conv_ppo.py --steps 200000 --seeds 3 --baselines
"""

from collections.abc import Callable
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from rodeo_env.sb3 import CNN_ARGUMENTS, RodeoVecEnv


def policy(make_env: Callable[..., Any], seed: int) -> PPO:
    """Build an untrained PPO model on 32 envs, for Rodeo to train."""
    envs = RodeoVecEnv(make_env(num_envs=32))
    normalised_envs = VecNormalize(envs, norm_obs=False)  # it scales only the rewards
    return PPO(
        "CnnPolicy",
        normalised_envs,
        n_steps=32,
        batch_size=256,
        n_epochs=2,
        ent_coef=0.05,
        policy_kwargs=CNN_ARGUMENTS,
        seed=seed,
    )
