"""A board under a line of figures: the picture that every render mode, window and recording shares."""

from collections.abc import Sequence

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
        figure: tuple[str, str] | None = None,
        overlays: Sequence[Overlay] = (),
    ) -> None:
        """`figure` is a third caption and value for the header."""
        self.board.paint_play(surface, scene, overlays)
        left, top, width = self.header.left, self.header.top + 7, self.header.w
        columns = [
            ("ROUND", str(scene.rounds), p.PAPER, "topleft", left, width // 5),
            (
                "BULL",
                scene.mood,
                MOOD_COLOURS.get(scene.mood, p.PAPER),
                "topleft",
                left + width // 5,
                width // 3,
            ),
        ]
        if figure:
            columns.append((*figure, p.PAPER, "topright", left + width, width * 9 // 20))
        for caption, value, colour, anchor, x, room in columns:
            put(surface, label(caption, 11, p.MUTED, False, room), **{anchor: (x, top)})
            put(surface, label(value, 21, colour, True, room), **{anchor: (x, top + 14)})
