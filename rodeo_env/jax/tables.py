"""The rules of a game, tabulated as JAX arrays by level, cell and nearby offset.

Here a cell is `row * width + column`. Few positions differ in what the rules say of them, so each position has the
number of a "case", and the rules' answers are stored once for each case.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rodeo_env import rules
from rodeo_env.core import Game
from rodeo_env.utils import require_memory, whole_number

LONGEST_LIMIT = 2**31 - 1  # the time is an int32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Params:
    """The game's tables and its time limit. Pass it on as it is, or with `replace(max_steps_in_episode=...)`."""

    boards: jax.Array  # by level: the walls and the pens
    numbers: jax.Array  # by cell: its number in the first level's own game
    starts: jax.Array  # equally likely rows of a level, a bull and a robot
    robot_cases: jax.Array  # by level, the robot's cell and the bull's offset: a row of `moves` and `masks`
    moves: jax.Array  # the move that each action becomes
    masks: jax.Array  # whether each action is open
    bull_cases: jax.Array  # by level, the bull's cell and the robot's offset: a row of `replies` and `outcomes`
    replies: jax.Array  # the probability of each of the bull's moves
    outcomes: jax.Array  # whether the game goes on, or the bull is penned or has crushed the robot
    reach: int = field(metadata={"static": True})  # all longer offsets are one case, which comes last
    reply_moves: tuple[int, ...] = field(metadata={"static": True})  # the moves that the columns of `replies` are for
    max_steps_in_episode: int | None = field(metadata={"static": True})

    def __post_init__(self) -> None:
        if self.max_steps_in_episode is not None:
            whole_number("max_steps_in_episode", self.max_steps_in_episode, 1, LONGEST_LIMIT)

    def replace(self, **changes: Any) -> "Params":
        """Return a copy with these fields changed."""
        return replace(self, **changes)

    @property
    def steps(self) -> np.ndarray:
        """The amount that each move adds to a cell."""
        return np.array(rules.STEPS, np.int32) @ np.array([self.boards.shape[3], 1], np.int32)

    def robot_case(self, level: Any, bull: Any, robot: Any) -> jax.Array:
        """Return a position's row in `moves` and `masks`."""
        return self.robot_cases[level, robot, self._offset(robot, bull)]

    def bull_case(self, level: Any, bull: Any, robot: Any) -> jax.Array:
        """Return a position's row in `replies` and `outcomes`."""
        return self.bull_cases[level, bull, self._offset(bull, robot)]

    def _offset(self, origin: Any, other: Any) -> jax.Array:
        """Return the index of `other` in the square around `origin`, or one past the last if it is out of reach."""
        width = self.boards.shape[3]
        side = 2 * self.reach + 1
        other_row, _ = row_and_column(other, width)
        origin_row, _ = row_and_column(origin, width)
        down = other_row - origin_row
        right = other - origin - down * width
        is_near = jnp.maximum(abs(down), abs(right)) <= self.reach
        return jnp.where(is_near, (down + self.reach) * side + right + self.reach, side * side)


def row_and_column(cell: Any, width: int) -> tuple[jax.Array, jax.Array]:
    """Split a cell into its row and its column."""
    # Cells are never negative, so this skips the sign checks that make `divmod` slow.
    cell = jnp.asarray(cell, jnp.int32)
    return jax.lax.div(cell, np.int32(width)), jax.lax.rem(cell, np.int32(width))


def params_of(first: Game, games: Iterable[Game], count: int, starts: np.ndarray | None, limit: int | None) -> Params:
    """Tabulate the rules of one game, or of a set of levels.

    Args:
        first: The first of the games. All have its shape and its options.
        games: The games, which may be made one at a time.
        count: How many there are.
        starts: State numbers of the first game, or None for each game's own start.
        limit: The time limit, or None.
    """
    reach = rules.influence(first.rules)
    height, width = first.corral.shape
    n_offsets = (2 * reach + 1) ** 2 + 1
    shape = (count, height * width, n_offsets)
    require_memory(8 * math.prod(shape) + 400 * math.prod(shape[1:]), f"The JAX tables of {count:,} corrals")
    robot_cases = np.zeros(shape, np.uint16)
    bull_cases = np.zeros(shape, np.uint16)
    robot_case_numbers: dict[tuple[float, ...], int] = {}
    bull_case_numbers: dict[tuple[float, ...], int] = {}
    boards = np.empty((count, 2, height, width), bool)
    start_rows = []

    for level, game in enumerate(games):
        jax_cells = game.coordinates @ (width, 1)  # by the game's own cell number
        origins, offsets, others = _pairs_of_cells(game, reach)
        entries = (level, jax_cells[origins], offsets)

        # First the robot stands at each origin, and then the bull.
        moves = rules.robots_moves(game.rules, others, origins, game.n_actions)
        masks = game.action_masks(others, origins)
        robot_cases[entries] = _number_rows(np.column_stack([moves, masks]), robot_case_numbers)
        replies = rules.reply_probabilities(game.rules, origins, others)
        outcomes = rules.outcomes(game.rules, origins, others)
        bull_cases[entries] = _number_rows(np.column_stack([replies, outcomes]), bull_case_numbers)

        boards[level] = (game.corral.walls, game.corral.pens)
        start_states = np.array([game.start]) if starts is None else starts
        bulls, robots = game.split(start_states)
        start_rows.append(np.column_stack([np.full(len(bulls), level), jax_cells[bulls], jax_cells[robots]]))

    robot_rows = np.array(list(robot_case_numbers))
    bull_rows = np.array(list(bull_case_numbers))
    reply_moves = np.flatnonzero(bull_rows[:, :-1].any(axis=0))  # those that the bull ever makes
    return Params(
        boards=jnp.asarray(boards),
        numbers=jnp.asarray(first.cell_numbers.ravel(), jnp.int32),
        starts=jnp.asarray(np.concatenate(start_rows), jnp.int32),
        robot_cases=jnp.asarray(robot_cases),
        moves=jnp.asarray(robot_rows[:, : first.n_actions], jnp.int32),
        masks=jnp.asarray(robot_rows[:, first.n_actions :], bool),
        bull_cases=jnp.asarray(bull_cases),
        replies=jnp.asarray(bull_rows[:, reply_moves]),
        outcomes=jnp.asarray(bull_rows[:, -1], jnp.int32),
        reach=reach,
        reply_moves=tuple(reply_moves.tolist()),
        max_steps_in_episode=limit,
    )


def _pairs_of_cells(game: Game, reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair each cell with every other within reach, and with its farthest cell, which stands for all beyond reach.

    Returns:
        Each pair's first cell, the index of its offset, and its second cell. Cells have the game's own numbers.
    """
    side = 2 * reach + 1
    coordinates = game.coordinates
    padded = np.pad(game.cell_numbers, reach, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side))
    nearby = windows[tuple(coordinates.T)].reshape(len(coordinates), -1)

    # The cell that is farthest from any other is a topmost, leftmost, lowest or rightmost one.
    extremes = np.concatenate([coordinates.argmin(axis=0), coordinates.argmax(axis=0)])
    distances = np.abs(coordinates[:, None] - coordinates[extremes]).max(axis=2)
    farthest = extremes[distances.argmax(axis=1)]

    others = np.column_stack([nearby, farthest]).astype(np.int64)
    origins, offsets = np.nonzero(others >= 0)
    return np.ascontiguousarray(origins), offsets, others[origins, offsets]


def _number_rows(rows: np.ndarray, numbers: dict[tuple[float, ...], int]) -> np.ndarray:
    """Return each row's number in `numbers`, to which new rows are added. Few rows differ, so each is kept once."""
    # View each row as one opaque value, so that `np.unique` compares whole rows.
    as_bytes = np.ascontiguousarray(rows, float).view(f"V{8 * rows.shape[1]}")[:, 0]
    _, first_indices, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    distinct_rows = rows[first_indices].tolist()
    distinct_numbers = [numbers.setdefault(tuple(row), len(numbers)) for row in distinct_rows]
    return np.array(distinct_numbers)[inverse]
