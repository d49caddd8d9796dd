"""`rodeo play`'s window: a person is the robot, and the exact solution is the coach."""

import math

import numpy as np
import pygame

from rodeo_env import rules
from rodeo_env.core import Game
from rodeo_env.solver import Solution, cached_solution
from rodeo_scripts.window import steering
from rodeo_scripts.window.background import Background
from rodeo_scripts.window.commentary import comment, verdict
from rodeo_scripts.window.hud import Card, paint_footer
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.screen import Screen, Stage

ROUNDS_PER_SECOND = 4.0
LUCK_CAPTIONS = {1: "Bad luck", 0: "Luck", -1: "Good luck"}  # by the sign of the rounds that it added


def briefing(game: Game) -> str:
    """Return the goal and the dangers, in sentences that are true of this game's pens and rules."""
    # In a pen with one way out, the bull can shut the robot in.
    pen_neighbours = game.rules.cells["next"][game.pens][:, :8:2]  # north, east, south and west; negative if blocked
    ways_out = (pen_neighbours >= 0).sum(axis=1)
    goal = "Get the bull into the pen"
    if (ways_out == 1).any():
        goal += ", but stay out of it yourself"
    if game.lethal:
        goal += ". Beside it, you are crushed"
    if not (game.sight and game.temper):
        habit = "It only wanders, so stand in its way"
    else:
        verb = "charges" if game.temper == 1 else "may charge"
        habit = f"It {verb} when you are in its square"
        if game.corral.walls.any():
            habit += ", and sees through walls"
    return f"{goal}. {habit}."


class Playing(Screen):
    """A game in which a person moves the robot, and is told what each move cost."""

    def __init__(self, game: Game, seed: int) -> None:
        self.game = game
        self._seed = seed
        self.stage = Stage(game, ["You are the robot"])
        self.solving = Background(lambda progress: cached_solution(game, progress))
        self.match = Match(game, seed)
        self.progress = 1.0
        self.hinting = False
        self._refusal: str | None = None

    def handle(self, event: pygame.event.Event) -> None:
        """Toggle the hint, undo, start a new game or move the robot."""
        key = event.key if event.type == pygame.KEYDOWN else None
        bull, robot = self.match.cells()
        action = steering.action_from_event(event, self.stage.board, robot)
        if key == pygame.K_h:
            self.hinting = not self.hinting
            self._refusal = None
        elif key in steering.UNDO_KEYS:
            self.match.undo()
            self._show_new_position(animate=False)
        elif key == pygame.K_n:
            self._seed += 1
            self.match = Match(self.game, self._seed)
            self._show_new_position(animate=False)
        elif action is not None and self.match.outcome == rules.PLAYING:
            self._refusal = steering.refusal(self.game, "robot", (bull, robot), action, self._open_moves)
            if self._refusal is None:
                # A boxed-in robot passes with any key, even the one for waiting where the game has no such action.
                self.match.play(action % self.game.n_actions)
                self._show_new_position(animate=True)

    def advance(self, seconds: float) -> None:
        """Advance the animation of the latest round."""
        self.progress = min(1.0, self.progress + seconds * ROUNDS_PER_SECOND)

    def paint(self, surface: pygame.Surface) -> None:
        """Paint the board with the robot's open moves, and the coach's message or the closing card."""
        match = self.match
        solution = self.solving.result
        at_rest = self.progress >= 1
        keys = steering.keys(self.game.can_wait, self.hinting)
        card = None
        if at_rest and match.ending:
            card = Card(match.ending.capitalize(), self.score_lines())
        footer_top = paint_footer(surface, self.coach(), keys, card)
        self.stage.paint_ground(surface, footer_top)

        layers = []
        if at_rest and match.outcome == rules.PLAYING:
            hint = solution.action(*match.cells()) if solution and self.hinting else None
            _, robot = match.positions[-1]
            layers.append(steering.choices(self.game, robot, self._open_moves, hint))
        commentary = comment(match, match.rounds, solution, self.solving.placeholder)
        scene = match.scene(match.rounds - 1 + self.progress)
        [panel] = self.stage.panels
        panel.paint_play(surface, scene, commentary.readouts, layers)

    def status(self) -> str:
        """Return how the game ended, or else the round and whether the position is hopeless."""
        solution = self.solving.result
        if self.match.ending:
            return self.match.ending
        if solution and self.match.value(solution) == math.inf:
            return f"round {self.match.rounds}, hopeless"
        return f"round {self.match.rounds}"

    def close(self) -> None:
        """Stop the solve."""
        self.solving.close()

    def coach(self) -> str:
        """Return the footer's text: a refusal, a hint, a warning, the latest move's cost or the briefing."""
        match = self.match
        solution = self.solving.result
        if self._refusal:
            return f"{self._refusal} That cost no round."
        if solution is None:
            if not (match.rounds or self.hinting):
                return briefing(self.game)
            if self.solving.too_large:
                return "This corral is too large to solve, so there is no coach."
            return "The coach is still solving the game; you can play on."
        if match.outcome == rules.PLAYING:
            if self.hinting:
                return self._hint(solution)
            if match.value(solution) == math.inf:
                return self._hopeless_warning(solution)
        return verdict(match, solution) if match.rounds else briefing(self.game)

    def score_lines(self) -> list[tuple[str, str]]:
        """Return the closing card's captions and scores. There are none after a crush, or with no solution."""
        solution = self.solving.result
        if solution is None or self.match.outcome == rules.CRUSHED:
            return []
        breakdown = self.match.breakdown(solution)
        if breakdown.t_star == math.inf:
            return [("No play was sure to pen it. Best chance", f"{solution.pen_probability:.1%}")]
        best_play = ("Best play (T*)", f"{breakdown.t_star:.2f}")
        if breakdown.mistakes == math.inf:
            return [best_play, ("You risked never penning it", "+∞"), ("You got away with it", "−∞")]
        # Luck absorbs the rounding errors, so that the scores shown add up.
        remainder = breakdown.rounds - round(breakdown.t_star, 2) - round(breakdown.mistakes, 2)
        luck = round(remainder, 2) + 0.0  # the addition turns -0.0 into 0.0
        return [
            best_play,
            ("Your mistakes", f"{breakdown.mistakes:+.2f}"),
            (LUCK_CAPTIONS[np.sign(luck)], f"{luck:+.2f}".replace("-", "−")),
            ("Your rounds", f"= {breakdown.rounds:.2f}"),
        ]

    @property
    def _open_moves(self) -> int:
        """Return the robot's open moves, with one bit for each action."""
        return rules.robot_moves(self.game.rules, *self.match.positions[-1])

    def _show_new_position(self, animate: bool) -> None:
        self.progress = 0.0 if animate else 1.0
        self.hinting = False
        self._refusal = None

    def _hint(self, solution: Solution) -> str:
        bull, robot = self.match.cells()
        if not solution.best_chance(bull, robot):
            return "Hopeless: no move can pen the bull now."
        if not self._open_moves:
            return "You are boxed in: any direction passes the round."
        return f"Hint: {steering.ACTION_NAMES[solution.action(bull, robot)]}."

    def _hopeless_warning(self, solution: Solution) -> str:
        chance = solution.best_chance(*self.match.cells())
        outlook = f"the best chance of penning is {chance:.1%}" if chance else "the bull can never be penned"
        if self.match.rounds:
            return f"Hopeless: {outlook}. U takes a move back."
        return f"Hopeless: {outlook}."
