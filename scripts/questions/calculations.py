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
    """The errors are means over the finite unfinished states."""
    game, hopeful = solution.game, solution.finite_unfinished_states()
    bound, estimate, start = LowerBound(game), Estimate(game), (game.corral.bull, game.corral.robot)
    cells, exact = game.split(hopeful), solution.values[hopeful]
    errors: dict[str, float | None] = dict.fromkeys(
        ("mean_t_star", "walk_shortfall", "bound_shortfall", "estimate_error")
    )
    if len(hopeful):
        errors = {
            "mean_t_star": float(exact.mean()),
            "walk_shortfall": float((exact - bound.walk[cells[0]]).mean()),
            "bound_shortfall": float((exact - bound.batch(*cells)).mean()),
            "estimate_error": float(np.abs(exact - estimate.batch(*cells)).mean() / exact.mean()),
        }
    weights = dict(zip(Terms._fields, WEIGHTS, strict=True))
    return {
        "weights": weights,
        "bound_at_start": bound(*start),
        "estimate_at_start": estimate(*start),
        **errors,
    }


def _positions(game: Game, states: list[int]) -> list[dict[str, Any]]:
    return [dict(zip(("bull", "robot"), game.decode(state), strict=True)) for state in states[:LISTED]]
