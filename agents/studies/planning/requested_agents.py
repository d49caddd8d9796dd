"""The conversion of the names, files and objects that a user lists as agents into `AgentSpec`s."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rodeo_agents.common.registry import AGENTS, require_installed
from rodeo_agents.scoring.choice import open_agent
from rodeo_agents.settings import Settings
from rodeo_agents.studies.planning.agent_specs import AgentSpec, LearnerSpec, UserAgentSpec, checked_budget
from rodeo_agents.studies.planning.sweeps import arms_of
from rodeo_agents.user_code import DEFAULT_STEPS, UserAgent
from rodeo_env.envs import KINDS
from rodeo_env.utils import InputError, flag, one_of


def agent_specs_of(
    agents: Sequence[Any] | Mapping[str, Any],
    steps: int | None = None,
    observation: str | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    on_levels: bool = False,
    main: bool | None = None,
    batched: bool | None = None,
) -> list[AgentSpec]:
    """Return a spec with a unique name for each agent, or for each of its arms if it is swept.

    The arguments are those of `compare`. `steps` is the budget of the learners that have none of their own, and
    `on_levels` says whether the study trains on a set of levels. A user's file is run once, to inspect it.
    """
    if steps is not None:
        steps = checked_budget(steps)
    if observation is not None:
        one_of("observation", observation, KINDS)
    if batched is not None:
        flag("batched", batched)
    specs: dict[str, AgentSpec] = {}
    for name, agent in _with_names(agents):
        spec = _agent_spec(name, agent, steps, observation, on_levels, main)
        if isinstance(spec, UserAgentSpec):
            spec = replace(spec, agent=replace(spec.agent, batched=batched))
        if spec.name in specs and isinstance(agent, str):
            continue  # the same agent is listed twice
        while spec.name in specs:
            spec = replace(spec, family=f"{spec.family} ({len(specs) + 1})")
        specs[spec.name] = spec
    if not specs:
        raise InputError("there must be at least one agent")
    return arms_of(list(specs.values()), sweep or {})


def _with_names(agents: Any) -> list[tuple[str | None, Any]]:
    """Pair each agent with the name that the user gave it, if any. One agent alone counts as a list."""
    if isinstance(agents, Mapping):
        return list(agents.items())
    if isinstance(agents, Sequence) and not isinstance(agents, str):
        return [(None, agent) for agent in agents]
    return [(None, agents)]


def _agent_spec(
    name: str | None, agent: Any, steps: int | None, observation: str | None, on_levels: bool, main: bool | None
) -> AgentSpec:
    if isinstance(agent, os.PathLike):
        agent = os.fspath(agent)
    if isinstance(agent, Settings):
        return _learner_spec(name, agent, steps, on_levels)
    if isinstance(agent, str):
        name = name or agent
        if agent in AGENTS:
            return _built_in_spec(name, agent, steps, on_levels)
        agent = open_agent(agent, observation, main)
        if isinstance(agent, str):
            return AgentSpec(family=str(name), kind=agent)
    name = str(name or _name_of_object(agent))
    if not isinstance(agent, UserAgent):
        agent = UserAgent.of(name, agent, observation)
    return UserAgentSpec.of(name, agent, steps or DEFAULT_STEPS, on_levels)


def _built_in_spec(name: str, kind: str, steps: int | None, on_levels: bool) -> AgentSpec:
    """Return the spec of one of our agents, with its default settings. On levels, `ppo` means `levels-ppo`.

    Refuse an agent whose libraries are not installed.
    """
    if on_levels and kind == "ppo":
        kind = "levels-ppo"
    require_installed(kind)
    settings_class = AGENTS[kind].settings_class
    if settings_class:
        return _learner_spec(name, settings_class(), steps, on_levels)
    return AgentSpec(family=str(name), kind=kind)


def _learner_spec(name: str | None, settings: Settings, steps: int | None, on_levels: bool) -> LearnerSpec:
    """Return the spec of the learner that has these settings, or refuse one that cannot train on the study's task."""
    kind = next(kind for kind, entry in AGENTS.items() if entry.settings_class is type(settings))
    if on_levels and kind not in ("levels-ppo", "planner"):
        raise InputError(
            f"{kind} needs one game, not a set of levels; there, use ppo, planner or a learner of your own"
        )
    if kind == "levels-ppo" and not on_levels:
        raise InputError("levels-ppo trains on a set of levels; give --levels N, or --suite unseen")
    settings = replace(settings, steps=settings.steps or steps)
    return LearnerSpec(family=str(name or kind), kind=kind, settings=settings)


def _name_of_object(agent: Any) -> str:
    function = getattr(agent, "func", agent)  # a `partial` goes by the name of its function
    return getattr(function, "__name__", type(agent).__name__)
