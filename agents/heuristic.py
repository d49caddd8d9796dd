"""An agent that needs no solve and no training: a short look ahead, then the estimate of T*.

`walk` has the bull's steps to a pen, by cell. A set of moves is a bitmask, of which `r.COUNT` gives the size, and
`r.NTH` the nth move.
"""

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

DEFAULT_DEPTH = 6  # six rounds see the way round the classic pen
MAX_DEPTH = 12
MAX_REMEMBERED = 1_000_000  # the size of the cache of actions, in states
BYTES_PER_PAIR = 17  # two values and an action for each pair of cells, while the whole table is worked out
STATES_PER_LOOK = 1000  # looking ahead from one position takes as long as this many states of a whole table
LOST = 1e9  # the cost of losing; finite, so that a smaller risk of losing is still the better one


class HeuristicAgent(Agent):
    """An agent that plays the best move of a game cut short after `depth` rounds.

    The time that a move takes does not depend on the corral's size.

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
        game = self.game
        remembered = self._remembered
        # Once enough states have been asked about, it is cheaper to work them all out at once.
        if self._table is None and (len(remembered) + len(bulls)) * STATES_PER_LOOK > game.n_states:
            with suppress(TooLargeError):
                self._table = _look_ahead_everywhere(game, self.estimate.walk, self.depth)
        if self._table is not None:
            return one_hot(game, self._table[robots, bulls])
        if len(remembered) > MAX_REMEMBERED:
            remembered.clear()
        actions = np.empty(len(bulls), np.int64)
        for index, state in enumerate(game.join(bulls, robots).tolist()):
            if state not in remembered:
                remembered[state] = _look_ahead(game.rules, self.estimate.walk, bulls[index], robots[index], self.depth)
            actions[index] = remembered[state]
        return one_hot(game, actions)

    def _like(self, game: Game) -> Agent:
        return type(self)(game, self.depth)


@inlined
def _window_index(rules: r.Rules, cell: int, centre: int, depth: int) -> int:
    """Return the number of a cell within the square that reaches `depth` cells from `centre` on each side."""
    down, right = r.offset(rules, centre, cell)
    return (down + depth) * (2 * depth + 1) + right + depth


@inlined
def _node_index(
    rules: r.Rules, root: tuple[int, int], depth: int, ahead: int, bull: int, robot: int
) -> tuple[int, int, int]:
    """Return the index, in the search's arrays, of a position that is `ahead` rounds after the position `root`."""
    return ahead, _window_index(rules, bull, root[0], depth), _window_index(rules, robot, root[1], depth)


@inlined
def _leaf_value(rules: r.Rules, walk: np.ndarray, bull: int, robot: int) -> float:
    """Estimate the rounds that are left from a position at which the search stops. A deadlock is `LOST`."""
    if r.is_deadlocked(rules, bull, robot):
        return LOST
    return min(estimate(rules, walk, bull, robot), LOST)


@compiled
def _look_ahead(rules: r.Rules, walk: np.ndarray, bull: int, robot: int, depth: int) -> int:
    """Return the best action in one position, by an expectimax search of `depth` rounds.

    It lists the positions within reach, round by round, and then values them from the last round back.
    If the game is over, or no move is open, the action is 0.
    """
    if r.outcome(rules, bull, robot) != r.PLAYING or not r.robot_moves(rules, bull, robot):
        return 0
    root = (bull, robot)
    # Neither player gets more than `depth` cells from where it is, so a small window numbers them all.
    window_size = (2 * depth + 1) ** 2
    values: Any = np.empty((depth + 1, window_size, window_size))
    is_listed = np.zeros(values.shape, np.bool_)
    positions = [(0, bull, robot)]
    for ahead, bull, robot in positions:  # the list grows as the loop goes
        if ahead < depth and r.outcome(rules, bull, robot) == r.PLAYING:
            robot_moves = r.or_stay(r.robot_moves(rules, bull, robot))
            for move in range(r.COUNT[robot_moves]):
                next_robot = r.nth_step(rules, robot, robot_moves, move)
                bull_moves = r.possible(r.bull_replies(rules, bull, next_robot))
                for reply in range(r.COUNT[bull_moves]):
                    next_bull = r.nth_step(rules, bull, bull_moves, reply)
                    node = _node_index(rules, root, depth, ahead + 1, next_bull, next_robot)
                    if not is_listed[node]:
                        is_listed[node] = True
                        positions.append((ahead + 1, int64(next_bull), int64(next_robot)))

    action = 0
    next_values = np.empty(len(rules.cells))  # by the bull's cell
    for ahead, bull, robot in positions[::-1]:
        outcome = r.outcome(rules, bull, robot)
        best = np.inf
        if outcome != r.PLAYING:
            best = 0.0 if outcome == r.PENNED else LOST
        elif ahead == depth:
            best = _leaf_value(rules, walk, bull, robot)
        else:
            robot_moves = r.or_stay(r.robot_moves(rules, bull, robot))
            for move in range(r.COUNT[robot_moves]):
                next_robot = r.nth_step(rules, robot, robot_moves, move)
                replies = r.bull_replies(rules, bull, next_robot)
                bull_moves = r.possible(replies)
                for reply in range(r.COUNT[bull_moves]):
                    next_bull = r.nth_step(rules, bull, bull_moves, reply)
                    node = _node_index(rules, root, depth, ahead + 1, next_bull, next_robot)
                    next_values[next_bull] = values[node]
                rounds = 1 + r.expectation(rules, bull, replies, next_values)
                if rounds < best:
                    best = rounds
                    action = r.NTH[robot_moves, move]
        values[_node_index(rules, root, depth, ahead, bull, robot)] = best
    return action  # the root is valued last


def _look_ahead_everywhere(game: Game, walk: np.ndarray, depth: int) -> np.ndarray:
    """Return the action of `_look_ahead` in every position, by [robot, bull].

    The sums are taken in the same order as in `_look_ahead`, so ties fall the same way. It raises `TooLargeError` if
    the table does not fit in memory.
    """
    # Twice the table's size, to leave room for scoring the agent.
    require_memory(2 * BYTES_PER_PAIR * game.n_cells**2, "The heuristic's table")
    sweeper = Sweeper(game, work=10)
    shape = (game.n_cells, game.n_cells)
    later = np.empty(shape)
    earlier = np.empty(shape)
    actions = np.zeros(shape, np.int8)
    for rounds_left in range(depth + 1):
        is_leaf = rounds_left == 0
        sweeper.each_plane(_back_up, game.rules, walk, is_leaf, later, earlier, actions)
        later, earlier = earlier, later
    return actions


@compiled
def _back_up(
    robots: np.ndarray,
    rules: r.Rules,
    walk: np.ndarray,
    is_leaf: bool,
    later: np.ndarray,
    earlier: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Back the values up by one round, from `later` into `earlier`, for some of the robot's cells.

    Both hold, by [robot, bull], the cost from a round in which the robot has moved there. The best moves go into
    `actions`. With `is_leaf`, the positions are estimated, and `later` is not read.
    """
    n_cells = len(later)
    values = np.empty(n_cells)
    for robot in robots:
        for bull in range(n_cells):
            outcome = r.outcome(rules, bull, robot)
            best = np.inf
            action = 0
            if outcome != r.PLAYING:
                best = 0.0 if outcome == r.PENNED else LOST
            elif is_leaf:
                best = _leaf_value(rules, walk, bull, robot)
            else:
                open_moves = r.robot_moves(rules, bull, robot)
                robot_moves = r.or_stay(open_moves)
                for move in range(r.COUNT[robot_moves]):
                    next_robot = r.nth_step(rules, robot, robot_moves, move)
                    rounds = later[next_robot, bull]
                    if rounds < best:
                        best = rounds
                        action = r.NTH[robot_moves, move] if open_moves else 0
            values[bull] = best
            actions[robot, bull] = action
        for bull in range(n_cells):
            replies = r.bull_replies(rules, bull, robot)
            earlier[robot, bull] = 1 + r.expectation(rules, bull, replies, values)
