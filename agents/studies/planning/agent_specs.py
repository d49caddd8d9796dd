"""The agents of a study. Our learners, our fixed agents and users' agents all enter it in the same way."""

import inspect
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

from rodeo_agents.common import migrations
from rodeo_agents.common.learner import Learner
from rodeo_agents.common.registry import AGENTS
from rodeo_agents.settings import FIRST_REVISION, NetworkSettings, Settings
from rodeo_agents.studies.planning.fingerprint import fingerprint
from rodeo_agents.studies.records import AgentIdentity, AgentRecord, RunRecord
from rodeo_agents.user_code import (
    BUILDER_PARAMETERS,
    REFUSAL,
    Job,
    Program,
    RunFailed,
    UserAgent,
    digest,
    has_main_block,
    run_alone,
)
from rodeo_env.core import Game
from rodeo_env.utils import InputError, printable, whole_number


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """A description of one agent in a study. This base class is for our agents that do not learn."""

    family: str  # its name before any sweep
    kind: str | None = None  # one of `AGENTS`, or None for a user's own
    setting: dict[str, Any] = field(default_factory=dict)  # what a sweep has set
    is_published: bool = False
    alias: str | None = None  # what a report has renamed it to
    palette_place: int | None = None  # which colour and marker a report has given it

    @property
    def name(self) -> str:
        """The name that is unique in the study, such as `ppo (width=64)`."""
        return self.alias or self.family + self.suffix

    @property
    def suffix(self) -> str:
        """The bracketed end of the name, which gives any swept settings and marks a published agent."""
        remarks = [f"{name}={value}" for name, value in self.setting.items()]
        if self.is_published:
            remarks.append("published")
        return f" ({', '.join(remarks)})" if remarks else ""

    @property
    def title(self) -> str:
        """The name as tables and plots show it, such as `PPO (width=64)`."""
        title = self.name
        if self.kind and not self.alias and self.family in (self.kind, self.kind.removeprefix("levels-")):
            title = AGENTS[self.kind].title + self.suffix
        if self.plans and not title.startswith("Planner"):
            title += ", which plans"
        return printable(title)

    @property
    def plans(self) -> bool:
        """Whether the agent is a learner that plans with a model of the game, so that its score is not model-free."""
        return False

    @property
    def is_seeded(self) -> bool:
        """Whether the agent is run once for each seed."""
        return False

    @property
    def budget(self) -> int | None:
        """The number of steps that the agent trains for, or None if it does not train."""
        return None

    @property
    def given_budget(self) -> int | None:
        """The budget that was asked for, or None where one of our learners has its default."""
        return self.settings_given.get("steps")

    @property
    def settings_given(self) -> dict[str, Any]:
        """The agent's settings, before those that follow the game are worked out."""
        return {}

    @property
    def start_order(self) -> int:
        """A sort key that puts the agents with the longest runs first."""
        return 2

    def identity(self, game: Game) -> AgentIdentity:
        """Return everything about the agent that could change the result of a run on this game."""
        return {"kind": self.kind}

    def can_sweep(self, name: str) -> bool:
        """Return whether the agent has a setting or a keyword of this name, which a sweep can set."""
        return False

    def with_setting(self, values: dict[str, Any]) -> Self:
        """Return a copy of the agent with these swept values, which is called an arm of the sweep."""
        return replace(self, setting=values)

    def as_record(self) -> AgentRecord:
        """Return the agent's part of a `run.json`."""
        return {
            "name": self.name,
            "kind": self.kind,
            "family": self.family,
            "setting": self.setting,
            "alias": self.alias,
            "plans": self.plans,
            "settings": self.settings_given,
            "palette_place": self.palette_place,
        }


@dataclass(frozen=True, kw_only=True)
class LearnerSpec(AgentSpec):
    """One of our learners."""

    settings: Settings
    is_q_learning_of_format_5: bool = False  # whether it keeps the defaults of a study that an earlier release began

    @property
    def is_seeded(self) -> bool:
        return True

    @property
    def budget(self) -> int | None:
        return self.settings.steps or self.settings.BUDGET

    @property
    def plans(self) -> bool:
        return self.settings.plans

    @property
    def settings_given(self) -> dict[str, Any]:
        return asdict(self.settings)

    @property
    def start_order(self) -> int:
        return 0 if isinstance(self.settings, NetworkSettings) else 1

    def settings_on(self, game: Game) -> Settings:
        """Return the settings with which the learner is built for a game."""
        if self.is_q_learning_of_format_5:
            return migrations.q_learning_of_format_5(self.settings, game)
        return self.settings

    def identity(self, game: Game) -> AgentIdentity:
        identity = {"kind": self.kind} | self.settings_on(game).for_game(game).in_effect()
        if self.settings.REVISION != FIRST_REVISION:
            identity["revision"] = self.settings.REVISION
        return identity

    def can_sweep(self, name: str) -> bool:
        return name in [setting.name for setting in fields(self.settings)]

    def with_setting(self, values: dict[str, Any]) -> Self:
        return replace(self, setting=values, settings=replace(self.settings, **values))

    def as_record(self) -> AgentRecord:
        record = super().as_record()
        if self.is_q_learning_of_format_5:
            record["q_learning_of_format_5"] = True
        return record


@dataclass(frozen=True, kw_only=True)
class UserAgentSpec(AgentSpec):
    """A user's agent."""

    agent: UserAgent
    steps: int
    code: str  # a digest
    defaults: dict[str, str] | None  # the fingerprint of each of a builder's further keywords; None if it is no builder
    observation: str
    states_observation: bool  # whether its own file names the observation that it reads
    load_error: str | None = None  # what its file raised, so that it is not known what it asks for

    @classmethod
    def of(cls, family: str, agent: UserAgent, steps: int, on_levels: bool) -> "UserAgentSpec":
        """Describe a user's agent, running its file once to see what it asks for.

        An error that the file raises is only recorded: the agent's run will raise it too, and the other runs go on.
        Only a refusal by Rodeo is raised here, as an `InputError`.
        """
        is_object = agent.path is None and agent.module is None
        load_error = None
        try:
            inspection = _inspect(Program(agent, None)) if is_object else run_alone(Job(agent, _inspect))
        except RunFailed as error:
            if error.failure.kind == REFUSAL:
                raise InputError(error.failure.words) from None
            inspection = _Inspection(digest(agent.content or b""), defaults=None, stated_observation=None)
            load_error = error.failure.words
        default_observation = "grid" if on_levels else "cells"
        return cls(
            family=family,
            agent=agent,
            steps=steps,
            code=inspection.code,
            defaults=inspection.defaults,
            observation=inspection.stated_observation or agent.observation or default_observation,
            states_observation=bool(inspection.stated_observation),
            load_error=load_error,
        )

    @property
    def is_seeded(self) -> bool:
        return self.defaults is not None

    @property
    def budget(self) -> int | None:
        return self.steps if self.is_seeded else None

    @property
    def given_budget(self) -> int | None:
        return self.budget

    @property
    def plans(self) -> bool:
        return isinstance(self.agent.thing, Learner) and self.agent.thing.settings.plans

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that a sweep passes to the user's builder."""
        return {name: value for name, value in self.setting.items() if name != "steps"}

    @property
    def settings_given(self) -> dict[str, Any]:
        return {"steps": self.steps, "observation": self.observation}

    @property
    def start_order(self) -> int:
        return 1

    def identity(self, game: Game) -> AgentIdentity:
        defaults = self.defaults or {}
        changed = {name: value for name, value in self.arguments.items() if fingerprint(value) != defaults.get(name)}
        identity = {"code": self.code, "name": self.agent.attribute, "arguments": changed, **self.settings_given}
        if self.agent.main and has_main_block(self.agent):
            identity["main"] = True
        if not self.is_seeded:
            del identity["steps"]
        return identity

    def can_sweep(self, name: str) -> bool:
        return self.defaults is not None and name in ("steps", *self.defaults)

    def with_setting(self, values: dict[str, Any]) -> Self:
        return replace(self, setting=values, steps=checked_budget(values.get("steps", self.steps)))

    def as_record(self) -> AgentRecord:
        return super().as_record() | {"states_observation": self.states_observation}


class _Inspection(NamedTuple):
    """The facts about a user's agent that are known only once it is loaded. `UserAgentSpec` explains them."""

    code: str
    defaults: dict[str, str] | None
    stated_observation: str | None


def _inspect(program: Program, child: object = None) -> _Inspection:
    """Inspect a loaded agent. `child` is there so that this can be the work of a `Job`."""
    agent = program.agent
    defaults = None
    if program.is_builder:
        defaults = {
            name: fingerprint(parameter.default)
            for name, parameter in program.parameters.items()
            if name not in BUILDER_PARAMETERS
        }
    if agent.content is not None:
        code = digest(agent.content)
    elif program.module:
        code = digest(inspect.getsource(program.module).encode())
    else:
        code = fingerprint([agent.thing, agent.stated])
    return _Inspection(code, defaults, program.stated_observation)


@dataclass(frozen=True, kw_only=True)
class StoredAgentSpec(AgentSpec):
    """A user's agent of which only the finished runs are at hand."""

    stored_identity: AgentIdentity
    stored_settings: dict[str, Any]
    states_observation: bool
    is_planning: bool

    @property
    def plans(self) -> bool:
        return self.is_planning

    @property
    def given_budget(self) -> int | None:
        return self.stored_identity.get("steps")

    @property
    def settings_given(self) -> dict[str, Any]:
        return self.stored_settings

    def identity(self, game: Game) -> AgentIdentity:
        return self.stored_identity

    def as_record(self) -> AgentRecord:
        return super().as_record() | {"states_observation": self.states_observation}


def agent_spec_in(record: RunRecord) -> AgentSpec:
    """Return the agent that a stored run's `run.json` describes."""
    agent = record["agent"]
    common: dict[str, Any] = {name: agent.get(name) for name in ("family", "kind", "setting", "alias", "palette_place")}
    if agent["kind"] is None:
        return StoredAgentSpec(
            **common,
            stored_identity=record["identity"]["agent"],
            stored_settings=agent["settings"],
            states_observation=agent.get("states_observation", False),
            is_planning=agent.get("plans", False),
        )
    settings_class = AGENTS[agent["kind"]].settings_class
    if settings_class:
        settings = settings_class(**agent["settings"])
        is_earlier = agent.get("q_learning_of_format_5", False)
        return LearnerSpec(**common, settings=settings, is_q_learning_of_format_5=is_earlier)
    return AgentSpec(**common)


def checked_budget(steps: Any) -> int:
    """Return a number of steps as an integer, accepting a float such as `1e6` and refusing anything below 1."""
    if isinstance(steps, float) and steps.is_integer():
        steps = int(steps)
    return whole_number("steps", steps, 1)
