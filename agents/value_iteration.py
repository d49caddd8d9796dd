"""The optimal agent, found by value iteration."""

from typing import Any

import numpy as np

from rodeo_agents.common.base import Agent
from rodeo_env.core import one_hot
from rodeo_env.solver import Solution, cached_solution


class ValueIterationAgent(Agent):
    """An agent that plays the exact optimum: T* rounds from every state, and for the best chance in hopeless ones.

    Args:
        env: A Rodeo env, whose observations it reads, or a `Game`.
        solution: The game's solution, if you have it already.
        seed: It seeds the draws of `predict`.

    Raises:
        ValueError: The solution is of another game.
        TooLargeError: The solve cannot fit in memory.
    """

    kind = "value-iteration"

    def __init__(self, env: Any, solution: Solution | None = None, *, seed: int | None = None) -> None:
        super().__init__(env, seed=seed)
        self.solution = solution or cached_solution(self.game)
        self.solution.game.require_same(self.game)

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        states = self.game.join(bulls, robots)
        # A crush has no row, and no action matters there.
        actions = self.solution.policy.take(states, mode="clip")
        return one_hot(self.game, actions)
