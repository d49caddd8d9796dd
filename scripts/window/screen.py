"""The loop that every window runs, and the boards that it lays out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing

import pygame

from rodeo_env.core import Game
from rodeo_env.rendering.drawing import Board, Panel, Window, has_display, label, natural_size, palette, put
from rodeo_env.utils import InputError, printable
from rodeo_scripts.window.hud import FOOTER

FRAME_RATE = 60
RESTING_FRAME_RATE = 20  # while no move is being animated
LONGEST_FRAME = 0.1  # seconds; after a stall, the animation goes on from where it was
TITLE_ROW = 30  # pixels
NARROWEST_WINDOW = 556  # pixels


def require_display(advice: str) -> None:
    """Raise an `InputError` that ends with `advice` if no window can be opened."""
    if not has_display():
        raise InputError(f"there is no display to open a window on; {advice}")


class Stage:
    """Titled panels side by side. What never moves is painted once for each size."""

    def __init__(self, game: Game, titles: Sequence[str]) -> None:
        self._game = game
        self._titles = titles
        self._ground = pygame.Surface((0, 0))
        self.panels: list[Panel] = []

    @property
    def board(self) -> Board | None:
        """Return the first panel's board, or None until the stage has been painted."""
        return self.panels[0].board if self.panels else None

    def natural_size(self, field: int = 520) -> tuple[int, int]:
        """Return a width and a height that suit the panels, with corrals about `field` pixels long."""
        width, height = natural_size(self._game, field)
        return width * len(self._titles), height + TITLE_ROW

    def paint_ground(self, surface: pygame.Surface, height: int) -> None:
        """Paint the titles and the corrals in the top `height` pixels. A change of size replaces `panels`."""
        size = (surface.get_width(), max(height, 1))
        if self._ground.get_size() != size:
            self._lay_out(size)
        surface.blit(self._ground, (0, 0))

    def _lay_out(self, size: tuple[int, int]) -> None:
        """Make the panels for a new size, and paint the ground that every frame then copies."""
        width, height = size
        panel_width = width // len(self._titles)
        self._ground = pygame.Surface(size)
        self._ground.fill(palette.PAGE)
        self.panels = []
        for index, title in enumerate(self._titles):
            area = pygame.Rect(panel_width * index, TITLE_ROW, panel_width, height - TITLE_ROW)
            panel = Panel(self._game, area)
            panel.paint_ground(self._ground)
            heading = label(printable(title), 15, palette.GOLD, bold=True, room=panel_width - 32)
            put(self._ground, heading, midbottom=panel.header.midtop)
            self.panels.append(panel)


class Screen(ABC):
    """The contents of a window. `run` is the loop, and a subclass says what happens in each frame."""

    stage: Stage
    finished = False
    progress = 1.0  # through the move that is being animated

    def run(self) -> None:
        """Open the window, and draw frames until the screen has finished or the person closes it."""
        width, height = self.stage.natural_size()
        size = (max(width, NARROWEST_WINDOW), height + FOOTER)
        with closing(self), closing(Window("Rodeo", size)) as window:
            clock = pygame.time.Clock()
            while not self.finished:
                events = window.events()
                if window.closed:
                    return
                for event in events:
                    self.handle(event)
                frame_rate = FRAME_RATE if self.progress < 1 else RESTING_FRAME_RATE
                seconds = clock.tick(frame_rate) / 1000
                self.advance(min(seconds, LONGEST_FRAME))
                self.paint(window.surface)
                window.flip()
                window.retitle(f"Rodeo: {self.status()}")

    @abstractmethod
    def handle(self, event: pygame.event.Event) -> None:
        """React to a key press or a click."""

    @abstractmethod
    def advance(self, seconds: float) -> None:
        """Move the animation and the game on by the time since the last frame."""

    @abstractmethod
    def paint(self, surface: pygame.Surface) -> None:
        """Paint the whole window."""

    @abstractmethod
    def status(self) -> str:
        """Return the state of play for the title bar, where a screen reader finds it."""

    @abstractmethod
    def close(self) -> None:
        """Stop any work in the background."""
