"""The protocol by which an agent declares what it does, so that nothing has to be found out by trial."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import Observer


@runtime_checkable
class ExactAgent(Protocol):
    """An agent that has no memory, and can say with what probability it takes each action. Ours all follow it.

    It is taken at its word. Any other policy is replayed, to find out whether it can be scored exactly.
    """

    def observer_for(self, game: Game) -> Observer:
        """How the agent is shown the positions of a game. It raises a `ValueError` if it cannot play that game."""
        ...

    def action_probabilities(self, observation: Any, deterministic: bool = False) -> np.ndarray:
        """For a batch of observations, what `predict` would draw its actions from."""
        ...
