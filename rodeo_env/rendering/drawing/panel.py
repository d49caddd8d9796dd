"""A board under a line of figures: the picture that every render mode, window and recording shares."""

from collections.abc import Sequence
from typing import NamedTuple

import pygame

from rodeo_env.core import Game
from rodeo_env.rendering.drawing import palette as p
from rodeo_env.rendering.drawing.board import RIM, Board, Overlay
from rodeo_env.rendering.drawing.scene import CHARGING, CRUSHED, PENNED, Scene
from rodeo_env.rendering.drawing.text import label, put

HEADER, MARGIN = 54, 8
FIELD = 520
NARROWEST = 400
MOOD_COLOURS = {CHARGING: p.ALARM_LIGHT, CRUSHED: p.ALARM_LIGHT, PENNED: p.GOLD}
# For up to three figures and for four: each one's anchor, and its place and room as shares of the header's width.
COLUMNS = (
    (("topleft", 0, 0.2), ("topleft", 0.2, 1 / 3), ("topright", 1, 0.45)),
    (("topleft", 0, 0.12), ("topleft", 0.14, 0.33), ("topright", 1, 0.27), ("topright", 0.7, 0.22)),
)


class Readout(NamedTuple):
    """A figure above the board."""

    caption: str
    value: str
    colour: p.Colour = p.PAPER


def natural_size(game: Game, field: int = FIELD) -> tuple[int, int]:
    """A size that suits the corral. Both sides are even, as video encoders ask."""
    longest = max(game.corral.shape)
    cell = min(field // longest, 80) if longest <= 40 else min(field + 90, 6 * longest + 280) / longest
    height, width = (round(side * cell) + 2 * (RIM + MARGIN) for side in game.corral.shape)
    return (max(width, NARROWEST) + 1) // 2 * 2, (height + HEADER - MARGIN + 1) // 2 * 2


class Panel:
    def __init__(self, game: Game, area: pygame.Rect) -> None:
        self.area = area
        room = pygame.Rect(area.left + MARGIN, area.top + HEADER, area.w - 2 * MARGIN, area.h - HEADER - MARGIN)
        self.board = Board(game, room)
        width = min(max(self.board.field.w, NARROWEST), area.w - 2 * (RIM + MARGIN))
        self.header = pygame.Rect(area.centerx - width // 2, self.board.field.top - RIM - HEADER, width, HEADER)

    def paint_ground(self, surface: pygame.Surface) -> None:
        surface.fill(p.PAGE, self.area)
        self.board.paint_ground(surface)

    def paint_play(
        self,
        surface: pygame.Surface,
        scene: Scene,
        readings: Sequence[Readout] = (),
        overlays: Sequence[Overlay] = (),
    ) -> None:
        """Paint what moves.

        Args:
            surface: It holds the ground already.
            scene: The moment to show.
            readings: One or two more figures for the header, from its right end inwards.
            overlays: Extra layers on the board.
        """
        self.board.paint_play(surface, scene, overlays)
        mood = Readout("BULL", scene.mood, MOOD_COLOURS.get(scene.mood, p.PAPER))
        top, width = self.header.top + 7, self.header.w
        for reading, (anchor, at, share) in zip(
            (Readout("ROUND", str(scene.rounds)), mood, *readings), COLUMNS[len(readings) > 1], strict=False
        ):
            x, room = self.header.left + int(width * at), int(width * share)
            put(surface, label(reading.caption, 11, p.MUTED, False, room), **{anchor: (x, top)})
            put(surface, label(reading.value, 21, reading.colour, True, room), **{anchor: (x, top + 14)})
