"""Any kind of policy as one of two: one that answers for state numbers, or a function of observations."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rodeo_env.adapters import sb3_models
from rodeo_env.adapters.answers import ActionReader, BadAnswer, as_numbers
from rodeo_env.adapters.batches import brief
from rodeo_env.adapters.borrowed_env import BorrowedEnv
from rodeo_env.adapters.protocol import ExactAgent
from rodeo_env.core import Game
from rodeo_env.envs import ON_READ, Hooks, Observer
from rodeo_env.solver import Solution, horizon_optimum
from rodeo_env.utils import InputError, NotExactError

NUMBERS_PER_BATCH = 2**21


@dataclass(frozen=True)
class ByState:
    """A table, a solution, or an `ExactAgent` that is shown its own kind of observation."""

    answers: Callable[[Game, np.ndarray, int | None], Any]  # for states and the rounds left
    is_timed: bool = False
    observer_for: Callable[[Game], Observer] | None = None
    names, is_trusted = frozenset[str](), True  # as for a `Function`


@dataclass(frozen=True)
class Function:
    """A function of observations, and the keywords that it asks for."""

    function: Callable[..., Any]
    reader: Any
    on_read: Callable[[Hooks, bool], None] | None = None
    names: frozenset[str] = frozenset()
    fixed: dict[str, Any] = field(default_factory=dict)
    returns_pair: bool = False  # as Stable-Baselines3's `predict` does
    is_trusted: bool = False  # to take batches, and to be a function of each observation alone
    observer_for = None  # it is shown what the env returns

    @property
    def is_timed(self) -> bool:
        return "rounds_left" in self.names

    def ask(
        self, shown: Any, count: int | None, masks: Any, rounds_left: Any, state: Any = None, is_first: bool = False
    ) -> tuple[Sequence[Any], Any]:
        """The answers and the next state, for a batch of `count` observations or, with None, for one alone."""
        keywords = self.fixed
        if self.names:
            given = {"action_masks": masks, "rounds_left": rounds_left, "state": state}
            given["episode_start"] = np.full(count or 1, is_first) if "episode_start" in self.names else None
            keywords = keywords | {name: given[name] for name in self.names if given[name] is not None}
        token = ON_READ.set(self.on_read)
        try:
            answer, state = self.function(shown, **keywords), None
            if type(answer) is tuple and len(answer) == 2 and (self.returns_pair or answer[1] is None):
                answer, state = answer[0], answer[1] if "state" in self.names else None
            return ([self.reader.one(answer)] if count is None else self.reader.many(answer, count)), state
        except BadAnswer as error:
            raise BadAnswer(f"for {_named(shown, count)}, the {self.reader.who} {error}") from None
        except NotExactError:
            raise
        except Exception as error:
            error.add_note(f"The {self.reader.who} raised this for {_named(shown, count)}.")
            raise
        finally:
            ON_READ.reset(token)


Policy = ByState | Function


def agent_of(policy: Any) -> Any:
    """The policy itself or, for a bare `model.predict`, the model."""
    return policy.__self__ if inspect.ismethod(policy) and policy.__name__ == "predict" else policy


def is_table(policy: Any) -> bool:
    return isinstance(policy, np.ndarray | list | tuple) or hasattr(policy, "__array__")


def adapt(agent: Any, env: BorrowedEnv, deterministic: bool) -> Policy:
    observer, reader = env.wrapped.setup.observer, env.reader
    policy: Policy
    if isinstance(agent, Solution):
        policy = ByState(partial(_solved, agent), bool(agent.horizon and env.limit))
    elif is_table(agent):
        policy = _table(agent, observer.game, reader, env.limit)
    elif isinstance(agent, ExactAgent) and _definer(agent, "predict") >= _definer(agent, "action_probabilities"):
        declared = partial(agent.action_probabilities, deterministic=deterministic)
        if env.is_bare or agent.observer_for(observer.game).kind != observer.kind:
            policy = ByState(partial(_declared, agent.observer_for, declared, reader), False, agent.observer_for)
        else:
            policy = Function(declared, reader, is_trusted=True)
    else:
        policy = _function(agent, env, deterministic)
    if policy.is_timed and env.limit is None:
        raise InputError("a policy that depends on the rounds left needs a time limit; pass limit=")
    return policy


def _function(agent: Any, env: BorrowedEnv, deterministic: bool) -> Function:
    function = agent.__getitem__ if isinstance(agent, Mapping) else getattr(agent, "predict", agent)
    reader = env.reader
    forward = getattr(function, "forward", function)
    has_no_forward = getattr(forward, "__name__", "") == "_forward_unimplemented"
    if isinstance(agent, type) or not callable(function) or has_no_forward:
        methods = [name for name, each in vars(type(agent)).items() if inspect.isfunction(each) and name[0] != "_"]
        picking = next((name for name in methods if "act" in name), "its_method")
        advice = f"; pass the method that picks its action, as in `agent.{picking}`" * bool(methods)
        what = f"the class {agent.__name__}; pass an instance" if isinstance(agent, type) else brief(agent) + advice
        raise InputError(f"a policy must have `predict`, or be a function, a table or a Solution, not {what}")
    try:
        parameters = list(inspect.signature(forward).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = {each.name for each in parameters[1:]}
    if function is not agent and any(each.kind is each.VAR_KEYWORD for each in parameters):
        names |= {"state", "deterministic"}
    known = frozenset(names & {"action_masks", "rounds_left", "state", "episode_start"})
    if not deterministic and (sampling := sb3_models.sampling_distribution(agent)):
        return Function(sampling, reader, None, known & {"action_masks"}, is_trusted=True)
    fixed = {"deterministic": deterministic} if "deterministic" in names else {}
    returns_pair = "state" in names or (function is not agent and reader.count > 0)
    return Function(function, reader, env.note_read, known, fixed, returns_pair, sb3_models.is_stock(agent))


def _table(given: Any, game: Game, reader: ActionReader, limit: int | None) -> ByState:
    table = as_numbers(given)
    if table is None:
        raise InputError("a policy table needs an action, or the same number of probabilities, in each row")
    shape, sizes = table.shape, (game.n_states, game.n_states + game.lethal)
    is_by_state = shape[:1] and shape[0] in sizes and shape[1:] in ((), (1,), reader.space.shape, (reader.count,))
    is_timed = not is_by_state and len(shape) > 1 and shape[1] in sizes
    if is_timed and shape[0] != limit:
        raise InputError(f"this table has a row for each of {shape[0]:,} rounds; pass limit={shape[0]}")
    if not is_by_state and not is_timed:
        raise InputError(
            f"a policy table needs {game.n_states:,} rows, of actions or probabilities, not the shape {shape}"
        )

    def answers(_: Game, states: np.ndarray, rounds_left: int | None) -> Any:
        try:
            return reader.many((table[-rounds_left] if is_timed and rounds_left else table)[states], len(states))
        except BadAnswer as error:
            raise BadAnswer(f"the policy {error}") from None

    return ByState(answers, is_timed)


def _solved(solution: Solution, game: Game, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
    """A solution for a horizon plays, under a time limit, the best move for the rounds left."""
    if solution.game != game:
        solution.game.require_same(game)
    if solution.horizon and rounds_left and rounds_left < solution.horizon:
        return horizon_optimum(solution.game, solution.horizon, solution.discount).actions(states, rounds_left)
    return solution.policy[states].astype(np.int64)


def _declared(observer_for: Any, declared: Any, reader: ActionReader, game: Game, states: np.ndarray, _: Any) -> Any:
    observer = observer_for(game)
    size = max(1, NUMBERS_PER_BATCH // math.prod(observer.space.shape or (1,)))
    parts = (states[at : at + size] for at in range(0, len(states), size))
    return reader.joined([reader.many(declared(observer.batch(*game.split(part))), len(part)) for part in parts])


def _definer(agent: Any, name: str) -> int:
    """How far up its classes a method is defined. One that a subclass replaces may do anything."""
    owners = [agent, *type(agent).__mro__]
    return next((at for at, owner in enumerate(owners) if name in getattr(owner, "__dict__", ())), len(owners))


def _named(shown: Any, count: int | None) -> str:
    return f"the observation {brief(shown)}" if count is None else f"the batch {brief(shown)}"
