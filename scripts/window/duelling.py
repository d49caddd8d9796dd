"""`rodeo play --duel`'s window: a person against the perfect opponent."""

from dataclasses import replace

import pygame

from rodeo_env import duel
from rodeo_env import rules as r
from rodeo_env.core import Cell, Game
from rodeo_env.duel import ROBOTS_TURN, SIDES, DuelPosition, DuelSolution, duel_game
from rodeo_env.rendering.drawing import Readout, Scene, in_motion
from rodeo_scripts.window import steering
from rodeo_scripts.window.background import Background
from rodeo_scripts.window.hud import Card, paint_footer
from rodeo_scripts.window.screen import Screen, Stage

TURNS_PER_SECOND = 7.0
GOALS = {
    "robot": "Pen the bull. It crushes you if you end your move beside it.",
    "bull": "Stay out of the pen, and catch the robot beside you. You cannot move diagonally.",
}


class Duelling(Screen):
    def __init__(self, game: Game, side: str, free_bull: bool) -> None:
        self.game, self.side = duel_game(game), side
        self.stage = Stage(self.game, [f"Duel: you are the {side}"])
        self.solving = Background(lambda progress: duel.solve(game, free_bull, progress))
        self.history = [DuelPosition(self.game, free_bull, *game.start_cells)]
        self.progress, self.hinting = 1.0, False
        self._refusal: str | None = None

    def handle(self, event: pygame.event.Event) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        if key == pygame.K_h:
            self.hinting, self._refusal = not self.hinting, None
        elif key in steering.UNDO_KEYS:
            own_turns = [at for at, earlier in enumerate(self.history[:-1]) if SIDES[earlier.turn] == self.side]
            self._go_back_to(own_turns[-1] if own_turns else len(self.history) - 1)
        elif key == pygame.K_n:
            self._go_back_to(0)
        else:
            self._reply()  # a quick player need not wait for the opponent's animation
            now = self.history[-1]
            cells, is_robot = self._cells(now), self.side == "robot"
            action = steering.move_of(event, self.stage.board, cells[is_robot], is_robot)
            if action is not None and self._is_mine:
                self._refusal = steering.refusal(self.game, self.side, cells, action, now.moves)
                if self._refusal is None:
                    self._move(action)

    def advance(self, seconds: float) -> None:
        if self.solving.too_large:
            raise self.solving.too_large
        self.progress = min(1.0, self.progress + seconds * TURNS_PER_SECOND)
        if self.progress >= 1:
            self._reply()

    def paint(self, surface: pygame.Surface) -> None:
        now, solution = self.history[-1], self.solving.result
        keys = steering.keys(self.game.can_wait and self.side == "robot", self.hinting, self.side == "robot")
        card = None
        if now.winner and self.progress >= 1:
            card = Card("You win!" if now.winner == self.side else f"The {now.winner} wins")
        self.stage.paint_ground(surface, paint_footer(surface, self.message(), keys, card))
        [panel] = self.stage.panels
        scene, layers = self._scene(now), []
        if self.progress < 1:
            half = (0.5 if now.turn == ROBOTS_TURN else 0.0) + 0.5 * self.progress
            scene = replace(in_motion(self.game, self._scene(self.history[-2]), scene, half), rounds=scene.rounds)
        elif self._is_mine:
            hint = self._best(solution) if solution and self.hinting else None
            layers.append(
                steering.choices(self.game, now.robot if now.turn == ROBOTS_TURN else now.bull, now.moves, hint)
            )
        panel.paint_play(surface, scene, [Readout("WITH PERFECT PLAY", self._verdict())], layers)

    def status(self) -> str:
        now = self.history[-1]
        return f"duel, round {now.rounds}, " + (f"the {now.winner} won" if now.winner else f"{SIDES[now.turn]} to move")

    def close(self) -> None:
        self.solving.close()

    def message(self) -> str:
        if self._refusal:
            return f"{self._refusal} That cost no turn."
        if self._is_mine and self.history[-1].moves == 1 << r.STAY:
            return "You cannot move: any direction passes the turn."
        if self._is_mine and self.hinting:
            solution = self.solving.result
            return f"Hint: {steering.NAMES[self._best(solution)]}." if solution else "The hint waits for the solve."
        return GOALS[self.side]

    @property
    def _is_mine(self) -> bool:
        return SIDES[self.history[-1].turn] == self.side and not self.history[-1].winner

    def _cells(self, position: DuelPosition) -> tuple[Cell, Cell]:
        return self.game.cell(position.bull), self.game.cell(position.robot)

    def _scene(self, position: DuelPosition) -> Scene:
        return Scene.at(self.game, *self._cells(position), position.rounds, position.free_bull)

    def _best(self, solution: DuelSolution) -> int:
        now = self.history[-1]
        return (solution.robot_action if now.turn == ROBOTS_TURN else solution.bull_action)(*self._cells(now))

    def _reply(self) -> None:
        if (solution := self.solving.result) and not self._is_mine and not self.history[-1].winner:
            self._move(self._best(solution))

    def _move(self, action: int) -> None:
        self.history.append(self.history[-1].after(action))
        self.progress, self.hinting = 0.0, False

    def _go_back_to(self, at: int) -> None:
        del self.history[at + 1 :]
        self.progress, self.hinting, self._refusal = 1.0, False, None

    def _verdict(self) -> str:
        now, solution = self.history[-1], self.solving.result
        if now.winner or solution is None:
            return f"{now.winner} won" if now.winner else self.solving.excuse
        position = *self._cells(now), SIDES[now.turn]
        winner = solution.winner(*position)
        return "a draw" if winner == "draw" else f"{winner} wins in {solution.rounds(*position)}"
