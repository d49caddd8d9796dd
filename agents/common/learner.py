"""What the learners share: a schedule that can be stopped and resumed anywhere, and saving."""

import copy
import dataclasses
import os
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

import rodeo_env
from rodeo_agents.common import storage
from rodeo_agents.common.base import Agent
from rodeo_agents.common.storage import Snapshot
from rodeo_env.adapters import Critic, WrappedEnv
from rodeo_env.core import Game
from rodeo_env.envs import Grid, Starts
from rodeo_env.evaluation import SHORTEST_LIMIT
from rodeo_env.utils import InputError, refuse_keywords, whole_number


class Learner(Agent):
    """An agent that learns from sampled steps of its own copy of the env's game.

    Keywords are the fields of its settings class, in `rodeo_agents.settings`.
    """

    needs_one_game: ClassVar[bool] = True
    settings_class: ClassVar[type[Any]]
    steps_per_call: ClassVar[int]  # Ctrl-C and progress wait for at most this many steps

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed=seed)
        if layer := next(iter(WrappedEnv(env).active(rewards=True)), None):
            raise InputError(f"this learner steps its own copy of the game, so {type(layer).__name__} would do nothing")
        refuse_keywords(settings, [field.name for field in dataclasses.fields(self.settings_class)])
        self.settings: Any = self.settings_class(**settings).for_game(self.game)
        self.level_set = WrappedEnv(env).setup.level_set
        if self.level_set:  # where no corral is named, it plays the first level that it has not seen
            self.game = self.level_set.game_at(self.level_set.first_unseen)
            self.observer = Grid(self.game)
        self.steps = 0
        self.schedule = (0, 0)  # the steps at which the present schedule begins and ends
        self.curve: list[dict[str, float]] = []  # exact scores that the commands note; learning never reads it
        self._homes: set[Path] = set()

    @property
    def stride(self) -> int:
        """Training stops only at multiples of this many steps."""
        return 1

    def learn(self, total_timesteps: float | None = None, progress: Callable[[int], None] | None = None) -> Self:
        """Train for more steps, on a new schedule.

        Args:
            total_timesteps: At most this many, by default the settings' `steps`, which the other defaults follow. A
                network takes at least one rollout.
            progress: Called now and then with the steps done.

        Returns:
            The agent itself.
        """
        self.plan(self.settings.steps if total_timesteps is None else total_timesteps)
        while self.steps < self.schedule[1]:
            self.train_until(self.steps + self.steps_per_call)
            if progress:
                progress(self.steps)
        return self

    def plan(self, total_timesteps: float) -> None:
        """Begin a schedule of at most this many steps, but at least one `stride`."""
        if isinstance(total_timesteps, float) and total_timesteps.is_integer():
            total_timesteps = int(total_timesteps)
        strides = max(1, whole_number("total_timesteps", total_timesteps, 1) // self.stride)
        self.schedule = self.steps, self.steps + strides * self.stride

    def train_until(self, step: int) -> None:
        """Follow the schedule up to `step`. Where it is cut into calls makes no difference."""
        goal = min(-(-step // self.stride) * self.stride, self.schedule[1])
        while self.steps < goal:
            count = min(goal - self.steps, max(1, self.steps_per_call // self.stride) * self.stride)
            self._train(count)
            self.steps += count

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the agent, with all that it needs to go on learning.

        Args:
            path: A folder.
            overwrite: Replace another agent that is saved there.

        Raises:
            FileExistsError: The folder holds another agent, and `overwrite` is False.
        """
        folder = Path(path)
        if storage.holds_agent(folder) and not overwrite and folder.resolve() not in self._homes:
            raise FileExistsError(f"{folder} holds another saved agent; pass overwrite=True to replace it")
        storage.write(folder, self.snapshot())
        self.belongs_in(folder)

    def belongs_in(self, folder: Path) -> None:
        self._homes.add(folder.resolve())

    def snapshot(self) -> Snapshot:
        header = {
            "agent": self.kind,
            "rodeo_version": rodeo_env.__version__,
            "corral_name": self.game.corral.name,
            "game": self.game.keywords,
            "observation": self.observer.kind,
            "time_limit": self.time_limit,
            "seed": self.seed,
            "settings": dataclasses.asdict(self.settings),
            "steps": self.steps,
            "schedule": list(self.schedule),
            "curve": list(self.curve),
        }
        if self.level_set:
            header["levels"] = self.level_set.keywords
        return Snapshot.of(header, self._arrays())

    def restore(self, snapshot: Snapshot) -> None:
        header = snapshot.header
        self.steps, self.curve = whole_number("steps", header["steps"]), list(header["curve"])
        begin, end = (whole_number("schedule", step) for step in header["schedule"])
        self.schedule = begin, end
        self._restore(snapshot.arrays())

    @property
    def _episode_steps(self) -> int:
        return self.settings.episode_steps or self.time_limit or SHORTEST_LIMIT

    @cached_property
    def _starts(self) -> Starts:
        """Not built until training begins, so that playing a saved agent needs no graph search."""
        return Starts(self.game, self.settings.random_starts > 0, self.settings.random_starts)

    def critic(self) -> Critic:
        """How `diagnose` reads this learner's estimates."""
        raise InputError(f"{type(self).__name__} has no critic that `diagnose` can read; pass one as `critic=`")

    def _like(self, game: Game) -> Agent:
        agent = copy.copy(self)  # with all that it has learned
        agent.game, agent.follows_levels = game, False
        return agent

    @abstractmethod
    def _train(self, count: int) -> None: ...

    @abstractmethod
    def _arrays(self) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def _restore(self, arrays: dict[str, np.ndarray]) -> None: ...
