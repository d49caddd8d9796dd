"""Solve the duel by backward induction, visiting each position once."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Cell, Game, game_of, unfinished_states
from rodeo_env.utils import flag, one_of, require_memory
from rodeo_env.utils.jit import compiled, inlined

SIDES = ("robot", "bull")
"""The players, by the number of their turn."""
ROBOTS_TURN = 0
"""The robot's place in `SIDES`."""
BULLS_TURN = 1
SIGN = (1, -1)
VERDICTS = {1: "robot", -1: "bull", 0: "draw"}
BYTES_PER_STATE = 26
POSITIONS_PER_CALL = 2_000_000


def duel_game(game: Game) -> Game:
    """The duel is always lethal.

    Args:
        game: Any game.

    Returns:
        The same game with `lethal` on.
    """
    return Game(game.corral, **game.options | {"lethal": True})


@inlined
def side_moves(rules: r.Rules, side: int, bull: int, robot: int, free_bull: bool) -> int:
    """The moves of the side whose turn it is; never none."""
    if side == BULLS_TURN:
        replies = r.bull_replies(rules, bull, robot)
        return replies.wander if free_bull else r.possible(replies)
    return r.or_stay(r.robot_moves(rules, bull, robot))


@dataclass(frozen=True, eq=False)
class DuelSolution:
    """Who wins from each position when both play perfectly. The robot is to move unless `turn` says not.

    Attributes:
        game: The game, with `lethal` on.
        free_bull: Whether the bull may pick any open move.
    """

    game: Game
    free_bull: bool
    # [side to move, bull, robot]: the winner's sign × (1 + the turns to the end), or 0 for a draw
    _verdicts: np.ndarray = field(repr=False)

    def winner(self, bull: Cell, robot: Cell, turn: str = "robot") -> str:
        """Who wins from a position.

        Args:
            bull: The bull's `(row, column)`.
            robot: The robot's `(row, column)`.
            turn: The side to move, "robot" or "bull".

        Returns:
            "robot", "bull" or "draw".

        Raises:
            InputError: The cells are no position of this game, or `turn` is no side.
        """
        return VERDICTS[int(np.sign(self._verdict(bull, robot, turn)))]

    def rounds(self, bull: Cell, robot: Cell, turn: str = "robot") -> float:
        """The rounds to a forced win, the present one included, against the longest defence.

        Args:
            bull: The bull's `(row, column)`.
            robot: The robot's `(row, column)`.
            turn: The side to move, "robot" or "bull".

        Returns:
            The number of rounds, which is infinite for a draw.

        Raises:
            InputError: The cells are no position of this game, or `turn` is no side.
        """
        verdict = self._verdict(bull, robot, turn)
        return abs(verdict) // 2 if verdict else math.inf

    def robot_action(self, bull: Cell, robot: Cell) -> r.Action:
        """The robot's best move.

        Args:
            bull: The bull's `(row, column)`.
            robot: The robot's `(row, column)`.

        Returns:
            The action that wins soonest, or else holds the draw, or else loses latest.

        Raises:
            InputError: The cells are no position of this game.
        """
        return self._best(ROBOTS_TURN, *self.game.locate(bull, robot))

    def bull_action(self, bull: Cell, robot: Cell) -> r.Action:
        """The bull's best move, once the robot has moved to `robot`.

        Args:
            bull: The bull's `(row, column)`.
            robot: The robot's `(row, column)`.

        Returns:
            The action that wins soonest, or else holds the draw, or else loses latest.

        Raises:
            InputError: The cells are no position of this game.
        """
        return self._best(BULLS_TURN, *self.game.locate(bull, robot))

    def positions(self, winner: str) -> np.ndarray:
        """The unfinished states with one verdict, robot to move.

        Args:
            winner: "robot", "bull" or "draw".

        Returns:
            The states' numbers.

        Raises:
            InputError: `winner` is none of those.
        """
        sign = {name: sign for sign, name in VERDICTS.items()}[one_of("winner", winner, VERDICTS.values())]
        states = unfinished_states(self.game)
        return states[np.sign(self._verdicts[ROBOTS_TURN][self.game.split(states)]) == sign]

    @property
    def counts(self) -> dict[str, int]:
        """How many unfinished states each verdict has, robot to move."""
        return {winner: len(self.positions(winner)) for winner in VERDICTS.values()}

    def _verdict(self, bull: Cell, robot: Cell, turn: str) -> int:
        return int(self._verdicts[SIDES.index(one_of("turn", turn, SIDES)), *self.game.locate(bull, robot)])

    def _best(self, side: int, bull: int, robot: int) -> r.Action:
        game = self.game
        moves = side_moves(game.rules, side, bull, robot, self.free_bull)

        def merit(move: int) -> tuple[float, int]:
            cells = [bull, robot]
            cells[side == ROBOTS_TURN] = game.rules.cells["next"][cells[side == ROBOTS_TURN], move]
            verdict = SIGN[side] * int(self._verdicts[1 - side, *cells])
            # Among draws, each side closes in, which gives a fallible opponent the most to get wrong.
            apart = int(np.abs(game.coordinates[cells[0]] - game.coordinates[cells[1]]).sum())
            return 1 / verdict if verdict else 0.0, -apart

        best = max(r.NTH[moves, : r.COUNT[moves]].tolist(), key=merit)
        # With no move open, every action means staying.
        return r.Action(best if best < game.n_actions else 0)


def solve(
    game: Any = None, free_bull: bool = True, progress: Callable[[str, float], None] | None = None
) -> DuelSolution:
    """Find who wins the duel from every position.

    Args:
        game: A `Game` or an env; the classic by default. It is played with `lethal` on.
        free_bull: A free bull picks any open move; a bound one, only among those that chance would draw from.
        progress: Called now and then with the stage's name and the share that is done.

    Returns:
        The verdicts, and both sides' best moves.

    Raises:
        InputError: `game` is neither a game nor an env of Rodeo's, or `free_bull` is not a boolean.
        TooLargeError: The work needs more memory than is free.
    """
    game, free_bull = duel_game(Game() if game is None else game_of(game)), flag("free_bull", free_bull)
    n_cells = game.n_cells
    require_memory(BYTES_PER_STATE * n_cells**2, f"Solving the duel over {game.n_states:,} states")
    verdicts = np.zeros((2, n_cells, n_cells), np.int32)
    losing_moves = np.zeros(verdicts.shape, np.int8)
    verdicts[ROBOTS_TURN, game.pens] = verdicts[BULLS_TURN, game.pens] = SIGN[ROBOTS_TURN]
    np.fill_diagonal(verdicts[ROBOTS_TURN], SIGN[BULLS_TURN])

    ends = np.flatnonzero(verdicts[ROBOTS_TURN])
    queue = np.empty(verdicts.size, np.int64)
    queue[: len(ends)] = ends
    head, tail = 0, len(ends)
    while head < tail:
        head, tail = _induce(game.rules, free_bull, verdicts, losing_moves, queue, head, tail)
        if progress:
            progress("backward induction", head / len(queue))
    return DuelSolution(game, free_bull, verdicts)


@compiled
def _induce(
    rules: r.Rules,
    free_bull: bool,
    verdicts: np.ndarray,
    losing_moves: np.ndarray,
    queue: np.ndarray,
    head: int,
    tail: int,
) -> tuple[int, int]:
    """One winning move decides a position; so does the last of its moves to lose.

    The queue runs from the nearest ends outwards, so wins are the quickest and losses the slowest.
    """
    n_cells, pause = len(rules.cells), head + POSITIONS_PER_CALL
    while head < min(tail, pause):
        turn, place = divmod(queue[head], n_cells * n_cells)
        bull, robot = divmod(place, n_cells)
        head += 1
        verdict, mover = verdicts[turn, bull, robot], 1 - turn
        for back in range(len(r.STEPS)):
            origin = np.int64(rules.cells[bull if mover == BULLS_TURN else robot].next[back])
            was_bull, was_robot = (origin, robot) if mover == BULLS_TURN else (bull, origin)
            if origin < 0 or was_bull == was_robot or verdicts[mover, was_bull, was_robot]:
                continue
            moves = side_moves(rules, mover, was_bull, was_robot, free_bull)
            if not moves >> r.OPPOSITE[back] & 1:
                continue
            if verdict * SIGN[mover] < 0:
                losing_moves[mover, was_bull, was_robot] += 1
                if losing_moves[mover, was_bull, was_robot] < r.COUNT[moves]:
                    continue
            verdicts[mover, was_bull, was_robot] = verdict + np.sign(verdict)
            queue[tail] = (mover * n_cells + was_bull) * n_cells + was_robot
            tail += 1
    return head, tail
