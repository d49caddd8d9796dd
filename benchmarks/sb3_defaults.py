"""Train Stable-Baselines3's PPO with its defaults and with a few changes, and print the table of docs/results.md.

With the defaults, each seed takes about a quarter of an hour on each id.
"""

from collections.abc import Callable

import gymnasium as gym
import torch
from stable_baselines3 import PPO

from rodeo_env import evaluate
from rodeo_env.sb3 import RodeoVecEnv

from baselines import format_gaps
from timing import print_row

BUDGETS = (100_000, 1_000_000)
SEEDS = range(3)

SetUp = Callable[[str, int], tuple[PPO, gym.Env]]  # from an id and a seed, a model and the env to score it on


def defaults(env_id: str, seed: int) -> tuple[PPO, gym.Env]:
    """Set PPO up as a newcomer would."""
    return PPO("MlpPolicy", gym.make(env_id), seed=seed), gym.make(env_id)


def few_changes(env_id: str, seed: int) -> tuple[PPO, gym.Env]:
    """Set PPO up as docs/environment.md advises."""
    envs = RodeoVecEnv(env_id, num_envs=128, observation="features", random_start=True, max_episode_steps=50)
    network = {"activation_fn": torch.nn.ReLU, "net_arch": [128, 128]}
    model = PPO(
        "MlpPolicy",
        envs,
        n_steps=2,
        batch_size=256,
        gae_lambda=0,
        learning_rate=0.001,
        ent_coef=0.1,
        policy_kwargs=network,
        seed=seed,
    )
    return model, gym.make(env_id, observation="features")


def gaps_of_run(set_up: SetUp, env_id: str, seed: int) -> list[float]:
    """Return one run's gap at each budget. No setting decays, so a shorter run is the start of a longer one."""
    model, env = set_up(env_id, seed)
    gaps = []
    for budget in BUDGETS:
        model.learn(budget - model.num_timesteps, reset_num_timesteps=False)
        gaps.append(evaluate(env, model).gap)
    return gaps


def main() -> None:
    """Train each row's seeds, and print the row."""
    torch.set_num_threads(1)
    rows = [
        ("Rodeo-v0", "the defaults", defaults),
        ("RodeoSmall-v0", "the defaults", defaults),
        ("Rodeo-v0", "a few changes", few_changes),
    ]
    for env_id, name, set_up in rows:
        runs = [gaps_of_run(set_up, env_id, seed) for seed in SEEDS]
        cells = [format_gaps(list(gaps)) for gaps in zip(*runs, strict=True)]
        print_row(f"`{env_id}`", name, *cells)


if __name__ == "__main__":
    main()
