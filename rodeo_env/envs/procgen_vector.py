"""The native vector environment of `RodeoProcgen-v0`."""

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
        self.level_set = self._levels = self._single.level_set
        self.game_at = self._levels.game_at
        fits = len(self.levels) * np.prod(self.game.corral.shape) <= MOST_PACKED_CELLS
        self._pack = _shared_pack(self._levels) if fits else LevelPack(self._levels)
        self.level = np.full(self.num_envs, self.levels[0])
        self.spares = np.full(self.num_envs, NO_SPARE)  # with `streams`, the state of each member's generator

    @property
    def levels(self) -> Sequence[int]:
        return self.level_set.numbers

    @property
    def rules(self) -> r.Rules:
        return self._pack.rules

    def positions(self) -> list[tuple[Game, int]]:
        games = map(self.game_at, self.level.tolist())
        return [
            (game, r.state_number(game.n_cells, *cells))
            for game, cells in zip(games, self.own_cells().T.tolist(), strict=True)
        ]

    def own_cells(self) -> np.ndarray:
        return self.episodes[BULLS : ROBOTS + 1] % self._pack.span

    def put(self, chosen: np.ndarray | slice, levels: np.ndarray, cells: np.ndarray | None = None) -> None:
        """Put members on levels: at their starts, or on these cells, by each level's own numbers."""
        slots = self._pack.slots_of(levels)
        self.level[chosen] = levels
        self.episodes[BULLS : ROBOTS + 1, chosen] = (
            self._pack.starts[slots].T if cells is None else cells + slots * self._pack.span
        )

    def observe(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        return _grids(self.rules.cells, self._pack.boards, self.episodes[BULLS, chosen], self.episodes[ROBOTS, chosen])

    def _as_singles(self) -> Iterator[RodeoProcgenEnv]:
        for level, _ in zip(self.level.tolist(), super()._as_singles(), strict=True):
            self._single.level = level
            yield self._single

    def _choose(self, options: dict[str, Any] | None) -> Any:
        return self._single.choose(options)

    def _begin(self, chosen: np.ndarray, choice: Any) -> None:
        if choice is None or choice[0] is None:
            self._draw(chosen)
        else:
            level, states = choice
            cells = np.array(self.game_at(level).split(np.resize(states, self.num_envs)[chosen]))
            self.put(chosen, np.full(cells.shape[1], level), cells)
        self.episodes[ROUNDS : ENDED + 1, chosen] = 0

    def _pinned(self, chosen: np.ndarray, level: int | None, states: np.ndarray) -> None:
        self._begin(chosen, (level, states))

    def _starts_for_step(self, restarts: bool) -> np.ndarray:
        if restarts and (ended := self.episodes[ENDED] > 0).any():
            self._draw(ended)
        return np.empty(0, np.int64)

    def _draw(self, chosen: np.ndarray) -> None:
        if len(self._pack.slots) * self._pack.span > max(MOST_PACKED_CELLS, 2 * self.num_envs * self._pack.span):
            cells, self._pack = self.own_cells(), LevelPack(self._levels)
            self.put(slice(None), self.level, cells)
        levels = self.levels
        draws = _draws(self.streams, self.spares, np.flatnonzero(chosen), len(levels))
        self.put(chosen, levels[0] + draws if isinstance(levels, range) else np.take(levels, draws))

    def _reseed(self, members: Any, seeds: list[Any]) -> None:
        super()._reseed(members, seeds)
        self.spares[members] = NO_SPARE

    def _info(self, flags: np.ndarray, present: np.ndarray) -> dict[str, Any]:
        return super()._info(flags, present) | {"level": self.level * present, "_level": present.copy()}

    def member_infos(self) -> dict[str, np.ndarray]:
        return super().member_infos() | {"level": self.level.copy()}


@compiled
def _draws(streams: np.ndarray, spares: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
    drawn = np.empty(len(members), np.int64)
    for at in range(len(members)):
        drawn[at] = below(streams, spares, members[at], count)
    return drawn


@compiled
def _grids(cells: np.ndarray, boards: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    span = boards.shape[2] * boards.shape[3]
    grids = np.zeros((len(bulls), 4, *boards.shape[2:]), np.float32)
    flat, packed = grids.reshape(len(bulls), 4 * span), boards.reshape(len(boards), 2 * span)
    for at in range(len(bulls)):
        grid, board, bull, robot = flat[at], packed[bulls[at] // span], cells[bulls[at]], cells[robots[at]]
        for place in range(2 * span):
            grid[place] = board[place]
        grids[at, 2, bull.row, bull.column] = grids[at, 3, robot.row, robot.column] = 1.0
    return grids
