"""The corral and the two players, fitted into a rectangle."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pygame

from rodeo_env.core import Cell, Game
from rodeo_env.rendering.drawing import palette as p
from rodeo_env.rendering.drawing import sprites
from rodeo_env.rendering.drawing.scene import CHARGING, CRUSHED, HUNTING, RESTLESS, WANDERING, Scene, Spot
from rodeo_env.rendering.drawing.text import label, put
from rodeo_env.rules import STEPS

RIM = 10  # the fence round the outside
LARGEST_CELL = 120
SMALLEST_TILE = 8  # below this a cell is a flat colour
SMALLEST_PLAYER = 20
CLOSE_UP_BELOW = 14  # with smaller cells than this, an inset follows the bull
CLOSE_UP_CELLS = 9


@dataclass(frozen=True)
class Camera:
    """Where the corral's top left corner is on the surface, and the size of a cell."""

    left: float
    top: float
    cell: float

    def centre(self, spot: Spot) -> tuple[float, float]:
        return self.left + (spot[1] + 0.5) * self.cell, self.top + (spot[0] + 0.5) * self.cell

    def square(self, spot: Spot, reach: int = 0) -> pygame.Rect:
        side = round((2 * reach + 1) * self.cell)
        corner = self.left + (spot[1] - reach) * self.cell, self.top + (spot[0] - reach) * self.cell
        return pygame.Rect(round(corner[0]), round(corner[1]), side, side)

    def cell_at(self, point: tuple[float, float]) -> Cell:
        return math.floor((point[1] - self.top) / self.cell), math.floor((point[0] - self.left) / self.cell)

    def visible(self, area: pygame.Rect, shape: Cell) -> list[Cell]:
        top, left = self.cell_at(area.topleft)
        bottom, right = self.cell_at((area.right - 1, area.bottom - 1))
        rows = range(max(top, 0), min(bottom + 1, shape[0]))
        columns = range(max(left, 0), min(right + 1, shape[1]))
        return [(row, column) for row in rows for column in columns]


Overlay = Callable[[pygame.Surface, Camera], None]  # paints on the ground, within the surface's clip


@dataclass(frozen=True)
class OnTop:
    """An overlay that the players must not hide."""

    paint: Overlay

    def __call__(self, surface: pygame.Surface, camera: Camera) -> None:
        self.paint(surface, camera)


class Board:
    def __init__(self, game: Game, room: pygame.Rect) -> None:
        self.game = game
        height, width = game.corral.shape
        cell = max(0.01, min((room.w - 2 * RIM) / width, (room.h - 2 * RIM) / height, LARGEST_CELL))
        cell = math.floor(cell) if cell >= 4 else cell
        self.field = pygame.Rect(0, 0, max(1, round(width * cell)), max(1, round(height * cell)))
        self.field.center = room.center
        self.camera = Camera(*self.field.topleft, cell)
        self._walls, self._pens = np.pad(game.corral.walls, 1), game.corral.pens
        self._pen_cells = [game.cell(pen) for pen in np.flatnonzero(game.pens).tolist()]
        self._close_up: tuple[pygame.Rect, Camera] | None = None

    def paint_ground(self, surface: pygame.Surface) -> None:
        """All that never moves."""
        self._paint_rim(surface)
        if self.camera.cell >= SMALLEST_TILE:
            self._paint_tiles(surface, self.camera, self.field)
            return
        colours = np.where(self._walls[1:-1, 1:-1, None], p.WOOD_DARK, p.SAND).astype(np.uint8)
        flat = pygame.surfarray.make_surface(colours.swapaxes(0, 1))
        resize = pygame.transform.scale if self.camera.cell >= 1 else pygame.transform.smoothscale
        surface.blit(resize(flat, self.field.size), self.field)
        for pen in self._pen_cells:
            put(surface, sprites.pen(SMALLEST_TILE + 3), center=self.camera.centre(pen))

    def paint_play(self, surface: pygame.Surface, scene: Scene, overlays: Sequence[Overlay] = ()) -> None:
        self._paint_action(surface, self.camera, self.field, scene, overlays)
        if self.camera.cell < CLOSE_UP_BELOW:
            self._paint_close_up(surface, scene, overlays)

    def cell_at(self, point: tuple[int, int]) -> Cell | None:
        for area, camera in filter(None, (self._close_up, (self.field, self.camera))):
            if area.collidepoint(point):
                return camera.cell_at(point)
        return None

    def forget_close_up(self) -> None:
        self._close_up = None

    def _paint_rim(self, surface: pygame.Surface) -> None:
        pygame.draw.rect(surface, p.WOOD_DARK, self.field.inflate(2 * RIM, 2 * RIM), border_radius=4)
        pygame.draw.rect(surface, p.WOOD, self.field.inflate(2 * RIM - 6, 2 * RIM - 6), RIM - 6)
        line = self.field.inflate(RIM, RIM)
        spacing = self.camera.cell * math.ceil(32 / self.camera.cell)
        xs, ys = (
            np.linspace(a, b, max(2, round((b - a) / spacing) + 1))
            for a, b in ((line.left, line.right), (line.top, line.bottom))
        )
        for x, y in {(x, y) for x in xs for y in ys if x in (xs[0], xs[-1]) or y in (ys[0], ys[-1])}:
            post = pygame.Rect(round(x - RIM / 2), round(y - RIM / 2), RIM, RIM)
            pygame.draw.rect(surface, p.WOOD_DARK, post, border_radius=3)
            pygame.draw.rect(surface, p.WOOD_LIGHT, post.inflate(-2, -2), border_radius=2)

    def _paint_tiles(self, surface: pygame.Surface, camera: Camera, area: pygame.Rect) -> None:
        for row, column in camera.visible(area, self.game.corral.shape):
            square = camera.square((row, column))
            if self._walls[row + 1, column + 1]:
                joins = tuple(bool(self._walls[row + 1 + down, column + 1 + right]) for down, right in STEPS[:8:2])
                surface.blit(sprites.fence(square.w, joins), square)
            elif self._pens[row, column]:
                surface.blit(sprites.pen(square.w), square)
            else:
                pygame.draw.rect(surface, p.SAND_DARK if (row + column) % 2 else p.SAND, square)

    def _paint_action(
        self,
        surface: pygame.Surface,
        camera: Camera,
        area: pygame.Rect,
        scene: Scene,
        overlays: Sequence[Overlay],
    ) -> None:
        surface.set_clip(area)
        if scene.mood in (WANDERING, RESTLESS, CHARGING):
            height, width = self.game.corral.shape
            corral = pygame.Rect(camera.left, camera.top, width * camera.cell, height * camera.cell)
            view = camera.square(scene.bull, self.game.rules.sight).clip(corral)
            _tint_view(surface, view, scene.mood != WANDERING)
        for overlay in overlays:
            if not isinstance(overlay, OnTop):
                overlay(surface, camera)
        # Overlays may cover the ground, but never where the pens and the bull's view are.
        for pen in self._pen_cells if overlays else ():
            pygame.draw.rect(surface, p.GRASS_DARK, camera.square(pen), max(1, round(camera.cell / 12)))
        if scene.mood in (WANDERING, RESTLESS, CHARGING):
            _outline_view(surface, view, scene.mood == CHARGING, 3 if camera.cell >= CLOSE_UP_BELOW else 1)
        surface.set_clip(area.inflate(2 * RIM, 2 * RIM) if camera is self.camera else area)
        size = max(round(camera.cell * 1.08), SMALLEST_PLAYER)
        if overlays and camera.cell < 1.5 * SMALLEST_PLAYER:  # or a small robot is lost on the heat map's blue
            pygame.draw.circle(surface, p.PAPER, camera.centre(scene.robot), size * 0.6)
        if scene.mood == CRUSHED:
            put(surface, sprites.crash(round(size * 1.6)), center=camera.centre(scene.robot))
        else:
            put(surface, sprites.robot(size), center=camera.centre(scene.robot))
        put(
            surface,
            sprites.bull(size, scene.mood in (CHARGING, HUNTING, CRUSHED)),
            center=camera.centre(scene.bull),
        )
        for overlay in overlays:
            if isinstance(overlay, OnTop):
                overlay(surface, camera)
        surface.set_clip(None)

    def _paint_close_up(self, surface: pygame.Surface, scene: Scene, overlays: Sequence[Overlay]) -> None:
        cell = min(24, min(self.field.size) * 2 // 5 // CLOSE_UP_CELLS)
        if cell < max(SMALLEST_TILE, 1.5 * self.camera.cell):
            return
        side, inner = cell * CLOSE_UP_CELLS, self.field.inflate(-16, -16)
        corners = [
            pygame.Rect(x, y, side, side)
            for x in (inner.right - side, inner.left)
            for y in (inner.top, inner.bottom - side)
        ]
        subjects = [self.camera.centre(spot) for spot in (scene.bull, scene.robot, self._pen_cells[0])]
        # It stays in its corner until it would cover something.
        kept = [self._close_up[0]] if self._close_up else []
        area = min(kept + corners, key=lambda corner: sum(map(corner.inflate(40, 40).collidepoint, subjects)))
        left, top = area.centerx - (scene.bull[1] + 0.5) * cell, area.centery - (scene.bull[0] + 0.5) * cell
        camera = Camera(round(left), round(top), cell)
        self._close_up = area, camera

        pygame.draw.rect(surface, p.WOOD_DARK, area.inflate(6, 6), border_radius=3)
        surface.set_clip(area)
        self._paint_tiles(surface, camera, area)
        self._paint_action(surface, camera, area, scene, overlays)
        caption = label(" CLOSE-UP ", 10, p.PAPER, True)
        surface.fill(p.WOOD_DARK, caption.get_rect(topleft=area.topleft))
        put(surface, caption, topleft=area.topleft)


def _tint_view(surface: pygame.Surface, view: pygame.Rect, charging: bool) -> None:
    colour, blend = ((255, 214, 200), pygame.BLEND_RGB_MULT) if charging else ((16, 22, 36), pygame.BLEND_RGB_ADD)
    surface.fill(colour, view.clip(surface.get_clip()), special_flags=blend)


def _outline_view(surface: pygame.Surface, view: pygame.Rect, charging: bool, thick: int) -> None:
    """The bull's field of view: dashed while it wanders, and solid while it charges."""
    if charging:
        pygame.draw.rect(surface, p.ALARM, view, thick)
        return
    dash, thick = 3 * thick, min(thick, 2)
    for x in range(view.left, view.right, 2 * dash):
        for y in (view.top, view.bottom - thick):
            pygame.draw.rect(surface, p.EARTH, (x, y, min(dash, view.right - x), thick))
    for y in range(view.top, view.bottom, 2 * dash):
        for x in (view.left, view.right - thick):
            pygame.draw.rect(surface, p.EARTH, (x, y, thick, min(dash, view.bottom - y)))
