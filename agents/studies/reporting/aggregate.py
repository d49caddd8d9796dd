"""Figures over seeds and games. `Gaps` is an agent's gaps, as a list with an array of runs for each game."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
TIE = 1e-9  # two gaps that are closer than this differ by rounding
FEWEST_FOR_BOOTSTRAP = 10  # runs of each game; with fewer, its interval is too narrow
RANGE, INTERVAL = "range", "95% interval"

Gaps = Sequence[np.ndarray]


class Spread(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    kind: str


def median_spread(samples: np.ndarray) -> Spread:
    """Over the first axis. From six seeds on, two of them enclose the true median at least 95% of the time."""
    count, ordered = len(samples), np.sort(samples, axis=0)
    usable = _order_statistic(count)
    return Spread(ordered[max(usable - 1, 0)], ordered[-max(usable, 1)], INTERVAL if usable else RANGE)


@cache
def _order_statistic(count: int) -> int:
    """Return the largest k for which the k-th smallest and k-th largest sample are a 95% interval for the median."""
    k = 0
    ways = 1  # in which at most k of the samples can lie below the median
    while 2 * ways / 2**count <= 0.05:
        k += 1
        ways += math.comb(count, k)
    return k


def interquartile_mean(gaps: Gaps) -> np.ndarray:
    """The mean without the lowest and the highest quarter. Runs are the last axis, and every game weighs the same.

    It is that of the full table of runs by games, in which the runs of a game with fewer are stretched to fill it.
    """
    counts = [runs.shape[-1] for runs in gaps]
    rows, pooled = max(counts), np.concatenate(gaps, axis=-1)
    order, total = pooled.argsort(axis=-1), float(rows * len(gaps))
    repeats = np.repeat([rows / count for count in counts], counts)[order]
    ends = repeats.cumsum(axis=-1)
    kept = np.diff(np.clip([ends - repeats, ends], total // 4, total - total // 4), axis=0)[0]
    return np.average(np.take_along_axis(pooled, order, axis=-1), axis=-1, weights=kept)


def interquartile_spread(gaps: Gaps) -> Spread | None:
    """A bootstrap interval, with each game's runs redrawn on their own, or else from the best runs to the worst."""
    if all(np.ptp(runs) <= TIE for runs in gaps):
        return None
    fewest = min(map(len, gaps))
    if fewest < FEWEST_FOR_BOOTSTRAP:
        low, high = (interquartile_mean([np.full(len(runs), end(runs)) for runs in gaps]) for end in (min, max))
        return Spread(low, high, RANGE)
    rng = np.random.default_rng(0)
    tail = _expanded_tail(fewest)
    redrawn = interquartile_mean([rng.choice(runs, (RESAMPLES, len(runs))) for runs in gaps])
    return Spread(np.quantile(redrawn, tail), np.quantile(redrawn, 1 - tail), INTERVAL)


def performance_profile(gaps: Gaps, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the share of the runs whose gap is no larger. Each game counts the same."""
    return np.mean([(runs[:, None] <= thresholds + TIE).mean(axis=0) for runs in gaps], axis=0)


def probability_of_improvement(gaps: Gaps, others: Gaps) -> float:
    """The mean over the games of the share of pairs of runs that the first agent wins. A tie counts a half."""
    return float(np.mean([wins.mean() for wins in _wins(gaps, others)]))


def improvement_interval(gaps: Gaps, others: Gaps) -> tuple[float, float] | None:
    """Return a 95% interval for the probability of improvement, by a bootstrap that redraws runs within each game.

    Return None where it would be too narrow: with few runs, or where it reaches 0 or 1 or has no width.
    """
    fewest = min(map(len, [*gaps, *others]))
    if fewest < FEWEST_FOR_BOOTSTRAP:
        return None
    rng, shares = np.random.default_rng(0), []
    for wins in _wins(gaps, others):
        ours, theirs = (rng.multinomial(count, np.full(count, 1 / count), RESAMPLES) for count in wins.shape)
        shares.append(((ours @ wins) * theirs).sum(axis=1) / wins.size)
    tail = _expanded_tail(fewest)
    low, high = np.quantile(np.mean(shares, axis=0), (tail, 1 - tail))
    return (float(low), float(high)) if 0 < low < high < 1 else None


def _expanded_tail(runs: int) -> float:
    """Return Hesterberg's expanded quantile for the 2.5% tail. The plain one covers too seldom with few runs."""
    from scipy import special  # late, or the process of each run would load it

    return special.ndtr(math.sqrt(runs / (runs - 1)) * special.stdtrit(runs - 1, 0.025))


def _wins(gaps: Gaps, others: Gaps) -> list[np.ndarray]:
    """For each game, by the first agent's run and the other's."""
    leads = (theirs[None, :] - ours[:, None] for ours, theirs in zip(gaps, others, strict=True))
    return [(lead > TIE) + 0.5 * (np.abs(lead) <= TIE) for lead in leads]
