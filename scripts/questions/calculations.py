"""The seven questions, worked out for any game. docs/answers.md gives the reasoning."""

import math
from itertools import takewhile
from typing import Any

import numpy as np

from rodeo_env import duel
from rodeo_env import rules as r
from rodeo_env.core import Game, successors, unfinished_states
from rodeo_env.evaluation import Chain, optimal_survival
from rodeo_env.heuristics import WEIGHTS, Estimate, LowerBound, Terms
from rodeo_env.solver import Progress, Solution, cached_solution, solve
from rodeo_env.utils import require_memory

LISTED = 24  # positions of each kind; the counts are always whole
BYTES_PER_STATE = 1000
TAIL_END = 1e-9
MOST_FITTED, REWEIGHTINGS = 100_000, 50


def answer_all(game: Game, progress: Progress | None = None) -> dict[str, Any]:
    require_memory(BYTES_PER_STATE * game.n_states, f"Answering for {game.n_states:,} states")
    solution = cached_solution(game, progress)
    return {
        "game": game.keywords,
        "termination": termination(solution),
        "states": counts(game),
        "recurrence": recurrence(solution),
        "algorithm": algorithm(solution),
        "optimum": readings(solution, progress),
        "duel": {"free_bull": duel_verdict(game, True), "bound_bull": duel_verdict(game, False)},
        "heuristic": heuristics(solution),
    }


def termination(solution: Solution) -> dict[str, Any]:
    """The least k for which best play pens the bull within k rounds, half the time or more, from anywhere."""
    game, hopeful = solution.game, solution.finite_unfinished_states()
    k = p = None
    if len(hopeful):
        chain = Chain.of_actions(game, solution.policy, hopeful).long_run()
        k, unpenned = 0, np.ones(len(chain.states))
        while unpenned.max() > 0.5:
            k, unpenned = k + 1, chain.moves @ unpenned
        p = 1 - float(unpenned.max())
    tail = optimal_survival(game) if solution.t_star < math.inf else ()
    hopeless = np.flatnonzero(solution.values == math.inf)
    deadlocks = [
        state for state in hopeless.tolist() if r.is_deadlocked(game.rules, *r.state_cells(game.n_cells, state))
    ]
    return {
        "k": k,
        "p": p,
        "mean_bound": k / p if k and p else None,
        "hopeless_states": len(hopeless),
        "deadlocks": len(deadlocks),
        "deadlock_positions": _positions(game, deadlocks),
        "tail": list(takewhile(lambda chance: chance > TAIL_END, tail)),
    }


def counts(game: Game) -> dict[str, int]:
    seen, frontier = np.zeros(game.n_states + 1, bool), np.array([game.start])
    while len(frontier):
        seen[frontier] = True
        playing = frontier[~game.is_finished(frontier)]
        onward = successors(game, playing, np.ones((len(playing), game.n_actions)))[1]
        frontier = np.unique(onward[~seen[onward]])
    unfinished = unfinished_states(game)
    return {
        "cells": game.n_cells,
        "all": game.n_states,
        "unfinished": len(unfinished),
        "reachable": int(seen[:-1].sum()),
        "reachable_unfinished": int(seen[unfinished].sum()),
    }


def recurrence(solution: Solution) -> dict[str, Any]:
    game, (bull, robot) = solution.game, solution.game.start_cells
    mask = game.action_masks(np.array([bull]), np.array([robot]))[0]
    values = solution.action_values(game.corral.bull, game.corral.robot)
    return {
        "penned_states": int(np.count_nonzero(solution.values == 0)),
        "hopeless_states": solution.hopeless_states,
        "one_round_states": int(np.count_nonzero(solution.values == 1)),
        "moves_at_start": {r.Action(action).name: float(values[action]) for action in np.flatnonzero(mask).tolist()},
    }


def algorithm(solution: Solution) -> dict[str, float]:
    lower, upper = solution.bounds
    return {"sweeps": solution.sweeps, "residual": solution.residual, "lower": lower, "upper": upper}


def readings(solution: Solution, progress: Progress | None) -> dict[str, Any]:
    game = solution.game
    changes: list[dict[str, Any]] = [{name: not getattr(game, name)} for name in ("can_wait", "cut_corners", "lethal")]
    changes += [{"sight": sight} for sight in range(4) if sight != game.sight]
    changes += [{"temper": temper} for temper in (0.5, 0.8, 1.0) if temper != game.temper]
    others = ((change, solve(Game(game.corral, **game.options | change), progress=progress)) for change in changes)
    return {
        "t_star": solution.t_star,
        "why_hopeless": solution.why_hopeless(),
        "readings": [
            {"change": change, "t_star": other.t_star, "hopeless_states": other.hopeless_states}
            for change, other in others
        ],
    }


def duel_verdict(game: Game, free_bull: bool) -> dict[str, Any]:
    solution, start = duel.solve(game, free_bull), (game.corral.bull, game.corral.robot)
    return {
        "start": solution.winner(*start),
        "rounds": solution.rounds(*start),
        **solution.counts,
        "bull_positions": _positions(game, solution.positions("bull").tolist()),
    }


def heuristics(solution: Solution) -> dict[str, Any]:
    """The estimate with its constants fitted to this game, beside the classic's constants and the lower bound.

    The errors are means over the finite unfinished states. With no such state, there is nothing to fit.
    """
    game, hopeful = solution.game, solution.finite_unfinished_states()
    bound, estimate = LowerBound(game), Estimate(game)
    found: dict[str, Any] = {
        "classic_weights": dict(zip(Terms._fields, WEIGHTS, strict=True)),
        "t_star": solution.t_star,
        "bound_at_start": bound(game.corral.bull, game.corral.robot),
        **dict.fromkeys(("weights", "estimate_at_start", "estimate_error", "classic_error")),
        **dict.fromkeys(("mean_t_star", "walk_shortfall", "bound_shortfall")),
    }
    if not len(hopeful):
        return found
    cells, exact = game.split(hopeful), solution.values[hopeful]
    terms = estimate.terms(*cells)
    weights = _fitted(terms, exact)
    if solution.t_star < math.inf:
        found["estimate_at_start"] = float(estimate.terms(*game.split(np.array([game.start])))[0] @ weights)
    return found | {
        "weights": dict(zip(Terms._fields, weights.tolist(), strict=True)),
        "estimate_error": float(np.abs(exact - terms @ weights).mean() / exact.mean()),
        "classic_error": float(np.abs(exact - terms @ WEIGHTS).mean() / exact.mean()),
        "mean_t_star": float(exact.mean()),
        "walk_shortfall": float((exact - bound.walk[cells[0]]).mean()),
        "bound_shortfall": float((exact - bound.batch(*cells)).mean()),
    }


def _fitted(terms: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """The weights with the least mean error, to two decimals, by reweighted least squares."""
    rows = np.random.default_rng(0).permutation(len(exact))[:MOST_FITTED]
    terms, exact = terms[rows], exact[rows]
    # On a small corral a term may be constant, or follow from the others. It is left out.
    used: list[int] = []
    for term in range(terms.shape[1]):
        if np.linalg.matrix_rank(terms[:, [*used, term]]) > len(used):
            used.append(term)
    weights, trust = np.zeros(terms.shape[1]), np.ones(len(exact))
    for _ in range(REWEIGHTINGS):
        weights[used] = np.linalg.lstsq(terms[:, used] * trust[:, None], exact * trust)[0]
        trust = np.maximum(np.abs(exact - terms @ weights), 1e-4) ** -0.5
    return weights.round(2) + 0.0


def _positions(game: Game, states: list[int]) -> list[dict[str, Any]]:
    return [dict(zip(("bull", "robot"), game.decode(state), strict=True)) for state in states[:LISTED]]
