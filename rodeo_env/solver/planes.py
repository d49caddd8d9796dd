"""How the solver lays out the states, and the robot's half of a backup.

A table is indexed `[robot, bull]` and describes the moment after the robot's move, before the bull's.
A *plane* is one row of it: every bull cell for one robot cell. The robot's choice is then the
minimum of up to nine whole planes, and the bull's reply stays within one plane.
"""

from typing import NamedTuple

import numpy as np

from rodeo_env.core import Game
from rodeo_env.rules import (
    COUNT,
    MOST_REPLIES,
    NTH,
    PENNED,
    PLAYING,
    REWARDS,
    STAY,
    STEPS,
    Rules,
    bull_replies,
    influence,
    nth_step,
    or_stay,
    possible,
    probability,
    replies_to,
    robot_moves,
)
from rodeo_env.utils.jit import compiled, inlined, inlined_without_nan

MOST_NEAR_PAIRS = 100_000  # with more, a table of them would add to the memory, and the rules are asked in each sweep
NEAR = np.dtype((np.record, [("to", np.uint32, MOST_REPLIES), ("bull", np.uint32), ("chances", float, MOST_REPLIES)]))


class Layout(NamedTuple):
    """Tables over the cells that spare the sweeps from asking the rules about distant bulls."""

    rules: Rules
    reach: int  # the rules are asked about each bull within this many rows and columns of the robot
    wander: np.ndarray  # the four cells that a bull beyond that may go to, padded with `n_cells`
    sources: np.ndarray  # the four cells from which such a bull may come, padded likewise
    share: np.ndarray  # the probability of each of a cell's `wander`
    pens: np.ndarray  # the pens' numbers
    cells_before: np.ndarray  # by row and column: how many cells come earlier in reading order
    near: np.ndarray  # the replies of each bull within reach of a robot, padded likewise; or none
    near_ends: np.ndarray  # where each robot's begin, and the last one's end


def build_layout(game: Game) -> Layout:
    if not REWARDS[PLAYING] == REWARDS[PENNED] == -1:
        raise NotImplementedError("the solver's values are rounds, so each round must pay −1")
    free = np.pad(game.cell_numbers >= 0, ((0, 0), (0, 1)))
    cells_before: np.ndarray = np.cumsum(free).reshape(free.shape) - free
    wander, sources, share, fits = _distant_replies(game.rules)
    reach = influence(game.rules) if fits else max(game.corral.shape)
    room = game.n_cells * min(game.n_cells, (2 * reach + 1) ** 2)
    near = np.empty(room if room <= MOST_NEAR_PAIRS else 0, NEAR)
    near_ends = np.zeros(game.n_cells + 1, np.int64)
    layout = Layout(game.rules, reach, wander, sources, share, np.flatnonzero(game.pens), cells_before, near, near_ends)
    if len(near):
        _fill_near(layout)
    return layout


@compiled
def _fill_near(layout: Layout) -> None:
    rules, filled = layout.rules, 0
    for robot in range(len(rules.cells)):
        for row in range(*near_rows(layout, robot)):
            for bull in range(*near_bulls(layout, robot, row)):
                pair, replies = layout.near[filled], bull_replies(rules, bull, robot)
                pair.bull, moves, filled = bull, possible(replies), filled + 1
                for nth in range(MOST_REPLIES):
                    is_made = nth < COUNT[moves]
                    pair.to[nth] = nth_step(rules, bull, moves, nth) if is_made else len(rules.cells)
                    pair.chances[nth] = probability(replies, NTH[moves, nth]) if is_made else 0.0
        layout.near_ends[robot + 1] = filled


@inlined
def near_pairs(layout: Layout, robot: int) -> slice:
    """The part of `layout.near` that is for this robot."""
    return slice(layout.near_ends[robot], layout.near_ends[robot + 1])


@compiled
def _distant_replies(rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The tables, as the rules give them for a robot just beyond its influence, and whether they fit the rules.

    They fit if every cell has at most four replies, equally likely and the same for a robot on any side.
    """
    n_cells, far, fits = len(rules.cells), influence(rules) + 1, True
    wander, sources = np.full((n_cells, 4), n_cells, np.uint32), np.full((n_cells, 4), n_cells, np.uint32)
    share, arrivals = np.empty(n_cells), np.zeros(n_cells, np.int64)
    for bull in range(n_cells):
        replies = replies_to(rules, bull, far, far)
        for down, right in STEPS[:8]:
            fits &= replies_to(rules, bull, far * down, far * right) == replies
        moves = possible(replies)
        share[bull] = probability(replies, NTH[moves, 0])
        for nth in range(COUNT[moves]):
            target = nth_step(rules, bull, moves, nth)
            if nth >= 4 or arrivals[target] >= 4 or probability(replies, NTH[moves, nth]) != share[bull]:
                fits = False
            wander[bull, nth % 4], sources[target, arrivals[target] % 4] = target, bull
            arrivals[target] += 1
    return wander, sources, share, fits


@inlined
def near_rows(layout: Layout, robot: int) -> tuple[int, int]:
    """The range of rows in which a bull reacts to this robot. It is empty once `near_pairs` has those bulls."""
    if layout.near_ends[-1]:
        return 0, 0
    row = layout.rules.cells[robot].row
    return max(row - layout.reach, 0), min(row + layout.reach + 1, len(layout.cells_before))


@inlined
def near_bulls(layout: Layout, robot: int, row: int) -> tuple[int, int]:
    """The range of cell numbers, within one of `near_rows`, in which a bull reacts to this robot."""
    column = layout.rules.cells[robot].column
    end = min(column + layout.reach + 1, layout.cells_before.shape[1] - 1)
    return layout.cells_before[row, max(column - layout.reach, 0)], layout.cells_before[row, end]


@inlined_without_nan
def best_move(layout: Layout, after: np.ndarray, robot: int, best: np.ndarray) -> None:
    """Fill `best` with the least of `after` over the robot's moves, for every bull cell.

    The diagonal of `after` must hold the worst value, which keeps the robot off the bull's cell.
    """
    rules = layout.rules
    moves = rules.cells[robot].robot_open
    count = COUNT[moves]
    last = max(count - 1, 0)
    # Four planes a pass, the last one repeated as needed: fixed loops like these vectorise.
    for first in range(0, last + 1, 4):
        a = after[nth_step(rules, robot, moves, first)]
        b = after[nth_step(rules, robot, moves, min(first + 1, last))]
        c = after[nth_step(rules, robot, moves, min(first + 2, last))]
        d = after[nth_step(rules, robot, moves, min(first + 3, last))]
        if first == 0:
            for bull in range(len(a)):
                best[bull] = min(min(a[bull], b[bull]), min(c[bull], d[bull]))
        else:
            for bull in range(len(a)):
                best[bull] = min(best[bull], min(min(a[bull], b[bull]), min(c[bull], d[bull])))
    if count == 1:
        bull = nth_step(rules, robot, moves, 0)
        if or_stay(robot_moves(rules, bull, robot)) == 1 << STAY:  # the bull has taken its only way out
            best[bull] = after[robot, bull]


@inlined
def spread_reply(layout: Layout, robot: int, before: np.ndarray, scratch: np.ndarray, after: np.ndarray) -> None:
    """The bull's move, forwards: from the probability of each bull cell `before` it, fill `after`."""
    rules, sources = layout.rules, layout.sources
    pairs = layout.near[near_pairs(layout, robot)]
    for bull in range(len(after)):
        scratch[bull] = before[bull] * layout.share[bull]
    scratch[len(after)] = 0.0
    for pair in pairs:
        scratch[pair.bull] = 0.0
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            scratch[bull] = 0.0
    for bull in range(len(after)):
        a, b, c, d = sources[bull, 0], sources[bull, 1], sources[bull, 2], sources[bull, 3]
        after[bull] = (scratch[a] + scratch[b]) + (scratch[c] + scratch[d])
    for pair in pairs:
        for nth in range(MOST_REPLIES if before[pair.bull] else 0):
            if pair.chances[nth]:
                after[pair.to[nth]] += before[pair.bull] * pair.chances[nth]
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            if before[bull]:
                replies = bull_replies(rules, bull, robot)
                moves = possible(replies)
                for nth in range(COUNT[moves]):
                    after[nth_step(rules, bull, moves, nth)] += before[bull] * probability(replies, NTH[moves, nth])


@inlined
def mark_readers(layout: Layout, robot: int, stale: np.ndarray) -> None:
    """Mark the planes whose `best_move` reads this one. Moves are reversible, so they are its neighbours."""
    moves = layout.rules.cells[robot].robot_open
    for nth in range(COUNT[moves]):
        stale[nth_step(layout.rules, robot, moves, nth)] = True
    if COUNT[moves] <= 1:
        stale[robot] = True
