"""A window of one's own. pygame has one event queue for all of them, so events are sorted here."""

import os
import sys
from typing import ClassVar
from weakref import WeakValueDictionary

import pygame

SMALLEST = (320, 320)
OFF_SCREEN = ("offscreen", "dummy")


class Window:
    _open: ClassVar["WeakValueDictionary[int, Window]"] = WeakValueDictionary()

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        pygame.display.init()
        if pygame.display.get_driver() == "x11":
            # Or SDL would close and reopen the window to go through OpenGL, which only slows a plain copy.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        self._window = pygame.Window(title, size, resizable=True)
        self._window.minimum_size = min(SMALLEST[0], size[0]), min(SMALLEST[1], size[1])
        self._id = self._window.id
        self._inbox: list[pygame.Event] = []
        self.closed = False
        Window._open[self._id] = self

    @property
    def surface(self) -> pygame.Surface:
        return self._window.get_surface()

    def flip(self) -> None:
        self._window.flip()

    def retitle(self, title: str) -> None:
        if title != self._window.title:
            self._window.title = title

    def events(self) -> list[pygame.Event]:
        """This window's keys and clicks since the last call. Esc or its close button closes a window."""
        if not pygame.display.get_init():
            self.closed = True  # someone else quit pygame, and took every window along
            return []
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                for window in list(Window._open.values()):
                    window.close()
            elif owner := next((w for w in Window._open.values() if w._window is getattr(event, "window", None)), None):
                owner._receive(event)
        events, self._inbox = self._inbox, []
        return events

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            del Window._open[self._id]
            if pygame.display.get_init():
                self._window.destroy()
                pygame.event.pump()

    def _receive(self, event: pygame.Event) -> None:
        if event.type == pygame.WINDOWCLOSE or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
            self.close()
        elif event.type in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN):
            self._inbox.append(event)


def has_display() -> bool:
    """With no display SDL silently draws off screen, which counts only if the user asked for it."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        return False  # asking SDL would only make its Wayland probe complain on standard error
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in OFF_SCREEN or os.environ.get("SDL_VIDEODRIVER") in OFF_SCREEN
