"""Results of best play that many callers need, each worked out once for a game."""

import math
from collections import deque
from functools import lru_cache

import numpy as np

from rodeo_env.core import Game
from rodeo_env.solver.horizon import HorizonOptimum, Induction, action_costs
from rodeo_env.solver.planes import build_layout
from rodeo_env.solver.solution import Solution
from rodeo_env.solver.sweeps import Progress, Sweeper
from rodeo_env.solver.value_iteration import solve
from rodeo_env.utils import require_memory

MOST_KEPT = 10_000  # best costs; at this many, they are all forgotten

_latest_solutions: deque[Solution] = deque(maxlen=2)
# By the game, the time limit, whether a crush costs the rounds left, and a hash of the starts.
_best_costs: dict[tuple[Game, int, bool, int], float] = {}


def cached_solution(game: Game, progress: Progress | None = None) -> Solution:
    """Return `solve(game)`, shared between callers, who must not change it. The latest two are kept."""
    for solution in tuple(_latest_solutions):
        if solution.game == game:
            return solution
    solution = solve(game, progress=progress)
    solution.values.flags.writeable = False  # which makes its policy read-only too
    _latest_solutions.append(solution)
    return solution


@lru_cache(maxsize=1)
def discounted_solution(game: Game, discount: float) -> Solution:
    """Return the solution for the best returns under a discount from 0 to 1. The latest one is kept.

    A discount of 0 is solved as a horizon of 1. Very near 1, the tolerance is coarser than the usual 1e-9.
    """
    if discount == 0:
        return solve(game, horizon=1)
    tolerance = 1e-9
    if discount != 1:
        # Very near 1, floating point can prove only a coarser tolerance.
        provable = 1e-14 / (1 - discount)
        tolerance = min(0.5, max(tolerance, provable))
    return solve(game, tolerance, discount=discount)


horizon_optimum = lru_cache(maxsize=2)(HorizonOptimum)


def best_cost(
    game: Game, starts: np.ndarray, limit: int | None, capped: bool = False, progress: Progress | None = None
) -> float:
    """Return minus the best expected return within the time limit, averaged over the states `starts`.

    If `capped`, a crush costs the rounds left, not its 1,000; with no limit, the result is then the mean T*.
    """
    if limit is None:
        if game.lethal and not capped:
            solution = solve(game, discount=1.0, progress=progress)
        else:
            solution = cached_solution(game, progress)
        return float(solution.values[starts].mean())

    crush_costs_rounds_left = capped and game.lethal
    key = (game, limit, crush_costs_rounds_left, hash(starts.tobytes()))
    if key not in _best_costs:
        require_memory(16 * game.n_cells**2 + 100 * len(starts), f"Backward induction over {game.n_states:,} states")
        layout = build_layout(game)
        sweeper = Sweeper(game, progress=progress, stage="best return")
        induction = Induction(layout, sweeper, crush=float) if crush_costs_rounds_left else Induction(layout, sweeper)
        if len(_best_costs) >= MOST_KEPT:
            _best_costs.clear()
        costs = action_costs(game, induction.table(limit), starts)
        _best_costs[key] = float(costs.min(axis=1).mean())
    return _best_costs[key]


def is_hopeless(game: Game, starts: np.ndarray) -> bool:
    """Return whether any of the states `starts` has an infinite T*. This solves the game, unless it is cached."""
    values = cached_solution(game).values[starts]
    return bool((values == math.inf).any())


def forget_optima() -> None:
    """Empty every cache of this module. A benchmark calls this so that it times the whole work."""
    _latest_solutions.clear()
    _best_costs.clear()
    horizon_optimum.cache_clear()
    discounted_solution.cache_clear()
