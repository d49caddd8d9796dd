"""The best chance of penning the bull from a hopeless state, and the moves that play for it."""

from typing import NamedTuple

import numpy as np

from rodeo_env.core import UNREACHABLE, Game, action_rows, bull_distances
from rodeo_env.rules import (
    COUNT,
    CRUSHED,
    Rules,
    bull_replies,
    nth_step,
    outcome,
    possible,
    robot_step,
    state_cells,
    state_number,
)
from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled

BYTES_PER_STATE = 2000
REAL_GAIN = 1e-10  # a move must beat the present one by more than the linear solve's error


class BestChances(NamedTuple):
    """Sorted hopeless states and their chances. One that is not listed has none."""

    states: np.ndarray
    chances: np.ndarray

    def of(self, state: int) -> float:
        at = int(np.searchsorted(self.states, state))
        return float(self.chances[at]) if at < len(self.states) and self.states[at] == state else 0.0


def play_for_chance(game: Game, values: np.ndarray, policy: np.ndarray) -> BestChances:
    """Find the chances by policy iteration, and write the moves into `policy`."""
    by_bull = (values == np.inf).reshape(game.n_cells, -1)
    by_bull[bull_distances(game, game.pens) == UNREACHABLE] = False
    work = "Finding the best chance in the hopeless states"
    require_memory(8 * int(np.count_nonzero(by_bull)), work)
    states = np.flatnonzero(by_bull)
    if not _any_escape(game.rules, game.n_actions, states, values):
        return BestChances(np.empty(0, np.int64), np.empty(0))
    require_memory(BYTES_PER_STATE * len(states) + 8 * game.n_states, work)

    # Imported late: most games never get here, and scipy takes longer to load than they take to solve.
    from scipy import sparse

    from rodeo_env.markov import LeakyChain, steps_towards

    count, every = len(states), np.arange(len(states))
    rows = sparse.vstack([action_rows(game, states, action) for action in range(game.n_actions)], "csr")
    moves = rows[:, states]  # row `action * count + state`
    escapes = rows @ np.append(values < np.inf, False)
    leaks = rows @ np.append(~by_bull.ravel(), True)
    blocked = game.action_masks(*game.split(states)).T == 0

    # Begin with shortest paths to a finite state. From there, a strict gain never closes a loop.
    any_move = sum(moves[action * count : (action + 1) * count] for action in range(game.n_actions))
    can_escape = escapes.reshape(-1, count) > 0
    towards = steps_towards(any_move, can_escape.any(axis=0))
    onward = moves[np.arange(moves.shape[0]), np.tile(towards.clip(0, count - 1), game.n_actions)]
    actions = (np.where(towards == count, can_escape, onward.reshape(-1, count) > 0) & ~blocked).argmax(axis=0)

    alive = towards >= 0
    while True:
        chosen = actions * count + every
        chances = LeakyChain(moves[chosen], leaks[chosen], alive).total(escapes[chosen])
        by_action = np.where(blocked, -1.0, (moves @ chances + escapes).reshape(-1, count))
        gains = by_action.max(axis=0) > by_action[actions, every] + REAL_GAIN
        if not gains.any():
            policy[states[alive]] = actions[alive]
            return BestChances(states, np.minimum(chances, 1.0))
        actions = np.where(gains, by_action.argmax(axis=0), actions)


@compiled
def _any_escape(rules: Rules, n_actions: int, states: np.ndarray, values: np.ndarray) -> bool:
    n_cells = len(rules.cells)
    for state in states:
        bull, robot = state_cells(n_cells, state)
        for action in range(n_actions):
            step = robot_step(rules, bull, robot, action)
            moves = possible(bull_replies(rules, bull, step))
            for nth in range(COUNT[moves]):
                reply = nth_step(rules, bull, moves, nth)
                if outcome(rules, reply, step) != CRUSHED and values[state_number(n_cells, reply, step)] < np.inf:
                    return True
    return False
