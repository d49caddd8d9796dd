"""`RodeoProcgen-v0`: a new corral each episode."""

from typing import Any

import gymnasium as gym

from rodeo_env.core import Cell, Game
from rodeo_env.envs.levels import UNLIMITED, LevelSet
from rodeo_env.envs.single import RodeoEnv
from rodeo_env.envs.starts import Starts
from rodeo_env.generator import generate
from rodeo_env.rules import OPTIONS
from rodeo_env.utils import InputError, one_of, refuse_keywords, whole_number

KEYWORDS = ("num_levels", "start_level", "size", "kind", "density", *OPTIONS, "observation", "render_mode")


class RodeoProcgenEnv(RodeoEnv):
    """Rodeo on a corral that each reset draws from a seeded set. Level k is `Corral.generate(seed=k)`.

    It differs from `RodeoEnv` in these ways.

    ## Observation Space
    Always `"grid"`, the one kind that shows the corral.

    ## Starting State
    A level drawn uniformly from the set, or `reset(options={"level": k})`, at its own `B` and `C`.

    ## Information
    `level` as well.

    ## Arguments
    - `num_levels`, `start_level`: the set. With `num_levels=0` it has no practical end.
    - `size`, `kind`, `density`: as for `Corral.generate`.
    - `sight`, `can_wait`, `cut_corners`, `lethal`, `temper`: every level has a finite T* under them.
    """

    def __init__(
        self,
        num_levels: int = 200,
        start_level: int = 0,
        size: int | Cell = 7,
        kind: str = "open",
        density: float | None = None,
        observation: str = "grid",
        render_mode: str | None = None,
        **rules: Any,
    ) -> None:
        refuse_keywords(rules, KEYWORDS)
        one_of("observation", observation, ("grid",))
        self.num_levels = whole_number("num_levels", num_levels, 0, UNLIMITED)
        self.level = first = whole_number("start_level", start_level)
        self.levels = range(first, first + (self.num_levels or UNLIMITED))
        rules = Game(**rules).options
        generate(size, first, kind, density, **rules)  # bad arguments are named here, before they are hashed
        size = tuple(size) if isinstance(size, list) else size
        self.level_set: LevelSet = LevelSet(self.levels, size, kind, density, tuple(rules.items()))
        super().__init__(self.game_at(first).corral, observation=observation, render_mode=render_mode, **rules)

    def game_at(self, level: int) -> Game:
        return self.level_set.game_at(level)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        cells = dict(options or {})
        level = cells.pop("level", None)
        if level is None and cells:
            raise InputError(f"the reset option {next(iter(cells))!r} needs a 'level' to go with it")
        states = None if level is None else Starts(self.game_at(level), False).choose(cells)
        if self.pin:
            level, states = self.pin(options)
        gym.Env.reset(self, seed=seed)
        self.level = self.levels[self.np_random.integers(len(self.levels))] if level is None else int(level)
        self._use(self.game_at(self.level), self.observer.kind, False)
        observation, info = self._begin(self.starts.states if states is None else states)
        return observation, info | {"level": self.level}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated, truncated, info | {"level": self.level}
