"""Extra layers on the ground: the heat map, a policy's arrows, the bull's chances and an agent's mistakes.

A cell has room for one number, so the lower layers are told which cells are `taken`, and write nothing there.
"""

import math
from collections.abc import Container, Mapping, Sequence

import numpy as np
import pygame

from rodeo_env.core import Cell
from rodeo_env.rendering.drawing import palette as p
from rodeo_env.rendering.drawing import sprites
from rodeo_env.rendering.drawing.board import Camera, OnTop, Overlay
from rodeo_env.rendering.drawing.text import label, put

# From few rounds to many, falling steadily in lightness.
HEAT = np.array([(255, 247, 188), (150, 214, 186), (84, 160, 204), (112, 104, 186)])
SMALLEST_NUMBERED, SMALLEST_ARROW = 22, 12


def heat_map(rounds: np.ndarray, arrows_too: bool = False, taken: Container[Cell] = ()) -> Overlay:
    """`rounds` is a grid, with NaN where the robot cannot stand."""
    finite = rounds[np.isfinite(rounds)]
    least, most = (finite.min(), finite.max() + 1e-9) if len(finite) else (0, 1)
    stops = np.linspace(least, most, len(HEAT))
    colours = np.stack([np.interp(np.nan_to_num(rounds), stops, channel) for channel in HEAT.T], axis=-1)
    colours[np.isinf(rounds)] = p.MUTED
    pixels = np.dstack([colours, np.where(np.isnan(rounds), 0, 225)]).astype(np.uint8)
    tint = pygame.image.frombytes(pixels.tobytes(), rounds.shape[::-1], "RGBA")

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        if camera.cell < SMALLEST_ARROW:
            size = [round(side * camera.cell) for side in rounds.shape[::-1]]
            surface.blit(pygame.transform.scale(tint, size), (camera.left, camera.top))
            return
        for cell in camera.visible(surface.get_clip(), rounds.shape):
            value, square = float(rounds[cell]), camera.square(cell)
            if math.isnan(value):
                continue
            surface.blit(pygame.transform.scale(tint.subsurface(*cell[::-1], 1, 1), square.size), square)
            if cell not in taken and camera.cell >= SMALLEST_NUMBERED * (1.5 if arrows_too else 1):
                digits = 1 if camera.cell >= 34 and value < 100 else 0
                words = "∞" if value == math.inf else f"{value:.{digits}f}"
                text = label(words, max(9, round(camera.cell * (0.25 if arrows_too else 0.32))), p.INK, False, square.w)
                put(surface, text, center=(square.centerx, square.centery + arrows_too * camera.cell * 0.25))

    return paint


def arrows(steps: Mapping[Cell, tuple[int, int]], above_numbers: bool = False, taken: Container[Cell] = ()) -> Overlay:
    def paint(surface: pygame.Surface, camera: Camera) -> None:
        every = math.ceil(SMALLEST_ARROW / camera.cell)  # on small cells, a thinner grid of arrows
        raised = above_numbers and camera.cell >= SMALLEST_NUMBERED * 1.5
        size = round(camera.cell * every * (0.62 if raised else 0.95))
        for cell, step in steps.items():
            x, y = camera.centre(cell)
            if cell not in taken and cell[0] % every == cell[1] % every == 0 and surface.get_clip().collidepoint(x, y):
                put(
                    surface,
                    sprites.arrow(size, step, p.STEEL_DARK),
                    center=(x, y - raised * camera.cell * 0.18),
                )

    return paint


def bull_chances(replies: Mapping[Cell, float]) -> Overlay:
    """The cells that the bull may go to, each with its probability."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        for cell, probability in replies.items():
            square = camera.square(cell)
            square = square.inflate(0, -square.h * 2 // 5).move(0, square.h // 5)  # low, to leave a face in view
            pygame.draw.rect(surface, p.HIDE, square, border_radius=square.h // 3)
            if camera.cell >= SMALLEST_ARROW + 4:
                words = f"{probability:.0%}"
                put(
                    surface,
                    label(words, round(camera.cell * 0.34), p.PAPER, True, square.w - 2),
                    center=square.center,
                )

    return OnTop(paint)


def destination(cell: Cell) -> Overlay:
    """A frame where the robot is about to go. It keeps to the cell's edge, clear of the number inside."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        square = camera.square(cell)
        pygame.draw.rect(surface, p.STEEL_DARK, square, max(1, square.w // 14), border_radius=square.w // 5)

    return paint


def crosses(cells: Sequence[Cell]) -> Overlay:
    """A cross on each cell where a mistake was made. The last sits low, under its tag."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        for row, column in cells:
            spot = (row + 0.2, column) if (row, column) == cells[-1] else (row, column)
            put(surface, sprites.cross(max(8, round(camera.cell * 0.5))), center=camera.centre(spot))

    return paint


def tag(cell: Cell, words: str) -> Overlay:
    """A mistake's cost, at the top of its cell: above where the bull's chances go."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        square, text = camera.square(cell), label(words, max(11, round(camera.cell * 0.26)), p.PAPER, True)
        box = text.get_rect().inflate(8, 2)
        box.midbottom = square.centerx, square.top + square.h * 2 // 5
        if surface.get_clip().colliderect(square.inflate(2, 2)):
            box.clamp_ip(surface.get_clip())
            pygame.draw.rect(surface, p.ALARM, box, border_radius=box.h // 2)
            put(surface, text, center=box.center)

    return OnTop(paint)


def open_cells(cells: Sequence[Cell], hint: tuple[Cell, tuple[int, int]] | None) -> Overlay:
    """Dots where a person may move, and an arrow on the hinted cell."""

    def paint(surface: pygame.Surface, camera: Camera) -> None:
        for cell in cells:
            put(
                surface,
                sprites.arrow(max(8, round(camera.cell * 0.7)), (0, 0), p.STEEL),
                center=camera.centre(cell),
            )
        if hint:
            square = camera.square(hint[0])
            pygame.draw.rect(surface, p.GOLD, square, border_radius=square.w // 5)
            pygame.draw.rect(surface, p.INK, square, 2, border_radius=square.w // 5)
            put(surface, sprites.arrow(square.w, hint[1], p.INK), center=square.center)

    return paint
