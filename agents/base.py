"""What every agent offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from rodeo_env.checks import whole_number
from rodeo_env.exact.task import Task, unwrap
from rodeo_env.exact.transitions import one_hot
from rodeo_env.game import Game, is_level_set
from rodeo_env.observations import Grid, Observer, corral_in

LEVELS_KEPT = 1024


class Agent(ABC):
    """Built from an env, whose observations it then reads, or from a `Game`, with `"cells"` observations."""

    kind: ClassVar[str]
    always_samples: ClassVar[bool] = False
    needs_one_game: ClassVar[bool] = False

    def __init__(self, env: Any, *, seed: int | None = None) -> None:
        base, self.time_limit = unwrap(env)
        # On a set of levels, it reads the corral off each observation.
        self.follows_levels = is_level_set(base) and not self.needs_one_game
        self.observer: Observer = base.observer if self.follows_levels else Task.of(env).observer
        self.game = self.observer.game
        self._by_level: dict[bytes, Agent] = {}
        fresh = int(np.random.default_rng().integers(2**32))
        self.seed = fresh if seed is None else whole_number("seed", seed, 0, 2**32 - 1)
        self._sampler = np.random.default_rng(self.seed)

    @abstractmethod
    def act(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """The greedy actions for arrays of cell numbers."""

    def chances(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """The chance of each action when the agent samples."""
        return one_hot(self.game, self.act(bulls, robots))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The action for one observation or a batch, with Stable-Baselines3's signature.

        `action_masks` is not needed: the agent works them out from the position.
        """
        return self._answer(observation, "act" if deterministic else "_sample"), None

    def action_probabilities(self, observation: Any) -> np.ndarray:
        """What `predict` draws from with `deterministic=False`."""
        return self._answer(observation, "chances")

    def _answer(self, observation: Any, question: str) -> Any:
        agent = self
        if self.follows_levels and np.size(observation) and np.shape(observation)[-3:] == self.observer.space.shape:
            grids = np.reshape(observation, (-1, *np.shape(observation)[-3:]))
            if (grids[:, :2] != grids[0, :2]).any():
                return np.array([self._answer(grid, question) for grid in grids])
            agent = self._for_level(grids[0])
        bulls, robots, single = agent.observer.read(observation)
        answers = getattr(agent, question)(bulls, robots)
        return answers[0] if single else answers

    def _for_level(self, grid: np.ndarray) -> "Agent":
        key = (grid[:2] > 0).tobytes()
        if key not in self._by_level:
            if len(self._by_level) >= LEVELS_KEPT:
                self._by_level.clear()
            agent = self._by_level[key] = self._like(Game(corral_in(grid), **self.game.options))
            agent.observer, agent._sampler = Grid(agent.game), self._sampler
        return self._by_level[key]

    def _like(self, game: Game) -> "Agent":
        return type(self)(game)

    def _sample(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return self._sampler.multinomial(1, self.chances(bulls, robots)).argmax(axis=1)
