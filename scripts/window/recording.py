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

FIELD = 400  # about how many pixels long the corral is
FRAMES_PER_ROUND = 6  # a long recording has fewer, and then skips rounds
MOST_EPISODES = 100
SHORTEST_FRAME = 20  # milliseconds

_Moment = tuple[list[Match], float]  # the matches that a frame shows side by side, and the rounds played


def play_out(game: Game, agents: Sequence[AnyPlayer], seed: int, limit: int) -> list[Match]:
    """Play one episode of at most `limit` rounds with each agent, all on the same random numbers."""
    matches = [Match(game, seed) for _ in agents]
    for match, agent in zip(matches, agents, strict=True):
        agent.begin(seed)
        while match.goes_on and match.rounds < limit:
            match.follow(agent.next_round())
    return matches


def record(path: Path, stage: Stage, episodes: list[list[Match]], solution: Solution | None, speed: float) -> None:
    """Write finished episodes to a GIF file.

    Args:
        path: The file to write.
        stage: The layout, with one panel for each agent.
        episodes: For each episode, every agent's match.
        solution: The exact solution. Without one, mistakes are not marked.
        speed: The rounds shown per second.
    """
    moments, durations = _plan_frames(episodes, speed)
    size = stage.natural_size(FIELD)
    surface = pygame.Surface(size)

    def draw_frames(selected: Sequence[_Moment]) -> Iterator[Image.Image]:
        for matches, time in selected:
            _paint(surface, stage, matches, time, solution)
            yield Image.frombytes("RGB", size, pygame.image.tobytes(surface, "RGB"))

    write_atomically(path, as_gif(moments, draw_frames, durations))


def _plan_frames(episodes: list[list[Match]], speed: float) -> tuple[list[_Moment], list[int]]:
    """Return the moment that each frame shows, and each frame's duration in milliseconds."""
    lengths = [max(match.rounds for match in matches) for matches in episodes]
    frames_per_round = min(FRAMES_PER_ROUND, MOST_FRAMES / sum(lengths))
    skips_rounds = frames_per_round < 1
    if not skips_rounds:
        frames_per_round = math.floor(frames_per_round)
    # A GIF counts time in hundredths of a second.
    hundredths = round(100 / speed / max(frames_per_round, 1))
    duration = max(SHORTEST_FRAME, hundredths * 10)

    moments: list[_Moment] = []
    durations = []
    for matches, length in zip(episodes, lengths, strict=True):
        n_frames = math.ceil(length * frames_per_round)
        for frame in range(n_frames):
            time = frame / frames_per_round
            moments.append((matches, round(time) if skips_rounds else time))
        moments.append((matches, length))
        durations += [FIRST_PAUSE] + [duration] * (n_frames - 1) + [LAST_PAUSE]
    return moments, durations


def _paint(surface: pygame.Surface, stage: Stage, matches: list[Match], time: float, solution: Solution | None) -> None:
    stage.paint_ground(surface, surface.get_height())
    for panel, match in zip(stage.panels, matches, strict=True):
        commentary = comment(match, time, solution)
        panel.paint_play(surface, match.scene(time), commentary.readouts, commentary.marks)
