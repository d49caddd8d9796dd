"""Value iteration on one corral, with learned chances of the bull's moves in place of the rules.

A cell is its index in a flat copy of the grid that has a margin of one wall. A plan has, by [robot, bull], the rounds
that are expected once the robot has moved there.
"""

from typing import NamedTuple

import numpy as np

from rodeo_env.rules import STEPS
from rodeo_env.utils.jit import compiled

BYTES_PER_PAIR = 28  # of cells: five chances, the plan, and its last copy
NEVER = np.float32(1e9)  # the value of a move onto the bull
MOST_ROUNDS = np.float32(10_000)  # what a state counts as if it takes longer, or is hopeless
TOLERANCE = 1e-4  # rounds
SWEEPS_PER_CHECK = 8
ROUGH_SWEEPS_PER_CELL = 1.5
_STEPS = np.array(STEPS)


class Planning(NamedTuple):
    """A corral, and what has been learned of the game."""

    walls: np.ndarray
    pens: np.ndarray
    width: int
    chances: np.ndarray  # by [robot, move, bull]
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
        _sweep(plan, int(ROUGH_SWEEPS_PER_CELL * len(floor)) + 20, np.float32(np.inf), *self)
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
    """Improve the plan in place, down the corral and up again."""
    size = len(walls)
    inner = size - 2 * width
    floor = np.flatnonzero(~walls)
    steps = _STEPS[:, 0] * width + _STEPS[:, 1]
    values = np.empty(size, np.float32)
    goes_on = (~pens & ~walls).astype(np.float32)
    for sweep in range(sweeps):
        for robot in floor if sweep % 2 else floor[::-1]:
            values[:] = NEVER
            for action in range(8 + can_wait):
                is_past_wall = action % 2 and (
                    walls[robot + steps[action - 1]] or walls[robot + steps[(action + 1) % 8]]
                )
                if not walls[robot + steps[action]] and (cuts_corners or not is_past_wall):
                    onward = plan[robot + steps[action]]
                    for at in range(size):
                        values[at] = onward[at] if onward[at] < values[at] else values[at]
            own = plan[robot]
            for at in range(size):  # a robot with no open move stays
                rounds = np.float32(1) + (values[at] if values[at] < NEVER else own[at])
                values[at] = goes_on[at] * (rounds if rounds < most_rounds else most_rounds)
            values[robot] = crush_cost
            mean = own[width:]
            mean[:inner] = 0
            for move in range(5):
                chance = chances[robot, move, width:]
                value = values[width + steps[2 * move] :]
                for at in range(inner):
                    mean[at] += chance[at] * value[at]
            own[robot] = NEVER
