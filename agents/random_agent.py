"""The agent that picks its actions at random."""

import numpy as np

from rodeo_agents.common.base import Agent


class RandomAgent(Agent):
    """An agent that picks uniformly among all the actions, blocked or not, even when asked to be deterministic.

    Args:
        env: A Rodeo env, whose observations it reads, or a `Game`.
        seed: It seeds the draws of `predict`.
    """

    kind = "random"

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        return np.full((len(bulls), self.game.n_actions), 1 / self.game.n_actions)
