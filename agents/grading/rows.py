"""A row for each agent or submission. Each runs in a process of its own, so one that fails costs only its own row."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np
from joblib import cpu_count

from rodeo_agents.choice import Chosen, choose, game_with, open_agent
from rodeo_agents.experiments import run_bytes
from rodeo_agents.grading.assessment import Assessment, Assessor, Row
from rodeo_agents.grading.downloads import Submission
from rodeo_agents.grading.work import calls_ours, code_in, fresh_copy
from rodeo_agents.own import (
    Built,
    Child,
    Failure,
    Job,
    OwnAgent,
    Program,
    RunFailed,
    Supervisor,
    main_blocks,
    python_of,
)
from rodeo_agents.scoring import UNTRAINED_GAP, score_policy
from rodeo_env import RodeoEnv, simulate
from rodeo_env.core import Game
from rodeo_env.envs import KINDS
from rodeo_env.solver import Progress
from rodeo_env.utils import InputError, available_memory

COLUMNS = (
    *("agent", "gap", "pen_rate", "crush_rate", "expected_return", "best_return", "gap_low", "gap_high"),
    *("worst_mistake", "error", "error_line", "gap_despite_error", "note", "game", "calls_ours", "conditions"),
)
Entry = TypeVar("Entry")


class Outcome(NamedTuple):
    """How one run went. It may have both a score and an error."""

    found: Assessment | None = None
    failure: Failure | None = None
    agent: str | None = None  # the file that was scored
    calls_ours: str | None = None
    printed: str = ""
    notes: tuple[str, ...] = ()

    def row(self) -> Row:
        """With an error it has no figure but `gap_despite_error`, so that `gap` can go into a gradebook unread."""
        notes = [*self.notes, self.found.figures.get("note")] if self.found else list(self.notes)
        row: Row = {"agent": self.agent, "gap": None, "error": None}
        if self.failure:
            row |= {"error": self.failure.words, "error_line": self.failure.line}
            row["gap_despite_error"] = self.found.figures["gap"] if self.found else None
        elif self.found:
            row |= self.found.row()
        return row | {"note": "; ".join(filter(None, notes)) or None, "calls_ours": self.calls_ours}


@dataclass(frozen=True)
class Marker:
    """It runs agents under one assessor and one clock."""

    assessor: Assessor
    timeout: float | None = None
    memory: int | None = None  # each run's share
    stop: Event = field(default_factory=Event)

    @property
    def game(self) -> Game:
        return game_with(Game(), self.assessor.rules)

    def each(
        self, mark: Callable[["Marker", Entry], Outcome], entries: Sequence[Entry]
    ) -> Iterator[tuple[int, Outcome]]:
        """The number of each entry with its outcome, as they finish. Several run at a time."""
        _compile_scoring()
        free = available_memory()
        slots = max(1, min(cpu_count(), len(entries), free // run_bytes(self.game)))
        marker = replace(self, memory=free // slots, stop=Event())
        with ThreadPoolExecutor(slots) as pool:
            try:
                numbers = {pool.submit(mark, marker, entry): number for number, entry in enumerate(entries)}
                for future in as_completed(numbers):
                    yield numbers[future], future.result()
            finally:
                marker.stop.set()
                pool.shutdown(cancel_futures=True)

    def mark_named(self, name: str, progress: Progress | None = None) -> Outcome:
        """Any agent that a command can name. A file runs where it lies."""
        try:
            agent = open_agent(name, self.assessor.observation, self.assessor.main)
            if isinstance(agent, OwnAgent):
                job, code = self._job(agent), python_of(agent.path or "", agent.content or b"")
            else:
                job, code = Job(OwnAgent(name), partial(_assess_ours, self.assessor), memory=self.memory), ""
        except (InputError, OSError) as error:
            return Outcome(failure=Failure(str(error)), agent=name)
        with Supervisor() as supervisor:
            return self._run(supervisor, job, progress)._replace(calls_ours=calls_ours(code))

    def mark_submission(self, submission: Submission) -> Outcome:
        """Where the work can be run in several ways, each runs in a fresh copy, and the best counts."""
        outcome, ways = self._mark_copy(submission, 0)
        if ways > 1:
            outcome = min([outcome, *(self._mark_copy(submission, way)[0] for way in range(1, ways))], key=_rank)
            outcome = outcome._replace(notes=(f"it can be run in {ways} ways, and the best counts",))
        return outcome._replace(notes=(*filter(None, [submission.note]), *outcome.notes))

    def _mark_copy(self, submission: Submission, way: int) -> tuple[Outcome, int]:
        """How one way went, and how many there are."""
        with Supervisor(keeps_output=True) as supervisor:
            folder = supervisor.scratch / "work"
            try:
                ways = [each for path in fresh_copy(submission.uploads, folder) for each in self._ways(path, folder)]
                used = calls_ours("\n".join(code_in(folder).values()))
            except (InputError, OSError) as error:
                return Outcome(failure=Failure(str(error))), 1
            outcome = self._run(supervisor, self._job(ways[way]))
        assert supervisor.printed
        outcome = outcome._replace(calls_ours=used, printed=supervisor.printed.text().replace(f"{folder}/", ""))
        if failure := outcome.failure:
            cause, traceback = (text.replace(f"{folder}/", "") for text in (failure.cause, failure.traceback))
            outcome = outcome._replace(failure=failure._replace(cause=cause, traceback=traceback))
        return outcome, len(ways)

    def _ways(self, path: Path, folder: Path) -> list[OwnAgent]:
        """A script whose main block has an `else` says how it is imported too."""
        name, main = path.relative_to(folder).as_posix(), self.assessor.main
        agent = OwnAgent.in_file(name, path, observation=self.assessor.observation, main=main is not False)
        if main is None and any(block.orelse for block in main_blocks(agent)):
            return [agent, replace(agent, main=False)]
        return [agent]

    def _job(self, agent: OwnAgent) -> Job:
        prepare = partial(self.assessor.limit_on, self.game) if self.timeout else None
        return Job(agent, partial(_assess_own, self.assessor, self.game), prepare=prepare, memory=self.memory)

    def _run(self, supervisor: Supervisor, job: Job, progress: Progress | None = None) -> Outcome:
        try:
            supervisor.start(job, self.timeout, goes_on=True)
            found = supervisor.result(progress, self.stop)
        except RunFailed as failed:
            return Outcome(failure=failed.failure, agent=job.agent.name)
        except InputError as error:  # a notebook that cannot be read
            return Outcome(failure=Failure(str(error)), agent=job.agent.name)
        return Outcome(found, supervisor.failure, job.agent.name)


def _assess_own(assessor: Assessor, game: Game, program: Program, child: Child) -> Assessment:
    return assessor.assess(game, Chosen(program.agent.name, program.agent), program, child.progress)


def _assess_ours(assessor: Assessor, program: Program, child: Child) -> Assessment:
    game, [chosen] = choose([program.agent.name], assessor.rules)
    return assessor.assess(game, chosen, progress=child.progress)


def _rank(outcome: Outcome) -> tuple[int, float]:
    """Lower is better. An error goes before a mark for no learning, since it may be why nothing was learned."""
    if outcome.found is None:
        return 3, 0.0
    gap = outcome.found.figures["gap"]
    if outcome.failure:
        return 1, gap
    return 0 if gap <= UNTRAINED_GAP else 2, gap


def _compile_scoring() -> None:
    """Fill the compiler's cache, so that no run spends its own time on that."""
    for kind in KINDS:
        env = RodeoEnv("classic-5", observation=kind)
        for policy in (lambda _: 0, lambda _: np.full(8, 1 / 8)):
            score = score_policy(Built(policy, env), None, 20)
            score.lost_rounds()
            score.figures()
            simulate(env, policy, 2, limit=20, progress=lambda _: None)
