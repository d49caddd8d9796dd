"""Any kind of policy, as one that answers for states."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import Observer
from rodeo_env.evaluation.caller import WAY_OUT, Caller, read_answers
from rodeo_env.evaluation.env_adapter import LiveView
from rodeo_env.evaluation.protocol import ExactAgent
from rodeo_env.solver import Solution, horizon_optimum
from rodeo_env.utils import InputError, NotExactError

NUMBERS_PER_BATCH = 2**21


class View(Protocol):
    """What an env shows of some states of one game."""

    game: Game
    observer: Observer  # the bare env's
    is_bare: bool  # if so, the observations are the observer's

    def show(self, states: np.ndarray, with_masks: bool) -> tuple[Any, np.ndarray | None]: ...


class Policy:
    """It answers with the env's actions, or with their probabilities."""

    is_timed = False
    caller: Caller | None = None  # for a policy that is not known to be free of memory and of chance

    def answer(self, view: View, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        raise NotImplementedError

    def shown(self, view: View, states: np.ndarray) -> Any:
        return view.show(states, False)[0]


class _Table(Policy):
    def __init__(self, table: Any, game: Game, space: gym.Space[Any], limit: int | None) -> None:
        try:
            self._table = np.asarray(table.detach().cpu() if hasattr(table, "detach") else table)
        except ValueError:
            raise InputError(
                "a policy table needs an action, or the same number of probabilities, in each row"
            ) from None
        self._space, shape, sizes = space, self._table.shape, (game.n_states, game.n_states + game.lethal)
        is_by_state = (
            shape[:1] and shape[0] in sizes and shape[1:] in ((), (1,), space.shape, (getattr(space, "n", 0),))
        )
        self.is_timed = not is_by_state and len(shape) > 1 and shape[1] in sizes
        if self.is_timed and shape[0] != limit:
            raise InputError(f"this table has a row for each of {shape[0]:,} rounds; pass limit={shape[0]}")
        if not is_by_state and not self.is_timed:
            raise InputError(
                f"a policy table needs {game.n_states:,} rows, of actions or probabilities, not the shape {shape}"
            )

    def answer(self, view: View, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        rows = self._table[-rounds_left] if self.is_timed and rounds_left else self._table
        return read_answers(rows[states], len(states), self._space)


class _Solved(Policy):
    """A solution for a horizon plays, under a time limit, the best move for the rounds left."""

    def __init__(self, solution: Solution, limit: int | None) -> None:
        self._solution, self.is_timed = solution, bool(solution.horizon and limit)

    def answer(self, view: View, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        solution = self._solution
        if solution.game != view.game:
            solution.game.require_same(view.game)
        if solution.horizon and rounds_left and rounds_left < solution.horizon:
            return horizon_optimum(solution.game, solution.horizon, solution.discount).actions(states, rounds_left)
        return solution.policy[states].astype(np.int64)


class _Declared(Policy):
    def __init__(self, agent: ExactAgent, space: gym.Space[Any], deterministic: bool) -> None:
        self._agent, self._space, self._deterministic = agent, space, deterministic

    def answer(self, view: View, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        size = max(1, NUMBERS_PER_BATCH // math.prod(self._agent.observer_for(view.game).space.shape or (1,)))
        if (
            view.is_bare and not isinstance(view, LiveView) and len(states) > size
        ):  # its own observations may be far larger than the env's
            return np.concatenate(
                [self.answer(view, states[at : at + size], None) for at in range(0, len(states), size)]
            )
        probabilities = self._agent.action_probabilities(self.shown(view, states), self._deterministic)
        return read_answers(probabilities, len(states), self._space)

    def shown(self, view: View, states: np.ndarray) -> Any:
        observer = self._agent.observer_for(view.game)
        # An agent that reads another kind of observation than the env's cannot be meant to read its wrappers'.
        is_direct = view.is_bare or observer.kind != view.observer.kind
        return observer.batch(*view.game.split(states)) if is_direct else super().shown(view, states)


class _Called(Policy):
    caller: Caller

    def __init__(self, caller: Caller) -> None:
        self.caller, self.is_timed = caller, caller.is_timed

    def answer(self, view: View, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        return self.caller(*view.show(states, self.caller.wants_masks), rounds_left)


def model_of(policy: Any) -> Any:
    """The policy itself or, for a bare `model.predict`, the model."""
    return policy.__self__ if inspect.ismethod(policy) and policy.__name__ == "predict" else policy


def resetter(model: Any, strict: bool = False) -> Callable[[], Any] | None:
    """An agent's `reset()`, which is how one with memory is told that an episode begins."""
    reset = getattr(model.__self__ if inspect.ismethod(model) else model, "reset", None)
    if not callable(reset):
        return None
    try:
        inspect.signature(reset).bind()
    except (TypeError, ValueError):
        if strict:
            raise InputError(
                "the agent's `reset` is called as each episode begins, so it must need no arguments"
            ) from None
        return None
    return reset


def adapt(
    policy: Any, game: Game, space: gym.Space[Any], limit: int | None, deterministic: bool, may_sample: bool = False
) -> Policy:
    policy = model_of(policy)
    adapted: Policy
    if isinstance(policy, Solution):
        adapted = _Solved(policy, limit)
    elif isinstance(policy, np.ndarray | list | tuple) or hasattr(policy, "__array__"):
        adapted = _Table(policy, game, space, limit)
    elif isinstance(policy, ExactAgent) and _definer(policy, "predict") >= _definer(policy, "action_probabilities"):
        adapted = _Declared(policy, space, deterministic)
    elif hasattr(policy, "predict") and not isinstance(policy, type):
        function = policy.predict if deterministic or may_sample else _probabilities_of(policy, space)
        adapted = _Called(Caller(function, space, deterministic))
    elif callable(policy) and not isinstance(policy, type):
        adapted = _Called(Caller(policy, space, deterministic))
    else:
        raise InputError(f"policy must have `predict`, or be a function, a table or a Solution, not {policy!r:.60}")
    if adapted.is_timed and limit is None:
        raise InputError("a policy that depends on the rounds left needs a time limit; pass limit=")
    return adapted


def is_stock(model: Any) -> bool:
    """Whether its `predict` is Stable-Baselines3's own."""
    return str(getattr(getattr(model, "predict", None), "__module__", "")).startswith(
        ("stable_baselines3.", "sb3_contrib.")
    )


def _definer(model: Any, name: str) -> int:
    """How far up its classes a model's method is defined. One that a subclass replaces may do anything."""
    owners = [model, *type(model).__mro__]
    return next((at for at, owner in enumerate(owners) if name in getattr(owner, "__dict__", ())), len(owners))


def _probabilities_of(model: Any, space: Any) -> Callable[..., Any]:
    """What a model draws its actions from when it is not deterministic."""
    greedy = Caller(model.predict, space, True)
    network = getattr(model, "policy", model)
    if is_stock(model) and hasattr(network, "get_distribution") and isinstance(space, gym.spaces.Discrete):
        function: Callable[..., Any] = partial(_actor_probabilities, network, greedy)
    elif is_stock(model) and hasattr(model, "exploration_rate"):
        function = partial(_epsilon_greedy, greedy, model.exploration_rate, int(space.n))
    else:
        raise NotExactError(
            "deterministic=False needs the policy's probabilities, and `predict` gives only samples; "
            f"pass a function that returns them, or else {WAY_OUT}"
        )
    return function if greedy.wants_masks else lambda observations: function(observations, None)


def _epsilon_greedy(greedy: Caller, epsilon: float, n_actions: int, observations: Any, action_masks: Any) -> np.ndarray:
    return (np.eye(n_actions) * (1 - epsilon) + epsilon / n_actions)[greedy(observations, action_masks, None)]


def _actor_probabilities(network: Any, greedy: Caller, observations: Any, action_masks: Any) -> Any:
    """Those of a Stable-Baselines3 actor-critic policy."""
    import torch

    if greedy.takes_batches is None:
        greedy(observations, action_masks, None)  # refuses a model with memory
    network.set_training_mode(False)
    masks = {} if action_masks is None else {"action_masks": action_masks}
    with torch.no_grad():
        logits = network.get_distribution(network.obs_to_tensor(observations)[0], **masks).distribution.logits
        return logits.cpu().double().softmax(dim=-1)
