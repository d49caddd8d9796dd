"""Cheap stand-ins for T*. Each costs O(1) a state, after searches over the cells alone."""

from typing import Any, NamedTuple

import numpy as np

from rodeo_env.core import UNREACHABLE, Cell, bull_distances, game_of
from rodeo_env.rules import STEPS, Rules, influence, offset
from rodeo_env.solver import build_layout
from rodeo_env.utils.jit import compiled, inlined

WEIGHTS = (6.69, 0.9, 0.78, 0.32, -2.8)  # fitted by benchmarks/heuristic.py
GATE = 3
TABLE_CELLS = 2**21  # caps the lower bound's tables on large corrals
REFINEMENTS = 4
ROUNDING_MARGIN = 1 - 1e-12

__all__ = ["Estimate", "LowerBound"]


class _Heuristic:
    def __init__(self, game: Any) -> None:
        self.game = game_of(game)
        steps = bull_distances(self.game, self.game.pens)
        self.walk = np.where(steps == UNREACHABLE, np.inf, steps)

    def __call__(self, bull: Cell, robot: Cell) -> float:
        bull_cell, robot_cell = self.game.locate(bull, robot)
        return float(self.batch(np.array([bull_cell]), np.array([robot_cell]))[0])

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """The figures for arrays of cell numbers, as `Game.split` gives them."""
        raise NotImplementedError


class Terms(NamedTuple):
    one: float
    walk: float  # the bull's steps to the nearest pen
    approach: float  # the robot's moves before the one that enters the bull's view
    behind: float  # how many more steps from a pen the robot is than the bull
    gate: float  # 2 with the bull one step from a pen, 1 with it two steps away, else 0


class Estimate(_Heuristic):
    """T* ≈ the sum of `WEIGHTS` × `Terms`. Call it with the bull's and the robot's cells.

    Args:
        game: A `Game` or an env.
    """

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        self.game.require_cells(bulls, robots)
        return _estimates(self.game.rules, self.walk, bulls, robots)

    def terms(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """A row of `Terms` for each position."""
        self.game.require_cells(bulls, robots)
        return _terms_table(self.game.rules, self.walk, bulls, robots)


class LowerBound(_Heuristic):
    """Never above T*. Call it with the bull's and the robot's cells.

    `tables[side, lead, bull]` bounds T* in every state where the robot is at least `lead` rows or
    columns to that side of the bull. While the lead keeps the robot out of sight the bull wanders,
    so each table is a backup of its neighbours, with the robot closing in at full speed.
    docs/answers.md has the proof.

    Args:
        game: A `Game` or an env.
    """

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        game = self.game
        layout = build_layout(game)
        unseen = influence(game.rules) + 2  # the least lead at which the robot's move cannot matter
        leads = max(unseen, min(max(game.corral.shape), TABLE_CELLS // game.n_cells))
        self._sides = np.array(STEPS[:8:2])
        self._unseen = unseen
        # Leads below `unseen` all have the plain walking distance, so they share row 0.
        self._tables = np.empty((4, leads - unseen + 1, game.n_cells))
        self._tables[:, 0] = self.walk
        moves = layout.wander.astype(np.int64)
        real = moves < game.n_cells
        moves[~real] = 0
        for side, tables in zip(self._sides, self._tables, strict=True):
            along = game.coordinates @ side
            closing = 1 + along[moves] - along[:, None]  # by the robot's move, then by the bull's
            for row in range(1, len(tables)):
                tables[row] = tables[row - 1]
                for _ in range(REFINEMENTS):
                    onward = np.where(real, tables[(row - closing).clip(0, row), moves], 0.0)
                    tables[row] = np.where(game.pens, 0.0, 1 + onward.sum(axis=1) * layout.share)

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        self.game.require_cells(bulls, robots)
        leads = (self.game.coordinates[robots] - self.game.coordinates[bulls]) @ self._sides.T
        rows = (leads - self._unseen + 1).clip(0, self._tables.shape[1] - 1)
        bound = self._tables[np.arange(4), rows, bulls[:, None]].max(axis=1)
        return np.maximum(self.walk[bulls], bound * ROUNDING_MARGIN)


@inlined
def _terms(rules: Rules, walk: np.ndarray, bull: int, robot: int) -> Terms:
    down, right = offset(rules, bull, robot)
    approach = max(max(abs(down), abs(right)) - rules.sight - 1.0, 0.0)
    behind = max(walk[robot] - walk[bull], 0.0) if walk[robot] < np.inf else 0.0
    return Terms(1.0, walk[bull], approach, behind, max(GATE - walk[bull], 0.0))


@inlined
def estimate(rules: Rules, walk: np.ndarray, bull: int, robot: int) -> float:
    if walk[bull] == 0:
        return 0.0
    terms, total = _terms(rules, walk, bull, robot), 0.0
    for at in range(len(WEIGHTS)):
        total += WEIGHTS[at] * terms[at]
    return total


@compiled
def _estimates(rules: Rules, walk: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    rounds = np.empty(len(bulls))
    for at in range(len(bulls)):
        rounds[at] = estimate(rules, walk, bulls[at], robots[at])
    return rounds


@compiled
def _terms_table(rules: Rules, walk: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    table = np.empty((len(bulls), len(WEIGHTS)))
    for at in range(len(bulls)):
        table[at] = _terms(rules, walk, bulls[at], robots[at])
    return table
