"""The learners' hyperparameters. Each class is the keywords, the command-line options and the saved config.

A setting that is None is filled in by `for_game`, from the game's size and never from its name. The rule is anchored on
the classic corral, where the settings were first tuned.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rodeo_env.utils import InputError, number_between, whole_number

if TYPE_CHECKING:
    from rodeo_env.core import Game

__all__ = ["DQNSettings", "LevelsPPOSettings", "MaskablePPOSettings", "PPOSettings", "QLearningSettings"]

# Settings that are not listed are whole numbers from 1.
RANGES = {
    "random_starts": (0, 1),
    "gamma": (0, 1),
    "epsilon": (0, 1),
    "final_epsilon": (0, 1),
    "patience": (1e-3, 1e9),
    "learning_rate": (0, 1),
    "reward_scale": (1e-9, 1e9),
    "max_grad_norm": (1e-9, 1e9),
    "gae_lambda": (0, 1),
    "clip_range": (1e-9, 1e9),
    "entropy": (0, 1e9),
    "value_weight": (0, 1e9),
    "episode_share": (1e-9, 1e9),
    "crush_cost": (0, 1e9),
    "model_share": (0, 0.9),
}
RAREST_RANDOM_START = 0.01
CLASSIC_CELLS = 162


def _scale(game: "Game") -> float:
    """About how many times as wide as the classic corral this one is."""
    return math.sqrt(game.n_cells / CLASSIC_CELLS)


@dataclass(frozen=True)
class Settings:
    BUDGET: ClassVar[int]  # on the classic corral

    steps: int | None = None
    """The budget in env steps. By default by size: on the classic 300 million for Q-learning, 3 million otherwise."""
    random_starts: float = 0.8
    """The share of training episodes that start anywhere, not at the corral's own start."""
    episode_steps: int | None = None
    """Cut training episodes off here, with bootstrapping. By default, the env's time limit."""

    def for_game(self, game: "Game") -> Self:
        """These settings, with those that are None filled in."""
        return replace(self, **{name: value for name, value in self._rule(game).items() if getattr(self, name) is None})

    def _rule(self, game: "Game") -> dict[str, Any]:
        raise NotImplementedError

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is not None or field.default is not None:
                value = (
                    number_between(name, value, *RANGES[name])
                    if name in RANGES
                    else whole_number(name, value, 1, 2**60)
                )
            object.__setattr__(self, name, value)
        if 0 < self.random_starts < RAREST_RANDOM_START:
            raise InputError(f"random_starts must be 0 or from {RAREST_RANDOM_START} to 1")


@dataclass(frozen=True)
class QLearningSettings(Settings):
    """Tabular Q-learning."""

    BUDGET = 300_000_000

    epsilon: float = 0.2
    """The chance of a random move."""
    patience: float | None = None
    """The step size is patience / (patience + earlier visits). By default 10, and more where steps are plentiful."""
    gamma: float = 1.0
    """The discount."""

    def _rule(self, game: "Game") -> dict[str, Any]:
        entries = game.n_states * game.n_actions
        steps = max(min(self.BUDGET, 3000 * entries), 400 * entries)
        return {"steps": steps, "patience": max(10.0, steps / entries / 150)}


@dataclass(frozen=True)
class NetworkSettings(Settings):
    BUDGET = 3_000_000

    episode_steps: int | None = None
    """Cut training episodes off here, with bootstrapping. By default, episode_share of the env's time limit."""
    episode_share: float | None = None
    """Without episode_steps, the share of the limit at which they are cut off. By default 0.25, or more by size."""
    envs: int = 256
    """Episodes played side by side."""
    rollout_steps: int = 16
    """Steps of each env between updates."""
    batch_size: int = 512
    """Samples for each gradient step."""
    learning_rate: float = 3e-3
    """Adam's step size at first. It falls linearly to zero."""
    gamma: float = 0.995
    """The discount."""
    reward_scale: float = 0.05
    """Rewards are multiplied by this, to keep values near 1."""
    width: int = 128
    """Units in each hidden layer."""
    layers: int = 2
    """Hidden layers."""
    max_grad_norm: float = 0.5
    """Gradients are clipped to this length."""

    def _rule(self, game: "Game") -> dict[str, Any]:
        return {"steps": round(self.BUDGET * min(1, _scale(game))), "episode_share": 0.25 * max(1, _scale(game))}


@dataclass(frozen=True)
class PPOSettings(NetworkSettings):
    """Stable-Baselines3's PPO."""

    epochs: int = 3
    """Passes over each rollout."""
    gae_lambda: float = 0.0
    """Zero, because the bull's luck swamps an advantage that is summed over many rounds."""
    clip_range: float = 0.2
    """PPO's bound on the change in an action's probability."""
    entropy: float | None = None
    """The entropy bonus at first; it falls to zero. By default 0.25, and more on a wider corral than the classic."""
    crush_cost: float = 5.0
    """A crush is learned as this many rounds lost from the position before it. With 0, as the env's own reward."""
    value_weight: float = 0.5
    """The weight of the value loss."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size < 2 or self.envs * self.rollout_steps % self.batch_size == 1:
            raise InputError("batch_size must leave no batch of one sample in a rollout of envs × rollout_steps")

    def _rule(self, game: "Game") -> dict[str, Any]:
        return super()._rule(game) | {"entropy": 0.25 * max(1, _scale(game))}


@dataclass(frozen=True)
class MaskablePPOSettings(PPOSettings):
    """PPO that never picks a blocked action."""


@dataclass(frozen=True)
class LevelsPPOSettings(PPOSettings):
    """Masked PPO for corrals that it never saw, trained on a set of levels."""

    BUDGET = 1_000_000

    steps: int | None = None
    """The budget in env steps. By default a million."""
    random_starts: float = 0.0
    """Always 0, since each level starts at its own B and C."""
    episode_steps: int | None = 100
    """Cut training episodes off here, with bootstrapping."""
    model_share: float = 0.2
    """This share of the budget goes on watching the bull, to plan with. With 0 the network has no plan to go by."""
    width: int = 32
    """Units in each hidden layer."""
    layers: int = 2
    """Hidden layers."""
    epochs: int = 1
    """Passes over each rollout."""
    gae_lambda: float = 0.7
    """How far ahead an advantage looks."""
    entropy: float | None = 0.1
    """The entropy bonus at first; it falls to zero."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.random_starts:
            raise InputError("random_starts must be 0 on a set of levels, whose starts vary already")

    def _rule(self, game: "Game") -> dict[str, Any]:
        return super()._rule(game) | {"steps": self.BUDGET}


@dataclass(frozen=True)
class DQNSettings(NetworkSettings):
    """Stable-Baselines3's DQN."""

    envs: int = 64
    """Episodes played side by side."""
    rollout_steps: int = 4
    """Steps of each env between updates."""
    learning_rate: float = 2e-3
    """Adam's step size at first. It falls linearly to zero."""
    max_grad_norm: float = 10.0
    """Gradients are clipped to this length."""
    gradient_steps: int = 2
    """Gradient steps in each update."""
    buffer_size: int = 200_000
    """Steps kept for replay."""
    warm_up: int = 10_000
    """Random steps before the first update."""
    target_interval: int = 8192
    """Steps between copies to the target network."""
    epsilon: float = 0.5
    """The chance of a random move at first. It falls linearly to final_epsilon."""
    final_epsilon: float = 0.05
    """The chance of a random move at the end."""
