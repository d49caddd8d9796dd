"""Overlays on the board: the heat map, a policy's arrows, the bull's chances and an agent's mistakes.

A cell has room for one number, so lower overlays are told which cells are `taken`, and write nothing there.
"""

import math
from collections.abc import Container, Mapping, Sequence

import numpy as np
import pygame

from rodeo_env.core import Cell
from rodeo_env.rendering.drawing import palette, sprites
from rodeo_env.rendering.drawing.board import Camera, OnTop, Overlay
from rodeo_env.rendering.drawing.text import label, put

# From few rounds to many, falling steadily in lightness.
HEAT = np.array([(255, 247, 188), (150, 214, 186), (84, 160, 204), (112, 104, 186)])
SMALLEST_NUMBERED = 22  # the pixels that a cell needs to hold a number
SMALLEST_ARROW = 12  # and to hold an arrow


def heat_map(rounds: np.ndarray, arrows_too: bool = False, taken: Container[Cell] = ()) -> Overlay:
    """Return an overlay that colours each cell by its value, and writes the value where there is room.

    Args:
        rounds: A grid of expected rounds, with NaN where the robot cannot stand.
        arrows_too: Whether to leave room for an arrow above each number.
        taken: The cells to write no number on.
    """
    tint = _heat_image(rounds)
    smallest_numbered = SMALLEST_NUMBERED * (1.5 if arrows_too else 1)
    text_scale = 0.25 if arrows_too else 0.32

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        if camera.cell < SMALLEST_ARROW:
            size = [round(side * camera.cell) for side in tint.get_size()]
            surface.blit(pygame.transform.scale(tint, size), (camera.left, camera.top))
            return
        text_size = max(9, round(camera.cell * text_scale))
        text_drop = camera.cell * 0.25 if arrows_too else 0.0
        for cell in camera.visible(surface.get_clip(), rounds.shape):
            value = float(rounds[cell])
            if math.isnan(value):
                continue
            row, column = cell
            square = camera.square(cell)
            pixel = tint.subsurface(column, row, 1, 1)
            surface.blit(pygame.transform.scale(pixel, square.size), square)
            if cell not in taken and camera.cell >= smallest_numbered:
                digits = 1 if camera.cell >= 34 and value < 100 else 0
                words = "∞" if value == math.inf else f"{value:.{digits}f}"
                text = label(words, text_size, palette.INK, room=square.w)
                put(surface, text, center=(square.centerx, square.centery + text_drop))

    return paint


def _heat_image(rounds: np.ndarray) -> pygame.Surface:
    """Return an image with one pixel for each cell: grey for infinity, and transparent for NaN."""
    finite = rounds[np.isfinite(rounds)]
    lowest = finite.min() if finite.size else 0
    highest = finite.max() + 1e-9 if finite.size else 1
    stops = np.linspace(lowest, highest, len(HEAT))
    channels = [np.interp(np.nan_to_num(rounds), stops, channel) for channel in HEAT.T]
    colours = np.stack(channels, axis=-1)
    colours[np.isinf(rounds)] = palette.MUTED
    opacity = np.where(np.isnan(rounds), 0, 225)
    pixels = np.dstack([colours, opacity]).astype(np.uint8)
    height, width = rounds.shape
    return pygame.image.frombytes(pixels.tobytes(), (width, height), "RGBA")


def arrows(steps: Mapping[Cell, tuple[int, int]], above_numbers: bool = False, taken: Container[Cell] = ()) -> Overlay:
    """Return an overlay with an arrow on each cell along its (row, column) step, except on the `taken` cells.

    With `above_numbers`, the arrows leave room for the heat map's numbers. Where cells are small, only some get one.
    """

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        stride = math.ceil(SMALLEST_ARROW / camera.cell)  # on small cells, a thinner grid of arrows
        is_raised = above_numbers and camera.cell >= SMALLEST_NUMBERED * 1.5
        size = round(camera.cell * stride * (0.62 if is_raised else 0.95))
        lift = camera.cell * 0.18 if is_raised else 0.0
        for cell, step in steps.items():
            x, y = camera.centre(cell)
            is_on_grid = cell[0] % stride == 0 and cell[1] % stride == 0
            if cell not in taken and is_on_grid and surface.get_clip().collidepoint(x, y):
                put(surface, sprites.arrow(size, step, palette.STEEL_DARK), center=(x, y - lift))

    return paint


def bull_chances(replies: Mapping[Cell, float]) -> Overlay:
    """Return an overlay that marks each cell that the bull may move to, with the probability where there is room."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        for cell, probability in replies.items():
            square = camera.square(cell)
            square = square.inflate(0, -square.h * 2 // 5).move(0, square.h // 5)  # low, to leave a face in view
            pygame.draw.rect(surface, palette.HIDE, square, border_radius=square.h // 3)
            if camera.cell >= SMALLEST_ARROW + 4:
                words = f"{probability:.0%}"
                put(
                    surface,
                    label(words, round(camera.cell * 0.34), palette.PAPER, bold=True, room=square.w - 2),
                    center=square.center,
                )

    return OnTop(paint)


def destination(cell: Cell) -> Overlay:
    """Return an overlay that frames the robot's next cell, at its edge and clear of the number inside."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        square = camera.square(cell)
        pygame.draw.rect(surface, palette.STEEL_DARK, square, max(1, square.w // 14), border_radius=square.w // 5)

    return paint


def crosses(cells: Sequence[Cell]) -> Overlay:
    """Return an overlay with a cross on each cell where a mistake was made. The last sits low, under its `tag`."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        for row, column in cells:
            spot = (row + 0.2, column) if (row, column) == cells[-1] else (row, column)
            put(surface, sprites.cross(max(8, round(camera.cell * 0.5))), center=camera.centre(spot))

    return paint


def tag(cell: Cell, words: str) -> Overlay:
    """Return an overlay that writes a mistake's cost at the top of its cell, above where the bull's chances go."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        square = camera.square(cell)
        text_size = max(11, round(camera.cell * 0.26))
        text = label(words, text_size, palette.PAPER, bold=True)
        box = text.get_rect().inflate(8, 2)
        box.midbottom = square.centerx, square.top + square.h * 2 // 5
        if surface.get_clip().colliderect(square.inflate(2, 2)):
            box.clamp_ip(surface.get_clip())
            pygame.draw.rect(surface, palette.ALARM, box, border_radius=box.h // 2)
            put(surface, text, center=box.center)

    return OnTop(paint)


def open_cells(cells: Sequence[Cell], hint: tuple[Cell, tuple[int, int]] | None) -> Overlay:
    """Return an overlay with dots where a person may move. `hint` is a cell and the step for its arrow."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        for cell in cells:
            put(
                surface,
                sprites.arrow(max(8, round(camera.cell * 0.7)), (0, 0), palette.STEEL),
                center=camera.centre(cell),
            )
        if hint:
            hinted_cell, step = hint
            square = camera.square(hinted_cell)
            pygame.draw.rect(surface, palette.GOLD, square, border_radius=square.w // 5)
            pygame.draw.rect(surface, palette.INK, square, 2, border_radius=square.w // 5)
            put(surface, sprites.arrow(square.w, step, palette.INK), center=square.center)

    return paint
