"""A comparison of a model's critic, Q-values and policy gradient with their exact values."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rodeo_env.core import Game
from rodeo_env.evaluation.policy_table import before_replies
from rodeo_env.evaluation.truth import GroundTruth
from rodeo_env.evaluation.values import by_state_number, costs_and_visits
from rodeo_env.solver import Solution, action_costs, build_layout, discounted_solution
from rodeo_env.utils import html_table, rounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRICS = (
    "critic_error",
    "critic_bias",
    "explained_variance",
    "overestimation",
    "q_star_error",
    "gradient_cosine",
    "best_move_share",
)
RAREST = 1e-14  # a state with a smaller share of the visits is left out

# A function of states and of a weight for each action in each. It returns the gradient, by the policy's parameters,
# of the weighted sum of the actions' probabilities.
Gradient = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """A model's estimates beside the truth, in the game's rewards and weighted by the policy's discounted visits.

    An actor-critic is compared with the policy that it samples from, and a Q-network with its greedy one.
    A metric that does not apply is None, and is left out of `as_dict`.

    Attributes:
        critic_error: The root mean square of critic − truth. Q-values count by their mean under the policy.
        critic_bias: The mean of critic − truth.
        explained_variance: 1 minus the variance of that error over the variance of the truth.
        overestimation: For Q-values, how far the highest is above the true value of the greedy policy.
        q_star_error: For Q-values, the root mean square of Q − Q* over the actions.
        gradient_cosine: For an actor-critic, the cosine between the exact policy gradient and the one that its
            critic's one-step advantages give.
        best_move_share: The share of the visits on which the policy makes a move that is best for its discount.
        discount: The model's own.
        states: The numbers of the states that the policy visits.
        weights: Each one's share of the visits.
        critic: The model's estimate in each.
        truth: The true value in each.
    """

    critic_error: float
    critic_bias: float
    explained_variance: float | None
    overestimation: float | None
    q_star_error: float | None
    gradient_cosine: float | None
    best_move_share: float
    discount: float
    game: Game
    states: np.ndarray
    weights: np.ndarray
    critic: np.ndarray
    truth: np.ndarray

    def as_dict(self) -> dict[str, float]:
        """Return the metrics that apply to this model, by name."""
        metrics = {name: getattr(self, name) for name in METRICS}
        return {name: value for name, value in metrics.items() if value is not None}

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the critic against the truth, and its error on the corral.

        Args:
            path: A .png, .pdf or .svg file to save it in.

        Returns:
            The Matplotlib figure.
        """
        from rodeo_env.plots import diagnosis_figure, saved  # late, since it loads Matplotlib

        is_finite = np.isfinite(self.truth)
        title = f"Critic error {self.critic_error:.3g}, bias {self.critic_bias:+.3g}".replace("inf", "∞")
        title += f", at a discount of {self.discount:g}"
        if not is_finite.all():
            title += ". States worth −∞ are left out"
        arrays = [array[is_finite] for array in (self.states, self.weights, self.critic, self.truth)]
        figure = diagnosis_figure(self.game, title, *arrays)
        return saved(figure, path)

    def _repr_html_(self) -> str:
        header = [f"Beside the truth, at a discount of {self.discount:g}", ""]
        rows = [[name.replace("_", " "), rounds(value)] for name, value in self.as_dict().items()]
        return html_table([header, *rows])

    def __repr__(self) -> str:
        metrics = ", ".join(f"{name}={value:.4g}" for name, value in self.as_dict().items())
        return f"Diagnosis({metrics})"


def diagnosis_of(truth: GroundTruth, estimates: np.ndarray, gradient: Gradient | None, limit: int) -> Diagnosis:
    """Compare a critic's estimates with the ground truth of its policy.

    Args:
        truth: The policy's exact values.
        estimates: A row for each state of the truth's chain, with one value or with a Q-value for each action.
        gradient: The policy's gradient function, or None to leave `gradient_cosine` out.
        limit: If the visits are infinite, only those within this many rounds are counted.
    """
    game = truth.game
    chain_states = truth.chain.states()
    states, weights = _visit_shares(truth, limit)
    optimum = discounted_solution(game, truth.discount)

    estimated_values = np.zeros(game.n_states)
    estimated_values[chain_states] = truth.values_of(estimates, chain_states)
    true_values = truth.v[states]
    errors = estimated_values[states] - true_values
    is_best_action = truth.by_own_action(optimum.regrets(states) == 0, states)
    best_move_probabilities = (truth.policy[states] * is_best_action).sum(axis=1)

    overestimation = None
    q_star_error = None
    gradient_cosine = None
    has_q_values = estimates.shape[1] > 1
    if has_q_values:
        q_values = estimates[np.searchsorted(chain_states, states)]
        overestimation = float(weights @ (np.nanmax(q_values, axis=1) - true_values))
        q_star_error = _q_star_error(q_values, truth, optimum, states, weights)
    elif gradient and np.isfinite(true_values).all():
        gradient_cosine = _gradient_cosine(gradient, truth, estimated_values, states, weights)

    return Diagnosis(
        critic_error=math.sqrt(weights @ errors**2),
        critic_bias=float(weights @ errors),
        explained_variance=_explained_variance(true_values, errors, weights),
        overestimation=overestimation,
        q_star_error=q_star_error,
        gradient_cosine=gradient_cosine,
        best_move_share=float(weights @ best_move_probabilities),
        discount=truth.discount,
        game=game,
        states=states,
        weights=weights,
        critic=estimated_values[states],
        truth=true_values,
    )


def _visit_shares(truth: GroundTruth, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the states that the policy visits, and each one's share of the visits.

    Infinite visits are counted only within `limit` rounds. A state rarer than `RAREST` is left out.
    """
    visits = truth.visits
    if visits.sum() == math.inf:
        _, limited_visits = costs_and_visits(replace(truth.chain, limit=limit), 1.0)
        visits = by_state_number(limited_visits)
    states = np.flatnonzero(visits > RAREST * visits.sum())
    return states, visits[states] / visits[states].sum()


def _explained_variance(true_values: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> float | None:
    """Return the share of the true values' variance that the critic explains, or None if they are flat or infinite."""
    if not np.isfinite(true_values).all():
        return None
    true_variance = _variance(true_values, weights)
    rounding = (1e-9 * np.abs(true_values).max()) ** 2
    if true_variance > rounding:
        return 1 - _variance(errors, weights) / true_variance
    return None


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    mean = weights @ values
    return float(weights @ (values - mean) ** 2)


def _q_star_error(
    q_values: np.ndarray, truth: GroundTruth, optimum: Solution, states: np.ndarray, weights: np.ndarray
) -> float | None:
    """Return the root mean square of Q − Q*, or None if no action has a finite difference.

    With a discount of 1 a move into a hopeless state is worth −∞, which no estimate reaches, and is left out.
    """
    optimal_costs = truth.by_own_action(optimum.q_values(states), states)
    errors = np.ma.masked_invalid(q_values + optimal_costs)  # a cost is the negative of a return
    if not errors.count():
        return None
    return math.sqrt(np.ma.average((errors**2).mean(axis=1), weights=weights))


def _gradient_cosine(
    gradient: Gradient, truth: GroundTruth, estimated_values: np.ndarray, states: np.ndarray, weights: np.ndarray
) -> float | None:
    """Return the cosine between the exact policy gradient and the critic's, or None if either is zero."""
    policy = truth.policy[states]

    def policy_gradient(q_values: np.ndarray) -> np.ndarray:
        # A baseline changes neither gradient, and taking off each one's own mean spares float32 a large cancellation.
        baseline = (policy * q_values).sum(axis=1, keepdims=True)
        advantages = np.where(policy > 0, q_values - baseline, 0.0)
        return gradient(states, weights[:, None] * advantages)

    estimated_q_values = _one_step_q_values(truth, estimated_values, states)
    exact = policy_gradient(truth.q[states])
    estimated = policy_gradient(estimated_q_values)
    norms = np.linalg.norm(exact) * np.linalg.norm(estimated)
    if not norms:
        return None
    return float(np.clip(exact @ estimated / norms, -1, 1))


def _one_step_q_values(truth: GroundTruth, values: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return the mean of reward + discount × `values` of the next state, for each action in each of `states`."""
    game = truth.game
    costs, after = np.zeros((2, game.n_cells, game.n_cells))
    bulls, robots = game.split(np.arange(game.n_states))
    costs[robots, bulls] = -values  # the kernels work in costs, which are minus returns
    truth.chain.sweeper().each_plane(before_replies, build_layout(game), costs, after, truth.discount)
    return -truth.by_own_action(action_costs(game, after, states), states)
