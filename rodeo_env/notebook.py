"""Pictures for a notebook: a game, and an episode as it was played. They need no display."""

import io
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
from rodeo_env.utils import InputError, html_image, write_atomically

FIELD = 330  # pixels
MOVE = 150  # milliseconds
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
        """How many rounds were played."""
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
        write_atomically(Path(path), self._gif())

    def __repr__(self) -> str:
        return f"Replay({self.game.corral.name!r}, rounds={self.rounds}, ending={self.ending!r})"

    def _repr_html_(self) -> str:
        return _captioned(self._gif(), "gif", f"{self.ending.capitalize()} in round {self.rounds}.")

    def _gif(self) -> bytes:
        moments = [(*self.positions[0], 0)]
        for done, (bull, robot) in enumerate(self.positions[1:], 1):
            moments += [(moments[-1][0], robot, done), (bull, robot, done)]  # the robot moves first
        moments = [*moments[: -1 : -(-len(moments) // MOST_FRAMES)], moments[-1]]  # a long episode skips rounds
        durations = [FIRST_PAUSE, *[MOVE] * (len(moments) - 2), LAST_PAUSE][-len(moments) :]
        return as_gif(moments, lambda chosen: _frames(self.game, chosen), durations)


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
    [episode], _ = play_episodes(env, agent, 1, seed, start, limit, CallOptions(deterministic, batched, reset))
    game = episode.game
    after = [(game.cell(step.reply), game.cell(step.moved)) for step in episode.steps]
    return Replay(game, (game.decode(episode.start), *after), ENDINGS[episode.outcome])


def picture_of(shown: Corral | Game) -> bytes | str:
    return corral_png(shown) if isinstance(shown, Corral) else game_html(shown)


def corral_png(corral: Corral, **rules: Any) -> bytes:
    """With its rows and columns numbered."""
    buffer, frame = io.BytesIO(), Viewer(False, FIELD).numbered_frame(Game(corral, **rules))
    Image.fromarray(frame).save(buffer, "PNG")
    return buffer.getvalue()


def game_html(game: Game) -> str:
    words = f"{game.describe()} has {game.n_states:,} states and {game.n_actions} actions."
    return _captioned(corral_png(game.corral, **game.options), "png", words)


def _captioned(picture: bytes, kind: str, words: str) -> str:
    # Jupyter would set what stands between two dollar signs as mathematics, but for these classes.
    return f'{html_image(picture, words, kind)}<p class="tex2jax_ignore mathjax_ignore">{escape(words)}</p>'


def _frames(game: Game, moments: Sequence[tuple[Cell, Cell, int]]) -> Iterator[Image.Image]:
    viewer = Viewer(free_bull=False, field=FIELD)
    return (Image.fromarray(viewer.frame(game, *moment)) for moment in moments)
