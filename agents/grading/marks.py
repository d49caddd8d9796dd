"""Turn each submission's policy files into a mark, or into the reason why there is none."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from threading import Event
from typing import Any, NamedTuple

from joblib import cpu_count

from rodeo_agents.grading.downloads import Submission
from rodeo_agents.grading.faults import error_message, is_machine_fault
from rodeo_agents.grading.finding import Findings, examine
from rodeo_agents.grading.running import Command
from rodeo_agents.grading.searching import PolicyFiles
from rodeo_agents.studies import run_bytes
from rodeo_env.core import Game
from rodeo_env.policy_file import SavedPolicy, score_from_start
from rodeo_env.utils import TooLargeError, available_memory, percent

METRICS = ("gap", "pen_rate", "crush_rate", "expected_return", "best_return")
MISTAKES_DRAWN = 4  # on a student's page of feedback


class Score(NamedTuple):
    """The result of one policy file."""

    file: str  # its path within the submission
    metrics: dict[str, float]  # by the names in `METRICS`
    rounds: float  # the mean, under the time limit
    limit: int | None  # the time limit under which it was scored
    mistakes: list[dict[str, Any]]  # the costliest first
    is_stochastic: bool  # whether the policy gives probabilities

    @property
    def gap(self) -> float:
        """The policy's gap to the optimum."""
        return self.metrics["gap"]


class Outcome(NamedTuple):
    """The score of the one policy that is meant, or else the reason why there is none."""

    score: Score | None = None
    error: str | None = None
    is_machine_fault: bool = False  # whether the error is the machine's, and not the student's


class Mark(NamedTuple):
    """The result of one submission."""

    file: Outcome  # of what was handed in
    run: Outcome  # of what the command saved; empty if there is no command
    printed: str  # the command's output
    calls_ours: str | None  # the names of Rodeo's solver and agents that the student's code uses


def mark_each(
    submissions: list[Submission], game: Game, command: Command | None
) -> Generator[tuple[Submission, Mark], None, None]:
    """Yield each submission with its mark, as they finish. Closing the generator ends the commands that still run."""
    stop = Event()
    if not command:  # a thread would read ahead of the scoring, and so hold the policies of the whole class
        for submission in submissions:
            yield submission, _mark(examine(submission, game, None, stop), game)
        return
    with ThreadPoolExecutor(_parallel_runs(game)) as pool:
        try:
            pending = {pool.submit(examine, submission, game, command, stop): submission for submission in submissions}
            for future in as_completed(pending):
                # Scoring stays on this thread, since Numba's parallel kernels may not be called from several.
                mark = _mark(future.result(), game)
                yield pending.pop(future), mark
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _parallel_runs(game: Game) -> int:
    """Return how many commands the processors and the memory allow at once, which is at least one."""
    runs_in_memory = available_memory() // run_bytes(game)
    return max(1, min(cpu_count(), runs_in_memory))


def _mark(findings: Findings, game: Game) -> Mark:
    """Score the policy file that was handed in, and the one that the command saved."""
    run = _outcome(findings.saved_by_run, game) if findings.saved_by_run else Outcome()
    return Mark(_outcome(findings.handed_in, game), run, findings.printed, findings.calls_ours)


def _outcome(files: PolicyFiles, game: Game) -> Outcome:
    """Return the score if just one policy could be meant, and otherwise an error that says why there is none."""
    scores = []
    errors = list(files.errors)
    is_machines = files.is_machine_fault
    for policy, name in files.policies.items():
        try:
            scores.append(_score_policy(policy, name, game))
        except Exception as error:  # one submission must not cost another its row
            errors.append(f"{name} cannot be scored: {error_message(error)}")
            is_machines |= is_machine_fault(error)
    if len(scores) == 1 and not errors:
        return Outcome(scores[0])

    listed = ", ".join(f"{score.file} (gap {percent(score.gap)})" for score in scores)
    if len(scores) > 1:
        errors.append(f"there are {len(scores)} policy files that differ: {listed}")
    elif scores:
        errors.append(f"so it is not certain that {listed} is the one meant")
    return Outcome(None, "; ".join(errors), is_machines)


def _score_policy(policy: SavedPolicy, file_name: str, game: Game) -> Score:
    """Score a policy exactly from the game's start, and find its worst mistakes if they fit in memory."""
    report = score_from_start(game, policy)
    mistakes = []
    with suppress(TooLargeError):  # mistakes take more memory than the gap, which must not be lost with them
        worst = report.lost_rounds().worst(MISTAKES_DRAWN)
        mistakes = [mistake.as_dict() for mistake in worst]
    metrics = {metric: float(getattr(report, metric)) for metric in METRICS}
    return Score(file_name, metrics, report.capped_rounds, report.limit, mistakes, report.chain.is_stochastic)
