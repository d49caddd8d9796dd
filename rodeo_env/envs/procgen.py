"""`RodeoProcgen-v0`: a new corral each episode."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs.levels import LevelSet
from rodeo_env.envs.single import RodeoEnv
from rodeo_env.envs.starts import Starts
from rodeo_env.rules import OPTIONS
from rodeo_env.utils import InputError, one_of, refuse_keywords

KEYWORDS = ("num_levels", "start_level", "size", "kind", "density", "corrals", *OPTIONS, "observation", "render_mode")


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
    - `num_levels`, `start_level`: the set, by default 200 levels from 0. With `num_levels=0` it has no practical end.
    - `size`, `kind`, `density`: as for `Corral.generate`. Levels take a list of kinds in turn.
    - `corrals`: a list of your own, all of one shape, in place of generated ones.
    - `sight`, `can_wait`, `cut_corners`, `lethal`, `temper`: every generated level has a finite T* under them.
    """

    def __init__(self, observation: str = "grid", render_mode: str | None = None, **keywords: Any) -> None:
        refuse_keywords(keywords, KEYWORDS)
        one_of("observation", observation, ("grid",))
        self.level_set: LevelSet = LevelSet.of(**keywords)
        self.level = self.levels[0]
        game = self.game_at(self.level)
        super().__init__(game.corral, observation=observation, render_mode=render_mode, **game.options)

    @property
    def levels(self) -> Sequence[int]:
        """The numbers of the set's levels."""
        return self.level_set.numbers

    def game_at(self, level: int) -> Game:
        """Return the game of any level, in the set or not."""
        return self.level_set.game_at(level)

    def choose(self, options: dict[str, Any] | None) -> tuple[int | None, np.ndarray | None]:
        """Return the level and the start states that a reset's options ask for, or two Nones if they are empty.

        Any other option without a `level` raises `InputError`.
        """
        cells = dict(options or {})
        level = cells.pop("level", None)
        if level is not None:
            starts = Starts(self.game_at(level), random=False)
            return level, starts.choose(cells)
        if cells:
            raise InputError(f"the reset option {next(iter(cells))!r} needs a 'level' to go with it")
        return None, None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode on the level that `options` names, or else on one that is drawn from the set.

        While the `pin` hook is set, it chooses in place of `options`.
        """
        level, states = self.pin(options) if self.pin else self.choose(options)
        gym.Env.reset(self, seed=seed)
        if level is None:
            index = int(self.np_random.integers(len(self.levels)))
            self.level = self.levels[index]
        else:
            self.level = int(level)
        self._set_game(self.game_at(self.level), self.observer.kind, random_start=False)
        if states is None:
            states = self.starts.states
        observation, info = self._begin(states)
        return observation, info | {"level": self.level}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play one round as `RodeoEnv.step` does, and add the level to the info."""
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated, truncated, info | {"level": self.level}
