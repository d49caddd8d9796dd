"""A duel in progress, for the PettingZoo env and the window alike."""

from typing import NamedTuple

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.duel.solver import BULLS_TURN, ROBOTS_TURN, side_moves

_WINNERS = {r.PENNED: "robot", r.CRUSHED: "bull"}


class DuelPosition(NamedTuple):
    """One moment of a duel.

    Attributes:
        game: The game, with `lethal` on.
        free_bull: Whether the bull may pick any open move.
        bull: The number of the bull's cell.
        robot: The number of the robot's cell.
        turn: The side to move, as an index into `SIDES`.
        rounds: The rounds that both sides have finished.
    """

    game: Game
    free_bull: bool
    bull: int
    robot: int
    turn: int = ROBOTS_TURN
    rounds: int = 0

    @property
    def moves(self) -> int:
        """The open moves of the side to move, with one bit for each `Action`."""
        return side_moves(self.game.rules, self.turn, self.bull, self.robot, self.free_bull)

    @property
    def winner(self) -> str | None:
        """The side that has won, or None while the game goes on."""
        outcome = r.outcome(self.game.rules, self.bull, self.robot)
        return _WINNERS.get(outcome)

    def after(self, action: int) -> "DuelPosition":
        """Make one move.

        Args:
            action: For either side, an action that is not open becomes one that is, as the robot's always does.

        Returns:
            The position with the other side to move.
        """
        next_cells = self.game.rules.cells["next"]
        move = r.TURN[self.moves, action]
        if self.turn == ROBOTS_TURN:
            return self._replace(robot=int(next_cells[self.robot, move]), turn=BULLS_TURN)
        return self._replace(bull=int(next_cells[self.bull, move]), turn=ROBOTS_TURN, rounds=self.rounds + 1)
