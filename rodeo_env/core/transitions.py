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
    """Where unfinished `states` lead when each action has the probability in `weights`.

    Returns each state's number of outcomes, then the outcomes' state numbers and probabilities in a run.
    """
    return _successors(game.rules, states, weights, MOST_REPLIES * np.count_nonzero(weights))


def one_hot(game: Game, actions: np.ndarray) -> np.ndarray:
    return np.eye(game.n_actions)[actions]


def as_matrix(counts: np.ndarray, columns: np.ndarray, probabilities: np.ndarray, width: int) -> "csr_array":
    from scipy.sparse import csr_array

    return csr_array((probabilities, columns, np.concatenate([[0], np.cumsum(counts)])), (len(counts), width))


def action_rows(game: Game, states: np.ndarray, action: int) -> "csr_array":
    """One action's rows for unfinished `states`. The columns are the state numbers, then the crush."""
    weights = one_hot(game, np.full(len(states), action))
    return as_matrix(*successors(game, states, weights), game.n_states + 1)


def unfinished_states(game: Game) -> np.ndarray:
    return np.flatnonzero(np.repeat(~game.pens, game.n_cells - 1))


@compiled
def _successors(
    rules: Rules, states: np.ndarray, weights: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_cells = len(rules.cells)
    counts = np.zeros(len(states), np.int64)
    targets, probabilities = np.empty(room, np.int64), np.empty(room)
    steps, shares = np.empty(9, np.int64), np.empty(9)
    filled = 0
    for row, state in enumerate(states):
        bull, robot = state_cells(n_cells, state)
        # A blocked action becomes another move, so equal moves are merged first.
        distinct = 0
        for action in range(weights.shape[1]):
            if weights[row, action] > 0:
                step, at = robot_step(rules, bull, robot, action), 0
                while at < distinct and steps[at] != step:
                    at += 1
                if at == distinct:
                    steps[at], shares[at] = step, 0.0
                    distinct += 1
                shares[at] += weights[row, action]
        for at in range(distinct):
            replies = bull_replies(rules, bull, steps[at])
            moves = possible(replies)
            for nth in range(COUNT[moves]):
                targets[filled] = state_number(n_cells, nth_step(rules, bull, moves, nth), steps[at])
                probabilities[filled] = shares[at] * probability(replies, NTH[moves, nth])
                filled += 1
            counts[row] += COUNT[moves]
    return counts, targets[:filled], probabilities[:filled]
