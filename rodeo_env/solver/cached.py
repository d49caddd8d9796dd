"""Figures of best play that many callers need, each worked out once for a game."""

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

MOST_KEPT = 10_000

_latest: deque[Solution] = deque(maxlen=2)
_best_costs: dict[tuple[Game, int, bool, int], float] = {}


def cached_solution(game: Game, progress: Progress | None = None) -> Solution:
    """`solve(game)`, shared between callers, who must not change it. The latest two are kept."""
    for solution in tuple(_latest):
        if solution.game == game:
            return solution
    solution = solve(game, progress=progress)
    solution.values.flags.writeable = False  # and so is its policy
    _latest.append(solution)
    return solution


@lru_cache(maxsize=1)
def discounted_solution(game: Game, discount: float) -> Solution:
    """The best returns with a discount from 0 to 1. Very near 1, floating point can prove only a coarser tolerance."""
    if discount == 0:
        return solve(game, horizon=1)
    return solve(game, 1e-9 if discount == 1 else min(0.5, max(1e-9, 1e-14 / (1 - discount))), discount=discount)


horizon_optimum = lru_cache(maxsize=2)(HorizonOptimum)


def best_cost(
    game: Game, starts: np.ndarray, limit: int | None, capped: bool = False, progress: Progress | None = None
) -> float:
    """Minus the best expected return from `starts`. If `capped`, a crush costs the rounds left, not its 1,000."""
    if limit is None:
        solution = (
            solve(game, discount=1.0, progress=progress)
            if game.lethal and not capped
            else cached_solution(game, progress)
        )
        return float(solution.values[starts].mean())
    key = game, limit, capped and game.lethal, hash(starts.tobytes())
    if key not in _best_costs:
        require_memory(16 * game.n_cells**2 + 100 * len(starts), f"Backward induction over {game.n_states:,} states")
        layout, sweeper = build_layout(game), Sweeper(game, progress=progress, stage="best return")
        induction = Induction(layout, sweeper, crush=float) if key[2] else Induction(layout, sweeper)
        if len(_best_costs) >= MOST_KEPT:
            _best_costs.clear()
        _best_costs[key] = float(action_costs(game, induction.table(limit), starts).min(axis=1).mean())
    return _best_costs[key]


def is_hopeless(game: Game, starts: np.ndarray) -> bool:
    return bool((cached_solution(game).values[starts] == math.inf).any())


def forget_optima() -> None:
    """Free what has been kept. A benchmark calls this so that it times the whole work."""
    _latest.clear()
    _best_costs.clear()
    horizon_optimum.cache_clear()
    discounted_solution.cache_clear()
