"""Turn each submission's policy files into a mark, or into the reason why there is none."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from threading import Event
from typing import Any, NamedTuple

from joblib import cpu_count

from rodeo_agents.grading.downloads import Submission
from rodeo_agents.grading.finding import Found, examine, in_words
from rodeo_agents.grading.running import Command
from rodeo_agents.studies import run_bytes
from rodeo_env.core import Game
from rodeo_env.policy_file import SavedPolicy, score_from_start
from rodeo_env.utils import TooLargeError, available_memory, percent

METRICS = ("gap", "pen_rate", "crush_rate", "expected_return", "best_return")
MISTAKES_DRAWN = 4


class Score(NamedTuple):
    """The result of one policy file."""

    file: str
    metrics: dict[str, float]
    limit: int | None
    mistakes: list[dict[str, Any]]
    samples: bool  # whether the policy gives probabilities

    @property
    def gap(self) -> float:
        return self.metrics["gap"]


class Mark(NamedTuple):
    """The result of one submission. It has a score or an error, and with a command also a run's score or error."""

    score: Score | None
    error: str | None
    run_score: Score | None
    run_error: str | None
    printed: str
    calls_ours: str | None


def mark_each(
    submissions: list[Submission], game: Game, command: Command | None
) -> Generator[tuple[Submission, Mark], None, None]:
    """Yield each submission with its mark, as they finish. Closing the generator ends the commands that still run."""
    slots = min(cpu_count(), available_memory() // run_bytes(game)) if command else 1
    stop = Event()
    with ThreadPoolExecutor(max(1, slots)) as pool:
        try:
            pending = {pool.submit(examine, each, game, command, stop): each for each in submissions}
            for future in as_completed(pending):
                work = future.result()
                # Scoring stays on this thread, since Numba's parallel kernels may not be called from several.
                score, error = _only_score(work.handed_in, game)
                run_score, run_error = _only_score(work.saved_by_run, game) if work.saved_by_run else (None, None)
                yield pending.pop(future), Mark(score, error, run_score, run_error, work.printed, work.calls_ours)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _only_score(found: Found, game: Game) -> tuple[Score | None, str | None]:
    """Return the score if there is just one policy that could be meant, and otherwise an error that lists them."""
    scores = []
    errors = list(found.errors)
    for policy, name in found.policies.items():
        try:
            scores.append(_score(policy, name, game))
        except Exception as error:  # one submission must not cost another its row
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # Ctrl-C in compiled code
                raise
            errors.append(f"{name} cannot be scored: {in_words(error)}")
    if len(scores) == 1 and not errors:
        return scores[0], None
    listed = ", ".join(f"{score.file} (gap {percent(score.gap)})" for score in scores)
    if len(scores) > 1:
        errors.append(f"there are {len(scores)} policy files that differ: {listed}")
    elif scores:
        errors.append(f"so it is not certain that {listed} is the one meant")
    return None, "; ".join(errors)


def _score(policy: SavedPolicy, name: str, game: Game) -> Score:
    report = score_from_start(game, policy)
    mistakes = []
    with suppress(TooLargeError):  # they take more memory than the gap, which must not be lost with them
        mistakes = [mistake.as_dict() for mistake in report.lost_rounds().worst(MISTAKES_DRAWN)]
    metrics = {metric: float(getattr(report, metric)) for metric in METRICS}
    return Score(name, metrics, report.limit, mistakes, report.chain.is_stochastic)
