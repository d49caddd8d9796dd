"""A seeded set of corrals."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rodeo_env.core import Cell, Game
from rodeo_env.generator import generate
from rodeo_env.utils import InputError, whole_number

UNLIMITED = 2**31


@dataclass(frozen=True)
class LevelSet:
    """Level k is `Corral.generate(seed=k)`."""

    numbers: range
    size: int | Cell
    kind: str
    density: float | None
    rules: tuple[tuple[str, Any], ...]

    def game_at(self, level: int) -> Game:
        return _level(whole_number("level", level), self.size, self.kind, self.density, self.rules)

    def finite_numbers(self) -> range:
        if len(self.numbers) == UNLIMITED:
            raise InputError("num_levels=0 is an endless set; give a number of levels to score")
        return self.numbers


@lru_cache(maxsize=4096)
def _level(level: int, size: int | Cell, kind: str, density: float | None, rules: Any) -> Game:
    return Game(generate(size, level, kind, density, **dict(rules)), **dict(rules))
