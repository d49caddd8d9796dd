import numpy as np
import pytest
from scipy.stats import mannwhitneyu, norm, t, trim_mean

from rodeo_agents.studies.reporting import aggregate, budgets, digits


@pytest.fixture
def two_agents():
    """The gaps of two agents on seven games with six seeds, with many ties."""
    return np.random.default_rng(0).integers(5, size=(2, 7, 6)) / 10


def test_the_interquartile_mean_is_the_trimmed_mean_of_all_runs(two_agents):
    gaps = two_agents[0]
    assert aggregate.interquartile_mean(list(gaps)) == pytest.approx(trim_mean(gaps, 0.25, axis=None))


def test_the_probability_of_improvement_is_the_mann_whitney_statistic(two_agents):
    ours, theirs = two_agents
    wins = np.mean([mannwhitneyu(rival, runs).statistic / 36 for runs, rival in zip(ours, theirs, strict=True)])
    assert aggregate.probability_of_improvement(ours, theirs) == pytest.approx(wins)


def test_the_profile_is_the_share_of_runs_within_a_gap(two_agents):
    gaps = two_agents[0]
    assert aggregate.performance_profile(gaps, np.array([0.2]))[0] == pytest.approx((gaps <= 0.2).mean())


def test_games_that_differ_give_no_spread_if_their_runs_agree():
    # Runs are redrawn within their own game.
    assert aggregate.interquartile_spread([np.full(3, gap) for gap in (0.1, 0.5, 0.7, 2.0)]) is None


def test_a_game_with_fewer_runs_weighs_the_same():
    gaps = [np.random.default_rng(count).exponential(count, count) for count in (1, 2, 3, 6, 6)]
    table = [np.repeat(runs, 6 // len(runs)) for runs in gaps]
    assert aggregate.interquartile_mean(gaps) == pytest.approx(trim_mean(table, 0.25, axis=None))


@pytest.mark.parametrize("seeds", [2, 5, 6, 9, 15])
def test_only_what_covers_the_median_is_called_an_interval(seeds):
    low, high, kind = aggregate.median_spread(np.random.default_rng(0).normal(size=(seeds, 20_000)))
    coverage = ((low < 0) & (high > 0)).mean()
    assert (coverage >= 0.95) == (seeds >= 6)
    assert (kind == "95% interval") == (seeds >= 6)


def test_the_interval_across_games_covers():
    rng = np.random.default_rng(0)
    scales = np.array([[1], [2], [3], [8]])
    truth = trim_mean(scales * rng.lognormal(size=(4, 100_000)), 0.25, axis=None)
    spreads = [aggregate.interquartile_spread(list(scales * rng.lognormal(size=(4, 10)))) for _ in range(300)]
    assert np.mean([low <= truth <= high for low, high, _ in spreads]) > 0.93


def test_nine_seeds_give_only_a_range_across_games():
    gaps = np.random.default_rng(0).random((4, 9))
    assert aggregate.interquartile_spread(list(gaps)).kind == "range"


def curve_of(steps, gaps):
    return [{"steps": step, "gap": gap} for step, gap in zip(steps, gaps, strict=True)]


def test_the_area_is_over_the_steps_that_all_curves_cover():
    early = curve_of([1, 10, 100], [50.0, 4.0, 2.0])
    late = curve_of([10, 55, 98], [4.0, 3.0, 3.0])
    step_range = budgets.shared_range([early, late], 100)
    assert step_range == (10, 98)
    assert budgets.area(early, 100, step_range) == pytest.approx(4 - 2 * 44 / 90)
    assert budgets.area(late, 100, step_range) == pytest.approx((45 * 3.5 + 43 * 3) / 88)


@pytest.mark.parametrize("steps", [[11, 100], [1, 5], [100]])
def test_a_curve_that_begins_late_or_ends_at_once_has_no_area_and_sets_no_range(steps):
    whole = curve_of([1, 100], [2.0, 1.0])
    short = curve_of(steps, [1.0] * len(steps))
    step_range = budgets.shared_range([whole, short], 100)
    assert step_range == (1, 100)
    assert np.isnan(budgets.area(short, 100, step_range))


@pytest.mark.parametrize(("steps", "is_off"), [(89, True), (90, False), (110, False), (111, True), (None, False)])
def test_a_run_is_off_its_budget_by_more_than_a_tenth(steps, is_off):
    assert budgets.is_off_budget(steps, 100) == is_off


def test_the_interval_for_beating_is_a_stratified_bootstrap_with_expanded_percentiles():
    rng = np.random.default_rng(1)
    ours = rng.normal(size=(3, 12))
    theirs = rng.normal(0.5, size=(3, 10))
    redrawn = [
        np.mean([(rng.choice(a, 12)[:, None] < rng.choice(b, 10)).mean() for a, b in zip(ours, theirs, strict=True)])
        for _ in range(4000)
    ]
    tail = norm.cdf((10 / 9) ** 0.5 * t.ppf(0.025, 9))
    expected = np.quantile(redrawn, (tail, 1 - tail))
    assert aggregate.improvement_interval(ours, theirs) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("chance", [0.5, 0.9])
def test_an_interval_for_beating_is_seldom_wrong(chance):
    rng = np.random.default_rng(0)
    lead = norm.ppf(chance) * 2**0.5
    intervals = [
        aggregate.improvement_interval(rng.normal(size=(2, 10)), rng.normal(lead, size=(2, 10))) for _ in range(200)
    ]
    shown = [interval for interval in intervals if interval]
    assert len(shown) > 80
    assert np.mean([low <= chance <= high for low, high in shown]) >= 0.95


@pytest.mark.parametrize(("seeds", "lead"), [(9, 0.0), (10, 100.0)])
def test_there_is_no_interval_for_beating_with_few_seeds_or_at_a_certainty(seeds, lead):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 3, seeds))
    assert aggregate.improvement_interval(ours, theirs + lead) is None


@pytest.mark.parametrize(
    ("share", "text"),
    [(0.40506, "40.5%"), (0.0073, "0.73%"), (15.34, "1,530%"), (0.09996, "10.0%"), (0, "0%"), (1e-7, "<0.001%")],
)
def test_a_median_has_two_or_three_significant_digits(share, text):
    assert digits.rounded_percent(share) == text


def test_a_probability_is_not_rounded_to_a_certainty():
    assert [digits.rounded_probability(each) for each in (0.99996, 1.0)] == [">99.9%", "100%"]
