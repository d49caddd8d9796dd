"""A user's agent once its code has been run, and the policy that it builds."""

import inspect
import sys
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from rodeo_agents.common.learner import Learner
from rodeo_agents.user_code import sources
from rodeo_agents.user_code.agent import UserAgent, statements
from rodeo_agents.user_code.envs import Envs, describe_stack, split_env
from rodeo_env.adapters import EnvLike, PolicyLike, WrappedEnv, acting_method, is_model, is_table, steps_trained
from rodeo_env.core import Game
from rodeo_env.envs import KINDS, LevelSet
from rodeo_env.policy_file import SavedPolicy
from rodeo_env.utils import InputError, is_users, one_of, signature_of

# A builder is a user's function or class that makes a policy. It can be given these arguments.
BUILDER_PARAMETERS = ("env", "make_env", "seed", "steps", "score")
# A parameter with one of these names marks a builder.
BUILDER_MARKERS = frozenset({"env", "make_env", "score"})


class Uncertainties(NamedTuple):
    """The ways in which a user's policy may not be being played as its author played it.

    Attributes:
        other_kinds: Envs with the other kinds of observation, if nothing says which kind the policy reads.
        bare_env: An env without the wrappers, which the policy may apply by itself.
        skipped_main: Whether the file's main block was skipped, and nobody has said whether it should have run.
        unstated_reset: Whether the file has a function `reset`, which may be meant for anything.
    """

    other_kinds: tuple[EnvLike, ...] = ()
    bare_env: EnvLike | None = None
    skipped_main: bool = False
    unstated_reset: bool = False

    def require_reset_stated(self) -> None:
        """Raise `InputError` if the file has a function `reset`, and does not say whether to call it."""
        if self.unstated_reset:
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
    """A user's agent in the process in which its code has run, from which a policy can be built.

    Attributes:
        agent: The agent's description.
        module: The script or module that has run, or None for a table and for an object.
        seed: The seed for the builder and its envs.
    """

    def __init__(self, agent: UserAgent, module: ModuleType | None, seed: int = 0) -> None:
        self.agent = agent
        self.module = module
        self.seed = seed

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters of the user's policy or builder, by name. One that has no signature has none."""
        try:
            return dict(signature_of(self._policy_or_builder).parameters)
        except (TypeError, ValueError):
            return {}

    @property
    def is_builder(self) -> bool:
        """Whether the user's object must be called to make the policy, and is not the policy itself.

        `policy(observation, env=None)` is no builder: it requires arguments, and none is in `BUILDER_PARAMETERS`.
        """
        required = set(self._required_parameters)
        if required and required.isdisjoint(BUILDER_PARAMETERS):
            return False
        return not BUILDER_MARKERS.isdisjoint(self.parameters)

    @property
    def trains_itself(self) -> bool:
        """Whether the agent is a builder that trains its policy, since it takes `score` or requires `steps`.

        A `steps` with a default does not count. It may be any setting, such as that of n-step returns.
        """
        return self.is_builder and ("score" in self.parameters or "steps" in self._required_parameters)

    @property
    def stated(self) -> dict[str, Any]:
        """The variables `observation`, `batched` and `reset`, with which the user says how the policy is called.

        A file that imports its policy inherits those that it does not set from the file that defines the policy.
        """
        if not self.module:
            return self.agent.stated
        defining_name = getattr(self._policy_or_builder, "__module__", None) or ""
        defining_module = sys.modules.get(defining_name)
        inherited = statements(defining_module) if defining_module and is_users(defining_module) else {}
        return inherited | statements(self.module)

    @property
    def stated_observation(self) -> str | None:
        """The kind of observation that the file states, by the env that it names or else by `observation = ...`."""
        if self._named_env is not None:
            return WrappedEnv(self._named_env).setup.observer.kind
        return self.stated.get("observation")

    @property
    def observation(self) -> str | None:
        """The kind of observation that the file or else the command states, or None if neither does."""
        return self.stated_observation or self.agent.observation

    def envs(self, source: Game | LevelSet, limit: int) -> Envs:
        """Return a new maker of this agent's envs, for a game or a set of levels with this time limit."""
        default = "grid" if isinstance(source, LevelSet) else "cells"
        observation = one_of("observation", self.observation or default, KINDS)
        return Envs(source, limit, observation, self.seed)

    def build(self, game: Game, limit: int) -> BoundPolicy:
        """Return the agent's policy, ready to play a game, for a command that does not train.

        Raises:
            InputError: The agent needs training, or it is unclear which env its policy reads.
        """
        if self.is_builder and {"steps", "score"} & set(self._required_parameters):
            raise self._untrained_error("it asks for a budget of `steps` or for `score`")
        envs = self.envs(game, limit)
        with envs.counting():
            policy, named_env = self.call(envs)
        self.require_trained(policy, envs)
        return self.as_played(policy, named_env, envs)

    def call(self, envs: Envs, **arguments: Any) -> tuple[Any, EnvLike | None]:
        """Return the policy, calling its builder if it has one, and the env that is named with it, if any.

        PyTorch is seeded first, if it has been imported. A class that is no builder is called with no arguments.

        Args:
            envs: The maker of the builder's envs.
            arguments: More keywords for the builder. Those in `BUILDER_PARAMETERS` are passed only if it takes them.
        """
        policy_or_builder = self._policy_or_builder
        torch = sys.modules.get("torch")
        if torch:
            torch.manual_seed(self.seed)
        if not self.is_builder:
            policy = policy_or_builder() if isinstance(policy_or_builder, type) else policy_or_builder
            return policy, self._named_env
        if self._named_env is not None:
            raise InputError(f"{self.agent.name} is a builder, so it names its env with `return policy, env`")
        keywords = self._builder_keywords(envs, arguments)
        return split_env(policy_or_builder(**keywords))

    def as_played(self, policy: Any, named_env: EnvLike | None, envs: Envs) -> BoundPolicy:
        """Put a policy on the env that was named with it, or else on one like those that it has played on.

        It raises `InputError` if the named env is of another game, or if it is unclear which env the policy reads.
        """
        keywords = {name: value for name, value in self.stated.items() if name != "observation"}
        if self.agent.batched is not None:
            keywords.setdefault("batched", self.agent.batched)
        skipped_main = not self.is_builder and self.agent.main is None and sources.has_main_block(self.agent)
        unstated_reset = "reset" not in keywords and _needs_no_arguments(getattr(self.module, "reset", None))
        uncertainties = Uncertainties(skipped_main=skipped_main, unstated_reset=unstated_reset)
        if named_env is not None:
            return BoundPolicy(policy, envs.checked(named_env), keywords, uncertainties)

        builder = self._policy_or_builder if self.is_builder else None
        env = envs.played_by(policy, builder)
        if WrappedEnv(env).active():
            bare_env = None if is_model(policy) else envs.plain()
            return BoundPolicy(policy, env, keywords, uncertainties._replace(bare_env=bare_env))

        if not envs.steps and not self.trains_itself:
            self._require_no_other_env(policy, envs)
        is_kind_known = self.observation or envs.steps or envs.observation != "cells"
        if not (is_kind_known or is_table(policy) or isinstance(policy, SavedPolicy)):
            other_kinds = tuple(envs.plain(kind) for kind in KINDS if kind != "cells")
            uncertainties = uncertainties._replace(other_kinds=other_kinds)
        return BoundPolicy(policy, env, keywords, uncertainties)

    def require_trained(self, policy: Any, envs: Envs) -> None:
        """Raise `InputError` for a policy that has a method `learn`, and has evidently not learned.

        One that stepped an env as it was built may have learned. So may one that needed no building, if it keeps no
        count of steps or was given as an object.
        """
        trained_steps = None
        if is_model(policy):
            trained_steps = steps_trained(policy)
        elif isinstance(policy, Learner):
            trained_steps = policy.steps
        is_ready = policy is self._policy_or_builder and (trained_steps is None or self.module is None)
        may_have_learned = is_ready or trained_steps or envs.steps
        if hasattr(policy, "learn") and not may_have_learned:
            raise self._untrained_error("it has a method `learn`, which nothing has called")

    def _builder_keywords(self, envs: Envs, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords to call the builder with, or refuse one that requires an argument that we lack."""
        offered = arguments | {"make_env": envs.make, "seed": self.seed}
        if "env" in self.parameters:
            offered["env"] = envs.make()
        missing = [name for name in self._required_parameters if name not in offered]
        if missing:
            raise InputError(
                f"{self.agent.name} is called to build a policy, and can be given only "
                f"{', '.join(BUILDER_PARAMETERS)}; give its parameter {missing[0]!r} a default"
            )
        unwanted = set(BUILDER_PARAMETERS) - self.parameters.keys()
        return {name: value for name, value in offered.items() if name not in unwanted}

    def _require_no_other_env(self, policy: Any, envs: Envs) -> None:
        """Refuse a file whose policy may have been written for an env at its top level, unlike the one that we make."""
        variables = vars(self.module) if self.module else {}
        compares_kinds = not self.observation and not envs.has_chosen_kind
        other_envs = envs.unlike_ours(variables, compares_kinds)
        if not other_envs:
            return
        descriptions = " and ".join(f"`{name}` shows {describe_stack(env)}" for name, env in other_envs.items())
        lines = " or ".join(f"`{self._line_naming(name, env, policy)}`" for name, env in other_envs.items())
        place = "builder" if self.is_builder else "file"
        raise InputError(
            f"{self.agent.name} does not say which env its policy reads, and its {descriptions}; end the "
            f"{place} with {lines}, or name another env in that way"
        )

    def _line_naming(self, env_name: str, env: WrappedEnv, policy: Any) -> str:
        """Return the line with which the user says that the policy reads this env."""
        name = "policy" if self.is_builder else self.agent.attribute
        opening = "return" if self.is_builder else f"{name} ="
        if is_table(policy) and env.active() and env.setup.observer.kind == "index":
            # A bare table is read by state number, and the wrappers may show other numbers.
            return f"{opening} (lambda obs, table={name}: table[obs]), {env_name}"
        return f"{opening} {name}, {env_name}"

    def _untrained_error(self, cause: str) -> InputError:
        first_step = "" if self.is_builder else "give it a parameter `env` and "
        return InputError(
            f"{self.agent.name} would be scored untrained, since {cause}; {first_step}train it with `rodeo train`, "
            "or, if it is already trained, give its `predict` method as the policy"
        )

    @property
    def _required_parameters(self) -> list[str]:
        required = []
        for parameter in self.parameters.values():
            is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if parameter.default is parameter.empty and not is_variadic:
                required.append(parameter.name)
        return required

    @property
    def _policy_or_builder(self) -> Any:
        policy_or_builder, _ = split_env(self._value)
        return policy_or_builder

    @property
    def _named_env(self) -> EnvLike | None:
        _, env = split_env(self._value)
        return env

    @cached_property
    def _value(self) -> Any:
        """The user's object, their table, or the variable of their file. It may be a pair `policy, env`."""
        agent = self.agent
        if self.module is None:
            if agent.content is None:
                return agent.thing
            return sources.read_table(agent.name, agent.content)
        if hasattr(self.module, agent.attribute):
            return getattr(self.module, agent.attribute)
        advice = _suggest_a_policy(self.module)
        if not agent.main and sources.has_main_block(agent):
            advice += "; the code under `if __name__ == '__main__'` is not run without --main"
        raise InputError(f"{agent.name} defines nothing called {agent.attribute!r}{advice}")


def _needs_no_arguments(function: object) -> bool:
    if not inspect.isfunction(function):
        return False
    defaults = function.__defaults__ or ()
    return function.__code__.co_argcount == len(defaults)


def _suggest_a_policy(module: ModuleType) -> str:
    """Return advice that names something in the module that could be its policy, or "" if nothing could."""
    definitions = {}
    for name, value in vars(module).items():
        if getattr(value, "__module__", None) == module.__name__:
            definitions[name] = value

    def instances_then_classes_then_functions(name: str) -> tuple[bool, bool]:
        return inspect.isfunction(definitions[name]), isinstance(definitions[name], type)

    for name in sorted(definitions, key=instances_then_classes_then_functions):
        value = definitions[name]
        if hasattr(value, "predict") or (inspect.isfunction(value) and value.__code__.co_argcount):
            return f"; add a line such as `policy = {name}`, or write :{name} after it"
        method = acting_method(dir(value))
        if method:
            instance = f"{name}()" if isinstance(value, type) else name
            return f"; add a line such as `policy = {instance}.{method}`"
    return ""
