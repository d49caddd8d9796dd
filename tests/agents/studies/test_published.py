"""The baselines that the package carries."""

import json
import lzma
import re
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from statistics import median

import pytest

import rodeo_agents
from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies.planning.suites import CORE
from rodeo_agents.studies.publishing import FOLDER
from rodeo_agents.studies.reporting.plots import plots
from rodeo_env import Game

pytestmark = pytest.mark.usefixtures("inline")


def runs_of(agent, runs):
    return [run for run in runs if run["agent"] == agent]


def test_they_are_whole_and_small():
    core = rodeo_agents.published("core")
    unseen = rodeo_agents.published("unseen")
    assert Counter(run["agent"] for run in core) == {"q-learning": 50, "ppo": 50, "heuristic": 10}
    assert Counter((run["agent"], run["plans"]) for run in unseen) == {("ppo", False): 3, ("planner", True): 3}
    assert all(len(run["curve"]) > 15 and run["versions"]["torch"] for run in core + unseen if run["seed"] is not None)
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 2_000_000


def test_a_repeated_run_equals_the_published_one_beside_it(rodeo, unrendered_pictures):
    command = ["compare", "--corral", "two-pens", "--agents", "q-learning", "--baselines", "--out", "out", "--json"]
    results = rodeo(*command).json
    [ours] = runs_of("q-learning", results["runs"])
    theirs = runs_of("q-learning (published)", results["runs"])[0]
    for metric in ("steps", "gap"):
        expected = [point[metric] for point in theirs["curve"]]
        assert [point[metric] for point in ours["curve"]] == pytest.approx(expected, abs=1e-9)
    assert [row["agent"] for row in results["summary"] if row["seconds"] is not None] == ["q-learning"]
    assert theirs["published"] is True
    assert "PPO (published)" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("steps", "agents"),
    [(100_000, {"q-learning", "ppo", "dqn", "planner"}), (1_000_000, {"q-learning", "ppo", "planner"})],
)
def test_the_runs_of_a_budget_are_whole_and_keep_to_it(steps, agents):
    runs = rodeo_agents.published("core", steps)
    assert all(0.99 * steps <= run["steps"] <= steps for run in runs)
    assert len({(run["agent"], run["corral"], run["seed"]) for run in runs}) == len(runs)
    assert Counter((run["agent"], run["seed"]) for run in runs) == dict.fromkeys(product(agents, range(5)), len(CORE))


@pytest.mark.parametrize("steps", [100_000, 1_000_000, None])
def test_they_were_made_with_todays_defaults(steps):
    runs = rodeo_agents.published("core", steps)
    labels = dict.fromkeys(run["corral"] for run in runs)
    games = {label: Game(**keywords) for label, keywords in zip(labels, CORE, strict=True)}
    for run in runs:
        if kind := AGENTS[run["settings"]["kind"]].settings_class:
            assert kind(steps=steps).for_game(games[run["corral"]]).in_effect().items() <= run["settings"].items()
            assert run["settings"].get("revision", 1) == kind.REVISION


@pytest.mark.parametrize(("steps", "taken", "says_so"), [(100_000, 100_000, False), (200_000, 1_000_000, True)])
def test_baselines_are_those_of_the_budget_or_the_nearest_larger(steps, taken, says_so, tmp_path, no_pictures):
    results = rodeo_agents.compare(["q-learning"], ["two-pens"], steps=steps, baselines=True, out=tmp_path)
    ours = runs_of("q-learning", results)[0]
    theirs = runs_of("q-learning (published)", results)[0]
    assert theirs["steps"] == taken
    assert {run["agent"] for run in results} >= {"ppo (published)", "planner (published)", "heuristic (published)"}
    assert any("nearest larger" in note for note in results.document["notes"]) == says_so
    assert (ours["gap"] == pytest.approx(theirs["gap"], abs=1e-9)) != says_so


def test_a_small_budget_on_unseen_levels_gets_them_on_its_own_levels(tmp_path, no_pictures, monkeypatch):
    # Making the 20,000 training levels is slow, and none has the walls of the first test level of a kind.
    monkeypatch.setattr("rodeo_agents.studies.planning.unseen._boards", lambda levels: {})
    results = rodeo_agents.compare(["value-iteration"], suite="unseen", test_levels=1, baselines=True, out=tmp_path)
    assert {run["agent"] for run in results} == {"value-iteration", "ppo (published)", "planner (published)"}
    assert [run["best_return"] for run in results] == pytest.approx([results[0]["best_return"]] * 7, abs=1e-8)


def test_a_game_without_any_is_refused(rodeo, tiny):
    assert rodeo("compare", *tiny, "--agents", "random", "--baselines").is_refusal("no published baselines")


def test_every_run_on_unseen_levels_was_scored_on_all_the_test_levels():
    runs = json.loads(lzma.decompress((FOLDER / "unseen.json.xz").read_bytes()))
    assert {len(run["score"]["by_level"]["expected_return"]) for run in runs} == {3000}


def test_the_default_q_learning_is_good_early_and_late():
    gaps = defaultdict(list)
    early_gaps = []
    for run in runs_of("q-learning", rodeo_agents.published("core")):
        gaps[run["corral"]].append(run["gap"])
        if run["corral"] == "classic":
            early_gaps.append([point["gap"] for point in run["curve"] if point["steps"] <= 1_500_000][-1])
    assert median(early_gaps) < 0.1
    assert max(map(median, gaps.values())) < 0.001


def beside_baselines(rodeo, *corrals):
    command = ["compare", "--agents", "q-learning", "--steps", 100_000, "--baselines", "--out", "out", "--json"]
    return rodeo(*command, "--corral", *corrals).json


def test_the_planner_is_compared_only_with_agents_that_plan(rodeo, no_pictures):
    results = beside_baselines(rodeo, "small", "maze")
    for rows in (results["summary"], results["across_games"]):
        assert {row["rank"] for row in rows if row["agent"] == "planner (published)"} == {None}
        assert {row["agent"] for row in rows if row["rank"] == 1} == {"dqn (published)"}
    assert not any("planner (published)" in row["beats"] for row in results["across_games"])
    assert "not ranked against the others: Planner (published)" in results["headline"]
    table = Path("out/results.tex").read_text()
    assert "textbf" not in table.partition("Plans with a model")[2].partition("bottomrule")[0]


def test_the_report_and_the_key_say_how_the_published_learners_were_trained(rodeo, no_pictures):
    beside_baselines(rodeo, "small")
    key = Path("out/results.tex").read_text().partition("bottomrule")[2]
    for text in (key, Path("out/report.html").read_text(), Path("out/results.md").read_text()):
        assert "The published learners were tuned, and began many of their training episodes from random" in text


def test_a_game_with_no_published_runs_is_named(rodeo, no_pictures):
    assert "no published runs on classic-5" in beside_baselines(rodeo, "small", "classic-5")["notes"][0]


def test_the_markdown_of_two_games_says_only_what_applies(rodeo, no_pictures):
    results = beside_baselines(rodeo, "small", "maze")
    text = Path("out/results.md").read_text("utf-8")
    headings = re.findall(r"(?m)^#.*", text)
    assert len(set(headings)) == len(headings)
    assert "T* = 15.17 rounds on small and 34.97 rounds on maze" in results["headline"]
    assert "- Rank 1, DQN" in text
    assert not re.search(r"≈|crush|interval|(?m:^- \d)", text)


def test_the_steps_to_a_gap_are_shown_with_two_digits(rodeo, no_pictures):
    results = beside_baselines(rodeo, "small")
    [steps] = [row["steps_to_10_percent"] for row in results["summary"] if row["agent"] == "dqn (published)"]
    assert steps % 1000
    assert f"| {round(steps, -3):,.0f} |" in Path("out/results.md").read_text("utf-8")


def test_the_plots_begin_where_a_curve_falls_and_name_their_means(rodeo, monkeypatch):
    drawn = {}

    def keep_plots(groups, *_):
        drawn.update((plot.name, plot.figure.axes[0]) for plot in plots(groups))

    monkeypatch.setattr("rodeo_agents.studies.reporting.page.write_page", keep_plots)
    results = beside_baselines(rodeo, "small")
    assert results["runs"][0]["curve"][0]["steps"] < 300
    assert 2000 < drawn["small-learning-steps"].get_xlim()[0] < 10_000
    assert "mean over seeds" in drawn["small-rounds"].get_title()
