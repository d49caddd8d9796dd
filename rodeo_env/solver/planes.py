"""How the solver lays out the states, and the robot's half of a backup.

A table is indexed `[robot, bull]` and describes the moment after the robot's move, before the bull's.
A *plane* is one row of it: every bull cell for one robot cell. The robot's choice is then the
minimum of up to nine whole planes, and the bull's reply stays within one plane.
A plane is *stale* if a plane that its backup reads has changed since it was last backed up.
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
# A bull near the robot: the cells that it may go to, its own cell, and the probability of each move.
NEAR = np.dtype((np.record, [("to", np.uint32, MOST_REPLIES), ("bull", np.uint32), ("chances", float, MOST_REPLIES)]))


class Layout(NamedTuple):
    """Tables over the cells that spare the sweeps from asking the rules about distant bulls."""

    rules: Rules
    reach: int  # the rules are asked about each bull within this many rows and columns of the robot
    wander: np.ndarray  # the four cells that a bull beyond `reach` may go to, padded with `n_cells`
    sources: np.ndarray  # the four cells from which such a bull may come, padded likewise
    share: np.ndarray  # the probability of each of a cell's `wander`
    pens: np.ndarray  # the pens' numbers
    cells_before: np.ndarray  # by row and column: how many cells come earlier in reading order
    near: np.ndarray  # the replies of each bull within reach of a robot, padded likewise; empty if there are too many
    near_ends: np.ndarray  # where each robot's entries in `near` begin, and then where the last robot's end


def build_layout(game: Game) -> Layout:
    """Precompute the tables that the sweeps need for a game."""
    if not REWARDS[PLAYING] == REWARDS[PENNED] == -1:
        raise NotImplementedError("the solver's values are rounds, so each round must pay −1")
    is_free = np.pad(game.cell_numbers >= 0, ((0, 0), (0, 1)))
    cells_before: np.ndarray = np.cumsum(is_free).reshape(is_free.shape) - is_free

    wander = np.full((game.n_cells, 4), game.n_cells, np.uint32)
    sources = wander.copy()
    share = np.empty(game.n_cells)
    fits_rules = _fill_distant_replies(game.rules, wander, sources, share)
    reach = influence(game.rules) if fits_rules else max(game.corral.shape)

    bulls_per_robot = min(game.n_cells, (2 * reach + 1) ** 2)
    n_pairs = game.n_cells * bulls_per_robot
    near = np.empty(n_pairs if n_pairs <= MOST_NEAR_PAIRS else 0, NEAR)
    near_ends = np.zeros(game.n_cells + 1, np.int64)

    pens = np.flatnonzero(game.pens)
    layout = Layout(game.rules, reach, wander, sources, share, pens, cells_before, near, near_ends)
    if len(near):
        _fill_near(layout)
    return layout


@compiled
def _fill_near(layout: Layout) -> None:
    """Fill `layout.near` and `layout.near_ends` from the rules."""
    rules = layout.rules
    filled = 0
    for robot in range(len(rules.cells)):
        for row in range(*near_rows(layout, robot)):
            for bull in range(*near_bulls(layout, robot, row)):
                replies = bull_replies(rules, bull, robot)
                moves = possible(replies)
                pair = layout.near[filled]
                pair.bull = bull
                for nth in range(MOST_REPLIES):
                    if nth < COUNT[moves]:
                        pair.to[nth] = nth_step(rules, bull, moves, nth)
                        pair.chances[nth] = probability(replies, NTH[moves, nth])
                    else:
                        pair.to[nth] = len(rules.cells)
                        pair.chances[nth] = 0.0
                filled += 1
        layout.near_ends[robot + 1] = filled


@inlined
def near_pairs(layout: Layout, robot: int) -> slice:
    """Return the slice of `layout.near` that holds the bulls near this robot."""
    return slice(layout.near_ends[robot], layout.near_ends[robot + 1])


@compiled
def _fill_distant_replies(rules: Rules, wander: np.ndarray, sources: np.ndarray, share: np.ndarray) -> bool:
    """Fill in the layout's `wander`, `sources` and `share`, and return whether those tables fit the rules.

    The tables describe a bull when the robot is just beyond its influence. They fit if every cell has at most four
    replies, equally likely and the same for a robot on any side.
    """
    n_cells = len(rules.cells)
    far = influence(rules) + 1
    arrivals = np.zeros(n_cells, np.int64)
    fits = True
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
            wander[bull, nth % 4] = target
            sources[target, arrivals[target] % 4] = bull
            arrivals[target] += 1
    return fits


@inlined
def near_rows(layout: Layout, robot: int) -> tuple[int, int]:
    """Return the range of rows in which a bull reacts to this robot.

    The range is empty once `layout.near` has been filled, since `near_pairs` then covers those bulls.
    """
    if layout.near_ends[-1]:
        return 0, 0
    row = layout.rules.cells[robot].row
    first_row = max(row - layout.reach, 0)
    end_row = min(row + layout.reach + 1, len(layout.cells_before))
    return first_row, end_row


@inlined
def near_bulls(layout: Layout, robot: int, row: int) -> tuple[int, int]:
    """Return the range of cell numbers, within one of `near_rows`, in which a bull reacts to this robot."""
    column = layout.rules.cells[robot].column
    first_column = max(column - layout.reach, 0)
    end_column = min(column + layout.reach + 1, layout.cells_before.shape[1] - 1)
    return layout.cells_before[row, first_column], layout.cells_before[row, end_column]


@inlined_without_nan
def best_move(layout: Layout, after: np.ndarray, robot: int, best: np.ndarray) -> None:
    """Fill `best` with the least of `after` over the robot's moves, for every bull cell.

    The diagonal of `after` must hold the worst value, which keeps the robot off the bull's cell.
    """
    rules = layout.rules
    moves = rules.cells[robot].robot_open
    n_moves = COUNT[moves]
    last = max(n_moves - 1, 0)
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
                least = min(min(a[bull], b[bull]), min(c[bull], d[bull]))
                best[bull] = min(best[bull], least)
    if n_moves == 1:
        bull = nth_step(rules, robot, moves, 0)
        if or_stay(robot_moves(rules, bull, robot)) == 1 << STAY:  # the bull has taken its only way out
            best[bull] = after[robot, bull]


@inlined
def spread_reply(layout: Layout, robot: int, before: np.ndarray, scratch: np.ndarray, after: np.ndarray) -> None:
    """Fill `after` with the probability of each bull cell after the bull's move, given those `before` it.

    `scratch` is working space, one longer than a plane.
    """
    rules = layout.rules
    sources = layout.sources
    pairs = layout.near[near_pairs(layout, robot)]

    # The distant bulls wander. The near ones are zeroed here, and added below.
    for bull in range(len(after)):
        scratch[bull] = before[bull] * layout.share[bull]
    scratch[len(after)] = 0.0
    for pair in pairs:
        scratch[pair.bull] = 0.0
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            scratch[bull] = 0.0
    for bull in range(len(after)):
        first_two = scratch[sources[bull, 0]] + scratch[sources[bull, 1]]
        last_two = scratch[sources[bull, 2]] + scratch[sources[bull, 3]]
        after[bull] = first_two + last_two

    # The near bulls react to the robot.
    for pair in pairs:
        if before[pair.bull]:
            for nth in range(MOST_REPLIES):
                if pair.chances[nth]:
                    after[pair.to[nth]] += before[pair.bull] * pair.chances[nth]
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            if before[bull]:
                replies = bull_replies(rules, bull, robot)
                moves = possible(replies)
                for nth in range(COUNT[moves]):
                    target = nth_step(rules, bull, moves, nth)
                    after[target] += before[bull] * probability(replies, NTH[moves, nth])


@inlined
def mark_readers(layout: Layout, robot: int, stale: np.ndarray) -> None:
    """Mark as stale the planes whose `best_move` reads this one: its neighbours, since moves are reversible."""
    moves = layout.rules.cells[robot].robot_open
    for nth in range(COUNT[moves]):
        stale[nth_step(layout.rules, robot, moves, nth)] = True
    if COUNT[moves] <= 1:  # the robot may have to stay, and then reads its own plane
        stale[robot] = True
