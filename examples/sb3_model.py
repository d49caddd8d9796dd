"""Train your own Stable-Baselines3 model, with its exact gap logged as it learns."""

import gymnasium as gym
import torch
import tyro
from stable_baselines3 import PPO

import rodeo_env
from rodeo_env.sb3 import ExactGapCallback, RodeoVecEnv


def main(steps: int = 500_000, tensorboard: str | None = None) -> None:
    """Train PPO on the small corral.

    Args:
        steps: The budget in env steps.
        tensorboard: A folder to log to. Needs the tensorboard package.
    """
    torch.set_num_threads(1)
    train_envs = RodeoVecEnv("RodeoSmall-v0", 128, observation="features", random_start=True, max_episode_steps=50)
    eval_env = gym.make("RodeoSmall-v0", observation="features")  # from the corral's own start
    model = PPO(
        "MlpPolicy",
        train_envs,
        n_steps=16,
        batch_size=256,
        n_epochs=4,
        learning_rate=2e-3,
        gamma=0.95,
        gae_lambda=0.5,
        ent_coef=0.05,
        seed=0,
        tensorboard_log=tensorboard,
    )
    callback = ExactGapCallback(eval_env, every=max(1, steps // 5))
    model.learn(steps, callback)
    for point in callback.history:
        print(f"{point['steps']:>9,} steps: gap {point['gap']:.1%}")
    print(rodeo_env.evaluate(eval_env, model))


if __name__ == "__main__":
    tyro.cli(main)
