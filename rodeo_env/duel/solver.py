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
SIGN = (1, -1)  # the sign of a verdict that each side wins
VERDICTS = {1: "robot", -1: "bull", 0: "draw"}  # by their sign
BYTES_PER_STATE = 26
POSITIONS_PER_CALL = 2_000_000  # `_induce` returns after this many positions, so that progress can be reported


def duel_game(game: Game) -> Game:
    """Return a game as the duel plays it, which is always lethal.

    Args:
        game: Any game.

    Returns:
        The same game with `lethal` on.
    """
    options = game.options | {"lethal": True}
    return Game(game.corral, **options)


@inlined
def side_moves(rules: r.Rules, side: int, bull: int, robot: int, free_bull: bool) -> int:
    """Return the set of moves of `side`. It is never empty. Even a free bull must crush a robot that is next to it."""
    if side == BULLS_TURN:
        replies = r.bull_replies(rules, bull, robot)
        return replies.wander if free_bull else r.possible(replies)
    return r.or_stay(r.robot_moves(rules, bull, robot))


@dataclass(frozen=True, eq=False)
class DuelSolution:
    """The winner of each position under perfect play. The robot is to move, unless `turn` says otherwise.

    Attributes:
        game: The game, with `lethal` on.
        free_bull: Whether the bull may pick any open move.
    """

    game: Game
    free_bull: bool
    # [side to move, bull, robot]: the winner's sign × (1 + the turns to the end), or 0 for a draw
    _verdicts: np.ndarray = field(repr=False)

    def winner(self, bull: Cell, robot: Cell, turn: str = "robot") -> str:
        """Return who wins from a position.

        Args:
            bull: The bull's `(row, column)`.
            robot: The robot's `(row, column)`.
            turn: The side to move, "robot" or "bull".

        Returns:
            "robot", "bull" or "draw".

        Raises:
            InputError: The cells are no position of this game, or `turn` is no side.
        """
        verdict = self._verdict(bull, robot, turn)
        return VERDICTS[int(np.sign(verdict))]

    def rounds(self, bull: Cell, robot: Cell, turn: str = "robot") -> float:
        """Return the rounds to a forced win, the present one included, against the longest defence.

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
        return abs(verdict) // 2 if verdict else math.inf  # its size is 1 + the turns left, and a round is two turns

    def robot_action(self, bull: Cell, robot: Cell) -> r.Action:
        """Return the robot's best move.

        Args:
            bull: The bull's `(row, column)`.
            robot: The robot's `(row, column)`.

        Returns:
            The action that wins soonest, or else holds the draw, or else loses latest.

        Raises:
            InputError: The cells are no position of this game.
        """
        return self._best_action(ROBOTS_TURN, *self.game.locate(bull, robot))

    def bull_action(self, bull: Cell, robot: Cell) -> r.Action:
        """Return the bull's best move, once the robot has moved to `robot`.

        Args:
            bull: The bull's `(row, column)`.
            robot: The robot's `(row, column)`.

        Returns:
            The action that wins soonest, or else holds the draw, or else loses latest.

        Raises:
            InputError: The cells are no position of this game.
        """
        return self._best_action(BULLS_TURN, *self.game.locate(bull, robot))

    def positions(self, winner: str) -> np.ndarray:
        """Return the unfinished states that have one verdict, with the robot to move.

        Args:
            winner: "robot", "bull" or "draw".

        Returns:
            The states' numbers.

        Raises:
            InputError: `winner` is none of those.
        """
        signs = {name: sign for sign, name in VERDICTS.items()}
        wanted_sign = signs[one_of("winner", winner, signs)]
        states = unfinished_states(self.game)
        bulls, robots = self.game.split(states)
        verdicts = self._verdicts[ROBOTS_TURN, bulls, robots]
        return states[np.sign(verdicts) == wanted_sign]

    @property
    def counts(self) -> dict[str, int]:
        """The number of unfinished states that each verdict has, with the robot to move."""
        return {winner: len(self.positions(winner)) for winner in VERDICTS.values()}

    def _verdict(self, bull: Cell, robot: Cell, turn: str) -> int:
        """Check a user's position, and return its entry in `_verdicts`."""
        side = SIDES.index(one_of("turn", turn, SIDES))
        bull_cell, robot_cell = self.game.locate(bull, robot)
        return int(self._verdicts[side, bull_cell, robot_cell])

    def _best_action(self, side: int, bull: int, robot: int) -> r.Action:
        game = self.game
        next_cells = game.rules.cells["next"]

        def merit(move: int) -> tuple[float, int]:
            next_bull = next_cells[bull, move] if side == BULLS_TURN else bull
            next_robot = next_cells[robot, move] if side == ROBOTS_TURN else robot
            verdict = SIGN[side] * int(self._verdicts[1 - side, next_bull, next_robot])
            # The reciprocal ranks quick wins first, then slow wins, draws, slow losses and quick losses.
            rank = 1 / verdict if verdict else 0.0
            # Among draws, each side closes in, which gives a fallible opponent the most to get wrong.
            offset = game.coordinates[next_bull] - game.coordinates[next_robot]
            distance = int(np.abs(offset).sum())
            return rank, -distance

        moves = side_moves(game.rules, side, bull, robot, self.free_bull)
        candidates = r.NTH[moves, : r.COUNT[moves]].tolist()
        best = max(candidates, key=merit)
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
    game = Game() if game is None else game_of(game)
    game = duel_game(game)
    free_bull = flag("free_bull", free_bull)
    n_cells = game.n_cells
    require_memory(BYTES_PER_STATE * n_cells**2, f"Solving the duel over {game.n_states:,} states")
    verdicts = np.zeros((2, n_cells, n_cells), np.int32)
    losing_moves = np.zeros(verdicts.shape, np.int8)

    # The robot has won once the bull is in a pen, and the bull once it is on the robot's cell.
    verdicts[:, game.pens] = SIGN[ROBOTS_TURN]
    np.fill_diagonal(verdicts[ROBOTS_TURN], SIGN[BULLS_TURN])

    ends = np.flatnonzero(verdicts[ROBOTS_TURN])
    queue = np.empty(verdicts.size, np.int64)
    queue[: len(ends)] = ends
    head = 0
    tail = len(ends)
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
    """Decide the positions that lead to those in `queue[head:tail]`, queue them, and return the new head and tail.

    It stops after `POSITIONS_PER_CALL` positions, even if the queue is not empty.
    One winning move decides a position; so does the last of its moves to lose, which `losing_moves` counts.
    The queue runs from the nearest ends outwards, so wins are the quickest and losses the slowest.
    """
    n_cells = len(rules.cells)
    pause_at = head + POSITIONS_PER_CALL
    while head < min(tail, pause_at):
        turn, cell_pair = divmod(queue[head], n_cells * n_cells)
        bull, robot = divmod(cell_pair, n_cells)
        head += 1
        verdict = verdicts[turn, bull, robot]
        mover = 1 - turn  # the side whose move led here
        destination = bull if mover == BULLS_TURN else robot
        for step_back in range(len(r.STEPS)):
            origin = np.int64(rules.cells[destination].next[step_back])
            previous_bull = origin if mover == BULLS_TURN else bull
            previous_robot = robot if mover == BULLS_TURN else origin
            if origin < 0 or previous_bull == previous_robot or verdicts[mover, previous_bull, previous_robot]:
                continue  # no such position, or it is decided already
            moves = side_moves(rules, mover, previous_bull, previous_robot, free_bull)
            can_move_here = (moves >> r.OPPOSITE[step_back]) & 1
            if not can_move_here:
                continue
            if verdict * SIGN[mover] < 0:  # this move loses for the mover
                losing_moves[mover, previous_bull, previous_robot] += 1
                if losing_moves[mover, previous_bull, previous_robot] < r.COUNT[moves]:
                    continue
            verdicts[mover, previous_bull, previous_robot] = verdict + np.sign(verdict)  # one turn farther from the end
            queue[tail] = (mover * n_cells + previous_bull) * n_cells + previous_robot
            tail += 1
    return head, tail
