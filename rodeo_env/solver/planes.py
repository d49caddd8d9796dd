"""How the solver lays out the states, and the robot's half of a backup.

A table is indexed `[robot, bull]` and describes the moment after the robot's move, before the bull's.
A *plane* is one row of it: every bull cell for one robot cell. The robot's choice is then the
minimum of up to nine whole planes, and the bull's reply stays within one plane.
"""

from typing import NamedTuple

import numpy as np

from rodeo_env.core.game import Game
from rodeo_env.rules import COUNT, Rules, bull_moves, influence, nth_step, robot_moves
from rodeo_env.utils.jit import compiled, inlined, inlined_without_nan


class Layout(NamedTuple):
    """Tables over the cells that spare the sweeps from asking the rules about distant bulls."""

    rules: Rules
    wander: np.ndarray  # the four cells that an undisturbed bull may go to, padded with `n_cells`
    sources: np.ndarray  # the four cells from which such a bull may come, padded likewise
    share: np.ndarray  # the chance of each
    pens: np.ndarray  # the pens' numbers
    cells_before: np.ndarray  # by row and column: how many cells come earlier in reading order


def build_layout(game: Game) -> Layout:
    free = np.pad(game.cell_numbers >= 0, ((0, 0), (0, 1)))
    cells_before: np.ndarray = np.cumsum(free).reshape(free.shape) - free
    wander, share = _wander_tables(game.rules)
    return Layout(game.rules, wander, _reversed(wander), share, np.flatnonzero(game.pens), cells_before)


@compiled
def _wander_tables(rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    n_cells = len(rules.cells)
    wander, share = np.empty((n_cells, 4), np.uint32), np.empty(n_cells)
    for bull in range(n_cells):
        moves = rules.cells[bull].bull_open
        count = max(COUNT[moves], 1)
        share[bull] = 1 / count
        for nth in range(4):
            wander[bull, nth] = nth_step(rules, bull, moves, nth) if nth < count else n_cells
    return wander, share


@compiled
def _reversed(wander: np.ndarray) -> np.ndarray:
    n_cells = len(wander)
    sources, counts = np.full((n_cells + 1, 4), n_cells, np.uint32), np.zeros(n_cells + 1, np.int64)
    for bull in range(n_cells):
        for target in wander[bull]:
            sources[target, counts[target] % 4] = bull
            counts[target] += 1
    return sources[:n_cells]


@inlined
def near_rows(layout: Layout, robot: int) -> tuple[int, int]:
    """The range of rows in which a bull reacts to this robot."""
    row, reach = layout.rules.cells[robot].row, influence(layout.rules)
    return max(row - reach, 0), min(row + reach + 1, len(layout.cells_before))


@inlined
def near_bulls(layout: Layout, robot: int, row: int) -> tuple[int, int]:
    """The range of cell numbers, within one of `near_rows`, in which a bull reacts to this robot."""
    column, reach = layout.rules.cells[robot].column, influence(layout.rules)
    end = min(column + reach + 1, layout.cells_before.shape[1] - 1)
    return layout.cells_before[row, max(column - reach, 0)], layout.cells_before[row, end]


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
        if not robot_moves(rules, bull, robot):
            best[bull] = after[robot, bull]


@inlined
def spread_reply(layout: Layout, robot: int, before: np.ndarray, scratch: np.ndarray, after: np.ndarray) -> None:
    """The bull's move, forwards: from the probability of each bull cell `before` it, fill `after`."""
    rules, sources = layout.rules, layout.sources
    for bull in range(len(after)):
        scratch[bull] = before[bull] * layout.share[bull]
    scratch[len(after)] = 0.0
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            scratch[bull] = 0.0
    for bull in range(len(after)):
        a, b, c, d = sources[bull, 0], sources[bull, 1], sources[bull, 2], sources[bull, 3]
        after[bull] = (scratch[a] + scratch[b]) + (scratch[c] + scratch[d])
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            if before[bull]:
                moves = bull_moves(rules, bull, robot, False)
                for nth in range(COUNT[moves]):
                    after[nth_step(rules, bull, moves, nth)] += before[bull] / COUNT[moves]


@inlined
def mark_readers(layout: Layout, robot: int, stale: np.ndarray) -> None:
    """Mark the planes whose `best_move` reads this one. Moves can be retraced, so these are its targets."""
    moves = layout.rules.cells[robot].robot_open
    for nth in range(COUNT[moves]):
        stale[nth_step(layout.rules, robot, moves, nth)] = True
    if COUNT[moves] <= 1:
        stale[robot] = True
