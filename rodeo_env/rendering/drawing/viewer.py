"""An env's `rgb_array` frames and `human` window. Neither needs a solve."""

import math
import time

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
NUMBERS = 22  # pixels of room for one


class Viewer:
    def __init__(self, free_bull: bool, field: int = FIELD) -> None:
        self._free_bull, self._field = free_bull, field
        self._prepared: tuple[Game, tuple[int, int], Panel, np.ndarray] | None = None
        self._window: Window | None = None
        self._shown: tuple[Game, Scene] | None = None

    def frame(self, game: Game, bull: Cell, robot: Cell, rounds: int) -> np.ndarray:
        return self._draw(game, natural_size(game, self._field), Scene.at(game, bull, robot, rounds, self._free_bull))

    def numbered_frame(self, game: Game) -> np.ndarray:
        """The start, with the columns' numbers below the board and the rows' beside it."""
        frame = self.frame(game, game.corral.bull, game.corral.robot, 0)
        pixels = np.pad(frame, ((0, NUMBERS), (NUMBERS, 0), (0, 0)), "edge")
        assert self._prepared
        board, surface = self._prepared[2].board, _as_surface(pixels)
        for axis, count in enumerate(game.corral.shape):
            for number in range(0, count, math.ceil(NUMBERS / board.camera.cell)):
                x, y = board.camera.centre((number, number))
                place = (
                    (x + NUMBERS, board.field.bottom + RIM + NUMBERS / 2)
                    if axis
                    else (board.field.left - RIM + NUMBERS / 2 - 2, y)
                )
                put(surface, label(str(number), 13, PAPER), center=place)
        return pixels

    def show(self, game: Game, bull: Cell, robot: Cell, rounds: int, seconds: float) -> None:
        """Animate the move from the position last shown. Once the window is closed, this does nothing."""
        if self._window is None:
            if not has_display():
                gym.logger.warn("there is no display, so nothing will be seen; use render_mode='rgb_array'")
            self._window = Window("Rodeo", natural_size(game))
        window, after = self._window, Scene.at(game, bull, robot, rounds, self._free_bull)
        before = self._shown[1] if self._shown and self._shown[0] == game else after
        follows = rounds - before.rounds in (0, 1) and np.abs(np.subtract(before.robot, robot)).max() <= 1
        self._shown = game, after
        clock, begun, progress = pygame.time.Clock(), time.monotonic(), 0.0
        while progress < 1:
            window.events()
            if window.closed:
                return
            progress = (time.monotonic() - begun) / seconds
            surface = window.surface
            scene = in_motion(game, before, after, progress) if follows else after
            surface.blit(_as_surface(self._draw(game, surface.size, scene)))
            window.flip()
            clock.tick(FRAME_RATE)

    def close(self) -> None:
        if self._window is not None:
            self._window.close()

    def _draw(self, game: Game, size: tuple[int, int], scene: Scene) -> np.ndarray:
        if self._prepared is None or self._prepared[:2] != (game, size):
            panel, ground = Panel(game, pygame.Rect((0, 0), size)), np.empty((*size[::-1], 3), np.uint8)
            panel.paint_ground(_as_surface(ground))
            self._prepared = game, size, panel, ground
        _, _, panel, ground = self._prepared
        pixels = ground.copy()
        if self._window is None:
            panel.board.forget_close_up()  # a frame depends on its position alone
        panel.paint_play(_as_surface(pixels), scene)
        return pixels


def _as_surface(pixels: np.ndarray) -> pygame.Surface:
    """Drawing straight into the array saves converting each frame."""
    return pygame.image.frombuffer(pixels.data, pixels.shape[1::-1], "RGB")
