"""The best chance of penning the bull from a hopeless state, and the moves that play for it."""

from typing import NamedTuple

import numpy as np

from rodeo_env.core import UNREACHABLE, Game, bull_distances
from rodeo_env.rules import (
    COUNT,
    CRUSHED,
    MASKS,
    MOST_REPLIES,
    NTH,
    Rules,
    bull_replies,
    nth_step,
    outcome,
    possible,
    probability,
    robot_moves,
    robot_step,
    state_cells,
    state_number,
)
from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled

BYTES_PER_STATE = 2000
SWEEPS_PER_SOLVE = 20
MOST_ELIMINATED = 4000  # states; more are solved by iteration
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
    require_memory(BYTES_PER_STATE * len(states), work)
    targets, probabilities = _outcomes(game.rules, game.n_actions, states, values)
    # The two entries after the states' own are for an escape to a finite state, and for doom.
    chances, actions = np.append(np.zeros(len(states)), (1.0, 0.0)), np.full(len(states), -1)
    while _improve(targets, probabilities, chances, actions):
        chances[:-2] = _chances_of(targets, probabilities, actions)
    policy[states[actions >= 0]] = actions[actions >= 0]
    return BestChances(states, np.minimum(chances[:-2], 1.0))


@compiled
def _outcomes(rules: Rules, n_actions: int, states: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By state, action and reply: where among `states` it leads, and its probability. A blocked action has none."""
    n_cells, count = len(rules.cells), len(states)
    targets = np.full((count, n_actions, MOST_REPLIES), count + 1, np.int32)
    probabilities = np.zeros(targets.shape)
    for at in range(count):
        bull, robot = state_cells(n_cells, states[at])
        for action in np.flatnonzero(MASKS[robot_moves(rules, bull, robot), :n_actions]):
            step = robot_step(rules, bull, robot, action)
            replies = bull_replies(rules, bull, step)
            moves = possible(replies)
            for nth in range(COUNT[moves]):
                reply = nth_step(rules, bull, moves, nth)
                probabilities[at, action, nth] = probability(replies, NTH[moves, nth])
                if outcome(rules, reply, step) != CRUSHED:
                    onward = state_number(n_cells, reply, step)
                    place = min(int(np.searchsorted(states, onward)), count - 1)
                    targets[at, action, nth] = place if states[place] == onward else count + (values[onward] == np.inf)
    return targets, probabilities


@compiled
def _improve(targets: np.ndarray, probabilities: np.ndarray, chances: np.ndarray, actions: np.ndarray) -> bool:
    """Sweep to and fro, and say whether any action changed. One changes only for a real gain, which closes no loop."""
    count, has_changed = len(actions), False
    for sweep in range(SWEEPS_PER_SOLVE):
        for place in range(count):
            at = count - 1 - place if sweep % 2 else place
            for action in range(targets.shape[1]):
                chance = 0.0
                for nth in range(MOST_REPLIES):
                    chance += probabilities[at, action, nth] * chances[targets[at, action, nth]]
                if chance > chances[at] + REAL_GAIN * (actions[at] >= 0 and action != actions[at]):
                    has_changed |= action != actions[at]
                    chances[at], actions[at] = chance, action
        if not has_changed:
            break
    return has_changed


def _chances_of(targets: np.ndarray, probabilities: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """A policy's exact chances. A state with no action has none."""
    count, every = len(actions), np.arange(len(actions))
    targets, probabilities = targets[every, actions], probabilities[every, actions] * (actions >= 0)[:, None]
    if count <= MOST_ELIMINATED:
        return _by_elimination(targets, probabilities)
    # Imported late: few games get here, and scipy takes longer to load than most take to solve.
    from scipy import sparse

    from rodeo_env.markov import LeakyChain

    rows = sparse.csr_array((probabilities.ravel(), (every.repeat(MOST_REPLIES), targets.ravel())), (count, count + 2))
    escapes, dooms = rows[:, count:].toarray().T
    return LeakyChain(rows[:, :count], escapes + dooms, actions >= 0).total(escapes)


@compiled
def _by_elimination(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Row by row, pass each jump to an earlier state on to where that state leads. No sum cancels."""
    count = len(targets)
    row, ends = np.zeros(count + 2), np.zeros(count + 1, np.int64)
    columns, shares = np.empty(16 * count, np.int32), np.empty(16 * count)
    for at in range(count):
        for nth in range(MOST_REPLIES):
            row[targets[at, nth]] += probabilities[at, nth]
        for earlier in range(min(at, targets[at].min()), at):
            if row[earlier]:
                for entry in range(ends[earlier], ends[earlier + 1]):
                    row[columns[entry]] += row[earlier] * shares[entry]
                row[earlier] = 0.0
        row[at], filled = 0.0, ends[at]
        leaving = row[at:].sum()
        if filled + count + 2 > len(columns):
            columns, shares = np.concatenate((columns, columns)), np.concatenate((shares, shares))
        row[count + 1] += leaving == 0
        for later in range(at + 1, count + 2):
            if row[later]:
                columns[filled], shares[filled] = later, row[later] / (leaving or 1.0)
                row[later], filled = 0.0, filled + 1
        ends[at + 1] = filled
    chances = np.zeros(count + 2)
    chances[count] = 1.0
    for at in range(count - 1, -1, -1):
        for entry in range(ends[at], ends[at + 1]):
            chances[at] += shares[entry] * chances[columns[entry]]
    return chances[:count]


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
