"""Figures of best play that many callers need, each worked out once for a game."""

import math
from collections import deque
from functools import lru_cache
from typing import Any

import numpy as np

from rodeo_env.checks import number_between, whole_number
from rodeo_env.exact.chain import Chain
from rodeo_env.exact.greedy import read_greedy
from rodeo_env.exact.planes import build_layout
from rodeo_env.exact.policies import table_policy
from rodeo_env.exact.solution import Solution
from rodeo_env.exact.solver import BYTES_PER_STATE, Progress, backward_induction, solve
from rodeo_env.exact.sweeps import Sweeper, default_threads
from rodeo_env.game import Game, game_of
from rodeo_env.memory import require_memory

SHORTEST_LIMIT = 200
FIRST_SHORTCUT = 1024
LONGEST_HOPELESS_LIMIT = 10**6

_latest: deque[Solution] = deque(maxlen=2)


def optimum(game: Game, progress: Progress | None = None) -> Solution:
    """`solve(game)`, shared between callers, who must not change it. The latest two are kept."""
    for solution in tuple(_latest):
        if solution.game == game:
            return solution
    solution = solve(game, progress=progress)
    solution.values.flags.writeable = solution.policy.flags.writeable = False
    _latest.append(solution)
    return solution


def optimal_chain(solution: Solution) -> Chain:
    """The optimal policy's chain, from the corral's own start."""
    game = solution.game
    return Chain.explore(game, table_policy(game, solution.policy), np.array([game.start]))


def time_limit(game: Any, risk: float = 1e-6) -> int:
    """The shortest limit, from 200 up, that cuts the optimal policy off with a chance below `risk`."""
    return _time_limit(game_of(game), number_between("risk", risk, 1e-15, 1))


@lru_cache(maxsize=256)
def _time_limit(game: Game, risk: float) -> int:
    solution = optimum(game)
    if solution.t_star == math.inf:
        raise ValueError(f"{game.corral.name}: T* is infinite from the start: {solution.why_hopeless()}")
    tail = enumerate(optimal_chain(solution).survival())
    return max(SHORTEST_LIMIT, next(rounds for rounds, unfinished in tail if unfinished < risk))


def best_capped_rounds(game: Game, starts: np.ndarray, limit: int) -> float:
    """The least mean rounds from `starts` when an episode that does not pen the bull counts as `limit`."""
    shorter = FIRST_SHORTCUT
    while shorter < limit:
        # The figure only grows with the limit, and never past T*. So once it is there, it stays.
        t_star = optimum(game).values[starts]
        if (t_star == math.inf).any():
            whole_number("from a hopeless start, limit", limit, 1, LONGEST_HOPELESS_LIMIT)
            break
        values = _best_capped_values(game, shorter)[starts]
        if (values >= t_star * (1 - optimum(game).tolerance)).all():
            return float(values.mean())
        shorter *= 4
    return float(_best_capped_values(game, limit)[starts].mean())


@lru_cache(maxsize=4)
def _best_capped_values(game: Game, limit: int) -> np.ndarray:
    require_memory(BYTES_PER_STATE * game.n_cells**2, f"Backward induction over {game.n_states:,} states")
    layout, sweeper = build_layout(game), Sweeper(game, default_threads())
    after = backward_induction(layout, sweeper, limit, 1.0, crush=float)
    values, policy = np.empty(game.n_states), np.empty(game.n_states, np.int8)
    sweeper.each_plane(read_greedy, layout, after, 1.0, 0.0, values, policy)
    return values
