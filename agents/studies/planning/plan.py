"""A study as data: its games, its agents, and the runs that they make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.planning.tasks import Task, slug_of
from rodeo_agents.studies.records import PlanRecord, RunIdentity, RunRecord, Score

MOST_SEEDS = 10_000


class RunKey(NamedTuple):
    """The key by which a run is known in any study, even if it has not begun."""

    game: str  # its keywords, as JSON
    agent: str
    seed: int | None

    @classmethod
    def of(cls, game: dict[str, Any], agent: str, seed: int | None) -> "RunKey":
        """Make a key from a game's keywords, an agent's name and a seed."""
        return cls(json.dumps(game, sort_keys=True), agent, seed)


@dataclass(frozen=True)
class Run:
    """One agent on one task with one seed, which is None if it does not learn. It is all that a worker needs."""

    task: Task
    spec: AgentSpec
    slug: str  # the agent's name, made safe for a file's name
    seed: int | None
    stored_identity: RunIdentity | None = None  # of a finished run, whose agent may have been edited since

    @property
    def name(self) -> str:
        """The name of the run's folder, such as `ppo-seed0`."""
        return self.slug if self.seed is None else f"{self.slug}-seed{self.seed}"

    @property
    def key(self) -> RunKey:
        """The key by which the run is known in any study."""
        return RunKey.of(self.task.source.keywords, self.spec.name, self.seed)

    @cached_property
    def identity(self) -> RunIdentity:
        """Everything that decides the result. Of two runs with the same identity, either can stand for the other."""
        if self.stored_identity:
            return self.stored_identity
        identity = RunIdentity(game=self.task.identity, agent=self.spec.identity(self.task.game), seed=self.seed)
        return json.loads(json.dumps(identity))  # as it is stored, so that it compares equal to a stored one

    def as_record(self) -> RunRecord:
        """Return the contents of the run's `run.json`."""
        return {
            "identity": self.identity,
            "corral_name": self.task.game.corral.name,
            "agent": self.spec.as_record(),
        }


Scored = tuple[Run, Score]


@dataclass(frozen=True)
class Plan:
    """The tasks, agents and seeds of a study, which has a run for each combination."""

    tasks: list[Task]
    agents: list[AgentSpec]
    seeds: Sequence[int]

    @cached_property
    def slugs(self) -> dict[str, str]:
        """A unique name that is safe for a file, by each agent's name."""
        numbered = list(enumerate(self.agents, 1))
        numbered.sort(key=lambda pair: pair[1].name != pair[1].kind)  # our agents first, so they keep plain slugs
        slugs: dict[str, str] = {}
        for number, spec in numbered:
            label = spec.alias or Path(spec.family).name + spec.suffix
            slug = slug_of(label) or "agent"
            while slug in slugs.values():
                slug = f"{slug}-{number}"
            slugs[spec.name] = slug
        return slugs

    def run(self, task: Task, spec: AgentSpec, seed: int | None) -> Run:
        """Return the run of one of the plan's agents."""
        return Run(task, spec, self.slugs[spec.name], seed)

    def runs(self) -> list[Run]:
        """List every run, by task, then by agent, then by seed."""
        runs = []
        for task in self.tasks:
            for spec in self.agents:
                seeds: Sequence[int | None] = self.seeds if spec.is_seeded else [None]
                runs += [self.run(task, spec, seed) for seed in seeds]
        return runs

    def as_dict(self) -> PlanRecord:
        """Return the plan as `settings.json` and `results.json` hold it."""
        return {
            "corrals": {task.slug: task.source.keywords for task in self.tasks},
            "agents": {spec.name: spec.settings_given for spec in self.agents},
            "seeds": list(self.seeds),
            "limits": {task.slug: task.limit for task in self.tasks},
        }
