"""A policy's moves as a table, and the compiled kernels that carry probabilities and costs through it.

Tables are laid out as the solver's are: by [robot, bull], so that each robot cell has one "plane" of bull cells.
A plane is live in a round if it holds any probability that matters.
"""

from typing import Any, NamedTuple

import numpy as np

from rodeo_env.core import Game
from rodeo_env.rules import (
    COUNT,
    CRUSH_COST,
    CRUSHED,
    MOST_REPLIES,
    OPPOSITE,
    PENNED,
    PLAYING,
    STAY,
    STEPS,
    Rules,
    bull_replies,
    bull_step,
    nth_step,
    outcome,
    possible,
    robot_move,
    robot_step,
    state_cells,
)
from rodeo_env.solver import Layout, mean_reply, spread_reply
from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled, compiled_with_gil, inlined

MOVES = len(STEPS)  # the eight directions and the stay
NO_MOVE = -1  # in a state that the policy was not asked about
DRAWS_TRIED = 16  # by `lasting_draw`

# The flags that a search sets in its `marks`, by [robot, bull].
LISTED = 1  # the state has been found
REPLIED = 2  # the bull's replies from this position have been followed


class PolicyTable(NamedTuple):
    """The moves that a policy makes. A blocked action is stored as the move that it becomes.

    A deterministic policy is read from `moves`, and its `weights` are empty. A stochastic one is read from `weights`.
    """

    moves: np.ndarray  # [robot, bull]: the move
    weights: np.ndarray  # [robot after the move, move, bull]: its probability, in the order that a round reads it
    spans: np.ndarray  # [robot, move]: the first bull cell for which the move is made, and one past the last

    @classmethod
    def empty(cls, game: Game) -> "PolicyTable":
        """Return a table with no move in any state."""
        n_cells = game.n_cells
        moves = np.full((n_cells, n_cells), NO_MOVE, np.int8)
        spans = np.zeros((n_cells, MOVES, 2), np.int64)
        spans[:, :, 0] = n_cells
        return cls(moves, np.empty((0, 0, 0)), spans)

    def with_answers(self, game: Game, states: np.ndarray, answers: np.ndarray) -> "PolicyTable":
        """Store actions, or their probabilities, in place, and return the table to use from now on.

        The same table is returned, except that the first probabilities make a new one, which has `weights`.
        """
        table = self
        if answers.ndim == 1:
            _store_actions(game.rules, table, states, answers)
            return table
        if not len(table.weights):
            n_cells = game.n_cells
            require_memory((8 * MOVES + 24) * n_cells**2, f"Scoring a random policy over {game.n_states:,} states")
            table = table._replace(weights=np.zeros((n_cells, MOVES, n_cells)))
            _copy_moves_to_weights(game.rules, table)
        _store_probabilities(game.rules, table, states, answers)
        return table

    def rows(self, game: Game, states: np.ndarray) -> np.ndarray:
        """Return the probability of each move, the stay included, with a row for each state."""
        bulls, robots = game.split(states)
        if len(self.weights):
            destinations = game.rules.cells["next"][robots]
            probabilities = self.weights[destinations, np.arange(MOVES), bulls[:, None]]
            return np.where(destinations >= 0, probabilities, 0.0)
        moves = self.moves[robots, bulls]
        return (moves[:, None] == np.arange(MOVES)).astype(float)


@inlined
def move_probability(rules: Rules, table: PolicyTable, bull: int, robot: int, move: int) -> float:
    """Return the probability that the policy makes this move in this position."""
    if not len(table.weights):
        return 1.0 * (table.moves[robot, bull] == move)
    moved = rules.cells[robot].next[move]
    return table.weights[moved, move, bull] if moved >= 0 else 0.0


@inlined
def _add_move(rules: Rules, table: PolicyTable, bull: int, robot: int, move: int, probability: float) -> None:
    span = table.spans[robot, move]
    span[0] = min(span[0], bull)
    span[1] = max(span[1], bull + 1)
    table.moves[robot, bull] = move
    if len(table.weights):
        moved = rules.cells[robot].next[move]
        table.weights[moved, move, bull] += probability


@inlined
def _clear_weights(rules: Rules, table: PolicyTable, bull: int, robot: int) -> None:
    if len(table.weights) and table.moves[robot, bull] != NO_MOVE:
        for move in range(MOVES):
            moved = rules.cells[robot].next[move]
            if moved >= 0:
                table.weights[moved, move, bull] = 0.0


@compiled
def _store_actions(rules: Rules, table: PolicyTable, states: np.ndarray, actions: np.ndarray) -> None:
    for index in range(len(states)):
        bull, robot = state_cells(len(rules.cells), states[index])
        _clear_weights(rules, table, bull, robot)
        move = robot_move(rules, bull, robot, actions[index])
        _add_move(rules, table, bull, robot, move, 1.0)


@compiled
def _store_probabilities(rules: Rules, table: PolicyTable, states: np.ndarray, probabilities: np.ndarray) -> None:
    for index in range(len(states)):
        bull, robot = state_cells(len(rules.cells), states[index])
        _clear_weights(rules, table, bull, robot)
        for action in range(probabilities.shape[1]):
            probability = probabilities[index, action]
            if probability > 0:
                move = robot_move(rules, bull, robot, action)
                _add_move(rules, table, bull, robot, move, probability)


@compiled
def _copy_moves_to_weights(rules: Rules, table: PolicyTable) -> None:
    n_cells = len(table.moves)
    for robot in range(n_cells):
        for bull in range(n_cells):
            move = table.moves[robot, bull]
            if move != NO_MOVE:
                moved = rules.cells[robot].next[move]
                table.weights[moved, move, bull] = 1.0


def new_successors(rules: Rules, table: PolicyTable, states: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, bool]:
    """Find and mark the unfinished states that `states` lead to in one round, leaving out those marked already.

    Returns:
        Their flat indices in `marks`, and whether any of the newly followed moves can pen the bull.
    """
    moves_per_state = MOVES if len(table.weights) else 1
    successors = np.empty(len(states) * MOST_REPLIES * moves_per_state, np.int64)
    count, can_pen = _fill_successors(rules, table, states, marks, successors)
    return successors[:count].copy(), can_pen


@compiled
def _fill_successors(
    rules: Rules, table: PolicyTable, states: np.ndarray, marks: np.ndarray, successors: np.ndarray
) -> tuple[int, bool]:
    n_cells = len(rules.cells)
    count = 0
    can_pen = False
    for state in states:
        bull, robot = state_cells(n_cells, state)
        for move in range(MOVES):
            moved = rules.cells[robot].next[move]
            if moved < 0 or marks[moved, bull] & REPLIED or not move_probability(rules, table, bull, robot, move):
                continue
            marks[moved, bull] |= REPLIED
            replies = possible(bull_replies(rules, bull, moved))
            for nth in range(COUNT[replies]):
                reply = nth_step(rules, bull, replies, nth)
                result = outcome(rules, reply, moved)
                can_pen |= result == PENNED
                if result == PLAYING and not marks[moved, reply] & LISTED:
                    marks[moved, reply] |= LISTED
                    successors[count] = moved * n_cells + reply
                    count += 1
    return count, can_pen


@compiled
def lasting_states(rules: Rules, table: PolicyTable, states: np.ndarray) -> np.ndarray:
    """Return a mask, by [robot, bull], of those `states` from which some replies of the bull's never end the game."""
    lasting = np.zeros(table.moves.shape, np.bool_)
    for state in states:
        bull, robot = state_cells(len(lasting), state)
        lasting[robot, bull] = True
    has_changed = True
    while has_changed:
        has_changed = False
        for state in states:
            bull, robot = state_cells(len(lasting), state)
            if lasting[robot, bull] and not _can_lead_to(rules, table, lasting, bull, robot):
                lasting[robot, bull] = False
                has_changed = True
        states = states[::-1].copy()
    return lasting


@inlined
def _can_lead_to(rules: Rules, table: PolicyTable, targets: np.ndarray, bull: int, robot: int) -> bool:
    """Return whether one round can lead from this position to one that is set in the mask `targets`."""
    for move in range(MOVES):
        if move_probability(rules, table, bull, robot, move):
            moved = rules.cells[robot].next[move]
            replies = possible(bull_replies(rules, bull, moved))
            for nth in range(COUNT[replies]):
                if targets[moved, nth_step(rules, bull, replies, nth)]:
                    return True
    return False


@compiled_with_gil
def lasting_draw(bull: int, robot: int, action: int, draw: float, lasting: np.ndarray, *rule_fields: Any) -> float:
    """Return a random number with which the bull's reply stays among the `lasting` states, or `draw` if none is found.

    `lasting` is the mask from `lasting_states`. `draw` is tried first, then others spread evenly from 0 to 1.
    """
    rules = Rules(*rule_fields)  # a named tuple is slow to pass from Python
    moved = robot_step(rules, bull, robot, action)
    for attempt in range(DRAWS_TRIED):
        candidate = (draw + attempt * 0.618) % 1  # steps of the golden ratio spread evenly
        if lasting[moved, bull_step(rules, bull, moved, candidate)]:
            return candidate
    return draw


@inlined
def _sum(values: np.ndarray) -> float:
    # Four sums side by side, so that the processor need not wait for each addition.
    sum0 = sum1 = sum2 = sum3 = 0.0
    end_of_fours = len(values) // 4 * 4
    for index in range(0, end_of_fours, 4):
        sum0 += values[index]
        sum1 += values[index + 1]
        sum2 += values[index + 2]
        sum3 += values[index + 3]
    for index in range(end_of_fours, len(values)):
        sum0 += values[index]
    return (sum0 + sum1) + (sum2 + sum3)


@inlined
def _move_robot(
    cells: np.ndarray, table: PolicyTable, here: np.ndarray, is_live: np.ndarray, robot: int, arrived: np.ndarray
) -> bool:
    """Fill `arrived`, by bull cell, with the probability that the robot's move takes it to the cell `robot`.

    Returns:
        Whether any move comes to this cell. If none does, `arrived` is left as it was.
    """
    is_reached = False
    in_one_pass = len(table.weights) > 0
    for move in range(STAY):
        origin = cells[robot].next[OPPOSITE[move]]
        in_one_pass &= origin < 0 or is_live[origin]
    if in_one_pass:
        _gather_eight_moves(cells, table.weights[robot], here, robot, arrived)
        is_reached = True
    first_move_left = STAY if in_one_pass else 0
    for move in range(first_move_left, MOVES):
        origin = cells[robot].next[OPPOSITE[move]]
        first, end = table.spans[origin, move]
        if origin < 0 or not is_live[origin] or first >= end:
            continue
        if not is_reached:
            arrived[:] = 0.0
            is_reached = True
        source = here[origin, first:end]
        target = arrived[first:end]
        if len(table.weights):
            weights = table.weights[robot, move, first:end]
            for index in range(len(target)):
                target[index] += weights[index] * source[index]
        else:
            moves = table.moves[origin, first:end]
            wanted = np.int8(move)
            for index in range(len(target)):
                target[index] += source[index] * np.float64(np.int32(moves[index] == wanted))
    return is_reached


@inlined
def _gather_eight_moves(
    cells: np.ndarray, weights: np.ndarray, here: np.ndarray, robot: int, arrived: np.ndarray
) -> None:
    """Set `arrived` to what all eight directions bring to this cell, in one pass over the bull's cells."""
    # Where there is a wall, the weights are 0 and any finite plane will do.
    neighbours = cells[robot].next
    from0 = here[neighbours[OPPOSITE[0]]]
    from1 = here[neighbours[OPPOSITE[1]]]
    from2 = here[neighbours[OPPOSITE[2]]]
    from3 = here[neighbours[OPPOSITE[3]]]
    from4 = here[neighbours[OPPOSITE[4]]]
    from5 = here[neighbours[OPPOSITE[5]]]
    from6 = here[neighbours[OPPOSITE[6]]]
    from7 = here[neighbours[OPPOSITE[7]]]
    for bull in range(len(arrived)):
        pair0 = from0[bull] * weights[0, bull] + from1[bull] * weights[1, bull]
        pair1 = from2[bull] * weights[2, bull] + from3[bull] * weights[3, bull]
        pair2 = from4[bull] * weights[4, bull] + from5[bull] * weights[5, bull]
        pair3 = from6[bull] * weights[6, bull] + from7[bull] * weights[7, bull]
        arrived[bull] = pair0 + pair1 + pair2 + pair3


@inlined
def _move_bull(
    layout: Layout, robot: int, arrived: np.ndarray, scratch: np.ndarray, plane: np.ndarray
) -> tuple[float, float]:
    """Move the bull into `plane`, then take out and return the probabilities that it is penned and that it crushes."""
    spread_reply(layout, robot, arrived, scratch, plane)
    crushed = plane[robot]
    plane[robot] = 0.0
    penned = 0.0
    for pen in layout.pens:
        penned += plane[pen]
        plane[pen] = 0.0
    return penned, crushed


@inlined
def _cost_before_reply(
    layout: Layout, robot: int, costs: np.ndarray, scale: float, discount: float, plane: np.ndarray
) -> None:
    """Fill `plane` with the mean, over the bull's replies, of the discounted `costs`, which are overwritten."""
    for bull in range(len(plane)):
        costs[bull] *= discount
    for pen in layout.pens:
        costs[pen] = 0.0
    costs[robot] = scale * CRUSH_COST
    mean_reply(layout, robot, costs, plane)
    plane[robot] = 0.0  # `mean_reply` leaves infinity here, which a weight of 0 would turn to NaN


@compiled
def step_forward(
    robots: np.ndarray,
    layout: Layout,
    table: PolicyTable,
    here: np.ndarray,
    is_live: np.ndarray,
    later: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Play one round: from each state's probability in `here`, fill `later`, and `totals` by robot and outcome.

    Planes of `here` that are not live count as empty, and a plane of `later` is left as it is if its totals are 0.
    """
    cells = layout.rules.cells
    arrived = np.empty(len(here))
    scratch = np.empty(len(here) + 1)
    for robot in robots:
        totals[robot] = 0.0
        if _move_robot(cells, table, here, is_live, robot, arrived):
            penned, crushed = _move_bull(layout, robot, arrived, scratch, later[robot])
            totals[robot, PENNED] = penned
            totals[robot, CRUSHED] = crushed
            totals[robot, PLAYING] = _sum(later[robot])


@compiled
def add_visits(
    robots: np.ndarray,
    layout: Layout,
    table: PolicyTable,
    visits: np.ndarray,
    updated: np.ndarray,
    start: np.ndarray,
    scale: float,
    discount: float,
) -> None:
    """Set `updated` to `scale` × `start` + `discount` × where `visits` lead in a round.

    `updated` may be `visits` itself.
    """
    arrived = np.empty(len(visits))
    scratch = np.empty(len(visits) + 1)
    is_live = np.ones(len(visits), np.bool_)
    for robot in robots:
        plane = updated[robot]
        start_plane = start[robot]
        if _move_robot(layout.rules.cells, table, visits, is_live, robot, arrived):
            _move_bull(layout, robot, arrived, scratch, plane)
        else:
            plane[:] = 0.0
        for bull in range(len(plane)):
            plane[bull] = scale * start_plane[bull] + discount * plane[bull]


@compiled
def step_backward(
    robots: np.ndarray,
    layout: Layout,
    table: PolicyTable,
    after: np.ndarray,
    earlier: np.ndarray,
    scale: float,
    discount: float,
) -> None:
    """Back the policy's costs up by one round, from `after` into `earlier`, which may be `after` itself.

    This is the solver's backup, with the policy's weighted sum in place of the minimum. Both tables hold what is still
    to be paid once the robot has moved, apart from the round's own cost of 1. All costs are multiplied by `scale`.
    """
    costs = np.empty(len(after) + 1)
    for robot in robots:
        costs[:] = scale
        for move in range(MOVES):
            first, end = table.spans[robot, move]
            if first >= end:
                continue
            moved = layout.rules.cells[robot].next[move]
            source = after[moved, first:end]
            target = costs[first:end]
            if len(table.weights):
                weights = table.weights[moved, move, first:end]
                for index in range(len(target)):
                    target[index] += weights[index] * source[index]
            else:
                moves = table.moves[robot, first:end]
                wanted = np.int8(move)
                for index in range(len(target)):
                    target[index] += source[index] * np.float64(np.int32(moves[index] == wanted))
        _cost_before_reply(layout, robot, costs, scale, discount, earlier[robot])


@compiled
def before_replies(robots: np.ndarray, layout: Layout, costs: np.ndarray, after: np.ndarray, discount: float) -> None:
    """Fill `after`, a table like `step_backward`'s, from the cost of each [robot, bull] with the robot to move."""
    plane = np.empty(len(after) + 1)
    for robot in robots:
        plane[:-1] = costs[robot]
        _cost_before_reply(layout, robot, plane, 1.0, discount, after[robot])
