"""The envs that a user's code is given, and the wrappers that it puts round them."""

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
SAY_ENV = "name the env that its policy reads, with `return policy, env` and `score(policy, env)`"


class Envs(StepCounter):
    """It is told of every step in this process, also in envs that the user makes, and sees through which wrappers.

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
        self._seeds = np.random.SeedSequence(seed)
        self._process = os.getpid()
        self._is_paused = False
        self._made: list[Any] = []
        self._stepped: dict[int, object] = {}  # each outermost env that has taken steps, by its id
        self._steps_through = Counter[int]()  # by that id
        self._env_of_episode: dict[int, int] = {}  # that id, for each recent episode
        self._stand_in: object = None  # what was seen to step an env as a wrapper does, and is none
        self.make = _Maker(self)

    def __call__(self, count: int, episode: int) -> None:
        if self._is_paused or os.getpid() != self._process:
            return
        env_id = self._env_of_episode.get(episode) or self._note_episode(episode)
        self._steps_through[env_id] += count
        if self.before_steps:
            self.before_steps(count)
        self.steps += count

    @contextmanager
    def counting(self, is_on: bool = True) -> Iterator[None]:
        before = Hooks.on_step, self._is_paused
        Hooks.on_step, self._is_paused = self, not is_on
        try:
            yield
        finally:
            Hooks.on_step, self._is_paused = before

    @property
    def members(self) -> int:
        """How many envs have been handed out."""
        return len(self._made)

    @property
    def has_chosen_kind(self) -> bool:
        """Whether the user's code has asked for another kind of observation than the default."""
        return self.observation != self._default

    def warm_up(self) -> None:
        """Load the kernels, so that the first run in a process is not charged for them."""
        keywords = self._keywords | {"observation": self._default}
        for env in (self.plain(), gym.make_vec(self._id, 1, **keywords)):
            env.reset(seed=0)
            env.step(np.zeros(env.action_space.shape or (), int))
        gc.freeze()  # the compiler's tables are never garbage

    def plain(self, observation: str | None = None) -> Any:
        """A single env, by default with the kind of observation that was last asked for."""
        return gym.make(self._id, observation=observation or self.observation, **self._keywords)

    def checked(self, env: EnvLike) -> EnvLike:
        """Return an env that the user has named, unless it is of another game."""
        wrapped = WrappedEnv(env)
        if not self._is_of_this_game(wrapped):
            theirs = "a set of levels" if wrapped.setup.level_set else wrapped.setup.observer.game.describe()
            raise InputError(
                f"the env that it names is of another game ({theirs}); give that game's options or, in a builder, "
                "wrap an env from `env` or `make_env`"
            )
        return env

    def unlike_ours(self, variables: Mapping[str, object], compares_kinds: bool) -> dict[str, WrappedEnv]:
        """Return the variables that hold an env of this game with wrappers or, if asked, another kind of observation.

        An env that lies inside another of them is left out.
        """
        found = {}
        for name, value in variables.items():
            for wrapped in filter(self._is_of_this_game, _as_wrapped([value])):
                if wrapped.active() or (compares_kinds and wrapped.setup.observer.kind != self.observation):
                    found[name] = wrapped
        inner = {id(layer) for wrapped in found.values() for layer in wrapped.layers[1:]}
        return {name: wrapped for name, wrapped in found.items() if id(wrapped.env) not in inner}

    def played_by(self, policy: object, builder: object) -> EnvLike:
        """An env under the wrappers that all steps were taken through, or else under those that the policy holds."""
        if self._stand_in is not None and self._stand_in is not getattr(policy, "__self__", policy):
            raise InputError(
                f"it trained through {type(self._stand_in).__name__}, which is no wrapper of Gymnasium's; derive that "
                f"class from gymnasium.Wrapper or, if it changes no observation and no action, {SAY_ENV}"
            )
        used = _as_wrapped([self._stepped[key] for key, _ in self._steps_through.most_common()])
        if not used:
            held = [each for each in _as_wrapped(reachable([policy])) if self._is_round_ours(each)]
            used = [each for each in held if not any(each.env in other.layers[1:] for other in held)]
            is_plain = not any(each.active() for each in used)
            if is_plain and not is_model(policy) and not is_table(policy) and _names_a_wrapper(builder):
                raise InputError(f"it may wrap its env, and takes no step that would show how; {SAY_ENV}")
        if len(stacks := sorted(set(map(stack_of, used)))) > 1:
            raise InputError(f"it has used two kinds of env, {stacks[0]} and {stacks[1]}; {SAY_ENV}")
        wrapped = next(filter(self._is_of_this_game, used), None)
        if wrapped is None and used and used[0].active():
            raise InputError(f"it has used its wrappers only on another game; {SAY_ENV}")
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

    def _note_episode(self, episode: int) -> int:
        """Find the outermost env of an episode at its first step, and return that env's id."""
        if len(self._env_of_episode) > MOST_EPISODES_KEPT:
            self._env_of_episode.clear()
        env = self._outermost_env()
        self._env_of_episode[episode] = id(env)
        self._stepped[id(env)] = env
        return id(env)

    def _outermost_env(self) -> object:
        """Return the outermost env whose `step` is under way. Only the stack shows a wrapper in a local variable."""
        frame, outermost, stand_in = sys._getframe(), None, None
        while frame := frame.f_back:  # type: ignore[assignment]
            code = frame.f_code
            if code.co_argcount and code.co_name in STEP_METHODS:
                owner = frame.f_locals.get(code.co_varnames[0])
                if is_env(owner):
                    outermost, stand_in = owner, None
                elif code.co_argcount == 2 and hasattr(type(owner), "reset"):
                    stand_in = owner
        if stand_in is not None:
            self._stand_in = stand_in
        return outermost

    def _is_of_this_game(self, wrapped: WrappedEnv) -> bool:
        return (wrapped.setup.level_set or wrapped.setup.observer.game) == self._source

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


def is_env(thing: object) -> bool:
    return isinstance(thing, gym.Env | gym.vector.VectorEnv) or hasattr(type(thing), "env_method")


def split_env(thing: Any) -> tuple[Any, EnvLike | None]:
    """Split a user's `policy, env` into the two. Anything else is a policy that names no env."""
    if isinstance(thing, tuple) and len(thing) == 2 and is_env(thing[1]):
        return thing
    return thing, None


def _as_wrapped(things: list[object]) -> list[WrappedEnv]:
    """Those that are Rodeo envs."""
    found = []
    for thing in things:
        with suppress(Exception):  # it may be closed, or another's
            if is_env(thing) and (wrapped := WrappedEnv(cast(EnvLike, thing))).setup:
                found.append(wrapped)
    return found


def stack_of(wrapped: WrappedEnv) -> str:
    """Describe an env's observation and wrappers. Envs with the same words show a policy the same kind of thing."""
    names = " and ".join(dict.fromkeys(type(layer).__name__ for layer in wrapped.active()))
    return f"{wrapped.setup.observer.kind!r} under {names or 'no wrapper'}"


def _names_a_wrapper(builder: object) -> bool:
    """Whether its code, or code of the user's that it calls, names one of Gymnasium's wrappers or a class like them."""
    for function in (each for each in reachable([builder]) if isinstance(each, FunctionType)):
        used = globals_named(function)
        classes = [each for each in used.values() if isinstance(each, type)]
        if "wrappers" in function.__code__.co_names or any(issubclass(each, gym.Wrapper) for each in classes):
            return True
    return False
