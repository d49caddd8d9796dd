"""What a network sees of a corral that it has never met: a row of features for each of the robot's moves.

A row describes the position just after that move, before the bull replies. It is turned and mirrored
so that the robot lies south to south-east of the bull, and the eight symmetric copies of a position
look the same, apart from ties. All of it comes from the `"grid"` observation and the mask: nothing here
knows how the bull chooses its move. The number of features does not depend on the corral's size.

Here a cell is its index in a flat copy of the grid that has a margin of walls.
"""

from typing import NamedTuple

import numpy as np

from rodeo_env.rules import STEPS
from rodeo_env.utils import InputError
from rodeo_env.utils.jit import compiled, inlined

WALLS, PENS, BULL, ROBOT = range(4)  # the planes of a grid
FAR = 2**20  # the distance to a wall, or to a cell with no way there
MARGIN = 3
NEAR = 4  # offsets up to this long are told apart
LOOK_AHEAD = 3  # how many steps along the bull's way to a pen its waypoint lies

_STEPS = np.array(STEPS)
_RING = _STEPS[:8]
# Round the bull, with a row more on the robot's side.
_WINDOW = np.array([(down, right) for down in range(-2, 4) for right in range(-2, 3) if down or right])
_OFFSETS = (NEAR + 1) * (NEAR + 2) // 2
_SCALARS = 22
N_FEATURES = _OFFSETS + NEAR + _SCALARS + 2 * len(_WINDOW) + 3 * len(_RING)
LOWEST, HIGHEST = -2.0, 3.0  # bounds on every feature


class _Maps(NamedTuple):
    """Arrays by cell. Those of a level, and those of a bull's cell, are kept while it stays the same."""

    width: int
    wall: np.ndarray
    pen: np.ndarray
    bull_to_pen: np.ndarray
    robot_to_pen: np.ndarray  # with the bull in the way
    from_bull: np.ndarray  # in the bull's steps
    to_waypoint: np.ndarray  # in the robot's steps, with the bull in the way
    queue: np.ndarray


class _Frame(NamedTuple):
    """One of the square's eight symmetries, as the change in a cell's index for a step south and east."""

    south: int
    east: int


def move_features(grids: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The features of a batch, of shape (positions, actions, `N_FEATURES`).

    A blocked action's row is all zeros, and an open one's begins with 1. Neighbouring positions
    share their searches if they have the same corral, and more if they have the same bull.

    Args:
        grids: `"grid"` observations, of shape (positions, 4, rows, columns). Their corrals may differ.
        masks: the action masks, of shape (positions, actions).
    """
    grids, masks = np.ascontiguousarray(grids, np.float32), np.ascontiguousarray(masks, np.bool_)
    if grids.ndim != 4 or grids.shape[1] != 4 or 0 in grids.shape[2:]:
        raise InputError(f"grids must have the shape (positions, 4, rows, columns), not {grids.shape}")
    if masks.shape not in ((len(grids), len(STEPS) - 1), (len(grids), len(STEPS))):
        raise InputError(f"masks must have a row of 8 or 9 for each of {len(grids)} grids, not the shape {masks.shape}")
    height, width = (side + 2 * MARGIN for side in grids.shape[2:])
    cells = height * width
    maps = _Maps(width, np.ones(cells, np.bool_), np.zeros(cells, np.bool_), *np.empty((5, cells), np.int32))
    features = np.zeros((*masks.shape, N_FEATURES), np.float32)
    _fill(features, grids, masks, maps)
    return features


@compiled
def _fill(features: np.ndarray, grids: np.ndarray, masks: np.ndarray, maps: _Maps) -> None:
    mapped_bull = waypoint = pen = -1
    for at in range(len(grids)):
        bull, robot, is_new = _read(grids[at], maps)
        if is_new or at == 0:
            _search_from_pens(maps, maps.bull_to_pen, 2, -1)
            mapped_bull = -1
        if bull != mapped_bull:
            mapped_bull, waypoint, pen = bull, _towards_pen(maps, bull, LOOK_AHEAD), _towards_pen(maps, bull, FAR)
            _search_from_pens(maps, maps.robot_to_pen, 1, bull)
            _search_from(maps, maps.from_bull, bull, 2, -1)
            _search_from(maps, maps.to_waypoint, waypoint, 1, bull)
        for action in range(masks.shape[1]):
            if masks[at, action]:
                moved = robot + _STEPS[action, 0] * maps.width + _STEPS[action, 1]
                # A robot with no open move has a mask of all ones, and stays.
                moved = robot if maps.wall[moved] or moved == bull else moved
                _describe(features[at, action], maps, bull, moved, waypoint, pen)


@inlined
def _read(grid: np.ndarray, maps: _Maps) -> tuple[int, int, bool]:
    """Copy the corral into `maps`. Gives the bull's and robot's cells, and whether the corral changed."""
    bull = robot = MARGIN * maps.width + MARGIN
    changed = False
    for row in range(grid.shape[1]):
        for column in range(grid.shape[2]):
            cell = (row + MARGIN) * maps.width + column + MARGIN
            wall, pen = grid[WALLS, row, column] > 0, grid[PENS, row, column] > 0
            changed |= (wall != maps.wall[cell]) | (pen != maps.pen[cell])
            maps.wall[cell], maps.pen[cell] = wall, pen
            bull = cell if grid[BULL, row, column] > 0 else bull
            robot = cell if grid[ROBOT, row, column] > 0 else robot
    return bull, robot, changed


@inlined
def _search_from_pens(maps: _Maps, distance: np.ndarray, stride: int, blocked: int) -> None:
    sources = 0
    for cell in range(len(distance)):
        if maps.pen[cell]:
            maps.queue[sources] = cell
            sources += 1
    _search(maps, distance, sources, stride, blocked)


@inlined
def _search_from(maps: _Maps, distance: np.ndarray, source: int, stride: int, blocked: int) -> None:
    maps.queue[0] = source
    _search(maps, distance, 1, stride, blocked)


@inlined
def _search(maps: _Maps, distance: np.ndarray, sources: int, stride: int, blocked: int) -> None:
    """Breadth first from the queue's first cells. A `stride` of 1 takes the robot's steps, and 2 the bull's."""
    for cell in range(len(distance)):
        distance[cell] = FAR
    for at in range(sources):
        distance[maps.queue[at]] = 0
    head, tail = 0, sources
    while head < tail:
        cell = maps.queue[head]
        head += 1
        for step in range(0, len(_RING), stride):
            onward = np.uint64(cell + _RING[step, 0] * maps.width + _RING[step, 1])
            if (distance[onward] == FAR) & (not maps.wall[onward]) & (np.int64(onward) != blocked):
                distance[onward], maps.queue[tail] = distance[cell] + 1, onward
                tail += 1


@inlined
def _towards_pen(maps: _Maps, cell: int, steps: int) -> int:
    """Where this many steps along a shortest way to a pen lead. It stops at the pen."""
    walk = maps.bull_to_pen
    for _ in range(min(steps, walk[cell]) if walk[cell] < FAR else 0):
        for step in (-maps.width, 1, maps.width, -1):
            if walk[cell + step] < walk[cell]:
                cell += step
                break
    return cell


@inlined
def _frame(maps: _Maps, bull: int, robot: int) -> _Frame:
    """The symmetry that puts the robot south to south-east. Of two, the one with the shorter way to a pen east."""
    down, right = robot // maps.width - bull // maps.width, robot % maps.width - bull % maps.width
    south, east = maps.width if down >= 0 else -maps.width, 1 if right >= 0 else -1
    walk = maps.bull_to_pen
    if abs(right) > abs(down) or (abs(right) == abs(down) and walk[bull + south] < walk[bull + east]):
        south, east = east, south
    if (down == 0 or right == 0) and walk[bull - east] < walk[bull + east]:
        east = -east
    return _Frame(south, east)


@inlined
def _offset(maps: _Maps, frame: _Frame, origin: int, other: int) -> tuple[int, int]:
    """How far south and east the other cell is, in this frame."""
    down, right = other // maps.width - origin // maps.width, other % maps.width - origin % maps.width
    if abs(frame.south) == 1:
        down, right = right, down
    return down * np.sign(frame.south), right * np.sign(frame.east)


@inlined
def _squash(steps: int) -> float:
    """Steps as a number between -2 and 2, so that a large corral shows nothing far outside what a small one does."""
    return 2 * steps / (abs(steps) + 4)


@inlined
def _describe(row: np.ndarray, maps: _Maps, bull: int, robot: int, waypoint: int, pen: int) -> None:
    frame, walk = _frame(maps, bull, robot), maps.bull_to_pen
    down, right = _offset(maps, frame, bull, robot)
    pen_down, pen_right = _offset(maps, frame, bull, pen)
    way_down, way_right = _offset(maps, frame, bull, waypoint)
    exits = 0
    for step in range(len(_RING)):
        cell = robot + _RING[step, 0] * maps.width + _RING[step, 1]
        exits += not maps.wall[cell] and cell != bull
    scalars = (
        1.0,
        _squash(down),
        _squash(right),
        _squash(walk[bull]),
        min(walk[bull], 24) / 8,
        _squash(walk[robot]),
        _squash(walk[robot] - walk[bull]),
        _squash(maps.robot_to_pen[robot]),
        _squash(maps.to_waypoint[robot]),
        _squash(maps.from_bull[robot] - down - right),  # the detour that walls force on the bull
        _squash(maps.from_bull[robot] + walk[robot] - walk[bull]),  # and the one by way of the robot
        _squash(pen_down),
        _squash(pen_right),
        _squash(pen_down - down),
        _squash(pen_right - right),
        _squash(way_down),
        _squash(way_right),
        1.0 * maps.pen[robot],
        1.0 * (maps.robot_to_pen[robot] == FAR),
        1.0 * (exits == 0),
        1.0 * (exits == 1),
        exits / 4,
    )
    for at in range(_SCALARS):
        row[at] = scalars[at]
    at = _SCALARS
    row[at + min(down, NEAR) * (min(down, NEAR) + 1) // 2 + min(right, NEAR)] = 1
    at += _OFFSETS
    if 1 <= walk[bull] <= NEAR:
        row[at + walk[bull] - 1] = 1
    at = _surroundings(row, at + NEAR, maps, frame, bull, _WINDOW)
    at = _surroundings(row, at, maps, frame, robot, _RING)
    for step in range(len(_RING)):
        row[at + step] = maps.wall[pen + _RING[step, 0] * frame.south + _RING[step, 1] * frame.east]


@inlined
def _surroundings(row: np.ndarray, at: int, maps: _Maps, frame: _Frame, centre: int, window: np.ndarray) -> int:
    """For each cell: whether it is wall, or else how much farther from a pen it is. Gives the next free place."""
    for place in range(len(window)):
        cell = np.uint64(centre + window[place, 0] * frame.south + window[place, 1] * frame.east)
        wall, farther = maps.wall[cell], maps.bull_to_pen[cell] - maps.bull_to_pen[centre]
        row[at + 2 * place] = wall
        row[at + 2 * place + 1] = _squash(farther * (not wall))
    return at + 2 * len(window)
