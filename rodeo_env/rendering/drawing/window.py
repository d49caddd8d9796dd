"""Windows that can be open side by side. pygame has one event queue for all of them, so events are sorted here."""

import os
import sys
from typing import ClassVar
from weakref import WeakSet

import pygame

from rodeo_env.rendering.drawing import sprites
from rodeo_env.rendering.drawing.installation import require_pygame

SMALLEST_SIZE = (320, 320)
DESKTOP_TRIM = (32, 96)  # room for the window's frame and title bar, and for a task bar
OFF_SCREEN_DRIVERS = ("offscreen", "dummy")


class Window:
    """A resizable window that opens no larger than the screen, and reopens if another library quits pygame.

    Args:
        title: For the title bar.
        size: The width and height that would suit it.

    Raises:
        InputError: Plain pygame has been installed over pygame-ce.
    """

    _open: ClassVar["WeakSet[Window]"] = WeakSet()
    _lost: ClassVar[list["pygame.Window"]] = []

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        require_pygame("Window", "a window needs pygame-ce, and plain pygame has been installed over it")
        self._title = title
        self._size = size
        self._inbox: list[pygame.event.Event] = []
        self.closed = False
        self._appear()

    @property
    def surface(self) -> pygame.Surface:
        """Return the surface to paint the next frame on."""
        return self._window.get_surface()

    def flip(self) -> None:
        """Show what has been painted on the surface."""
        self._window.flip()

    def retitle(self, title: str) -> None:
        """Set the text of the title bar."""
        if title != self._title:
            self._window.title = title
            self._title = title

    def events(self) -> list[pygame.event.Event]:
        """Return this window's key presses and clicks since the last call.

        This also hands the other windows their events, and closes any that got Esc or a click on its close button.
        It reopens this window if pygame has been quit. A request to quit the program closes every window.
        """
        Window._forget_lost()
        if self.closed:
            return []
        if self not in Window._open:
            self._appear()
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                for window in list(Window._open):
                    window.close()
            else:
                Window._deliver(event)
        events = self._inbox
        self._inbox = []
        return events

    def close(self) -> None:
        """Close the window for good."""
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
        desktop_width, desktop_height = pygame.display.get_desktop_sizes()[0]
        max_width = max(desktop_width - DESKTOP_TRIM[0], SMALLEST_SIZE[0])
        max_height = max(desktop_height - DESKTOP_TRIM[1], SMALLEST_SIZE[1])
        width = min(self._size[0], max_width)
        height = min(self._size[1], max_height)
        self._window = pygame.Window(self._title, (width, height), resizable=True)
        self._window.minimum_size = min(SMALLEST_SIZE[0], width), min(SMALLEST_SIZE[1], height)
        self._window.set_icon(sprites.bull(64, False))
        Window._open.add(self)
        pygame.register_quit(Window._destroy_all)

    @staticmethod
    def _destroy_all() -> None:
        """Destroy every open window, since `pygame.quit` would free them and leave their handles dangling."""
        while Window._open:
            Window._open.pop()._window.destroy()

    @staticmethod
    def _forget_lost() -> None:
        """Stop counting as open the windows that `pygame.display.quit` has taken.

        Unlike `pygame.quit`, it gives no notice. A window that it took has no title, or a newer window's.
        """
        if not pygame.display.get_init():
            Window._destroy_all()
        lost_windows = [window for window in Window._open if window._window.title != window._title]
        for window in lost_windows:
            Window._open.remove(window)
            Window._lost.append(window._window)  # kept, since collecting it could destroy that newer window

    @staticmethod
    def _deliver(event: pygame.event.Event) -> None:
        """Hand an event to the open window that it belongs to, if any."""
        for window in Window._open:
            if window._window is getattr(event, "window", None):
                window._receive(event)
                return

    def _receive(self, event: pygame.event.Event) -> None:
        if event.type == pygame.WINDOWCLOSE or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
            self.close()
        elif event.type in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN):
            self._inbox.append(event)


def has_display() -> bool:
    """Return whether a window can be opened. Finding out may start pygame's display.

    With no display SDL silently draws off screen, which counts only if the user asked for it.
    """
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        return False  # asking SDL would only make its Wayland probe complain on standard error
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return (
        pygame.display.get_driver() not in OFF_SCREEN_DRIVERS or os.environ.get("SDL_VIDEODRIVER") in OFF_SCREEN_DRIVERS
    )
