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
BLOCK = 16  # elimination skips the empty parts of a row in blocks of this many columns
REAL_GAIN = 1e-10  # a move must beat the present one by more than the linear solve's error


class BestChances(NamedTuple):
    """Sorted hopeless states, and the best chance of penning the bull from each."""

    states: np.ndarray
    chances: np.ndarray

    def of(self, state: int) -> float:
        """Return the best chance from a hopeless state, which is 0 if the state is not listed."""
        index = int(np.searchsorted(self.states, state))
        if index < len(self.states) and self.states[index] == state:
            return float(self.chances[index])
        return 0.0


class _Moves(NamedTuple):
    """The open moves of the hopeless states and the bull's replies to each, as compressed rows.

    A target is an index into the hopeless states. The next two indices stand for the two ends: an escape to a state
    of finite value, and the loss of all chance.
    """

    first_moves: np.ndarray  # by state, and then the last one's end
    actions: np.ndarray  # by move
    first_replies: np.ndarray  # by move, and then the last one's end
    targets: np.ndarray  # by reply
    probabilities: np.ndarray  # by reply


def play_for_chance(game: Game, values: np.ndarray, policy: np.ndarray) -> BestChances:
    """Find the best chances in the hopeless states by policy iteration, and write the moves into `policy`.

    A state with no chance keeps its move, and may be left out of the result.
    """
    is_candidate = (values == np.inf).reshape(game.n_cells, -1)  # a row for each bull cell
    has_no_path = bull_distances(game, game.pens) == UNREACHABLE
    is_candidate[has_no_path] = False
    description = "Finding the best chance in the hopeless states"
    require_memory(8 * int(np.count_nonzero(is_candidate)), description)
    states = np.flatnonzero(is_candidate)
    if not _any_escape(game.rules, game.n_actions, states, values):
        return BestChances(np.empty(0, np.int64), np.empty(0))

    require_memory(BYTES_PER_STATE * len(states), description)
    moves = _moves_from(game.rules, game.n_actions, states, values)
    chances = np.append(np.zeros(len(states)), (1.0, 0.0))  # the last two are those of the two ends
    chosen = np.full(len(states), -1)
    can_eliminate = True
    while _improve(moves, chances, chosen):
        if can_eliminate:
            evaluated = _evaluate_by_elimination(moves, chosen, MOST_FILL * len(states))
            can_eliminate = len(evaluated) > 0
        if not can_eliminate:
            evaluated = _evaluate_by_iteration(moves, chosen)
        chances[:-2] = evaluated

    has_move = chosen >= 0
    policy[states[has_move]] = moves.actions[chosen[has_move]]
    return BestChances(states, np.minimum(chances[:-2], 1.0))


def _moves_from(rules: Rules, n_actions: int, states: np.ndarray, values: np.ndarray) -> _Moves:
    """List the open moves of `states`, and the bull's replies to each."""
    first_moves = np.zeros(len(states) + 1, np.int64)
    actions = np.empty(len(states) * n_actions, np.int8)
    first_replies = np.zeros(len(actions) + 1, np.int64)
    targets = np.empty(len(actions) * MOST_REPLIES, np.uint32)
    probabilities = np.empty(len(targets))
    _fill_moves(rules, n_actions, states, values, _Moves(first_moves, actions, first_replies, targets, probabilities))
    n_moves = first_moves[-1]
    n_replies = first_replies[n_moves]
    return _Moves(
        first_moves, actions[:n_moves], first_replies[: n_moves + 1], targets[:n_replies], probabilities[:n_replies]
    )


@compiled
def _fill_moves(rules: Rules, n_actions: int, states: np.ndarray, values: np.ndarray, moves: _Moves) -> None:
    n_cells = len(rules.cells)
    n_states = len(states)
    escaped = n_states
    lost = n_states + 1
    first_moves, actions, first_replies, targets, probabilities = moves
    n_moves = 0
    n_replies = 0
    for index in range(n_states):
        bull, robot = state_cells(n_cells, states[index])
        for action in range(n_actions):
            if not MASKS[robot_moves(rules, bull, robot), action]:
                continue
            next_robot = robot_step(rules, bull, robot, action)
            replies = bull_replies(rules, bull, next_robot)
            bull_moves = possible(replies)
            for nth in range(COUNT[bull_moves]):
                next_bull = nth_step(rules, bull, bull_moves, nth)
                target = lost
                if outcome(rules, next_bull, next_robot) != CRUSHED:
                    next_state = state_number(n_cells, next_bull, next_robot)
                    next_index = min(int(np.searchsorted(states, next_state)), n_states - 1)
                    if states[next_index] == next_state:
                        target = next_index
                    elif values[next_state] != np.inf:
                        target = escaped
                targets[n_replies] = target
                probabilities[n_replies] = probability(replies, NTH[bull_moves, nth])
                n_replies += 1
            actions[n_moves] = action
            n_moves += 1
            first_replies[n_moves] = n_replies
        first_moves[index + 1] = n_moves


@compiled
def _improve(moves: _Moves, chances: np.ndarray, chosen: np.ndarray) -> bool:
    """Improve `chosen` and `chances` in place by sweeping to and fro, and return whether any move changed.

    A move changes only for a real gain, which closes no loop.
    """
    first_moves, _, first_replies, targets, probabilities = moves
    n_states = len(chosen)
    has_changed = False
    for sweep in range(SWEEPS_PER_SOLVE):
        for position in range(n_states):
            state = n_states - 1 - position if sweep % 2 else position
            for move in range(first_moves[state], first_moves[state + 1]):
                chance = 0.0
                for reply in range(first_replies[move], first_replies[move + 1]):
                    chance += probabilities[reply] * chances[targets[reply]]
                is_new_move = move != chosen[state]
                margin = REAL_GAIN if chosen[state] >= 0 and is_new_move else 0.0
                if chance > chances[state] + margin:
                    has_changed |= is_new_move
                    chances[state] = chance
                    chosen[state] = move
        if not has_changed:
            break
    return has_changed


def _evaluate_by_iteration(moves: _Moves, chosen: np.ndarray) -> np.ndarray:
    """Return the exact chances under the `chosen` moves, by an iterative solve. A state with no move gets 0."""
    # Imported late: few games get here, and scipy takes longer to load than most take to solve.
    from scipy import sparse

    from rodeo_env.markov import LeakyChain

    n_states = len(chosen)
    has_move = chosen >= 0
    shape = (len(moves.actions), n_states + 2)
    all_rows = sparse.csr_array((moves.probabilities, moves.targets, moves.first_replies), shape)
    rows = sparse.csr_array(all_rows[chosen].multiply(has_move[:, None]))
    escapes, losses = rows[:, n_states:].toarray().T
    chain = LeakyChain(rows[:, :n_states], escapes + losses, has_move)
    return chain.total(escapes)


@compiled
def _evaluate_by_elimination(moves: _Moves, chosen: np.ndarray, most_entries: int) -> np.ndarray:
    """Return the exact chances under the `chosen` moves, or an empty array if they need over `most_entries` entries.

    Row by row, each jump to an earlier state is passed on to where that state leads. No sum cancels.
    """
    n_states = len(chosen)
    escaped = n_states
    lost = n_states + 1
    row = np.zeros(n_states + 2)
    is_used = np.zeros(len(row) // BLOCK + 1, np.bool_)  # the other blocks of `row` are empty, and are skipped
    # The finished rows, compressed. Each jumps only to later states and to the two ends.
    row_starts = np.zeros(n_states + 1, np.int64)
    columns = np.empty(most_entries + len(row), np.uint32)
    weights = np.empty(most_entries + len(row))
    farthest = 0  # of the states that the rows so far jump to

    for state in range(n_states):
        n_entries = row_starts[state]
        if n_entries >= most_entries:
            return np.empty(0)

        nearest = state
        move = chosen[state]
        if move >= 0:
            for reply in range(moves.first_replies[move], moves.first_replies[move + 1]):
                target = int(moves.targets[reply])
                row[target] += moves.probabilities[reply]
                is_used[target // BLOCK] = True
                if target < n_states:
                    nearest = min(nearest, target)
                    farthest = max(farthest, target)

        # The row can hold only the states from `nearest` to `farthest`, and the two ends.
        leaving = 0.0
        block = nearest // BLOCK - 1
        while block < len(is_used) - 1:
            block += 1
            if block > farthest // BLOCK:
                block = max(block, escaped // BLOCK)
            if not is_used[block]:
                continue
            for column in range(block * BLOCK, min((block + 1) * BLOCK, len(row))):
                weight = row[column]
                row[column] = 0.0
                if weight > 0 and column > state:
                    columns[n_entries] = column
                    weights[n_entries] = weight
                    n_entries += 1
                    leaving += weight
                elif weight > 0 and column < state:
                    for entry in range(row_starts[column], row_starts[column + 1]):
                        row[columns[entry]] += weight * weights[entry]
                        is_used[columns[entry] // BLOCK] = True
            is_used[block] = False

        if not leaving:  # a state that is never left has no chance
            columns[n_entries] = lost
            weights[n_entries] = 1.0
            n_entries += 1
            leaving = 1.0
        for entry in range(row_starts[state], n_entries):
            weights[entry] /= leaving
        row_starts[state + 1] = n_entries

    # Substitute backwards.
    chances = np.zeros(n_states + 2)
    chances[escaped] = 1.0
    for state in range(n_states - 1, -1, -1):
        for entry in range(row_starts[state], row_starts[state + 1]):
            chances[state] += weights[entry] * chances[columns[entry]]
    return chances[:n_states]


@compiled
def _any_escape(rules: Rules, n_actions: int, states: np.ndarray, values: np.ndarray) -> bool:
    """Return whether one round can lead from any of `states` to a state of finite value."""
    n_cells = len(rules.cells)
    for state in states:
        bull, robot = state_cells(n_cells, state)
        for action in range(n_actions):
            next_robot = robot_step(rules, bull, robot, action)
            bull_moves = possible(bull_replies(rules, bull, next_robot))
            for nth in range(COUNT[bull_moves]):
                next_bull = nth_step(rules, bull, bull_moves, nth)
                if outcome(rules, next_bull, next_robot) == CRUSHED:
                    continue
                if values[state_number(n_cells, next_bull, next_robot)] < np.inf:
                    return True
    return False
