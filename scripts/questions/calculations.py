"""The seven questions, worked out for any game. docs/answers.md gives the reasoning."""

import math
from itertools import takewhile
from typing import Any

import numpy as np

from rodeo_env import duel, rules
from rodeo_env.core import Game, successors, unfinished_states
from rodeo_env.evaluation import Chain, optimal_survival
from rodeo_env.heuristics import WEIGHTS, Estimate, LowerBound, Terms
from rodeo_env.solver import Progress, Solution, cached_solution, solve
from rodeo_env.utils import require_memory

POSITIONS_LISTED = 24  # of deadlocks, and of the bull's wins; the counts include those not listed
BYTES_PER_STATE = 1000
TAIL_END = 1e-9  # the tail is listed while its chance is above this
MOST_STATES_FITTED = 100_000
REWEIGHTINGS = 50
SMALLEST_RESIDUAL = 1e-4  # so that a state that is fitted exactly gets no infinite weight


def answer_all(game: Game, progress: Progress | None = None) -> dict[str, Any]:
    """Return the game's keywords and the answer to each question, as `rodeo answers --json` prints them."""
    require_memory(BYTES_PER_STATE * game.n_states, f"Answering for {game.n_states:,} states")
    solution = cached_solution(game, progress)
    return {
        "game": game.keywords,
        "termination": termination(solution),
        "states": state_counts(game),
        "recurrence": recurrence(solution),
        "algorithm": algorithm(solution),
        "optimum": optimum(solution, progress),
        "duel": {
            "free_bull": duel_verdict(game, free_bull=True),
            "bound_bull": duel_verdict(game, free_bull=False),
        },
        "heuristic": heuristics(solution),
    }


def termination(solution: Solution) -> dict[str, Any]:
    """Return the numbers that show that best play ends the game, and the states in which it cannot.

    From every state with a finite T*, best play pens the bull within `k` rounds with a chance of at least `p`. `k` is
    the least for which `p` is a half or more. `tail` is the chance, round by round, that play from the start goes on.
    `k` and `p` are None if no unfinished state has a finite T*, and `tail` is empty if the start has none.
    """
    game = solution.game
    k = None
    p = None
    finite_states = solution.finite_unfinished_states()
    if len(finite_states):
        k, p = _rounds_to_pen_half(solution, finite_states)
    survival = optimal_survival(game) if solution.t_star < math.inf else ()
    hopeless_states = np.flatnonzero(solution.values == math.inf).tolist()
    deadlocks = [state for state in hopeless_states if _is_deadlock(game, state)]
    return {
        "k": k,
        "p": p,
        "mean_bound": k / p if k and p else None,
        "hopeless_states": len(hopeless_states),
        "deadlocks": len(deadlocks),
        "deadlock_positions": _positions(game, deadlocks),
        "tail": list(takewhile(lambda chance: chance > TAIL_END, survival)),
    }


def state_counts(game: Game) -> dict[str, int]:
    """Count the game's states: all of them, the unfinished ones, and those that some play reaches from the start."""
    is_reached = np.zeros(game.n_states + 1, bool)  # the last entry stands for a crush, which is not counted
    frontier = np.array([game.start])
    while len(frontier):
        is_reached[frontier] = True
        playing = frontier[~game.is_finished(frontier)]
        every_action = np.ones((len(playing), game.n_actions))
        next_states = successors(game, playing, every_action)[1]
        frontier = np.unique(next_states[~is_reached[next_states]])
    unfinished = unfinished_states(game)
    return {
        "cells": game.n_cells,
        "all": game.n_states,
        "unfinished": len(unfinished),
        "reachable": int(is_reached[:-1].sum()),
        "reachable_unfinished": int(is_reached[unfinished].sum()),
    }


def recurrence(solution: Solution) -> dict[str, Any]:
    """Count the states whose T* is known outright, and give the value of each legal move at the start."""
    game = solution.game
    bull, robot = game.start_cells
    mask = game.action_masks(np.array([bull]), np.array([robot]))[0]
    legal_actions = np.flatnonzero(mask).tolist()
    action_values = solution.action_values(game.corral.bull, game.corral.robot)
    return {
        "penned_states": int(np.count_nonzero(solution.values == 0)),
        "hopeless_states": solution.hopeless_states,
        "one_round_states": int(np.count_nonzero(solution.values == 1)),
        "moves_at_start": {rules.Action(action).name: float(action_values[action]) for action in legal_actions},
    }


def algorithm(solution: Solution) -> dict[str, float]:
    """Return the work that value iteration took, its residual, and the bounds on T* that this proves."""
    lower, upper = solution.bounds
    return {"sweeps": solution.sweeps, "residual": solution.residual, "lower": lower, "upper": upper}


def optimum(solution: Solution, progress: Progress | None) -> dict[str, Any]:
    """Return T*, and under `readings` the T* of each game that differs in one rule. Each of those takes a solve."""
    game = solution.game
    changes: list[dict[str, Any]] = [{name: not getattr(game, name)} for name in ("can_wait", "cut_corners", "lethal")]
    changes += [{"sight": sight} for sight in range(4) if sight != game.sight]
    changes += [{"temper": temper} for temper in (0.5, 0.8, 1.0) if temper != game.temper]
    why_hopeless = solution.why_hopeless()
    variants = []
    for change in changes:
        options = game.options | change
        variant = solve(Game(game.corral, **options), progress=progress)
        variants.append({"change": change, "t_star": variant.t_star, "hopeless_states": variant.hopeless_states})
    return {"t_star": solution.t_star, "why_hopeless": why_hopeless, "readings": variants}


def duel_verdict(game: Game, free_bull: bool) -> dict[str, Any]:
    """Solve the duel. Return who wins the start and when, how many states each side wins, and some of the bull's."""
    solution = duel.solve(game, free_bull)
    bull = game.corral.bull
    robot = game.corral.robot
    return {
        "start": solution.winner(bull, robot),
        "rounds": solution.rounds(bull, robot),
        **solution.counts,
        "bull_positions": _positions(game, solution.positions("bull").tolist()),
    }


def heuristics(solution: Solution) -> dict[str, Any]:
    """Fit the estimate's weights to this game, and compare it with the classic's weights and with the lower bound.

    The errors are means over the finite unfinished states. With no such state there is nothing to fit, and the results
    of the fit are None.
    """
    game = solution.game
    finite_states = solution.finite_unfinished_states()
    bound = LowerBound(game)
    estimate = Estimate(game)
    answer: dict[str, Any] = {
        "classic_weights": dict(zip(Terms._fields, WEIGHTS, strict=True)),
        "t_star": solution.t_star,
        "bound_at_start": bound(game.corral.bull, game.corral.robot),
        "weights": None,
        "estimate_at_start": None,
        "estimate_error": None,
        "classic_error": None,
        "mean_t_star": None,
        "walk_shortfall": None,
        "bound_shortfall": None,
    }
    if not len(finite_states):
        return answer

    bulls, robots = game.split(finite_states)
    exact = solution.values[finite_states]
    terms = estimate.terms(bulls, robots)
    weights = _fit_weights(terms, exact)
    answer["weights"] = dict(zip(Terms._fields, weights.tolist(), strict=True))
    if solution.t_star < math.inf:
        start_cells = game.split(np.array([game.start]))
        [start_terms] = estimate.terms(*start_cells)
        answer["estimate_at_start"] = float(start_terms @ weights)
    answer["estimate_error"] = _relative_error(terms @ weights, exact)
    answer["classic_error"] = _relative_error(terms @ WEIGHTS, exact)
    answer["mean_t_star"] = float(exact.mean())
    answer["walk_shortfall"] = float((exact - bound.walk[bulls]).mean())
    answer["bound_shortfall"] = float((exact - bound.batch(bulls, robots)).mean())
    return answer


def _rounds_to_pen_half(solution: Solution, states: np.ndarray) -> tuple[int, float]:
    """Return the fewest rounds in which best play pens the bull at least half the time from each of `states`.

    The second result is the least chance of penning it within those rounds.
    """
    chain = Chain.of_actions(solution.game, solution.policy, states).long_run()
    rounds = 0
    chance_unpenned = np.ones(len(chain.states))
    while chance_unpenned.max() > 0.5:
        rounds += 1
        chance_unpenned = chain.moves @ chance_unpenned
    return rounds, 1 - float(chance_unpenned.max())


def _is_deadlock(game: Game, state: int) -> bool:
    bull, robot = rules.state_cells(game.n_cells, state)
    return rules.is_deadlocked(game.rules, bull, robot)


def _relative_error(estimates: np.ndarray, exact: np.ndarray) -> float:
    """Return the mean absolute error, as a share of the mean exact value."""
    return float(np.abs(exact - estimates).mean() / exact.mean())


def _fit_weights(terms: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Return the terms' weights with the least mean absolute error, to two decimals, by reweighted least squares."""
    sample = np.random.default_rng(0).permutation(len(exact))[:MOST_STATES_FITTED]
    terms = terms[sample]
    exact = exact[sample]
    columns = _independent_columns(terms)
    weights = np.zeros(terms.shape[1])
    row_scales = np.ones(len(exact))
    for _ in range(REWEIGHTINGS):
        scaled_terms = terms[:, columns] * row_scales[:, None]
        weights[columns] = np.linalg.lstsq(scaled_terms, exact * row_scales)[0]
        residuals = np.abs(exact - terms @ weights)
        # Squared, this weighs each row by 1 / residual, which turns its squared error into an absolute one.
        row_scales = np.maximum(residuals, SMALLEST_RESIDUAL) ** -0.5
    return weights.round(2) + 0.0  # which turns -0.0 into 0.0


def _independent_columns(terms: np.ndarray) -> list[int]:
    """Return the columns that do not follow from earlier ones. On a small corral some do, or are constant."""
    columns: list[int] = []
    for column in range(terms.shape[1]):
        if np.linalg.matrix_rank(terms[:, [*columns, column]]) > len(columns):
            columns.append(column)
    return columns


def _positions(game: Game, states: list[int]) -> list[dict[str, Any]]:
    """Return the bull's and the robot's position in each of the first few states."""
    positions = []
    for state in states[:POSITIONS_LISTED]:
        bull, robot = game.decode(state)
        positions.append({"bull": bull, "robot": robot})
    return positions
