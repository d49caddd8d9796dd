"""What a critic should say: the exact values, advantages and visits of a policy."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rodeo_env.core import game_of, unfinished_states
from rodeo_env.envs import each_part, member
from rodeo_env.evaluation.chain import Chain, as_probabilities
from rodeo_env.evaluation.env_adapter import EnvView
from rodeo_env.evaluation.losses import LONGEST_LIMIT
from rodeo_env.evaluation.session import Session, as_options, session
from rodeo_env.evaluation.values import by_state_number, costs_and_visits
from rodeo_env.solver import action_costs
from rodeo_env.utils import InputError, number_between, require_memory, whole_number

if TYPE_CHECKING:
    from rodeo_env.markov import Effort

BYTES_PER_STATE = 600
STATES_PER_BATCH = 8192


class GroundTruth:
    """A policy's exact figures in every state. They are returns, so negative, and 0 in a finished state.

    With `discount=1` and no limit, a state from which the policy may never finish has `-inf`. With a limit, they are
    the figures of the first round. Actions are the env's own, as the policy gives them to its wrappers.

    Attributes:
        v: The expected return, by state number.
        q: The same by state and action, with the policy followed afterwards.
        visits: The sum over t of `discount ** t` times the probability of each state after t rounds.
        policy: The probability of each action. In a finished state, where it is not asked, they are equal.
        expected_return: `v` at the start, or its mean over the starts.
        discount: As given.
        limit: As given.
    """

    def __init__(
        self,
        chain: Chain,
        discount: float,
        policy: np.ndarray,
        bare_actions: np.ndarray | None,
        show: Callable[[np.ndarray], Any],
        effort: "Effort | None" = None,
    ) -> None:
        self.chain, self.game, self.discount, self.limit, self.policy = chain, chain.game, discount, chain.limit, policy
        self._bare_actions, self._show = bare_actions, show
        after, visits = costs_and_visits(chain, discount, effort)
        self.q = 0.0 - self.by_own_action(action_costs(self.game, after, np.arange(self.game.n_states)))
        self.v = np.multiply(policy, self.q, out=np.zeros_like(policy), where=policy > 0).sum(axis=1)
        self.visits = by_state_number(visits)
        self.expected_return = float(self.v[chain.starts].mean())

    @cached_property
    def advantages(self) -> np.ndarray:
        """`q` − `v`, by state and action. It is 0 where both are `-inf`."""
        return np.subtract(self.q, self.v[:, None], out=np.zeros_like(self.q), where=self.q != self.v[:, None])

    def observations(self, states: Any) -> Any:
        """What the policy is shown in some states, through the env's wrappers and normalisers as they stand now.

        Args:
            states: State numbers, or one.

        Returns:
            A batch of observations, or one.

        Raises:
            ValueError: A number is no state of the game.
        """
        numbers = np.atleast_1d(states)
        self.game.split(numbers)
        return self._show(numbers) if np.ndim(states) else member(self._show(numbers), 0)

    def critic_error(self, critic: Any) -> float:
        """The root mean square of `critic` − `v`, weighted by `visits`.

        Args:
            critic: An array by state number, or a function of one observation or of a batch. It gives returns.

        Returns:
            The error, in rewards.

        Raises:
            ValueError: The critic gives no number for each state, or the visits are infinite.
        """
        if self.visits.sum() == math.inf:
            raise InputError("this policy may never finish, so its visits are infinite; pass a discount or a limit")
        states = np.flatnonzero(self.visits)
        if callable(critic):
            batches = np.array_split(states, -(-len(states) // STATES_PER_BATCH))
            values = np.concatenate([_values_of(critic, self._show(batch), len(batch)) for batch in batches])
        elif (table := _numbers(critic)).shape in ((self.game.n_states,), (self.game.n_states + self.game.lethal,)):
            values = table[states]
        else:
            raise InputError(f"a critic's table needs {self.game.n_states:,} values, not the shape {np.shape(critic)}")
        return math.sqrt(np.average((values - self.v[states]) ** 2, weights=self.visits[states]))

    def by_own_action(self, by_game_action: np.ndarray, states: Any = slice(None)) -> np.ndarray:
        """A row by the game's actions for each of these states, put in the order of the env's own actions."""
        bare = self._bare_actions
        return by_game_action if bare is None else np.take_along_axis(by_game_action, bare[states], axis=1)

    def __repr__(self) -> str:
        return (
            f"GroundTruth(expected_return={self.expected_return:.6g}, discount={self.discount:g}, limit={self.limit})"
        )


def ground_truth(
    env: Any,
    policy: Any,
    discount: float = 0.99,
    *,
    start: Any = None,
    limit: int | None = None,
    deterministic: bool = True,
) -> GroundTruth:
    """The exact V, Q, advantages and visits of a policy. It is asked about every unfinished state.

    Args:
        env: As for `evaluate`, but of one game.
        policy: Any that `evaluate` takes.
        discount: From 0 to 1.
        start: Where the visits begin, in place of the env's start.
        limit: A time limit of up to a million. The env's own is not used, since a critic usually looks past it.
        deterministic: Follow a model's greedy actions; if False, the distribution that it samples from.

    Returns:
        The figures, as returns.

    Raises:
        NotExactError: As for `evaluate`.
        ValueError: An argument is wrong.
        PrecisionError: With a discount very near 1, the policy has a loop that it leaves too rarely.
    """
    discount = number_between("discount", discount, 0, 1)
    with asked(env, policy, limit, deterministic, start) as (asking, view, starts):
        whole_number("limit", asking.limit or 1, 1, LONGEST_LIMIT)
        found = follow_closely(asking, view, starts, everywhere=True)
    return GroundTruth(found[0], discount, *found[1:], partial(_shown, env, policy, limit, deterministic))


@contextmanager
def asked(
    env: Any, policy: Any, limit: Any, deterministic: bool, start: Any = None
) -> Iterator[tuple[Session, EnvView, np.ndarray]]:
    with session(env, policy, limit, deterministic) as asking:
        game = game_of(env)
        require_memory(BYTES_PER_STATE * game.n_states, f"The ground truth of {game.n_states:,} states")
        yield (
            asking,
            asking.view(game, None, start is not None),
            asking.stack.setup.starts.choose(as_options(game, start)),
        )


def follow_closely(
    asking: Session, view: EnvView, starts: np.ndarray, everywhere: bool
) -> tuple[Chain, np.ndarray, np.ndarray | None]:
    """The chain, the policy's own probabilities and, if the env changes actions, what each of its own becomes."""
    game, space = view.game, asking.stack.action_space
    own = space if isinstance(space, gym.spaces.Discrete) else None
    count = int(own.n) if own else game.n_actions
    probabilities = np.full((game.n_states, count), 1 / count)

    def hear(states: np.ndarray, answers: np.ndarray) -> None:
        if own:
            probabilities[states] = np.eye(count)[answers - own.start] if answers.ndim == 1 else answers
        else:
            probabilities[states] = as_probabilities(game, view.bare_answers(states, answers))

    chain = asking.explore(view, starts, everywhere=everywhere, hear=hear)
    if not own or not view.changes_actions:
        return chain, probabilities, None
    bare_actions, states = np.zeros(probabilities.shape, np.int64), chain.states()
    for action in range(count):
        bare_actions[states, action] = view.bare_answers(states, np.full(len(states), action + own.start))
    return chain, probabilities, bare_actions


def as_table(env: Any, policy: Any) -> np.ndarray:
    """A policy as an array by state number, of the game's own actions or their probabilities."""
    with asked(env, policy, None, True, {}) as (asking, view, _):
        states = unfinished_states(view.game)
        answers = view.bare_answers(states, asking.answer(view, states, None))
    table = (
        np.zeros(view.game.n_states, np.int8)
        if answers.ndim == 1
        else np.eye(view.game.n_actions)[[0] * view.game.n_states]
    )
    table[states] = answers
    return table


def _shown(env: Any, policy: Any, limit: int | None, deterministic: bool, states: np.ndarray) -> Any:
    with asked(env, policy, limit, deterministic, {}) as (asking, view, _):
        return asking.policy.shown(view, states)


def _values_of(critic: Callable[[Any], Any], observations: Any, count: int) -> np.ndarray:
    """A batch is tried first. One more row than is needed keeps its length from being taken for an observation's."""
    rows = np.arange(count + 11) % count
    try:
        values = _numbers(critic(each_part(lambda part: part[rows], observations)))
        if values.shape == rows.shape:
            return values[:count]
    except Exception:  # if it takes no single observation either, the error comes again below
        pass
    values = np.array([_numbers(critic(member(observations, row))) for row in range(count)])
    if values.shape != (count,):
        raise InputError(f"a critic must give one number for each observation, not the shape {values.shape[1:]}")
    return values


def _numbers(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, float).squeeze()
