"""Score several agents for a table. Each runs in a process of its own, so one that fails costs only its own row."""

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

# The columns of the CSV file, in order.
COLUMNS = (
    "agent",
    "gap",
    "pen_rate",
    "crush_rate",
    "expected_return",
    "best_return",
    "gap_low",
    "gap_high",
    "worst_mistake",
    "error",
    "error_line",
    "note",
    "game",
    "calls_ours",
    "conditions",
)


class Outcome(NamedTuple):
    """An agent's score, or else the failure that ended its run.

    Attributes:
        agent: The agent's name, as it was typed.
        result: The score or the failure.
        calls_ours: The names of our solver and agents that the agent's file uses, if any.
    """

    agent: str
    result: Assessment | Failure
    calls_ours: str | None = None

    def row(self) -> Row:
        """Return the agent's row of the table, with either its metrics or its error."""
        row: Row = {"agent": self.agent, "gap": None, "error": None, "note": None, "calls_ours": self.calls_ours}
        if isinstance(self.result, Failure):
            return row | {"error": self.result.words, "error_line": self.result.line}
        return row | self.result.row()


@dataclass(frozen=True)
class Runner:
    """A scorer that runs each agent in a process of its own.

    Attributes:
        assessor: The settings with which every agent is scored.
        timeout: The seconds that each agent may take.
        memory: Each run's share of the memory, in bytes.
        stop: An event that ends the calls of `run` that are under way. `run_all` makes its own.
    """

    assessor: Assessor
    timeout: float | None = None
    memory: int | None = None
    stop: Event = field(default_factory=Event)

    @property
    def game(self) -> Game:
        """The game for agents that bring none of their own."""
        return game_with(Game(), self.assessor.rules)

    def run_all(self, run: Callable[["Runner", str], Outcome], names: Sequence[str]) -> Iterator[tuple[int, Outcome]]:
        """Run several agents at a time, and yield the index and the outcome of each as it finishes.

        `run` scores one agent. It is given the agent's name, and a copy of this runner with a share of the memory.
        Closing the iterator stops the runs that are under way.
        """
        _compile_scoring()
        free_bytes = available_memory()
        runs_that_fit = free_bytes // run_bytes(self.game)
        slots = max(1, min(cpu_count(), len(names), runs_that_fit))
        runner = replace(self, memory=free_bytes // slots, stop=Event())
        with ThreadPoolExecutor(slots) as pool:
            try:
                indices = {pool.submit(run, runner, name): index for index, name in enumerate(names)}
                for future in as_completed(indices):
                    yield indices[future], future.result()
            finally:
                runner.stop.set()
                pool.shutdown(cancel_futures=True)

    def run(self, name: str, progress: Progress | None = None) -> Outcome:
        """Score any agent that a command can name, in a new process. A failure is returned, and not raised."""
        try:
            agent = open_agent(name, self.assessor.observation, self.assessor.main)
        except (InputError, OSError) as error:
            return Outcome(name, Failure(str(error)))
        job = self._job_for_user_agent(agent) if isinstance(agent, UserAgent) else self._job_for_our_agent(name)
        with Supervisor() as supervisor:
            supervisor.begin(job, self.timeout)
            try:
                result = supervisor.result(progress, self.stop)
            except RunFailed as failed:
                result = failed.failure
        content = job.agent.content or b""
        code = content.decode("utf-8-sig", errors="replace")
        return Outcome(name, result, calls_ours(code))

    def _job_for_user_agent(self, agent: UserAgent) -> Job:
        # The game is solved before the clock starts, so that the agent is not charged for that.
        solve_game = partial(self.assessor.limit_on, self.game) if self.timeout else None
        work = partial(_assess_user_agent, self.assessor, self.game)
        return Job(agent, work, prepare=solve_game, memory=self.memory)

    def _job_for_our_agent(self, name: str) -> Job:
        work = partial(_assess_our_agent, self.assessor)
        return Job(UserAgent(name), work, memory=self.memory)  # this `UserAgent` has no file, only the name


def _assess_user_agent(assessor: Assessor, game: Game, program: Program, child: Child) -> Assessment:
    chosen = Chosen(program.agent.name, program.agent)
    return assessor.assess(game, chosen, program, child.progress)


def _assess_our_agent(assessor: Assessor, program: Program, child: Child) -> Assessment:
    game, [chosen] = choose([program.agent.name], assessor.rules)
    return assessor.assess(game, chosen, progress=child.progress)


def _compile_scoring() -> None:
    """Fill the compiler's cache, so that no run spends its own time on compiling."""
    policies = (lambda _: 0, lambda _: np.full(8, 1 / 8))  # one gives an action, and one probabilities
    for kind in KINDS:
        env = RodeoEnv("classic-5", observation=kind)
        for policy in policies:
            score = score_policy(BoundPolicy(policy, env), start=None, limit=20)
            score.lost_rounds()
            score.metrics()
            simulate(env, policy, 2, limit=20, progress=lambda _: None)
