"""Cheap stand-ins for T*. Each costs O(1) a state, after searches over the cells alone."""

from typing import Any, NamedTuple

import numpy as np

from rodeo_env.core import UNREACHABLE, Cell, bull_distances, game_of
from rodeo_env.rules import STEPS, Rules, influence, offset
from rodeo_env.solver import build_layout
from rodeo_env.utils.jit import compiled, inlined

WEIGHTS = (6.69, 0.9, 0.78, 0.32, -2.8)  # fitted by benchmarks/heuristic.py
GATE = 3  # the estimate has an extra term for a bull fewer than this many steps from a pen
TABLE_CELLS = 2**21  # caps the lower bound's tables on large corrals
REFINEMENTS = 4  # how many times each of the lower bound's tables is backed up
ROUNDING_MARGIN = 1 - 1e-12  # keeps rounding errors from lifting the lower bound above T*

__all__ = ["Estimate", "LowerBound"]


class _Heuristic:
    """A function of the position, built on the bull's walking distance to the nearest pen."""

    def __init__(self, game: Any) -> None:
        self.game = game_of(game)
        steps = bull_distances(self.game, self.game.pens)
        self.walk = np.where(steps == UNREACHABLE, np.inf, steps)  # the bull's steps to a pen, by cell

    def __call__(self, bull: Cell, robot: Cell) -> float:
        """Return the heuristic's value, in rounds, for two `(row, column)` cells."""
        bull_cell, robot_cell = self.game.locate(bull, robot)
        values = self.batch(np.array([bull_cell]), np.array([robot_cell]))
        return float(values[0])

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the heuristic's values for arrays of cell numbers, as `Game.split` gives them."""
        raise NotImplementedError


class Terms(NamedTuple):
    """The features of a position that `Estimate` weighs."""

    one: float
    walk: float  # the bull's steps to the nearest pen
    approach: float  # the robot's moves before the one that enters the bull's view
    behind: float  # how many more steps from a pen the robot is than the bull
    gate: float  # 2 with the bull one step from a pen, 1 with it two steps away, else 0


class Estimate(_Heuristic):
    """A linear estimate of T*: the sum of `WEIGHTS` × `Terms`, or 0 once the bull is penned.

    Call it with the bull's and the robot's cells.

    Args:
        game: A `Game` or an env.
    """

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the estimates for arrays of cell numbers, as `Game.split` gives them."""
        self.game.require_cells(bulls, robots)
        return _estimates(self.game.rules, self.walk, bulls, robots)

    def terms(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return a row of `Terms` for each position."""
        self.game.require_cells(bulls, robots)
        return _terms_table(self.game.rules, self.walk, bulls, robots)


class LowerBound(_Heuristic):
    """A lower bound on T*. Call it with the bull's and the robot's cells.

    `tables[side, lead, bull]` bounds T* in every state where the robot is at least `lead` rows or
    columns to that side of the bull. While the lead keeps the robot out of sight the bull wanders,
    so each table is a backup of its neighbours, with the robot closing in at full speed.
    docs/answers.md has the proof.

    Args:
        game: A `Game` or an env.
    """

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        n_cells = self.game.n_cells
        least_lead = influence(self.game.rules) + 2  # the least lead at which the robot's move cannot matter
        affordable_lead = min(max(self.game.corral.shape), TABLE_CELLS // n_cells)
        greatest_lead = max(least_lead, affordable_lead)
        self._sides = np.array(STEPS[:8:2])  # north, east, south and west
        self._unseen = least_lead
        # Leads below the least all have the plain walking distance, so they share row 0.
        self._tables = np.empty((4, greatest_lead - least_lead + 1, n_cells))
        self._tables[:, 0] = self.walk
        self._fill_tables()

    def _fill_tables(self) -> None:
        """Back up each side's tables, from the shortest lead to the longest."""
        game = self.game
        layout = build_layout(game)
        next_cells = layout.wander.astype(np.int64)
        is_move = next_cells < game.n_cells  # the other entries are padding
        next_cells[~is_move] = 0
        for side, tables in zip(self._sides, self._tables, strict=True):
            along_side = game.coordinates @ side
            lead_lost = 1 + along_side[next_cells] - along_side[:, None]  # by the robot's move, then by the bull's
            for row in range(1, len(tables)):
                next_rows = (row - lead_lost).clip(0, row)
                tables[row] = tables[row - 1]
                for _ in range(REFINEMENTS):
                    next_bounds = np.where(is_move, tables[next_rows, next_cells], 0.0)
                    backup = 1 + next_bounds.sum(axis=1) * layout.share
                    tables[row] = np.where(game.pens, 0.0, backup)

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the bounds for arrays of cell numbers, as `Game.split` gives them."""
        self.game.require_cells(bulls, robots)
        offsets = self.game.coordinates[robots] - self.game.coordinates[bulls]
        leads = offsets @ self._sides.T
        rows = (leads - self._unseen + 1).clip(0, self._tables.shape[1] - 1)
        bound = self._tables[np.arange(4), rows, bulls[:, None]].max(axis=1)
        return np.maximum(self.walk[bulls], bound * ROUNDING_MARGIN)


@inlined
def _terms(rules: Rules, walk: np.ndarray, bull: int, robot: int) -> Terms:
    """Return the features of one position."""
    down, right = offset(rules, bull, robot)
    distance = max(abs(down), abs(right))
    approach = max(distance - rules.sight - 1.0, 0.0)
    behind = max(walk[robot] - walk[bull], 0.0) if walk[robot] < np.inf else 0.0
    gate = max(GATE - walk[bull], 0.0)
    return Terms(1.0, walk[bull], approach, behind, gate)


@inlined
def estimate(rules: Rules, walk: np.ndarray, bull: int, robot: int) -> float:
    """Estimate T* for one position. `walk` holds the bull's steps from each cell to the nearest pen."""
    if walk[bull] == 0:
        return 0.0
    terms = _terms(rules, walk, bull, robot)
    total = 0.0
    for index in range(len(WEIGHTS)):
        total += WEIGHTS[index] * terms[index]
    return total


@compiled
def _estimates(rules: Rules, walk: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    rounds = np.empty(len(bulls))
    for index in range(len(bulls)):
        rounds[index] = estimate(rules, walk, bulls[index], robots[index])
    return rounds


@compiled
def _terms_table(rules: Rules, walk: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    table = np.empty((len(bulls), len(WEIGHTS)))
    for index in range(len(bulls)):
        table[index] = _terms(rules, walk, bulls[index], robots[index])
    return table
