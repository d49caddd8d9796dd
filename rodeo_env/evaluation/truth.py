"""What a critic should say: the exact values, advantages and visits of a policy."""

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
    """Where a chain came from, for the questions that only the user's own objects can answer."""

    def observations(self, states: np.ndarray, is_one: bool) -> Any: ...

    def estimates(
        self, critic: Any, states: np.ndarray, batched: bool | None, reward_scale: float | None
    ) -> np.ndarray:
        """A row for each state, of one value or of Q-values, in the game's own rewards."""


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
        source: Source,
        effort: "Effort | None" = None,
    ) -> None:
        self.chain, self.game, self.discount, self.limit, self.policy = chain, chain.game, discount, chain.limit, policy
        self._bare_actions, self._source = bare_actions, source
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
        return self._source.observations(numbers, not np.ndim(states))

    def critic_error(self, critic: Any, *, batched: bool | None = None, reward_scale: float | None = None) -> float:
        """The root mean square of `critic` − `v`, weighted by `visits`.

        Args:
            critic: As for `diagnose`.
            batched: Whether the critic takes batches. By default that is found by trying.
            reward_scale: As for `diagnose`.

        Returns:
            The error, in the game's own rewards.

        Raises:
            ValueError: The critic gives no number for each state, its scale is unknown, or the visits are infinite.
        """
        if self.visits.sum() == math.inf:
            raise InputError("this policy may never finish, so its visits are infinite; pass a discount or a limit")
        states = np.flatnonzero(self.visits)
        values = self.values_of(self._source.estimates(critic, states, batched, reward_scale), states)
        return math.sqrt(np.average((values - self.v[states]) ** 2, weights=self.visits[states]))

    def values_of(self, estimates: np.ndarray, states: np.ndarray) -> np.ndarray:
        """A critic's value of each state: its one number, or the mean of its Q-values under the policy."""
        if estimates.shape[1] == 1:
            return estimates[:, 0]
        return (np.where(self.policy[states] > 0, estimates, 0.0) * self.policy[states]).sum(axis=1)

    def by_own_action(self, by_game_action: np.ndarray, states: Any = slice(None)) -> np.ndarray:
        """A row by the game's actions for each of these states, put in the order of the env's own actions."""
        bare = self._bare_actions
        return by_game_action if bare is None else np.take_along_axis(by_game_action, bare[states], axis=1)

    def __repr__(self) -> str:
        return (
            f"GroundTruth(expected_return={self.expected_return:.6g}, discount={self.discount:g}, limit={self.limit})"
        )
