"""A set of corrals of one shape, and their tables packed side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from rodeo_env.core import Cell, Corral, CorralLike, Game
from rodeo_env.generator import generate
from rodeo_env.rules import CELL, Rules
from rodeo_env.utils import InputError, whole_number

UNLIMITED = 2**31
USUAL_LEVELS = 200
FIRST_UNSEEN = 1_000_000


@dataclass(frozen=True)
class LevelSet:
    """Level k is `corrals[k]` or, with no such list, `Corral.generate(seed=k)` of the kinds taken in turn."""

    numbers: Sequence[int]  # a range, or a tuple of the levels that an agent is scored on
    size: int | Cell
    kinds: tuple[str, ...]
    density: float | None
    corrals: tuple[Corral, ...]
    rules: tuple[tuple[str, Any], ...]

    @classmethod
    def of(
        cls,
        num_levels: int | None = None,
        start_level: int = 0,
        size: int | Cell = 7,
        kind: str | Sequence[str] = "open",
        density: float | None = None,
        corrals: Sequence[CorralLike] | None = None,
        **rules: Any,
    ) -> "LevelSet":
        """From the keywords of `RodeoProcgen-v0`."""
        first, options = whole_number("start_level", start_level), Game(**rules).options
        kinds = tuple(kind) if isinstance(kind, list | tuple) and kind else (kind,)
        own: tuple[Corral, ...] = ()
        if corrals is None:
            most = UNLIMITED
            for each in kinds:
                generate(size, first, each, density, **options)  # bad arguments are named here, before they are hashed
        else:
            is_list = isinstance(corrals, list | tuple) and len(corrals) > 0
            if not is_list or (size, kinds, density) != (7, ("open",), None):
                raise InputError("corrals must be a list of one or more, given without size, kind or density")
            own = tuple(map(Corral.load, corrals))
            if odd := next((corral for corral in own if corral.shape != own[0].shape), None):
                raise InputError(f"corrals must have one shape, and {odd.name} is {odd.shape}, not {own[0].shape}")
            most = len(own) - whole_number("start_level", first, 0, len(own) - 1)
        if num_levels is None:
            num_levels = most if own else USUAL_LEVELS
        count = whole_number("num_levels", num_levels, 0, most)
        size = tuple(size) if isinstance(size, list) else size
        return cls(range(first, first + (count or most)), size, kinds, density, own, tuple(options.items()))

    @property
    def keywords(self) -> dict[str, Any]:
        """Plain data from which `of` builds this set again."""
        if self.corrals:
            source: dict[str, Any] = {"corrals": [list(corral.rows) for corral in self.corrals]}
        else:
            size = list(self.size) if isinstance(self.size, tuple) else self.size
            source = {"size": size, "kind": list(self.kinds), "density": self.density}
        count = len(self.numbers) % UNLIMITED
        return {"num_levels": count, "start_level": self.numbers[0], **source, **dict(self.rules)}

    def game_at(self, level: int) -> Game:
        if self.corrals:
            return _game(self.corrals[whole_number("level", level, 0, len(self.corrals) - 1)], self.rules)
        level = whole_number("level", level)
        return _level(level, self.size, self.kinds[level % len(self.kinds)], self.density, self.rules)

    @property
    def first_unseen(self) -> int:
        """Where the levels to report on begin, after training on this set. A list of corrals has no others."""
        return self.numbers[0] if self.corrals else max(FIRST_UNSEEN, self.numbers[-1] + 1)

    def finite_numbers(self) -> Sequence[int]:
        if len(self.numbers) == UNLIMITED:
            raise InputError("num_levels=0 is an endless set; give a number of levels to score")
        return self.numbers


@lru_cache(maxsize=4096)
def _level(level: int, size: int | Cell, kind: str, density: float | None, rules: Any) -> Game:
    return Game(generate(size, level, kind, density, **dict(rules)), **dict(rules))


@lru_cache(maxsize=4096)
def _game(corral: Corral, rules: Any) -> Game:
    return Game(corral, **dict(rules))


class LevelPack:
    """The levels that have been drawn, as one corral in separate parts, so that one game's kernels step them all.

    Each level has a slot, and its cells are numbered from `slot * span`. Levels are only ever added.
    """

    def __init__(self, levels: LevelSet) -> None:
        game = levels.game_at(levels.numbers[0])
        self.levels, self.span, self.slots = levels, int(np.prod(game.corral.shape)), dict[int, int]()
        self.rules: Rules = game.rules._replace(cells=np.zeros(0, CELL))
        self.boards = np.zeros((0, 2, *game.corral.shape), bool)  # walls and pens
        self.starts = np.zeros((0, 2), np.int64)  # the bull's cell and the robot's

    def slots_of(self, levels: np.ndarray) -> np.ndarray:
        return np.array(
            [self.slots[level] if level in self.slots else self._add(level) for level in levels.tolist()], int
        )

    def _add(self, level: int) -> int:
        game, slot = self.levels.game_at(level), len(self.slots)
        if slot == len(self.starts):
            room = 2 * slot + 16
            self.rules = self.rules._replace(cells=np.resize(self.rules.cells, room * self.span))
            self.boards, self.starts = (np.resize(each, (room, *each.shape[1:])) for each in (self.boards, self.starts))
        first, cells = slot * self.span, game.rules.cells.copy()
        cells["next"] += first * (cells["next"] >= 0)
        self.rules.cells[first : first + len(cells)] = cells
        self.boards[slot], self.starts[slot] = (game.corral.walls, game.corral.pens), np.add(game.start_cells, first)
        self.slots[level] = slot
        return slot
