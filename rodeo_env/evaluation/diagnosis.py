"""Why a model falls short: its critic, its Q-values and its gradient, each beside the truth."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.core import Game
from rodeo_env.evaluation import policy_table as t
from rodeo_env.evaluation.truth import GroundTruth
from rodeo_env.evaluation.values import by_state_number, costs_and_visits
from rodeo_env.solver import Solution, action_costs, build_layout, discounted_solution
from rodeo_env.utils import html_table, rounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = (
    "critic_error",
    "critic_bias",
    "explained_variance",
    "overestimation",
    "q_star_error",
    "gradient_cosine",
    "best_move_share",
)
RAREST = 1e-14  # a state with a smaller share of the visits is left out

# From states and the weight of each action's probability there, the gradient of their weighted sum.
Gradient = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """A model's estimates beside the truth, in the game's rewards and weighted by the policy's discounted visits.

    An actor-critic is compared with the policy that it samples from, and a Q-network with its greedy one.
    A figure that does not apply is None, and is left out of `as_dict`.

    Attributes:
        critic_error: The root mean square of critic − truth. Q-values count by their mean under the policy.
        critic_bias: The mean of critic − truth.
        explained_variance: 1 minus the variance of that error over the variance of the truth.
        overestimation: For Q-values, how far the highest is above the true value of the greedy policy.
        q_star_error: For Q-values, the root mean square of Q − Q* over the actions.
        gradient_cosine: For an actor-critic, the cosine between the exact policy gradient and the one that its
            critic's one-step advantages give.
        best_move_share: The share of the visits on which it makes a move that is best for its discount.
        discount: The model's own.
        states: The numbers of the states that it visits.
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
        """The figures that apply, by name."""
        return {name: figure for name in FIGURES if (figure := getattr(self, name)) is not None}

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the critic against the truth, and its error on the corral.

        Args:
            path: A .png, .pdf or .svg file to save it in.

        Returns:
            The Matplotlib figure.
        """
        from rodeo_env.plots import diagnosis_figure, saved  # late, since it loads Matplotlib

        finite = np.isfinite(self.truth)
        title = f"Critic error {self.critic_error:.3g}, bias {self.critic_bias:+.3g}".replace("inf", "∞")
        title += f", at a discount of {self.discount:g}"
        if not finite.all():
            title += ". States worth −∞ are left out"
        arrays = (each[finite] for each in (self.states, self.weights, self.critic, self.truth))
        return saved(diagnosis_figure(self.game, title, *arrays), path)

    def _repr_html_(self) -> str:
        rows = [[name.replace("_", " "), rounds(figure)] for name, figure in self.as_dict().items()]
        return html_table([[f"Beside the truth, at a discount of {self.discount:g}", ""], *rows])

    def __repr__(self) -> str:
        return f"Diagnosis({', '.join(f'{name}={figure:.4g}' for name, figure in self.as_dict().items())})"


def diagnosis_of(truth: GroundTruth, estimates: np.ndarray, gradient: Gradient | None, limit: int) -> Diagnosis:
    """`estimates` has a row for each of the chain's states. Visits that never end are counted within `limit`."""
    game, visits, reached = truth.game, truth.visits, truth.chain.states()
    if visits.sum() == math.inf:
        visits = by_state_number(costs_and_visits(replace(truth.chain, limit=limit), 1.0)[1])
    states = np.flatnonzero(visits > RAREST * visits.sum())
    weights, best = visits[states] / visits[states].sum(), discounted_solution(game, truth.discount)
    believed = np.zeros(game.n_states)
    believed[reached] = truth.values_of(estimates, reached)
    values, on_best = truth.v[states], truth.by_own_action(best.regrets(states) == 0, states)
    errors = believed[states] - values
    figures: dict[str, Any] = dict.fromkeys(FIGURES) | {
        "critic_error": math.sqrt(weights @ errors**2),
        "critic_bias": float(weights @ errors),
        "best_move_share": float(weights @ (truth.policy[states] * on_best).sum(axis=1)),
    }
    if estimates.shape[1] > 1:
        q = estimates[np.searchsorted(reached, states)]
        figures["overestimation"] = float(weights @ (np.nanmax(q, axis=1) - values))
        figures["q_star_error"] = _distance(q, truth, best, states, weights)
    elif gradient and np.isfinite(values).all():
        figures["gradient_cosine"] = _gradient_cosine(gradient, truth, believed, states, weights)
    if np.isfinite(values).all() and (spread := _variance(values, weights)) > (1e-9 * np.abs(values).max()) ** 2:
        figures["explained_variance"] = 1 - _variance(errors, weights) / spread
    return Diagnosis(
        **figures,
        discount=truth.discount,
        game=game,
        states=states,
        weights=weights,
        critic=believed[states],
        truth=values,
    )


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    return float(weights @ (values - weights @ values) ** 2)


def _distance(
    q: np.ndarray, truth: GroundTruth, best: Solution, states: np.ndarray, weights: np.ndarray
) -> float | None:
    """With a discount of 1 a move into a hopeless state is worth −∞, which no estimate reaches, and is left out."""
    errors = np.ma.masked_invalid(q + truth.by_own_action(best.q_values(states), states))
    return math.sqrt(np.ma.average((errors**2).mean(axis=1), weights=weights)) if errors.count() else None


def _gradient_cosine(
    gradient: Gradient, truth: GroundTruth, estimates: np.ndarray, states: np.ndarray, weights: np.ndarray
) -> float | None:
    game = truth.game
    costs, after = np.zeros((2, game.n_cells, game.n_cells))
    costs[game.split(np.arange(game.n_states))[::-1]] = -estimates
    truth.chain.sweeper().each_plane(t.before_replies, build_layout(game), costs, after, truth.discount)
    policy = truth.policy[states]
    believed = -truth.by_own_action(action_costs(game, after, states), states)
    # A baseline changes neither gradient, and taking off each one's own mean spares float32 a large cancellation.
    advantages = [
        np.where(policy > 0, q - (policy * q).sum(axis=1, keepdims=True), 0.0) for q in (truth.q[states], believed)
    ]
    exact, believed = (gradient(states, weights[:, None] * advantage) for advantage in advantages)
    lengths = np.linalg.norm(exact) * np.linalg.norm(believed)
    return float(np.clip(exact @ believed / lengths, -1, 1)) if lengths else None
