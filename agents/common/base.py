"""The base class of all agents."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from rodeo_env.adapters import WrappedEnv
from rodeo_env.core import Game
from rodeo_env.envs import Grid, Observer, corral_in
from rodeo_env.utils import InputError, whole_number

MAX_CACHED_LEVELS = 1024


class Agent(ABC):
    """An agent with Stable-Baselines3's `predict`.

    It is built from an env, whose observations it then reads, or from a `Game`, with `"cells"` observations. A subclass
    implements `_probabilities`.
    """

    kind: ClassVar[str]  # the agent's name in commands and saved files
    needs_one_game: ClassVar[bool] = False  # whether it refuses a set of levels

    def __init__(self, env: Any, *, seed: int | None = None) -> None:
        wrapped = WrappedEnv(env)
        if wrapped.setup.level_set and self.needs_one_game:
            raise InputError(
                "this agent needs one game, not a set of levels; LevelsPPOAgent and PlannerAgent train on a set"
            )
        # On a set of levels, the agent reads the corral off each observation.
        self.follows_levels = wrapped.setup.level_set is not None
        self.observer: Observer = wrapped.setup.observer
        self.time_limit = wrapped.limit
        self.game = self.observer.game
        self._by_level: dict[tuple[Any, bytes], Agent] = {}
        if seed is None:
            self.seed = int(np.random.default_rng().integers(2**32))
        else:
            self.seed = whole_number("seed", seed, 0, 2**32 - 1)
        self._sampler = np.random.default_rng(self.seed)

    def observer_for(self, game: Game) -> Observer:
        """Return the observer that turns the positions of `game` into observations that this agent can read.

        Raises:
            ValueError: The agent was made for another game or, if it plays a set of levels, for other rules.
        """
        if game == self.game:
            return self.observer
        if self.follows_levels:
            # Any corral will do, but the rules must be the same.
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
        """Choose the action for one observation or a batch, with Stable-Baselines3's signature.

        `state`, `episode_start` and `action_masks` are not needed, and are ignored.

        Returns:
            The action or the actions, and None.

        Raises:
            ValueError: An observation is no position of the agent's game.
        """
        probabilities = self.action_probabilities(observation, deterministic)
        # There are more nonzero entries than rows only if some row spreads over several actions.
        is_stochastic = np.count_nonzero(probabilities) * self.game.n_actions > probabilities.size
        if is_stochastic:
            probabilities = self._sampler.multinomial(1, probabilities)
        return probabilities.argmax(axis=-1), None

    def action_probabilities(self, observation: Any, deterministic: bool = False) -> np.ndarray:
        """Return the distribution over actions that `predict` draws from.

        Args:
            observation: One observation, or a batch.
            deterministic: Give all the probability to the greedy action.

        Returns:
            The probability of each action, with a row for each observation of a batch.

        Raises:
            ValueError: An observation is no position of the agent's game.
        """
        agent = self
        if self.follows_levels and np.size(observation) and np.ndim(observation) in (3, 4):
            grids = np.reshape(observation, (-1, *np.shape(observation)[-3:]))
            corrals_differ = (grids[:, :2] != grids[0, :2]).any()  # the first two channels: walls and pens
            if corrals_differ:
                return np.array([self.action_probabilities(grid, deterministic) for grid in grids])
            agent = self._for_level(grids[0])
        bulls, robots, is_single = agent.observer.read(observation)
        probabilities = agent._probabilities(bulls, robots, deterministic)
        return probabilities[0] if is_single else probabilities

    @abstractmethod
    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        """Return the probability of each action, given arrays of cell numbers in the agent's own game."""

    def _for_level(self, grid: np.ndarray) -> "Agent":
        """Return this agent's counterpart for the corral that a `"grid"` observation shows. It is cached."""
        key = (grid.shape, (grid[:2] > 0).tobytes())  # the walls and the pens
        if key not in self._by_level:
            if len(self._by_level) >= MAX_CACHED_LEVELS:
                self._by_level.clear()
            game = Game(corral_in(grid), **self.game.options)
            agent = self._like(game)
            agent.observer = Grid(agent.game)
            self._by_level[key] = agent
        return self._by_level[key]

    def _like(self, game: Game) -> "Agent":
        """Return an agent that plays another game in the way that this one plays its own."""
        return type(self)(game)
