"""The native vector environment of `RodeoProcgen-v0`. A member is one of its sub-envs, and a pack a `LevelPack`."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.envs.levels import LevelPack, LevelSet
from rodeo_env.envs.procgen import RodeoProcgenEnv
from rodeo_env.envs.vector import BULLS, ENDED, ROBOTS, ROUNDS, RodeoVectorEnv
from rodeo_env.utils.jit import compiled
from rodeo_env.utils.pcg64 import NO_SPARE, below

MOST_PACKED_CELLS = 4_000_000  # a larger set is packed anew now and then, with only the levels in play
_shared_pack = lru_cache(maxsize=4)(LevelPack)


class RodeoProcgenVectorEnv(RodeoVectorEnv):
    """Many episodes, each on a level of its own. It takes `RodeoProcgenEnv`'s keywords, and `RodeoVectorEnv`'s.

    Given the same seeds and actions, it returns what a `SyncVectorEnv` of single envs would. A level is made when it
    is first drawn.

    Attributes:
        level: Each member's present level.
    """

    single_class = RodeoProcgenEnv
    usual_limit = 600
    _single: RodeoProcgenEnv
    level_set: LevelSet

    def __init__(self, num_envs: int = 1, *arguments: Any, **keywords: Any) -> None:
        super().__init__(num_envs, *arguments, **keywords)
        self.level_set = self._single.level_set
        self._levels = self.level_set
        self.game_at = self._levels.game_at
        total_cells = len(self.levels) * np.prod(self.game.corral.shape)
        self._pack = _shared_pack(self._levels) if total_cells <= MOST_PACKED_CELLS else LevelPack(self._levels)
        self.level = np.full(self.num_envs, self.levels[0])
        self.spares = np.full(self.num_envs, NO_SPARE)  # with `streams`, the state of each member's generator

    @property
    def levels(self) -> Sequence[int]:
        """The numbers of the set's levels."""
        return self.level_set.numbers

    @property
    def rules(self) -> r.Rules:
        """The tables that the compiled step reads, with every level that has been drawn side by side."""
        return self._pack.rules

    def positions(self) -> list[tuple[Game, int]]:
        """Return each member's game and state number."""
        positions = []
        for level, (bull, robot) in zip(self.level.tolist(), self.own_cells().T.tolist(), strict=True):
            game = self.game_at(level)
            positions.append((game, r.state_number(game.n_cells, bull, robot)))
        return positions

    def own_cells(self) -> np.ndarray:
        """Return a row of the bulls' cells and a row of the robots', numbered as in each member's own level."""
        return self.episodes[BULLS : ROBOTS + 1] % self._pack.span

    def put(self, chosen: np.ndarray | slice, levels: np.ndarray, cells: np.ndarray | None = None) -> None:
        """Put the chosen members on `levels`: at the starts, or on `cells`, which are laid out as in `own_cells`."""
        slots = self._pack.slots_of(levels)
        self.level[chosen] = levels
        packed_cells = self._pack.starts[slots].T if cells is None else cells + slots * self._pack.span
        self.episodes[BULLS : ROBOTS + 1, chosen] = packed_cells

    def observe(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the present observations of the chosen members, by default all."""
        bulls = self.episodes[BULLS, chosen]
        robots = self.episodes[ROBOTS, chosen]
        return _grids(self.rules.cells, self._pack.boards, bulls, robots)

    def member_infos(self) -> dict[str, np.ndarray]:
        """Return the parts of `info` that describe where each member now stands, its level among them."""
        return super().member_infos() | {"level": self.level.copy()}

    def _as_singles(self) -> Iterator[RodeoProcgenEnv]:
        for level, _ in zip(self.level.tolist(), super()._as_singles(), strict=True):
            self._single.level = level
            yield self._single

    def _choose(self, options: dict[str, Any] | None) -> Any:
        return self._single.choose(options)

    def _begin(self, chosen: np.ndarray, choice: Any) -> None:
        level, states = (None, None) if choice is None else choice
        if level is None or states is None:
            self._draw_levels(chosen)
        else:
            chosen_states = np.resize(states, self.num_envs)[chosen]
            cells = np.array(self.game_at(level).split(chosen_states))
            self.put(chosen, np.full(len(chosen_states), level), cells)
        self.episodes[ROUNDS : ENDED + 1, chosen] = 0

    def _move_to_pinned(self, chosen: np.ndarray, level: int | None, states: np.ndarray) -> None:
        self._begin(chosen, (level, states))

    def _starts_for_step(self, restarts: bool) -> np.ndarray:
        """If `restarts`, move the ended members to newly drawn levels. Return no states, so that they start there."""
        if restarts:
            ended = self.episodes[ENDED] > 0
            if ended.any():
                self._draw_levels(ended)
        return np.empty(0, np.int64)

    def _draw_levels(self, chosen: np.ndarray) -> None:
        """Put each chosen member at the start of a level that its own generator draws."""
        span = self._pack.span
        if len(self._pack.slots) * span > max(MOST_PACKED_CELLS, 2 * self.num_envs * span):
            self._repack()
        levels = self.levels
        indices = _draw_indices(self.streams, self.spares, np.flatnonzero(chosen), len(levels))
        # A range may be far too long to turn into an array.
        drawn_levels = levels[0] + indices if isinstance(levels, range) else np.take(levels, indices)
        self.put(chosen, drawn_levels)

    def _repack(self) -> None:
        """Replace the pack with one that holds only the levels in play."""
        cells = self.own_cells()
        self._pack = LevelPack(self._levels)
        self.put(slice(None), self.level, cells)

    def _reseed(self, members: Any, seeds: list[Any]) -> None:
        super()._reseed(members, seeds)
        self.spares[members] = NO_SPARE

    def _info(self, flags: np.ndarray, present: np.ndarray) -> dict[str, Any]:
        return super()._info(flags, present) | {"level": self.level * present, "_level": present.copy()}


@compiled
def _draw_indices(streams: np.ndarray, spares: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
    """Draw a whole number below `count` from each of these members' generators."""
    drawn = np.empty(len(members), np.int64)
    for index in range(len(members)):
        drawn[index] = below(streams, spares, members[index], count)
    return drawn


@compiled
def _grids(cells: np.ndarray, boards: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """Return the `"grid"` observation for each pair of cell numbers in a pack."""
    span = boards.shape[2] * boards.shape[3]
    grids = np.zeros((len(bulls), 4, *boards.shape[2:]), np.float32)
    flat_grids = grids.reshape(len(bulls), 4 * span)
    flat_boards = boards.reshape(len(boards), 2 * span)
    for member in range(len(bulls)):
        grid = flat_grids[member]
        board = flat_boards[bulls[member] // span]
        bull = cells[bulls[member]]
        robot = cells[robots[member]]
        for index in range(2 * span):
            grid[index] = board[index]
        grids[member, 2, bull.row, bull.column] = 1.0
        grids[member, 3, robot.row, robot.column] = 1.0
    return grids
