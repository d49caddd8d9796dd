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

BYTES_PER_STATE = 2000  # the moves, and the elimination's rows or the iteration's matrices
SWEEPS_PER_SOLVE = 20
MOST_FILL = 100  # entries a state; where elimination would make more, as on open ground, iteration is quicker
BLOCK = 16
REAL_GAIN = 1e-10  # a move must beat the present one by more than the linear solve's error


class BestChances(NamedTuple):
    """Sorted hopeless states and their chances. One that is not listed has none."""

    states: np.ndarray
    chances: np.ndarray

    def of(self, state: int) -> float:
        at = int(np.searchsorted(self.states, state))
        return float(self.chances[at]) if at < len(self.states) and self.states[at] == state else 0.0


class _Moves(NamedTuple):
    """The open moves of the hopeless states and the bull's replies to each, as compressed rows."""

    first_moves: np.ndarray  # by state, and then the last one's end
    actions: np.ndarray  # by move
    first_replies: np.ndarray  # by move, and then the last one's end
    targets: np.ndarray  # by reply: a place among the states, or the next two for an escape to a finite state and doom
    probabilities: np.ndarray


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
    moves = _moves_from(game.rules, game.n_actions, states, values)
    chances, chosen = np.append(np.zeros(len(states)), (1.0, 0.0)), np.full(len(states), -1)
    has_room = True
    while _improve(moves, chances, chosen):
        if has_room:
            eliminated = _by_elimination(moves, chosen, MOST_FILL * len(states))
            has_room = len(eliminated) > 0
        chances[:-2] = eliminated if has_room else _by_iteration(moves, chosen)
    policy[states[chosen >= 0]] = moves.actions[chosen[chosen >= 0]]
    return BestChances(states, np.minimum(chances[:-2], 1.0))


@compiled
def _moves_from(rules: Rules, n_actions: int, states: np.ndarray, values: np.ndarray) -> _Moves:
    n_cells, count = len(rules.cells), len(states)
    first_moves, actions = np.zeros(count + 1, np.int64), np.empty(count * n_actions, np.int8)
    first_replies, targets = np.zeros(len(actions) + 1, np.int64), np.empty(len(actions) * MOST_REPLIES, np.uint32)
    probabilities, move, filled = np.empty(len(targets)), 0, 0
    for at in range(count):
        bull, robot = state_cells(n_cells, states[at])
        for action in range(n_actions):
            if not MASKS[robot_moves(rules, bull, robot), action]:
                continue
            step = robot_step(rules, bull, robot, action)
            replies = bull_replies(rules, bull, step)
            moves = possible(replies)
            for nth in range(COUNT[moves]):
                reply, target = nth_step(rules, bull, moves, nth), count + 1
                if outcome(rules, reply, step) != CRUSHED:
                    onward = state_number(n_cells, reply, step)
                    place = min(int(np.searchsorted(states, onward)), count - 1)
                    target = place if states[place] == onward else count + (values[onward] == np.inf)
                targets[filled], probabilities[filled] = target, probability(replies, NTH[moves, nth])
                filled += 1
            actions[move], first_replies[move + 1], move = action, filled, move + 1
        first_moves[at + 1] = move
    return _Moves(first_moves, actions[:move], first_replies[: move + 1], targets[:filled], probabilities[:filled])


@compiled
def _improve(moves: _Moves, chances: np.ndarray, chosen: np.ndarray) -> bool:
    """Sweep to and fro, and say whether any move changed. One changes only for a real gain, which closes no loop."""
    first_moves, _, first_replies, targets, probabilities = moves
    count, has_changed = len(chosen), False
    for sweep in range(SWEEPS_PER_SOLVE):
        for place in range(count):
            at = count - 1 - place if sweep % 2 else place
            for move in range(first_moves[at], first_moves[at + 1]):
                chance = 0.0
                for reply in range(first_replies[move], first_replies[move + 1]):
                    chance += probabilities[reply] * chances[targets[reply]]
                margin = REAL_GAIN if chosen[at] >= 0 and move != chosen[at] else 0.0
                if chance > chances[at] + margin:
                    has_changed |= move != chosen[at]
                    chances[at], chosen[at] = chance, move
        if not has_changed:
            break
    return has_changed


def _by_iteration(moves: _Moves, chosen: np.ndarray) -> np.ndarray:
    """A policy's exact chances. A state with no move chosen has none."""
    count = len(chosen)
    # Imported late: few games get here, and scipy takes longer to load than most take to solve.
    from scipy import sparse

    from rodeo_env.markov import LeakyChain

    every = sparse.csr_array((moves.probabilities, moves.targets, moves.first_replies), (len(moves.actions), count + 2))
    rows = sparse.csr_array(every[chosen].multiply((chosen >= 0)[:, None]))
    escapes, dooms = rows[:, count:].toarray().T
    return LeakyChain(rows[:, :count], escapes + dooms, chosen >= 0).total(escapes)


@compiled
def _by_elimination(moves: _Moves, chosen: np.ndarray, room: int) -> np.ndarray:
    """Row by row, pass each jump to an earlier state on to where that state leads. No sum cancels.

    The result is empty if the rows need more than `room` entries.
    """
    count = len(chosen)
    row, ends = np.zeros(count + 2), np.zeros(count + 1, np.int64)
    is_used = np.zeros(len(row) // BLOCK + 1, np.bool_)  # the other blocks of `row` are empty, and are skipped
    columns, shares = np.empty(room + len(row), np.uint32), np.empty(room + len(row))
    farthest = 0  # of the states that the rows so far jump to
    for at in range(count):
        filled, leaving, nearest = ends[at], 0.0, at
        if filled >= room:
            return np.empty(0)
        if chosen[at] >= 0:
            for reply in range(moves.first_replies[chosen[at]], moves.first_replies[chosen[at] + 1]):
                target = int(moves.targets[reply])
                row[target] += moves.probabilities[reply]
                is_used[target // BLOCK] = True
                if target < count:
                    nearest, farthest = min(nearest, target), max(farthest, target)
        # The row can hold only the states between those two, and the two ends.
        block = nearest // BLOCK - 1
        while block < len(is_used) - 1:
            block = block + 1 if block < farthest // BLOCK else max(block + 1, count // BLOCK)
            if not is_used[block]:
                continue
            for column in range(block * BLOCK, min((block + 1) * BLOCK, len(row))):
                share, row[column] = row[column], 0.0
                if share > 0 and column > at:
                    columns[filled], shares[filled] = column, share
                    filled, leaving = filled + 1, leaving + share
                elif share > 0 and column < at:
                    for entry in range(ends[column], ends[column + 1]):
                        row[columns[entry]] += share * shares[entry]
                        is_used[columns[entry] // BLOCK] = True
            is_used[block] = False
        if not leaving:
            columns[filled], shares[filled], filled, leaving = count + 1, 1.0, filled + 1, 1.0
        for entry in range(ends[at], filled):
            shares[entry] /= leaving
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
