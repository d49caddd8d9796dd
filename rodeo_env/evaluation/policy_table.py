"""A policy's moves, laid out in the solver's planes, and the kernels that follow them."""

from typing import Any, NamedTuple

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.solver import Layout, mean_reply, spread_reply
from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled, compiled_with_gil, inlined

MOVES = len(r.STEPS)
NO_MOVE = -1
DRAWS_TRIED = 16


class PolicyTable(NamedTuple):
    """Blocked actions are stored as the moves that they become. Only one of the first two arrays is in use."""

    moves: np.ndarray  # [robot, bull]: the move of a policy that is sure of it everywhere
    weights: np.ndarray  # [robot after the move, move, bull]: its probability, in the order that a round reads it
    spans: np.ndarray  # [robot, move]: the first bull cell for which the move is made, and one past the last

    @classmethod
    def empty(cls, game: Game) -> "PolicyTable":
        n_cells = game.n_cells
        spans = np.zeros((n_cells, MOVES, 2), np.int64)
        spans[:, :, 0] = n_cells
        return cls(np.full((n_cells, n_cells), NO_MOVE, np.int8), np.empty((0, 0, 0)), spans)

    def with_answers(self, game: Game, states: np.ndarray, answers: np.ndarray) -> "PolicyTable":
        """Note actions, or their probabilities, in place. The first probabilities make a new and larger table."""
        table = self
        if answers.ndim == 1:
            _note_actions(game.rules, table, states, answers)
            return table
        if not len(table.weights):
            n_cells = game.n_cells
            require_memory((8 * MOVES + 24) * n_cells**2, f"Scoring a random policy over {game.n_states:,} states")
            table = table._replace(weights=np.zeros((n_cells, MOVES, n_cells)))
            _widen(game.rules, table)
        _note_probabilities(game.rules, table, states, answers)
        return table

    def rows(self, game: Game, states: np.ndarray) -> np.ndarray:
        """The probability of each move, the stay included, in each state."""
        bulls, robots = game.split(states)
        if len(self.weights):
            moved = game.rules.cells["next"][robots]
            return np.where(moved >= 0, self.weights[moved, np.arange(MOVES), bulls[:, None]], 0.0)
        return (self.moves[robots, bulls][:, None] == np.arange(MOVES)).astype(float)


@inlined
def weight(rules: r.Rules, table: PolicyTable, bull: int, robot: int, move: int) -> float:
    if not len(table.weights):
        return 1.0 * (table.moves[robot, bull] == move)
    moved = rules.cells[robot].next[move]
    return table.weights[moved, move, bull] if moved >= 0 else 0.0


@inlined
def _note(rules: r.Rules, table: PolicyTable, bull: int, robot: int, move: int, probability: float) -> None:
    span = table.spans[robot, move]
    span[0], span[1] = min(span[0], bull), max(span[1], bull + 1)
    table.moves[robot, bull] = move
    if len(table.weights):
        table.weights[rules.cells[robot].next[move], move, bull] += probability


@inlined
def _forget(rules: r.Rules, table: PolicyTable, bull: int, robot: int) -> None:
    if len(table.weights) and table.moves[robot, bull] != NO_MOVE:
        for move in range(MOVES):
            moved = rules.cells[robot].next[move]
            if moved >= 0:
                table.weights[moved, move, bull] = 0.0


@compiled
def _note_actions(rules: r.Rules, table: PolicyTable, states: np.ndarray, actions: np.ndarray) -> None:
    for at in range(len(states)):
        bull, robot = r.state_cells(len(rules.cells), states[at])
        _forget(rules, table, bull, robot)
        _note(rules, table, bull, robot, r.robot_move(rules, bull, robot, actions[at]), 1.0)


@compiled
def _note_probabilities(rules: r.Rules, table: PolicyTable, states: np.ndarray, probabilities: np.ndarray) -> None:
    for at in range(len(states)):
        bull, robot = r.state_cells(len(rules.cells), states[at])
        _forget(rules, table, bull, robot)
        for action in range(probabilities.shape[1]):
            if probabilities[at, action] > 0:
                _note(rules, table, bull, robot, r.robot_move(rules, bull, robot, action), probabilities[at, action])


@compiled
def _widen(rules: r.Rules, table: PolicyTable) -> None:
    for robot in range(len(table.moves)):
        for bull in range(len(table.moves)):
            move = table.moves[robot, bull]
            if move != NO_MOVE:
                table.weights[rules.cells[robot].next[move], move, bull] = 1.0


# The marks of a search, by [robot, bull].
LISTED, REPLIED = 1, 2


@compiled
def new_successors(
    rules: r.Rules, table: PolicyTable, states: np.ndarray, marks: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The places in `marks` of the new unfinished states that `states` lead to, and whether any leads to a pen."""
    n_cells = len(rules.cells)
    found = np.empty(len(states) * r.MOST_REPLIES * (MOVES if len(table.weights) else 1), np.int64)
    count, pens = 0, False
    for state in states:
        bull, robot = r.state_cells(n_cells, state)
        for move in range(MOVES):
            moved = rules.cells[robot].next[move]
            if moved < 0 or marks[moved, bull] & REPLIED or not weight(rules, table, bull, robot, move):
                continue
            marks[moved, bull] |= REPLIED
            replies = r.possible(r.bull_replies(rules, bull, moved))
            for nth in range(r.COUNT[replies]):
                reply = r.nth_step(rules, bull, replies, nth)
                result = r.outcome(rules, reply, moved)
                pens |= result == r.PENNED
                if result == r.PLAYING and not marks[moved, reply] & LISTED:
                    marks[moved, reply] |= LISTED
                    found[count] = moved * n_cells + reply
                    count += 1
    return found[:count].copy(), pens


@compiled
def lasting_states(rules: r.Rules, table: PolicyTable, states: np.ndarray) -> np.ndarray:
    """By [robot, bull], those of `states` from which the policy and some luck never end the game."""
    lasting, is_settled = np.zeros(table.moves.shape, np.bool_), False
    for state in states:
        bull, robot = r.state_cells(len(lasting), state)
        lasting[robot, bull] = True
    while not is_settled:
        is_settled = True
        for state in states:
            bull, robot = r.state_cells(len(lasting), state)
            if lasting[robot, bull] and not _leads_to(rules, table, lasting, bull, robot):
                lasting[robot, bull] = is_settled = False
        states = states[::-1].copy()
    return lasting


@inlined
def _leads_to(rules: r.Rules, table: PolicyTable, marked: np.ndarray, bull: int, robot: int) -> bool:
    for move in range(MOVES):
        if weight(rules, table, bull, robot, move):
            moved = rules.cells[robot].next[move]
            replies = r.possible(r.bull_replies(rules, bull, moved))
            for nth in range(r.COUNT[replies]):
                if marked[moved, r.nth_step(rules, bull, replies, nth)]:
                    return True
    return False


@compiled_with_gil
def lasting_draw(bull: int, robot: int, action: int, draw: float, lasting: np.ndarray, *pieces: Any) -> float:
    rules = r.Rules(*pieces)  # a named tuple is slow to pass from Python
    moved = r.robot_step(rules, bull, robot, action)
    for tried in range(DRAWS_TRIED):
        other = (draw + tried * 0.618) % 1
        if lasting[moved, r.bull_step(rules, bull, moved, other)]:
            return other
    return draw


@inlined
def _total(values: np.ndarray) -> float:
    # Four sums side by side, so that the processor need not wait for each addition.
    a = b = c = d = 0.0
    whole = len(values) // 4 * 4
    for at in range(0, whole, 4):
        a, b, c, d = a + values[at], b + values[at + 1], c + values[at + 2], d + values[at + 3]
    for at in range(whole, len(values)):
        a += values[at]
    return (a + b) + (c + d)


@inlined
def _arrive(
    cells: np.ndarray, table: PolicyTable, here: np.ndarray, is_live: np.ndarray, robot: int, arrived: np.ndarray
) -> bool:
    """The robot's move, forwards: fill `arrived` with the probability that it comes to this cell, by bull cell."""
    is_reached, has_all = False, len(table.weights) > 0
    for move in range(r.STAY):
        origin = cells[robot].next[r.OPPOSITE[move]]
        has_all &= origin < 0 or is_live[origin]
    if has_all:
        # Eight moves in one pass. Where there is a wall, the weights are 0 and any finite plane will do.
        w, (a, b, c, d, e, f, g, h) = table.weights[robot], _origins(cells, here, robot)
        for at in range(len(arrived)):
            first = (a[at] * w[0, at] + b[at] * w[1, at]) + (c[at] * w[2, at] + d[at] * w[3, at])
            arrived[at] = first + (e[at] * w[4, at] + f[at] * w[5, at]) + (g[at] * w[6, at] + h[at] * w[7, at])
        is_reached = True
    for move in range(r.STAY * has_all, MOVES):
        origin = cells[robot].next[r.OPPOSITE[move]]
        first, end = table.spans[origin, move]
        if origin < 0 or not is_live[origin] or first >= end:
            continue
        if not is_reached:
            arrived[:], is_reached = 0.0, True
        source, target = here[origin, first:end], arrived[first:end]
        if len(table.weights):
            weights = table.weights[robot, move, first:end]
            for at in range(len(target)):
                target[at] += weights[at] * source[at]
        else:
            moves, wanted = table.moves[origin, first:end], np.int8(move)
            for at in range(len(target)):
                target[at] += source[at] * np.float64(np.int32(moves[at] == wanted))
    return is_reached


@inlined
def _origins(cells: np.ndarray, here: np.ndarray, robot: int) -> tuple[np.ndarray, ...]:
    """The plane from which each of the eight moves comes to this cell."""
    o, back = cells[robot].next, r.OPPOSITE
    a, b, c, d = here[o[back[0]]], here[o[back[1]]], here[o[back[2]]], here[o[back[3]]]
    return a, b, c, d, here[o[back[4]]], here[o[back[5]]], here[o[back[6]]], here[o[back[7]]]


@inlined
def _reply(
    layout: Layout, robot: int, arrived: np.ndarray, scratch: np.ndarray, plane: np.ndarray
) -> tuple[float, float]:
    """Move the bull into `plane`, then take out and return the probabilities that it is penned and that it crushes."""
    spread_reply(layout, robot, arrived, scratch, plane)
    penned, crushed, plane[robot] = 0.0, plane[robot], 0.0
    for pen in layout.pens:
        penned += plane[pen]
        plane[pen] = 0.0
    return penned, crushed


@inlined
def _before_reply(
    layout: Layout, robot: int, costs: np.ndarray, share: float, discount: float, plane: np.ndarray
) -> None:
    for bull in range(len(plane)):
        costs[bull] *= discount
    for pen in layout.pens:
        costs[pen] = 0.0
    costs[robot] = share * r.CRUSH_COST
    mean_reply(layout, robot, costs, plane)
    plane[robot] = 0.0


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
    """One round: from the probability of each state in `here`, fill `later`, and `totals` by robot and outcome.

    Planes of `here` that are not live count as empty, and a plane of `later` is left as it is if its totals are 0.
    """
    cells = layout.rules.cells
    arrived, scratch = np.empty(len(here)), np.empty(len(here) + 1)
    for robot in robots:
        totals[robot] = 0.0
        if _arrive(cells, table, here, is_live, robot, arrived):
            totals[robot, r.PENNED], totals[robot, r.CRUSHED] = _reply(layout, robot, arrived, scratch, later[robot])
            totals[robot, r.PLAYING] = _total(later[robot])


@compiled
def add_visits(
    robots: np.ndarray,
    layout: Layout,
    table: PolicyTable,
    visits: np.ndarray,
    fresh: np.ndarray,
    start: np.ndarray,
    share: float,
    discount: float,
) -> None:
    """`fresh` = `share` × `start` + `discount` × where `visits` lead in a round. It may be `visits` itself."""
    arrived, scratch, is_live = np.empty(len(visits)), np.empty(len(visits) + 1), np.ones(len(visits), np.bool_)
    for robot in robots:
        plane, first = fresh[robot], start[robot]
        if _arrive(layout.rules.cells, table, visits, is_live, robot, arrived):
            _reply(layout, robot, arrived, scratch, plane)
        else:
            plane[:] = 0.0
        for bull in range(len(plane)):
            plane[bull] = share * first[bull] + discount * plane[bull]


@compiled
def step_backward(
    robots: np.ndarray,
    layout: Layout,
    table: PolicyTable,
    after: np.ndarray,
    earlier: np.ndarray,
    share: float,
    discount: float,
) -> None:
    """The solver's backup, with the policy's weighted sum in place of the minimum. `earlier` may be `after` itself.

    These tables hold what is still to be paid once the robot has moved, apart from the round's own cost of 1.
    All costs are multiplied by `share`.
    """
    costs = np.empty(len(after) + 1)
    for robot in robots:
        costs[:] = share
        for move in range(MOVES):
            first, end = table.spans[robot, move]
            if first >= end:
                continue
            moved = layout.rules.cells[robot].next[move]
            source, target = after[moved, first:end], costs[first:end]
            if len(table.weights):
                weights = table.weights[moved, move, first:end]
                for at in range(len(target)):
                    target[at] += weights[at] * source[at]
            else:
                moves, wanted = table.moves[robot, first:end], np.int8(move)
                for at in range(len(target)):
                    target[at] += source[at] * np.float64(np.int32(moves[at] == wanted))
        _before_reply(layout, robot, costs, share, discount, earlier[robot])


@compiled
def before_replies(robots: np.ndarray, layout: Layout, costs: np.ndarray, after: np.ndarray, discount: float) -> None:
    """The table of `step_backward`, from the cost of each [robot, bull] with the robot to move."""
    plane = np.empty(len(after) + 1)
    for robot in robots:
        plane[:-1] = costs[robot]
        _before_reply(layout, robot, plane, 1.0, discount, after[robot])
