"""The hooks that a bare env offers to the code that scores through its wrappers.

A bare env is one without its wrappers. Each hook answers for a list of members: the sub-envs of a vector env, or the
one single env.
"""

import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rodeo_env.core import Game
from rodeo_env.envs.observations import Observer
from rodeo_env.envs.starts import Starts
from rodeo_env.utils import user_path

if TYPE_CHECKING:
    from rodeo_env.envs.levels import LevelSet

clock = count(1).__next__  # each call returns a larger number, which puts resets in order
# While a policy is being called, this callback is given each env whose position or masks the policy reads, and
# whether the policy is copying that env.
ON_READ: ContextVar[Callable[["Hooks", bool], None] | None] = ContextVar("ON_READ", default=None)


_seeds_by_process: dict[int, np.random.SeedSequence] = {}  # so that forked workers do not all repeat one bull


def seed_new_envs(seed: int) -> None:
    """Derive from `seed` the seed of every env that this process makes from now on and does not seed itself."""
    _seeds_by_process[os.getpid()] = np.random.SeedSequence([seed, 1])


def seed_for_new_env() -> int | None:
    """Return the next seed that `seed_new_envs` provides, or None if this process has not called it."""
    seeds = _seeds_by_process.get(os.getpid())
    if seeds is None:
        return None
    [child] = seeds.spawn(1)
    return int(child.generate_state(1)[0])


class Round(NamedTuple):
    """One round as the bare env played it, in cell numbers."""

    bull: int
    robot: int
    action: int
    moved: int  # where the robot went
    reply: int  # where the bull then went
    outcome: int


Log = list[Round | None]  # None marks a reset


class Setup(NamedTuple):
    """The parts that an env was made with."""

    observer: Observer
    starts: Starts
    level_set: "LevelSet | None"
    spec: EnvSpec | None


class StepCounter:
    """A callback that is told of an env's steps before they are taken. It is no part of that env's state."""

    def __call__(self, count: int, episode: int) -> None:
        """Note `count` steps. `episode` is a number that differs for each reset of each env."""
        raise NotImplementedError


class Hooks:
    """A base of the single and the vector envs. Wrappers cannot hide its hooks, so they tell what really happened."""

    observer: Observer
    starts: Starts
    level_set: "LevelSet | None" = None
    # While set, a reset passes its options to this, and begins at the level and the states that it returns.
    pin: Callable[[Any], tuple[int | None, np.ndarray]] | None = None
    # While set, this gives the bull's draw in [0, 1), from the bull's cell, the robot's and the action.
    luck: Callable[[int, int, int], float] | None = None
    on_step: StepCounter | None = None
    reset_at = 0  # the time of the latest reset, by `clock`
    _logs: dict[str, list[Log]]  # by reader, a log for each member

    @property
    def spec(self) -> EnvSpec | None:
        """The env's spec, in a form that survives JSON. It holds a corral file's rows, and not its path."""
        return vars(self).get("spec")

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        if spec is not None:
            keywords = dict(spec.kwargs)
            for name, value in spec.kwargs.items():
                if isinstance(value, np.generic):
                    keywords[name] = value.item()
            corral = keywords.get("corral")
            if isinstance(corral, str | os.PathLike) and user_path(corral).exists():
                keywords["corral"] = self.observer.game.corral
            spec = replace(spec, kwargs=keywords)
        vars(self)["spec"] = spec

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the hooks: a copy, such as a planner makes, is not the env that is being scored."""
        self.note_read(is_copy=True)
        state: dict[str, Any] = vars(self) | {"_logs": {}, "pin": None, "luck": None, "on_step": None}
        if self.luck:
            # While `luck` gives the bull's draws, the env's generator never advances. Every copy would then draw the
            # same numbers, and a planner that samples from its copy would look deterministic.
            state["_np_random"] = np.random.default_rng()
        return state

    def note_read(self, is_copy: bool = False) -> None:
        """Tell the `ON_READ` callback, if one is set, that this env is being read or copied."""
        on_read = ON_READ.get()
        if on_read:
            on_read(self, is_copy)

    def setup(self) -> list[Setup]:
        """Return the parts that the env was made with, as a list of one."""
        return [Setup(self.observer, self.starts, self.level_set, self.spec)]

    def positions(self) -> list[tuple[Game, int]]:
        """Return each member's game and state number."""
        raise NotImplementedError

    def take_log(self, reader: str, keep_logging: bool = True) -> list[Log]:
        """Return and clear each member's log of steps and resets for `reader`, a name that the caller picks.

        Logging for a reader starts at its first call, and stops at a call with `keep_logging` false.
        """
        logs = self._logs.pop(reader, None)
        if not logs:
            n_members = getattr(self, "num_envs", 1)
            logs = [[] for _ in range(n_members)]
        if keep_logging:
            self._logs[reader] = [[] for _ in logs]
        return logs
