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

UNLIMITED = 2**31  # the number of levels that `num_levels=0` stands for
USUAL_LEVELS = 200  # the default `num_levels`
FIRST_UNSEEN = 1_000_000  # the lowest level that is held out from training

RuleItems = tuple[tuple[str, Any], ...]  # a game's options, in a form that can be hashed


@dataclass(frozen=True)
class LevelSet:
    """A set of numbered levels that share their shape and their rules.

    Level k is `corrals[k]` or, with no such list, `Corral.generate(seed=k)` of the kinds taken in turn.
    """

    numbers: Sequence[int]  # a range, or a tuple of the levels that an agent is scored on
    size: int | Cell
    kinds: tuple[str, ...]
    density: float | None
    corrals: tuple[Corral, ...]
    rules: RuleItems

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
        """Check the keywords of `RodeoProcgen-v0`, and build the set that they describe."""
        first = whole_number("start_level", start_level)
        options = Game(**rules).options
        kinds = tuple(kind) if isinstance(kind, list | tuple) and kind else (kind,)

        listed_corrals: tuple[Corral, ...] = ()
        if corrals is None:
            for name in kinds:
                generate(size, first, name, density, **options)  # bad arguments are named here, before they are hashed
            available = UNLIMITED
        else:
            is_list = isinstance(corrals, list | tuple) and len(corrals) > 0
            if not is_list or (size, kinds, density) != (7, ("open",), None):
                raise InputError(
                    "corrals must be a list of one or more corrals, and cannot be combined with size, kind or density"
                )
            listed_corrals = _load_corrals_of_one_shape(corrals)
            whole_number("start_level", first, 0, len(listed_corrals) - 1)
            available = len(listed_corrals) - first

        if num_levels is None:
            num_levels = available if listed_corrals else USUAL_LEVELS
        count = whole_number("num_levels", num_levels, 0, available)
        if count == 0:
            count = available
        size = tuple(size) if isinstance(size, list) else size
        return cls(range(first, first + count), size, kinds, density, listed_corrals, tuple(options.items()))

    @property
    def keywords(self) -> dict[str, Any]:
        """Plain data from which `of` builds this set again."""
        if self.corrals:
            source: dict[str, Any] = {"corrals": [list(corral.rows) for corral in self.corrals]}
        else:
            size = list(self.size) if isinstance(self.size, tuple) else self.size
            source = {"size": size, "kind": list(self.kinds), "density": self.density}
        num_levels = 0 if len(self.numbers) == UNLIMITED else len(self.numbers)
        return {"num_levels": num_levels, "start_level": self.numbers[0], **source, **dict(self.rules)}

    def game_at(self, level: int) -> Game:
        """Return the game of any level, whether or not it is among `numbers`."""
        if self.corrals:
            level = whole_number("level", level, 0, len(self.corrals) - 1)
            corral = self.corrals[level]
            return _listed_game(corral, corral.name, self.rules)
        level = whole_number("level", level)
        kind = self.kinds[level % len(self.kinds)]
        return _generated_game(level, self.size, kind, self.density, self.rules)

    @property
    def first_unseen(self) -> int:
        """The first held-out level to report on after training. For a list of corrals, the set's own first level."""
        if self.corrals:
            return self.numbers[0]
        return max(FIRST_UNSEEN, self.numbers[-1] + 1)

    def finite_numbers(self) -> Sequence[int]:
        """Return the levels' numbers, or raise `InputError` if the set is endless."""
        if len(self.numbers) == UNLIMITED:
            raise InputError("num_levels=0 is an endless set; give a number of levels to score")
        return self.numbers


def _load_corrals_of_one_shape(sources: Sequence[CorralLike]) -> tuple[Corral, ...]:
    corrals = tuple(Corral.load(source) for source in sources)
    shape = corrals[0].shape
    for corral in corrals:
        if corral.shape != shape:
            raise InputError(f"corrals must have one shape, and {corral.name} is {corral.shape}, not {shape}")
    return corrals


@lru_cache(maxsize=4096)
def _generated_game(level: int, size: int | Cell, kind: str, density: float | None, rules: RuleItems) -> Game:
    options = dict(rules)
    corral = generate(size, level, kind, density, **options)
    return Game(corral, **options)


@lru_cache(maxsize=4096)
def _listed_game(corral: Corral, name: str, rules: RuleItems) -> Game:
    """Return a corral's game. The name is part of the cache's key, since corrals that differ only in it are equal."""
    return Game(corral, **dict(rules))


class LevelPack:
    """The levels that have been drawn, as one corral in separate parts, so that one game's kernels step them all.

    Each level has a slot, and its cells are numbered from `slot * span`, where `span` is rows × columns. Levels are
    only ever added.
    """

    def __init__(self, levels: LevelSet) -> None:
        game = levels.game_at(levels.numbers[0])
        self.levels = levels
        self.span = int(np.prod(game.corral.shape))
        self.slots: dict[int, int] = {}  # by level
        self.rules: Rules = game.rules._replace(cells=np.zeros(0, CELL))
        self.boards = np.zeros((0, 2, *game.corral.shape), bool)  # walls and pens
        self.starts = np.zeros((0, 2), np.int64)  # the bull's cell and the robot's

    def slots_of(self, levels: np.ndarray) -> np.ndarray:
        """Return the slot of each level, and add to the pack those that it lacks."""
        slots = [self.slots[level] if level in self.slots else self._add(level) for level in levels.tolist()]
        return np.array(slots, int)

    def _add(self, level: int) -> int:
        """Copy a level's tables into the next free slot, and return that slot."""
        game = self.levels.game_at(level)
        slot = len(self.slots)
        if slot == len(self.starts):
            self._grow(2 * slot + 16)

        first_cell = slot * self.span
        cells = game.rules.cells.copy()
        is_open = cells["next"] >= 0
        cells["next"] += first_cell * is_open  # a wall stays -1
        self.rules.cells[first_cell : first_cell + len(cells)] = cells
        self.boards[slot] = (game.corral.walls, game.corral.pens)
        self.starts[slot] = np.add(game.start_cells, first_cell)
        self.slots[level] = slot
        return slot

    def _grow(self, n_slots: int) -> None:
        cells = np.resize(self.rules.cells, n_slots * self.span)
        self.rules = self.rules._replace(cells=cells)
        self.boards = np.resize(self.boards, (n_slots, *self.boards.shape[1:]))
        self.starts = np.resize(self.starts, (n_slots, 2))
