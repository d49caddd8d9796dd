"""A time limit that suits a game."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from rodeo_env.core import Game, game_of
from rodeo_env.evaluation.chain import Chain, require_room, rounds_to_pen
from rodeo_env.solver import MAX_HORIZON, Progress, cached_solution
from rodeo_env.utils import InputError, number_between, whole_number

SHORTEST_LIMIT = 200
RISK = 1e-6
LIMIT_IN_OPTIMA = 4  # so that a policy which never pens the bull has a gap of at least 300%


def time_limit(game: Any, risk: float = RISK, progress: Progress | None = None) -> int:
    """The shortest limit that is at least 200 and at least 4 × T*, and that seldom cuts the optimal policy off.

    Args:
        game: A `Game` or an env.
        risk: The optimal policy is cut off with a probability below this.
        progress: As for `solve`.

    Returns:
        The limit, in rounds.

    Raises:
        ValueError: The start is hopeless.
    """
    game, risk = game_of(game), number_between("risk", risk, 1e-15, 1)
    known = _limits(game, risk)
    if not known:
        safe = safe_limit(game, risk, progress)
        known.append(max(safe, math.ceil(LIMIT_IN_OPTIMA * cached_solution(game).t_star * (1 - 1e-9))))
    return known[0]


def usual_limit(game: Game, progress: Progress | None = None) -> int:
    """Return the limit that the commands use: `time_limit`, or the shortest limit where the start is hopeless."""
    require_room(game)
    is_hopeless = cached_solution(game, progress).t_star == math.inf
    limit = SHORTEST_LIMIT if is_hopeless else time_limit(game, progress=progress)
    require_gap(game, limit)
    return limit


@lru_cache(maxsize=256)
def _limits(game: Game, risk: float) -> list[int]:
    return []


def safe_limit(game: Game, risk: float = RISK, progress: Progress | None = None) -> int:
    """The shortest limit, from 200 up, that cuts the optimal policy off with a probability below `risk`."""
    solution = cached_solution(game, progress)
    if solution.t_star == math.inf:
        raise InputError(f"{game.corral.name}: T* is infinite from the start: {solution.why_hopeless()}")
    negligible = risk * 1e-9 / game.n_cells
    tail = enumerate(optimal_survival(game, negligible, progress))
    return max(SHORTEST_LIMIT, next(rounds for rounds, unfinished in tail if unfinished < risk))


def require_gap(game: Game, limit: int) -> None:
    """Refuse a game and a limit under which no policy can pen the bull, so that none is better than another."""
    limit, solution = whole_number("limit", limit, 1, MAX_HORIZON), cached_solution(game)
    if solution.t_star <= limit or rounds_to_pen(game, np.array([game.start]), limit):
        return
    fewest = rounds_to_pen(game, np.array([game.start]), MAX_HORIZON)
    if fewest is None:
        raise InputError(
            f"{game.corral.name}: no policy can ever pen the bull, so there is no gap: {solution.why_hopeless()}"
        )
    raise InputError(
        f"no policy can pen the bull within {limit} rounds, so there is no gap; it takes at least {fewest}"
    )


def optimal_survival(game: Game, negligible: float = 0.0, progress: Progress | None = None) -> Iterator[float]:
    """Under best play from the corral's own start, the probability of playing on after 0, 1, 2, … rounds."""
    chain = Chain.of_actions(game, cached_solution(game).policy, np.array([game.start]), progress)
    yield from (moment.playing for moment in chain.moments(negligible, progress, "time limit"))
    yield 0.0
