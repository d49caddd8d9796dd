"""The bull, the robot, the pen and the fences: drawn large on a 100 × 100 grid, scaled down and cached."""

from functools import lru_cache

import pygame

from rodeo_env.rendering.drawing import palette
from rodeo_env.rendering.drawing.palette import Colour
from rodeo_env.rendering.drawing.text import label, put

SCALE = 4  # pixels for each unit of the grid
Point = tuple[float, float]


class _Sketch:
    """A 100 × 100 canvas. A shape is placed by its centre, and `edge` is the thickness of its dark outline."""

    def __init__(self, background: Colour | None = None) -> None:
        self.surface = pygame.Surface((100 * SCALE, 100 * SCALE), pygame.SRCALPHA)
        self.surface.fill((*background, 255) if background else (*palette.INK, 0))

    def oval(self, colour: Colour, x: float, y: float, width: float, height: float, edge: float = 0) -> None:
        """Draw a filled ellipse."""
        if edge:
            self.oval(palette.INK, x, y, width + 2 * edge, height + 2 * edge)
        pygame.draw.ellipse(self.surface, colour, self._rect(x, y, width, height))

    def box(
        self, colour: Colour, x: float, y: float, width: float, height: float, radius: float = 0, edge: float = 0
    ) -> None:
        """Draw a filled rectangle, with its corners rounded to `radius`."""
        if edge:
            self.box(palette.INK, x, y, width + 2 * edge, height + 2 * edge, radius + edge)
        pygame.draw.rect(self.surface, colour, self._rect(x, y, width, height), border_radius=round(radius * SCALE))

    def stroke(self, colour: Colour, points: tuple[Point, Point, Point], first: float, last: float) -> None:
        """Draw a Bézier curve (start, control point, end) whose thickness tapers from `first` to `last`."""
        start, control, end = map(pygame.Vector2, points)
        for step in range(61):
            along = step / 60
            spot = start.lerp(control, along).lerp(control.lerp(end, along), along)
            pygame.draw.circle(self.surface, colour, spot * SCALE, (first + (last - first) * along) * SCALE / 2)

    def scaled(self, size: int) -> pygame.Surface:
        """Return the drawing as a square of `size` pixels."""
        return pygame.transform.smoothscale(self.surface, (size, size))

    @staticmethod
    def _rect(x: float, y: float, width: float, height: float) -> pygame.Rect:
        return pygame.Rect((x - width / 2) * SCALE, (y - height / 2) * SCALE, width * SCALE, height * SCALE)


@lru_cache(maxsize=32)
def bull(size: int, charging: bool) -> pygame.Surface:
    """Return the bull's face. A charging bull scowls and snorts."""
    sketch = _Sketch()
    for side in (-1, 1):
        horn = (50 + side * 18, 32), (50 + side * 48, 34), (50 + side * 40, 5)
        sketch.oval(palette.HIDE, 50 + side * 33, 47, 22, 12, edge=2.5)
        sketch.stroke(palette.INK, horn, 18, 6)
        sketch.stroke(palette.HORN, horn, 13, 1.5)
    sketch.box(palette.HIDE, 50, 50, 54, 56, radius=23, edge=2.5)
    sketch.oval(palette.WOOD_DARK, 50, 27, 26, 13)
    sketch.oval(palette.MUZZLE, 50, 73, 48, 30, edge=2.5)
    for side in (-1, 1):
        sketch.oval(palette.INK, 50 + side * 10, 71, 7, 8)
        sketch.oval(palette.HORN, 50 + side * 13, 46, 14, 14)
        sketch.oval(palette.ALARM if charging else palette.INK, 50 + side * 12, 47.5, 8, 8)
        if charging:
            sketch.stroke(palette.INK, ((50 + side * 22, 36), (50 + side * 13, 39), (50 + side * 4, 45)), 8, 6)
            for x, y, width in ((29, 84, 11), (39, 89, 16)):
                sketch.oval(palette.PAPER, 50 + side * x, y, width, width, edge=1.5)
    for points in (((43, 82), (41, 95), (50, 95)), ((57, 82), (59, 95), (50, 95))):
        sketch.stroke(palette.GOLD, points, 4.5, 4.5)
    return sketch.scaled(size)


@lru_cache(maxsize=32)
def robot(size: int) -> pygame.Surface:
    """Return the robot's sprite."""
    sketch = _Sketch()
    sketch.box(palette.INK, 50, 18, 5, 16)
    sketch.oval(palette.GOLD, 50, 10, 11, 11, edge=2.5)
    sketch.box(palette.STEEL_DARK, 50, 46, 80, 17, radius=5, edge=2.5)
    sketch.box(palette.STEEL, 50, 74, 34, 14, radius=3, edge=2.5)
    sketch.box(palette.STEEL_DARK, 50, 87, 62, 15, radius=7.5, edge=2.5)
    for x in (29, 43, 57, 71):
        sketch.oval(palette.MUTED, x, 87, 8, 8)
    sketch.box(palette.STEEL, 50, 45, 64, 44, radius=11, edge=2.5)
    sketch.box(palette.SCREEN, 50, 45, 50, 31, radius=7)
    for side in (-1, 1):
        sketch.box(palette.GLOW, 50 + side * 12, 41, 10, 12, radius=4)
    sketch.stroke(palette.GLOW, ((42, 52), (50, 58), (58, 52)), 3, 3)
    return sketch.scaled(size)


@lru_cache(maxsize=32)
def pen(size: int) -> pygame.Surface:
    """Return a pen's tile: labelled grass, or a target where that is too small to read."""
    sketch = _Sketch(palette.GRASS_DARK)
    sketch.box(palette.GRASS, 50, 50, 88, 88, radius=8)
    if size >= 28:
        for x, y in ((24, 27), (70, 25), (34, 88), (76, 86)):
            for lean in (-7, 0, 7):
                sketch.stroke(palette.GRASS_DARK, ((x, y), (x, y - 7), (x + lean, y - 12)), 3, 1.5)
        put(sketch.surface, label("PEN", 34 * SCALE, palette.PAPER, bold=True), center=(50 * SCALE, 51 * SCALE))
    else:
        for colour, width in ((palette.PAPER, 70), (palette.GRASS_DARK, 48), (palette.PAPER, 24)):
            sketch.oval(colour, 50, 50, width, width)
    return sketch.scaled(size)


@lru_cache(maxsize=128)
def fence(size: int, joins: tuple[bool, bool, bool, bool]) -> pygame.Surface:
    """Return a wall's tile: a post with rails. `joins` says if there are walls to its north, east, south and west."""
    sketch = _Sketch(palette.EARTH)
    ends = zip(joins, ((0, -1), (1, 0), (0, 1), (-1, 0)), strict=True)
    rails = [end for joined, end in ends if joined]
    if not rails:
        rails = [(1, 0), (-1, 0)]
    for colour, thickness in ((palette.WOOD_DARK, 21), (palette.WOOD, 14)):
        for right, down in rails:
            for offset in (-14, 14):
                x = 50 + 25 * right + offset * abs(down)
                y = 50 + 25 * down + offset * abs(right)
                width = 51 if right else thickness
                height = 51 if down else thickness
                sketch.box(colour, x, y, width, height)
    sketch.box(palette.WOOD_DARK, 50, 50, 56, 56, radius=14)
    sketch.box(palette.WOOD_LIGHT, 50, 50, 47, 47, radius=10)
    sketch.oval(palette.WOOD, 50, 50, 27, 27)
    sketch.oval(palette.WOOD_LIGHT, 50, 50, 18, 18)
    return sketch.scaled(size)


@lru_cache(maxsize=8)
def crash(size: int) -> pygame.Surface:
    """Return the starburst that replaces a crushed robot."""
    sketch = _Sketch()
    for colour, reach in ((palette.INK, 50), (palette.GOLD, 45)):
        corners = []
        for index in range(24):
            length = reach * (1 - 0.3 * (index % 2))  # tips and notches alternate
            spike = pygame.Vector2(length, 0).rotate(index * 15)
            corners.append((spike + pygame.Vector2(50, 50)) * SCALE)
        pygame.draw.polygon(sketch.surface, colour, corners)
    return sketch.scaled(size)


@lru_cache(maxsize=8)
def cross(size: int) -> pygame.Surface:
    """Return the red cross that marks a mistake."""
    sketch = _Sketch()
    for colour, thickness in ((palette.PAPER, 32), (palette.ALARM, 19)):
        for lean in (-28, 28):
            sketch.stroke(colour, ((50 - lean, 22), (50, 50), (50 + lean, 78)), thickness, thickness)
    return sketch.scaled(size)


@lru_cache(maxsize=128)
def arrow(size: int, step: tuple[int, int], colour: Colour) -> pygame.Surface:
    """Return an arrow along a (row, column) step, or a dot for the step (0, 0)."""
    sketch = _Sketch()
    if step == (0, 0):
        sketch.oval(colour, 50, 50, 26, 26)
    else:
        angle = pygame.Vector2(1, 0).angle_to(step[::-1])
        outline = (-28, -5), (4, -5), (4, -17), (31, 0), (4, 17), (4, 5), (-28, 5)
        corners = [(pygame.Vector2(corner).rotate(angle) + pygame.Vector2(50, 50)) * SCALE for corner in outline]
        pygame.draw.polygon(sketch.surface, colour, corners)
    return sketch.scaled(size)
