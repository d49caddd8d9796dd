"""The envs that a user's code is given, and the wrappers that it puts round them."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from rodeo_agents.own.doubts import require_no_change
from rodeo_env.adapters import WrappedEnv, is_model, is_normaliser, is_vec_normalize, reachable
from rodeo_env.core import Game
from rodeo_env.envs import Hooks, LevelSet, StepCounter
from rodeo_env.utils import InputError

CALLS_PER_LOOK = 61  # a prime, so that the looks do not keep step with a loop over a vector env's members


class Envs(StepCounter):
    """It is told of every step in this process, also in envs that the user makes, and sees who takes some of them.

    Attributes:
        before_steps: Called with the number of steps that are about to be taken.
    """

    def __init__(self, source: Game | LevelSet, limit: int, observation: str, seed: int) -> None:
        self.steps, self.observation = 0, observation
        self.before_steps: Callable[[int], None] | None = None
        self._id = "RodeoProcgen-v0" if isinstance(source, LevelSet) else "Rodeo-v0"
        own = source.keywords if isinstance(source, LevelSet) else {"corral": source.corral, **source.options}
        self._keywords: Any = own | {"max_episode_steps": limit}
        self._source, self._default = source, observation
        self._seeds, self._process, self._calls, self._is_paused = np.random.SeedSequence(seed), os.getpid(), 0, False
        self._made, self._stepped, self._votes = list[Any](), dict[int, Any](), Counter[int]()
        self._stand_ins = dict[int, Any]()  # by the env that each steps
        self.make = _Maker(self)

    def __call__(self, count: int) -> None:
        if self._is_paused or os.getpid() != self._process:
            return
        if self._calls % CALLS_PER_LOOK == 0:
            self._look(count)
        if self.before_steps:
            self.before_steps(count)
        self._calls, self.steps = self._calls + 1, self.steps + count

    @contextmanager
    def counting(self, is_on: bool = True) -> Iterator[None]:
        with patch.object(Hooks, "on_step", self), patch.object(self, "_is_paused", not is_on):
            yield

    @property
    def members(self) -> int:
        """How many envs have been handed out."""
        return len(self._made)

    def warm_up(self) -> None:
        """Load the kernels, so that the first run in a process is not charged for them."""
        keywords = self._keywords | {"observation": self._default}
        for env in (self.plain(), gym.make_vec(self._id, 1, **keywords)):
            env.reset(seed=0)
            env.step(np.zeros(env.action_space.shape or (), int))

    def plain(self, observation: str | None = None) -> Any:
        """A single env, by default with the kind of observation that was last asked for."""
        return gym.make(self._id, observation=observation or self.observation, **self._keywords)

    def played_by(self, policy: Any, others: Iterable[Any] = ()) -> Any:
        """The env through which most steps were taken. If none were, the one under most wrappers that is still held."""
        stepped = [self._stepped[key] for key, _ in self._votes.most_common()]
        wrapped = next(filter(None, map(self._wrapped, stepped)), None)
        stand_in = self._stand_ins.get(id(stepped[0])) if stepped else None
        if stand_in is not None and stand_in is not getattr(policy, "__self__", policy):
            require_no_change(stand_in, stepped[0])
        if wrapped is None or not wrapped.active():
            roots = [policy] if wrapped else [policy, *others, *self._made[::-1]]
            held = filter(None, map(self._wrapped, filter(_is_env, reachable(roots))))
            ours = [each for each in held if self._is_round_ours(each) and (not wrapped or each.active())]
            wrapped = max(ours, key=lambda each: (len(each.active()), len(each.outer)), default=wrapped)
        if wrapped is None:
            return self.plain()
        # A model of Stable-Baselines3 brings its normaliser along, and is scored faster on a bare env.
        if is_model(policy) and all(is_normaliser(each) or is_vec_normalize(each) for each in wrapped.active()):
            return self.plain(wrapped.setup.observer.kind)
        return wrapped.env

    def _new(self, num_envs: int | None, observation: str | None, random_start: bool) -> Any:
        if os.getpid() != self._process:
            self.make.__reduce__()
        self.observation = observation or self._default
        keywords = self._keywords | {"observation": self.observation} | ({"random_start": True} if random_start else {})
        env: Any = gym.make(self._id, **keywords) if num_envs is None else gym.make_vec(self._id, num_envs, **keywords)
        seed = int(self._seeds.spawn(1)[0].generate_state(1)[0])
        env.reset(seed=seed)
        env.action_space.seed(seed)
        env.unwrapped.on_step = self
        self._made.append(env)
        return env

    def _look(self, count: int) -> None:
        """The outermost env whose `step` is under way. A wrapper in a local variable can be found in no other way."""
        frame, outermost, stand_in = sys._getframe(), None, None
        while frame := frame.f_back:  # type: ignore[assignment]
            code = frame.f_code
            if code.co_argcount and code.co_name in ("step", "step_wait", "advance"):
                owner = frame.f_locals.get(code.co_varnames[0])
                if _is_env(owner):
                    outermost, stand_in = owner, None
                elif code.co_argcount == 2 and hasattr(type(owner), "reset"):
                    stand_in = owner
        self._stepped[id(outermost)], self._stand_ins[id(outermost)] = outermost, stand_in
        self._votes[id(outermost)] += count

    def _wrapped(self, env: Any) -> WrappedEnv | None:
        with suppress(InputError, OSError):
            setup = (wrapped := WrappedEnv(env)).setup
            return wrapped if (setup.level_set or setup.observer.game) == self._source else None
        return None

    def _is_round_ours(self, wrapped: WrappedEnv) -> bool:
        return any(base is env.unwrapped for base in wrapped.bases[:1] for env in self._made)


class _Maker:
    """The `make_env` that a user's function is given."""

    __slots__ = ("_new",)

    def __init__(self, envs: Envs) -> None:
        self._new = envs._new

    def __call__(self, num_envs: int | None = None, observation: str | None = None, random_start: bool = False) -> Any:
        """A single env or, given `num_envs`, Gymnasium's kind of vector env. Each is already seeded."""
        return self._new(num_envs, observation, random_start)

    def __reduce__(self) -> NoReturn:
        raise InputError("steps in another process cannot be counted; use make_env(num_envs=...) or DummyVecEnv")


def _is_env(thing: Any) -> bool:
    return isinstance(thing, gym.Env | gym.vector.VectorEnv) or hasattr(type(thing), "env_method")
