"""A score from played episodes, with the bull's luck taken out.

Let V be the least expected cost from a state with the rounds that are left. Whatever the agent remembers, V after
the bull's move has a known mean, given the robot's move. So each round's surprise in V has the mean zero, and taking
the surprises off an episode's cost leaves its mean as it was. What is left is the optimum plus the agent's regrets,
which varies far less.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.envs import Round
from rodeo_env.evaluation.chain import rounds_to_pen
from rodeo_env.evaluation.conditions import Conditions
from rodeo_env.evaluation.report import ROUNDING, conditions_html, score_rows, with_conditions
from rodeo_env.solver import horizon_optimum
from rodeo_env.utils import InputError, html_table, percent

RESAMPLES = 2000
RESEED_COPY = "give each copy luck of its own, with `copied.np_random = np.random.default_rng()`"


@dataclass(frozen=True, repr=False)
class Simulation:
    """A score from sampled episodes.

    Attributes:
        gap: The estimate of `expected_return / best_return − 1`; NaN where no policy can pen the bull in time.
        standard_error: That of the gap.
        interval: The gap's 95% interval, as `(low, high)`. It allows for a rare disaster that no episode showed.
        expected_return: The estimate of the mean return under the limit, in the game's own rewards.
        best_return: The best mean return of any policy, from the starts that the episodes had.
        capped_rounds: The plain mean of the rounds, where an episode that does not pen the bull counts as the limit.
        pen_rate: The share of the episodes that penned the bull.
        crush_rate: The share that ended in a crush.
        episodes: How many were played.
        limit: The time limit.
        penned_in_round: Entry t is the share of the episodes that penned the bull in round t.
        conditions: What was scored, such as greedy or sampled actions. It is shown with the result.
    """

    gap: float
    standard_error: float
    interval: tuple[float, float]
    expected_return: float
    best_return: float
    capped_rounds: float
    pen_rate: float
    crush_rate: float
    episodes: int
    limit: int
    penned_in_round: tuple[float, ...] = field(repr=False)
    conditions: Conditions = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """Every figure by its name, apart from `penned_in_round` and `conditions`."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def __repr__(self) -> str:
        metrics = ", ".join(f"{name}={value!r}" for name, value in self.as_dict().items())
        return with_conditions(f"Simulation({metrics})", self.conditions)

    def _repr_html_(self) -> str:
        low, high = map(percent, self.interval)
        rows = [
            [f"{self.episodes:,} episodes, of at most {self.limit:,} rounds", ""],
            ["gap", f"≈ {percent(self.gap)}"],
            ["its 95% interval", f"{low} to {high}"],
            *score_rows(self)[1:],
        ]
        return html_table(rows) + conditions_html(self.conditions)


@dataclass
class Episode:
    game: Game
    start: int
    steps: list[Round] = field(default_factory=list)
    times: list[int] = field(default_factory=list)  # the rounds done before each; a step may cost one and play none
    rounds: int = 0
    outcome: int = r.PLAYING
    is_over: bool = False
    may_be_foreseen: bool = False  # the policy copied the env, and so perhaps the bull's generator

    def state_before(self, step: int) -> int:
        return r.state_number(self.game.n_cells, *self.steps[step][:2])

    def states(self) -> list[int]:
        return list(map(self.state_before, range(len(self.steps))))


def estimate(episodes: list[Episode], conditions: Conditions) -> Simulation:
    limit = conditions.limit
    assert limit is not None
    rounds, outcomes = np.array([(episode.rounds, episode.outcome) for episode in episodes]).T
    penned, crushed = outcomes == r.PENNED, outcomes == r.CRUSHED
    costs = np.where(penned | crushed, rounds, limit) + r.CRUSH_COST * crushed
    best, by_game, can_pen = np.empty(len(episodes)), defaultdict(list), bool(penned.any())
    luck, variance, largest = np.empty(len(episodes)), 0.0, 0.0
    for number, episode in enumerate(episodes):
        by_game[episode.game].append(number)
    for game, numbers in by_game.items():
        starts = np.array([episodes[number].start for number in numbers])
        best[numbers] = horizon_optimum(game, limit).costs(starts, limit).min(axis=1)
        luck[numbers], own_variance, own_largest = _luck(game, limit, [episodes[number] for number in numbers])
        variance, largest = variance + own_variance, max(largest, own_largest)
        can_pen = can_pen or rounds_to_pen(game, np.unique(starts), limit) is not None

    # By Freedman's inequality, fair luck adds up to more than this less than once in a million times. It is not fair
    # where the agent foresees the bull's draws, or a wrapper repeats them, and then it must stay in.
    is_fair = abs(luck.sum()) <= math.sqrt(30 * variance) + 10 * largest + 1e-6
    if is_fair and not any(episode.may_be_foreseen for episode in episodes):
        costs = costs - luck
    excess, count = costs - best, len(episodes)
    gap = float(excess.mean() / best.mean())
    error = float((excess - gap * best).std(ddof=1) / best.mean() / math.sqrt(count))
    worst = limit - best.min()
    if any(game.lethal for game in by_game):
        worst += r.CRUSH_COST
    low, high = _interval(excess, best, worst)
    if gap < -ROUNDING - 4 * error:
        beats = f"the agent's return of {-costs.mean():.4g} beats the game's optimum of {-best.mean():.4g}"
        if any(episode.may_be_foreseen for episode in episodes):
            raise InputError(f"{beats}, since its copy of the env foresees the bull's moves; {RESEED_COPY}")
        raise InputError(f"{beats}, so this env's wrappers make the game easier, and a gap would mean nothing")
    if not can_pen:
        gap = error = low = high = math.nan
    return Simulation(
        gap=0.0 if abs(gap) < 1e-12 else gap,
        standard_error=error,
        interval=(0.0 if abs(low) < 1e-12 else low, high),
        expected_return=float(-costs.mean()),
        best_return=float(-best.mean()),
        capped_rounds=float(np.where(penned, rounds, limit).mean()),
        pen_rate=float(penned.mean()),
        crush_rate=float(crushed.mean()),
        episodes=count,
        limit=limit,
        penned_in_round=tuple((np.bincount(rounds[penned], minlength=limit + 1) / count).tolist()),
        conditions=conditions,
    )


def _luck(game: Game, limit: int, episodes: list[Episode]) -> tuple[np.ndarray, float, float]:
    """For each episode, how much more the bull's moves turned out to cost than their means.

    Also the variance that the rules give to the sum of it all, and the largest surprise that was possible.
    """
    best, luck, variance, largest = horizon_optimum(game, limit), np.zeros(len(episodes)), 0.0, 0.0
    by_round = defaultdict(list)
    for number, episode in enumerate(episodes):
        for done, step in zip(episode.times, episode.steps, strict=True):
            by_round[done].append((number, step.bull, step.moved, step.reply))
    for done, group in sorted(by_round.items()):
        numbers, bulls, robots, replies = np.array(group, np.int64).T.copy()
        rounds_left = limit - done
        means = best.table(rounds_left)[robots, bulls]
        probabilities = r.reply_probabilities(game.rules, bulls, robots)
        rows, moves = np.nonzero(probabilities)
        onward = game.rules.cells["next"][bulls[rows], moves].astype(np.int64)
        costs = best.costs(game.join(onward, robots[rows]), rounds_left - 1).min(axis=1)
        surprises = costs + r.CRUSH_COST * (onward == robots[rows]) - means[rows]
        luck[numbers] += np.bincount(rows, surprises * (onward == replies[rows]), len(group))
        variance += float(probabilities[rows, moves] @ surprises**2)
        largest = max(largest, float(np.abs(surprises).max()))
    return luck, variance, largest


def _interval(excess: np.ndarray, best: np.ndarray, worst: float) -> tuple[float, float]:
    """Gaffke's interval for a bounded mean: a Bayesian bootstrap with one more episode, at the bound on that side.

    A normal interval would be far too narrow where a rare disaster makes up much of the gap and did not occur.
    """
    rng, lows, highs = np.random.default_rng(0), [], []
    bounds = min(0.0, excess.min()), max(worst, excess.max())
    rows = max(1, min(RESAMPLES, 2**22 // len(excess)))
    for _ in range(0, RESAMPLES, rows):
        weights, extra = rng.standard_exponential((rows, len(excess))), rng.standard_exponential(rows)
        above, below = weights @ excess, weights @ best + extra * best.mean()
        lows.append((above + extra * bounds[0]) / below)
        highs.append((above + extra * bounds[1]) / below)
    return float(np.percentile(np.concatenate(lows), 2.5)), float(np.percentile(np.concatenate(highs), 97.5))
