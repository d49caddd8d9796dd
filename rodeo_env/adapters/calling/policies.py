"""The two standard forms of a policy, `ByState` and `ByObservation`, and the conversion of any agent to one of them."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np

from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.protocol import CallOptions, ExactAgent, Observation, PolicyLike
from rodeo_env.adapters.reading.answers import ActionReader, Answers, BadAnswer, Reader, as_numbers
from rodeo_env.adapters.reading.batches import shortened
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv
from rodeo_env.adapters.saved_policy import SavedPolicy
from rodeo_env.core import Game
from rodeo_env.envs import ON_READ, Hooks, Observer
from rodeo_env.solver import Solution, horizon_optimum
from rodeo_env.utils import InputError, NotExactError, is_torch_module, signature_of

NUMBERS_PER_BATCH = 2**21  # the most array elements in one batch of observations
MASKS = frozenset({"action_masks", "action_mask"})  # the parameters through which a function takes action masks
# Each of these is passed to a function that has a parameter of that name.
PROVIDED_KEYWORDS = MASKS | {"rounds_left", "state", "episode_start"}
AS_TENSOR = "torch.as_tensor(obs, dtype=torch.float32)"
TORCH_ADVICE = (
    "where `net` is the part that gives logits or Q-values, such as `agent.actor`, "
    f"pass `lambda obs: net({AS_TENSOR}).argmax(-1)` for greedy play, or "
    f"`lambda obs: torch.distributions.Categorical(logits=net({AS_TENSOR}))` for one that samples. "
    "An embedding needs no dtype"
)


@dataclass(frozen=True)
class ByState:
    """A policy that answers for state numbers: a table, a solution, or an `ExactAgent` with its own observations.

    Attributes:
        answers: Returns the answers for a game, an array of its states, and the rounds left (None with no limit).
        is_timed: Whether the answers depend on the rounds left.
        observer_for: For an `ExactAgent`, its method that returns the observer of a game.
        is_table: Whether the user gave an array or a list.
        deterministic: The value that the agent is given for this keyword, or None if it is given none.
    """

    answers: Callable[[Game, np.ndarray, int | None], Answers]
    is_timed: bool = False
    observer_for: Callable[[Game], Observer] | None = None
    is_table: bool = False
    deterministic: bool | None = None

    # These mean what they do in `ByObservation`, so that either form can be asked for them.
    names: ClassVar[frozenset[str]] = frozenset()
    is_trusted: ClassVar[bool] = True


@dataclass(frozen=True)
class ByObservation:
    """A policy or a critic that is a function of observations, together with the way to call it.

    Attributes:
        function: The user's function, or their agent's `predict`.
        reader: The converter of what the function returns.
        on_read: Called whenever the function looks at a Rodeo env or copies one.
        names: The names in `PROVIDED_KEYWORDS` that the function takes.
        fixed: The keyword arguments that are the same in every call.
        returns_pair: Whether it returns its answer with its next state, as Stable-Baselines3's `predict` does.
        is_trusted: Whether it is known to take batches, and to be a function of each observation alone.
        deterministic: The value that the agent is given for this keyword, or None if it is given none.
    """

    function: Callable[..., Any]
    reader: Reader
    on_read: Callable[[Hooks, bool], None] | None = None
    names: frozenset[str] = frozenset()
    fixed: dict[str, bool] = field(default_factory=dict)
    returns_pair: bool = False
    is_trusted: bool = False
    deterministic: bool | None = None

    observer_for: ClassVar[None] = None  # unlike some `ByState` policies, it is shown what the env returns

    @property
    def is_timed(self) -> bool:
        """Whether the function takes the number of rounds left."""
        return "rounds_left" in self.names

    def call(
        self,
        observation: Observation,
        batch_size: int | None,
        masks: np.ndarray | None,
        rounds_left: int | None,
        memory: object = None,
        is_first: bool = False,
    ) -> tuple[Answers, object]:
        """Call the user's function once, and return its answers and its next memory.

        Args:
            observation: One observation, or a batch of them.
            batch_size: The number of observations in the batch, or None for one observation that is in no batch.
            masks: The action masks, if the function takes them.
            rounds_left: The rounds that are left before the time limit, if there is one.
            memory: The state that a recurrent agent returned from its last call in this episode.
            is_first: Whether this is the first round of an episode.
        """
        keywords = self.keywords(batch_size, masks, rounds_left, memory, is_first) if self.names else self.fixed
        token = ON_READ.set(self.on_read)
        try:
            answer = self.function(observation, **keywords)  # here the user's code is called
            next_memory = None
            if type(answer) is tuple and len(answer) == 2 and (self.returns_pair or answer[1] is None):
                if "state" in self.names:
                    next_memory = answer[1]
                answer = answer[0]
            if batch_size is None:
                return [self.reader.one(answer)], next_memory
            return self.reader.many(answer, batch_size), next_memory
        except BadAnswer as error:
            given = _describe_input(observation, batch_size)
            raise type(error)(f"for {given}, the {self.reader.who} {error}") from None
        except NotExactError:
            raise
        except Exception as error:
            error.add_note(f"The {self.reader.who} raised this for {_describe_input(observation, batch_size)}.")
            raise
        finally:
            ON_READ.reset(token)

    def keywords(
        self, batch_size: int | None, masks: np.ndarray | None, rounds_left: int | None, memory: object, is_first: bool
    ) -> dict[str, Any]:
        """Return the keyword arguments for one call of the function. The arguments are as for `call`."""
        available = {"action_masks": masks, "rounds_left": rounds_left, "state": memory}
        if masks is not None and "action_mask" in self.names:
            available["action_mask"] = masks.astype(np.int8)  # as in `info`
        if "episode_start" in self.names:
            available["episode_start"] = np.full(batch_size or 1, is_first)
        return self.fixed | {name: available[name] for name in self.names if available.get(name) is not None}


Policy: TypeAlias = ByState | ByObservation


def agent_of(policy: PolicyLike) -> Any:
    """Return the model if the user passed its bound method `predict`, and otherwise the policy itself."""
    if inspect.ismethod(policy) and policy.__name__ == "predict":
        return policy.__self__
    return policy


def is_table(policy: object) -> bool:
    """Return whether a policy is an array, a list or the like, which is indexed by state number."""
    return isinstance(policy, np.ndarray | list | tuple) or hasattr(policy, "__array__")


def acting_method(names: Iterable[str]) -> str | None:
    """Return the first method name that suggests choosing an action, such as `act` or `choose_action`, if any does.

    The guess is only for the advice in an error message.
    """
    for name in names:
        if re.search(r"(^|_)act(ion)?$", name):
            return name
    return None


def read_policy(agent: PolicyLike, env: BorrowedEnv, options: CallOptions) -> Policy:
    """Convert a user's agent to one of the two standard forms, without asking it for any action.

    Raises:
        InputError: The agent is not a policy, or it needs something that it cannot be given.
    """
    observer = env.wrapped.setup.observer
    policy: Policy
    if isinstance(agent, Solution):
        policy = ByState(partial(_solution_actions, agent), is_timed=bool(agent.horizon and env.limit))
    elif isinstance(agent, SavedPolicy):
        policy = ByState(lambda game, states, rounds_left: agent.answers_for(game, states))
    elif is_table(agent):
        policy = _from_table(agent, observer.game, env.reader, env.limit)
    elif isinstance(agent, Mapping):
        policy = ByObservation(partial(_look_up, agent), env.reader)
    elif isinstance(agent, ExactAgent) and not _overrides_predict(agent):
        policy = _from_exact_agent(agent, env, options.deterministic)
    else:
        policy = _from_function(agent, env, options.deterministic)
        if options.batched is False:
            policy = replace(policy, is_trusted=False)
    if policy.is_timed and env.limit is None:
        raise InputError("a policy that depends on the rounds left needs a time limit; pass limit=")
    return policy


def _solution_actions(solution: Solution, game: Game, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
    """Return a solution's actions. Another game than the solution's is refused.

    A solution for a finite horizon takes the best actions for the rounds left, if those are fewer than its horizon.
    """
    if solution.game != game:
        solution.game.require_same(game)
    if solution.horizon and rounds_left and rounds_left < solution.horizon:
        optimum = horizon_optimum(solution.game, solution.horizon, solution.discount)
        return optimum.actions(states, rounds_left)
    return solution.policy[states].astype(np.int64)


def _from_table(agent: object, game: Game, reader: ActionReader, limit: int | None) -> ByState:
    """Convert a table that is indexed by state, or by round and then by state."""
    table = as_numbers(agent)
    if table is None:
        raise InputError("a policy table needs an action, or the same number of probabilities, in each row")
    shape = table.shape
    state_counts = (game.n_states, game.n_states + game.lethal)  # a lethal game has one more state, the crush
    row_shapes = ((), (1,), reader.space.shape, (reader.count,))
    is_by_state = len(shape) > 0 and shape[0] in state_counts and shape[1:] in row_shapes
    is_timed = not is_by_state and len(shape) > 1 and shape[1] in state_counts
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
        # A timed table has `limit` rows, so this row is number `limit - rounds_left`, the rounds done.
        by_state = table[-rounds_left] if is_timed and rounds_left else table
        try:
            return reader.many(by_state[states], len(states))
        except BadAnswer as error:
            raise type(error)(f"the table {error}") from None

    return ByState(answers, is_timed, is_table=True)


def key_of(observation: Observation) -> object:
    """Return the key under which an observation is looked up in a dict. An array becomes a flat tuple."""
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist())
    return observation


def _look_up(table: Mapping[Any, object], observation: Observation) -> object:
    return table[key_of(observation)]


def _overrides_predict(agent: ExactAgent) -> bool:
    """Return whether a subclass has replaced `predict` alone, which then need not follow the probabilities."""
    return _definition_depth(agent, "predict") < _definition_depth(agent, "action_probabilities")


def _definition_depth(agent: object, name: str) -> int:
    """Return where an attribute is defined: 0 on the instance, 1 on its class, and more for each base class."""
    owners = [agent, *type(agent).__mro__]
    for depth, owner in enumerate(owners):
        if name in getattr(owner, "__dict__", ()):
            return depth
    return len(owners)


def _from_exact_agent(agent: ExactAgent, env: BorrowedEnv, deterministic: bool | None) -> Policy:
    """Convert an `ExactAgent`. It is shown the env's observations only if they are of its own kind, under wrappers."""
    observer = env.wrapped.setup.observer
    is_greedy = deterministic is None or deterministic
    probabilities = partial(agent.action_probabilities, deterministic=is_greedy)
    if env.is_bare or agent.observer_for(observer.game).kind != observer.kind:
        answers = partial(_exact_agent_answers, agent.observer_for, probabilities, env.reader)
        return ByState(answers, observer_for=agent.observer_for, deterministic=is_greedy)
    return ByObservation(probabilities, env.reader, is_trusted=True, deterministic=is_greedy)


def _exact_agent_answers(
    observer_for: Callable[[Game], Observer],
    probabilities: Callable[[np.ndarray], np.ndarray],
    reader: ActionReader,
    game: Game,
    states: np.ndarray,
    rounds_left: int | None,
) -> Answers:
    """Make an `ExactAgent`'s own observations of these states, a batch at a time, and return its probabilities."""
    observer = observer_for(game)
    observation_size = math.prod(observer.space.shape or (1,))
    batch_size = max(1, NUMBERS_PER_BATCH // observation_size)
    parts = []
    for first in range(0, len(states), batch_size):
        batch = states[first : first + batch_size]
        rows = probabilities(observer.batch(*game.split(batch)))
        parts.append(reader.many(rows, len(batch)))
    return reader.joined(parts)


def _from_function(agent: object, env: BorrowedEnv, deterministic: bool | None) -> ByObservation:
    """Convert a function, or an agent with `predict`. Its signature decides which keywords it is given."""
    function: Any = getattr(agent, "predict", agent)
    has_predict = function is not agent
    _require_usable_function(agent, function)

    parameters = _parameters_after_observation(function)
    names = {parameter.name for parameter in parameters}
    takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    if has_predict and takes_any_keyword:
        names |= {"state", "deterministic"}
    if has_predict and deterministic is None:
        deterministic = True

    if not deterministic:
        distribution = sb3_models.sampling_distribution(agent)
        if distribution:
            mask_names = frozenset(names & {"action_masks"})
            return ByObservation(distribution, env.reader, names=mask_names, is_trusted=True, deterministic=False)

    fixed = {}
    if "deterministic" in names and deterministic is not None:
        fixed["deterministic"] = deterministic
    # A decorator may fill in what its function needs, so only the outermost signature is checked.
    outermost_parameters = _parameters_after_observation(function, follow_wrapped=False)
    _require_all_given(outermost_parameters, PROVIDED_KEYWORDS | set(fixed))
    return ByObservation(
        function,
        env.reader,
        on_read=env.note_read,
        names=PROVIDED_KEYWORDS & names,
        fixed=fixed,
        returns_pair="state" in names or (has_predict and env.reader.count > 0),
        is_trusted=sb3_models.is_stock(agent),
        deterministic=fixed.get("deterministic"),
    )


def _require_usable_function(agent: object, function: Any) -> None:
    """Refuse a class, a torch module that has no `forward`, and an object that cannot be called."""
    if isinstance(agent, type):
        raise InputError(f"a policy cannot be the class {agent.__name__}; pass an instance")
    if is_torch_module(function) and getattr(function.forward, "__name__", "") == "_forward_unimplemented":
        raise InputError(f"a torch module is not a policy, since it takes tensors; {TORCH_ADVICE}")
    if not callable(function):
        message = f"a policy must have `predict`, or be a function, a table or a Solution, not {shortened(agent)}"
        methods = inspect.getmembers(type(agent), inspect.isfunction)
        public_names = [name for name, _ in methods if not name.startswith("_")]
        if public_names:
            example = acting_method(public_names) or "its_method"
            message += f"; pass the method that picks its action, as in `agent.{example}`"
        raise InputError(message)


def _parameters_after_observation(function: Any, follow_wrapped: bool = True) -> list[inspect.Parameter]:
    """Return all but the first parameter of a function or, for a torch module, of its `forward`."""
    forward = function.forward if is_torch_module(function) else function
    try:
        signature = signature_of(forward, follow_wrapped)
    except (TypeError, ValueError):  # some compiled functions have no signature
        return []
    return list(signature.parameters.values())[1:]


def _require_all_given(parameters: list[inspect.Parameter], given: frozenset[str]) -> None:
    """Refuse a function that has a required parameter which is not among the keywords that it will be given."""
    for parameter in parameters:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        has_default = parameter.default is not parameter.empty
        name = parameter.name
        if is_variadic or has_default or name in given:
            continue
        if name == "info":
            remedy = 'lambda obs, action_mask: policy(obs, {"action_mask": action_mask})'
        elif "mask" in name:
            remedy = f"lambda obs, action_masks: policy(obs, {name}=action_masks)"
        else:
            remedy = f"functools.partial(policy, {name}=...)"
        raise InputError(f"the policy needs `{name}`, and is given only the observation; pass `{remedy}`")


def _describe_input(observation: Observation, batch_size: int | None) -> str:
    noun = "observation" if batch_size is None else "batch"
    return f"the {noun} {shortened(observation)}"
