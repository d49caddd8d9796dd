"""The corral and the two players, fitted into a rectangle."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pygame

from rodeo_env.core import Cell, Game
from rodeo_env.rendering.drawing import palette, sprites
from rodeo_env.rendering.drawing.scene import CHARGING, CRUSHED, HUNTING, RESTLESS, WANDERING, Scene, Spot
from rodeo_env.rendering.drawing.text import label, put
from rodeo_env.rules import STEPS

# Sizes are in pixels.
RIM = 10  # the fence round the outside
LARGEST_CELL = 120
SMALLEST_TILE = 8  # below this a cell is a flat colour
SMALLEST_PLAYER = 20
CLOSE_UP_BELOW = 14  # with smaller cells than this, an inset follows the bull
CLOSE_UP_CELLS = 9  # the number of cells along a side of that inset


@dataclass(frozen=True)
class Camera:
    """A mapping between cells and pixels: the corral's top left corner on the surface, and the size of a cell."""

    left: float
    top: float
    cell: float

    def centre(self, spot: Spot) -> tuple[float, float]:
        """Return the x and y of the centre of a cell, or of a spot between cells."""
        row, column = spot
        return self.left + (column + 0.5) * self.cell, self.top + (row + 0.5) * self.cell

    def square(self, spot: Spot, reach: int = 0) -> pygame.Rect:
        """Return the square that covers a cell and `reach` more cells on every side of it."""
        row, column = spot
        side = round((2 * reach + 1) * self.cell)
        left = self.left + (column - reach) * self.cell
        top = self.top + (row - reach) * self.cell
        return pygame.Rect(round(left), round(top), side, side)

    def cell_at(self, point: tuple[float, float]) -> Cell:
        """Return the cell under a pixel. It may lie outside the corral."""
        x, y = point
        return math.floor((y - self.top) / self.cell), math.floor((x - self.left) / self.cell)

    def visible(self, area: pygame.Rect, shape: Cell) -> list[Cell]:
        """Return the cells of a corral of this shape that overlap an area of the surface."""
        top, left = self.cell_at(area.topleft)
        bottom, right = self.cell_at((area.right - 1, area.bottom - 1))
        rows = range(max(top, 0), min(bottom + 1, shape[0]))
        columns = range(max(left, 0), min(right + 1, shape[1]))
        return list(product(rows, columns))


Overlay = Callable[[pygame.Surface, Camera], None]  # paints on the ground, within the surface's clip


@dataclass(frozen=True)
class OnTop:
    """An overlay that the players must not hide."""

    paint: Overlay

    def __call__(self, surface: pygame.Surface, camera: Camera) -> None:
        self.paint(surface, camera)


class Board:
    """The picture of the corral and its players, centred in the rectangle `room`."""

    def __init__(self, game: Game, room: pygame.Rect) -> None:
        self.game = game
        height, width = game.corral.shape
        cell = max(0.01, min((room.w - 2 * RIM) / width, (room.h - 2 * RIM) / height, LARGEST_CELL))
        if cell >= 4:
            cell = math.floor(cell)
        self.field = pygame.Rect(0, 0, max(1, round(width * cell)), max(1, round(height * cell)))
        self.field.center = room.center
        self.camera = Camera(*self.field.topleft, cell)
        self._walls = np.pad(game.corral.walls, 1)  # padded, so that every cell has four neighbours
        self._pens = game.corral.pens
        self._pen_cells = [game.cell(pen) for pen in np.flatnonzero(game.pens).tolist()]
        self._close_up: tuple[pygame.Rect, Camera] | None = None

    def paint_ground(self, surface: pygame.Surface) -> None:
        """Paint what never moves: the floor, the fences and the pens."""
        self._paint_rim(surface)
        if self.camera.cell >= SMALLEST_TILE:
            self._paint_tiles(surface, self.camera, self.field)
            return
        colours = np.where(self._walls[1:-1, 1:-1, None], palette.WOOD_DARK, palette.SAND).astype(np.uint8)
        flat = pygame.surfarray.make_surface(colours.swapaxes(0, 1))
        resize = pygame.transform.scale if self.camera.cell >= 1 else pygame.transform.smoothscale
        surface.blit(resize(flat, self.field.size), self.field)
        for pen in self._pen_cells:
            put(surface, sprites.pen(SMALLEST_TILE + 3), center=self.camera.centre(pen))

    def paint_play(self, surface: pygame.Surface, scene: Scene, overlays: Sequence[Overlay] = ()) -> None:
        """Paint the players and the overlays over the ground, and a close-up if the cells are small."""
        self._paint_action(surface, self.camera, self.field, scene, overlays)
        if self.camera.cell < CLOSE_UP_BELOW:
            self._paint_close_up(surface, scene, overlays)

    def cell_at(self, point: tuple[int, int]) -> Cell | None:
        """Return the cell under a pixel of the close-up or the board, or None if the pixel is on neither."""
        if self._close_up is not None:
            area, camera = self._close_up
            if area.collidepoint(point):
                return camera.cell_at(point)
        if self.field.collidepoint(point):
            return self.camera.cell_at(point)
        return None

    def forget_close_up(self) -> None:
        """Let the next frame place its close-up without regard to the last frame's."""
        self._close_up = None

    def _paint_rim(self, surface: pygame.Surface) -> None:
        pygame.draw.rect(surface, palette.WOOD_DARK, self.field.inflate(2 * RIM, 2 * RIM), border_radius=4)
        pygame.draw.rect(surface, palette.WOOD, self.field.inflate(2 * RIM - 6, 2 * RIM - 6), RIM - 6)
        line = self.field.inflate(RIM, RIM)
        spacing = self.camera.cell * math.ceil(32 / self.camera.cell)
        xs = _post_positions(line.left, line.right, spacing)
        ys = _post_positions(line.top, line.bottom, spacing)
        posts = {(x, y) for x, y in product(xs, ys) if x in (xs[0], xs[-1]) or y in (ys[0], ys[-1])}
        for x, y in posts:
            post = pygame.Rect(round(x - RIM / 2), round(y - RIM / 2), RIM, RIM)
            pygame.draw.rect(surface, palette.WOOD_DARK, post, border_radius=3)
            pygame.draw.rect(surface, palette.WOOD_LIGHT, post.inflate(-2, -2), border_radius=2)

    def _paint_tiles(self, surface: pygame.Surface, camera: Camera, area: pygame.Rect) -> None:
        for row, column in camera.visible(area, self.game.corral.shape):
            square = camera.square((row, column))
            if self._walls[row + 1, column + 1]:
                # Every other step is straight: north, east, south and west.
                joins = tuple(bool(self._walls[row + 1 + down, column + 1 + right]) for down, right in STEPS[:8:2])
                surface.blit(sprites.fence(square.w, joins), square)
            elif self._pens[row, column]:
                surface.blit(sprites.pen(square.w), square)
            else:
                pygame.draw.rect(surface, palette.SAND_DARK if (row + column) % 2 else palette.SAND, square)

    def _paint_action(
        self,
        surface: pygame.Surface,
        camera: Camera,
        area: pygame.Rect,
        scene: Scene,
        overlays: Sequence[Overlay],
    ) -> None:
        """Paint the overlays, the players and any field of view that the bull's mood has, through one camera."""
        surface.set_clip(area)
        shows_view = scene.mood in (WANDERING, RESTLESS, CHARGING)
        if shows_view:
            height, width = self.game.corral.shape
            corral = pygame.Rect(camera.left, camera.top, width * camera.cell, height * camera.cell)
            view = camera.square(scene.bull, self.game.rules.sight).clip(corral)
            _tint_view(surface, view, charging=scene.mood != WANDERING)
        for overlay in overlays:
            if not isinstance(overlay, OnTop):
                overlay(surface, camera)

        # Overlays may cover the ground, but never where the pens and the bull's view are.
        if overlays:
            for pen in self._pen_cells:
                pygame.draw.rect(surface, palette.GRASS_DARK, camera.square(pen), max(1, round(camera.cell / 12)))
        if shows_view:
            thickness = 3 if camera.cell >= CLOSE_UP_BELOW else 1
            _outline_view(surface, view, scene.mood == CHARGING, thickness)

        if camera is self.camera:
            surface.set_clip(area.inflate(2 * RIM, 2 * RIM))  # the players may overlap the rim
        _paint_players(surface, camera, scene, has_overlays=bool(overlays))
        for overlay in overlays:
            if isinstance(overlay, OnTop):
                overlay(surface, camera)
        surface.set_clip(None)

    def _paint_close_up(self, surface: pygame.Surface, scene: Scene, overlays: Sequence[Overlay]) -> None:
        """Paint a magnified inset that is centred on the bull, unless the board is too small for one."""
        cell = min(24, min(self.field.size) * 2 // 5 // CLOSE_UP_CELLS)
        if cell < max(SMALLEST_TILE, 1.5 * self.camera.cell):
            return
        area = self._place_close_up(scene, cell * CLOSE_UP_CELLS)
        bull_row, bull_column = scene.bull
        left = area.centerx - (bull_column + 0.5) * cell
        top = area.centery - (bull_row + 0.5) * cell
        camera = Camera(round(left), round(top), cell)
        self._close_up = (area, camera)

        pygame.draw.rect(surface, palette.WOOD_DARK, area.inflate(6, 6), border_radius=3)
        surface.set_clip(area)
        self._paint_tiles(surface, camera, area)
        self._paint_action(surface, camera, area, scene, overlays)
        caption = label(" CLOSE-UP ", 10, palette.PAPER, bold=True)
        surface.fill(palette.WOOD_DARK, caption.get_rect(topleft=area.topleft))
        put(surface, caption, topleft=area.topleft)

    def _place_close_up(self, scene: Scene, side: int) -> pygame.Rect:
        """Return the corner of the board where the close-up hides the fewest of the players and the first pen."""
        inner = self.field.inflate(-16, -16)
        # The last frame's corner comes first, so that the close-up stays there until it would cover something.
        corners = [self._close_up[0]] if self._close_up else []
        for x in (inner.right - side, inner.left):
            for y in (inner.top, inner.bottom - side):
                corners.append(pygame.Rect(x, y, side, side))
        subjects = [self.camera.centre(spot) for spot in (scene.bull, scene.robot, self._pen_cells[0])]

        def count_hidden(corner: pygame.Rect) -> int:
            with_margin = corner.inflate(40, 40)
            return sum(with_margin.collidepoint(subject) for subject in subjects)

        return min(corners, key=count_hidden)


def _post_positions(start: int, end: int, spacing: float) -> np.ndarray:
    """Return evenly spaced positions, about `spacing` apart, that include both ends."""
    count = max(2, round((end - start) / spacing) + 1)
    return np.linspace(start, end, count)


def _paint_players(surface: pygame.Surface, camera: Camera, scene: Scene, has_overlays: bool) -> None:
    size = max(round(camera.cell * 1.08), SMALLEST_PLAYER)
    robot_centre = camera.centre(scene.robot)
    if has_overlays and camera.cell < 1.5 * SMALLEST_PLAYER:  # or a small robot is lost on the heat map's blue
        pygame.draw.circle(surface, palette.PAPER, robot_centre, size * 0.6)
    if scene.mood == CRUSHED:
        put(surface, sprites.crash(round(size * 1.6)), center=robot_centre)
    else:
        put(surface, sprites.robot(size), center=robot_centre)
    is_angry = scene.mood in (CHARGING, HUNTING, CRUSHED)
    put(surface, sprites.bull(size, is_angry), center=camera.centre(scene.bull))


def _tint_view(surface: pygame.Surface, view: pygame.Rect, charging: bool) -> None:
    """Redden the bull's field of view if it may charge, and lighten it otherwise."""
    area = view.clip(surface.get_clip())
    if charging:
        surface.fill((255, 214, 200), area, special_flags=pygame.BLEND_RGB_MULT)
    else:
        surface.fill((16, 22, 36), area, special_flags=pygame.BLEND_RGB_ADD)


def _outline_view(surface: pygame.Surface, view: pygame.Rect, charging: bool, thickness: int) -> None:
    """Outline the bull's field of view: solid while it is sure to charge, and dashed otherwise."""
    if charging:
        pygame.draw.rect(surface, palette.ALARM, view, thickness)
        return
    dash = 3 * thickness
    thickness = min(thickness, 2)
    for x in range(view.left, view.right, 2 * dash):
        for y in (view.top, view.bottom - thickness):
            pygame.draw.rect(surface, palette.EARTH, (x, y, min(dash, view.right - x), thickness))
    for y in range(view.top, view.bottom, 2 * dash):
        for x in (view.left, view.right - thickness):
            pygame.draw.rect(surface, palette.EARTH, (x, y, thickness, min(dash, view.bottom - y)))
