"""Random corrals with a finite T*, the expected rounds under optimal play."""

import random
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any, TypeVar

from rodeo_env.core import BULL, FLOOR, PEN, ROBOT, WALL, Cell, Corral, Game, bull_distances
from rodeo_env.rules import STEPS
from rodeo_env.solver import hopeless_states
from rodeo_env.utils import InputError, number_between, one_of, whole_number

# The limits on a side, in cells.
SMALLEST = 4
LARGEST = 101  # the proof of a finite T* takes time in proportion to the states

MAX_DENSITY = 0.6
OPEN_DENSITY = 0.15  # the default share of walls on open ground
SMALLEST_ROOM = 3  # the least side of a room, where the corral is large enough
ATTEMPTS = 100  # how many corrals are tried for a finite T*

_ORTHOGONAL_STEPS = STEPS[:8:2]  # north, east, south and west

Item = TypeVar("Item")


class Dice:
    """Seeded random choices, built on `random.random` alone: the one stream that Python promises never to change."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random

    def pick(self, items: Iterable[Item]) -> Item:
        """Return one of the items, chosen uniformly."""
        choices = list(items)
        index = int(self._random() * len(choices))
        return choices[index]

    def shuffled(self, cells: Iterable[Cell]) -> list[Cell]:
        """Return cells in a random order, which does not depend on the order that they came in."""
        ordered = sorted(cells)
        return sorted(ordered, key=lambda cell: self._random())


def generate(
    size: int | Cell = 13, seed: int = 0, kind: str = "open", density: float | None = None, **rules: Any
) -> Corral:
    """Generate a corral whose floor is all connected and whose T* is finite. The same arguments give the same one.

    Args:
        size: the side, or (rows, columns); each from 4 to 101.
        seed: a whole number from 0.
        kind: `"open"` ground with scattered walls, `"rooms"` joined by doors, or a `"maze"`.
        density: the share of the cells that are wall, up to 0.6. The kind's walls are thinned or
            added to until it is met. By default 0.15 for open ground, and the others stay as built.
        rules: the options of `Game` under which T* must be finite.
    """
    sides = tuple(size) if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    height = whole_number("size", sides[0], SMALLEST, LARGEST)
    width = whole_number("size", sides[1], SMALLEST, LARGEST)
    build_floor = KINDS[one_of("kind", kind, KINDS)]
    dice = Dice(whole_number("seed", seed))
    if density is not None:
        density = number_between("density", density, 0, MAX_DENSITY)
    elif kind == "open":
        density = OPEN_DENSITY
    all_cells = _all_cells(height, width)

    for _ in range(ATTEMPTS):
        floor = build_floor(height, width, dice)
        if density is not None:
            n_walls = round(density * len(all_cells))
            _fit_floor(floor, all_cells, len(all_cells) - n_walls, dice)
        corral = _populate(floor, height, width, dice)
        game = Game(corral, **rules)
        if not hopeless_states(game)[game.start]:
            return Corral(game.corral.rows, f"{kind}-{height}x{width}-{seed}")
    raise InputError(f"no {kind} corral with a finite T* in {ATTEMPTS} tries; try other rules or another density")


def _all_cells(height: int, width: int) -> set[Cell]:
    return set(product(range(height), range(width)))


def _open(height: int, width: int, dice: Dice) -> set[Cell]:
    """Return a floor with no walls. They are scattered afterwards, to meet the density."""
    return _all_cells(height, width)


def _rooms(height: int, width: int, dice: Dice) -> set[Cell]:
    """Return a floor of rooms, made by dividing each room with a wall that has one door, until none can be divided."""
    floor = _all_cells(height, width)
    doors: set[Cell] = set()
    smallest = min(SMALLEST_ROOM, (max(height, width) - 1) // 2)
    undivided = [(range(height), range(width))]
    while undivided:
        rows, columns = undivided.pop()
        is_vertical = len(columns) > len(rows)  # the wall cuts across the room's longer side
        across = columns if is_vertical else rows
        along = rows if is_vertical else columns

        # A new wall must not end at a door.
        ends = (along.start - 1, along.stop)
        places = [place for place in across[smallest:-smallest] if doors.isdisjoint(_line(is_vertical, place, ends))]
        if not places:
            continue
        place = dice.pick(places)
        wall = _line(is_vertical, place, along)
        doors.add(dice.pick(wall))
        floor -= set(wall) - doors
        for part in (range(across.start, place), range(place + 1, across.stop)):
            undivided.append((along, part) if is_vertical else (part, along))
    return floor


def _line(is_vertical: bool, place: int, along: Iterable[int]) -> list[Cell]:
    """Return the cells at the indices `along` of the column `place` if `is_vertical`, or else of the row `place`."""
    if is_vertical:
        return [(row, place) for row in along]
    return [(place, column) for column in along]


def _maze(height: int, width: int, dice: Dice) -> set[Cell]:
    """Return the floor of a depth-first maze, with junctions on the even rows and columns."""
    floor = {(0, 0)}
    trail = [(0, 0)]
    while trail:
        row, column = trail[-1]
        choices = []
        for down, right in _ORTHOGONAL_STEPS:
            passage = (row + down, column + right)
            junction = (row + 2 * down, column + 2 * right)
            is_inside = 0 <= junction[0] < height and 0 <= junction[1] < width
            if is_inside and junction not in floor:
                choices.append((passage, junction))
        if choices:
            passage, junction = dice.pick(choices)
            floor |= {passage, junction}
            trail.append(junction)
        else:
            trail.pop()
    # An even side leaves one line over, which becomes alcoves.
    floor |= {(height - 1, column) for column in range(0, width, 2)}
    floor |= {(row, width - 1) for row in range(0, height, 2)}
    return floor


KINDS: dict[str, Callable[[int, int, Dice], set[Cell]]] = {"open": _open, "rooms": _rooms, "maze": _maze}


def _fit_floor(floor: set[Cell], all_cells: set[Cell], wanted: int, dice: Dice) -> None:
    """Open or wall up cells at random until `floor` has `wanted` of them, keeping it connected."""
    while len(floor) < wanted:
        bordering_walls = [cell for cell in all_cells - floor if _floor_neighbours(cell, floor)]
        n_missing = wanted - len(floor)
        floor.update(dice.shuffled(bordering_walls)[:n_missing])

    # The quick test is used for as long as it finds cells to wall up.
    has_bypass = _has_short_bypass
    while len(floor) > wanted:
        size_before = len(floor)
        for cell in dice.shuffled(floor):
            if len(floor) > wanted and has_bypass(cell, floor):
                floor.remove(cell)
        if len(floor) == size_before:
            has_bypass = _has_any_bypass


def _floor_neighbours(cell: Cell, floor: set[Cell]) -> set[Cell]:
    """Return the floor cells that share a side with a cell."""
    row, column = cell
    return floor.intersection([(row + down, column + right) for down, right in _ORTHOGONAL_STEPS])


def _has_short_bypass(cell: Cell, floor: set[Cell]) -> bool:
    """Return whether a cell's neighbours are joined within the eight cells around it."""
    row, column = cell
    is_floor = [(row + down, column + right) in floor for down, right in STEPS[:8]]  # clockwise from north
    n_groups = 0
    for side in range(0, 8, 2):
        # `side - 1` is the corner before this side, and `side - 2` the previous side. Both wrap round from north.
        joins_previous_side = is_floor[side - 1] and is_floor[side - 2]
        if is_floor[side] and not joins_previous_side:
            n_groups += 1
    return n_groups <= 1


def _has_any_bypass(cell: Cell, floor: set[Cell]) -> bool:
    """Return whether a cell's neighbours are joined by any path that avoids it."""
    first, *others = _floor_neighbours(cell, floor)
    unreached = set(others)
    visited = {cell, first}
    queue = [first]
    for current in queue:
        new_cells = _floor_neighbours(current, floor) - visited
        visited |= new_cells
        queue += new_cells
        unreached -= new_cells
        if not unreached:
            return True
    return False


def _populate(floor: set[Cell], height: int, width: int, dice: Dice) -> Corral:
    """Place the pen in a nook, the bull at least halfway to the farthest cell from it, and the robot anywhere else."""
    cells = sorted(floor)
    nooks = [cell for cell in cells if len(_floor_neighbours(cell, floor)) <= 2]
    pen = dice.pick(nooks)

    def build_corral(bull: Cell, robot: Cell) -> Corral:
        symbols = dict.fromkeys(floor, FLOOR) | {pen: PEN, bull: BULL, robot: ROBOT}
        rows = []
        for row in range(height):
            rows.append("".join(symbols.get((row, column), WALL) for column in range(width)))
        return Corral(tuple(rows))

    # The distances do not depend on the starts, so any two cells will do for measuring them.
    free_cells = [cell for cell in cells if cell != pen]
    game = Game(build_corral(free_cells[0], free_cells[1]))
    distances = bull_distances(game, game.pens)
    is_far = 2 * distances >= distances.max()
    bull = dice.pick(game.cell(number) for number in is_far.nonzero()[0])
    robot = dice.pick(cell for cell in free_cells if cell != bull)
    return build_corral(bull, robot)
