"""`rodeo play`'s window: a person is the robot, and the exact solution is the coach."""

import math

import pygame

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.rendering.drawing import in_motion
from rodeo_env.solver import Solution, cached_solution
from rodeo_scripts.window import steering
from rodeo_scripts.window.background import Background
from rodeo_scripts.window.hud import paint_card, paint_footer
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.screen import LEFT_CAPTION, Screen, Stage, rounds_left

ROUNDS_PER_SECOND = 4.0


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
            self._refusal = steering.refusal(action, self._moves)
            if self._refusal is None:
                self.match.play(action % self.game.n_actions)
                self._settle(0.0)

    def advance(self, seconds: float) -> None:
        self.progress = min(1.0, self.progress + seconds * ROUNDS_PER_SECOND)

    def paint(self, surface: pygame.Surface) -> None:
        match, solution, at_rest = self.match, self.solving.result, self.progress >= 1
        keys = steering.keys(self.game.can_wait, self.hinting)
        self.stage.paint_ground(surface, paint_footer(surface, self.coach(), keys))
        [panel] = self.stage.panels
        scene = in_motion(self.game, match.scene(match.rounds - 1), match.scene(match.rounds), self.progress)
        layers = []
        if at_rest and match.outcome == r.PLAYING:
            hint = solution.action(*match.cells()) if solution and self.hinting else None
            layers.append(steering.choices(self.game, match.positions[-1][1], self._moves, hint))
        left = rounds_left(match.value(solution)) if solution else self.solving.excuse
        panel.paint_play(surface, scene, (LEFT_CAPTION, left), layers)
        if at_rest and match.ending:
            title = match.ending.capitalize()
            bull_height = panel.board.camera.centre(scene.bull)[1]
            paint_card(surface, panel.area, bull_height, title, self.score_lines(), "N for a new game, U to undo")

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
            if self.solving.too_large:
                return "This corral is too large to solve, so there is no coach."
            return "The coach is still solving the game; you can begin."
        if match.outcome == r.PLAYING:
            if self.hinting:
                return self._hint(solution)
            if match.value(solution) == math.inf:
                chance = solution.best_chance(*match.cells())
                outlook = f"the best chance of penning is {chance:.1%}" if chance else "the bull can never be penned"
                return f"Hopeless: {outlook}.{' U takes a move back.' * bool(match.rounds)}"
        if not match.rounds:
            return "Get the bull to chase you into the pen. It charges when you are in its square."
        return self._verdict(solution)

    def score_lines(self) -> list[tuple[str, str]]:
        solution = self.solving.result
        if solution is None or self.match.outcome == r.CRUSHED:
            return []
        score = self.match.score(solution)
        if score.t_star == math.inf:
            return [("No play was sure to pen it. Best chance", f"{solution.pen_probability:.1%}")]
        lines = [("T*, the average under best play", f"{score.t_star:.2f}")]
        if score.mistakes == math.inf:
            return [
                *lines,
                ("Mistakes: you risked never penning it", "+∞"),
                ("Luck: you got away with it", "−∞"),
            ]
        # Luck takes the rounding, so that the figures shown add up.
        luck = round(score.rounds - round(score.t_star, 2) - round(score.mistakes, 2), 2) + 0.0
        return [
            *lines,
            ("Your mistakes", f"{score.mistakes:+.2f}"),
            (
                "Bad luck" if luck > 0 else "Good luck" if luck < 0 else "Luck",
                f"{luck:+.2f}".replace("-", "−"),
            ),
            ("Your rounds", f"= {score.rounds:.2f}"),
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

    def _verdict(self, solution: Solution) -> str:
        last = self.match.rounds - 1
        if self.match.value(solution, last) == math.inf:
            return "That position was hopeless." if self.match.outcome == r.CRUSHED else "The gamble came off."
        regret = self.match.regret(solution, last)
        if regret == 0:
            return "A best move: it cost nothing."
        cost = f"cost {regret:.2f} rounds" if regret >= 0.005 else "cost under 0.01 rounds"
        if regret == math.inf:
            cost = "risked never penning the bull"
        return f"That move {cost}. Best was {steering.NAMES[solution.action(*self.match.cells(last))]}."
