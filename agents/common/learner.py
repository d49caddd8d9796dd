"""The base class of the agents that learn: a schedule that can be stopped and resumed anywhere, and saving."""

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
from rodeo_agents.common.interrupts import interrupts_held
from rodeo_agents.common.storage import Snapshot
from rodeo_env.adapters import Critic, HasCritic, WrappedEnv
from rodeo_env.core import Game
from rodeo_env.envs import Grid, Starts
from rodeo_env.evaluation import SHORTEST_LIMIT
from rodeo_env.utils import CriticError, InputError, refuse_keywords, user_path, whole_number


class Learner(Agent, HasCritic):
    """An agent that learns from sampled steps of its own copy of the env's game.

    Keywords are the fields of its settings class, in `rodeo_agents.settings`.
    """

    needs_one_game: ClassVar[bool] = True
    settings_class: ClassVar[type[Any]]
    steps_per_call: ClassVar[int]  # Ctrl-C and progress wait for at most this many steps

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed=seed)
        wrapped = WrappedEnv(env)
        wrapper = next(iter(wrapped.active(rewards=True)), None)
        if wrapper:
            wrapper_name = type(wrapper).__name__
            raise InputError(
                f"this learner steps its own copy of the game, so {wrapper_name} would do nothing; pass the env "
                "without that wrapper"
            )
        setting_names = [field.name for field in dataclasses.fields(self.settings_class)]
        refuse_keywords(settings, setting_names)
        self.settings: Any = self.settings_class(**settings).for_game(self.game)
        self.level_set = wrapped.setup.level_set
        if self.level_set:
            # Where no corral is named, it plays the first level that it has not seen.
            self.game = self.level_set.game_at(self.level_set.first_unseen)
            self.observer = Grid(self.game)
        self.steps = 0
        self.schedule = (0, 0)  # the steps at which the present schedule begins and ends
        self.curve: list[dict[str, float]] = []  # exact scores that the commands note; learning never reads it
        self._homes: set[Path] = set()  # the folders that `save` may overwrite unasked

    @property
    def stride(self) -> int:
        """The smallest unit of training, in steps. Training stops only at multiples of it."""
        return 1

    def learn(self, total_timesteps: float | None = None, progress: Callable[[int], None] | None = None) -> Self:
        """Train for more steps, on a new schedule.

        Ctrl-C stops it at the end of the present update. The agent can then be scored, saved and trained on.

        Args:
            total_timesteps: At most this many, by default the settings' `steps`, which the other defaults follow. A
                network takes at least one rollout.
            progress: Called now and then with the steps done.

        Returns:
            The agent itself.
        """
        if progress is not None and not callable(progress):
            raise InputError(
                f"progress must be a function of the steps done, not {progress!r:.60}; a Stable-Baselines3 callback "
                "goes to `agent.model.learn`"
            )
        if total_timesteps is None:
            total_timesteps = self.settings.steps
        self.plan(total_timesteps)
        while self.steps < self.schedule[1]:
            self.train_until(self.steps + self.steps_per_call)
            if progress:
                progress(self.steps)
        return self

    def plan(self, total_timesteps: float) -> None:
        """Begin a schedule of at most this many steps, but at least one `stride`."""
        if isinstance(total_timesteps, float) and total_timesteps.is_integer():
            total_timesteps = int(total_timesteps)
        budget = whole_number("total_timesteps", total_timesteps, 1)
        n_strides = max(1, budget // self.stride)
        self.schedule = (self.steps, self.steps + n_strides * self.stride)

    def train_until(self, step: int) -> None:
        """Train up to `step`, rounded up to a whole `stride`, or to the end of the schedule if that comes first.

        The trained agent is the same however the schedule is cut into calls.
        """
        n_strides = (step + self.stride - 1) // self.stride
        goal = min(n_strides * self.stride, self.schedule[1])
        strides_per_call = max(1, self.steps_per_call // self.stride)
        while self.steps < goal:
            count = min(goal - self.steps, strides_per_call * self.stride)
            with interrupts_held():
                self._train(count)
                self.steps += count

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the agent, with all that it needs to go on learning.

        Args:
            path: A folder.
            overwrite: Replace another agent that is saved there. A folder that this agent was saved to, or loaded
                from, is replaced without it.

        Raises:
            FileExistsError: The folder holds another agent, and `overwrite` is False.
        """
        folder = user_path(path)
        if storage.holds_agent(folder) and not overwrite and folder.resolve() not in self._homes:
            raise FileExistsError(f"{folder} holds another saved agent; pass overwrite=True to replace it")
        storage.write(folder, self.snapshot())
        self.belongs_in(folder)

    def belongs_in(self, folder: Path) -> None:
        """Note that `folder` holds this agent, so that `save` may replace it without `overwrite`."""
        self._homes.add(folder.resolve())

    def snapshot(self) -> Snapshot:
        """Return a copy of everything that is needed to rebuild the agent and go on training."""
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
        """Take over the training state in a snapshot of an agent with the same game and settings."""
        header = snapshot.header
        self.steps = whole_number("steps", header["steps"])
        self.curve = list(header["curve"])
        begin, end = (whole_number("schedule", step) for step in header["schedule"])
        self.schedule = (begin, end)
        self._restore(snapshot.arrays())

    @property
    def _episode_steps(self) -> int:
        """The number of steps after which a training episode is cut off."""
        return self.settings.episode_steps or self.time_limit or SHORTEST_LIMIT

    @cached_property
    def _starts(self) -> Starts:
        """The start states of training episodes. Built lazily, so that playing a saved agent needs no graph search."""
        random_share = self.settings.random_starts
        return Starts(self.game, random_share > 0, random_share)

    def critic(self) -> Critic:
        """Return this learner's value estimates, in the form that `diagnose` reads.

        Raises:
            ValueError: The learner has no such estimates.
        """
        raise CriticError(f"{type(self).__name__} has no critic that `diagnose` can read", "pass one as `critic=`")

    def _like(self, game: Game) -> Agent:
        agent = copy.copy(self)  # with all that it has learned
        agent.game = game
        agent.follows_levels = False
        return agent

    @abstractmethod
    def _train(self, count: int) -> None:
        """Train for `count` steps, which is a multiple of `stride`. The caller then advances `steps`."""

    @abstractmethod
    def _arrays(self) -> dict[str, np.ndarray]:
        """Return the training state as arrays, by the names under which they are saved."""

    @abstractmethod
    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Load the training state from arrays that `_arrays` returned."""
