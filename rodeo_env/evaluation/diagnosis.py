"""Why a model falls short: its critic, its Q-values and its gradient, each beside the truth."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.core import Game
from rodeo_env.evaluation import policy_table as t
from rodeo_env.evaluation.critics import Critic, sb3_critic, trained_reward_scale
from rodeo_env.evaluation.limits import SHORTEST_LIMIT
from rodeo_env.evaluation.truth import STATES_PER_BATCH, GroundTruth, asked, follow_closely
from rodeo_env.evaluation.values import by_state_number, costs_and_visits
from rodeo_env.solver import Solution, action_costs, build_layout, discounted_solution
from rodeo_env.utils import InputError, html_table, number_between, rounds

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
RAREST = 1e-14  # a state with a smaller share of the visits is not read off the model


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """A model's estimates beside the truth, in the env's rewards and weighted by the policy's discounted visits.

    An actor-critic is held to the policy that it samples from, and a Q-network or a Q-table to its greedy one.
    A figure that does not apply is None, and is left out of `as_dict`.

    Attributes:
        critic_error: The root mean square of critic − truth. A Q-network's critic is its highest Q-value.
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
        from rodeo_env.plots import diagnosis_figure, saved

        return saved(diagnosis_figure(self), path)

    def _repr_html_(self) -> str:
        rows = [[name.replace("_", " "), rounds(figure)] for name, figure in self.as_dict().items()]
        return html_table([[f"Beside the truth, at a discount of {self.discount:g}", ""], *rows])

    def __repr__(self) -> str:
        return f"Diagnosis({', '.join(f'{name}={figure:.4g}' for name, figure in self.as_dict().items())})"


def diagnose(
    env: Any,
    model: Any,
    *,
    start: Any = None,
    reward_scale: float | None = None,
    gradient: bool = True,
    bounded: bool = False,
) -> Diagnosis:
    """Hold a model's critic to the truth, with the model's own discount, and its reward scale or normaliser undone.

    Args:
        env: As for `evaluate`, but of one game.
        model: A PPO, A2C or DQN of Stable-Baselines3, one of their kin in sb3-contrib, or one of our learners.
        start: Where the visits begin, in place of the env's start.
        reward_scale: What the env's rewards were multiplied by in training. By default it is found by stepping the
            model's training env or, for a loaded model, `env`.
        gradient: Work out `gradient_cosine`, which takes most of the time for a large network.
        bounded: For a discount of 1, give the linear solves a few seconds' work at most.

    Returns:
        The figures, and a plot.

    Raises:
        ValueError: The model has no critic, or its rewards were clipped or shaped, so its critic is in other units.
        NotExactError: As for `evaluate`.
        PrecisionError: With a discount of 1, the policy has a loop that it leaves too rarely.
    """
    from rodeo_env.markov import Effort

    critic = _critic_of(model)
    if reward_scale is not None:
        scale = number_between("reward_scale", reward_scale, 1e-12, 1e12)
    else:
        scale = critic.reward_scale or trained_reward_scale(model, env)
    with asked(env, model, None, critic.values is None, start) as (asking, view, starts):
        chain, policy, bare_actions = follow_closely(asking, view, starts, everywhere=False)
        truth = GroundTruth(
            chain,
            critic.discount,
            policy,
            bare_actions,
            lambda states: asking.policy.shown(view, states),
            Effort.bounded() if bounded else None,
        )
        visits = truth.visits
        if visits.sum() == math.inf:  # it may never finish, so the visits are counted for as long as an episode lasts
            visits = by_state_number(
                costs_and_visits(replace(chain, limit=asking.stack.limit or SHORTEST_LIMIT), 1.0)[1]
            )
        states = np.flatnonzero(visits > RAREST * visits.sum())
        weights, best = visits[states] / visits[states].sum(), discounted_solution(view.game, critic.discount)
        on_best = truth.by_own_action(best.regrets(states) == 0, states)
        figures: dict[str, Any] = dict.fromkeys(FIGURES) | {
            "best_move_share": float(weights @ (policy[states] * on_best).sum(axis=1))
        }
        if critic.action_values:
            q = _read(critic.action_values, truth, states) / scale
            estimates, figures["q_star_error"] = np.nanmax(q, axis=1), _distance(q, truth, best, states, weights)
        else:
            assert critic.values
            everywhere, reached = np.zeros(view.game.n_states), chain.states()
            everywhere[reached] = _read(critic.values, truth, reached) / scale
            estimates = everywhere[states]
            if gradient and critic.probabilities and np.isfinite(truth.v[states]).all():

                def masks(batch: np.ndarray) -> np.ndarray | None:
                    return view.show(batch, True)[1] if asking.wants_masks else None

                figures["gradient_cosine"] = _gradient_cosine(critic, truth, everywhere, states, weights, masks)

    values = truth.v[states]
    errors = estimates - values
    figures["critic_error"], figures["critic_bias"] = math.sqrt(weights @ errors**2), float(weights @ errors)
    figures["overestimation"] = figures["critic_bias"] if critic.action_values else None
    if np.isfinite(values).all() and (spread := _variance(values, weights)) > (1e-9 * np.abs(values).max()) ** 2:
        figures["explained_variance"] = 1 - _variance(errors, weights) / spread
    return Diagnosis(
        **figures,
        discount=critic.discount,
        game=view.game,
        states=states,
        weights=weights,
        critic=estimates,
        truth=values,
    )


def _critic_of(model: Any) -> Critic:
    if hasattr(model, "get_vec_normalize_env"):
        return sb3_critic(model)
    if callable(getattr(model, "critic", None)) and hasattr(model, "observer_for"):
        return model.critic()
    raise InputError(
        f"{type(model).__name__} has no critic that `diagnose` can read; for one of your own, use "
        "`ground_truth(env, policy).critic_error(critic)`"
    )


def _batches(states: np.ndarray) -> list[np.ndarray]:
    return np.array_split(np.arange(len(states)), -(-len(states) // STATES_PER_BATCH))


def _read(function: Callable[[Any], np.ndarray], truth: GroundTruth, states: np.ndarray) -> np.ndarray:
    return np.concatenate([function(truth.observations(states[rows])) for rows in _batches(states)])


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    return float(weights @ (values - weights @ values) ** 2)


def _distance(
    q: np.ndarray, truth: GroundTruth, best: Solution, states: np.ndarray, weights: np.ndarray
) -> float | None:
    """With a discount of 1 a move into a hopeless state is worth −∞, which no estimate reaches, and is left out."""
    errors = np.ma.masked_invalid(q + truth.by_own_action(best.q_values(states), states))
    return math.sqrt(np.ma.average((errors**2).mean(axis=1), weights=weights)) if errors.count() else None


def _gradient_cosine(
    critic: Critic,
    truth: GroundTruth,
    estimates: np.ndarray,
    states: np.ndarray,
    weights: np.ndarray,
    masks: Callable[[np.ndarray], np.ndarray | None],
) -> float | None:
    import torch

    assert critic.probabilities
    game = truth.game
    costs, after = np.zeros((2, game.n_cells, game.n_cells))
    costs[game.split(np.arange(game.n_states))[::-1]] = -estimates
    truth.chain.sweeper().each_plane(t.before_replies, build_layout(game), costs, after, critic.discount)
    policy, gradients = truth.policy[states], np.zeros((2, sum(each.numel() for each in critic.parameters)))
    believed = -truth.by_own_action(action_costs(game, after, states), states)
    # A baseline changes neither gradient, and taking off each one's own mean spares float32 a large cancellation.
    advantages = [
        np.where(policy > 0, q - (policy * q).sum(axis=1, keepdims=True), 0.0) for q in (truth.q[states], believed)
    ]
    for rows in _batches(states):
        with torch.enable_grad():
            probabilities = critic.probabilities(truth.observations(states[rows]), masks(states[rows]))
            for gradient, advantage in zip(gradients, advantages, strict=True):
                objective = (probabilities * probabilities.new_tensor(weights[rows, None] * advantage[rows])).sum()
                parts = torch.autograd.grad(objective, critic.parameters, retain_graph=True, materialize_grads=True)
                gradient += torch.cat([part.flatten() for part in parts]).cpu().numpy()
    exact, believed = gradients
    lengths = np.linalg.norm(exact) * np.linalg.norm(believed)
    return float(np.clip(exact @ believed / lengths, -1, 1)) if lengths else None
