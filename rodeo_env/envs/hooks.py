"""What a bare env offers to the code that scores through its wrappers. Each hook answers for a list of members."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rodeo_env.core import Game
from rodeo_env.envs.observations import Observer
from rodeo_env.envs.starts import Starts

if TYPE_CHECKING:
    from rodeo_env.envs.levels import LevelSet

clock = count(1).__next__  # it puts resets in order
# While a policy is being called, this is told of each env whose position or masks it reads, and if it copies it.
ON_READ: ContextVar[Callable[["Hooks", bool], None] | None] = ContextVar("ON_READ", default=None)


_seeds_by_process: dict[int, np.random.SeedSequence] = {}  # so that forked workers do not all repeat one bull


def seed_new_envs(seed: int) -> None:
    """From now on, an env that is made in this process and is given no seed takes one that follows from this."""
    _seeds_by_process[os.getpid()] = np.random.SeedSequence([seed, 1])


def seed_for_new_env() -> int | None:
    seeds = _seeds_by_process.get(os.getpid())
    return int(seeds.spawn(1)[0].generate_state(1)[0]) if seeds else None


class Round(NamedTuple):
    """What really happened, in cell numbers."""

    bull: int
    robot: int
    action: int
    moved: int  # where the robot went
    reply: int  # where the bull then went
    outcome: int


Log = list[Round | None]  # None marks a reset


class Setup(NamedTuple):
    """What an env was made with."""

    observer: Observer
    starts: Starts
    level_set: "LevelSet | None"
    spec: EnvSpec | None


class StepCounter:
    """It is told of an env's steps before they are taken, and is no part of that env's state."""

    def __call__(self, count: int, episode: int) -> None:
        """Note `count` steps. `episode` is a number that differs for each reset of each env."""
        raise NotImplementedError


class Hooks:
    """Shared by the single and the vector envs. Wrappers cannot hide these, so they tell what really happened."""

    observer: Observer
    starts: Starts
    level_set: "LevelSet | None" = None
    # While set, a reset passes its options to this, and begins at the level and the states that it returns.
    pin: Callable[[Any], tuple[int | None, np.ndarray]] | None = None
    # While set, this gives the bull's draw in [0, 1), from the bull's cell, the robot's and the action.
    luck: Callable[[int, int, int], float] | None = None
    on_step: StepCounter | None = None
    reset_at = 0  # by `clock`
    _logs: dict[str, list[Log]]

    @property
    def spec(self) -> EnvSpec | None:
        """How the env was made, in a form that survives JSON. It holds a corral file's rows, and not its path."""
        return vars(self).get("spec")

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        if spec is not None:
            keywords = {
                name: each.item() if isinstance(each, np.generic) else each for name, each in spec.kwargs.items()
            }
            corral = keywords.get("corral")
            if isinstance(corral, str | os.PathLike) and Path(corral).exists():
                keywords["corral"] = self.observer.game.corral
            spec = replace(spec, kwargs=keywords)
        vars(self)["spec"] = spec

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as a planner makes, is not the env that is being scored."""
        self.note_read(is_copy=True)
        # While the luck is steered the generator stands still, and a planner that draws from it would seem not to.
        fresh = {"_np_random": np.random.default_rng()} if self.luck else {}
        return vars(self) | {"_logs": {}, "pin": None, "luck": None, "on_step": None} | fresh

    def note_read(self, is_copy: bool = False) -> None:
        if on_read := ON_READ.get():
            on_read(self, is_copy)

    def setup(self) -> list[Setup]:
        return [Setup(self.observer, self.starts, self.level_set, self.spec)]

    def positions(self) -> list[tuple[Game, int]]:
        """Each member's game and state number."""
        raise NotImplementedError

    def take_log(self, reader: str, keep_logging: bool = True) -> list[Log]:
        """Each member's steps and resets since this reader last asked. Nothing is logged before it first asks."""
        logs = self._logs.pop(reader, None) or [[] for _ in range(getattr(self, "num_envs", 1))]
        if keep_logging:
            self._logs[reader] = [[] for _ in logs]
        return logs
