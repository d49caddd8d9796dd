"""A user's agent once its code has been run, and the policy that it builds."""

import inspect
import re
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from rodeo_agents.learner import Learner
from rodeo_agents.own import sources
from rodeo_agents.own.agent import OwnAgent, statements
from rodeo_agents.own.doubts import left_blank
from rodeo_agents.own.envs import Envs
from rodeo_agents.own.errors import Failure, explain
from rodeo_agents.own.room import Room
from rodeo_env.adapters import WrappedEnv, is_model, steps_trained
from rodeo_env.core import Game
from rodeo_env.envs import KINDS, LevelSet
from rodeo_env.utils import InputError, one_of

GIVEN = ("env", "make_env", "seed", "steps", "score")


class Built(NamedTuple):
    """A policy, the env on which it is scored, and `evaluate`'s keywords for how it is called."""

    policy: Any
    env: Any
    keywords: dict[str, Any] = {}  # noqa: RUF012
    other_envs: dict[str, Any] = {}  # noqa: RUF012  # by kind of observation, where nothing says which it reads
    bare_env: Any = None  # without the wrappers, which a policy may apply by itself
    blank: str | None = None  # a variable that only the code under the main guard would have filled


class Program:
    """Whatever touches its objects is done inside `room.entered()`. Its code is run when it is first needed."""

    def __init__(self, agent: OwnAgent, seed: int = 0) -> None:
        self.agent, self.seed, self._locals = agent, seed, list[FrameType]()
        self._source = (agent.content or b"").decode(errors="replace")
        source = self._source.replace('"', "\n")  # a notebook quotes its lines
        self.room = Room(agent.folder, agent.path or agent.module, seed, source)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        thing = self._loaded[1]
        try:
            return dict(inspect.signature(thing).parameters)
        except (TypeError, ValueError):
            return {}

    @property
    def module(self) -> ModuleType | None:
        return self._loaded[0]

    @property
    def is_builder(self) -> bool:
        return bool(self.parameters.keys() & {"env", "make_env", "score"})

    @property
    def is_script(self) -> bool:
        """Whether it trains by itself. A `steps` with a default may be any setting, such as that of n-step returns."""
        return self.is_builder and ("score" in self.parameters or "steps" in self._needed)

    def envs(self, source: Game | LevelSet, limit: int) -> Envs:
        usual = "grid" if isinstance(source, LevelSet) else "cells"
        return Envs(source, limit, one_of("observation", self._observation or usual, KINDS), self.seed)

    def call(self, envs: Envs, **given: Any) -> Any:
        """What the builder returns, or else the policy itself. `given` has any further keywords."""
        thing = self._loaded[1]
        if not self.is_builder:
            return thing() if isinstance(thing, type) else thing
        given |= {"make_env": envs.make, "seed": self.seed} | ({"env": envs.make()} if "env" in self.parameters else {})
        if missing := [name for name in self._needed if name not in given]:
            raise InputError(
                f"{self.agent.name} is called to build a policy, and can be given only {', '.join(GIVEN)}; "
                f"give its parameter {missing[0]!r} a default"
            )
        return _keeping_frame(
            thing, {k: v for k, v in given.items() if k in self.parameters or k not in GIVEN}, self._locals
        )

    def as_played(self, policy: Any, envs: Envs) -> Built:
        keywords = {name: value for name, value in self._stated.items() if name != "observation"}
        env = envs.played_by(policy, [dict(frame.f_locals) for frame in self._locals])
        is_open = not (self._observation or envs.steps or envs.observation != "cells" or WrappedEnv(env).active())
        others = [kind for kind in KINDS if kind != "cells"] * (is_open and not hasattr(policy, "__array__"))
        is_wrapped = bool(WrappedEnv(env).active()) and not is_model(policy)
        is_script_file = self.module and not envs.steps and (self.agent.path or "").lower().endswith(".py")
        return Built(
            policy,
            env,
            keywords,
            {kind: envs.plain(kind) for kind in others},
            envs.plain() if is_wrapped else None,
            left_blank(self.module, self.agent.content, policy) if is_script_file else None,
        )

    def build(self, game: Game, limit: int) -> Built:
        """For the commands that do not train."""
        if self.is_builder and {"steps", "score"} & set(self._needed):
            raise self._untrained("it asks for a budget of `steps` or for `score`")
        envs = self.envs(game, limit)
        with envs.counting():
            policy = self.call(envs)
        self.require_trained(policy, envs)
        return self.as_played(policy, envs)

    def require_trained(self, policy: Any, envs: Envs) -> None:
        """One that stepped an env as it was built may have learned, and so may a ready one that keeps no count."""
        count = steps_trained(policy) if is_model(policy) else policy.steps if isinstance(policy, Learner) else None
        is_ready = policy is self._loaded[1] and (count is None or self.module is None)
        if hasattr(policy, "learn") and not (is_ready or count or envs.steps):
            raise self._untrained("it has a method `learn`, which nothing has called")

    def explain(self, error: BaseException) -> Failure:
        return explain(error, self.room, self.agent.path)

    def _untrained(self, cause: str) -> InputError:
        needs = "" if self.is_builder else "give it a parameter `env` and "
        return InputError(
            f"{self.agent.name} would be scored untrained, since {cause}; {needs}train it with `rodeo train`, or, if "
            "it has loaded what it learned, let the policy be its `predict`"
        )

    @property
    def _needed(self) -> list[str]:
        parameters = self.parameters.values()
        return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]

    @property
    def _stated(self) -> dict[str, Any]:
        return statements(module) if (module := self._loaded[0]) else self.agent.stated

    @property
    def _observation(self) -> str | None:
        return self._stated.get("observation") or self.agent.observation

    @cached_property
    def _loaded(self) -> tuple[ModuleType | None, Any]:
        agent = self.agent
        if agent.path and agent.content is not None:
            if Path(agent.path).suffix.lower() == ".npy":
                return None, sources.read_table(agent.name, agent.content)
            module = sources.run_file(agent.path, agent.content)
        elif agent.module:
            module = sources.run_module(agent.module)
        else:
            return None, agent.thing
        if not hasattr(module, agent.attribute):
            is_guarded = re.search(rf"(?s)__main__.*\n\s+(def )?{agent.attribute}\b", self._source)
            advice = (
                "; what stands under `if __name__ == '__main__'` is not run" if is_guarded else _what_to_name(module)
            )
            raise InputError(f"{agent.name} defines nothing called {agent.attribute!r}{advice}")
        return module, getattr(module, agent.attribute)


def _what_to_name(module: ModuleType) -> str:
    own = {name: each for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__}
    for name, each in sorted(own.items(), key=lambda pair: (inspect.isfunction(pair[1]), isinstance(pair[1], type))):
        if hasattr(each, "predict") or (inspect.isfunction(each) and each.__code__.co_argcount):
            return f"; add the line `policy = {name}`, or write :{name} after it"
        if method := next(
            (method for method in dir(each) if "act" in method and callable(getattr(each, method))), None
        ):
            return f"; add a line such as `policy = {name}{'()' * isinstance(each, type)}.{method}`"
    return ""


def _keeping_frame(builder: Callable[..., Any], keywords: dict[str, Any], kept: list[FrameType]) -> Any:
    """Call it, and keep its frame, whose locals may be all that holds a wrapper."""
    previous = sys.getprofile()

    def keep(frame: FrameType, event: str, _: Any) -> None:
        if event == "call":
            kept.append(frame)
            sys.setprofile(previous)

    sys.setprofile(keep)
    try:
        return builder(**keywords)
    finally:
        sys.setprofile(previous)
