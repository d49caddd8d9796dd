"""The exact score of a policy. No episode is sampled."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from rodeo_env.exact.chain import Chain
from rodeo_env.exact.optimum import best_capped_rounds, optimum
from rodeo_env.exact.task import FROM_ENV, Task, checked_limit, unwrap
from rodeo_env.game import is_level_set
from rodeo_env.observations import make_observer


@dataclass(frozen=True)
class Report:
    """A policy's figures from the env's start. With no time limit, the capped ones are uncapped."""

    expected_rounds: float  # with no time limit; infinite unless the bull is surely penned
    pen_probability: float  # that the bull is ever penned
    capped_rounds: float  # under the limit; an episode that does not pen the bull counts as all of it
    pen_rate: float  # the chance of penning it within the limit
    crush_probability: float  # that the robot is ever crushed
    best_capped_rounds: float  # the least `capped_rounds` of any policy
    gap: float  # `capped_rounds` over `best_capped_rounds`, minus 1

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


REPORT_FIELDS = tuple(field.name for field in fields(Report))


@dataclass(frozen=True)
class LevelsReport(Report):
    """The figures for an episode on a level drawn uniformly from a set, and each level's own."""

    levels: dict[int, Report]


class CappedScore(NamedTuple):
    capped_rounds: float
    pen_rate: float
    best_capped_rounds: float
    gap: float


def evaluate(env: Any, policy: Any, *, start: Any = None, limit: Any = FROM_ENV, deterministic: bool = True) -> Report:
    """Score a policy exactly.

    Args:
        env: a Rodeo env, single or vector, or a `Game`, which has `"cells"` observations and no limit.
        policy: anything with Stable-Baselines3's `predict`; a function from a batch of observations
            to a batch of actions or of action probabilities; or an array of either, by state number.
            It is given `action_masks` if it takes them. It must depend on the observation alone.
        start: `(bull, robot)`, reset options or a state number, in place of the env's start.
        limit: a time limit in place of the env's, or None for no limit.
        deterministic: score a model's greedy actions; if False, the distribution that it samples.
    """
    base, own_limit = unwrap(env)
    if not is_level_set(base):
        return _report(Task.of(env, start, limit), policy, deterministic)
    if start is not None:
        raise ValueError("start cannot be given for a set of levels")
    limit = own_limit if limit is FROM_ENV else checked_limit(limit)
    reports = {}
    for level in base.finite_levels():
        game = base.game_at(level)
        task = Task(make_observer(game, base.observer.kind), np.array([game.start]), limit)
        reports[level] = _report(task, policy, deterministic)
    means = {name: float(np.mean([getattr(report, name) for report in reports.values()])) for name in REPORT_FIELDS}
    return LevelsReport(**means | {"gap": _gap(means["capped_rounds"], means["best_capped_rounds"])}, levels=reports)


def capped_score(
    env: Any, policy: Any, *, start: Any = None, limit: Any = FROM_ENV, deterministic: bool = True
) -> CappedScore:
    """Only `evaluate`'s figures under the time limit. They need no linear solve, so suit learning curves."""
    task = Task.of(env, start, limit)
    return _capped(task, task.chain(policy, deterministic))


def rounds_distribution(
    env: Any, policy: Any, *, start: Any = None, limit: Any = FROM_ENV, deterministic: bool = True
) -> np.ndarray:
    """Entry t is the chance that the bull is penned in round t, from 0 to the time limit."""
    task = Task.of(env, start, limit)
    if task.limit is None:
        raise ValueError("the distribution of rounds needs a time limit; pass limit=")
    chances = task.chain(policy, deterministic).pen_times(task.limit)
    return np.pad(chances, (1, task.limit - len(chances)))


def _report(task: Task, policy: Any, deterministic: bool) -> Report:
    chain = task.chain(policy, deterministic)
    capped = _capped(task, chain)
    return Report(
        expected_rounds=capped.capped_rounds if task.limit is None else chain.expected_rounds(),
        pen_probability=capped.pen_rate if task.limit is None else chain.probability(chain.penned),
        crush_probability=chain.probability(chain.crushed),
        **capped._asdict(),
    )


def _capped(task: Task, chain: Chain) -> CappedScore:
    if task.limit is None:
        rounds, rate = chain.expected_rounds(), chain.probability(chain.penned)
        best = float(optimum(task.game).values[task.starts].mean())
    else:
        best = best_capped_rounds(task.game, task.starts, task.limit)
        chances = chain.pen_times(task.limit)
        rate = min(1.0, float(chances.sum()))
        # A sure policy's leftover is rounding, which a huge limit would blow up.
        unpenned = 0.0 if len(chances) < task.limit and chain.surely_pens else 1 - rate
        rounds = float(chances @ np.arange(1, len(chances) + 1) + unpenned * task.limit)
    return CappedScore(rounds, rate, best, _gap(rounds, best))


def _gap(rounds: float, best: float) -> float:
    # Where even the best is infinite, no policy is behind it.
    return 0.0 if best == math.inf else max(0.0, rounds / best - 1)
