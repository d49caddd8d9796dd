"""What a learner works out about the bull by watching it, and the plan that this gives on any corral.

A *case* is where the robot stands, as seen from the bull, and which of the bull's four neighbours are wall. The model
counts the bull's moves in each case. All of it comes from observations, rewards and masks: nothing here reads the
rules, `P` or a solution.

In a plan, a cell is its index in a flat copy of the grid that has a margin of one wall.
"""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from rodeo_agents.common.move_features import BULL, PENS, ROBOT, WALLS
from rodeo_agents.common.planning import BYTES_PER_PAIR, NEVER, Planning
from rodeo_agents.common.storage import fill
from rodeo_env.rules import STEPS
from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled

REACH = 3  # a robot that is farther from the bull, in rows or columns, counts as just far away
SIDE = 2 * REACH + 1
FAR_AWAY = SIDE * SIDE
N_PLAN_FEATURES = 3
BORROWED_MOVES = 20  # what the like cases weigh in a case's own counts; some that decide a plan are seen no more often
_STEPS = np.array(STEPS)
_BULL_STEPS = _STEPS[::2]  # north, east, south, west and the stay
_IS_WALL = np.arange(16)[:, None] >> np.arange(4) & 1  # for each pattern of walls, on each side


class BullModel:
    """The counts of the bull's moves, and the plans that they give.

    Args:
        plans_kept: How many corrals' plans are cached.
        is_rough: Plan for a fixed number of sweeps on the bare counts, which is enough for a network's features.
            Otherwise a case that was seldom seen takes after like ones, and planning goes on until it has converged.
    """

    def __init__(self, plans_kept: int, is_rough: bool = False) -> None:
        self._is_rough = is_rough
        self.moves = np.zeros((FAR_AWAY + 1, 16, len(_BULL_STEPS)), np.int64)
        self.corners = np.zeros(2, np.int64)  # how often a step past a wall's corner was blocked, and open
        self.worst_cost = np.ones(1)  # of one round
        self._plan = lru_cache(plans_kept)(self._planned)
        self._chances: np.ndarray | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_plan": self._plan.cache_parameters()["maxsize"]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _plan=lru_cache(state["_plan"])(self._planned))

    def watch(self, grids: np.ndarray, masks: np.ndarray, rewards: np.ndarray, onward: np.ndarray) -> None:
        """Learn from one step of each member of a vector env."""
        bull, robot, is_wall = _places(grids, BULL), _places(grids, ROBOT), partial(_is_wall, grids)
        made = ((_places(onward, BULL) - bull)[:, None] == _BULL_STEPS).all(axis=2).argmax(axis=1)
        np.add.at(self.moves, (_offset_number(_places(onward, ROBOT) - bull), _walls_around(grids, bull), made), 1)
        for action in range(1, 8, 2):
            target, sides = robot + _STEPS[action], (robot + _STEPS[action - 1], robot + _STEPS[(action + 1) % 8])
            passes = (is_wall(sides[0]) | is_wall(sides[1])) & ~is_wall(target) & (target != bull).any(axis=1)
            self.corners += np.bincount(masks[passes, action], minlength=2)
        self.worst_cost[0] = max(self.worst_cost[0], -rewards.min())
        self.forget_plans()

    def cases_after_moves(self, grids: np.ndarray, n_actions: int) -> tuple[np.ndarray, np.ndarray]:
        """For each move of the robot: how often the case that it makes has been seen, and how far the bull then is."""
        bull = _places(grids, BULL)
        offsets = (_places(grids, ROBOT) - bull)[:, None] + _STEPS[:n_actions]
        times_seen = _pooled(self.moves).sum(axis=2)[_offset_number(offsets), _walls_around(grids, bull)[:, None]]
        return times_seen, np.abs(offsets).max(axis=2)

    def rounds_after_moves(
        self, board: np.ndarray, bulls: np.ndarray, robots: np.ndarray, n_actions: int
    ) -> np.ndarray:
        """For each move, the rounds that the plan expects after it. `board` has the planes of walls and of pens."""
        plan, flat = self._plan(board.tobytes(), board.shape[1:], n_actions > 8), (board.shape[2] + 2, 1)
        return plan[(robots[:, None] + 1 + _STEPS[:n_actions]) @ flat, (bulls[:, None] + 1) @ flat]

    def arrays(self) -> dict[str, np.ndarray]:
        return {"bull/moves": self.moves, "bull/corners": self.corners, "bull/worst_cost": self.worst_cost}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        for name, counts in self.arrays().items():
            fill(counts, arrays[name])
        self.forget_plans()

    def forget_plans(self) -> None:
        self._chances = None
        self._plan.cache_clear()

    def features(self, grids: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """For each open move: how much worse than the best it is by the plan, on two scales, and the rounds to come."""
        bulls, robots, costs = _places(grids, BULL), _places(grids, ROBOT), np.empty(masks.shape, np.float32)
        for part, board in _boards(grids):
            costs[part] = self.rounds_after_moves(board, bulls[part], robots[part], masks.shape[1])
        costs = np.where(masks, costs, NEVER)
        regrets = costs - costs.min(axis=1, keepdims=True)
        features = [3 * regrets / (regrets + 0.002), 3 * regrets / (regrets + 0.5), np.minimum(costs / 40, 3)]
        return np.stack(features, axis=2) * (masks[:, :, None] > 0)

    def _planned(self, board: bytes, shape: tuple[int, int], can_wait: bool) -> np.ndarray:
        """By [robot, bull], the rounds that are expected once the robot has moved there."""
        walls, pens = np.frombuffer(board, bool).reshape(2, *shape)
        walls = np.pad(walls, 1, constant_values=True).ravel()
        pens = np.pad(pens, 1).ravel()
        require_memory(BYTES_PER_PAIR * len(walls) ** 2, f"Planning on {shape[0]} × {shape[1]} cells")
        if self._chances is None:
            self._chances = _chances(_pooled(self.moves), borrows=not self._is_rough)
        width = shape[1] + 2
        planning = Planning(
            walls=walls,
            pens=pens,
            width=width,
            chances=_chances_by_cell(walls, width, self._chances),
            cuts_corners=self.corners[1] >= self.corners[0],
            can_wait=can_wait,
            crush_cost=self.worst_cost[0],
        )
        return planning.rough() if self._is_rough else planning.converged()


def _places(grids: np.ndarray, plane: int) -> np.ndarray:
    return np.stack(np.divmod(grids[:, plane].reshape(len(grids), -1).argmax(axis=1), grids.shape[3]), axis=1)


def _is_wall(grids: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For one place on each grid. Beyond the edge is wall."""
    inside = places.clip(0, np.array(grids.shape[2:]) - 1)
    return (grids[np.arange(len(grids)), WALLS, *inside.T] > 0) | (inside != places).any(axis=1)


def _walls_around(grids: np.ndarray, bulls: np.ndarray) -> np.ndarray:
    return np.sum([_is_wall(grids, bulls + step) << side for side, step in enumerate(_BULL_STEPS[:4])], axis=0)


def _offset_number(offsets: np.ndarray) -> np.ndarray:
    return np.where(np.abs(offsets).max(axis=-1) <= REACH, (offsets + REACH) @ (SIDE, 1), FAR_AWAY)


def _boards(grids: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """The runs of positions that have the same walls and pens."""
    boards = np.ascontiguousarray(grids[:, [WALLS, PENS]] > 0)
    edges = [0, *(np.flatnonzero((boards[1:] != boards[:-1]).any(axis=(1, 2, 3))) + 1).tolist(), len(grids)]
    return ((slice(first, end), boards[first]) for first, end in pairwise(edges))


def _pooled(moves: np.ndarray) -> np.ndarray:
    """The counts of each case together with those of its mirror images and its turns."""
    return moves.ravel()[_images()].sum(axis=0).reshape(moves.shape).astype(float)


@cache
def _images() -> np.ndarray:
    """For each of the square's eight symmetries, where each count goes."""
    offsets, images = np.argwhere(np.ones((SIDE, SIDE))) - REACH, []
    numbers = np.arange((FAR_AWAY + 1) * 16 * len(_BULL_STEPS)).reshape(FAR_AWAY + 1, 16, -1)
    for axes, signs in product(((0, 1), (1, 0)), product((1, -1), repeat=2)):
        turned = ((_BULL_STEPS[:, axes] * signs)[:, None] == _BULL_STEPS).all(axis=2).argmax(axis=1)
        places = np.append(_offset_number(offsets[:, axes] * signs), FAR_AWAY)
        images.append(numbers[np.ix_(places, _IS_WALL @ (1 << turned[:4]), turned)].ravel())
    return np.array(images)


def _chances(counts: np.ndarray, borrows: bool) -> np.ndarray:
    if borrows:
        # The steps that the bull takes with the robot in the same place, among any walls, less those into a wall here.
        steps = counts[:, :, :4].sum(axis=1, keepdims=True) * (1 - _IS_WALL)
        counts[:, :, :4] += BORROWED_MOVES * steps / steps.sum(axis=2, keepdims=True).clip(min=1)
    counts[:, :, -1] += counts.sum(axis=2) == 0
    return (counts / counts.sum(axis=2, keepdims=True)).astype(np.float32)


@compiled
def _chances_by_cell(walls: np.ndarray, width: int, chances: np.ndarray) -> np.ndarray:
    """Lay the chances of the cases out on one corral, by [robot, move, bull]."""
    floor = np.flatnonzero(~walls)
    by_cell = np.zeros((len(walls), 5, len(walls)), np.float32)
    for bull in floor:
        around = walls[bull - width] + 2 * walls[bull + 1] + 4 * walls[bull + width] + 8 * walls[bull - 1]
        for robot in floor:
            down = robot // width - bull // width
            right = robot % width - bull % width
            offset = (down + REACH) * SIDE + right + REACH if max(abs(down), abs(right)) <= REACH else FAR_AWAY
            for move in range(5):
                by_cell[robot, move, bull] = chances[offset, around, move]
    return by_cell
