"""An agent that needs no solve and no training: a short look ahead, then the estimate of T*."""

from contextlib import suppress
from typing import Any

import numpy as np
from numba import int64

from rodeo_agents.common.base import Agent
from rodeo_env import rules as r
from rodeo_env.core import Game, one_hot
from rodeo_env.heuristics import Estimate, estimate
from rodeo_env.solver import Sweeper
from rodeo_env.utils import TooLargeError, require_memory, whole_number
from rodeo_env.utils.jit import compiled, inlined

DEFAULT_DEPTH, MAX_DEPTH = 6, 12  # six rounds see the way round the classic pen
MOST_REMEMBERED = 1_000_000
STATES_PER_LOOK = 1000  # looking ahead from one position takes as long as for so many states of a whole table
LOST = 1e9  # finite, so that a smaller risk of losing is still the better one


class HeuristicAgent(Agent):
    """Plays the best move of a game cut short after `depth` rounds. A move's cost ignores the corral's size.

    Args:
        env: A Rodeo env, whose observations it reads, or a `Game`.
        depth: How many rounds it looks ahead.
        seed: It seeds the draws of `predict`.

    Raises:
        ValueError: The depth is out of range.
    """

    kind = "heuristic"

    def __init__(self, env: Any, depth: int = DEFAULT_DEPTH, *, seed: int | None = None) -> None:
        super().__init__(env, seed=seed)
        self.depth = whole_number("depth", depth, 1, MAX_DEPTH)
        self.estimate = Estimate(self.game)
        self._remembered: dict[int, int] = {}
        self._table: np.ndarray | None = None

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        self.game.require_cells(bulls, robots)
        game, remembered = self.game, self._remembered
        if self._table is None and (len(remembered) + len(bulls)) * STATES_PER_LOOK > game.n_states:
            with suppress(TooLargeError):
                self._table = _look_ahead_everywhere(game, self.estimate.walk, self.depth)
        if self._table is not None:
            return one_hot(game, self._table[robots, bulls])
        if len(remembered) > MOST_REMEMBERED:
            remembered.clear()
        actions = np.empty(len(bulls), np.int64)
        for at, state in enumerate(game.join(bulls, robots).tolist()):
            if state not in remembered:
                remembered[state] = _look_ahead(game.rules, self.estimate.walk, bulls[at], robots[at], self.depth)
            actions[at] = remembered[state]
        return one_hot(game, actions)

    def _like(self, game: Game) -> Agent:
        return type(self)(game, self.depth)


@inlined
def _slot(rules: r.Rules, cell: int, centre: int, depth: int) -> int:
    down, right = r.offset(rules, centre, cell)
    return (down + depth) * (2 * depth + 1) + right + depth


@inlined
def _place(
    rules: r.Rules, centre: tuple[int, int], depth: int, ahead: int, bull: int, robot: int
) -> tuple[int, int, int]:
    return ahead, _slot(rules, bull, centre[0], depth), _slot(rules, robot, centre[1], depth)


@inlined
def _cut_short(rules: r.Rules, walk: np.ndarray, bull: int, robot: int) -> float:
    return LOST if r.is_deadlocked(rules, bull, robot) else min(estimate(rules, walk, bull, robot), LOST)


@compiled
def _look_ahead(rules: r.Rules, walk: np.ndarray, bull: int, robot: int, depth: int) -> int:
    """List the positions within reach, round by round, then value them from the last round back."""
    if r.outcome(rules, bull, robot) != r.PLAYING or not r.robot_moves(rules, bull, robot):
        return 0
    # Neither player gets more than `depth` cells from where it is, so a small window numbers them all.
    slots, centre = (2 * depth + 1) ** 2, (bull, robot)
    values: Any = np.empty((depth + 1, slots, slots))
    listed = np.zeros(values.shape, np.bool_)
    positions = [(0, bull, robot)]
    for ahead, bull, robot in positions:
        if ahead < depth and r.outcome(rules, bull, robot) == r.PLAYING:
            options = r.or_stay(r.robot_moves(rules, bull, robot))
            for option in range(r.COUNT[options]):
                step = r.nth_step(rules, robot, options, option)
                replies = r.possible(r.bull_replies(rules, bull, step))
                for nth in range(r.COUNT[replies]):
                    reply = r.nth_step(rules, bull, replies, nth)
                    at = _place(rules, centre, depth, ahead + 1, reply, step)
                    if not listed[at]:
                        listed[at] = True
                        positions.append((ahead + 1, int64(reply), int64(step)))

    action, by_cell = 0, np.empty(len(rules.cells))
    for ahead, bull, robot in positions[::-1]:
        result, best = r.outcome(rules, bull, robot), np.inf
        if result != r.PLAYING:
            best = 0.0 if result == r.PENNED else LOST
        elif ahead == depth:
            best = _cut_short(rules, walk, bull, robot)
        else:
            options = r.or_stay(r.robot_moves(rules, bull, robot))
            for option in range(r.COUNT[options]):
                step = r.nth_step(rules, robot, options, option)
                replies = r.bull_replies(rules, bull, step)
                moves = r.possible(replies)
                for nth in range(r.COUNT[moves]):
                    reply = r.nth_step(rules, bull, moves, nth)
                    by_cell[reply] = values[_place(rules, centre, depth, ahead + 1, reply, step)]
                rounds = 1 + r.expectation(rules, bull, replies, by_cell)
                if rounds < best:
                    best, action = rounds, r.NTH[options, option]
        values[_place(rules, centre, depth, ahead, bull, robot)] = best
    return action  # the present position is valued last


def _look_ahead_everywhere(game: Game, walk: np.ndarray, depth: int) -> np.ndarray:
    """The moves of `_look_ahead` by [robot, bull]. The sums are taken in the same order, so ties fall the same way."""
    shape = game.n_cells, game.n_cells
    require_memory(2 * 17 * game.n_cells**2, "The heuristic's table")  # twice its size, to leave room for scoring it
    sweeper, after, earlier = Sweeper(game, work=10), np.empty(shape), np.empty(shape)
    actions = np.zeros(shape, np.int8)
    for rounds in range(depth + 1):
        sweeper.each_plane(_back_up, game.rules, walk, rounds == 0, after, earlier, actions)
        after, earlier = earlier, after
    return actions


@compiled
def _back_up(
    robots: np.ndarray,
    rules: r.Rules,
    walk: np.ndarray,
    is_last: bool,
    after: np.ndarray,
    earlier: np.ndarray,
    actions: np.ndarray,
) -> None:
    """`after[robot, bull]` is the cost of a round in which the robot has moved there."""
    values = np.empty(len(after))
    for robot in robots:
        for bull in range(len(after)):
            result, best, action = r.outcome(rules, bull, robot), np.inf, 0
            if result != r.PLAYING:
                best = 0.0 if result == r.PENNED else LOST
            elif is_last:
                best = _cut_short(rules, walk, bull, robot)
            else:
                moves = r.robot_moves(rules, bull, robot)
                options = r.or_stay(moves)
                for option in range(r.COUNT[options]):
                    rounds = after[r.nth_step(rules, robot, options, option), bull]
                    if rounds < best:
                        best, action = rounds, r.NTH[options, option] if moves else 0
            values[bull], actions[robot, bull] = best, action
        for bull in range(len(after)):
            earlier[robot, bull] = 1 + r.expectation(rules, bull, r.bull_replies(rules, bull, robot), values)
