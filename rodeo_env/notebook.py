"""Pictures for a notebook: a game, and an episode as it was played. They need no display."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from PIL import Image

from rodeo_env import rules as r
from rodeo_env.adapters import FROM_ENV, CallOptions, EnvLike, Limit, PolicyLike, Reset, Start, play_episodes
from rodeo_env.core import Cell, Corral, Game
from rodeo_env.rendering.drawing import FIRST_PAUSE, LAST_PAUSE, MOST_FRAMES, Viewer, as_gif
from rodeo_env.utils import InputError, html_image, user_path, write_atomically

FIELD_PIXELS = 330  # the size of the corral in a picture
MOVE_MILLISECONDS = 150  # how long a frame of a replay lasts
ENDINGS = {r.PENNED: "penned", r.CRUSHED: "crushed", r.PLAYING: "cut off"}


@dataclass(frozen=True, repr=False)
class Replay:
    """One episode, which a notebook shows as a moving picture.

    Attributes:
        game: The game that was played.
        positions: `(bull, robot)` at the start and after each round.
        ending: "penned", "crushed" or "cut off".
    """

    game: Game
    positions: tuple[tuple[Cell, Cell], ...]
    ending: str

    @property
    def rounds(self) -> int:
        """The number of rounds that were played."""
        return len(self.positions) - 1

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the episode as a GIF.

        Args:
            path: The .gif file to write.

        Raises:
            ValueError: Its name has another ending.
        """
        if Path(path).suffix.lower() != ".gif":
            raise InputError(f"an episode is saved as a GIF, so the name must end in .gif, not {Path(path).name!r}")
        write_atomically(user_path(path), self._gif())

    def __repr__(self) -> str:
        return f"Replay({self.game.corral.name!r}, rounds={self.rounds}, ending={self.ending!r})"

    def _repr_html_(self) -> str:
        return _captioned(self._gif(), "gif", f"{self.ending.capitalize()} in round {self.rounds}.")

    def _gif(self) -> bytes:
        # A frame is the bull's cell, the robot's cell and the round. The robot moves first, so a round has two.
        frames = [(*self.positions[0], 0)]
        for round_number, (bull, robot) in enumerate(self.positions[1:], 1):
            previous_bull, _ = self.positions[round_number - 1]
            frames.append((previous_bull, robot, round_number))
            frames.append((bull, robot, round_number))

        stride = math.ceil(len(frames) / MOST_FRAMES)  # a long episode skips rounds
        frames = [*frames[:-1:stride], frames[-1]]
        durations = [MOVE_MILLISECONDS] * len(frames)
        durations[0] = FIRST_PAUSE
        durations[-1] = LAST_PAUSE
        return as_gif(frames, lambda chosen: _draw_frames(self.game, chosen), durations)


def replay(
    env: EnvLike,
    agent: PolicyLike,
    seed: int = 0,
    *,
    start: Start = None,
    limit: Limit = FROM_ENV,
    deterministic: bool | None = None,
    batched: bool | None = None,
    reset: Reset = None,
) -> Replay:
    """Play one episode, to be shown in a notebook or saved as a GIF. It is played as `simulate` plays it.

    Args:
        env: A Rodeo env, with any wrappers, or a `Game`.
        agent: Anything that `simulate` takes.
        seed: As for `simulate`, which works out the env's own seed from it.
        start: As for `evaluate`.
        limit: A time limit in place of the env's.
        deterministic: As for `evaluate`.
        batched: As for `evaluate`.
        reset: As for `simulate`.

    Returns:
        The episode. As the last line of a notebook's cell, it plays.

    Raises:
        ValueError: An argument is wrong.
    """
    call_options = CallOptions(deterministic, batched, reset)
    [episode], _ = play_episodes(env, agent, 1, seed, start, limit, call_options)
    game = episode.game
    positions = [game.decode(episode.start)]
    for step in episode.steps:
        positions.append((game.cell(step.reply), game.cell(step.moved)))
    return Replay(game, tuple(positions), ENDINGS[episode.outcome])


def picture_of(subject: Corral | Game) -> bytes | str:
    """Return what a notebook shows: a PNG for a corral, and HTML for a game."""
    return corral_png(subject) if isinstance(subject, Corral) else game_html(subject)


def corral_png(corral: Corral, **rules: Any) -> bytes:
    """Draw a corral as a PNG, with its rows and columns numbered."""
    viewer = Viewer(free_bull=False, field=FIELD_PIXELS)
    frame = viewer.numbered_frame(Game(corral, **rules))
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "PNG")
    return buffer.getvalue()


def game_html(game: Game) -> str:
    """Return HTML that shows a game's corral, with its options and its size in a caption."""
    caption = f"{game.describe()} has {game.n_states:,} states and {game.n_actions} actions."
    picture = corral_png(game.corral, **game.options)
    return _captioned(picture, "png", caption)


def _captioned(picture: bytes, image_format: str, caption: str) -> str:
    """Return HTML for a picture with a caption below it."""
    image = html_image(picture, caption, image_format)
    # Jupyter would set what stands between two dollar signs as mathematics, but for these classes.
    return f'{image}<p class="tex2jax_ignore mathjax_ignore">{escape(caption)}</p>'


def _draw_frames(game: Game, frames: Sequence[tuple[Cell, Cell, int]]) -> Iterator[Image.Image]:
    viewer = Viewer(free_bull=False, field=FIELD_PIXELS)
    return (Image.fromarray(viewer.frame(game, *frame)) for frame in frames)
