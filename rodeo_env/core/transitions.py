"""The game as sparse transition rows, for the work that needs a matrix."""

from typing import TYPE_CHECKING

import numpy as np

from rodeo_env.core.game import Game
from rodeo_env.rules import (
    COUNT,
    MOST_REPLIES,
    NTH,
    Rules,
    bull_replies,
    nth_step,
    possible,
    probability,
    robot_step,
    state_cells,
    state_number,
)
from rodeo_env.utils.jit import compiled

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def successors(game: Game, states: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List where unfinished `states` lead when each action has the probability in `weights`.

    Returns:
        Each state's number of successors, then the successors' state numbers and their probabilities. The last two
        are flat arrays, with one state's successors after another's.
    """
    capacity = MOST_REPLIES * np.count_nonzero(weights)
    counts = np.zeros(len(states), np.int64)
    next_states = np.empty(capacity, np.int64)
    probabilities = np.empty(capacity)
    n_filled = _successors(game.rules, states, weights, counts, next_states, probabilities)
    return counts, next_states[:n_filled], probabilities[:n_filled]


def one_hot(game: Game, actions: np.ndarray) -> np.ndarray:
    """Return a row of action probabilities for each action, with all of the weight on that action."""
    return np.eye(game.n_actions)[actions]


def as_matrix(counts: np.ndarray, columns: np.ndarray, probabilities: np.ndarray, width: int) -> "csr_array":
    """Build a sparse matrix with `width` columns from the three arrays that `successors` returns."""
    from scipy.sparse import csr_array

    row_starts = np.concatenate([[0], np.cumsum(counts)])
    return csr_array((probabilities, columns, row_starts), shape=(len(counts), width))


def action_rows(game: Game, states: np.ndarray, action: int) -> "csr_array":
    """Return one action's transition rows for unfinished `states`. The columns are the states, then the crush."""
    weights = one_hot(game, np.full(len(states), action))
    counts, next_states, probabilities = successors(game, states, weights)
    return as_matrix(counts, next_states, probabilities, game.n_states + 1)


def unfinished_states(game: Game) -> np.ndarray:
    """Return the numbers of the states in which the bull is not in a pen."""
    is_unfinished = np.repeat(~game.pens, game.n_cells - 1)
    return np.flatnonzero(is_unfinished)


@compiled
def _successors(
    rules: Rules,
    states: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    next_states: np.ndarray,
    probabilities: np.ndarray,
) -> int:
    """Fill in the three arrays that `successors` returns, and return the number of successors in all."""
    n_cells = len(rules.cells)
    # The distinct cells that the robot may move to from one state, and the probability of each.
    next_robots = np.empty(9, np.int64)
    robot_probabilities = np.empty(9)
    n_filled = 0
    for row, state in enumerate(states):
        bull, robot = state_cells(n_cells, state)

        # A blocked action becomes another move, so equal moves are merged first.
        n_distinct = 0
        for action in range(weights.shape[1]):
            if weights[row, action] > 0:
                next_robot = robot_step(rules, bull, robot, action)
                index = 0
                while index < n_distinct and next_robots[index] != next_robot:
                    index += 1
                if index == n_distinct:
                    next_robots[index] = next_robot
                    robot_probabilities[index] = 0.0
                    n_distinct += 1
                robot_probabilities[index] += weights[row, action]

        for index in range(n_distinct):
            replies = bull_replies(rules, bull, next_robots[index])
            moves = possible(replies)
            for nth in range(COUNT[moves]):
                next_bull = nth_step(rules, bull, moves, nth)
                next_states[n_filled] = state_number(n_cells, next_bull, next_robots[index])
                probabilities[n_filled] = robot_probabilities[index] * probability(replies, NTH[moves, nth])
                n_filled += 1
            counts[row] += COUNT[moves]
    return n_filled
