"""Value iteration on one corral, with learned chances of the bull's moves in place of the rules.

A cell is its index in a flat copy of the grid that has a margin of one wall. A plan has, by [robot, bull], the rounds
that are expected once the robot has moved there.
"""

from typing import NamedTuple

import numpy as np

from rodeo_env.rules import STEPS
from rodeo_env.utils.jit import compiled

BYTES_PER_PAIR = 28  # for each pair of cells: five chances, the plan, and its last copy
NEVER = np.float32(1e9)  # the value of a move onto the bull
MOST_ROUNDS = np.float32(10_000)  # what a state counts as if it takes longer, or is hopeless
TOLERANCE = 1e-4  # rounds
SWEEPS_PER_CHECK = 8
ROUGH_SWEEPS_PER_CELL = 1.5
ROUGH_EXTRA_SWEEPS = 20
_STEPS = np.array(STEPS)


class Planning(NamedTuple):
    """A planning problem: a corral, and what has been learned of the game."""

    walls: np.ndarray
    pens: np.ndarray
    width: int  # of the grid with its margin
    chances: np.ndarray  # of the bull's moves, by [robot, move, bull]
    cuts_corners: bool
    can_wait: bool
    crush_cost: float

    def converged(self) -> np.ndarray:
        """Sweep until no value moves by more than the tolerance, and return the plan.

        The values start at `MOST_ROUNDS`, where those of hopeless states stay; from below, those would rise for ever.
        Rounding keeps the order of numbers, so no value ever rises, and the loop ends even where float32 is coarser
        than the tolerance.
        """
        plan = np.full((len(self.walls), len(self.walls)), NEVER)
        change = np.empty_like(plan)
        while True:
            change[:] = plan
            _sweep(plan, SWEEPS_PER_CHECK, MOST_ROUNDS, *self)
            change -= plan
            if change.max() <= TOLERANCE:
                return plan

    def rough(self) -> np.ndarray:
        """Sweep a fixed number of times from zero, and return the plan. Saved networks were trained on these values."""
        plan = np.zeros((len(self.walls), len(self.walls)), np.float32)
        floor = np.flatnonzero(~self.walls)
        plan[floor, floor] = NEVER
        sweeps = int(ROUGH_SWEEPS_PER_CELL * len(floor)) + ROUGH_EXTRA_SWEEPS
        _sweep(plan, sweeps, np.float32(np.inf), *self)
        return plan


@compiled
def _sweep(
    plan: np.ndarray,
    sweeps: int,
    most_rounds: np.float32,
    walls: np.ndarray,
    pens: np.ndarray,
    width: int,
    chances: np.ndarray,
    cuts_corners: bool,
    can_wait: bool,
    crush_cost: float,
) -> None:
    """Run sweeps of value iteration on the plan, in place, going up and down the corral by turns.

    No value exceeds `most_rounds`. The arguments from `walls` on are the fields of `Planning`.
    """
    n_cells = len(walls)
    n_inner = n_cells - 2 * width  # all but the top and the bottom margin
    floor = np.flatnonzero(~walls)
    steps = _STEPS[:, 0] * width + _STEPS[:, 1]
    values = np.empty(n_cells, np.float32)  # by the bull's cell, with the robot to move
    is_unfinished = (~pens & ~walls).astype(np.float32)
    for sweep in range(sweeps):
        robots = floor if sweep % 2 else floor[::-1]
        for robot in robots:
            # Find the value of the robot's best move, wherever the bull is.
            values[:] = NEVER
            for action in range(8 + can_wait):
                target = robot + steps[action]
                is_diagonal = action % 2 == 1
                passes_corner = is_diagonal and (
                    walls[robot + steps[action - 1]] or walls[robot + steps[(action + 1) % 8]]
                )
                if not walls[target] and (cuts_corners or not passes_corner):
                    after_move = plan[target]
                    for bull in range(n_cells):
                        values[bull] = after_move[bull] if after_move[bull] < values[bull] else values[bull]

            # Add the cost of this round. A robot with no open move stays.
            row = plan[robot]
            for bull in range(n_cells):
                rounds_after = values[bull] if values[bull] < NEVER else row[bull]
                rounds = np.float32(1) + rounds_after
                capped_rounds = rounds if rounds < most_rounds else most_rounds
                values[bull] = is_unfinished[bull] * capped_rounds
            values[robot] = crush_cost

            # Average over the bull's replies, into this row of the plan.
            expected = row[width:]
            expected[:n_inner] = 0
            for move in range(5):
                move_chances = chances[robot, move, width:]
                # Shifted by the bull's step: every second one of `steps` is north, east, south, west or the stay.
                next_values = values[width + steps[2 * move] :]
                for index in range(n_inner):
                    expected[index] += move_chances[index] * next_values[index]
            row[robot] = NEVER
