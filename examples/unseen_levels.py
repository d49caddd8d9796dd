"""Does an agent generalise? Train on a set of levels, then score those and unseen ones, exactly."""

import statistics

import gymnasium as gym
import torch
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import rodeo_env

FIRST_UNSEEN = 1_000_000
LIMIT = 200
REACH = 4


class AroundTheBull(BaseFeaturesExtractor):
    """The grid cut to a window round the bull, so that what is learned in one place holds in another."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, 3 * (2 * REACH + 1) ** 2 + 4)

    def forward(self, grids: torch.Tensor) -> torch.Tensor:
        padded = torch.nn.functional.pad(grids, (REACH,) * 4)
        padded[:, 0] = torch.nn.functional.pad(grids[:, 0], (REACH,) * 4, value=1.0)  # beyond the edge is wall
        cells = grids.flatten(2).argmax(2)
        _, pen, bull, robot = torch.stack([cells // grids.shape[3], cells % grids.shape[3]], dim=2).unbind(1)
        windows = padded[:, [0, 1, 3]].unfold(2, 2 * REACH + 1, 1).unfold(3, 2 * REACH + 1, 1)
        window = windows[torch.arange(len(grids)), :, bull[:, 0], bull[:, 1]]
        return torch.cat([window.flatten(1), (pen - bull) / REACH, (robot - bull) / REACH], dim=1)


def train(num_levels: int, steps: int, seed: int) -> PPO:
    def make() -> gym.Env:
        return gym.make("RodeoProcgen-v0", num_levels=num_levels, max_episode_steps=50)

    network = {"features_extractor_class": AroundTheBull, "net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
    return PPO(
        "MlpPolicy", make_vec_env(make, 128, seed), n_steps=32, batch_size=512, n_epochs=3, gamma=0.95,
        learning_rate=lambda left: 2e-3 * max(left, 0), gae_lambda=0.5, ent_coef=0.03, seed=seed, policy_kwargs=network,
    ).learn(steps)  # fmt: skip


def main(levels: tuple[int, ...] = (10, 100, 1000), steps: int = 1_000_000, scored: int = 100, seed: int = 0) -> None:
    """Train PPO once for each size of training set.

    Args:
        levels: The sizes of the training sets.
        steps: The budget of each run, in env steps.
        scored: How many training levels, and how many unseen ones, to score at most.
        seed: The seed of each run.
    """
    torch.set_num_threads(1)
    unseen = gym.make("RodeoProcgen-v0", start_level=FIRST_UNSEEN, num_levels=scored)
    print("| training levels | gap on them | gap on unseen levels | median unseen level | unseen penned |")
    print("|--:|--:|--:|--:|--:|")
    for count in levels:
        model = train(count, steps, seed)
        known = rodeo_env.evaluate(gym.make("RodeoProcgen-v0", num_levels=min(count, scored)), model, limit=LIMIT)
        new = rodeo_env.evaluate(unseen, model, limit=LIMIT)
        median = statistics.median(report.gap for report in new.levels.values())
        print(f"| {count:,} | {known.gap:.1%} | {new.gap:.1%} | {median:.1%} | {new.pen_rate:.1%} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
