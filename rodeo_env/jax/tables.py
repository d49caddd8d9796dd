"""What `rules.py` says of each level, cell and nearby offset, as arrays. Here a cell is `row * width + column`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rodeo_env import rules as r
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
    robot_cases: jax.Array  # by level, the robot's cell and the bull's offset: a row of the next two
    moves: jax.Array  # the move that each action becomes
    masks: jax.Array
    bull_cases: jax.Array  # by level, the bull's cell and the robot's offset: a row of the next two
    replies: jax.Array  # the probability of each of the bull's moves
    outcomes: jax.Array
    reach: int = field(metadata={"static": True})  # all longer offsets are one case, which comes last
    reply_moves: tuple[int, ...] = field(metadata={"static": True})  # those that the columns of `replies` are for
    max_steps_in_episode: int | None = field(metadata={"static": True})

    def __post_init__(self) -> None:
        if self.max_steps_in_episode is not None:
            whole_number("max_steps_in_episode", self.max_steps_in_episode, 1, LONGEST_LIMIT)

    def replace(self, **changes: Any) -> "Params":
        """A copy with these fields changed."""
        return replace(self, **changes)

    @property
    def steps(self) -> np.ndarray:
        """What each move adds to a cell."""
        return np.array(r.STEPS, np.int32) @ np.array([self.boards.shape[3], 1], np.int32)

    def robot_case(self, level: Any, bull: Any, robot: Any) -> jax.Array:
        return self.robot_cases[level, robot, self._offset(robot, bull)]

    def bull_case(self, level: Any, bull: Any, robot: Any) -> jax.Array:
        return self.bull_cases[level, bull, self._offset(bull, robot)]

    def _offset(self, origin: Any, other: Any) -> jax.Array:
        width, side = self.boards.shape[3], 2 * self.reach + 1
        down = row_and_column(other, width)[0] - row_and_column(origin, width)[0]
        right = other - origin - down * width
        is_near = jnp.maximum(abs(down), abs(right)) <= self.reach
        return jnp.where(is_near, (down + self.reach) * side + right + self.reach, side * side)


def row_and_column(cell: Any, width: int) -> tuple[jax.Array, jax.Array]:
    """Cells are never negative, so this skips the sign checks that make `divmod` slow."""
    cell = jnp.asarray(cell, jnp.int32)
    return jax.lax.div(cell, np.int32(width)), jax.lax.rem(cell, np.int32(width))


def params_of(first: Game, games: Any, count: int, starts: np.ndarray | None, limit: int | None) -> Params:
    """For `count` games of one shape. `starts` are state numbers of the first; with None, each game has its own."""
    reach, (height, width) = r.influence(first.rules), first.corral.shape
    shape = count, height * width, (2 * reach + 1) ** 2 + 1
    require_memory(8 * math.prod(shape) + 400 * math.prod(shape[1:]), f"The JAX tables of {count:,} corrals")
    cases, boards, begun = np.zeros((2, *shape), np.uint16), np.empty((count, 2, height, width), bool), []
    known: list[dict[tuple[float, ...], int]] = [{}, {}]
    for level, game in enumerate(games):
        places, (own, offsets, others) = game.coordinates @ (width, 1), _pairs(game, reach)
        by_robot = r.robots_moves(game.rules, others, own, game.n_actions), game.action_masks(others, own)
        by_bull = r.reply_probabilities(game.rules, own, others), r.outcomes(game.rules, own, others)
        for table, rows, seen in zip(cases, (by_robot, by_bull), known, strict=True):
            table[level, places[own], offsets] = _numbered(np.column_stack(rows), seen)
        boards[level] = game.corral.walls, game.corral.pens
        bulls, robots = game.split(np.array([game.start]) if starts is None else starts)
        begun.append(np.column_stack([np.full(len(bulls), level), places[bulls], places[robots]]))
    robot_rows, bull_rows = (np.array(list(seen)) for seen in known)
    possible = np.flatnonzero(bull_rows[:, :-1].any(axis=0))
    return Params(
        boards=jnp.asarray(boards),
        numbers=jnp.asarray(first.cell_numbers.ravel(), jnp.int32),
        starts=jnp.asarray(np.concatenate(begun), jnp.int32),
        robot_cases=jnp.asarray(cases[0]),
        moves=jnp.asarray(robot_rows[:, : first.n_actions], jnp.int32),
        masks=jnp.asarray(robot_rows[:, first.n_actions :], bool),
        bull_cases=jnp.asarray(cases[1]),
        replies=jnp.asarray(bull_rows[:, possible]),
        outcomes=jnp.asarray(bull_rows[:, -1], jnp.int32),
        reach=reach,
        reply_moves=tuple(possible.tolist()),
        max_steps_in_episode=limit,
    )


def _pairs(game: Game, reach: int) -> Sequence[np.ndarray]:
    """Each cell with every other within reach, and with one beyond it if there is any, by the game's numbers."""
    side, places = 2 * reach + 1, game.coordinates
    around = np.lib.stride_tricks.sliding_window_view(
        np.pad(game.cell_numbers, reach, constant_values=-1), (side, side)
    )
    edges = np.concatenate([places.argmin(axis=0), places.argmax(axis=0)])
    farthest = edges[np.abs(places[:, None] - places[edges]).max(axis=2).argmax(axis=1)]
    others = np.column_stack([around[tuple(places.T)].reshape(len(places), -1), farthest]).astype(np.int64)
    own, offsets = np.nonzero(others >= 0)
    return np.ascontiguousarray(own), offsets, others[own, offsets]


def _numbered(rows: np.ndarray, seen: dict[tuple[float, ...], int]) -> np.ndarray:
    """Few rows differ, so each is kept once."""
    as_bytes = np.ascontiguousarray(rows, float).view(f"V{8 * rows.shape[1]}")[:, 0]
    _, firsts, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    return np.array([seen.setdefault(tuple(row), len(seen)) for row in rows[firsts].tolist()])[inverse]
