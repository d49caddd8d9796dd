"""`rodeo play`'s window: a person is the robot, and the exact solution is the coach."""

import math

import numpy as np
import pygame

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.solver import Solution, cached_solution
from rodeo_scripts.window import steering
from rodeo_scripts.window.background import Background
from rodeo_scripts.window.commentary import comment, verdict
from rodeo_scripts.window.hud import Card, paint_footer
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.screen import Screen, Stage

ROUNDS_PER_SECOND = 4.0
LUCK = {1: "Bad luck", 0: "Luck", -1: "Good luck"}  # by the sign of the rounds that it added


def briefing(game: Game) -> str:
    """The goal and the dangers, in two sentences that are true of this game's pens and rules."""
    # In a pen with one way out, the bull can shut the robot in.
    ways_out = (game.rules.cells["next"][game.pens][:, :8:2] >= 0).sum(axis=1)
    goal = "Get the bull into the pen"
    if (ways_out == 1).any():
        goal += ", but stay out of it yourself"
    if game.lethal:
        goal += ". Beside it, you are crushed"
    if not (game.sight and game.temper):
        habit = "It only wanders, so stand in its way"
    else:
        habit = f"It {'charges' if game.temper == 1 else 'may charge'} when you are in its square"
        if game.corral.walls.any():
            habit += ", and sees through walls"
    return f"{goal}. {habit}."


class Playing(Screen):
    def __init__(self, game: Game, seed: int) -> None:
        self.game, self._seed = game, seed
        self.stage = Stage(game, ["You are the robot"])
        self.solving = Background(lambda progress: cached_solution(game, progress))
        self.match = Match(game, seed)
        self.progress, self.hinting = 1.0, False
        self._refusal: str | None = None

    def handle(self, event: pygame.event.Event) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        action = steering.move_of(event, self.stage.board, self.match.cells()[1])
        if key == pygame.K_h:
            self.hinting, self._refusal = not self.hinting, None
        elif key in steering.UNDO_KEYS:
            self.match.undo()
            self._settle(1.0)
        elif key == pygame.K_n:
            self._seed += 1
            self.match = Match(self.game, self._seed)
            self._settle(1.0)
        elif action is not None and self.match.outcome == r.PLAYING:
            self._refusal = steering.refusal(self.game, "robot", self.match.cells(), action, self._moves)
            if self._refusal is None:
                self.match.play(action % self.game.n_actions)
                self._settle(0.0)

    def advance(self, seconds: float) -> None:
        self.progress = min(1.0, self.progress + seconds * ROUNDS_PER_SECOND)

    def paint(self, surface: pygame.Surface) -> None:
        match, solution, at_rest = self.match, self.solving.result, self.progress >= 1
        keys = steering.keys(self.game.can_wait, self.hinting)
        card = Card(match.ending.capitalize(), self.score_lines()) if at_rest and match.ending else None
        self.stage.paint_ground(surface, paint_footer(surface, self.coach(), keys, card))
        [panel] = self.stage.panels
        layers = []
        if at_rest and match.outcome == r.PLAYING:
            hint = solution.action(*match.cells()) if solution and self.hinting else None
            layers.append(steering.choices(self.game, match.positions[-1][1], self._moves, hint))
        readings = comment(match, match.rounds, solution, self.solving.excuse).readings
        panel.paint_play(surface, match.scene(match.rounds - 1 + self.progress), readings, layers)

    def status(self) -> str:
        solution = self.solving.result
        hopeless = solution and self.match.outcome == r.PLAYING and self.match.value(solution) == math.inf
        return self.match.ending or f"round {self.match.rounds}" + (", hopeless" if hopeless else "")

    def close(self) -> None:
        self.solving.close()

    def coach(self) -> str:
        match, solution = self.match, self.solving.result
        if self._refusal:
            return f"{self._refusal} That cost no round."
        if solution is None:
            if not (match.rounds or self.hinting):
                return briefing(self.game)
            if self.solving.too_large:
                return "This corral is too large to solve, so there is no coach."
            return "The coach is still solving the game; you can play on."
        if match.outcome == r.PLAYING:
            if self.hinting:
                return self._hint(solution)
            if match.value(solution) == math.inf:
                chance = solution.best_chance(*match.cells())
                outlook = f"the best chance of penning is {chance:.1%}" if chance else "the bull can never be penned"
                return f"Hopeless: {outlook}. U takes a move back." if match.rounds else f"Hopeless: {outlook}."
        return verdict(match, solution) if match.rounds else briefing(self.game)

    def score_lines(self) -> list[tuple[str, str]]:
        solution = self.solving.result
        if solution is None or self.match.outcome == r.CRUSHED:
            return []
        parts = self.match.breakdown(solution)
        if parts.t_star == math.inf:
            return [("No play was sure to pen it. Best chance", f"{solution.pen_probability:.1%}")]
        lines = [("Best play (T*)", f"{parts.t_star:.2f}")]
        if parts.mistakes == math.inf:
            return [*lines, ("You risked never penning it", "+∞"), ("You got away with it", "−∞")]
        # Luck takes the rounding, so that the figures shown add up.
        luck = round(parts.rounds - round(parts.t_star, 2) - round(parts.mistakes, 2), 2) + 0.0
        return [
            *lines,
            ("Your mistakes", f"{parts.mistakes:+.2f}"),
            (LUCK[np.sign(luck)], f"{luck:+.2f}".replace("-", "−")),
            ("Your rounds", f"= {parts.rounds:.2f}"),
        ]

    @property
    def _moves(self) -> int:
        return r.robot_moves(self.game.rules, *self.match.positions[-1])

    def _settle(self, progress: float) -> None:
        self.progress, self.hinting, self._refusal = progress, False, None

    def _hint(self, solution: Solution) -> str:
        if not solution.best_chance(*self.match.cells()):
            return "Hopeless: no move can pen the bull now."
        if not self._moves:
            return "You are boxed in: any direction passes the round."
        return f"Hint: {steering.NAMES[solution.action(*self.match.cells())]}."
