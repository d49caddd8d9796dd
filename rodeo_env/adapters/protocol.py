"""How an agent declares what it does and what it believes, so that nothing has to be found out by trial."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import Observer


@runtime_checkable
class ExactAgent(Protocol):
    """An agent that has no memory, and can say with what probability it takes each action. Ours all follow it.

    It is taken at its word. Any other policy is played, to find out whether it can be scored exactly.
    """

    def observer_for(self, game: Game) -> Observer:
        """How the agent is shown the positions of a game. It raises a `ValueError` if it cannot play that game."""
        ...

    def action_probabilities(self, observation: Any, deterministic: bool = False) -> np.ndarray:
        """For a batch of observations, what `predict` would draw its actions from."""
        ...


class Critic(NamedTuple):
    """How to read a model. Each function takes a batch of what its policy is shown.

    Attributes:
        discount: The model's own.
        reward_scale: What the env's rewards were multiplied by in training, or None if that must be found out.
        estimates: A value for each observation, or a row of Q-values with NaN for an action that it never tries.
        is_greedy: Whether the estimates are for the greedy policy, and not for the one that the model samples from.
        probabilities: An actor's, as a torch tensor that carries gradients. It is given the masks too.
    """

    discount: float
    reward_scale: float | None
    estimates: Callable[[Any], Any]
    is_greedy: bool
    probabilities: Callable[[Any, np.ndarray | None], Any] | None = None
