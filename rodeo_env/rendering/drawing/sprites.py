"""The bull, the robot, the pen and the fences: drawn large on a 100 × 100 grid, scaled down and cached."""

from functools import lru_cache

import pygame

from rodeo_env.rendering.drawing import palette as p
from rodeo_env.rendering.drawing.palette import Colour
from rodeo_env.rendering.drawing.text import label, put

SCALE = 4
Point = tuple[float, float]


class _Sketch:
    def __init__(self, background: Colour | None = None) -> None:
        self.surface = pygame.Surface((100 * SCALE, 100 * SCALE), pygame.SRCALPHA)
        self.surface.fill((*background, 255) if background else (*p.INK, 0))

    def oval(self, colour: Colour, x: float, y: float, wide: float, high: float, edge: float = 0) -> None:
        if edge:
            self.oval(p.INK, x, y, wide + 2 * edge, high + 2 * edge)
        pygame.draw.ellipse(self.surface, colour, self._rect(x, y, wide, high))

    def box(
        self, colour: Colour, x: float, y: float, wide: float, high: float, bend: float = 0, edge: float = 0
    ) -> None:
        if edge:
            self.box(p.INK, x, y, wide + 2 * edge, high + 2 * edge, bend + edge)
        pygame.draw.rect(self.surface, colour, self._rect(x, y, wide, high), border_radius=round(bend * SCALE))

    def stroke(self, colour: Colour, points: tuple[Point, Point, Point], first: float, last: float) -> None:
        """A curve through a control point, tapering from one thickness to another."""
        start, control, end = map(pygame.Vector2, points)
        for step in range(61):
            along = step / 60
            spot = start.lerp(control, along).lerp(control.lerp(end, along), along)
            pygame.draw.circle(self.surface, colour, spot * SCALE, (first + (last - first) * along) * SCALE / 2)

    def scaled(self, size: int) -> pygame.Surface:
        return pygame.transform.smoothscale(self.surface, (size, size))

    @staticmethod
    def _rect(x: float, y: float, wide: float, high: float) -> pygame.Rect:
        return pygame.Rect((x - wide / 2) * SCALE, (y - high / 2) * SCALE, wide * SCALE, high * SCALE)


@lru_cache(maxsize=32)
def bull(size: int, charging: bool) -> pygame.Surface:
    """A charging bull scowls and snorts."""
    sketch = _Sketch()
    for side in (-1, 1):
        horn = (50 + side * 18, 32), (50 + side * 48, 34), (50 + side * 40, 5)
        sketch.oval(p.HIDE, 50 + side * 33, 47, 22, 12, edge=2.5)
        sketch.stroke(p.INK, horn, 18, 6)
        sketch.stroke(p.HORN, horn, 13, 1.5)
    sketch.box(p.HIDE, 50, 50, 54, 56, bend=23, edge=2.5)
    sketch.oval(p.WOOD_DARK, 50, 27, 26, 13)
    sketch.oval(p.MUZZLE, 50, 73, 48, 30, edge=2.5)
    for side in (-1, 1):
        sketch.oval(p.INK, 50 + side * 10, 71, 7, 8)
        sketch.oval(p.HORN, 50 + side * 13, 46, 14, 14)
        sketch.oval(p.ALARM if charging else p.INK, 50 + side * 12, 47.5, 8, 8)
        if charging:
            sketch.stroke(p.INK, ((50 + side * 22, 36), (50 + side * 13, 39), (50 + side * 4, 45)), 8, 6)
            for x, y, wide in ((29, 84, 11), (39, 89, 16)):
                sketch.oval(p.PAPER, 50 + side * x, y, wide, wide, edge=1.5)
    for points in (((43, 82), (41, 95), (50, 95)), ((57, 82), (59, 95), (50, 95))):
        sketch.stroke(p.GOLD, points, 4.5, 4.5)
    return sketch.scaled(size)


@lru_cache(maxsize=32)
def robot(size: int) -> pygame.Surface:
    sketch = _Sketch()
    sketch.box(p.INK, 50, 18, 5, 16)
    sketch.oval(p.GOLD, 50, 10, 11, 11, edge=2.5)
    sketch.box(p.STEEL_DARK, 50, 46, 80, 17, bend=5, edge=2.5)
    sketch.box(p.STEEL, 50, 74, 34, 14, bend=3, edge=2.5)
    sketch.box(p.STEEL_DARK, 50, 87, 62, 15, bend=7.5, edge=2.5)
    for x in (29, 43, 57, 71):
        sketch.oval(p.MUTED, x, 87, 8, 8)
    sketch.box(p.STEEL, 50, 45, 64, 44, bend=11, edge=2.5)
    sketch.box(p.SCREEN, 50, 45, 50, 31, bend=7)
    for side in (-1, 1):
        sketch.box(p.GLOW, 50 + side * 12, 41, 10, 12, bend=4)
    sketch.stroke(p.GLOW, ((42, 52), (50, 58), (58, 52)), 3, 3)
    return sketch.scaled(size)


@lru_cache(maxsize=32)
def pen(size: int) -> pygame.Surface:
    sketch = _Sketch(p.GRASS_DARK)
    sketch.box(p.GRASS, 50, 50, 88, 88, bend=8)
    if size >= 28:
        for x, y in ((24, 27), (70, 25), (34, 88), (76, 86)):
            for lean in (-7, 0, 7):
                sketch.stroke(p.GRASS_DARK, ((x, y), (x, y - 7), (x + lean, y - 12)), 3, 1.5)
        put(sketch.surface, label("PEN", 34 * SCALE, p.PAPER, True), center=(50 * SCALE, 51 * SCALE))
    else:
        for colour, wide in ((p.PAPER, 70), (p.GRASS_DARK, 48), (p.PAPER, 24)):
            sketch.oval(colour, 50, 50, wide, wide)
    return sketch.scaled(size)


@lru_cache(maxsize=128)
def fence(size: int, joins: tuple[bool, bool, bool, bool]) -> pygame.Surface:
    """A post, with rails towards the walls to its north, east, south and west."""
    sketch = _Sketch(p.EARTH)
    ends = zip(joins, ((0, -1), (1, 0), (0, 1), (-1, 0)), strict=True)
    rails = [end for joined, end in ends if joined] or [(1, 0), (-1, 0)]
    for colour, thick in ((p.WOOD_DARK, 21), (p.WOOD, 14)):
        for right, down in rails:
            for offset in (-14, 14):
                x, y = 50 + 25 * right + offset * abs(down), 50 + 25 * down + offset * abs(right)
                sketch.box(colour, x, y, 51 if right else thick, 51 if down else thick)
    sketch.box(p.WOOD_DARK, 50, 50, 56, 56, bend=14)
    sketch.box(p.WOOD_LIGHT, 50, 50, 47, 47, bend=10)
    sketch.oval(p.WOOD, 50, 50, 27, 27)
    sketch.oval(p.WOOD_LIGHT, 50, 50, 18, 18)
    return sketch.scaled(size)


@lru_cache(maxsize=8)
def crash(size: int) -> pygame.Surface:
    sketch = _Sketch()
    for colour, reach in ((p.INK, 50), (p.GOLD, 45)):
        spikes = (pygame.Vector2(reach * (1 - 0.3 * (at % 2)), 0).rotate(at * 15) for at in range(24))
        pygame.draw.polygon(sketch.surface, colour, [(spike + pygame.Vector2(50, 50)) * SCALE for spike in spikes])
    return sketch.scaled(size)


@lru_cache(maxsize=8)
def cross(size: int) -> pygame.Surface:
    sketch = _Sketch()
    for colour, thick in ((p.PAPER, 32), (p.ALARM, 19)):
        for lean in (-28, 28):
            sketch.stroke(colour, ((50 - lean, 22), (50, 50), (50 + lean, 78)), thick, thick)
    return sketch.scaled(size)


@lru_cache(maxsize=128)
def arrow(size: int, step: tuple[int, int], colour: Colour) -> pygame.Surface:
    """An arrow along a (row, column) step, or a dot for none."""
    sketch = _Sketch()
    if step == (0, 0):
        sketch.oval(colour, 50, 50, 26, 26)
    else:
        angle = pygame.Vector2(1, 0).angle_to(step[::-1])
        outline = (-28, -5), (4, -5), (4, -17), (31, 0), (4, 17), (4, 5), (-28, 5)
        corners = [(pygame.Vector2(corner).rotate(angle) + pygame.Vector2(50, 50)) * SCALE for corner in outline]
        pygame.draw.polygon(sketch.surface, colour, corners)
    return sketch.scaled(size)
