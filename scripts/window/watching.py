"""`rodeo watch`'s window: one agent, or two on the same random numbers."""

import math
import time
from collections.abc import Sequence

import numpy as np
import pygame

from rodeo_env import rules as r
from rodeo_env.core import Cell, Game
from rodeo_env.evaluation import Player
from rodeo_env.rendering.drawing import Overlay, in_motion, overlays
from rodeo_env.solver import Progress, Solution, cached_solution
from rodeo_scripts.window.background import Background
from rodeo_scripts.window.hud import Key, paint_footer
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.players import Players, episode_limit
from rodeo_scripts.window.screen import LEFT_CAPTION, Screen, Stage, rounds_left

SLOWEST, FASTEST = 0.25, 64.0
REST_SECONDS = 2.0  # between episodes
ARROW_SECONDS = 0.02  # of each frame, so that a slow agent's arrows fill in and never stall the window
MOST_ARROWS = 101 * 101
HEAT, ARROWS, CHANCES = pygame.K_h, pygame.K_a, pygame.K_b
LEGENDS = {
    HEAT: "T* by the robot's cell{}",
    ARROWS: "the agent's moves",
    CHANCES: "the bull's next move",
}


class Watching(Screen):
    def __init__(self, game: Game, players: Players, seed: int, speed: float, episodes: int | None) -> None:
        self.game, self.players, self.speed, self.episodes = game, players, speed, episodes
        self.stage = Stage(game, players.titles)
        self.paused, self.shown, self.episode, self._seed = False, set[int](), 0, seed
        self._limit, self._heat_scale = math.inf, ", lighter is fewer"
        self.solving = Background(self._solve)
        self._arrows: dict[tuple[int, Cell], dict[Cell, tuple[int, int]]] = {}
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
        elif key in LEGENDS:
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
        self.stage.paint_ground(surface, paint_footer(surface, self._message(), self._keys()))
        solution = self.solving.result
        for seat, (panel, match) in enumerate(zip(self.stage.panels, self.matches, strict=True)):
            moving = self.progress < 1 and match.rounds == self.rounds
            scene = in_motion(
                self.game,
                match.scene(self.rounds - 1),
                match.scene(self.rounds),
                self.progress if moving else 1,
            )
            at = match.rounds - moving
            left = rounds_left(match.value(solution, at)) if solution else self.solving.excuse
            layers = self._overlays(seat, at, solution) if moving or match.outcome == r.PLAYING else []
            panel.paint_play(surface, scene, (LEFT_CAPTION, left), layers)

    def status(self) -> str:
        return f"episode {self.episode}, round {self.rounds}{', paused' * self.paused}{', over' * self._is_over}"

    def close(self) -> None:
        self.solving.close()

    @property
    def _is_over(self) -> bool:
        return self.rounds >= self._limit or all(match.outcome != r.PLAYING for match in self.matches)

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
        self._planned: dict[int, int] = {}
        self.episode += 1
        self.rounds, self.progress, self._rested = 0, 1.0, 0.0

    def _agents(self) -> Sequence[Player] | None:
        return self.players.ready(self.solving.result)

    def _next_move(self, seat: int, agent: Player) -> int:
        """Asked once a round, so that the chances shown are those of the move that a random agent makes."""
        if seat not in self._planned:
            self._planned[seat] = self.matches[seat].ask(agent)
        return self._planned[seat]

    def _next_round(self) -> None:
        agents = self._agents()
        if agents is None or self._is_over:
            return
        for seat, (match, agent) in enumerate(zip(self.matches, agents, strict=True)):
            if match.outcome == r.PLAYING:
                match.play(self._next_move(seat, agent))
        self._planned = {}
        self.rounds, self.progress = self.rounds + 1, 0.0

    def _overlays(self, seat: int, at: int, solution: Solution | None) -> list[Overlay]:
        match, agents = self.matches[seat], self._agents()
        bull, layers = match.cells(at)[0], []
        if HEAT in self.shown and solution:
            grid = solution.value_grid(bull=bull)
            layers.append(overlays.heat_map(grid, ARROWS in self.shown))
            if len(self.matches) == 1 and len(finite := grid[np.isfinite(grid)]):
                self._heat_scale = f", light {finite.min():.0f} to dark {finite.max():.0f}"
        if ARROWS in self.shown and agents:
            layers.append(overlays.arrows(self._policy_arrows(seat, agents[seat], bull), bool(layers)))
        if CHANCES in self.shown and agents:
            action = match.actions[at] if at < match.rounds else self._next_move(seat, agents[seat])
            robot = self.game.cell(r.robot_step(self.game.rules, *match.positions[at], action))
            layers += [
                overlays.bull_chances(self.game.bull_replies(bull, robot)),
                overlays.destination(robot),
            ]
        return layers

    def _policy_arrows(self, seat: int, agent: Player, bull: Cell) -> dict[Cell, tuple[int, int]]:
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
                return {}
            moved = game.robot_steps(bulls, some)[np.arange(len(some)), probabilities.argmax(1)]
            moved = np.where(probabilities.max(axis=1) > 0.5, moved, some)  # no arrow where no move is likely
            offsets = game.coordinates[moved] - game.coordinates[some]
            steps.update(zip(map(game.cell, some), map(tuple, offsets.tolist()), strict=True))
        return steps

    def _message(self) -> str:
        if self._agents() is None:
            return "Solving the game…"
        if self._is_over and self.progress >= 1:
            return f"Episode {self.episode}: " + " · ".join(match.ending or "out of time" for match in self.matches)
        if self.shown:
            return " · ".join(words.format(self._heat_scale) for key, words in LEGENDS.items() if key in self.shown)
        return f"Episode {self.episode}: the robot lures the bull into the pen by being chased."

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
