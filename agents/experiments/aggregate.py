"""Figures over several games. Each takes an agent's gaps as a list with an array of runs for each game."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
TIE = 1e-9  # two gaps that are closer than this differ by rounding

Gaps = Sequence[np.ndarray]


def interquartile_mean(gaps: Gaps) -> np.ndarray:
    """The mean of all the runs of all the games, without the lowest and the highest quarter. Runs are the last axis."""
    pooled = np.sort(np.concatenate(gaps, axis=-1), axis=-1)
    quarter = pooled.shape[-1] // 4
    return pooled[..., quarter : pooled.shape[-1] - quarter].mean(axis=-1)


def interquartile_interval(gaps: Gaps) -> tuple[float, float] | None:
    """Its 95% bootstrap interval, with each game's runs redrawn on their own. One run a game gives none."""
    if all(len(runs) == 1 for runs in gaps):
        return None
    rng = np.random.default_rng(0)
    low, high = np.percentile(
        interquartile_mean([rng.choice(runs, (RESAMPLES, len(runs))) for runs in gaps]), (2.5, 97.5)
    )
    return float(low), float(high)


def performance_profile(gaps: Gaps, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the share of the runs whose gap is no larger. Each game counts the same."""
    return np.mean([(runs[:, None] <= thresholds + TIE).mean(axis=0) for runs in gaps], axis=0)


def probability_of_improvement(gaps: Gaps, others: Gaps) -> float:
    """The mean over the games of the share of pairs of runs that the first agent wins. A tie counts a half."""
    leads = (theirs[None, :] - ours[:, None] for ours, theirs in zip(gaps, others, strict=True))
    return float(np.mean([np.mean((lead > TIE) + 0.5 * (np.abs(lead) <= TIE)) for lead in leads]))
