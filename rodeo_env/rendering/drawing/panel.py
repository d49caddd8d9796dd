"""A board under a line of readouts: the picture that every render mode, window and recording shares."""

from collections.abc import Sequence
from typing import NamedTuple

import pygame

from rodeo_env.core import Game
from rodeo_env.rendering.drawing import palette
from rodeo_env.rendering.drawing.board import RIM, Board, Overlay
from rodeo_env.rendering.drawing.scene import CHARGING, CRUSHED, PENNED, Scene
from rodeo_env.rendering.drawing.text import label, put

# Sizes are in pixels.
HEADER = 54  # the height of the readouts
MARGIN = 8
FIELD = 520  # the default length of the corral's longer side
NARROWEST = 400  # the width that the readouts need
MOOD_COLOURS = {CHARGING: palette.ALARM_LIGHT, CRUSHED: palette.ALARM_LIGHT, PENNED: palette.GOLD}
# Each readout's anchor, and its place and room as shares of the header's width.
THREE_COLUMNS = [("topleft", 0.0, 0.2), ("topleft", 0.2, 1 / 3), ("topright", 1.0, 0.45)]
FOUR_COLUMNS = [("topleft", 0.0, 0.12), ("topleft", 0.14, 0.33), ("topright", 1.0, 0.27), ("topright", 0.7, 0.22)]


class Readout(NamedTuple):
    """A captioned value above the board, such as the round's number."""

    caption: str
    value: str
    colour: palette.Colour = palette.PAPER


def natural_size(game: Game, field: int = FIELD) -> tuple[int, int]:
    """Return a width and a height for a panel whose corral is about `field` pixels long.

    Both are even, as video encoders ask. A corral of few cells comes out shorter, since a cell is at most 80 pixels.
    """
    n_rows, n_columns = game.corral.shape
    longest = max(n_rows, n_columns)
    cell: float
    if longest <= 40:
        cell = min(field // longest, 80)
    else:
        length = min(field + 90, 6 * longest + 280)
        cell = length / longest
    border = 2 * (RIM + MARGIN)
    width = max(round(n_columns * cell) + border, NARROWEST)
    height = round(n_rows * cell) + border + HEADER - MARGIN
    return width + width % 2, height + height % 2


class Panel:
    """A board with a header of readouts above it, laid out in an area of a surface."""

    def __init__(self, game: Game, area: pygame.Rect) -> None:
        self.area = area
        room = pygame.Rect(area.left + MARGIN, area.top + HEADER, area.w - 2 * MARGIN, area.h - HEADER - MARGIN)
        self.board = Board(game, room)
        width = min(max(self.board.field.w, NARROWEST), area.w - 2 * (RIM + MARGIN))
        self.header = pygame.Rect(area.centerx - width // 2, self.board.field.top - RIM - HEADER, width, HEADER)

    def paint_ground(self, surface: pygame.Surface) -> None:
        """Paint what never moves: the background and the corral."""
        surface.fill(palette.PAGE, self.area)
        self.board.paint_ground(surface)

    def paint_play(
        self,
        surface: pygame.Surface,
        scene: Scene,
        readouts: Sequence[Readout] = (),
        overlays: Sequence[Overlay] = (),
    ) -> None:
        """Paint what moves.

        Args:
            surface: The surface, after `paint_ground`.
            scene: The moment to show.
            readouts: One or two more readouts for the header, from its right end inwards.
            overlays: What else to paint on the board.
        """
        self.board.paint_play(surface, scene, overlays)
        mood = Readout("BULL", scene.mood, MOOD_COLOURS.get(scene.mood, palette.PAPER))
        all_readouts = [Readout("ROUND", str(scene.rounds)), mood, *readouts]
        columns = FOUR_COLUMNS if len(all_readouts) > 3 else THREE_COLUMNS
        top = self.header.top + 7
        for readout, (anchor, place, share) in zip(all_readouts, columns, strict=False):
            x = self.header.left + int(self.header.w * place)
            room = int(self.header.w * share)
            put(surface, label(readout.caption, 11, palette.MUTED, room=room), **{anchor: (x, top)})
            put(surface, label(readout.value, 21, readout.colour, bold=True, room=room), **{anchor: (x, top + 14)})
