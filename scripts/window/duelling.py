"""`rodeo play --duel`'s window: a person against the perfect opponent."""

from dataclasses import replace

import pygame

from rodeo_env import duel, rules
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
    """A duel in which a person plays one side, "robot" or "bull", and the exact solution plays the other."""

    def __init__(self, game: Game, side: str, free_bull: bool) -> None:
        self.game = duel_game(game)
        self.side = side
        self.stage = Stage(self.game, [f"Duel: you are the {side}"])
        self.solving = Background(lambda progress: duel.solve(game, free_bull, progress))
        self.history = [DuelPosition(self.game, free_bull, *game.start_cells)]
        self.progress = 1.0
        self.hinting = False
        self._refusal: str | None = None

    def handle(self, event: pygame.event.Event) -> None:
        """Toggle the hint, undo, restart or make the person's move."""
        key = event.key if event.type == pygame.KEYDOWN else None
        if key == pygame.K_h:
            self.hinting = not self.hinting
            self._refusal = None
        elif key in steering.UNDO_KEYS:
            self._undo()
        elif key == pygame.K_n:
            self._go_back_to(0)
        else:
            self._play_opponent()  # a quick player need not wait for the opponent's animation
            self._try_move(event)

    def advance(self, seconds: float) -> None:
        """Advance the animation, and let the opponent move once the animation has ended.

        Raises:
            TooLargeError: The duel is too large to solve.
        """
        if self.solving.too_large:
            raise self.solving.too_large
        self.progress = min(1.0, self.progress + seconds * TURNS_PER_SECOND)
        if self.progress >= 1:
            self._play_opponent()

    def paint(self, surface: pygame.Surface) -> None:
        """Paint the board, with the person's open moves on their turn, and the footer."""
        position = self.history[-1]
        solution = self.solving.result
        is_robot = self.side == "robot"
        keys = steering.keys(self.game.can_wait and is_robot, self.hinting, diagonals=is_robot)
        card = None
        if position.winner and self.progress >= 1:
            card = Card("You win!" if position.winner == self.side else f"The {position.winner} wins")
        footer_top = paint_footer(surface, self.message(), keys, card)
        self.stage.paint_ground(surface, footer_top)

        scene = self._scene(position)
        layers = []
        if self.progress < 1:
            # A turn is half a round. If the robot is to move now, the bull's half is the one being animated.
            turn_start = 0.5 if position.turn == ROBOTS_TURN else 0.0
            previous = self._scene(self.history[-2])
            moving = in_motion(self.game, previous, scene, turn_start + 0.5 * self.progress)
            scene = replace(moving, rounds=scene.rounds)
        elif self._is_persons_turn:
            hint = self._best_action(solution) if solution and self.hinting else None
            mover = position.robot if position.turn == ROBOTS_TURN else position.bull
            layers.append(steering.choices(self.game, mover, position.moves, hint))
        [panel] = self.stage.panels
        panel.paint_play(surface, scene, [Readout("WITH PERFECT PLAY", self._forecast())], layers)

    def status(self) -> str:
        """Return the round, and who has won or is to move."""
        position = self.history[-1]
        state = f"the {position.winner} won" if position.winner else f"{SIDES[position.turn]} to move"
        return f"duel, round {position.rounds}, {state}"

    def close(self) -> None:
        """Stop the solve."""
        self.solving.close()

    def message(self) -> str:
        """Return the footer's text: why a move was refused, that the person must pass, a hint, or their goal."""
        if self._refusal:
            return f"{self._refusal} That cost no turn."
        # `moves` is a bitmask with one bit for each action, so this asks whether staying is the only open move.
        if self._is_persons_turn and self.history[-1].moves == 1 << rules.STAY:
            return "You cannot move: any direction passes the turn."
        if self._is_persons_turn and self.hinting:
            solution = self.solving.result
            if solution is None:
                return "No hint yet: still solving."
            return f"Hint: {steering.ACTION_NAMES[self._best_action(solution)]}."
        return GOALS[self.side]

    @property
    def _is_persons_turn(self) -> bool:
        position = self.history[-1]
        return SIDES[position.turn] == self.side and not position.winner

    def _cells(self, position: DuelPosition) -> tuple[Cell, Cell]:
        return self.game.cell(position.bull), self.game.cell(position.robot)

    def _scene(self, position: DuelPosition) -> Scene:
        return Scene.at(self.game, *self._cells(position), position.rounds, position.free_bull)

    def _best_action(self, solution: DuelSolution) -> int:
        """Return the best action for the side that is to move."""
        position = self.history[-1]
        bull, robot = self._cells(position)
        if position.turn == ROBOTS_TURN:
            return solution.robot_action(bull, robot)
        return solution.bull_action(bull, robot)

    def _play_opponent(self) -> None:
        """Make the opponent's move, if it is the opponent's turn and the solve has ended."""
        solution = self.solving.result
        if solution and not self._is_persons_turn and not self.history[-1].winner:
            self._move(self._best_action(solution))

    def _try_move(self, event: pygame.event.Event) -> None:
        """Make the move that a key or a click asks for, or note why it is refused."""
        position = self.history[-1]
        bull, robot = self._cells(position)
        is_robot = self.side == "robot"
        mover = robot if is_robot else bull
        action = steering.action_from_event(event, self.stage.board, mover, diagonals=is_robot)
        if action is None or not self._is_persons_turn:
            return
        self._refusal = steering.refusal(self.game, self.side, (bull, robot), action, position.moves)
        if self._refusal is None:
            self._move(action)

    def _move(self, action: int) -> None:
        self.history.append(self.history[-1].after(action))
        self.progress = 0.0
        self.hinting = False

    def _undo(self) -> None:
        """Go back to just before the person's latest move, if they have made one."""
        earlier = self.history[:-1]
        persons_turns = [index for index, position in enumerate(earlier) if SIDES[position.turn] == self.side]
        self._go_back_to(persons_turns[-1] if persons_turns else len(earlier))

    def _go_back_to(self, index: int) -> None:
        del self.history[index + 1 :]
        self.progress = 1.0
        self.hinting = False
        self._refusal = None

    def _forecast(self) -> str:
        """Return how the duel has ended, or ends with perfect play from here, or a placeholder until it is solved."""
        position = self.history[-1]
        solution = self.solving.result
        if position.winner:
            return f"{position.winner} won"
        if solution is None:
            return self.solving.placeholder
        bull, robot = self._cells(position)
        side_to_move = SIDES[position.turn]
        winner = solution.winner(bull, robot, side_to_move)
        if winner == "draw":
            return "a draw"
        return f"{winner} wins in {solution.rounds(bull, robot, side_to_move)}"
