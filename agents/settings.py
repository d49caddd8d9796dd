"""The learners' hyperparameters. Each class is the keywords, the command-line options and the saved config.

A setting that is None is filled in by `for_game`, from the game's size and the budget, and never from the game's name.
`_defaults` gives its value at the default budget, and `SMALL` at 100,000 steps. Between the two it is interpolated.
"""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rodeo_env.utils import InputError, flag, number_between, whole_number

if TYPE_CHECKING:
    from rodeo_env.core import Game

__all__ = [
    "DQNSettings",
    "LevelsPPOSettings",
    "MaskablePPOSettings",
    "PPOSettings",
    "PlannerSettings",
    "QLearningSettings",
]

# The bounds of the real-valued settings. The other numbers are whole ones from 1.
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
    "initial_rounds": (0, 1e9),
}
RAREST_RANDOM_START = 0.01  # the least `random_starts` other than 0
CLASSIC_CELLS = 162
SMALL_BUDGET = 100_000
FIRST_REVISION = 1
PLENTY_PER_ENTRY = 100  # with this many steps for each entry of a Q-table, there is time to try everything


def _relative_width(game: "Game") -> float:
    """Return about how many times as wide as the classic corral this game's is."""
    return math.sqrt(game.n_cells / CLASSIC_CELLS)


def _nearest_by_ratio(value: float, candidates: list[float]) -> float:
    return min(candidates, key=lambda candidate: abs(math.log(candidate / value)))


@dataclass(frozen=True)
class Settings:
    """The settings that every learner has."""

    BUDGET: ClassVar[int]  # the default number of steps on the classic corral
    REVISION: ClassVar[int] = FIRST_REVISION  # raised when the same settings and seed come to give another result
    SMALL: ClassVar[dict[str, float]] = {}  # the defaults that are different at `SMALL_BUDGET`

    steps: int | None = None
    """The training budget in env steps. By default it depends on the corral's size: on the classic corral, 300 million
    for Q-learning and 3 million for PPO and DQN."""
    follow_budget: bool = True
    """Adapt the other settings' defaults to a small budget. When this is off, they are those of the default budget."""
    random_starts: float | None = None
    """The share of training episodes that start from a random position instead of the corral's start. By default 0.4
    for Q-learning and 0.8 for a network; on a small budget, less for Q-learning and DQN."""
    episode_steps: int | None = None
    """Truncate training episodes after this many steps, with bootstrapping. By default, the env's time limit."""

    def for_game(self, game: "Game") -> Self:
        """Return a copy in which each setting that is None has its default for this game and budget.

        `episode_steps` may stay None. The copy's `follow_budget` is always True, since its defaults are now chosen.
        """
        defaults = self._defaults(game)
        if self.follow_budget and self.steps and self.steps < defaults["steps"]:
            defaults |= self._defaults_for_budget(game, self.steps, defaults)
        missing = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return replace(self, follow_budget=True, **missing)

    def in_effect(self) -> dict[str, Any]:
        """Return the settings on which a run depends, by name. Call it on the result of `for_game`."""
        return {name: value for name, value in asdict(self).items() if name != "follow_budget"}

    @property
    def plans(self) -> bool:
        """Whether the agent plans with a learned model of the game, and so is not model-free."""
        return False

    def _defaults(self, game: "Game") -> dict[str, Any]:
        """Return the defaults for this game at the default budget."""
        return {"random_starts": 0.8}

    def _defaults_for_budget(self, game: "Game", steps: int, usual: dict[str, Any]) -> dict[str, Any]:
        """Return the defaults that differ from the `usual` ones at a smaller budget of `steps`.

        Each goes from its value in `SMALL` to its usual one as the budget does, on logarithmic scales.
        """
        share = 0.0  # how far the budget is on the way from the small one to the usual one
        if steps > SMALL_BUDGET:
            share = math.log(steps / SMALL_BUDGET) / math.log(usual["steps"] / SMALL_BUDGET)
        powers_of_two = [2**power for power in range(20)]
        defaults = {}
        for name, small in self.SMALL.items():
            value = small ** (1 - share) * usual[name] ** share
            if name in RANGES:
                defaults[name] = float(f"{value:.3g}")
            else:  # a whole number
                defaults[name] = _nearest_by_ratio(value, [small, usual[name], *powers_of_two])
        return defaults

    def __post_init__(self) -> None:
        for field in fields(self):
            name = field.name
            value = getattr(self, name)
            if value is None and field.default is None:
                continue
            if isinstance(field.default, bool):
                value = flag(name, value)
            elif name in RANGES:
                value = number_between(name, value, *RANGES[name])
            else:
                value = whole_number(name, value, 1, 2**60)
            object.__setattr__(self, name, value)
        if self.random_starts and self.random_starts < RAREST_RANDOM_START:
            raise InputError(f"random_starts must be 0 or from {RAREST_RANDOM_START} to 1")


@dataclass(frozen=True)
class QLearningSettings(Settings):
    """Tabular Q-learning."""

    BUDGET = 300_000_000

    epsilon: float | None = None
    """The chance of a random move. By default 0.3, or 0.2 on a small budget."""
    patience: float | None = None
    """The step size is patience / (patience + earlier visits). By default 10, or more if the default budget is large
    for the table's size."""
    gamma: float = 1.0
    """The discount factor."""
    initial_rounds: float | None = None
    """Every Q-value starts at minus this number. By default 30; on a small budget, 40 or more. From 0, the learner
    tries every action in every state before it plays well."""

    def _defaults_for_budget(self, game: "Game", steps: int, usual: dict[str, Any]) -> dict[str, Any]:
        """Explore less if steps are too few to try everything, so that it keeps to what it has seen to work."""
        if steps >= PLENTY_PER_ENTRY * game.n_states * game.n_actions:
            return {}
        return {"initial_rounds": 40.0 * max(1, _relative_width(game)), "random_starts": 0.3, "epsilon": 0.2}

    def _defaults(self, game: "Game") -> dict[str, Any]:
        entries = game.n_states * game.n_actions
        steps = max(min(self.BUDGET, 3000 * entries), 400 * entries)
        return {
            "steps": steps,
            "random_starts": 0.4,
            "epsilon": 0.3,
            "patience": max(10.0, steps / entries / 150),
            "initial_rounds": 30.0,
        }


@dataclass(frozen=True)
class PlannerSettings(Settings):
    """An agent that learns a model of the bull's moves by counting them, and plans with it."""

    BUDGET = 100_000
    REVISION = 2

    steps: int | None = None
    """The training budget in env steps. By default 100 thousand."""
    random_starts: float | None = 1.0
    """The share of training episodes that start from a random position. On a set of levels, all use the level's
    start."""
    episode_steps: int | None = 25
    """Truncate training episodes after this many steps. Short episodes visit more varied positions."""
    envs: int | None = None
    """The number of parallel envs. By default one for every 1250 steps of the budget, and at most 800."""

    @property
    def plans(self) -> bool:
        """Whether the agent plans with a learned model, which this one always does."""
        return True

    def _defaults(self, game: "Game") -> dict[str, Any]:
        budget = self.steps or self.BUDGET
        envs = max(budget // 1250, 1)
        return {"steps": self.BUDGET, "envs": min(envs, 800)}


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """The settings that every learner with a neural network has."""

    BUDGET = 3_000_000

    episode_steps: int | None = None
    """Truncate training episodes after this many steps, with bootstrapping. By default, episode_share times the env's
    time limit."""
    episode_share: float | None = None
    """The share of the time limit after which training episodes are truncated, unless episode_steps is set. By default
    0.25, and more on a corral larger than the classic one."""
    envs: int | None = None
    """The number of parallel envs. By default 256 for PPO and 64 for DQN, and fewer on a small budget."""
    rollout_steps: int | None = None
    """Steps of each env between updates. By default 16 for PPO and 4 for DQN, and fewer on a small budget."""
    batch_size: int | None = None
    """Samples for each gradient step. By default 512, and fewer on a small budget."""
    learning_rate: float | None = None
    """Adam's initial step size, which falls linearly to zero. By default 0.003 for PPO; for DQN 0.002, and less on a
    small budget."""
    gamma: float | None = None
    """The discount factor. By default 0.995; on a small budget it may be less."""
    reward_scale: float | None = None
    """Rewards are multiplied by this, to keep values near 1. By default 0.05; on a small budget it may differ."""
    width: int = 128
    """Units in each hidden layer."""
    layers: int = 2
    """Hidden layers."""
    max_grad_norm: float = 0.5
    """Gradients are clipped to this norm."""

    def _defaults(self, game: "Game") -> dict[str, Any]:
        return super()._defaults(game) | {
            "steps": round(self.BUDGET * min(1, _relative_width(game))),
            "episode_share": 0.25 * max(1, _relative_width(game)),
            "envs": 256,
            "rollout_steps": 16,
            "batch_size": 512,
            "learning_rate": 3e-3,
            "gamma": 0.995,
            "reward_scale": 0.05,
        }

    def _defaults_for_budget(self, game: "Game", steps: int, usual: dict[str, Any]) -> dict[str, Any]:
        """If `envs` is given, also set `rollout_steps` to keep a rollout's number of samples, up to the usual value."""
        defaults = super()._defaults_for_budget(game, steps, usual)
        if self.envs:
            samples = defaults["envs"] * defaults["rollout_steps"]
            rollout_steps = math.ceil(samples / self.envs)
            if rollout_steps * self.envs % 2:  # an odd number of samples could leave a batch of one
                rollout_steps += 1
            defaults["rollout_steps"] = min(rollout_steps, usual["rollout_steps"])
        return defaults


@dataclass(frozen=True)
class PPOSettings(NetworkSettings):
    """Stable-Baselines3's PPO."""

    SMALL: ClassVar[dict[str, float]] = {
        "envs": 128,
        "rollout_steps": 1,
        "batch_size": 128,
        "gamma": 0.985,
        "reward_scale": 0.2,
        "epochs": 6,
        "entropy": 0.4,
        "value_weight": 0.06,
    }

    epochs: int | None = None
    """Passes over each rollout. By default 3, and more on a small budget."""
    gae_lambda: float = 0.0
    """The lambda of generalised advantage estimation. Above 0, the bull's random moves make the advantages noisy."""
    clip_range: float = 0.2
    """PPO's bound on the change in an action's probability."""
    entropy: float | None = None
    """The initial weight of the entropy bonus, which falls to zero. By default 0.25, and more on a large corral or a
    small budget."""
    crush_cost: float = 5.0
    """In training, being crushed counts as losing this many rounds from the position before it. With 0, the env's own
    reward is used."""
    value_weight: float | None = None
    """The weight of the value loss. By default 0.5; on a small budget it may be less."""

    def __post_init__(self) -> None:
        super().__post_init__()
        samples = (self.envs or 0) * (self.rollout_steps or 0)
        if self.batch_size and (self.batch_size < 2 or samples % self.batch_size == 1):
            raise InputError("batch_size must be at least 2, and envs × rollout_steps must not leave a last batch of 1")

    def _defaults(self, game: "Game") -> dict[str, Any]:
        entropy = 0.25 * max(1, _relative_width(game))
        return super()._defaults(game) | {"epochs": 3, "entropy": entropy, "value_weight": 0.5}


@dataclass(frozen=True)
class MaskablePPOSettings(PPOSettings):
    """PPO that never picks a blocked action."""


@dataclass(frozen=True)
class LevelsPPOSettings(PPOSettings):
    """Masked PPO that trains on a set of generated levels, to play corrals that it never saw."""

    BUDGET = 6_000_000
    SMALL: ClassVar[dict[str, float]] = {"envs": 32, "rollout_steps": 8, "batch_size": 128}

    steps: int | None = None
    """The training budget in env steps. By default 6 million."""
    random_starts: float | None = 0.0
    """Must be 0, since each level has its own start."""
    episode_steps: int | None = 100
    """Truncate training episodes after this many steps, with bootstrapping."""
    model_share: float = 0.0
    """The share of the budget spent learning a model of the bull, for planning. With 0 the agent is model-free."""
    width: int = 64
    """Units in each hidden layer."""
    layers: int = 3
    """Hidden layers."""
    epochs: int | None = 1
    """Passes over each rollout."""
    gae_lambda: float = 0.6
    """The lambda of generalised advantage estimation."""
    entropy: float | None = 0.4
    """The initial weight of the entropy bonus, which falls to zero."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.random_starts:
            raise InputError("random_starts must be 0 on a set of levels, whose starts vary already")

    @property
    def plans(self) -> bool:
        """Whether the agent plans with a learned model, which it does if it has a `model_share`."""
        return self.model_share > 0

    def _defaults(self, game: "Game") -> dict[str, Any]:
        return super()._defaults(game) | {"steps": self.BUDGET}


@dataclass(frozen=True)
class DQNSettings(NetworkSettings):
    """Stable-Baselines3's DQN."""

    SMALL: ClassVar[dict[str, float]] = {
        "random_starts": 0.65,
        "envs": 16,
        "rollout_steps": 1,
        "batch_size": 256,
        "learning_rate": 1.2e-3,
        "gamma": 0.99,
        "reward_scale": 0.025,
        "warm_up": 2000,
        "target_interval": 96,
        "epsilon": 0.7,
        "final_epsilon": 0.1,
    }

    max_grad_norm: float = 10.0
    """Gradients are clipped to this norm."""
    gradient_steps: int = 2
    """Gradient steps in each update."""
    buffer_size: int = 200_000
    """Steps kept for replay."""
    warm_up: int | None = None
    """Random steps before the first update. By default 10000, and fewer on a small budget."""
    target_interval: int | None = None
    """Steps between copies to the target network. By default 8192, and fewer on a small budget."""
    epsilon: float | None = None
    """The initial chance of a random move, which falls linearly. By default 0.5, and more on a small budget."""
    final_epsilon: float | None = None
    """The chance of a random move at the end. By default 0.05, and more on a small budget."""

    def _defaults(self, game: "Game") -> dict[str, Any]:
        return super()._defaults(game) | {
            "envs": 64,
            "rollout_steps": 4,
            "learning_rate": 2e-3,
            "warm_up": 10_000,
            "target_interval": 8192,
            "epsilon": 0.5,
            "final_epsilon": 0.05,
        }
