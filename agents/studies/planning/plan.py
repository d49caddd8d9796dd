"""A study as data: its games, its agents, and the runs that they make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.planning.tasks import Task, slug_of

MOST_SEEDS = 10_000


class RunKey(NamedTuple):
    """What a run is known by in any study, even if it has not begun."""

    game: str  # its keywords, as JSON
    agent: str
    seed: int | None

    @classmethod
    def of(cls, game: dict[str, Any], agent: str, seed: int | None) -> "RunKey":
        return cls(json.dumps(game, sort_keys=True), agent, seed)


@dataclass(frozen=True)
class Run:
    """All that a worker needs to know. An agent that does not learn has no seed."""

    task: Task
    spec: AgentSpec
    slug: str
    seed: int | None
    stored_identity: dict[str, Any] | None = None  # of a finished run, whose agent may have been edited since

    @property
    def name(self) -> str:
        return self.slug if self.seed is None else f"{self.slug}-seed{self.seed}"

    @property
    def key(self) -> RunKey:
        return RunKey.of(self.task.source.keywords, self.spec.name, self.seed)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Two runs with the same identity give the same result, so either can stand for the other."""
        if self.stored_identity:
            return self.stored_identity
        own = {"game": self.task.identity, "agent": self.spec.identity(self.task.game), "seed": self.seed}
        return json.loads(json.dumps(own))  # as it is stored

    def described(self) -> dict[str, Any]:
        """Its `run.json`."""
        return {
            "identity": self.identity,
            "corral_name": self.task.game.corral.name,
            "agent": self.spec.described(),
        }


Scored = tuple[Run, dict[str, Any]]


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]
    agents: list[AgentSpec]
    seeds: Sequence[int]

    @cached_property
    def slugs(self) -> dict[str, str]:
        """For each agent's name, one that is unique and safe for a file."""
        slugs: dict[str, str] = {}
        for number, spec in sorted(enumerate(self.agents, 1), key=lambda pair: pair[1].name != pair[1].kind):
            slug = slug_of(spec.alias or Path(spec.family).name + spec.suffix) or "agent"
            while slug in slugs.values():
                slug = f"{slug}-{number}"
            slugs[spec.name] = slug
        return slugs

    def run(self, task: Task, spec: AgentSpec, seed: int | None) -> Run:
        return Run(task, spec, self.slugs[spec.name], seed)

    def runs(self) -> list[Run]:
        return [
            self.run(task, spec, seed)
            for task in self.tasks
            for spec in self.agents
            for seed in (self.seeds if spec.is_seeded else [None])
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "corrals": {task.slug: task.source.keywords for task in self.tasks},
            "agents": {spec.name: spec.settings_given for spec in self.agents},
            "seeds": self.seeds,
            "limits": {task.slug: task.limit for task in self.tasks},
        }
