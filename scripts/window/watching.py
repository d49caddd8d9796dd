"""`rodeo watch`'s window: one agent, or two on the same random numbers."""

import math
import time
from collections.abc import Sequence

import numpy as np
import pygame

from rodeo_env import rules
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

SLOWEST = 0.25  # rounds per second
FASTEST = 64.0
REST_SECONDS = 2.0  # between episodes
ARROW_SECONDS = 0.02  # of each frame, so that a slow agent's arrows fill in and never stall the window
MOST_ARROWS = 101 * 101
ARROW_BATCH = 16  # the states that an agent is asked about at a time

# Each overlay is known by the key that toggles it.
HEAT = pygame.K_h
ARROWS = pygame.K_a
CHANCES = pygame.K_b

_Step = tuple[int, int]  # in rows and columns


class Watching(Screen):
    """Agents' episodes, played side by side at `speed` rounds per second.

    It finishes after `episodes` episodes, or never if that is None. An agent's `seat` is the index of its panel.
    """

    def __init__(self, game: Game, players: Players, seed: int, speed: float, episodes: int | None) -> None:
        self.game = game
        self.players = players
        self.speed = speed
        self.episodes = episodes
        self.stage = Stage(game, players.titles)
        self.paused = False
        self.active_overlays: set[int] = set()
        self.episode = 0
        self._seed = seed
        self._limit = math.inf  # until the solve sets it
        self._heat_scale = "lighter is fewer"
        self._cannot_preview = False
        self.solving = Background(self._solve)
        # By seat and the bull's cell, and then by the robot's cell. A step is None where the agent has no move.
        self._arrows: dict[tuple[int, Cell], dict[Cell, _Step | None]] = {}
        self._next_episode()

    def handle(self, event: pygame.event.Event) -> None:
        """Pause, step, change the speed, skip to the next episode or toggle an overlay."""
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
            self.active_overlays ^= {key}

    def advance(self, seconds: float) -> None:
        """Advance the animation and then, unless paused, play the next round or, after a rest, the next episode.

        Raises:
            TooLargeError: The optimal agent is playing, and the game is too large to solve.
        """
        if self.solving.too_large and self.players.needs_solution:
            raise self.solving.too_large
        self.progress = min(1.0, self.progress + seconds * self.speed)
        if self.paused or self.progress < 1:
            return
        if not self._is_over:
            self._next_round()
            return
        self._seconds_rested += seconds * max(1.0, self.speed / 4)
        if self._seconds_rested > REST_SECONDS:
            self._next_episode()

    def paint(self, surface: pygame.Surface) -> None:
        """Paint each agent's panel with its overlays and mistakes, and the footer."""
        footer_top = paint_footer(surface, self.message(), self._keys())
        self.stage.paint_ground(surface, footer_top)
        solution = self.solving.result
        for seat, (panel, match) in enumerate(zip(self.stage.panels, self.matches, strict=True)):
            moment = max(0.0, min(self.rounds - 1 + self.progress, match.rounds))
            commentary = comment(match, moment, solution, self.solving.placeholder)
            layers = []
            if moment < match.rounds or match.outcome == rules.PLAYING:
                layers = self._overlays(seat, int(moment), solution, commentary.marked_cells)
            panel.paint_play(surface, match.scene(moment), commentary.readouts, layers + commentary.marks)

    def status(self) -> str:
        """Return the episode and the round, and whether play is paused or over."""
        words = f"episode {self.episode}, round {self.rounds}"
        if self.paused:
            words += ", paused"
        return f"{words}, over" if self._is_over else words

    def close(self) -> None:
        """Stop the solve."""
        self.solving.close()

    def message(self) -> str:
        """Return the footer's text: how the episode ended, the overlays' legends or the latest moves' costs."""
        solution = self.solving.result
        if self._agents() is None:
            return "Solving the game…"
        if self._is_over and self.progress >= 1:
            endings = [match.ending or "out of time" for match in self.matches]
            return f"Episode {self.episode}: " + " · ".join(endings)
        if self.active_overlays:
            return " ".join(words for key, words in self._legends().items() if key in self.active_overlays)
        if solution and self.paused and self.rounds:
            return " · ".join((match.ending or verdict(match, solution)) for match in self.matches)
        marks = " A red cross marks a mistake, with the rounds that it cost." if solution else ""
        return f"Episode {self.episode}: the robot tries to lure the bull into the pen.{marks}"

    @property
    def _is_over(self) -> bool:
        return self.rounds >= self._limit or not any(match.goes_on for match in self.matches)

    def _solve(self, progress: Progress) -> Solution:
        """Solve the game and set the limit on an episode's length, which is needed even if the solve fails."""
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
        self.rounds = 0
        self.progress = 1.0
        self._seconds_rested = 0.0

    def _agents(self) -> Sequence[AnyPlayer] | None:
        return self.players.ready(self.solving.result)

    def _upcoming_round(self, seat: int, agent: AnyPlayer) -> Round | None:
        """Return an agent's next round, or None if its env has cut the episode off.

        The round is played ahead of its showing, so that the chances shown are those of the move that is made.
        """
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
                match.follow(self._upcoming_round(seat, agent))
        self._planned = {}
        self.rounds += 1
        self.progress = 0.0

    def _overlays(self, seat: int, at: int, solution: Solution | None, marked_cells: list[Cell]) -> list[Overlay]:
        """Return the active overlays of one panel, from the bottom up, for the position after `at` rounds.

        This may play the agent's next round ahead, and updates the scale in the heat map's legend.
        """
        agents = self._agents()
        bull, _ = self.matches[seat].cells(at)
        taken = set(marked_cells)

        top_layers = []
        if CHANCES in self.active_overlays and agents:
            next_robot = self._next_robot_cell(seat, agents[seat], at)
            if next_robot is not None:
                replies = self.game.bull_replies(bull, next_robot)
                top_layers = [overlays.bull_chances(replies), overlays.destination(next_robot)]
                taken.update(replies)

        layers = []
        if HEAT in self.active_overlays and solution:
            grid = solution.value_grid(bull=bull)
            layers.append(overlays.heat_map(grid, ARROWS in self.active_overlays, taken))
            finite = grid[np.isfinite(grid)]
            if len(self.matches) == 1 and finite.size:
                self._heat_scale = f"light {finite.min():.0f} to dark {finite.max():.0f}"
        if ARROWS in self.active_overlays and agents:
            has_heat_map = bool(layers)
            steps = self._policy_arrows(seat, agents[seat], bull)
            layers.append(overlays.arrows(steps, has_heat_map, taken))
        return layers + top_layers

    def _next_robot_cell(self, seat: int, agent: AnyPlayer, at: int) -> Cell | None:
        """Return where the robot moves from the position after `at` rounds, or None if the episode is cut off.

        From the latest position, this plays the agent's next round ahead.
        """
        match = self.matches[seat]
        if at < match.rounds:
            _, robot = match.cells(at + 1)
            return robot
        upcoming = self._upcoming_round(seat, agent)
        return self.game.cell(upcoming.moved) if upcoming else None

    def _policy_arrows(self, seat: int, agent: AnyPlayer, bull: Cell) -> dict[Cell, _Step]:
        """Return the agent's likely step from each cell, as far as the frames so far have had time to ask.

        An agent that has memory or samples gets no steps, and this sets `_cannot_preview` for the legend.
        """
        game = self.game
        if len(self._arrows) > 64:
            self._arrows.clear()
        steps = self._arrows.setdefault((seat, bull), {})
        # Nearest the bull first, where the moves matter most. The slice drops the very nearest, the bull's own cell.
        distances = np.abs(game.coordinates - bull).max(axis=1)
        all_robots = np.argsort(distances, kind="stable")[1:MOST_ARROWS]
        deadline = time.monotonic() + ARROW_SECONDS
        while len(steps) < len(all_robots) and time.monotonic() < deadline:
            robots = all_robots[len(steps) : len(steps) + ARROW_BATCH]
            bulls = np.full(len(robots), game.cell_number(bull))
            probabilities = agent.preview(game.join(bulls, robots), self.matches[seat].rounds)
            if probabilities is None:
                self._cannot_preview = True
                return {}
            actions = probabilities.argmax(axis=1)
            moved = game.robot_steps(bulls, robots)[np.arange(len(robots)), actions]
            moved = np.where(probabilities.max(axis=1) > 0.5, moved, robots)  # no arrow where no move is likely
            offsets = game.coordinates[moved] - game.coordinates[robots]
            for robot, offset, row in zip(robots, offsets.tolist(), probabilities, strict=True):
                steps[game.cell(robot)] = tuple(offset) if row.any() else None
        return {cell: step for cell, step in steps.items() if step is not None}

    def _legends(self) -> dict[int, str]:
        """Return a sentence for each overlay that says what it shows, or why it shows nothing."""
        if self.solving.result is not None:
            heat = f"Colours: T* by the robot's cell, {self._heat_scale}."
        elif self.solving.too_large:
            heat = "No T*: this corral is too large to solve."
        else:
            heat = "No T* yet: still solving."
        arrows = "No arrows: it has memory, or samples." if self._cannot_preview else "Arrows: the agent's moves."
        return {HEAT: heat, ARROWS: arrows, CHANCES: "Percentages: the bull's next move."}

    def _keys(self) -> list[Key]:
        return [
            Key("Space", "pause", self.paused),
            Key("→", "step"),
            Key("↑ ↓", f"{self.speed:g} rounds/s"),
            Key("N", "next episode"),
            Key("Esc", "quit"),
            Key("H", "T* heat map", HEAT in self.active_overlays),
            Key("A", "policy arrows", ARROWS in self.active_overlays),
            Key("B", "bull's chances", CHANCES in self.active_overlays),
        ]
