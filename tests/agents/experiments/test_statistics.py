import numpy as np
import pytest
from scipy.stats import mannwhitneyu, trim_mean

from rodeo_agents.experiments import aggregate, budgets


def test_the_figures_across_games():
    ours, theirs = np.random.default_rng(0).integers(5, size=(2, 7, 6)) / 10
    assert aggregate.interquartile_mean(list(ours)) == pytest.approx(trim_mean(ours, 0.25, axis=None))
    wins = np.mean([mannwhitneyu(other, own).statistic / 36 for own, other in zip(ours, theirs, strict=True)])
    assert aggregate.probability_of_improvement(ours, theirs) == pytest.approx(wins)
    assert aggregate.performance_profile(ours, np.array([0.2]))[0] == pytest.approx((ours <= 0.2).mean())
    # Runs are redrawn within their own game, so games that differ but runs that do not leave no doubt.
    assert aggregate.interquartile_spread([np.full(3, gap) for gap in (0.1, 0.5, 0.7, 2.0)]) is None


def test_a_game_with_fewer_runs_weighs_the_same():
    gaps = [np.random.default_rng(count).exponential(count, count) for count in (1, 2, 3, 6, 6)]
    table = [np.repeat(runs, 6 // len(runs)) for runs in gaps]
    assert aggregate.interquartile_mean(gaps) == pytest.approx(trim_mean(table, 0.25, axis=None))


@pytest.mark.parametrize("seeds", [2, 5, 6, 9, 15])
def test_only_what_covers_the_median_is_called_an_interval(seeds):
    low, high, kind = aggregate.median_spread(np.random.default_rng(0).normal(size=(seeds, 20_000)))
    assert (((low < 0) & (high > 0)).mean() >= 0.95) == (kind == "95% interval") == (seeds >= 6)


def test_the_interval_across_games_covers():
    rng, scales = np.random.default_rng(0), np.array([[1], [2], [3], [8]])
    truth = trim_mean(scales * rng.lognormal(size=(4, 100_000)), 0.25, axis=None)
    spreads = [aggregate.interquartile_spread(list(scales * rng.lognormal(size=(4, 10)))) for _ in range(300)]
    assert np.mean([low <= truth <= high for low, high, _ in spreads]) > 0.93
    assert aggregate.interquartile_spread(list(rng.random((4, 9)))).kind == "range"


def test_curves_are_read_at_equal_budgets():
    curve = [{"steps": steps, "gap": gap} for steps, gap in ((10, 4.0), (100, 2.0), (10_000, 0.0))]
    assert budgets.shared_budget([curve, curve[:2], []], "steps") == 100
    assert budgets.gap_at(curve, "steps", 1000) == pytest.approx(1)
    assert np.isnan(budgets.gap_at(curve, "steps", 5))
    assert budgets.area(curve, 100) == pytest.approx((10 * 4 + 90 * 3) / 100)
    assert budgets.shared_budget([curve, [{"steps": 1, "gap": 9.0}]], "steps") == 10_000
    assert np.isnan(budgets.gap_at([{"steps": 1, "gap": 9.0}], "steps", 10_000))


def test_the_interval_for_beating_is_that_of_a_plain_stratified_bootstrap():
    rng = np.random.default_rng(1)
    ours, theirs = rng.normal(size=(3, 8)), rng.normal(0.5, size=(3, 5))
    redrawn = [
        np.mean([(rng.choice(a, 8)[:, None] < rng.choice(b, 5)).mean() for a, b in zip(ours, theirs, strict=True)])
        for _ in range(4000)
    ]
    assert aggregate.improvement_interval(ours, theirs) == pytest.approx(np.quantile(redrawn, (0.025, 0.975)), abs=0.02)


def test_a_learner_that_ends_at_once_leaves_the_others_their_equal_seconds():
    slow, quick = ([{"seconds": scale * at, "gap": 4.0 - at} for at in (1, 2, 3)] for scale in (1, 0.01))
    assert budgets.shared_seconds([slow, quick]) == 3
    assert budgets.gap_at(quick, "seconds", 3) == 1
