"""A user's agent once its code has been run, and the policy that it builds."""

import inspect
import sys
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from rodeo_agents.common.learner import Learner
from rodeo_agents.user_code import sources
from rodeo_agents.user_code.agent import UserAgent, statements
from rodeo_agents.user_code.envs import Envs, split_env, stack_of
from rodeo_env.adapters import EnvLike, PolicyLike, WrappedEnv, acting_method, is_model, is_table, steps_trained
from rodeo_env.core import Game
from rodeo_env.envs import KINDS, LevelSet
from rodeo_env.policy_file import SavedPolicy
from rodeo_env.utils import InputError, is_users, one_of

BUILDER_PARAMETERS = ("env", "make_env", "seed", "steps", "score")
BUILDERS_WORDS = frozenset({"env", "make_env", "score"})


class Uncertainties(NamedTuple):
    """What may show that a user's policy is not being played as its author played it."""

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


class BoundPolicy(NamedTuple):
    """A policy, the env on which it is scored, and `evaluate`'s keywords for how it is called."""

    policy: PolicyLike
    env: EnvLike
    keywords: dict[str, Any] = {}  # noqa: RUF012
    uncertainties: Uncertainties = Uncertainties()


class Program:
    """It lives in the process in which the agent's code ran. `module` is None for a table and for an object."""

    def __init__(self, agent: UserAgent, module: ModuleType | None, seed: int = 0) -> None:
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
        is_plain_policy = self._needed and not set(self._needed) & set(BUILDER_PARAMETERS)
        return bool(self.parameters.keys() & BUILDERS_WORDS) and not is_plain_policy

    @property
    def trains_itself(self) -> bool:
        """A `steps` with a default may be any setting, such as that of n-step returns."""
        return self.is_builder and ("score" in self.parameters or "steps" in self._needed)

    def envs(self, source: Game | LevelSet, limit: int) -> Envs:
        usual = "grid" if isinstance(source, LevelSet) else "cells"
        return Envs(source, limit, one_of("observation", self.observation or usual, KINDS), self.seed)

    def call(self, envs: Envs, **given: Any) -> tuple[Any, EnvLike | None]:
        """Return the policy, calling its builder if it has one, and the env that is named with it, if any."""
        thing = self._thing
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)
        if not self.is_builder:
            policy = thing() if isinstance(thing, type) else thing
            return policy, self._named_env
        if self._named_env is not None:
            raise InputError(f"{self.agent.name} is a builder, so it names its env with `return policy, env`")
        given |= {"make_env": envs.make, "seed": self.seed}
        if "env" in self.parameters:
            given["env"] = envs.make()
        if missing := [name for name in self._needed if name not in given]:
            raise InputError(
                f"{self.agent.name} is called to build a policy, and can be given only {', '.join(BUILDER_PARAMETERS)}; "
                f"give its parameter {missing[0]!r} a default"
            )
        built = thing(
            **{name: each for name, each in given.items() if name in self.parameters or name not in BUILDER_PARAMETERS}
        )
        return split_env(built)

    def as_played(self, policy: Any, said_env: EnvLike | None, envs: Envs) -> BoundPolicy:
        """Put a policy on the env that was named with it, or else on one like those that it has played on."""
        keywords = {name: value for name, value in self.stated.items() if name != "observation"}
        uncertainties = Uncertainties(
            skipped_main=not self.is_builder and self.agent.main is None and sources.has_main_block(self.agent),
            unsaid_reset="reset" not in keywords and _takes_nothing(getattr(self.module, "reset", None)),
        )
        if said_env is not None:
            return BoundPolicy(policy, envs.checked(said_env), keywords, uncertainties)
        env = envs.played_by(policy, self._thing if self.is_builder else None)
        if WrappedEnv(env).active():
            bare_env = None if is_model(policy) else envs.plain()
            return BoundPolicy(policy, env, keywords, uncertainties._replace(bare_env=bare_env))
        if not envs.steps and not self.trains_itself:
            self._require_no_other_env(policy, envs)
        is_kind_known = self.observation or envs.steps or envs.observation != "cells"
        if not (is_kind_known or is_table(policy) or isinstance(policy, SavedPolicy)):
            uncertainties = uncertainties._replace(
                other_kinds=tuple(envs.plain(kind) for kind in KINDS if kind != "cells")
            )
        return BoundPolicy(policy, env, keywords, uncertainties)

    def _require_no_other_env(self, policy: Any, envs: Envs) -> None:
        """Refuse a file whose policy may have been written for an env at its top level, unlike the one that we make."""
        variables = vars(self.module) if self.module else {}
        others = envs.unlike_ours(variables, compares_kinds=not self.observation and not envs.has_chosen_kind)
        if not others:
            return
        shown = " and ".join(f"`{name}` shows {stack_of(env)}" for name, env in others.items())
        lines = " or ".join(f"`{self._line_naming(name, env, policy)}`" for name, env in others.items())
        raise InputError(
            f"{self.agent.name} does not say which env its policy reads, and its {shown}; end the "
            f"{'builder' if self.is_builder else 'file'} with {lines}, or name another env in that way"
        )

    def _line_naming(self, env_name: str, env: WrappedEnv, policy: Any) -> str:
        """Return the line with which the user says that the policy reads this env."""
        name = "policy" if self.is_builder else self.agent.attribute
        opening = "return" if self.is_builder else f"{name} ="
        if is_table(policy) and env.active() and env.setup.observer.kind == "index":
            # A bare table is read by state number, and the wrappers may show other numbers.
            return f"{opening} (lambda obs, table={name}: table[obs]), {env_name}"
        return f"{opening} {name}, {env_name}"

    def build(self, game: Game, limit: int) -> BoundPolicy:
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
    def stated(self) -> dict[str, Any]:
        """A file that imports its policy may leave it to the other file to say how that is called."""
        if not self.module:
            return self.agent.stated
        home = sys.modules.get(getattr(self._thing, "__module__", None) or "")
        return (statements(home) if home and is_users(home) else {}) | statements(self.module)

    @property
    def stated_observation(self) -> str | None:
        """The kind of observation that the file states, by the env that it names or else by a line."""
        if self._named_env is not None:
            return WrappedEnv(self._named_env).setup.observer.kind
        return self.stated.get("observation")

    @property
    def observation(self) -> str | None:
        return self.stated_observation or self.agent.observation

    @property
    def _thing(self) -> Any:
        return split_env(self._value)[0]

    @property
    def _named_env(self) -> EnvLike | None:
        return split_env(self._value)[1]

    @cached_property
    def _value(self) -> Any:
        agent = self.agent
        if self.module is None:
            return agent.thing if agent.content is None else sources.read_table(agent.name, agent.content)
        if hasattr(self.module, agent.attribute):
            return getattr(self.module, agent.attribute)
        advice = _what_to_name(self.module)
        if not agent.main and sources.has_main_block(agent):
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
