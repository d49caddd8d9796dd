"""The exact values, advantages and visits of a policy, against which a critic can be measured."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rodeo_env.evaluation.chain import Chain
from rodeo_env.evaluation.values import by_state_number, costs_and_visits
from rodeo_env.solver import action_costs
from rodeo_env.utils import InputError

if TYPE_CHECKING:
    from rodeo_env.markov import Effort


class Source(Protocol):
    """The env and the policy that a chain came from, for the questions that only the user's own objects can answer."""

    def observations(self, states: np.ndarray, is_one: bool) -> Any:
        """Return a batch of what the policy is shown in these states, or with `is_one` the first observation."""

    def estimates(
        self, critic: Any, states: np.ndarray, batched: bool | None, reward_scale: float | None
    ) -> np.ndarray:
        """Return a critic's row for each state, of one value or of Q-values, in the game's own rewards."""


class GroundTruth:
    """A policy's exact values in every state. They are returns, so negative, and 0 in a finished state.

    With `discount=1` and no limit, a state from which the policy may never finish has `-inf`. With a limit, they are
    the values of the first round. Actions are the env's own, as the policy gives them to its wrappers.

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
        source: Source,
        effort: "Effort | None" = None,
    ) -> None:
        self.chain = chain
        self.game = chain.game
        self.discount = discount
        self.limit = chain.limit
        self.policy = policy
        self._bare_actions = bare_actions  # by state and action of the env's: the game's action, if they differ
        self._source = source
        after, visits = costs_and_visits(chain, discount, effort)
        costs = action_costs(self.game, after, np.arange(self.game.n_states))
        self.q = 0.0 - self.by_own_action(costs)  # plain negation would give -0.0 in a finished state
        # An action that is never taken adds nothing, even if it is worth -inf.
        weighted_q = np.multiply(policy, self.q, out=np.zeros_like(policy), where=policy > 0)
        self.v = weighted_q.sum(axis=1)
        self.visits = by_state_number(visits)
        self.expected_return = float(self.v[chain.starts].mean())

    @cached_property
    def advantages(self) -> np.ndarray:
        """`q` − `v`, by state and action. It is 0 where both are `-inf`."""
        v = self.v[:, None]
        return np.subtract(self.q, v, out=np.zeros_like(self.q), where=self.q != v)

    def observations(self, states: Any) -> Any:
        """Return what the policy is shown in some states, through the wrappers and normalisers as they stand now.

        Args:
            states: State numbers, or one.

        Returns:
            A batch of observations, or one.

        Raises:
            ValueError: A number is no state of the game.
        """
        numbers = np.atleast_1d(states)
        self.game.split(numbers)  # which refuses a number that is no state
        return self._source.observations(numbers, is_one=np.ndim(states) == 0)

    def critic_error(self, critic: Any, *, batched: bool | None = None, reward_scale: float | None = None) -> float:
        """Return the root mean square of `critic` − `v`, weighted by `visits`.

        Args:
            critic: As for `diagnose`.
            batched: As for `evaluate`, but for the critic.
            reward_scale: As for `diagnose`.

        Returns:
            The error, in the game's own rewards.

        Raises:
            ValueError: The critic gives no number for each state, its scale is unknown, or the visits are infinite.
        """
        if self.visits.sum() == math.inf:
            raise InputError("this policy may never finish, so its visits are infinite; pass a discount or a limit")
        states = np.flatnonzero(self.visits)
        estimates = self._source.estimates(critic, states, batched, reward_scale)
        errors = self.values_of(estimates, states) - self.v[states]
        return math.sqrt(np.average(errors**2, weights=self.visits[states]))

    def values_of(self, estimates: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return a critic's value of each state: its one number, or the mean of its Q-values under the policy."""
        if estimates.shape[1] == 1:
            return estimates[:, 0]
        policy = self.policy[states]
        q_values = np.where(policy > 0, estimates, 0.0)
        return (q_values * policy).sum(axis=1)

    def by_own_action(self, by_game_action: np.ndarray, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Reorder the columns from the game's actions to the wrapped env's own. There is a row for each of `states`."""
        if self._bare_actions is None:
            return by_game_action
        return np.take_along_axis(by_game_action, self._bare_actions[states], axis=1)

    def __repr__(self) -> str:
        return (
            f"GroundTruth(expected_return={self.expected_return:.6g}, discount={self.discount:g}, limit={self.limit})"
        )
