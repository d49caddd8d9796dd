"""`rodeo watch --record`: episodes as a GIF. It needs no display."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import pygame
from PIL import Image

from rodeo_env.core import Game
from rodeo_env.rendering.drawing import FIRST_PAUSE, LAST_PAUSE, MOST_FRAMES, as_gif
from rodeo_env.solver import Solution
from rodeo_env.utils import write_atomically
from rodeo_scripts.window.commentary import comment
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.players import AnyPlayer
from rodeo_scripts.window.screen import Stage

FIELD = 400
FRAMES_PER_ROUND = 6  # a long recording has fewer, and then skips rounds
MOST_EPISODES = 100
SHORTEST_FRAME = 20  # milliseconds


def play_out(game: Game, agents: Sequence[AnyPlayer], seed: int, limit: int) -> list[Match]:
    matches = [Match(game, seed) for _ in agents]
    for match, agent in zip(matches, agents, strict=True):
        agent.begin(seed)
        while match.goes_on and match.rounds < limit:
            match.follow(agent.next_round())
    return matches


def record(path: Path, stage: Stage, episodes: list[list[Match]], solution: Solution | None, speed: float) -> None:
    lengths = [max(match.rounds for match in matches) for matches in episodes]
    per_round = min(FRAMES_PER_ROUND, MOST_FRAMES / sum(lengths))
    per_round = math.floor(per_round) if per_round >= 1 else per_round
    moments, durations = [], []
    for matches, length in zip(episodes, lengths, strict=True):
        count = math.ceil(length * per_round)
        times = [frame / per_round if per_round >= 1 else round(frame / per_round) for frame in range(count)]
        moments += [(matches, time) for time in (*times, length)]
        # A GIF counts time in hundredths of a second.
        each = max(SHORTEST_FRAME, round(100 / speed / max(per_round, 1)) * 10)
        durations += [FIRST_PAUSE, *[each] * (count - 1), LAST_PAUSE]

    size = stage.natural_size(FIELD)
    surface = pygame.Surface(size)

    def frames(chosen: Sequence[tuple[list[Match], float]]) -> Iterator[Image.Image]:
        for matches, time in chosen:
            _paint(surface, stage, matches, time, solution)
            yield Image.frombytes("RGB", size, pygame.image.tobytes(surface, "RGB"))

    write_atomically(path, as_gif(moments, frames, durations))


def _paint(surface: pygame.Surface, stage: Stage, matches: list[Match], time: float, solution: Solution | None) -> None:
    stage.paint_ground(surface, surface.get_height())
    for panel, match in zip(stage.panels, matches, strict=True):
        readings, marks, _ = comment(match, time, solution)
        panel.paint_play(surface, match.scene(time), readings, marks)
