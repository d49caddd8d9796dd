"""Statistics over seeds and games: medians, interquartile means, the probability of improvement, and intervals."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000  # of a bootstrap
TIE = 1e-9  # two gaps that are closer than this differ by rounding
MIN_BOOTSTRAP_RUNS = 10  # of each game; with fewer, a bootstrap interval is too narrow
# The two kinds of spread.
RANGE = "range"
INTERVAL = "95% interval"

Gaps = Sequence[np.ndarray]  # one agent's gaps, as an array of runs for each game


class Spread(NamedTuple):
    """The ends of a range or of a confidence interval."""

    low: np.ndarray
    high: np.ndarray
    kind: str  # `RANGE` or `INTERVAL`


def median_spread(samples: np.ndarray) -> Spread:
    """Return a 95% interval for the median over the first axis, or the range if there are too few samples.

    From six samples on, two of them enclose the true median at least 95% of the time.
    """
    ordered = np.sort(samples, axis=0)
    k = _order_statistic(len(samples))
    if k == 0:
        return Spread(ordered[0], ordered[-1], RANGE)
    return Spread(ordered[k - 1], ordered[-k], INTERVAL)


@cache
def _order_statistic(count: int) -> int:
    """Return the largest k for which the k-th smallest and k-th largest sample are a 95% interval for the median.

    It is 0 if there are too few samples for one.
    """
    k = 0
    combinations = 1  # the number of ways in which at most k of the samples can lie below the median
    while 2 * combinations / 2**count <= 0.05:
        k += 1
        combinations += math.comb(count, k)
    return k


def interquartile_mean(gaps: Gaps) -> np.ndarray:
    """Return the mean of all runs without the lowest and the highest quarter. Runs are the last axis.

    Every game weighs the same. The result is that of the full table of runs by games, in which the runs of a game
    with fewer are stretched to fill it.
    """
    counts = [runs.shape[-1] for runs in gaps]
    table_rows = max(counts)
    table_size = float(table_rows * len(gaps))
    quarter = table_size // 4

    pooled = np.concatenate(gaps, axis=-1)
    order = pooled.argsort(axis=-1)
    sorted_gaps = np.take_along_axis(pooled, order, axis=-1)

    # Each run fills a stretch of the sorted table. Its weight is the part of that stretch in the middle half.
    lengths = np.repeat([table_rows / count for count in counts], counts)[order]
    ends = lengths.cumsum(axis=-1)
    starts = ends - lengths
    weights = np.clip(ends, quarter, table_size - quarter) - np.clip(starts, quarter, table_size - quarter)
    return np.average(sorted_gaps, axis=-1, weights=weights)


def interquartile_spread(gaps: Gaps) -> Spread | None:
    """Return a 95% interval for the interquartile mean, by a bootstrap that redraws runs within each game.

    With too few runs for that, return the range from each game's best run to each game's worst. Return None if the
    runs of each game are all equal.
    """
    if all(np.ptp(runs) <= TIE for runs in gaps):
        return None
    fewest_runs = min(len(runs) for runs in gaps)
    if fewest_runs < MIN_BOOTSTRAP_RUNS:
        low = interquartile_mean([np.full(len(runs), min(runs)) for runs in gaps])
        high = interquartile_mean([np.full(len(runs), max(runs)) for runs in gaps])
        return Spread(low, high, RANGE)
    rng = np.random.default_rng(0)
    resampled = [rng.choice(runs, (RESAMPLES, len(runs))) for runs in gaps]
    means = interquartile_mean(resampled)
    tail = _expanded_tail(fewest_runs)
    return Spread(np.quantile(means, tail), np.quantile(means, 1 - tail), INTERVAL)


def performance_profile(gaps: Gaps, thresholds: np.ndarray) -> np.ndarray:
    """Return the share of the runs whose gap is no larger than each threshold. Every game weighs the same."""
    shares_by_game = [(runs[:, None] <= thresholds + TIE).mean(axis=0) for runs in gaps]
    return np.mean(shares_by_game, axis=0)


def probability_of_improvement(gaps: Gaps, rival_gaps: Gaps) -> float:
    """Return the share of pairs of runs in which the first agent's gap is smaller, averaged over the games.

    A tie counts a half.
    """
    shares_by_game = [wins.mean() for wins in _win_matrices(gaps, rival_gaps)]
    return float(np.mean(shares_by_game))


def improvement_interval(gaps: Gaps, rival_gaps: Gaps) -> tuple[float, float] | None:
    """Return a 95% interval for the probability of improvement, by a bootstrap that redraws runs within each game.

    Return None where it would be too narrow: with few runs, or where it reaches 0 or 1 or has no width.
    """
    fewest_runs = min(len(runs) for runs in [*gaps, *rival_gaps])
    if fewest_runs < MIN_BOOTSTRAP_RUNS:
        return None
    rng = np.random.default_rng(0)
    shares_by_game = []
    for wins in _win_matrices(gaps, rival_gaps):
        draws = _resample_counts(rng, wins.shape[0])
        rival_draws = _resample_counts(rng, wins.shape[1])
        pairs_won = ((draws @ wins) * rival_draws).sum(axis=1)
        shares_by_game.append(pairs_won / wins.size)
    tail = _expanded_tail(fewest_runs)
    low, high = np.quantile(np.mean(shares_by_game, axis=0), (tail, 1 - tail))
    if 0 < low < high < 1:
        return float(low), float(high)
    return None


def _resample_counts(rng: np.random.Generator, runs: int) -> np.ndarray:
    """Draw how often each run occurs in each resample of a bootstrap, as an array of shape (RESAMPLES, runs)."""
    return rng.multinomial(runs, np.full(runs, 1 / runs), RESAMPLES)


def _expanded_tail(runs: int) -> float:
    """Return Hesterberg's expanded quantile for the 2.5% tail. The plain one covers too seldom with few runs."""
    from scipy import special  # late, or the process of each run would load it

    return special.ndtr(math.sqrt(runs / (runs - 1)) * special.stdtrit(runs - 1, 0.025))


def _win_matrices(gaps: Gaps, rival_gaps: Gaps) -> list[np.ndarray]:
    """Return a matrix for each game, by the agent's run and the rival's: 1 for a win, 0.5 for a tie, 0 for a loss."""
    matrices = []
    for runs, rival_runs in zip(gaps, rival_gaps, strict=True):
        lead = rival_runs[None, :] - runs[:, None]
        is_win = lead > TIE
        is_tie = np.abs(lead) <= TIE
        matrices.append(is_win + 0.5 * is_tie)
    return matrices
