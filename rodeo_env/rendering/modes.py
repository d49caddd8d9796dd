"""The envs' render modes. Only the two that draw a picture load pygame."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym

from rodeo_env.core import BULL, FLOOR, ROBOT, Cell, Game
from rodeo_env.utils import one_of

if TYPE_CHECKING:
    from rodeo_env.rendering.drawing import Viewer

METADATA: dict[str, Any] = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 4}
CRUSH = "*"


class Renderer:
    """The implementation of an env's `render` and `close`, for one render mode."""

    def __init__(self, mode: str | None, free_bull: bool = False) -> None:
        self._mode = None if mode is None else one_of("render_mode", mode, METADATA["render_modes"])
        self._free_bull = free_bull
        self._viewer: Viewer | None = None

    def render(self, game: Game, bull: Cell, robot: Cell, rounds: int) -> Any:
        """Render a position: return text or an RGB array, or show it in the window and return None.

        With no render mode, this warns and returns None.
        """
        if self._mode is None:
            gym.logger.warn("render() needs a render_mode, as in gym.make(..., render_mode='rgb_array')")
            return None
        if self._mode == "ansi":
            return as_text(game, bull, robot)
        if self._viewer is None:
            from rodeo_env.rendering.drawing import Viewer

            self._viewer = Viewer(self._free_bull)
        if self._mode == "rgb_array":
            return self._viewer.frame(game, bull, robot, rounds)
        return self._viewer.show(game, bull, robot, rounds, 1 / METADATA["render_fps"])

    def close(self) -> None:
        """Close the window, if there is one. A later `render` opens another."""
        if self._viewer is not None:
            self._viewer.close()
            self._viewer = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A window cannot be copied; the copy opens its own when it first needs one.
        return Renderer, (self._mode, self._free_bull)


def as_text(game: Game, bull: Cell, robot: Cell) -> str:
    """Return a position in a corral file's symbols, with `*` for a crush."""
    rows = [list(row.replace(BULL, FLOOR).replace(ROBOT, FLOOR)) for row in game.corral.rows]
    rows[bull[0]][bull[1]] = BULL
    rows[robot[0]][robot[1]] = CRUSH if bull == robot else ROBOT
    return "".join("".join(row) + "\n" for row in rows)
