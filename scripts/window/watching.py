"""`rodeo watch`'s window: one agent, or two on the same random numbers."""

import math
import time
from collections.abc import Sequence

import numpy as np
import pygame

from rodeo_env import rules as r
from rodeo_env.core import Cell, Game
from rodeo_env.envs import Round
from rodeo_env.rendering.drawing import Overlay, overlays
from rodeo_env.solver import Progress, Solution, cached_solution
from rodeo_scripts.window.background import Background
from rodeo_scripts.window.commentary import comment, verdict
from rodeo_scripts.window.hud import Key, paint_footer
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.players import AnyPlayer, Players, episode_limit
from rodeo_scripts.window.screen import Screen, Stage

SLOWEST, FASTEST = 0.25, 64.0
REST_SECONDS = 2.0  # between episodes
ARROW_SECONDS = 0.02  # of each frame, so that a slow agent's arrows fill in and never stall the window
MOST_ARROWS = 101 * 101
HEAT, ARROWS, CHANCES = pygame.K_h, pygame.K_a, pygame.K_b


class Watching(Screen):
    def __init__(self, game: Game, players: Players, seed: int, speed: float, episodes: int | None) -> None:
        self.game, self.players, self.speed, self.episodes = game, players, speed, episodes
        self.stage = Stage(game, players.titles)
        self.paused, self.shown, self.episode, self._seed = False, set[int](), 0, seed
        self._limit, self._heat_scale, self._remembers = math.inf, "lighter is fewer", False
        self.solving = Background(self._solve)
        self._arrows: dict[tuple[int, Cell], dict[Cell, tuple[int, int] | None]] = {}  # None where it has no move
        self._next_episode()

    def handle(self, event: pygame.event.Event) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        if key == pygame.K_SPACE:
            self.paused = not self.paused
        elif key in (pygame.K_RIGHT, pygame.K_PERIOD):
            self.paused = True
            self._next_round()
        elif key in (pygame.K_UP, pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS):
            self.speed = min(FASTEST, self.speed * 2)
        elif key in (pygame.K_DOWN, pygame.K_MINUS, pygame.K_KP_MINUS):
            self.speed = max(SLOWEST, self.speed / 2)
        elif key == pygame.K_n:
            self._next_episode()
        elif key in (HEAT, ARROWS, CHANCES):
            self.shown ^= {key}

    def advance(self, seconds: float) -> None:
        if self.solving.too_large and self.players.needs_solution:
            raise self.solving.too_large
        self.progress = min(1.0, self.progress + seconds * self.speed)
        if self.paused or self.progress < 1:
            return
        if not self._is_over:
            self._next_round()
            return
        self._rested += seconds * max(1.0, self.speed / 4)
        if self._rested > REST_SECONDS:
            self._next_episode()

    def paint(self, surface: pygame.Surface) -> None:
        self.stage.paint_ground(surface, paint_footer(surface, self.message(), self._keys()))
        solution = self.solving.result
        for seat, (panel, match) in enumerate(zip(self.stage.panels, self.matches, strict=True)):
            moment = max(0.0, min(self.rounds - 1 + self.progress, match.rounds))
            readings, marks, marked = comment(match, moment, solution, self.solving.excuse)
            is_playing = moment < match.rounds or match.outcome == r.PLAYING
            layers = self._overlays(seat, int(moment), solution, marked) if is_playing else []
            panel.paint_play(surface, match.scene(moment), readings, layers + marks)

    def status(self) -> str:
        words = f"episode {self.episode}, round {self.rounds}"
        if self.paused:
            words += ", paused"
        return f"{words}, over" if self._is_over else words

    def close(self) -> None:
        self.solving.close()

    def message(self) -> str:
        solution = self.solving.result
        if self._agents() is None:
            return "Solving the game…"
        if self._is_over and self.progress >= 1:
            return f"Episode {self.episode}: " + " · ".join(match.ending or "out of time" for match in self.matches)
        if self.shown:
            return " ".join(words for key, words in self._legends().items() if key in self.shown)
        if solution and self.paused and self.rounds:
            return " · ".join((match.ending or verdict(match, solution)) for match in self.matches)
        marks = " A red cross marks a mistake, with the rounds that it cost." if solution else ""
        return f"Episode {self.episode}: the robot tries to lure the bull into the pen.{marks}"

    @property
    def _is_over(self) -> bool:
        return self.rounds >= self._limit or not any(match.goes_on for match in self.matches)

    def _solve(self, progress: Progress) -> Solution:
        try:
            return cached_solution(self.game, progress)
        finally:
            self._limit = episode_limit(self.game, progress)

    def _next_episode(self) -> None:
        if self.episode == self.episodes:
            self.finished = True
            return
        self.matches = [Match(self.game, self._seed + self.episode) for _ in self.players.titles]
        self._planned: dict[int, Round | None] = {}
        self.episode += 1
        self.rounds, self.progress, self._rested = 0, 1.0, 0.0

    def _agents(self) -> Sequence[AnyPlayer] | None:
        return self.players.ready(self.solving.result)

    def _coming(self, seat: int, agent: AnyPlayer) -> Round | None:
        """It is played ahead of its showing, so that the chances shown are those of the move that is made."""
        if seat not in self._planned:
            if not self.matches[seat].rounds:
                agent.begin(self._seed + self.episode - 1)
            self._planned[seat] = agent.next_round()
        return self._planned[seat]

    def _next_round(self) -> None:
        agents = self._agents()
        if agents is None or self._is_over:
            return
        for seat, (match, agent) in enumerate(zip(self.matches, agents, strict=True)):
            if match.goes_on:
                match.follow(self._coming(seat, agent))
        self._planned = {}
        self.rounds, self.progress = self.rounds + 1, 0.0

    def _overlays(self, seat: int, at: int, solution: Solution | None, marked: list[Cell]) -> list[Overlay]:
        match, agents = self.matches[seat], self._agents()
        bull, layers, chances, taken = match.cells(at)[0], [], [], set(marked)
        if CHANCES in self.shown and agents and (at < match.rounds or self._coming(seat, agents[seat])):
            robot = match.cells(at + 1)[1] if at < match.rounds else self.game.cell(self._planned[seat].moved)  # type: ignore[union-attr]
            replies = self.game.bull_replies(bull, robot)
            chances = [overlays.bull_chances(replies), overlays.destination(robot)]
            taken.update(replies)
        if HEAT in self.shown and solution:
            grid = solution.value_grid(bull=bull)
            layers.append(overlays.heat_map(grid, ARROWS in self.shown, taken))
            if len(self.matches) == 1 and len(finite := grid[np.isfinite(grid)]):
                self._heat_scale = f"light {finite.min():.0f} to dark {finite.max():.0f}"
        if ARROWS in self.shown and agents:
            layers.append(overlays.arrows(self._policy_arrows(seat, agents[seat], bull), bool(layers), taken))
        return layers + chances

    def _policy_arrows(self, seat: int, agent: AnyPlayer, bull: Cell) -> dict[Cell, tuple[int, int]]:
        game = self.game
        if len(self._arrows) > 64:
            self._arrows.clear()
        steps = self._arrows.setdefault((seat, bull), {})
        # Nearest the bull first, where the moves matter most.
        robots = np.argsort(np.abs(game.coordinates - bull).max(axis=1), kind="stable")[1:MOST_ARROWS]
        deadline = time.monotonic() + ARROW_SECONDS
        while len(steps) < len(robots) and time.monotonic() < deadline:
            some = robots[len(steps) : len(steps) + 16]
            bulls = np.full(len(some), game.cell_number(bull))
            probabilities = agent.preview(game.join(bulls, some), self.matches[seat].rounds)
            if probabilities is None:
                self._remembers = True
                return {}
            moved = game.robot_steps(bulls, some)[np.arange(len(some)), probabilities.argmax(1)]
            moved = np.where(probabilities.max(axis=1) > 0.5, moved, some)  # no arrow where no move is likely
            offsets = game.coordinates[moved] - game.coordinates[some]
            for robot, offset, row in zip(some, offsets.tolist(), probabilities, strict=True):
                steps[game.cell(robot)] = tuple(offset) if row.any() else None
        return {cell: step for cell, step in steps.items() if step is not None}

    def _legends(self) -> dict[int, str]:
        """What each overlay shows, or why it shows nothing."""
        heat = f"Colours: T* by the robot's cell, {self._heat_scale}."
        if self.solving.result is None:
            heat = (
                "No T*: this corral is too large to solve." if self.solving.too_large else "No T* yet: still solving."
            )
        return {
            HEAT: heat,
            ARROWS: "No arrows: it has memory, or samples." if self._remembers else "Arrows: the agent's moves.",
            CHANCES: "Percentages: the bull's next move.",
        }

    def _keys(self) -> list[Key]:
        return [
            Key("Space", "pause", self.paused),
            Key("→", "step"),
            Key("↑ ↓", f"{self.speed:g} rounds/s"),
            Key("N", "next episode"),
            Key("Esc", "quit"),
            Key("H", "T* heat map", HEAT in self.shown),
            Key("A", "policy arrows", ARROWS in self.shown),
            Key("B", "bull's chances", CHANCES in self.shown),
        ]
