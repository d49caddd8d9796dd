"""Plain Stable-Baselines3 as an agent of your own: rodeo compare --agents examples/own_sb3.py:a2c ppo"""

import gymnasium as gym
from stable_baselines3 import A2C, PPO

from rodeo_env.sb3 import RodeoVecEnv

observation = "features"


def a2c(env: gym.Env, seed: int) -> A2C:
    """Build an untrained A2C model on the one env that Rodeo hands it."""
    return A2C("MlpPolicy", env, seed=seed)


def ppo(make_env, seed: int) -> PPO:
    """Build an untrained PPO model on 64 envs with random starts."""
    envs = RodeoVecEnv(make_env(num_envs=64, random_start=True))
    return PPO("MlpPolicy", envs, n_steps=32, batch_size=256, n_epochs=4, learning_rate=2e-3, ent_coef=0.03, seed=seed)
