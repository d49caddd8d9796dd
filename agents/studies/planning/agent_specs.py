"""The agents of a study. Our learners, our fixed agents and users' agents all enter it in the same way."""

import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from rodeo_agents.common.learner import Learner
from rodeo_agents.common.registry import AGENTS, require_installed
from rodeo_agents.common.storage import Snapshot
from rodeo_agents.scoring.choice import open_agent
from rodeo_agents.settings import FIRST_REVISION, NetworkSettings, Settings
from rodeo_agents.studies.planning.fingerprint import digest, fingerprint
from rodeo_agents.studies.running import user_run as user_run
from rodeo_agents.studies.running import worker
from rodeo_agents.user_code import (
    BUILDER_PARAMETERS,
    DEFAULT_STEPS,
    REFUSAL,
    Job,
    Program,
    RunFailed,
    UserAgent,
    has_main_block,
    run_alone,
)
from rodeo_env.core import Game
from rodeo_env.envs import KINDS
from rodeo_env.utils import InputError, one_of, printable, whole_number

if TYPE_CHECKING:
    from rodeo_agents.studies.planning.plan import Run

MOST_ARMS = 1000


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """As it stands, one of our agents that does not learn."""

    family: str  # its name before any sweep
    kind: str | None = None  # one of `AGENTS`, or None for a user's own
    setting: dict[str, Any] = field(default_factory=dict)  # what a sweep has set
    is_published: bool = False
    alias: str | None = None  # what a report has renamed it to
    palette_place: int | None = None  # which colour and marker a report has given it

    @property
    def name(self) -> str:
        return self.alias or self.family + self.suffix

    @property
    def title(self) -> str:
        title = self.name
        if self.kind and not self.alias and self.family in (self.kind, self.kind.removeprefix("levels-")):
            title = AGENTS[self.kind].title + self.suffix
        return printable(f"{title}, which plans" if self.plans and not title.startswith("Planner") else title)

    @property
    def plans(self) -> bool:
        """Whether it is a learner that plans with a model of the game, so that its figure is no model-free one."""
        return False

    @property
    def is_seeded(self) -> bool:
        """Whether it is run once for each seed."""
        return False

    @property
    def budget(self) -> int | None:
        return None

    @property
    def given_budget(self) -> int | None:
        """None where it is the default of one of our learners."""
        return self.settings_given.get("steps")

    @property
    def settings_given(self) -> dict[str, Any]:
        return {}

    @property
    def rank(self) -> int:
        """The longest runs are begun first."""
        return 2

    def identity(self, game: Game) -> dict[str, Any]:
        """All about the agent that could change a run's result."""
        return {"kind": self.kind}

    def takes(self, name: str) -> bool:
        """Whether a sweep can set this."""
        return False

    def with_setting(self, values: dict[str, Any]) -> Self:
        return replace(self, setting=values)

    def next_work(self, run: "Run", checkpoint: Snapshot | None) -> Callable[[], Any]:
        """What a worker does next with a run and its checkpoint."""
        return partial(worker.score, run, checkpoint)

    def described(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("name", "kind", "family", "setting", "alias", "plans")}
        return own | {"settings": self.settings_given, "palette_place": self.palette_place}

    @property
    def suffix(self) -> str:
        remarks = [f"{name}={value}" for name, value in self.setting.items()]
        if self.is_published:
            remarks.append("published")
        return f" ({', '.join(remarks)})" if remarks else ""


@dataclass(frozen=True, kw_only=True)
class LearnerSpec(AgentSpec):
    """One of our learners."""

    settings: Settings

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
    def rank(self) -> int:
        return 0 if isinstance(self.settings, NetworkSettings) else 1

    def identity(self, game: Game) -> dict[str, Any]:
        identity = {"kind": self.kind} | self.settings.for_game(game).in_effect()
        if self.settings.REVISION != FIRST_REVISION:
            identity["revision"] = self.settings.REVISION
        return identity

    def takes(self, name: str) -> bool:
        return name in [each.name for each in fields(self.settings)]

    def with_setting(self, values: dict[str, Any]) -> Self:
        return replace(self, setting=values, settings=replace(self.settings, **values))

    def next_work(self, run: "Run", checkpoint: Snapshot | None) -> Callable[[], Any]:
        is_trained = checkpoint and checkpoint.header["steps"] >= checkpoint.header["schedule"][1]
        return partial(worker.score if is_trained else worker.train_segment, run, checkpoint)


@dataclass(frozen=True, kw_only=True)
class UserAgentSpec(AgentSpec):
    """A user's agent."""

    agent: UserAgent
    steps: int
    code: str  # a digest
    defaults: dict[str, Any] | None  # the fingerprint of each of a builder's further keywords; None if it is no builder
    observation: str
    states_observation: bool  # in its own file
    load_error: str | None = None  # what its file raised, so that it is not known what it asks for

    @classmethod
    def of(cls, family: str, agent: UserAgent, steps: int, on_levels: bool) -> "UserAgentSpec":
        """Its file is run once, to see what it asks for. If that raises, so will its run, and the others go on."""
        load_error = None
        try:
            is_object = agent.path is None and agent.module is None
            code, defaults, stated = _inspect(Program(agent, None)) if is_object else run_alone(Job(agent, _inspect))
        except RunFailed as failed:
            if failed.failure.kind == REFUSAL:
                raise InputError(failed.failure.words) from None
            code, defaults, stated = digest(agent.content or b""), None, None
            load_error = failed.failure.words
        observation = stated or agent.observation or ("grid" if on_levels else "cells")
        return cls(
            family=family,
            agent=agent,
            steps=steps,
            code=code,
            defaults=defaults,
            observation=observation,
            states_observation=bool(stated),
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
        return {name: value for name, value in self.setting.items() if name != "steps"}

    @property
    def settings_given(self) -> dict[str, Any]:
        return {"steps": self.steps, "observation": self.observation}

    @property
    def rank(self) -> int:
        return 1

    def identity(self, game: Game) -> dict[str, Any]:
        changed = {k: v for k, v in self.arguments.items() if fingerprint(v) != (self.defaults or {}).get(k)}
        own = {"code": self.code, "name": self.agent.attribute, "arguments": changed, **self.settings_given}
        if self.agent.main and has_main_block(self.agent):
            own["main"] = True
        return {name: value for name, value in own.items() if name != "steps" or self.is_seeded}

    def takes(self, name: str) -> bool:
        return self.defaults is not None and name in ("steps", *self.defaults)

    def described(self) -> dict[str, Any]:
        return super().described() | {"states_observation": self.states_observation}

    def with_setting(self, values: dict[str, Any]) -> Self:
        return replace(self, setting=values, steps=_budget(values.get("steps", self.steps)))

    def next_work(self, run: "Run", checkpoint: Snapshot | None) -> Callable[[], Any]:
        return partial(user_run.run_user_agent, self.agent, run.task, run.seed, self.steps, self.arguments)


def _inspect(program: Program, child: object = None) -> tuple[str, dict[str, Any] | None, str | None]:
    """The `code` and the `defaults` of an `UserAgentSpec`, and any observation that its file states."""
    agent, defaults = program.agent, None
    if program.is_builder:
        defaults = {
            name: fingerprint(each.default)
            for name, each in program.parameters.items()
            if name not in BUILDER_PARAMETERS
        }
    if agent.content is not None:
        code = digest(agent.content)
    elif program.module:
        code = digest(inspect.getsource(program.module).encode())
    else:
        code = fingerprint([agent.thing, agent.stated])
    return code, defaults, program.stated_observation


@dataclass(frozen=True, kw_only=True)
class StoredAgentSpec(AgentSpec):
    """A user's agent of which only the finished runs are at hand."""

    known: dict[str, Any]
    given: dict[str, Any]
    states_observation: bool
    is_planning: bool

    @property
    def plans(self) -> bool:
        return self.is_planning

    @property
    def given_budget(self) -> int | None:
        return self.known.get("steps")

    def described(self) -> dict[str, Any]:
        return super().described() | {"states_observation": self.states_observation}

    @property
    def settings_given(self) -> dict[str, Any]:
        return self.given

    def identity(self, game: Game) -> dict[str, Any]:
        return self.known


def agent_spec_in(record: dict[str, Any]) -> AgentSpec:
    """The agent of a stored run, from its `run.json`."""
    kind, given = record["agent"]["kind"], record["agent"]["settings"]
    shared = {name: record["agent"].get(name) for name in ("family", "kind", "setting", "alias", "palette_place")}
    if kind is None:
        states = record["agent"].get("states_observation", False)
        return StoredAgentSpec(
            **shared,
            known=record["identity"]["agent"],
            given=given,
            states_observation=states,
            is_planning=record["agent"].get("plans", False),
        )
    settings_class = AGENTS[kind].settings_class
    return LearnerSpec(**shared, settings=settings_class(**given)) if settings_class else AgentSpec(**shared)


def agent_specs_of(
    agents: Sequence[Any] | Mapping[str, Any],
    steps: int | None = None,
    observation: str | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    on_levels: bool = False,
    main: bool | None = None,
) -> list[AgentSpec]:
    """`steps` is the budget of those that have none."""
    if steps is not None:
        steps = _budget(steps)
    if observation is not None:
        one_of("observation", observation, KINDS)
    listed = [agents] if isinstance(agents, str) or not isinstance(agents, Mapping | Sequence) else agents
    found: dict[str, AgentSpec] = {}
    for name, agent in listed.items() if isinstance(listed, Mapping) else ((None, each) for each in listed):
        spec = _agent_spec(
            name, os.fspath(agent) if isinstance(agent, os.PathLike) else agent, steps, observation, on_levels, main
        )
        if spec.name in found and isinstance(agent, str):
            continue
        while spec.name in found:
            spec = replace(spec, family=f"{spec.family} ({len(found) + 1})")
        found[spec.name] = spec
    if not found:
        raise InputError("there must be at least one agent")
    return _arms(list(found.values()), sweep or {})


def _agent_spec(
    name: str | None, agent: Any, steps: int | None, observation: str | None, on_levels: bool, main: bool | None
) -> AgentSpec:
    if isinstance(agent, str) and agent in AGENTS:
        kind = "levels-ppo" if on_levels and agent == "ppo" else agent
        require_installed(kind)
        if not (settings_class := AGENTS[kind].settings_class):
            return AgentSpec(family=str(name or agent), kind=kind)
        name, agent = name or agent, settings_class()
    if isinstance(agent, Settings):
        kind = next(kind for kind, entry in AGENTS.items() if entry.settings_class is type(agent))
        if on_levels and kind not in ("levels-ppo", "planner"):
            raise InputError(
                f"{kind} needs one game, not a set of levels; there, use ppo, planner or a learner of your own"
            )
        if kind == "levels-ppo" and not on_levels:
            raise InputError("levels-ppo trains on a set of levels; give --levels N, or --suite unseen")
        return LearnerSpec(family=str(name or kind), kind=kind, settings=replace(agent, steps=agent.steps or steps))
    if isinstance(agent, str):
        name, agent = name or agent, open_agent(agent, observation, main)
        if isinstance(agent, str):
            return AgentSpec(family=str(name), kind=agent)
    name = str(name or getattr(getattr(agent, "func", agent), "__name__", type(agent).__name__))
    own = agent if isinstance(agent, UserAgent) else UserAgent.of(name, agent, observation)
    return UserAgentSpec.of(name, own, steps or DEFAULT_STEPS, on_levels)


def _arms(agents: list[AgentSpec], sweep: Mapping[str, Sequence[Any]]) -> list[AgentSpec]:
    """An agent has an arm for each combination of the swept settings that it takes. `ppo.width` is for `ppo` alone."""
    grids: list[dict[str, list[Any]]] = [{} for _ in agents]
    for key, values in sweep.items():
        family, _, name = key.rpartition(".")
        name, listed = name.replace("-", "_"), []
        if isinstance(values, Iterable) and not isinstance(values, str):
            listed = [each.item() if hasattr(each, "item") else each for each in values]
        if not listed or not all(isinstance(each, int | float | str | None) for each in listed):
            raise InputError(f"the sweep of {key} needs a list of numbers or words, not {values!r:.60}")
        takers = [
            grid for each, grid in zip(agents, grids, strict=True) if each.takes(name) and family in ("", each.family)
        ]
        if not takers:
            raise InputError(f"no agent here has a setting or a keyword {key!r} to sweep")
        for grid in takers:
            if name in grid:
                raise InputError(f"{name} is swept twice; give all of its values at once")
            grid[name] = list(dict.fromkeys(listed))
    if sum(math.prod(map(len, grid.values())) for grid in grids) > MOST_ARMS:
        raise InputError(f"a study can have at most {MOST_ARMS:,} arms")
    return [
        each.with_setting(dict(zip(grid, values, strict=True)))
        for each, grid in zip(agents, grids, strict=True)
        for values in itertools.product(*grid.values())
    ]


def _budget(steps: Any) -> int:
    return whole_number("steps", int(steps) if isinstance(steps, float) and steps.is_integer() else steps, 1)
