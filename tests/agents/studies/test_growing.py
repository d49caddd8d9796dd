"""Studies that sweep, grow and merge."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rodeo_agents
import rodeo_env
from rodeo_agents.settings import QLearningSettings
from rodeo_agents.studies.planning.fingerprint import fingerprint
from rodeo_agents.studies.reporting.results import write_results
from rodeo_agents.studies.running import worker

from helpers import ROOT, needs_train, run_python, without_times

pytestmark = pytest.mark.usefixtures("inline")

TINY = ["B...", ".#X.", "...C"]
Q = ["--agents", "q-learning", "--steps", 40]
SCRIPT = """
from helper import ACTION
def policy(make_env, steps, score, turn=0):
    env = make_env()
    for done in range(1, steps + 1):
        if any(env.step(0)[2:4]):
            env.reset()
        if done % 10 == 0:
            assert score(lambda cells: 6).gap > 0
    return lambda cells: ACTION + turn
"""


@pytest.fixture(autouse=True)
def quick_pictures(monkeypatch):
    """They are drawn, but not turned into pixels."""
    monkeypatch.setattr(
        "rodeo_agents.studies.reporting.page.finished_files", lambda figure, kinds: dict.fromkeys(kinds, b"")
    )


@pytest.fixture
def script(rodeo):
    Path("mine.py").write_text(SCRIPT)
    Path("helper.py").write_text("ACTION = 2\n")
    return ["--agents", "mine.py", "--steps", 30]


class Constant:
    def __init__(self, env, action=0):
        self.action = action

    def predict(self, cells):
        return self.action


def test_a_grown_study_equals_a_fresh_one_and_trains_nothing_twice(rodeo, tiny, monkeypatch):
    assert rodeo("compare", *tiny, *Q, "--out", "grown").status == 0
    whole = ["compare", "--corral", "classic-5", "tiny.txt", "--steps", 40, "--seeds", 2, "--json"]
    whole += ["--agents", "random", "q-learning"]
    fresh, real, trained = rodeo(*whole, "--out", "fresh").json, worker.train_segment, set()
    monkeypatch.setattr(
        worker, "train_segment", lambda run, saved: trained.add((run.task.slug, run.seed)) or real(run, saved)
    )
    assert without_times(rodeo(*whole, "--out", "grown", "--resume").json) == without_times(fresh)
    assert trained == {("tiny", 1), ("classic-5", 0), ("classic-5", 1)}
    assert rodeo("compare", *tiny, *Q, "--out", "grown", "--resume").is_refusal("can only grow")


def test_merged_parts_equal_the_whole_and_can_grow(rodeo, tiny):
    for seed in (0, 1):
        rodeo("compare", *tiny, *Q, "--seed", seed, "--out", f"part{seed}")
    whole = rodeo("compare", *tiny, *Q, "--seeds", 2, "--out", "whole", "--json").json
    merged = rodeo("report", "part1", "part0", "whole", "--out", "merged", "--json").json
    assert without_times(merged) == without_times(whole)
    assert (merged["summary"][0]["spread"], "95% interval<" in Path("merged/report.html").read_text()) == (
        "range",
        False,
    )
    assert len(rodeo("compare", *tiny, *Q, "--seeds", 3, "--out", "merged", "--resume", "--json").json["runs"]) == 3


def test_runs_that_cannot_be_compared_are_not_mixed(rodeo, tiny):
    rodeo("compare", *tiny, *Q, "--out", "a")
    rodeo("compare", "--corral", "classic-5", *Q, "--q-learning.epsilon", 0.5, "--out", "b")
    assert rodeo("report", "a", "b", "--out", "c").is_refusal("cannot be compared", "epsilon was 0.2, now 0.5")
    assert rodeo("report", "absent", "--out", "c").is_refusal("no study")
    assert not Path("c").exists()


def test_seconds_of_two_machines_are_said_not_to_compare(rodeo, tiny):
    rodeo("compare", *tiny, *Q, "--seeds", 2, "--out", "a")
    score = Path("a/agents/tiny/q-learning-seed0/score.json")
    score.write_text(json.dumps(json.loads(score.read_text()) | {"machine": "an abacus"}))
    found = rodeo("report", "a", "--out", "b", "--json").json
    [note] = [note for note in found["notes"] if "an abacus" in note]
    assert "seconds cannot be compared" in note


def test_a_script_is_swept_and_its_modules_are_part_of_it(rodeo, tiny, script):
    command = ["compare", *tiny, *script, "--sweep", "turn=0,2", "--out", "out", "--json"]
    runs = rodeo(*command).json["runs"]
    assert [(run["agent"], run["swept_turn"]) for run in runs] == [("mine.py (turn=0)", 0), ("mine.py (turn=2)", 2)]
    for run, action in zip(runs, (2, 4), strict=True):
        assert run["gap"] == pytest.approx(
            rodeo_env.evaluate(rodeo_env.Game(TINY), Constant(None, action), limit=200).gap
        )
        assert [point["steps"] for point in run["curve"]] == [10, 20, 30]
    assert Path("out/tiny-sweep-turn.png").exists()
    assert rodeo(*command, "--sweep", "spin=1", "--resume").is_refusal("'spin'")
    assert rodeo("evaluate", "mine.py", *tiny).is_refusal("rodeo train")
    Path("helper.py").write_text("ACTION = 33\n")
    assert rodeo(*command, "--resume").is_refusal("helper.py has been edited")


def test_a_policy_that_does_not_train_is_scored_again(rodeo, tiny):
    Path("mine").mkdir()
    Path("mine/agent.py").write_text("ACTION = int(open('../action.txt').read())\npolicy = lambda cells: ACTION\n")
    Path("action.txt").write_text("2")
    command = ["compare", *tiny, "--agents", "mine/agent.py", "--out", "out", "--resume"]
    first = rodeo(*command, "--json").json["runs"][0]["gap"]
    shutil.copytree("out", "before")
    Path("action.txt").write_text("4")
    assert rodeo(*command, "--json").json["runs"][0]["gap"] != first
    assert rodeo("report", "before", "out", "--out", "both").is_refusal("../action.txt", "--accept-edits")


def test_named_settings_each_get_a_row_and_the_recorded_call_repeats_them(rodeo):
    agents = {"a": QLearningSettings(epsilon=0.1), "b": QLearningSettings(epsilon=0.4), "c": "random"}
    first = rodeo_agents.compare(agents, [TINY], steps=40, observation="index", sweep={"gamma": [0.5, 1]}, sight=1)
    assert [row["agent"] for row in first.summary][:3] == ["a (gamma=0.5)", "a (gamma=1)", "b (gamma=0.5)"]
    again = eval(first.document["command"], {"rodeo_agents": rodeo_agents})
    assert without_times(again.document) == without_times(first.document)


def test_other_arguments_are_another_run(rodeo):
    def constant(cells, action):
        return action

    def wrapped(action):
        return functools.update_wrapper(functools.partial(constant, action=action), constant)

    def study(action):
        return rodeo_agents.compare([wrapped(action)], [TINY], out="out", resume=True)

    assert study(2) == study(2)
    with pytest.raises(ValueError, match="arguments"):
        study(4)


def test_a_fingerprint_sees_closures_and_is_the_same_in_another_process():
    code = """
from rodeo_agents.studies.planning.fingerprint import fingerprint
import numpy as np
WORDS, table = {"a", "b", "c"}, np.arange(4)
def make(rate):
    return lambda env: (rate, WORDS, table)
print(fingerprint(make(0.1)), fingerprint(make(0.1)), fingerprint(make(0.2)))
"""
    first, again, other = (printed := run_python(code)).split()
    assert (first == again != other, run_python(code)) == (True, printed)
    assert fingerprint(Constant(None, 1)) == fingerprint(Constant(None, 1)) != fingerprint(Constant(None, 2))
    assert fingerprint((1, 11)) != fingerprint((11, 1))


def test_a_functions_attribute_is_part_of_its_fingerprint():
    def train(env):
        return train.action

    train.action = 2
    before = fingerprint(train)
    train.action = 4
    assert fingerprint(train) != before
    train.action = 2
    assert fingerprint(train) == before


def test_equal_runs_count_as_often_as_any(rodeo):
    games = [rodeo_env.Game(TINY, sight=sight, temper=temper) for sight in (0, 2) for temper in (1, 0.5)]
    results = rodeo_agents.compare(["q-learning"], games, seeds=3, steps=1)
    assert len({row["gap"] for row in results}) < 12
    assert results.across_games[0]["iqm_gap"] == pytest.approx(sum(sorted(row["gap"] for row in results)[3:9]) / 6)


def test_no_agents_figure_depends_on_who_else_is_there(rodeo):
    games = [rodeo_env.Game(TINY, temper=temper) for temper in (1, 0.9, 0.5)]
    [alone] = rodeo_agents.compare(["random"], games).across_games
    beside, _ = rodeo_agents.compare(["random", "q-learning"], games, seeds=3, steps=1).across_games
    assert alone["iqm_gap"] == beside["iqm_gap"]


def test_a_failed_write_names_resume(rodeo, tiny, monkeypatch):
    def full(*arguments):
        raise OSError(27, "File too large")

    monkeypatch.setattr("rodeo_agents.common.storage.write", full)
    assert rodeo("compare", *tiny, *Q, "--out", "out").err.endswith(
        "too large; to go on, run the same command with --out out --resume\n"
    )


def released(name, version=2):
    """These folders were written once, and must never be written again."""
    shutil.copytree(
        ROOT / "tests" / "saved" / ("format-2/studies" if version == 2 else f"format-{version}"),
        ".",
        dirs_exist_ok=True,
    )
    return json.loads(Path(name, "settings.json").read_text())["command"].split()[1:]


def test_a_study_of_format_2_opens_grows_and_merges(rodeo):
    command, was = released("study"), json.loads(Path("study/results.json").read_text())["runs"]
    redrawn = rodeo("report", "study", "--out", "redrawn", "--json").json["runs"]
    assert [{name: run[name] for name in old} for run, old in zip(redrawn, was, strict=True)] == was
    assert "lost-value-iteration" not in " ".join(path.name for path in Path("redrawn").iterdir())
    command[command.index("--seeds") + 1] = "3"
    grown = rodeo(*command, "--resume", "--json").json["runs"]
    assert [run for run in grown if run["seed"] != 2] == redrawn
    assert rodeo("report", "redrawn", "study", "--out", "both", "--json").json["runs"] == grown


def test_objects_of_format_2_are_not_taken_for_each_other(rodeo):
    released("study")
    settings = json.loads(Path("study/settings.json").read_text())
    settings["command"], settings["agents"]["heuristic"] = (
        "rodeo_agents.compare(...)",
        {"steps": 1, "observation": "cells"},
    )
    Path("study/settings.json").write_text(json.dumps(settings))
    shutil.copytree("study", "other")
    assert rodeo("report", "study", "other", "--out", "both").is_refusal("did not record its arguments")


def test_a_study_of_format_1_is_drawn_again_and_resumes_twice(rodeo):
    command = released("stopped-run", 1)
    found = rodeo("report", "stopped-run", "--out", "redrawn", "--json").json
    assert ([run["seed"] for run in found["runs"]], found["summary"][0]["limit"]) == ([0], 200)
    assert rodeo(*command, "--resume", "--json").json["runs"] == rodeo(*command, "--resume", "--json").json["runs"]


@pytest.mark.slow
@needs_train
@pytest.mark.parametrize(("name", "steps"), [("stopped-run", 30_000_000), ("stopped-levels", 39_936)])
def test_a_run_that_format_2_stopped_resumes(rodeo, name, steps):
    command = released(name)
    before = rodeo_agents.load(name)
    [run] = rodeo(*command, "--resume", "--json").json["runs"]
    assert (run["steps"], run["curve"][: len(before.curve)]) == (steps, before.curve)
    assert rodeo_agents.load(name).settings == before.settings


@pytest.mark.slow
@needs_train
def test_a_study_of_format_3_opens_and_grows_with_the_settings_that_it_began_with(rodeo):
    command, was = released("study", 3), json.loads(Path("study/results.json").read_text())["runs"]
    was = [run | {"plans": False} for run in was]
    assert rodeo("report", "study", "--out", "redrawn", "--json").json["runs"] == was
    grown = rodeo(*command, "--seeds", 2, "--resume", "--json").json["runs"]
    assert [run for run in grown if run["seed"] != 1] == was
    for kind in ("ppo", "q-learning"):
        first, second = (rodeo_agents.load(f"study/agents/tiny/{kind}-seed{seed}").settings for seed in (0, 1))
        assert first == second
    assert rodeo("report", "redrawn", "study", "--out", "both", "--json").json["runs"] == grown
    command, was = released("levels", 3), json.loads(Path("levels/results.json").read_text())["runs"]
    assert rodeo(*command, "--resume", "--json").json["runs"] == [run | {"plans": True} for run in was]
    assert "PPO on levels, which plans" in Path("levels/results.md").read_text()
    assert rodeo("evaluate", "levels", "--corral", "small", "--json").json["gap"] == pytest.approx(
        0.2662668430984405
    )  # as 0.3.0 scored it


def gaps(runs):
    return {(run["agent"], run["seed"]): run["gap"] for run in runs}


@pytest.mark.slow
def test_a_study_of_format_4_is_drawn_again_and_resumes(rodeo, no_pictures):
    command = released("study", 4)
    was = gaps(json.loads(Path("study/results.json").read_text())["runs"])
    assert gaps(rodeo("report", "study", "--out", "redrawn", "--json").json["runs"]) == was
    assert gaps(rodeo(*command, "--resume", "--json").json["runs"]) == was
    Path("action.txt").write_text("4")
    assert rodeo(*command, "--resume").is_refusal("action.txt has been edited")


@pytest.mark.slow
def test_objects_of_format_4_that_name_our_own_things_are_not_seen_as_edited(rodeo, no_pictures):
    released("objects", 4)
    was = gaps(json.loads(Path("objects/results.json").read_text())["runs"])
    assert gaps(rodeo("report", "objects", "--out", "redrawn", "--json").json["runs"]) == was
    if sys.version_info[:2] != (3, 11):
        pytest.skip("a fingerprint holds bytecode, and this study was made with Python 3.11")
    subprocess.run([sys.executable, "objects.py"], check=True, timeout=300)
    assert gaps(json.loads(Path("objects/results.json").read_text())["runs"]) == was


def test_a_stopped_study_of_format_4_is_unfinished_until_it_resumes(rodeo, missing_runs):
    command = released("stopped", 4)
    assert missing_runs("stopped", "--out", "redrawn") == 2
    assert missing_runs("redrawn", "--out", "again") == 2
    assert len(rodeo(*command, "--resume", "--json").json["runs"]) == 4
    assert missing_runs("redrawn", "stopped", "--out", "both") == 0


@pytest.mark.parametrize(("name", "version", "missing"), [("stopped-run", 1, 2), ("study", 2, 0)])
def test_the_missing_runs_of_earlier_formats(missing_runs, name, version, missing):
    released(name, version)
    assert missing_runs(name) == missing


@pytest.fixture
def missing_runs(rodeo, no_pictures, monkeypatch):
    """Run `rodeo report`, and return how many runs its report is told are missing."""
    told = []

    def write(*arguments, missing_runs):
        told.append(missing_runs)
        return write_results(*arguments, missing_runs=missing_runs)

    def report(*arguments):
        done = rodeo("report", *arguments)
        assert done.status == 0, done.err
        return told.pop()

    monkeypatch.setattr("rodeo_agents.studies.merging.write_results", write)
    return report


def test_runs_that_were_never_begun_are_missing(rodeo, tiny, missing_runs):
    command = ["compare", "--corral", "tiny.txt", "classic-5", "--steps", 40, "--seeds", 2]
    rodeo(*command, "--agents", "q-learning", "random", "--sweep", "epsilon=0.1,0.2", "--out", "out")
    shutil.rmtree("out/agents/classic-5")
    for pattern in ("*0-2-seed*", "*seed1"):
        for folder in Path("out/agents/tiny").glob(pattern):
            shutil.rmtree(folder)
    assert missing_runs("out", "--rename", "random=Chance", "--out", "redrawn") == 8
    assert missing_runs("redrawn") == 8
    assert missing_runs("redrawn", "--only", "Chance") == 1
    assert missing_runs("out", "--only", "Q-learning") == 7


def test_one_arm_gets_more_seeds_as_the_refusal_advises(rodeo, tiny, missing_runs):
    command = ["compare", *tiny, *Q]
    rodeo(*command, "--sweep", "epsilon=0.1,0.2", "--out", "out")
    more = [*command, "--sweep", "epsilon=0.1", "--seeds", 2, "--resume", "--out"]
    assert rodeo(*more, "out").is_refusal("rodeo report out --only NAME --out PART")
    rodeo("report", "out", "--only", "q-learning (epsilon=0.1)", "--out", "part")
    assert rodeo(*more, "part").status == 0
    assert missing_runs("out", "part", "--out", "merged") == 0
    assert missing_runs("merged", "--out", "again") == 0
    assert len(json.loads(Path("again/results.json").read_text())["runs"]) == 3


def test_asking_for_a_published_row_names_baselines(rodeo):
    released("stopped", 4)
    assert rodeo("report", "stopped", "--only", "Q-learning (published)").is_refusal("add --baselines")
