"""What every agent offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from rodeo_env.checks import whole_number
from rodeo_env.exact.task import Task, unwrap
from rodeo_env.exact.transitions import one_hot
from rodeo_env.game import Game
from rodeo_env.observations import Grid, Observer, corral_in


class Agent(ABC):
    """Built from an env, whose observations it then reads, or from a `Game`, with `"cells"` observations."""

    kind: ClassVar[str]
    always_samples: ClassVar[bool] = False
    needs_one_game: ClassVar[bool] = False

    def __init__(self, env: Any, *, seed: int | None = None) -> None:
        base, self.time_limit = unwrap(env)
        # On a set of levels, it reads the corral off each observation.
        self.follows_levels = hasattr(base, "levels") and not self.needs_one_game
        self.observer: Observer = base.observer if self.follows_levels else Task.of(env).observer
        self.game = self.observer.game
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
        return self._answer(observation, self.act if deterministic else self._sample), None

    def action_probabilities(self, observation: Any) -> np.ndarray:
        """What `predict` draws from with `deterministic=False`."""
        return self._answer(observation, self.chances)

    def _answer(self, observation: Any, ask: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Any:
        if self.follows_levels and np.size(observation) and np.shape(observation)[-3:] == self.observer.space.shape:
            grids = np.reshape(observation, (-1, *np.shape(observation)[-3:]))
            if (grids[:, :2] != grids[0, :2]).any():
                return np.array([self._answer(grid, ask) for grid in grids])
            if not np.array_equal(grids[0, :2], (self.game.corral.walls, self.game.corral.pens)):
                self._move_to(Game(corral_in(grids[0]), **self.game.options))
        bulls, robots, single = self.observer.read(observation)
        answers = ask(bulls, robots)
        return answers[0] if single else answers

    def _move_to(self, game: Game) -> None:
        self.game, self.observer = game, Grid(game)

    def _sample(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return self._sampler.multinomial(1, self.chances(bulls, robots)).argmax(axis=1)
