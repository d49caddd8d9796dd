"""The baselines that the package carries."""

import json
import lzma
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

import rodeo_agents
from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies.planning.suites import CORE
from rodeo_agents.studies.publishing import FOLDER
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
