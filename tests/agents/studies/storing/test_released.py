"""Studies that earlier releases stored still open, resume, grow and merge."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rodeo_agents
from rodeo_agents import QLearningAgent, load
from rodeo_env import evaluate, time_limit

from helpers import needs_train

pytestmark = pytest.mark.usefixtures("inline")

EARLIER_Q_LEARNING = {"epsilon": 0.2, "initial_rounds": 0, "random_starts": 0.8}  # the defaults of formats 1 to 5


def stored_runs(study):
    return json.loads(Path(study, "results.json").read_text())["runs"]


def gaps(runs):
    return {(run["agent"], run["seed"]): run["gap"] for run in runs}


def test_a_study_of_format_1_is_drawn_again(rodeo, released, unrendered_pictures):
    released("stopped-run", 1)
    results = rodeo("report", "stopped-run", "--out", "redrawn", "--json").json
    assert [run["seed"] for run in results["runs"]] == [0]
    assert results["summary"][0]["limit"] == 200


@pytest.fixture
def resumed_format_1(rodeo, released, no_pictures):
    """Resume the study that format 1 stopped. Return its command, its results, and the stopped run's old curve."""
    command = released("stopped-run", 1)
    old_curve = load(lane_run(1)).curve
    return command, rodeo(*command, "--resume", "--json").json, old_curve


def lane_run(seed):
    return f"stopped-run/agents/lane/q-learning-seed{seed}"


def test_a_study_of_format_1_resumes_twice(rodeo, resumed_format_1):
    command, results, _ = resumed_format_1
    assert rodeo(*command, "--resume", "--json").json["runs"] == results["runs"]


def test_a_study_of_format_1_keeps_its_own_limit_and_budget(resumed_format_1):
    _, results, _ = resumed_format_1
    game = load(lane_run(0)).game
    assert time_limit(game) == 208
    assert {row["limit"] for row in results["summary"]} == {200}
    for run in results["runs"][:2]:
        agent = load(lane_run(run["seed"]))
        assert agent.steps == 200_000
        assert run["gap"] == pytest.approx(evaluate(game, agent, limit=200).gap)
    env = gym.make("Rodeo-v0", **game.keywords)
    unbroken = QLearningAgent(env, seed=1, patience=10, **EARLIER_Q_LEARNING).learn(200_000)
    assert np.array_equal(load(lane_run(1)).table, unbroken.table)


def test_the_gaps_of_format_1_are_kept_apart_from_todays(resumed_format_1):
    _, results, old_curve = resumed_format_1
    finished, stopped = results["runs"][:2]
    for point in finished["curve"] + stopped["curve"]:
        if "gap" in point:
            assert point["gap"] == pytest.approx(point["expected_return"] / -52 - 1)
        else:
            assert "capped_gap" in point
    kept_points = stopped["curve"][: len(old_curve)]
    assert [point["capped_gap"] for point in kept_points] == [point["gap"] for point in old_curve]


def test_a_study_of_format_2_is_drawn_again(rodeo, released, unrendered_pictures):
    released("study", 2)
    redrawn = rodeo("report", "study", "--out", "redrawn", "--json").json["runs"]
    for run, old in zip(redrawn, stored_runs("study"), strict=True):
        assert {name: run[name] for name in old} == old
    assert not list(Path("redrawn").glob("*lost-value-iteration*"))


def test_a_study_of_format_2_grows_and_merges(rodeo, released, no_pictures):
    command = released("study", 2)
    redrawn = rodeo("report", "study", "--out", "redrawn", "--json").json["runs"]
    command[command.index("--seeds") + 1] = "3"
    grown = rodeo(*command, "--resume", "--json").json["runs"]
    assert [run for run in grown if run["seed"] != 2] == redrawn
    assert rodeo("report", "redrawn", "study", "--out", "both", "--json").json["runs"] == grown


def test_objects_of_format_2_are_not_taken_for_each_other(rodeo, released):
    released("study", 2)
    settings = json.loads(Path("study/settings.json").read_text())
    settings["command"] = "rodeo_agents.compare(...)"
    settings["agents"]["heuristic"] = {"steps": 1, "observation": "cells"}
    Path("study/settings.json").write_text(json.dumps(settings))
    shutil.copytree("study", "other")
    assert rodeo("report", "study", "other", "--out", "both").is_refusal("did not record its arguments")


@pytest.mark.slow
@needs_train
@pytest.mark.parametrize(("name", "steps"), [("stopped-run", 30_000_000), ("stopped-levels", 39_936)])
def test_a_run_that_format_2_stopped_resumes(rodeo, name, steps, released, no_pictures):
    command = released(name, 2)
    before = rodeo_agents.load(name)
    [run] = rodeo(*command, "--resume", "--json").json["runs"]
    assert run["steps"] == steps
    assert run["curve"][: len(before.curve)] == before.curve
    assert rodeo_agents.load(name).settings == before.settings


@pytest.mark.slow
@needs_train
def test_a_study_of_format_3_is_drawn_again(rodeo, released, unrendered_pictures):
    released("study", 3)
    expected = [run | {"plans": False} for run in stored_runs("study")]
    assert rodeo("report", "study", "--out", "redrawn", "--json").json["runs"] == expected


@pytest.mark.slow
@needs_train
def test_a_study_of_format_3_grows_with_the_settings_that_it_began_with(rodeo, released, no_pictures):
    command = released("study", 3)
    expected = [run | {"plans": False} for run in stored_runs("study")]
    rodeo("report", "study", "--out", "redrawn")
    grown = rodeo(*command, "--seeds", 2, "--resume", "--json").json["runs"]
    assert [run for run in grown if run["seed"] != 1] == expected
    for kind in ("ppo", "q-learning"):
        assert load(f"study/agents/tiny/{kind}-seed0").settings == load(f"study/agents/tiny/{kind}-seed1").settings
    assert rodeo("report", "redrawn", "study", "--out", "both", "--json").json["runs"] == grown


@pytest.mark.slow
@needs_train
def test_ppo_on_levels_of_format_3_is_said_to_plan(rodeo, released, unrendered_pictures):
    command = released("levels", 3)
    expected = [run | {"plans": True} for run in stored_runs("levels")]
    assert rodeo(*command, "--resume", "--json").json["runs"] == expected
    assert "PPO on levels, which plans" in Path("levels/results.md").read_text()
    gap = rodeo("evaluate", "levels", "--corral", "small", "--json").json["gap"]
    assert gap == pytest.approx(0.2662668430984405)  # as 0.3.0 scored it


@pytest.mark.slow
def test_a_study_of_format_4_is_drawn_again_and_resumes(rodeo, no_pictures, released):
    command = released("study", 4)
    expected = gaps(stored_runs("study"))
    assert gaps(rodeo("report", "study", "--out", "redrawn", "--json").json["runs"]) == expected
    assert gaps(rodeo(*command, "--resume", "--json").json["runs"]) == expected
    Path("action.txt").write_text("4")
    assert rodeo(*command, "--resume").is_refusal("action.txt has been edited")


@pytest.mark.slow
def test_objects_of_format_4_that_name_our_own_things_are_not_seen_as_edited(rodeo, no_pictures, released):
    released("objects", 4)
    expected = gaps(stored_runs("objects"))
    assert gaps(rodeo("report", "objects", "--out", "redrawn", "--json").json["runs"]) == expected
    if sys.version_info[:2] != (3, 11):
        pytest.skip("a fingerprint holds bytecode, and this study was made with Python 3.11")
    subprocess.run([sys.executable, "objects.py"], check=True, timeout=300)
    assert gaps(stored_runs("objects")) == expected


def test_a_stopped_study_of_format_4_is_unfinished_until_it_resumes(rodeo, missing_runs, released):
    command = released("stopped", 4)
    assert missing_runs("stopped", "--out", "redrawn") == 2
    assert missing_runs("redrawn", "--out", "again") == 2
    assert len(rodeo(*command, "--resume", "--json").json["runs"]) == 4
    assert missing_runs("redrawn", "stopped", "--out", "both") == 0


@pytest.mark.parametrize(("name", "version", "missing"), [("stopped-run", 1, 2), ("study", 2, 0)])
def test_the_missing_runs_of_earlier_formats(missing_runs, name, version, missing, released):
    released(name, version)
    assert missing_runs(name) == missing


@pytest.mark.slow
def test_a_study_of_format_5_survives_changes_of_line_endings(rodeo, no_pictures, released):
    command = released("study", 5)
    assert b"\r\n" in Path("helper.py").read_bytes()
    for seeds, ending in enumerate(["\r\n", "\n", "\r\n"], 1):
        for path in (Path("walker.py"), Path("helper.py")):
            path.write_text(path.read_text(), newline=ending)
        results = rodeo(*command, "--resume", "--seeds", seeds, "--json").json
        assert not any("version" in run for run in results["runs"])
    assert rodeo(*command, "--resume", "--seeds", 3, "--retrain").status == 0
    assert not Path("study/replaced").exists()
    assert rodeo("report", "study", "--out", "redrawn").status == 0
    Path("helper.py").write_text("ACTION = 4\n")
    assert rodeo(*command, "--resume", "--seeds", 3).is_refusal("helper.py has been edited")


def test_a_study_of_format_5_grows_with_the_q_learning_that_it_began_with(rodeo, no_pictures, released):
    command = released("default", 5)
    [old_run] = stored_runs("default")
    rodeo("report", "default", "--out", "redrawn")
    Path("other.txt").write_text("B..\n.X.\n..C")
    for _ in range(2):  # the second time, the study is of today's format
        grown = rodeo(*command, "--resume", "--seeds", 2, "--corral", "tiny.txt", "other.txt", "--json").json["runs"]
        assert grown[0] == old_run
    for folder in Path("default/agents").glob("*/*"):
        assert vars(load(folder).settings).items() >= EARLIER_Q_LEARNING.items()
    assert rodeo("report", "redrawn", "default", "--out", "both", "--json").json["runs"] == grown

    rodeo(*command, "--out", "new")
    assert rodeo("report", "default", "new").is_refusal("two different agents", "epsilon was 0.2, now 0.3")


def test_a_run_that_format_5_stopped_ends_as_it_would_have(rodeo, no_pictures, released):
    command = released("stopped", 5)
    assert len(rodeo(*command, "--resume", "--json").json["runs"]) == 2
    for seed in (0, 1):
        agent = load(f"stopped/agents/tiny/q-learning-seed{seed}")
        unbroken = QLearningAgent(agent.game, seed=seed, **EARLIER_Q_LEARNING).learn(20_000_000)
        assert np.array_equal(agent.table, unbroken.table)
