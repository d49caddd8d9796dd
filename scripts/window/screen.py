"""The loop that every window runs, and the boards that it lays out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing

import pygame

from rodeo_env.core import Game
from rodeo_env.rendering.drawing import Board, Panel, Window, has_display, label, natural_size, put
from rodeo_env.rendering.drawing import palette as p
from rodeo_env.utils import InputError, printable
from rodeo_scripts.window.hud import FOOTER

FRAME_RATE, RESTING_FRAME_RATE = 60, 20
TITLE_ROW = 30


def require_display(advice: str) -> None:
    if not has_display():
        raise InputError(f"there is no display to open a window on; {advice}")


class Stage:
    """Titled panels side by side. What never moves is painted once for each size."""

    def __init__(self, game: Game, titles: Sequence[str]) -> None:
        self._game, self._titles = game, titles
        self._ground = pygame.Surface((0, 0))
        self.panels: list[Panel] = []

    @property
    def board(self) -> Board | None:
        """The first panel's, once it has been painted."""
        return self.panels[0].board if self.panels else None

    def natural_size(self, field: int = 520) -> tuple[int, int]:
        width, height = natural_size(self._game, field)
        return width * len(self._titles), height + TITLE_ROW

    def paint_ground(self, surface: pygame.Surface, height: int) -> None:
        size = surface.get_width(), max(height, 1)
        if self._ground.get_size() != size:
            self._ground, width = pygame.Surface(size), size[0] // len(self._titles)
            self._ground.fill(p.PAGE)
            areas = [pygame.Rect(width * at, TITLE_ROW, width, height - TITLE_ROW) for at in range(len(self._titles))]
            self.panels = [Panel(self._game, area) for area in areas]
            for panel, title in zip(self.panels, self._titles, strict=True):
                panel.paint_ground(self._ground)
                put(
                    self._ground,
                    label(printable(title), 15, p.GOLD, True, width - 32),
                    midbottom=panel.header.midtop,
                )
        surface.blit(self._ground, (0, 0))


class Screen(ABC):
    stage: Stage
    finished = False
    progress = 1.0  # through the move that is being animated

    def run(self) -> None:
        """Until the window is closed, by its button or by Esc."""
        width, height = self.stage.natural_size()
        with closing(self), closing(Window("Rodeo", (max(width, 556), height + FOOTER))) as window:
            clock = pygame.time.Clock()
            while not self.finished:
                events = window.events()
                if window.closed:
                    return
                for event in events:
                    self.handle(event)
                self.advance(min(clock.tick(FRAME_RATE if self.progress < 1 else RESTING_FRAME_RATE) / 1000, 0.1))
                self.paint(window.surface)
                window.flip()
                window.retitle(f"Rodeo: {self.status()}")

    @abstractmethod
    def handle(self, event: pygame.event.Event) -> None: ...

    @abstractmethod
    def advance(self, seconds: float) -> None: ...

    @abstractmethod
    def paint(self, surface: pygame.Surface) -> None: ...

    @abstractmethod
    def status(self) -> str:
        """For the title bar, where a screen reader finds it."""

    @abstractmethod
    def close(self) -> None: ...
