"""A duel in progress, for the PettingZoo env and the window alike."""

from typing import NamedTuple

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.duel.solver import BULLS_TURN, ROBOTS_TURN, side_moves


class DuelPosition(NamedTuple):
    game: Game
    free_bull: bool
    bull: int
    robot: int
    turn: int = ROBOTS_TURN
    rounds: int = 0  # those that both sides have finished

    @property
    def moves(self) -> int:
        return side_moves(self.game.rules, self.turn, self.bull, self.robot, self.free_bull)

    @property
    def winner(self) -> str | None:
        return {r.PENNED: "robot", r.CRUSHED: "bull"}.get(r.outcome(self.game.rules, self.bull, self.robot))

    def after(self, action: int) -> "DuelPosition":
        """For either side, an action that is not open becomes one that is, as the robot's always does."""
        onward, move = self.game.rules.cells["next"], r.TURN[self.moves, action]
        if self.turn == ROBOTS_TURN:
            return self._replace(robot=int(onward[self.robot, move]), turn=BULLS_TURN)
        return self._replace(bull=int(onward[self.bull, move]), turn=ROBOTS_TURN, rounds=self.rounds + 1)
