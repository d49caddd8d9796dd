"""The types that scoring takes: an env, a policy, and the options that say how the policy is called."""

from abc import ABC, abstractmethod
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
    """A vector env with Stable-Baselines3's interface."""

    num_envs: int

    def env_method(self, method_name: str) -> list[Any]:
        """Call a method of each sub-environment, and return the results."""
        ...


class Model(Protocol):
    """An agent with Stable-Baselines3's `predict`, or with one that takes only the observation."""

    def predict(self, observation: Observation, /) -> object:
        """Return the action for an observation, alone or in a pair with the agent's next state."""
        ...


class FromEnv(Enum):
    """The type of `FROM_ENV`, the default of `limit=`. None cannot be the default, since it means no limit."""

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
    """The keywords of `evaluate` that say how a policy is called. Each is None if the user left it out.

    Attributes:
        deterministic: The value to pass to a policy that takes this keyword.
        batched: True if the policy takes batches and answers each row by itself, and False if it takes one observation.
        reset: Whether to call the agent's `reset` as each episode begins, or another function to call then.
    """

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

    It is taken at its word, unless a subclass replaces `predict` alone. A policy that may have memory or sample is
    played, to find out whether it can be scored exactly.
    """

    def observer_for(self, game: Game) -> Observer:
        """Return the observer that makes the agent's observations of a game.

        Raises:
            ValueError: The agent cannot play that game.
        """
        ...

    def action_probabilities(self, observation: Observation, deterministic: bool = False) -> np.ndarray:
        """Return the probabilities from which `predict` would draw its actions, with a row for each observation."""
        ...


class Critic(NamedTuple):
    """The parts of a trained model that `diagnose` reads. Each function takes a batch of its policy's observations.

    Attributes:
        discount: The discount factor that the model was trained with.
        reward_scale: What the env's rewards were multiplied by in training, or None if that must be found out.
        estimates: Returns a value for each observation, or a row of Q-values with NaN for an action that the model
            never tries.
        is_greedy: Whether the estimates are for the greedy policy, and not for the one that the model samples from.
        probabilities: Returns an actor-critic's action probabilities, as a torch tensor that carries gradients. Its
            second argument is the action masks.
    """

    discount: float
    reward_scale: float | None
    estimates: Callable[[Observation], object]
    is_greedy: bool
    probabilities: Callable[[Observation, np.ndarray | None], Any] | None = None


class HasCritic(ABC):
    """The base of an agent that can describe its own critic, as Rodeo's learners do."""

    @abstractmethod
    def critic(self) -> Critic:
        """Return the agent's value estimates, or raise `InputError` if it has none."""
