"""A user's agent once its code has been run, and the policy that it builds."""

import inspect
import sys
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from rodeo_agents.learner import Learner
from rodeo_agents.own import sources
from rodeo_agents.own.agent import OwnAgent, statements
from rodeo_agents.own.envs import Envs, is_env, one_of_each_kind
from rodeo_env.adapters import EnvLike, PolicyLike, WrappedEnv, acting_method, is_model, is_table, steps_trained
from rodeo_env.core import Game
from rodeo_env.envs import KINDS, LevelSet
from rodeo_env.utils import InputError, is_users, one_of

GIVEN = ("env", "make_env", "seed", "steps", "score")
BUILDERS_WORDS = frozenset({"env", "make_env", "score"})


class Doubts(NamedTuple):
    """What may show that a user's policy is not being played as its author played it."""

    file_envs: tuple[EnvLike, ...] = ()  # at its file's top level
    other_kinds: tuple[EnvLike, ...] = ()  # with the other kinds of observation, where nothing says which it reads
    bare_env: EnvLike | None = None  # without the wrappers, which a policy may apply by itself
    skipped_main: bool = False  # nobody has said whether its file's main block should have run
    unsaid_reset: bool = False  # its file has a function `reset`, which may be meant for anything

    def require_reset_said(self) -> None:
        if self.unsaid_reset:
            raise InputError(
                "its file has a function `reset`, which is called only if you say so; if it begins an episode, rename "
                "it `begin` and add the line `reset = begin`, and if not, end the file with `reset = False`"
            )


class Built(NamedTuple):
    """A policy, the env on which it is scored, and `evaluate`'s keywords for how it is called."""

    policy: PolicyLike
    env: EnvLike
    keywords: dict[str, Any] = {}  # noqa: RUF012
    doubts: Doubts = Doubts()


class Program:
    """It lives in the process in which the agent's code ran. `module` is None for a table and for an object."""

    def __init__(self, agent: OwnAgent, module: ModuleType | None, seed: int = 0) -> None:
        self.agent, self.module, self.seed = agent, module, seed

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        try:
            return dict(inspect.signature(self._thing).parameters)
        except (TypeError, ValueError):
            return {}

    @property
    def is_builder(self) -> bool:
        """`policy(observation, env=None)` is none, since it needs what no builder is given and nothing that one is."""
        is_plain_policy = self._needed and not set(self._needed) & set(GIVEN)
        return bool(self.parameters.keys() & BUILDERS_WORDS) and not is_plain_policy

    @property
    def trains_itself(self) -> bool:
        """A `steps` with a default may be any setting, such as that of n-step returns."""
        return self.is_builder and ("score" in self.parameters or "steps" in self._needed)

    def envs(self, source: Game | LevelSet, limit: int) -> Envs:
        usual = "grid" if isinstance(source, LevelSet) else "cells"
        return Envs(source, limit, one_of("observation", self._observation or usual, KINDS), self.seed)

    def call(self, envs: Envs, **given: Any) -> tuple[Any, EnvLike | None]:
        """What the builder returns, or else the policy itself, and any env that it returns with that."""
        thing = self._thing
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)
        if not self.is_builder:
            return thing() if isinstance(thing, type) else thing, None
        given |= {"make_env": envs.make, "seed": self.seed}
        if "env" in self.parameters:
            given["env"] = envs.make()
        if missing := [name for name in self._needed if name not in given]:
            raise InputError(
                f"{self.agent.name} is called to build a policy, and can be given only {', '.join(GIVEN)}; "
                f"give its parameter {missing[0]!r} a default"
            )
        built = thing(**{name: each for name, each in given.items() if name in self.parameters or name not in GIVEN})
        if isinstance(built, tuple) and len(built) == 2 and is_env(built[1]):
            return built
        return built, None

    def as_played(self, policy: Any, said_env: EnvLike | None, envs: Envs) -> Built:
        keywords = {name: value for name, value in self.stated.items() if name != "observation"}
        unsaid_reset = "reset" not in keywords and _takes_nothing(getattr(self.module, "reset", None))
        if said_env is not None:
            return Built(policy, envs.checked(said_env), keywords, Doubts(unsaid_reset=unsaid_reset))
        env = envs.played_by(policy, self._thing if self.is_builder else None)
        is_wrapped = bool(WrappedEnv(env).active())
        doubts = Doubts(
            unsaid_reset=unsaid_reset, bare_env=envs.plain() if is_wrapped and not is_model(policy) else None
        )
        if not (self._observation or envs.steps or envs.observation != "cells" or is_wrapped or is_table(policy)):
            doubts = doubts._replace(other_kinds=tuple(envs.plain(kind) for kind in KINDS if kind != "cells"))
        if not self.is_builder:
            doubts = doubts._replace(file_envs=self._file_envs, skipped_main=self._skipped_main)
        return Built(policy, env, keywords, doubts)

    def build(self, game: Game, limit: int) -> Built:
        """For the commands that do not train."""
        if self.is_builder and {"steps", "score"} & set(self._needed):
            raise self._untrained("it asks for a budget of `steps` or for `score`")
        envs = self.envs(game, limit)
        with envs.counting():
            policy, env = self.call(envs)
        self.require_trained(policy, envs)
        return self.as_played(policy, env, envs)

    def require_trained(self, policy: Any, envs: Envs) -> None:
        """One that stepped an env as it was built may have learned, and so may a ready one that keeps no count."""
        count = None
        if is_model(policy):
            count = steps_trained(policy)
        elif isinstance(policy, Learner):
            count = policy.steps
        is_ready = policy is self._thing and (count is None or self.module is None)
        if hasattr(policy, "learn") and not (is_ready or count or envs.steps):
            raise self._untrained("it has a method `learn`, which nothing has called")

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
    def _file_envs(self) -> tuple[EnvLike, ...]:
        """`env`, and one of each further kind."""
        names = vars(self.module) if self.module else {}
        return one_of_each_kind([names.get("env"), *names.values()])

    @property
    def _skipped_main(self) -> bool:
        return self.agent.main is None and bool(sources.main_blocks(self.agent))

    @property
    def stated(self) -> dict[str, Any]:
        """A file that imports its policy may leave it to the other file to say how that is called."""
        if not self.module:
            return self.agent.stated
        home = sys.modules.get(getattr(self._thing, "__module__", None) or "")
        return (statements(home) if home and is_users(home) else {}) | statements(self.module)

    @property
    def _observation(self) -> str | None:
        return self.stated.get("observation") or self.agent.observation

    @cached_property
    def _thing(self) -> Any:
        agent = self.agent
        if self.module is None:
            return agent.thing if agent.content is None else sources.read_table(agent.name, agent.content)
        if hasattr(self.module, agent.attribute):
            return getattr(self.module, agent.attribute)
        advice = _what_to_name(self.module)
        if not agent.main and sources.main_blocks(agent):
            advice += "; what stands under `if __name__ == '__main__'` is not run without --main"
        raise InputError(f"{agent.name} defines nothing called {agent.attribute!r}{advice}")


def _takes_nothing(function: object) -> bool:
    return inspect.isfunction(function) and function.__code__.co_argcount == len(function.__defaults__ or ())


def _what_to_name(module: ModuleType) -> str:
    own = {name: each for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__}
    for name, each in sorted(own.items(), key=lambda pair: (inspect.isfunction(pair[1]), isinstance(pair[1], type))):
        if hasattr(each, "predict") or (inspect.isfunction(each) and each.__code__.co_argcount):
            return f"; add a line such as `policy = {name}`, or write :{name} after it"
        if method := acting_method(dir(each)):
            agent = f"{name}()" if isinstance(each, type) else name
            return f"; add a line such as `policy = {agent}.{method}`"
    return ""
