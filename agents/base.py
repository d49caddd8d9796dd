"""What every agent offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from rodeo_env.checks import whole_number
from rodeo_env.exact.task import Task
from rodeo_env.exact.transitions import one_hot


class Agent(ABC):
    """Built from an env, whose observations it then reads, or from a `Game`, with `"cells"` observations."""

    kind: ClassVar[str]
    always_samples: ClassVar[bool] = False

    def __init__(self, env: Any, *, seed: int | None = None) -> None:
        task = Task.of(env)
        self.game, self.observer, self.time_limit = task.game, task.observer, task.limit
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
        bulls, robots, single = self.observer.read(observation)
        actions = self.act(bulls, robots) if deterministic else self._sample(bulls, robots)
        return actions[0] if single else actions, None

    def action_probabilities(self, observation: Any) -> np.ndarray:
        """What `predict` draws from with `deterministic=False`."""
        bulls, robots, single = self.observer.read(observation)
        chances = self.chances(bulls, robots)
        return chances[0] if single else chances

    def _sample(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return self._sampler.multinomial(1, self.chances(bulls, robots)).argmax(axis=1)
