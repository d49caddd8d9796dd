"""A window of one's own. pygame has one event queue for all of them, so events are sorted here."""

import os
import sys
from typing import ClassVar
from weakref import WeakSet

import pygame

from rodeo_env.rendering.drawing import sprites
from rodeo_env.utils import InputError

SMALLEST = (320, 320)
DESKTOP_TRIM = (32, 96)  # room for the window's frame and title bar, and for a task bar
OFF_SCREEN = ("offscreen", "dummy")


class Window:
    """It opens no larger than the screen, and opens again if another library quits pygame under it.

    Args:
        title: For the title bar.
        size: The width and height that would suit it.

    Raises:
        InputError: Plain pygame has been installed over pygame-ce.
    """

    _open: ClassVar["WeakSet[Window]"] = WeakSet()
    _lost: ClassVar[list["pygame.Window"]] = []

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        if not hasattr(pygame, "Window"):
            raise InputError(
                "a window needs pygame-ce, and plain pygame has been installed over it; run "
                "`pip uninstall -y pygame pygame-ce` and then `pip install pygame-ce`, which serves both"
            )
        self._title, self._size = title, size
        self._inbox: list[pygame.event.Event] = []
        self.closed = False
        self._appear()

    @property
    def surface(self) -> pygame.Surface:
        return self._window.get_surface()

    def flip(self) -> None:
        self._window.flip()

    def retitle(self, title: str) -> None:
        if title != self._title:
            self._window.title = self._title = title

    def events(self) -> list[pygame.event.Event]:
        """This window's keys and clicks since the last call. Esc or its close button closes a window."""
        Window._forget_lost()
        if self.closed:
            return []
        if self not in Window._open:
            self._appear()
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                for window in list(Window._open):
                    window.close()
            elif owner := next((w for w in Window._open if w._window is getattr(event, "window", None)), None):
                owner._receive(event)
        events, self._inbox = self._inbox, []
        return events

    def close(self) -> None:
        Window._forget_lost()
        self.closed = True
        if self in Window._open:
            Window._open.remove(self)
            self._window.destroy()
            pygame.event.pump()

    def _appear(self) -> None:
        Window._forget_lost()
        pygame.display.init()
        if pygame.display.get_driver() == "x11":
            # Or SDL would close and reopen the window to go through OpenGL, which only slows a plain copy.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        width, height = (
            min(wanted, max(desktop - trim, least))
            for wanted, desktop, trim, least in zip(
                self._size, pygame.display.get_desktop_sizes()[0], DESKTOP_TRIM, SMALLEST, strict=True
            )
        )
        self._window = pygame.Window(self._title, (width, height), resizable=True)
        self._window.minimum_size = min(SMALLEST[0], width), min(SMALLEST[1], height)
        self._window.set_icon(sprites.bull(64, False))
        Window._open.add(self)
        pygame.register_quit(Window._let_go)

    @staticmethod
    def _let_go() -> None:
        """`pygame.quit` frees every window, and leaves its handle dangling unless that is destroyed first."""
        while Window._open:
            Window._open.pop()._window.destroy()

    @staticmethod
    def _forget_lost() -> None:
        """`pygame.display.quit` alone gives no notice. A window that it took has no title, or a newer window's."""
        if not pygame.display.get_init():
            Window._let_go()
        for window in [each for each in Window._open if each._window.title != each._title]:
            Window._open.remove(window)
            Window._lost.append(window._window)  # kept, since collecting it could destroy that newer window

    def _receive(self, event: pygame.event.Event) -> None:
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
