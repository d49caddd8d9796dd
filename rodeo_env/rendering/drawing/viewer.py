"""An env's `rgb_array` frames and `human` window. Neither needs a solve."""

import math
import time
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pygame

from rodeo_env.core import Cell, Game
from rodeo_env.rendering.drawing.board import RIM
from rodeo_env.rendering.drawing.palette import PAPER
from rodeo_env.rendering.drawing.panel import FIELD, Panel, natural_size
from rodeo_env.rendering.drawing.scene import Scene, in_motion
from rodeo_env.rendering.drawing.text import label, put
from rodeo_env.rendering.drawing.window import Window, has_display

FRAME_RATE = 60
NUMBER_ROOM = 22  # pixels for a row's or a column's number


class _Backdrop(NamedTuple):
    """A panel and the pixels of its ground, kept for as long as the game and the size stay the same."""

    game: Game
    size: tuple[int, int]
    panel: Panel
    ground: np.ndarray


class Viewer:
    """A painter of positions, as arrays or in a window.

    Args:
        free_bull: Whether the bull is a duel's free bull, which is shown as hunting.
        field: About how many pixels long the corral is in an array.
    """

    def __init__(self, free_bull: bool, field: int = FIELD) -> None:
        self._free_bull = free_bull
        self._field = field
        self._backdrop: _Backdrop | None = None
        self._window: Window | None = None
        self._last_shown: tuple[Game, Scene] | None = None

    def frame(self, game: Game, bull: Cell, robot: Cell, rounds: int) -> np.ndarray:
        """Return a position as an RGB array of shape (height, width, 3)."""
        size = natural_size(game, self._field)
        scene = Scene.at(game, bull, robot, rounds, self._free_bull)
        return self._draw(game, size, scene)

    def numbered_frame(self, game: Game) -> np.ndarray:
        """Return a frame of the start, with the columns' numbers below the board and the rows' beside it."""
        frame = self.frame(game, game.corral.bull, game.corral.robot, 0)
        pixels = np.pad(frame, ((0, NUMBER_ROOM), (NUMBER_ROOM, 0), (0, 0)), "edge")
        surface = _as_surface(pixels)
        assert self._backdrop
        board = self._backdrop.panel.board
        n_rows, n_columns = game.corral.shape
        stride = math.ceil(NUMBER_ROOM / board.camera.cell)
        beside_board = board.field.left - RIM + NUMBER_ROOM / 2 - 2
        below_board = board.field.bottom + RIM + NUMBER_ROOM / 2
        for row in range(0, n_rows, stride):
            _, y = board.camera.centre((row, 0))
            put(surface, label(str(row), 13, PAPER), center=(beside_board, y))
        for column in range(0, n_columns, stride):
            x, _ = board.camera.centre((0, column))
            put(surface, label(str(column), 13, PAPER), center=(x + NUMBER_ROOM, below_board))
        return pixels

    def show(self, game: Game, bull: Cell, robot: Cell, rounds: int, seconds: float) -> None:
        """Show a position for `seconds`, animated if it is one move on from the position last shown.

        The first call opens the window. Once the window is closed, this does nothing.
        """
        if self._window is None:
            if not has_display():
                gym.logger.warn("there is no display, so nothing will be seen; use render_mode='rgb_array'")
            self._window = Window("Rodeo", natural_size(game))
        window = self._window
        after = Scene.at(game, bull, robot, rounds, self._free_bull)
        before = after
        if self._last_shown and self._last_shown[0] == game:
            before = self._last_shown[1]
        robot_distance = np.abs(np.subtract(before.robot, robot)).max()
        is_one_move = rounds - before.rounds in (0, 1) and robot_distance <= 1
        self._last_shown = (game, after)

        clock = pygame.time.Clock()
        start_time = time.monotonic()
        progress = 0.0
        while progress < 1:
            window.events()
            if window.closed:
                return
            progress = (time.monotonic() - start_time) / seconds
            surface = window.surface
            scene = in_motion(game, before, after, progress) if is_one_move else after
            pixels = self._draw(game, surface.size, scene)
            surface.blit(_as_surface(pixels))
            window.flip()
            clock.tick(FRAME_RATE)

    def close(self) -> None:
        """Close the window, if one was opened."""
        if self._window is not None:
            self._window.close()

    def _draw(self, game: Game, size: tuple[int, int], scene: Scene) -> np.ndarray:
        backdrop = self._backdrop
        if backdrop is None or (backdrop.game, backdrop.size) != (game, size):
            backdrop = _paint_backdrop(game, size)
            self._backdrop = backdrop
        pixels = backdrop.ground.copy()
        if self._window is None:
            backdrop.panel.board.forget_close_up()  # a frame depends on its position alone
        backdrop.panel.paint_play(_as_surface(pixels), scene)
        return pixels


def _paint_backdrop(game: Game, size: tuple[int, int]) -> _Backdrop:
    width, height = size
    panel = Panel(game, pygame.Rect((0, 0), size))
    ground = np.empty((height, width, 3), np.uint8)
    panel.paint_ground(_as_surface(ground))
    return _Backdrop(game, size, panel, ground)


def _as_surface(pixels: np.ndarray) -> pygame.Surface:
    """Return a surface that shares an array's memory, which saves converting each frame."""
    return pygame.image.frombuffer(pixels.data, pixels.shape[1::-1], "RGB")  # the size is (width, height)
