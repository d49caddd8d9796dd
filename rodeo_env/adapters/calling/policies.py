"""Any kind of policy as one of two: one that answers for state numbers, or a function of observations."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.protocol import ExactAgent, Observation, PolicyLike
from rodeo_env.adapters.reading.answers import ActionReader, Answers, BadAnswer, Reader, as_numbers
from rodeo_env.adapters.reading.batches import shortened
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv
from rodeo_env.adapters.saved_policy import SavedPolicy
from rodeo_env.core import Game
from rodeo_env.envs import ON_READ, Hooks, Observer
from rodeo_env.solver import Solution, horizon_optimum
from rodeo_env.utils import InputError, NotExactError

NUMBERS_PER_BATCH = 2**21
MASKS = frozenset({"action_masks", "action_mask"})
PROVIDED_KEYWORDS = MASKS | {"rounds_left", "state", "episode_start"}  # to a function that has a parameter of that name
AS_TENSOR = "torch.as_tensor(obs, dtype=torch.float32)"
TORCH_ADVICE = (
    "where `net` is the part that gives logits or Q-values, such as `agent.actor`, "
    f"pass `lambda obs: net({AS_TENSOR}).argmax(-1)` for greedy play, or "
    f"`lambda obs: torch.distributions.Categorical(logits=net({AS_TENSOR}))` for one that samples. "
    "An embedding needs no dtype"
)


@dataclass(frozen=True)
class ByState:
    """A table, a solution, or an `ExactAgent` that is shown its own kind of observation."""

    answers: Callable[[Game, np.ndarray, int | None], Answers]  # for states and the rounds left
    is_timed: bool = False
    observer_for: Callable[[Game], Observer] | None = None
    is_table: bool = False
    deterministic: bool | None = None  # what it is asked for, if it takes that keyword
    names, is_trusted = frozenset[str](), True  # as for a `ByObservation`


@dataclass(frozen=True)
class ByObservation:
    """A function of observations, and the keywords that it asks for."""

    function: Callable[..., Any]
    reader: Reader
    on_read: Callable[[Hooks, bool], None] | None = None
    names: frozenset[str] = frozenset()  # those of `PROVIDED_KEYWORDS` that it takes
    fixed: dict[str, bool] = field(default_factory=dict)
    returns_pair: bool = False  # as Stable-Baselines3's `predict` does
    is_trusted: bool = False  # to take batches, and to be a function of each observation alone
    deterministic: bool | None = None  # what it is asked for, if it takes that keyword
    observer_for = None  # it is shown what the env returns

    @property
    def is_timed(self) -> bool:
        return "rounds_left" in self.names

    def call(
        self,
        shown: Observation,
        count: int | None,
        masks: np.ndarray | None,
        rounds_left: int | None,
        memory: object = None,
        is_first: bool = False,
    ) -> tuple[Answers, object]:
        """The answers and the next memory, for a batch of `count` observations or, with None, for one alone."""
        keywords = self.keywords(count, masks, rounds_left, memory, is_first) if self.names else self.fixed
        token = ON_READ.set(self.on_read)
        try:
            answer, memory = self.function(shown, **keywords), None  # here the user's code is called
            if type(answer) is tuple and len(answer) == 2 and (self.returns_pair or answer[1] is None):
                answer, memory = answer[0], answer[1] if "state" in self.names else None
            if count is None:
                return [self.reader.one(answer)], memory
            return self.reader.many(answer, count), memory
        except BadAnswer as error:
            raise type(error)(f"for {_named(shown, count)}, the {self.reader.who} {error}") from None
        except NotExactError:
            raise
        except Exception as error:
            error.add_note(f"The {self.reader.who} raised this for {_named(shown, count)}.")
            raise
        finally:
            ON_READ.reset(token)

    def keywords(
        self, count: int | None, masks: np.ndarray | None, rounds_left: int | None, memory: object, is_first: bool
    ) -> dict[str, Any]:
        given = {"action_masks": masks, "rounds_left": rounds_left, "state": memory}
        if masks is not None and "action_mask" in self.names:
            given["action_mask"] = masks.astype(np.int8)  # as in `info`
        if "episode_start" in self.names:
            given["episode_start"] = np.full(count or 1, is_first)
        return self.fixed | {name: given[name] for name in self.names if given.get(name) is not None}


Policy: TypeAlias = ByState | ByObservation


def agent_of(policy: PolicyLike) -> Any:
    """The policy itself or, for a bare `model.predict`, the model."""
    return policy.__self__ if inspect.ismethod(policy) and policy.__name__ == "predict" else policy


def is_table(policy: object) -> bool:
    return isinstance(policy, np.ndarray | list | tuple) or hasattr(policy, "__array__")


def acting_method(names: Iterable[str]) -> str | None:
    """For advice: the likeliest of some methods to pick an action, such as `act` or `choose_action`."""
    return next((name for name in names if re.search(r"(^|_)act(ion)?$", name)), None)


def read_policy(agent: PolicyLike, env: BorrowedEnv, deterministic: bool | None) -> Policy:
    """This calls none of the user's code."""
    observer, reader = env.wrapped.setup.observer, env.reader
    policy: Policy
    if isinstance(agent, Solution):
        policy = ByState(partial(_solved, agent), bool(agent.horizon and env.limit))
    elif isinstance(agent, SavedPolicy):
        policy = ByState(lambda game, states, _: agent.answers_for(game, states))
    elif is_table(agent):
        policy = _table(agent, observer.game, reader, env.limit)
    elif isinstance(agent, Mapping):
        policy = ByObservation(partial(_look_up, agent), reader)
    elif isinstance(agent, ExactAgent) and _definer(agent, "predict") >= _definer(agent, "action_probabilities"):
        is_greedy = deterministic is None or deterministic
        declared = partial(agent.action_probabilities, deterministic=is_greedy)
        if env.is_bare or agent.observer_for(observer.game).kind != observer.kind:
            answers = partial(_declared, agent.observer_for, declared, reader)
            policy = ByState(answers, observer_for=agent.observer_for, deterministic=is_greedy)
        else:
            policy = ByObservation(declared, reader, is_trusted=True, deterministic=is_greedy)
    else:
        policy = _function(agent, env, deterministic)
    if policy.is_timed and env.limit is None:
        raise InputError("a policy that depends on the rounds left needs a time limit; pass limit=")
    return policy


def _function(agent: object, env: BorrowedEnv, deterministic: bool | None) -> ByObservation:
    function: Any = getattr(agent, "predict", agent)
    is_model, reader = function is not agent, env.reader
    parameters = _parameters(agent, function)[1:]
    names = {each.name for each in parameters}
    if is_model and any(each.kind is each.VAR_KEYWORD for each in parameters):
        names |= {"state", "deterministic"}
    if deterministic is None and is_model:
        deterministic = True
    if not deterministic and (sampling := sb3_models.sampling_distribution(agent)):
        masks = frozenset(names & {"action_masks"})
        return ByObservation(sampling, reader, names=masks, is_trusted=True, deterministic=False)
    fixed = {}
    if "deterministic" in names and deterministic is not None:
        fixed["deterministic"] = deterministic
    # A decorator may fill in what its function needs.
    _require_all_given(_parameters(agent, function, follow_wrapped=False)[1:], PROVIDED_KEYWORDS | set(fixed))
    returns_pair = "state" in names or (is_model and reader.count > 0)
    return ByObservation(
        function,
        reader,
        env.note_read,
        PROVIDED_KEYWORDS & names,
        fixed,
        returns_pair,
        is_trusted=sb3_models.is_stock(agent),
        deterministic=fixed.get("deterministic"),
    )


def _parameters(agent: object, function: Any, follow_wrapped: bool = True) -> list[inspect.Parameter]:
    if isinstance(agent, type):
        raise InputError(f"a policy cannot be the class {agent.__name__}; pass an instance")
    forward = getattr(function, "forward", function)
    if getattr(forward, "__name__", "") == "_forward_unimplemented":
        raise InputError(f"a torch module is no policy, since it takes tensors; {TORCH_ADVICE}")
    if not callable(function):
        words = f"a policy must have `predict`, or be a function, a table or a Solution, not {shortened(agent)}"
        methods = [name for name, _ in inspect.getmembers(type(agent), inspect.isfunction) if name[0] != "_"]
        if methods:
            words += f"; pass the method that picks its action, as in `agent.{acting_method(methods) or 'its_method'}`"
        raise InputError(words)
    try:
        return list(inspect.signature(forward, follow_wrapped=follow_wrapped).parameters.values())
    except (TypeError, ValueError):  # some compiled functions have none
        return []


def _require_all_given(parameters: list[inspect.Parameter], given: frozenset[str]) -> None:
    for each in parameters:
        is_needed = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if not is_needed or each.name in given:
            continue
        if each.name == "info":
            line = 'lambda obs, action_mask: policy(obs, {"action_mask": action_mask})'
        elif "mask" in each.name:
            line = f"lambda obs, action_masks: policy(obs, {each.name}=action_masks)"
        else:
            line = f"functools.partial(policy, {each.name}=...)"
        raise InputError(f"the policy needs `{each.name}`, and is given only the observation; pass `{line}`")


def _look_up(table: Mapping[Any, object], observation: Observation) -> object:
    if isinstance(observation, np.ndarray):
        observation = tuple(observation.ravel().tolist())
    return table[observation]


def _table(given: object, game: Game, reader: ActionReader, limit: int | None) -> ByState:
    table = as_numbers(given)
    if table is None:
        raise InputError("a policy table needs an action, or the same number of probabilities, in each row")
    shape, sizes = table.shape, (game.n_states, game.n_states + game.lethal)
    is_by_state = shape[:1] and shape[0] in sizes and shape[1:] in ((), (1,), reader.space.shape, (reader.count,))
    is_timed = not is_by_state and len(shape) > 1 and shape[1] in sizes
    if is_timed and shape[0] != limit:
        raise NotExactError(
            f"this table has a row for each of {shape[0]:,} rounds", f"pass limit={shape[0]}", NotExactError.BY_POSITION
        )
    if not is_by_state and not is_timed:
        key = "tuple(obs)" if len(shape) > 2 else "obs"
        raise InputError(
            f"a policy table needs {game.n_states:,} rows, of actions or probabilities, not the shape {shape}; "
            f"for one that is indexed by the observation, pass `lambda obs: table[{key}]`"
        )

    def answers(_: Game, states: np.ndarray, rounds_left: int | None) -> Answers:
        try:
            return reader.many((table[-rounds_left] if is_timed and rounds_left else table)[states], len(states))
        except BadAnswer as error:
            raise type(error)(f"the table {error}") from None

    return ByState(answers, is_timed, is_table=True)


def _solved(solution: Solution, game: Game, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
    """A solution for a horizon plays, under a time limit, the best move for the rounds left."""
    if solution.game != game:
        solution.game.require_same(game)
    if solution.horizon and rounds_left and rounds_left < solution.horizon:
        return horizon_optimum(solution.game, solution.horizon, solution.discount).actions(states, rounds_left)
    return solution.policy[states].astype(np.int64)


def _declared(
    observer_for: Callable[[Game], Observer],
    declared: Callable[[np.ndarray], np.ndarray],
    reader: ActionReader,
    game: Game,
    states: np.ndarray,
    rounds_left: int | None,
) -> Answers:
    observer = observer_for(game)
    size = max(1, NUMBERS_PER_BATCH // math.prod(observer.space.shape or (1,)))
    parts = (states[at : at + size] for at in range(0, len(states), size))
    return reader.joined([reader.many(declared(observer.batch(*game.split(part))), len(part)) for part in parts])


def _definer(agent: object, name: str) -> int:
    """How far up its classes a method is defined. One that a subclass replaces may do anything."""
    owners = [agent, *type(agent).__mro__]
    return next((at for at, owner in enumerate(owners) if name in getattr(owner, "__dict__", ())), len(owners))


def _named(shown: Observation, count: int | None) -> str:
    return f"the observation {shortened(shown)}" if count is None else f"the batch {shortened(shown)}"
