"""The inputs of a network that plays unseen corrals: a row of features for each of the robot's moves.

A row describes the position just after that move, before the bull replies. It is turned and mirrored
so that the robot lies south to south-east of the bull, and the eight symmetric copies of a position
look the same, apart from ties. All of it comes from the `"grid"` observation and the mask: nothing here
knows how the bull chooses its move. The number of features does not depend on the corral's size.

Here a cell is its index in a flat copy of the grid that has a margin of walls.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from rodeo_env.rules import STEPS
from rodeo_env.utils import InputError
from rodeo_env.utils.jit import compiled, inlined

WALLS, PENS, BULL, ROBOT = range(4)  # the channels of a grid
FAR = 2**20  # the distance to a wall, or to a cell with no way there
MARGIN = 3  # wide enough for `_WINDOW` to stay inside the grid
NEAR = 4  # offsets up to this long are told apart
LOOK_AHEAD = 3  # how many steps along the bull's way to a pen its waypoint lies
# The bounds on every feature.
LOWEST = -2.0
HIGHEST = 3.0

_STEPS = np.array(STEPS)
_RING = _STEPS[:8]  # the eight neighbours of a cell
# A search takes every step of `_RING` for the robot, and every second one for the bull.
_ROBOT_STRIDE = 1
_BULL_STRIDE = 2
_NO_CELL = -1
# The cells round the bull, with a row more on the robot's side.
_WINDOW = np.array([offset for offset in product(range(-2, 4), range(-2, 3)) if offset != (0, 0)])
_N_OFFSETS = (NEAR + 1) * (NEAR + 2) // 2
_N_SCALARS = 22
N_FEATURES = _N_OFFSETS + NEAR + _N_SCALARS + 2 * len(_WINDOW) + 3 * len(_RING)


class _Maps(NamedTuple):
    """The corral and the distances on it, by cell. Each is kept for as long as the corral, or the bull, is the same."""

    width: int
    wall: np.ndarray
    pen: np.ndarray
    bull_to_pen: np.ndarray
    robot_to_pen: np.ndarray  # with the bull in the way
    from_bull: np.ndarray  # in the bull's steps
    to_waypoint: np.ndarray  # in the robot's steps, with the bull in the way
    queue: np.ndarray  # working space for the searches


class _Frame(NamedTuple):
    """One of the square's eight symmetries, as the change in a cell's index for a step south and east."""

    south: int
    east: int


def move_features(grids: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the features of a batch of positions, in the shape (positions, actions, `N_FEATURES`).

    A blocked action's row is all zeros, and an open one's begins with 1. Neighbouring positions
    share their searches if they have the same corral, and more if they have the same bull.

    Args:
        grids: `"grid"` observations, of shape (positions, 4, rows, columns). Their corrals may differ.
        masks: The action masks, of shape (positions, actions).
    """
    grids = np.ascontiguousarray(grids, np.float32)
    masks = np.ascontiguousarray(masks, np.bool_)
    if grids.ndim != 4 or grids.shape[1] != 4 or 0 in grids.shape[2:]:
        raise InputError(f"grids must have the shape (positions, 4, rows, columns), not {grids.shape}")
    if masks.shape not in ((len(grids), len(STEPS) - 1), (len(grids), len(STEPS))):
        raise InputError(f"masks must have a row of 8 or 9 for each of {len(grids)} grids, not the shape {masks.shape}")
    height = grids.shape[2] + 2 * MARGIN
    width = grids.shape[3] + 2 * MARGIN
    n_cells = height * width
    walls = np.ones(n_cells, np.bool_)
    pens = np.zeros(n_cells, np.bool_)
    search_arrays = np.empty((5, n_cells), np.int32)
    maps = _Maps(width, walls, pens, *search_arrays)
    features = np.zeros((*masks.shape, N_FEATURES), np.float32)
    _fill_features(features, grids, masks, maps)
    return features


@compiled
def _fill_features(features: np.ndarray, grids: np.ndarray, masks: np.ndarray, maps: _Maps) -> None:
    mapped_bull = waypoint = pen = _NO_CELL
    for position in range(len(grids)):
        bull, robot, corral_changed = _read_grid(grids[position], maps)
        if corral_changed or position == 0:
            _search_from_pens(maps, maps.bull_to_pen, _BULL_STRIDE, _NO_CELL)
            mapped_bull = _NO_CELL
        if bull != mapped_bull:
            mapped_bull = bull
            waypoint = _walk_towards_pen(maps, bull, LOOK_AHEAD)
            pen = _walk_towards_pen(maps, bull, FAR)
            _search_from_pens(maps, maps.robot_to_pen, _ROBOT_STRIDE, bull)
            _search_from(maps, maps.from_bull, bull, _BULL_STRIDE, _NO_CELL)
            _search_from(maps, maps.to_waypoint, waypoint, _ROBOT_STRIDE, bull)
        for action in range(masks.shape[1]):
            if masks[position, action]:
                next_robot = robot + _STEPS[action, 0] * maps.width + _STEPS[action, 1]
                if maps.wall[next_robot] or next_robot == bull:
                    # A robot with no open move has a mask of all ones, and stays.
                    next_robot = robot
                _fill_row(features[position, action], maps, bull, next_robot, waypoint, pen)


@inlined
def _read_grid(grid: np.ndarray, maps: _Maps) -> tuple[int, int, bool]:
    """Copy the corral into `maps`. Return the bull's and the robot's cells, and whether the corral changed."""
    bull = robot = MARGIN * maps.width + MARGIN
    changed = False
    for row in range(grid.shape[1]):
        for column in range(grid.shape[2]):
            cell = (row + MARGIN) * maps.width + column + MARGIN
            is_wall = grid[WALLS, row, column] > 0
            is_pen = grid[PENS, row, column] > 0
            changed |= (is_wall != maps.wall[cell]) | (is_pen != maps.pen[cell])
            maps.wall[cell] = is_wall
            maps.pen[cell] = is_pen
            bull = cell if grid[BULL, row, column] > 0 else bull
            robot = cell if grid[ROBOT, row, column] > 0 else robot
    return bull, robot, changed


@inlined
def _search_from_pens(maps: _Maps, distance: np.ndarray, stride: int, blocked: int) -> None:
    """Fill `distance` with the number of steps between each cell and the nearest pen."""
    n_sources = 0
    for cell in range(len(distance)):
        if maps.pen[cell]:
            maps.queue[n_sources] = cell
            n_sources += 1
    _search(maps, distance, n_sources, stride, blocked)


@inlined
def _search_from(maps: _Maps, distance: np.ndarray, source: int, stride: int, blocked: int) -> None:
    """Fill `distance` with the number of steps between each cell and `source`."""
    maps.queue[0] = source
    _search(maps, distance, 1, stride, blocked)


@inlined
def _search(maps: _Maps, distance: np.ndarray, n_sources: int, stride: int, blocked: int) -> None:
    """Fill `distance` by a breadth-first search from the queue's first cells, which never enters the cell `blocked`."""
    for cell in range(len(distance)):
        distance[cell] = FAR
    for index in range(n_sources):
        distance[maps.queue[index]] = 0
    head = 0
    tail = n_sources
    while head < tail:
        cell = maps.queue[head]
        head += 1
        for step in range(0, len(_RING), stride):
            neighbour = np.uint64(cell + _RING[step, 0] * maps.width + _RING[step, 1])
            if (distance[neighbour] == FAR) & (not maps.wall[neighbour]) & (np.int64(neighbour) != blocked):
                distance[neighbour] = distance[cell] + 1
                maps.queue[tail] = neighbour
                tail += 1


@inlined
def _walk_towards_pen(maps: _Maps, cell: int, steps: int) -> int:
    """Return the cell that the bull reaches in `steps` along a shortest way to a pen. It stops at the pen.

    With no way to a pen, it stays on `cell`.
    """
    to_pen = maps.bull_to_pen
    n_steps = min(steps, to_pen[cell]) if to_pen[cell] < FAR else 0
    for _ in range(n_steps):
        for step in (-maps.width, 1, maps.width, -1):
            if to_pen[cell + step] < to_pen[cell]:
                cell += step
                break
    return cell


@inlined
def _choose_frame(maps: _Maps, bull: int, robot: int) -> _Frame:
    """Return the symmetry that puts the robot south to south-east of the bull.

    If two do, it is the one in which the shorter way to a pen leads east.
    """
    down = robot // maps.width - bull // maps.width
    right = robot % maps.width - bull % maps.width
    south = maps.width if down >= 0 else -maps.width
    east = 1 if right >= 0 else -1
    to_pen = maps.bull_to_pen
    is_diagonal = abs(right) == abs(down)
    if abs(right) > abs(down) or (is_diagonal and to_pen[bull + south] < to_pen[bull + east]):
        south, east = east, south
    is_in_line = down == 0 or right == 0
    if is_in_line and to_pen[bull - east] < to_pen[bull + east]:
        east = -east
    return _Frame(south, east)


@inlined
def _offset(maps: _Maps, frame: _Frame, origin: int, other: int) -> tuple[int, int]:
    """Return how far south and east of `origin` the other cell is, in this frame."""
    down = other // maps.width - origin // maps.width
    right = other % maps.width - origin % maps.width
    if abs(frame.south) == 1:  # the frame swaps rows and columns
        down, right = right, down
    return down * np.sign(frame.south), right * np.sign(frame.east)


@inlined
def _squash(steps: int) -> float:
    """Map steps to between -2 and 2, so that a large corral shows nothing far outside what a small one does."""
    return 2 * steps / (abs(steps) + 4)


@inlined
def _fill_row(row: np.ndarray, maps: _Maps, bull: int, robot: int, waypoint: int, pen: int) -> None:
    """Write the features of one position into a row of zeros. `pen` is the one that is nearest to the bull."""
    frame = _choose_frame(maps, bull, robot)
    to_pen = maps.bull_to_pen
    down, right = _offset(maps, frame, bull, robot)
    pen_down, pen_right = _offset(maps, frame, bull, pen)
    waypoint_down, waypoint_right = _offset(maps, frame, bull, waypoint)
    exits = 0
    for step in range(len(_RING)):
        cell = robot + _RING[step, 0] * maps.width + _RING[step, 1]
        exits += not maps.wall[cell] and cell != bull
    scalars = (
        1.0,  # marks the move as open
        _squash(down),
        _squash(right),
        _squash(to_pen[bull]),
        min(to_pen[bull], 24) / 8,
        _squash(to_pen[robot]),
        _squash(to_pen[robot] - to_pen[bull]),
        _squash(maps.robot_to_pen[robot]),
        _squash(maps.to_waypoint[robot]),
        _squash(maps.from_bull[robot] - down - right),  # the detour that walls force on the bull
        _squash(maps.from_bull[robot] + to_pen[robot] - to_pen[bull]),  # and the one by way of the robot
        _squash(pen_down),
        _squash(pen_right),
        _squash(pen_down - down),
        _squash(pen_right - right),
        _squash(waypoint_down),
        _squash(waypoint_right),
        1.0 * maps.pen[robot],
        1.0 * (maps.robot_to_pen[robot] == FAR),
        1.0 * (exits == 0),
        1.0 * (exits == 1),
        exits / 4,
    )
    for index in range(_N_SCALARS):
        row[index] = scalars[index]
    start = _N_SCALARS

    # The robot's offset, one-hot. In this frame `right` is at most `down`, so the offsets form a triangle.
    near_down = min(down, NEAR)
    near_right = min(right, NEAR)
    row[start + near_down * (near_down + 1) // 2 + near_right] = 1
    start += _N_OFFSETS

    # The bull's distance from the pen, one-hot if it is near.
    if 1 <= to_pen[bull] <= NEAR:
        row[start + to_pen[bull] - 1] = 1
    start += NEAR

    # The surroundings of the bull and of the robot, and the walls round the pen.
    start = _fill_surroundings(row, start, maps, frame, bull, _WINDOW)
    start = _fill_surroundings(row, start, maps, frame, robot, _RING)
    for step in range(len(_RING)):
        row[start + step] = maps.wall[pen + _RING[step, 0] * frame.south + _RING[step, 1] * frame.east]


@inlined
def _fill_surroundings(row: np.ndarray, start: int, maps: _Maps, frame: _Frame, centre: int, window: np.ndarray) -> int:
    """Write two features for each cell of a window, from `row[start]` on, and return the next free index.

    They are whether the cell is a wall, and otherwise how much farther from a pen it is than the centre.
    """
    for index in range(len(window)):
        cell = np.uint64(centre + window[index, 0] * frame.south + window[index, 1] * frame.east)
        is_wall = maps.wall[cell]
        extra_steps = maps.bull_to_pen[cell] - maps.bull_to_pen[centre]
        row[start + 2 * index] = is_wall
        row[start + 2 * index + 1] = _squash(extra_steps * (not is_wall))
    return start + 2 * len(window)
