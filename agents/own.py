"""A user's own agent: `file.py`, `file.py:name`, `package.module:name`, `table.npy`, or an object."""

import hashlib
import inspect
import io
import linecache
import os
import re
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np

from rodeo_env.adapters import WrappedEnv, is_normaliser
from rodeo_env.core import Game
from rodeo_env.envs import KINDS, StepCounter
from rodeo_env.utils import InputError, one_of, plain

FORMS = "file.py, file.py:name, package.module:name or table.npy"
DEFAULT_NAME, DEFAULT_STEPS = "policy", 1_000_000
BUILDER_PARAMETERS = {"env", "make_env", "seed"}


class Built(NamedTuple):
    """A policy, and the env on which it is scored."""

    policy: Any
    env: Any


@dataclass(frozen=True)
class OwnAgent:
    """It holds a file's content and not only its path, so that it can be sent to another machine."""

    name: str  # as it was given
    path: str | None = None
    content: bytes | None = field(default=None, repr=False)
    module: str | None = None
    attribute: str = DEFAULT_NAME
    thing: Any = field(default=None, repr=False, compare=False)
    observation: str = "cells"  # unless its file says otherwise
    steps: int = DEFAULT_STEPS

    @classmethod
    def named(cls, name: str, **fields: Any) -> "OwnAgent | None":
        """None if the name has none of the forms. No code is run."""
        source, _, attribute = name.rpartition(":")
        if Path(name).is_file() or not attribute.isidentifier() or not source:
            source, attribute = name, ""
        fields["attribute"] = attribute or DEFAULT_NAME
        if source.lower().endswith((".py", ".npy")):
            if not Path(source).is_file():
                raise InputError(f"{source}: no such file")
            return cls(name, str(Path(source).resolve()), Path(source).read_bytes(), **fields)
        is_module = attribute and all(part.isidentifier() for part in source.split("."))
        return cls(name, module=source, **fields) if is_module else None

    @cached_property
    def digest(self) -> str:
        """It changes when the agent's file is edited."""
        content = self.content
        if content is None and isinstance(self.thing, np.ndarray):
            content = self.thing.tobytes()
        elif content is None:
            with suppress(TypeError, OSError):
                owner = self._loaded[0] if self.module else self.thing
                content = inspect.getsource(
                    owner if inspect.isroutine(owner) or isinstance(owner, type | ModuleType) else type(owner)
                ).encode()
        return hashlib.sha256(content or b"").hexdigest()[:16]

    @property
    def is_builder(self) -> bool:
        return bool(_parameters(self._loaded[1]).keys() & {"env", "make_env"})

    def build(self, game: Game, limit: int, seed: int = 0, on_step: StepCounter | None = None) -> Built:
        """Run the user's code. `on_step` is told of the steps in every env that it is handed."""
        module, thing = self._loaded
        kind = getattr(module, "observation", None)
        kind = one_of("observation", kind if isinstance(kind, str) else self.observation, KINDS)
        make_env = EnvMaker(game, limit, kind, seed, on_step)
        if not self.is_builder:
            return Built(thing() if isinstance(thing, type) else thing, make_env.plain())
        parameters = _parameters(thing)
        for name, parameter in parameters.items():
            is_optional = parameter.default is not parameter.empty or parameter.kind in (
                parameter.VAR_KEYWORD,
                parameter.VAR_POSITIONAL,
            )
            if name not in BUILDER_PARAMETERS and not is_optional:
                raise InputError(
                    f"{self.name} has a parameter named env or make_env, so it is called to build a policy, and can be "
                    f"given only env, make_env and seed; it also needs {name!r}"
                )
        given = {"env": make_env() if "env" in parameters else None, "make_env": make_env, "seed": seed}
        policy = thing(**{name: given[name] for name in parameters.keys() & BUILDER_PARAMETERS})
        return Built(
            policy,
            _own_wrappers(policy) or (given["env"] if not hasattr(policy, "learn") else None) or make_env.plain(),
        )

    def explain(self, error: BaseException) -> tuple[str, int | None]:
        """An error in one line, and the last line of the agent's own file that it passed through."""
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path]
        line = error.lineno if isinstance(error, SyntaxError) and error.filename == self.path else (lines or [None])[-1]
        cause = (
            str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        )
        return plain(f"line {line}: {cause}" if line else cause)[:500], line

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    @cached_property
    def _loaded(self) -> tuple[ModuleType | None, Any]:
        if self.path and self.content is not None and self.path.lower().endswith(".npy"):
            try:
                return None, np.lib.format.read_array(io.BytesIO(self.content), allow_pickle=False)
            except (ValueError, EOFError):
                raise InputError(f"{self.name} is no array of numbers; write it with numpy.save") from None
        if self.path and self.content is not None:
            module = _run_file(self.path, self.content)
        elif self.module:
            module = _import(self.module)
        else:
            return None, self.thing
        if not hasattr(module, self.attribute):
            own = [
                name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__
            ]
            advice = f"; write :{own[0]} after it to name another" if own else ""
            raise InputError(f"{self.name} defines nothing called {self.attribute!r}{advice}")
        return module, getattr(module, self.attribute)


class EnvMaker:
    """The `make_env` that a user's function is given."""

    def __init__(self, game: Game, limit: int, observation: str, seed: int, on_step: StepCounter | None):
        self._keywords = {"corral": game.corral, **game.options, "max_episode_steps": limit}
        self._default = self._observation = observation
        self._seeds, self._on_step, self._process = np.random.SeedSequence(seed), on_step, os.getpid()

    def __call__(self, num_envs: int | None = None, observation: str | None = None, random_start: bool = False) -> Any:
        """A single env or, given `num_envs`, Gymnasium's kind of vector env. Each is already seeded."""
        if os.getpid() != self._process:
            self.__reduce__()
        self._observation = observation or self._default
        keywords: Any = self._keywords | {"observation": self._observation, "random_start": random_start}
        env: Any = (
            gym.make("Rodeo-v0", **keywords) if num_envs is None else gym.make_vec("Rodeo-v0", num_envs, **keywords)
        )
        seed = int(self._seeds.spawn(1)[0].generate_state(1)[0])
        env.reset(seed=seed)
        env.action_space.seed(seed)
        env.unwrapped.on_step = self._on_step
        return env

    def plain(self) -> gym.Env[Any, Any]:
        """An env to score on, with the kind of observation that was last asked for."""
        keywords: Any = self._keywords
        return gym.make("Rodeo-v0", observation=self._observation, **keywords)

    def __reduce__(self) -> NoReturn:
        raise InputError("steps in another process cannot be counted; use make_env(num_envs=...) or DummyVecEnv")


def _own_wrappers(policy: Any) -> Any:
    """The env that an agent holds, if it is under wrappers that the agent cannot play without."""
    is_sb3 = hasattr(policy, "get_vec_normalize_env")
    env = policy.get_env() if is_sb3 else getattr(policy, "env", None)
    with suppress(InputError):
        # A Stable-Baselines3 model brings its normaliser along by itself.
        if any(
            not (is_sb3 and (is_normaliser(layer) or "ret_rms" in vars(layer))) for layer in WrappedEnv(env).active()
        ):
            return env
    return None


def _parameters(thing: Any) -> Any:
    try:
        return inspect.signature(thing).parameters
    except (TypeError, ValueError):
        return {}


def _run_file(path: str, content: bytes) -> ModuleType:
    """As `import` would, so that what stands under `if __name__ == "__main__"` is not run."""
    code = compile(content, path, "exec", dont_inherit=True)
    module = ModuleType("own_" + re.sub(r"\W", "_", Path(path).stem))
    module.__file__, sys.modules[module.__name__] = path, module
    linecache.cache[path] = len(content), None, decode_source(content).splitlines(True), path  # for its tracebacks
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)  # last, so that a neighbour named random.py shadows nothing
    exec(code, vars(module))
    return module


def _import(name: str) -> ModuleType:
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    if not find_spec(name.partition(".")[0]) or not find_spec(name):
        raise InputError(f"there is no module named {name!r}; a file's name ends in .py")
    return import_module(name)
