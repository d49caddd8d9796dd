"""Random corrals with a finite T*."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from rodeo_env.core import BULL, FLOOR, PEN, ROBOT, WALL, Cell, Corral, Game, bull_distances
from rodeo_env.rules import STEPS
from rodeo_env.solver import hopeless_states
from rodeo_env.utils import InputError, number_between, one_of, whole_number

SMALLEST, LARGEST = 4, 101  # the proof of a finite T* takes time in proportion to the states
MAX_DENSITY = 0.6
OPEN_DENSITY = 0.15
SMALLEST_ROOM = 3
ATTEMPTS = 100

Item = TypeVar("Item")


class Dice:
    """Built on `random.random` alone: the one stream that Python promises never to change."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random

    def pick(self, items: Iterable[Item]) -> Item:
        choices = list(items)
        return choices[int(self._random() * len(choices))]

    def shuffled(self, cells: Iterable[Cell]) -> list[Cell]:
        return sorted(sorted(cells), key=lambda cell: self._random())


def generate(
    size: int | Cell = 13, seed: int = 0, kind: str = "open", density: float | None = None, **rules: Any
) -> Corral:
    """A corral whose floor is all connected and whose T* is finite. The same arguments give the same one.

    Args:
        size: the side, or (rows, columns); each from 4 to 101.
        seed: a whole number from 0.
        kind: `"open"` ground with scattered walls, `"rooms"` joined by doors, or a `"maze"`.
        density: the share of the cells that are wall, up to 0.6. The kind's walls are thinned or
            added to until it is met. By default 0.15 for open ground, and the others stay as built.
        rules: the options of `Game` under which T* must be finite.
    """
    sides = tuple(size) if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    height, width = (whole_number("size", side, SMALLEST, LARGEST) for side in sides)
    build, dice = KINDS[one_of("kind", kind, KINDS)], Dice(whole_number("seed", seed))
    if density is not None:
        density = number_between("density", density, 0, MAX_DENSITY)
    elif kind == "open":
        density = OPEN_DENSITY
    every = {(row, column) for row in range(height) for column in range(width)}

    for _ in range(ATTEMPTS):
        floor = build(height, width, dice)
        if density is not None:
            _fit_floor(floor, every, len(every) - round(density * len(every)), dice)
        game = Game(_populate(floor, height, width, dice), **rules)
        if not hopeless_states(game)[game.start]:
            return Corral(game.corral.rows, f"{kind}-{height}x{width}-{seed}")
    raise InputError(f"no {kind} corral with a finite T* in {ATTEMPTS} tries; try other rules or another density")


def _open(height: int, width: int, dice: Dice) -> set[Cell]:
    return {(row, column) for row in range(height) for column in range(width)}


def _rooms(height: int, width: int, dice: Dice) -> set[Cell]:
    floor = _open(height, width, dice)
    doors: set[Cell] = set()
    smallest = min(SMALLEST_ROOM, (max(height, width) - 1) // 2)
    pending = [(range(height), range(width))]
    while pending:
        spans = pending.pop()
        axis = int(len(spans[1]) > len(spans[0]))
        across, along = spans[axis], spans[1 - axis]
        # A new wall must not end at a door.
        ends = (along.start - 1, along.stop)
        places = [at for at in across[smallest:-smallest] if not doors & set(_line(axis, at, ends))]
        if places:
            at = dice.pick(places)
            wall = _line(axis, at, along)
            doors.add(dice.pick(wall))
            floor -= set(wall) - doors
            for part in (range(across.start, at), range(at + 1, across.stop)):
                pending.append((along, part) if axis else (part, along))
    return floor


def _line(axis: int, at: int, along: Iterable[int]) -> list[Cell]:
    return [(other, at) if axis else (at, other) for other in along]


def _maze(height: int, width: int, dice: Dice) -> set[Cell]:
    """A depth-first maze, with junctions on the even rows and columns."""
    floor, trail = {(0, 0)}, [(0, 0)]
    while trail:
        row, column = trail[-1]
        onward = [
            (down, right)
            for down, right in STEPS[:8:2]
            if 0 <= row + 2 * down < height
            and 0 <= column + 2 * right < width
            and (row + 2 * down, column + 2 * right) not in floor
        ]
        if onward:
            down, right = dice.pick(onward)
            trail.append((row + 2 * down, column + 2 * right))
            floor |= {(row + down, column + right), trail[-1]}
        else:
            trail.pop()
    # An even side leaves one line over, which becomes alcoves.
    floor |= {(height - 1, column) for column in range(0, width, 2)}
    return floor | {(row, width - 1) for row in range(0, height, 2)}


KINDS: dict[str, Callable[[int, int, Dice], set[Cell]]] = {"open": _open, "rooms": _rooms, "maze": _maze}


def _fit_floor(floor: set[Cell], every: set[Cell], wanted: int, dice: Dice) -> None:
    """Open or wall up cells at random until there are `wanted`, keeping the floor connected."""
    while len(floor) < wanted:
        border = (cell for cell in every - floor if any(_ring(cell, floor)[::2]))
        floor.update(dice.shuffled(border)[: wanted - len(floor)])
    is_spare = _has_short_bypass
    while (before := len(floor)) > wanted:
        for cell in dice.shuffled(floor):
            if len(floor) > wanted and is_spare(cell, floor):
                floor.remove(cell)
        if len(floor) == before:
            is_spare = _has_any_bypass


def _around(cell: Cell) -> Iterator[Cell]:
    return ((cell[0] + down, cell[1] + right) for down, right in STEPS[:8])


def _ring(cell: Cell, floor: set[Cell]) -> list[bool]:
    return [neighbour in floor for neighbour in _around(cell)]


def _has_short_bypass(cell: Cell, floor: set[Cell]) -> bool:
    """Whether the cell's neighbours are joined within the eight cells around it."""
    ring = _ring(cell, floor)
    return sum(ring[side] and not (ring[side - 1] and ring[side - 2]) for side in range(0, 8, 2)) <= 1


def _has_any_bypass(cell: Cell, floor: set[Cell]) -> bool:
    first, *others = floor.intersection(list(_around(cell))[::2])
    seen, queue, missing = {cell, first}, [first], set(others)
    for here in queue:
        fresh = floor.intersection(list(_around(here))[::2]) - seen
        seen |= fresh
        queue += fresh
        missing -= fresh
        if not missing:
            return True
    return False


def _populate(floor: set[Cell], height: int, width: int, dice: Dice) -> Corral:
    """The pen goes in a nook, and the bull at least halfway to the farthest cell from it."""
    cells = sorted(floor)
    pen = dice.pick(cell for cell in cells if sum(_ring(cell, floor)[::2]) <= 2)

    def draw(bull: Cell, robot: Cell) -> Corral:
        marks = dict.fromkeys(floor, FLOOR) | {pen: PEN, bull: BULL, robot: ROBOT}
        return Corral(tuple("".join(marks.get((r, c), WALL) for c in range(width)) for r in range(height)))

    game = Game(draw(*[cell for cell in cells if cell != pen][:2]))
    distances = bull_distances(game, game.pens)
    bull = dice.pick(map(game.cell, (2 * distances >= distances.max()).nonzero()[0]))
    return draw(bull, dice.pick(cell for cell in cells if cell not in (pen, bull)))
