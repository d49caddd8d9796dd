"""A row for each agent. Each runs in a process of its own, so one that fails costs only its own row."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

from rodeo_agents.assessment.assessor import Assessment, Assessor, Row
from rodeo_agents.scoring.choice import Chosen, choose, game_with, open_agent
from rodeo_agents.scoring.scores import score_policy
from rodeo_agents.studies import run_bytes
from rodeo_agents.user_code import BoundPolicy, Child, Failure, Job, Program, RunFailed, Supervisor, UserAgent
from rodeo_agents.user_code.calls_ours import calls_ours
from rodeo_env import RodeoEnv, simulate
from rodeo_env.core import Game
from rodeo_env.envs import KINDS
from rodeo_env.solver import Progress
from rodeo_env.utils import InputError, available_memory

COLUMNS = (
    *("agent", "gap", "pen_rate", "crush_rate", "expected_return", "best_return", "gap_low", "gap_high"),
    *("worst_mistake", "error", "error_line", "note", "game", "calls_ours", "conditions"),
)


class Outcome(NamedTuple):
    """An agent's score, or else the failure that ended its run."""

    agent: str
    result: Assessment | Failure
    calls_ours: str | None = None

    def row(self) -> Row:
        row: Row = {"agent": self.agent, "gap": None, "error": None, "note": None, "calls_ours": self.calls_ours}
        if isinstance(self.result, Failure):
            return row | {"error": self.result.words, "error_line": self.result.line}
        return row | self.result.row()


@dataclass(frozen=True)
class Runner:
    """Runs agents in processes of their own, under one assessor and one timeout."""

    assessor: Assessor
    timeout: float | None = None
    memory: int | None = None  # each run's share
    stop: Event = field(default_factory=Event)

    @property
    def game(self) -> Game:
        return game_with(Game(), self.assessor.rules)

    def each(self, run: Callable[["Runner", str], Outcome], names: Sequence[str]) -> Iterator[tuple[int, Outcome]]:
        """Run several agents at a time, and yield the index and the outcome of each as it finishes."""
        _compile_scoring()
        free = available_memory()
        slots = max(1, min(cpu_count(), len(names), free // run_bytes(self.game)))
        runner = replace(self, memory=free // slots, stop=Event())
        with ThreadPoolExecutor(slots) as pool:
            try:
                numbers = {pool.submit(run, runner, name): number for number, name in enumerate(names)}
                for future in as_completed(numbers):
                    yield numbers[future], future.result()
            finally:
                runner.stop.set()
                pool.shutdown(cancel_futures=True)

    def run(self, name: str, progress: Progress | None = None) -> Outcome:
        """Score any agent that a command can name."""
        try:
            agent = open_agent(name, self.assessor.observation, self.assessor.main)
        except (InputError, OSError) as error:
            return Outcome(name, Failure(str(error)))
        if isinstance(agent, UserAgent):
            prepare = partial(self.assessor.limit_on, self.game) if self.timeout else None
            job = Job(agent, partial(_assess_own, self.assessor, self.game), prepare=prepare, memory=self.memory)
        else:
            job = Job(UserAgent(name), partial(_assess_ours, self.assessor), memory=self.memory)
        with Supervisor() as supervisor:
            supervisor.begin(job, self.timeout)
            try:
                result = supervisor.result(progress, self.stop)
            except RunFailed as failed:
                result = failed.failure
        code = (job.agent.content or b"").decode("utf-8-sig", errors="replace")
        return Outcome(name, result, calls_ours(code))


def _assess_own(assessor: Assessor, game: Game, program: Program, child: Child) -> Assessment:
    return assessor.assess(game, Chosen(program.agent.name, program.agent), program, child.progress)


def _assess_ours(assessor: Assessor, program: Program, child: Child) -> Assessment:
    game, [chosen] = choose([program.agent.name], assessor.rules)
    return assessor.assess(game, chosen, progress=child.progress)


def _compile_scoring() -> None:
    """Fill the compiler's cache, so that no run spends its own time on that."""
    for kind in KINDS:
        env = RodeoEnv("classic-5", observation=kind)
        for policy in (lambda _: 0, lambda _: np.full(8, 1 / 8)):
            score = score_policy(BoundPolicy(policy, env), None, 20)
            score.lost_rounds()
            score.figures()
            simulate(env, policy, 2, limit=20, progress=lambda _: None)
