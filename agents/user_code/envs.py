"""The envs that a user's code is given, and the wrappers that it puts round them.

An env's *layers* are the env and its wrappers. The *active* ones may change what a policy sees or does. A *kind* is a
kind of observation, and a *builder* is a user's function or class that makes a policy.
"""

import gc
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FunctionType
from typing import Any, NoReturn, cast

import gymnasium as gym
import numpy as np

from rodeo_env.adapters import (
    EnvLike,
    WrappedEnv,
    globals_named,
    is_env,
    is_model,
    is_normaliser,
    is_table,
    is_vec_normalize,
    reachable,
)
from rodeo_env.core import Game
from rodeo_env.envs import Hooks, LevelSet, StepCounter
from rodeo_env.utils import InputError

STEP_METHODS = frozenset({"step", "step_wait", "advance"})
MOST_EPISODES_KEPT = 10_000
NAME_THE_ENV = "name the env that its policy reads, with `return policy, env` and `score(policy, env)`"


class Envs(StepCounter):
    """The maker of a user's envs, which also counts their steps and notes the wrappers that the steps pass through.

    While `counting`, it is told of every step in this process, also in envs that the user makes.

    Attributes:
        steps: The number of steps counted so far.
        observation: The kind of observation that the user's code last asked for.
        before_steps: A function to call with the number of steps that are about to be taken.
        make: The `make_env` that a user's builder is given.
    """

    def __init__(self, source: Game | LevelSet, limit: int, observation: str, seed: int) -> None:
        self.steps = 0
        self.observation = observation
        self.before_steps: Callable[[int], None] | None = None
        if isinstance(source, LevelSet):
            self._id = "RodeoProcgen-v0"
            game_keywords = source.keywords
        else:
            self._id = "Rodeo-v0"
            game_keywords = {"corral": source.corral, **source.options}
        self._keywords: dict[str, Any] = game_keywords | {"max_episode_steps": limit}
        self._source = source
        self._default_observation = observation
        self._seeds = np.random.SeedSequence(seed)
        self._process_id = os.getpid()
        self._is_paused = False
        self._made: list[Any] = []
        self._stepped: dict[int, object] = {}  # each outermost env that has taken steps, by its id
        self._steps_through: Counter[int] = Counter()  # by the outermost env's id
        self._env_of_episode: dict[int, int] = {}  # the outermost env's id, for each recent episode
        self._false_wrapper: object = None  # an object that stepped an env as a wrapper does, but is no wrapper
        self.make = _Maker(self)

    def __call__(self, count: int, episode: int) -> None:
        """Count the steps that an env is about to take in this episode, unless paused or in a forked process."""
        if self._is_paused or os.getpid() != self._process_id:
            return
        env_id = self._env_of_episode.get(episode) or self._note_episode(episode)
        self._steps_through[env_id] += count
        if self.before_steps:
            self.before_steps(count)
        self.steps += count

    @contextmanager
    def counting(self, is_on: bool = True) -> Iterator[None]:
        """Count the steps of every env in this process within a block or, if `is_on` is false, count none."""
        previous_hook = Hooks.on_step
        was_paused = self._is_paused
        Hooks.on_step = self
        self._is_paused = not is_on
        try:
            yield
        finally:
            Hooks.on_step = previous_hook
            self._is_paused = was_paused

    @property
    def members(self) -> int:
        """The number of envs that have been handed out."""
        return len(self._made)

    @property
    def has_chosen_kind(self) -> bool:
        """Whether the user's code has asked for another kind of observation than the default."""
        return self.observation != self._default_observation

    def warm_up(self) -> None:
        """Load the kernels, so that the first run in a process is not charged for them, and call `gc.freeze`."""
        keywords: dict[str, Any] = self._keywords | {"observation": self._default_observation}
        for env in (self.plain(), gym.make_vec(self._id, 1, **keywords)):
            env.reset(seed=0)
            action = np.zeros(env.action_space.shape or (), int)
            env.step(action)
        gc.freeze()  # the compiler's tables are never garbage

    def plain(self, observation: str | None = None) -> Any:
        """Make a single env for our own use, by default with the kind of observation that was last asked for."""
        return gym.make(self._id, observation=observation or self.observation, **self._keywords)

    def checked(self, env: EnvLike) -> EnvLike:
        """Return an env that the user has named, or raise `InputError` if it is of another game."""
        wrapped = WrappedEnv(env)
        if not self._is_of_this_game(wrapped):
            other_game = "a set of levels" if wrapped.setup.level_set else wrapped.setup.observer.game.describe()
            raise InputError(
                f"the env named for the policy is of another game ({other_game}); give that game's options or, in a "
                "builder, wrap an env from `env` or `make_env`"
            )
        return env

    def unlike_ours(self, variables: Mapping[str, object], compares_kinds: bool) -> dict[str, WrappedEnv]:
        """Return the variables that hold an env of this game with wrappers or, if asked, another kind of observation.

        An env that lies inside another of them is left out.
        """
        different = {}
        for name, value in variables.items():
            wrapped = _as_rodeo_env(value)
            if wrapped is None or not self._is_of_this_game(wrapped):
                continue
            if wrapped.active() or (compares_kinds and wrapped.setup.observer.kind != self.observation):
                different[name] = wrapped
        inner_ids: set[int] = set()
        for wrapped in different.values():
            inner_ids.update(id(layer) for layer in wrapped.layers[1:])
        return {name: wrapped for name, wrapped in different.items() if id(wrapped.env) not in inner_ids}

    def played_by(self, policy: object, builder: object) -> EnvLike:
        """Return the env on which to score a policy that names none.

        It has the wrappers that all steps were taken through or, if none were taken, those that the policy holds.

        Raises:
            InputError: What the user's code did does not show which wrappers the policy needs.
        """
        self._require_real_wrappers(policy)
        most_stepped_first = [self._stepped[env_id] for env_id, _ in self._steps_through.most_common()]
        used = _rodeo_envs_among(most_stepped_first)
        if not used:
            used = self._held_by(policy)
            is_plain = not any(wrapped.active() for wrapped in used)
            if is_plain and not is_model(policy) and not is_table(policy) and _names_a_wrapper(builder):
                raise InputError(
                    f"the builder may wrap its env, but never steps it, so its wrappers are unknown; {NAME_THE_ENV}"
                )

        stacks = sorted({describe_stack(wrapped) for wrapped in used})
        if len(stacks) > 1:
            raise InputError(f"your code has used two kinds of env, {stacks[0]} and {stacks[1]}; {NAME_THE_ENV}")

        played = next((wrapped for wrapped in used if self._is_of_this_game(wrapped)), None)
        if played is None:
            if used and used[0].active():
                raise InputError(f"your code has used its wrappers only on another game; {NAME_THE_ENV}")
            return self.plain()
        # A model of Stable-Baselines3 brings its normaliser along, and is scored faster on a bare env.
        if is_model(policy) and all(is_normaliser(layer) or is_vec_normalize(layer) for layer in played.active()):
            return self.plain(played.setup.observer.kind)
        return played.env

    def _require_real_wrappers(self, policy: object) -> None:
        """Refuse steps that passed through an object that only acts like a wrapper, unless that is the agent itself."""
        if self._false_wrapper is None:
            return
        agent = getattr(policy, "__self__", policy)
        if self._false_wrapper is not agent:
            raise InputError(
                f"it trained through {type(self._false_wrapper).__name__}, which is not a Gymnasium wrapper; derive "
                f"that class from gymnasium.Wrapper or, if it changes no observation and no action, {NAME_THE_ENV}"
            )

    def _held_by(self, policy: object) -> list[WrappedEnv]:
        """Return the outermost envs that the policy refers to, among those that are built on an env that we made."""
        held = [wrapped for wrapped in _rodeo_envs_among(reachable([policy])) if self._is_built_on_ours(wrapped)]
        outermost = []
        for wrapped in held:
            is_inner = any(wrapped.env in other.layers[1:] for other in held)
            if not is_inner:
                outermost.append(wrapped)
        return outermost

    def _new(self, num_envs: int | None, observation: str | None, random_start: bool) -> Any:
        """Make and seed an env for the user's code, which reports its steps to this object. It sets `observation`."""
        if os.getpid() != self._process_id:
            _refuse_another_process()
        self.observation = observation or self._default_observation
        keywords: dict[str, Any] = self._keywords | {"observation": self.observation}
        if random_start:
            keywords["random_start"] = True
        env: Any = gym.make(self._id, **keywords) if num_envs is None else gym.make_vec(self._id, num_envs, **keywords)
        [seed_sequence] = self._seeds.spawn(1)
        seed = int(seed_sequence.generate_state(1)[0])
        env.reset(seed=seed)
        env.action_space.seed(seed)
        env.unwrapped.on_step = self
        self._made.append(env)
        return env

    def _note_episode(self, episode: int) -> int:
        """Find the outermost env of an episode at its first step, record it, and return its id."""
        if len(self._env_of_episode) > MOST_EPISODES_KEPT:
            self._env_of_episode.clear()
        env = self._outermost_env()
        env_id = id(env)
        self._env_of_episode[episode] = env_id
        self._stepped[env_id] = env
        return env_id

    def _outermost_env(self) -> object:
        """Return the outermost env whose `step` is under way, and note any object outside it that acts as a wrapper.

        Only the call stack shows a wrapper that is kept in a local variable.
        """
        outermost = None
        false_wrapper = None
        frame = sys._getframe().f_back
        while frame:
            code = frame.f_code
            if code.co_argcount and code.co_name in STEP_METHODS:
                owner = frame.f_locals.get(code.co_varnames[0])
                if is_env(owner):
                    outermost = owner
                    false_wrapper = None
                elif code.co_argcount == 2 and hasattr(type(owner), "reset"):  # as in `step(self, action)`
                    false_wrapper = owner
            frame = frame.f_back
        if false_wrapper is not None:
            self._false_wrapper = false_wrapper
        return outermost

    def _is_of_this_game(self, wrapped: WrappedEnv) -> bool:
        source = wrapped.setup.level_set or wrapped.setup.observer.game
        return source == self._source

    def _is_built_on_ours(self, wrapped: WrappedEnv) -> bool:
        if not wrapped.bases:
            return False
        return any(wrapped.bases[0] is env.unwrapped for env in self._made)


class _Maker:
    """The `make_env` that a user's function is given. It cannot be pickled for another process."""

    __slots__ = ("_new",)

    def __init__(self, envs: Envs) -> None:
        self._new = envs._new

    def __call__(self, num_envs: int | None = None, observation: str | None = None, random_start: bool = False) -> Any:
        """Make a single env or, given `num_envs`, Gymnasium's kind of vector env. Each is already seeded."""
        return self._new(num_envs, observation, random_start)

    def __reduce__(self) -> NoReturn:
        _refuse_another_process()


def _refuse_another_process() -> NoReturn:
    raise InputError("steps in another process cannot be counted; use make_env(num_envs=...) or DummyVecEnv")


def split_env(value: Any) -> tuple[Any, EnvLike | None]:
    """Split a user's `policy, env` into the two. Anything else is a policy that names no env."""
    if isinstance(value, tuple) and len(value) == 2 and is_env(value[1]):
        return value
    return value, None


def describe_stack(wrapped: WrappedEnv) -> str:
    """Describe an env's observation and wrappers. Envs with the same description show a policy the same things."""
    wrapper_names = dict.fromkeys(type(layer).__name__ for layer in wrapped.active())
    wrappers = " and ".join(wrapper_names) or "no wrapper"
    return f"{wrapped.setup.observer.kind!r} under {wrappers}"


def _as_rodeo_env(value: object) -> WrappedEnv | None:
    """Return a value's layers if it is a Rodeo env, and otherwise None."""
    with suppress(Exception):  # it may be closed, or another library's
        if is_env(value):
            wrapped = WrappedEnv(cast(EnvLike, value))
            if wrapped.setup:
                return wrapped
    return None


def _rodeo_envs_among(values: list[object]) -> list[WrappedEnv]:
    candidates = [_as_rodeo_env(value) for value in values]
    return [wrapped for wrapped in candidates if wrapped is not None]


def _names_a_wrapper(builder: object) -> bool:
    """Return whether a builder, or the user's code that it calls, mentions `gym.wrappers` or a wrapper class."""
    for function in reachable([builder]):
        if not isinstance(function, FunctionType):
            continue
        classes = [value for value in globals_named(function).values() if isinstance(value, type)]
        if "wrappers" in function.__code__.co_names or any(issubclass(cls, gym.Wrapper) for cls in classes):
            return True
    return False
