"""What scoring takes: an env, a policy, and the user's word on how that is called."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import gymnasium as gym
import numpy as np

from rodeo_env.adapters.saved_policy import SavedPolicy
from rodeo_env.core import Cell, Corral, Game
from rodeo_env.envs import Observer
from rodeo_env.solver import Solution
from rodeo_env.utils import InputError, flag

# Wrappers may turn these into anything, text included.
Observation: TypeAlias = Any
EnvAction: TypeAlias = Any


class VecEnv(Protocol):
    """Stable-Baselines3's kind of vector env."""

    num_envs: int

    def env_method(self, method_name: str) -> list[Any]: ...


class Model(Protocol):
    """An agent with Stable-Baselines3's `predict`, or with one that takes only the observation."""

    def predict(self, observation: Observation, /) -> object: ...


class FromEnv(Enum):
    """The default of `limit=`, where None means that there is no limit."""

    FROM_ENV = "the env's"

    def __repr__(self) -> str:
        return self.value


FROM_ENV = FromEnv.FROM_ENV

EnvLike: TypeAlias = gym.Env[Any, Any] | gym.vector.VectorEnv | VecEnv | Game | Corral
PolicyLike: TypeAlias = (
    Model | Callable[..., object] | Mapping[Any, object] | np.ndarray | Sequence[object] | Solution | SavedPolicy
)
Start: TypeAlias = tuple[Cell, Cell] | dict[str, Any] | int | None
Limit: TypeAlias = int | FromEnv | None
Reset: TypeAlias = bool | Callable[[], object] | None


@dataclass(frozen=True)
class CallOptions:
    """The keywords of `evaluate` that say how a policy is called. None stands for one that was left out."""

    deterministic: bool | None = None
    batched: bool | None = None
    reset: Reset = None

    def __post_init__(self) -> None:
        if self.deterministic is not None:
            flag("deterministic", self.deterministic)
        if self.batched is not None:
            flag("batched", self.batched)
        if self.reset is not None and not callable(self.reset) and not isinstance(self.reset, bool):
            raise InputError(f"reset must be True, False or a function, not {self.reset!r:.60}")


@runtime_checkable
class ExactAgent(Protocol):
    """An agent that has no memory, and can say with what probability it takes each action. Ours all follow it.

    It is taken at its word. Any other policy is played, to find out whether it can be scored exactly.
    """

    def observer_for(self, game: Game) -> Observer:
        """How the agent is shown the positions of a game. It raises a `ValueError` if it cannot play that game."""
        ...

    def action_probabilities(self, observation: Observation, deterministic: bool = False) -> np.ndarray:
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
    estimates: Callable[[Observation], object]
    is_greedy: bool
    probabilities: Callable[[Observation, np.ndarray | None], Any] | None = None
