"""What every agent offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from rodeo_env.adapters import WrappedEnv
from rodeo_env.core import Game
from rodeo_env.envs import Grid, Observer, corral_in
from rodeo_env.utils import InputError, whole_number

LEVELS_KEPT = 1024


class Agent(ABC):
    """BoundPolicy from an env, whose observations it then reads, or from a `Game`, with `"cells"` observations."""

    kind: ClassVar[str]
    needs_one_game: ClassVar[bool] = False

    def __init__(self, env: Any, *, seed: int | None = None) -> None:
        stack = WrappedEnv(env)
        if stack.setup.level_set and self.needs_one_game:
            raise InputError(
                "this agent needs one game, not a set of levels; LevelsPPOAgent and PlannerAgent train on a set"
            )
        # On a set of levels, it reads the corral off each observation.
        self.follows_levels = stack.setup.level_set is not None
        self.observer: Observer = stack.setup.observer
        self.time_limit = stack.limit
        self.game = self.observer.game
        self._by_level: dict[tuple[Any, bytes], Agent] = {}
        fresh = int(np.random.default_rng().integers(2**32))
        self.seed = fresh if seed is None else whole_number("seed", seed, 0, 2**32 - 1)
        self._sampler = np.random.default_rng(self.seed)

    def observer_for(self, game: Game) -> Observer:
        """How the agent is shown the positions of a game.

        Raises:
            ValueError: It was made for another game.
        """
        if game == self.game:
            return self.observer
        if self.follows_levels:
            Game(game.corral, **self.game.options).require_same(game)
            return Grid(game)
        self.game.require_same(game)
        return self.observer

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The action for one observation or a batch, with Stable-Baselines3's signature.

        `state`, `episode_start` and `action_masks` are not needed, and are ignored.

        Returns:
            The action or the actions, and None.

        Raises:
            ValueError: An observation is no position of the agent's game.
        """
        probabilities = self.action_probabilities(observation, deterministic)
        if np.count_nonzero(probabilities) * self.game.n_actions > probabilities.size:
            probabilities = self._sampler.multinomial(1, probabilities)
        return probabilities.argmax(axis=-1), None

    def action_probabilities(self, observation: Any, deterministic: bool = False) -> np.ndarray:
        """What `predict` draws from.

        Args:
            observation: One, or a batch.
            deterministic: Give all the probability to the greedy action.

        Returns:
            The probability of each action, with a row for each observation of a batch.

        Raises:
            ValueError: An observation is no position of the agent's game.
        """
        agent = self
        if self.follows_levels and np.size(observation) and np.ndim(observation) in (3, 4):
            grids = np.reshape(observation, (-1, *np.shape(observation)[-3:]))
            if (grids[:, :2] != grids[0, :2]).any():
                return np.array([self.action_probabilities(grid, deterministic) for grid in grids])
            agent = self._for_level(grids[0])
        bulls, robots, single = agent.observer.read(observation)
        probabilities = agent._probabilities(bulls, robots, deterministic)
        return probabilities[0] if single else probabilities

    @abstractmethod
    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        """The probability of each action, for arrays of the cell numbers of the agent's own game."""

    def _for_level(self, grid: np.ndarray) -> "Agent":
        key = grid.shape, (grid[:2] > 0).tobytes()
        if key not in self._by_level:
            if len(self._by_level) >= LEVELS_KEPT:
                self._by_level.clear()
            agent = self._by_level[key] = self._like(Game(corral_in(grid), **self.game.options))
            agent.observer = Grid(agent.game)
        return self._by_level[key]

    def _like(self, game: Game) -> "Agent":
        return type(self)(game)
