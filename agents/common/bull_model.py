"""A model of the bull that is learned by watching it, and the plan that the model gives on any corral.

A *case* is where the robot stands, as seen from the bull, and which of the bull's four neighbours are wall. The model
counts the bull's moves in each case. All of it comes from observations, rewards and masks: nothing here reads the
rules, `P` or a solution.

In a plan, a cell is its index in a flat copy of the grid that has a margin of one wall. A *plane* is one channel of
a `"grid"` observation, and a *board* is the planes of walls and of pens.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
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
SIDE = 2 * REACH + 1  # of the square of cells within reach
FAR_AWAY = SIDE * SIDE  # the offset number of a robot that is out of reach
N_WALL_PATTERNS = 16  # one bit for each of the bull's four neighbours
N_PLAN_FEATURES = 3
# The weight, in moves, that similar cases get in a case's own counts. Some cases that decide a plan are seen no more
# often than this.
BORROWED_MOVES = 20
_STEPS = np.array(STEPS)
_BULL_STEPS = _STEPS[::2]  # north, east, south, west and the stay
_IS_WALL = (np.arange(N_WALL_PATTERNS)[:, None] >> np.arange(4)) & 1  # by [wall pattern, side]


class BullModel:
    """The counts of the bull's moves, and the plans that they give.

    Args:
        plans_kept: How many corrals' plans are cached.
        is_rough: Plan for a fixed number of sweeps on the bare counts, which is enough for a network's features.
            Otherwise a case that was seldom seen borrows from similar ones, and planning goes on until it converges.
    """

    def __init__(self, plans_kept: int, is_rough: bool = False) -> None:
        self._is_rough = is_rough
        self.moves = np.zeros((FAR_AWAY + 1, N_WALL_PATTERNS, len(_BULL_STEPS)), np.int64)  # by [offset, walls, move]
        self.corners = np.zeros(2, np.int64)  # how often a step past a wall's corner was blocked, and open
        self.worst_cost = np.ones(1)  # of one round
        self._plan = lru_cache(plans_kept)(self._make_plan)
        self._chances: np.ndarray | None = None

    def __getstate__(self) -> dict[str, object]:
        # The cache of plans cannot be pickled, so its size is stored in its place.
        state = self.__dict__.copy()
        state["_plan"] = self._plan.cache_parameters()["maxsize"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._plan = lru_cache(state["_plan"])(self._make_plan)

    def watch(self, grids: np.ndarray, masks: np.ndarray, rewards: np.ndarray, next_grids: np.ndarray) -> None:
        """Update the counts from one step of each env of a vector env, and drop the cached plans.

        `masks` are integers, and go with `grids`.
        """
        bulls = _coordinates(grids, BULL)
        moves = _bull_move_numbers(_coordinates(next_grids, BULL) - bulls)
        # The robot moves first, so the bull replies to where it stands in the next grid.
        offsets = _offset_numbers(_coordinates(next_grids, ROBOT) - bulls)
        np.add.at(self.moves, (offsets, _wall_patterns(grids, bulls), moves), 1)
        self._count_corners(grids, masks, bulls)
        self.worst_cost[0] = max(self.worst_cost[0], -rewards.min())
        self.forget_plans()

    def _count_corners(self, grids: np.ndarray, masks: np.ndarray, bulls: np.ndarray) -> None:
        """Count how often the mask allows a diagonal step that passes a wall's corner and ends on a free cell."""
        robots = _coordinates(grids, ROBOT)
        for action in range(1, 8, 2):  # the diagonal moves
            targets = robots + _STEPS[action]
            wall_on_left = _is_wall(grids, robots + _STEPS[action - 1])
            wall_on_right = _is_wall(grids, robots + _STEPS[(action + 1) % 8])
            target_is_free = ~_is_wall(grids, targets) & (targets != bulls).any(axis=1)
            passes_corner = (wall_on_left | wall_on_right) & target_is_free
            self.corners += np.bincount(masks[passes_corner, action], minlength=2)

    def cases_after_moves(self, grids: np.ndarray, n_actions: int) -> tuple[np.ndarray, np.ndarray]:
        """Return how often the case after each of the robot's moves has been seen, and how far the bull then is.

        Both arrays are indexed by [grid, action].
        """
        bulls = _coordinates(grids, BULL)
        robots = _coordinates(grids, ROBOT)
        offsets = (robots - bulls)[:, None] + _STEPS[:n_actions]
        case_counts = _pool_symmetries(self.moves).sum(axis=2)
        times_seen = case_counts[_offset_numbers(offsets), _wall_patterns(grids, bulls)[:, None]]
        distances = np.abs(offsets).max(axis=2)
        return times_seen, distances

    def rounds_after_moves(
        self, board: np.ndarray, bulls: np.ndarray, robots: np.ndarray, n_actions: int
    ) -> np.ndarray:
        """Return the rounds that the plan expects after each of the robot's moves, by [position, action].

        `board` has the boolean planes of walls and of pens. `bulls` and `robots` have a (row, column) per position.
        """
        can_wait = n_actions > 8  # the ninth action is to wait
        plan = self._plan(board.tobytes(), board.shape[1:], can_wait)
        strides = (board.shape[2] + 2, 1)  # of the grid with its margin
        robot_cells = (robots[:, None] + 1 + _STEPS[:n_actions]) @ strides
        bull_cells = (bulls[:, None] + 1) @ strides
        return plan[robot_cells, bull_cells]

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the model's own arrays, by the names under which they are saved."""
        return {"bull/moves": self.moves, "bull/corners": self.corners, "bull/worst_cost": self.worst_cost}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Load the counts from saved arrays."""
        for name, counts in self.arrays().items():
            fill(counts, arrays[name])
        self.forget_plans()

    def forget_plans(self) -> None:
        """Drop the cached probabilities and plans, which are stale once the counts change."""
        self._chances = None
        self._plan.cache_clear()

    def features(self, grids: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return the plan's features of each move, by [grid, action, feature]. Those of a blocked move are zero.

        They are how much worse a move is than the best one, on a fine and on a coarse scale, and the rounds to come.
        """
        bulls = _coordinates(grids, BULL)
        robots = _coordinates(grids, ROBOT)
        rounds = np.empty(masks.shape, np.float32)
        for span, board in _spans_by_board(grids):
            rounds[span] = self.rounds_after_moves(board, bulls[span], robots[span], masks.shape[1])
        rounds = np.where(masks, rounds, NEVER)
        regrets = rounds - rounds.min(axis=1, keepdims=True)
        fine_regrets = 3 * regrets / (regrets + 0.002)
        coarse_regrets = 3 * regrets / (regrets + 0.5)
        scaled_rounds = np.minimum(rounds / 40, 3)
        features = np.stack([fine_regrets, coarse_regrets, scaled_rounds], axis=2)
        return features * (masks[:, :, None] > 0)

    def _make_plan(self, board: bytes, shape: tuple[int, int], can_wait: bool) -> np.ndarray:
        """Return, by [robot, bull], the rounds that are expected once the robot has moved there.

        The planes of walls and of pens come as bytes, so that they can be the key of the cache.
        """
        walls, pens = np.frombuffer(board, bool).reshape(2, *shape)
        walls = np.pad(walls, 1, constant_values=True).ravel()
        pens = np.pad(pens, 1).ravel()
        require_memory(BYTES_PER_PAIR * len(walls) ** 2, f"Planning on {shape[0]} × {shape[1]} cells")
        if self._chances is None:
            self._chances = _chances_by_case(_pool_symmetries(self.moves), borrows=not self._is_rough)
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


def _coordinates(grids: np.ndarray, plane: int) -> np.ndarray:
    """Return the (row, column) of the bull or of the robot, according to `plane`, on each grid."""
    cells = grids[:, plane].reshape(len(grids), -1).argmax(axis=1)
    rows, columns = np.divmod(cells, grids.shape[3])
    return np.stack([rows, columns], axis=1)


def _is_wall(grids: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Tell whether one (row, column) on each grid is a wall. Anything beyond the edge is."""
    clipped = coordinates.clip(0, np.array(grids.shape[2:]) - 1)
    is_outside = (clipped != coordinates).any(axis=1)
    rows, columns = clipped.T
    return (grids[np.arange(len(grids)), WALLS, rows, columns] > 0) | is_outside


def _wall_patterns(grids: np.ndarray, bulls: np.ndarray) -> np.ndarray:
    """Return a number for each grid, whose four bits say which of the bull's neighbours are walls."""
    bits = [_is_wall(grids, bulls + step) << side for side, step in enumerate(_BULL_STEPS[:4])]
    return np.sum(bits, axis=0)


def _offset_numbers(offsets: np.ndarray) -> np.ndarray:
    """Number the robot's (down, right) offsets from the bull row by row. Those out of reach are all `FAR_AWAY`."""
    is_in_reach = np.abs(offsets).max(axis=-1) <= REACH
    numbers = (offsets + REACH) @ (SIDE, 1)
    return np.where(is_in_reach, numbers, FAR_AWAY)


def _bull_move_numbers(steps: np.ndarray) -> np.ndarray:
    """Return the index in `_BULL_STEPS` of each (down, right) step."""
    matches = (steps[:, None] == _BULL_STEPS).all(axis=2)
    return matches.argmax(axis=1)


def _spans_by_board(grids: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each slice of consecutive grids that have the same walls and pens, with those two planes."""
    boards = np.ascontiguousarray(grids[:, [WALLS, PENS]] > 0)
    differs_from_previous = (boards[1:] != boards[:-1]).any(axis=(1, 2, 3))
    changes = np.flatnonzero(differs_from_previous) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(grids)]):
        yield slice(start, stop), boards[start]


def _pool_symmetries(moves: np.ndarray) -> np.ndarray:
    """Return the counts of each case added to those of its reflections and rotations."""
    by_symmetry = moves.ravel()[_symmetry_indices()]
    return by_symmetry.sum(axis=0).reshape(moves.shape).astype(float)


@cache
def _symmetry_indices() -> np.ndarray:
    """Return a row for each of the square's eight symmetries, with the flat index to which it maps each count."""
    offsets = np.argwhere(np.ones((SIDE, SIDE))) - REACH
    n_counts = (FAR_AWAY + 1) * N_WALL_PATTERNS * len(_BULL_STEPS)
    flat_indices = np.arange(n_counts).reshape(FAR_AWAY + 1, N_WALL_PATTERNS, -1)
    rows = []
    for axes in ((0, 1), (1, 0)):
        for signs in product((1, -1), repeat=2):
            mapped_moves = _bull_move_numbers(_BULL_STEPS[:, axes] * signs)
            mapped_offsets = np.append(_offset_numbers(offsets[:, axes] * signs), FAR_AWAY)
            mapped_patterns = _IS_WALL @ (1 << mapped_moves[:4])  # each side's bit moves to the mapped side
            rows.append(flat_indices[np.ix_(mapped_offsets, mapped_patterns, mapped_moves)].ravel())
    return np.array(rows)


def _chances_by_case(counts: np.ndarray, borrows: bool) -> np.ndarray:
    """Turn counts into the probabilities of the bull's moves in each case. This changes `counts`.

    With `borrows`, each case first gets `BORROWED_MOVES` from similar ones. In a case with no counts, the bull stays.
    """
    if borrows:
        # The steps that the bull takes with the robot in the same place, among any walls, less those into a wall here.
        steps = counts[:, :, :4].sum(axis=1, keepdims=True) * (1 - _IS_WALL)
        totals = steps.sum(axis=2, keepdims=True).clip(min=1)
        counts[:, :, :4] += BORROWED_MOVES * steps / totals
    is_unseen = counts.sum(axis=2) == 0
    counts[:, :, -1] += is_unseen  # the last move is the stay
    return (counts / counts.sum(axis=2, keepdims=True)).astype(np.float32)


@compiled
def _chances_by_cell(walls: np.ndarray, width: int, chances: np.ndarray) -> np.ndarray:
    """Lay the probabilities of the cases out on one corral, by [robot, move, bull]."""
    floor = np.flatnonzero(~walls)
    by_cell = np.zeros((len(walls), 5, len(walls)), np.float32)
    for bull in floor:
        # The bits are north, east, south and west, as in `_wall_patterns`.
        wall_pattern = walls[bull - width] + 2 * walls[bull + 1] + 4 * walls[bull + width] + 8 * walls[bull - 1]
        for robot in floor:
            down = robot // width - bull // width
            right = robot % width - bull % width
            is_in_reach = max(abs(down), abs(right)) <= REACH
            offset = (down + REACH) * SIDE + right + REACH if is_in_reach else FAR_AWAY
            for move in range(5):
                by_cell[robot, move, bull] = chances[offset, wall_pattern, move]
    return by_cell
