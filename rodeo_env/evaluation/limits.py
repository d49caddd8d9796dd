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
RISK = 1e-6  # by default, the optimal policy is cut off with a probability below this
LIMIT_IN_OPTIMA = 4  # so that a policy which never pens the bull has a gap of at least 300%


def time_limit(game: Any, risk: float = RISK, progress: Progress | None = None) -> int:
    """Return the shortest limit that is at least 200 and at least 4 × T*, and seldom cuts the optimal policy off.

    Args:
        game: A `Game` or an env.
        risk: The optimal policy is cut off with a probability below this.
        progress: As for `solve`.

    Returns:
        The limit, in rounds.

    Raises:
        ValueError: The start is hopeless.
    """
    game = game_of(game)
    risk = number_between("risk", risk, 1e-15, 1)
    cache = _cache_slot(game, risk)
    if not cache:
        safe = safe_limit(game, risk, progress)
        # The factor just under 1 keeps the solver's error from adding a round.
        multiple_of_optimum = math.ceil(LIMIT_IN_OPTIMA * cached_solution(game).t_star * (1 - 1e-9))
        cache.append(max(safe, multiple_of_optimum))
    return cache[0]


def usual_limit(game: Game, progress: Progress | None = None) -> int:
    """Return the limit that the commands use: `time_limit`, or `SHORTEST_LIMIT` where the start is hopeless.

    Raises `InputError` if no policy can pen the bull within that limit, and `TooLargeError` if scoring cannot fit.
    """
    require_room(game)
    is_hopeless = cached_solution(game, progress).t_star == math.inf
    limit = SHORTEST_LIMIT if is_hopeless else time_limit(game, progress=progress)
    require_gap(game, limit)
    return limit


@lru_cache(maxsize=256)
def _cache_slot(game: Game, risk: float) -> list[int]:
    """Return the list in which `time_limit` keeps its answer, so that `progress` is no part of the cache's key."""
    return []


def safe_limit(game: Game, risk: float = RISK, progress: Progress | None = None) -> int:
    """Return the shortest limit, from 200 up, that cuts the optimal policy off with a probability below `risk`.

    Raises `InputError` if the start is hopeless.
    """
    solution = cached_solution(game, progress)
    if solution.t_star == math.inf:
        raise InputError(f"{game.corral.name}: T* is infinite from the start: {solution.why_hopeless()}")
    negligible = risk * 1e-9 / game.n_cells
    survival = optimal_survival(game, negligible, progress)
    shortest_safe = next(rounds for rounds, unfinished in enumerate(survival) if unfinished < risk)
    return max(SHORTEST_LIMIT, shortest_safe)


def require_gap(game: Game, limit: int) -> None:
    """Raise `InputError` if no policy can pen the bull within the limit, so that none is better than another."""
    limit = whole_number("limit", limit, 1, MAX_HORIZON)
    solution = cached_solution(game)
    starts = np.array([game.start])
    if solution.t_star <= limit or rounds_to_pen(game, starts, limit):
        return
    fewest = rounds_to_pen(game, starts, MAX_HORIZON)
    if fewest is None:
        raise InputError(
            f"{game.corral.name}: no policy can ever pen the bull, so there is no gap: {solution.why_hopeless()}"
        )
    raise InputError(
        f"no policy can pen the bull within {limit} rounds, so there is no gap; it takes at least {fewest}"
    )


def optimal_survival(game: Game, negligible: float = 0.0, progress: Progress | None = None) -> Iterator[float]:
    """Yield the probability that best play from the corral's own start is unfinished after 0, 1, 2, … rounds."""
    chain = Chain.of_actions(game, cached_solution(game).policy, np.array([game.start]), progress)
    for moment in chain.moments(negligible, progress, "time limit"):
        yield moment.playing
    yield 0.0
