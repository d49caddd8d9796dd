"""Studies that sweep, grow and merge."""

import functools
import json
import shutil
from pathlib import Path

import pytest

import rodeo_agents
import rodeo_env
from rodeo_agents.settings import QLearningSettings
from rodeo_agents.studies.planning.fingerprint import fingerprint
from rodeo_agents.studies.running import worker

from helpers import run_python, without_times

pytestmark = pytest.mark.usefixtures("inline")

TINY = ["B...", ".#X.", "...C"]
Q = ["--agents", "q-learning", "--steps", 40]
SWEEP = ["compare", "--corral", "tiny.txt", "--agents", "mine.py", "--steps", 30, "--sweep", "turn=0,2", "--out", "out"]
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


class Constant:
    def __init__(self, env, action=0):
        self.action = action

    def predict(self, cells):
        return self.action


def test_a_grown_study_equals_a_fresh_one_and_trains_nothing_twice(rodeo, tiny, monkeypatch, no_pictures):
    assert rodeo("compare", *tiny, *Q, "--out", "grown").status == 0
    whole = ["compare", "--corral", "classic-5", "tiny.txt", "--steps", 40, "--seeds", 2, "--json"]
    whole += ["--agents", "random", "q-learning"]
    fresh = rodeo(*whole, "--out", "fresh").json
    train_segment = worker.train_segment
    trained = set()

    def recording_segment(run, checkpoint):
        trained.add((run.task.slug, run.seed))
        return train_segment(run, checkpoint)

    monkeypatch.setattr(worker, "train_segment", recording_segment)
    assert without_times(rodeo(*whole, "--out", "grown", "--resume").json) == without_times(fresh)
    assert trained == {("tiny", 1), ("classic-5", 0), ("classic-5", 1)}
    assert rodeo("compare", *tiny, *Q, "--out", "grown", "--resume").is_refusal("can only grow")


def test_merged_parts_equal_the_whole_and_can_grow(rodeo, tiny, no_pictures):
    for seed in (0, 1):
        rodeo("compare", *tiny, *Q, "--seed", seed, "--out", f"part{seed}")
    whole = rodeo("compare", *tiny, *Q, "--seeds", 2, "--out", "whole", "--json").json
    merged = rodeo("report", "part1", "part0", "whole", "--out", "merged", "--json").json
    assert without_times(merged) == without_times(whole)
    assert merged["summary"][0]["spread"] == "range"
    grown = rodeo("compare", *tiny, *Q, "--seeds", 3, "--out", "merged", "--resume", "--json").json
    assert len(grown["runs"]) == 3


def test_a_run_that_two_studies_hold_does_not_count_twice_towards_an_interval(
    rodeo, rodeo_in, tiny, unrendered_pictures
):
    rodeo_in(".", "compare", *tiny, *Q, "--seeds", 2, "--out", "whole")
    shutil.copytree("whole", "copy")
    assert rodeo("report", "whole", "copy", "--out", "merged").status == 0
    assert "95% interval<" not in Path("merged/report.html").read_text()


def test_runs_that_cannot_be_compared_are_not_mixed(rodeo, tiny, no_pictures):
    rodeo("compare", *tiny, *Q, "--out", "a")
    rodeo("compare", "--corral", "classic-5", *Q, "--q-learning.epsilon", 0.5, "--out", "b")
    assert rodeo("report", "a", "b", "--out", "c").is_refusal("cannot be compared", "epsilon was 0.2, now 0.5")
    assert rodeo("report", "absent", "--out", "c").is_refusal("no study")
    assert not Path("c").exists()


def test_seconds_of_two_machines_are_said_not_to_compare(rodeo, tiny, no_pictures):
    rodeo("compare", *tiny, *Q, "--seeds", 2, "--out", "a")
    score = Path("a/agents/tiny/q-learning-seed0/score.json")
    score.write_text(json.dumps(json.loads(score.read_text()) | {"machine": "an abacus"}))
    results = rodeo("report", "a", "--out", "b", "--json").json
    [note] = [note for note in results["notes"] if "an abacus" in note]
    assert "seconds cannot be compared" in note


@pytest.fixture(scope="module")
def swept_study(tmp_path_factory, rodeo_in):
    """Return the folder from which a script was swept into `out`."""
    folder = tmp_path_factory.mktemp("swept")
    (folder / "tiny.txt").write_text("\n".join(TINY))
    (folder / "mine.py").write_text(SCRIPT)
    (folder / "helper.py").write_text("ACTION = 2\n")
    done = rodeo_in(folder, *SWEEP)
    assert done.status == 0, done.err
    return folder


@pytest.fixture
def swept(rodeo, swept_study):
    """Put a copy of the swept study and its script here, and return its runs."""
    shutil.copytree(swept_study, ".", dirs_exist_ok=True)
    return json.loads(Path("out/results.json").read_text())["runs"]


def test_each_arm_of_a_swept_script_gets_its_keyword(swept):
    assert [(run["agent"], run["swept_turn"]) for run in swept] == [("mine.py (turn=0)", 0), ("mine.py (turn=2)", 2)]
    for run, action in zip(swept, (2, 4), strict=True):
        expected = rodeo_env.evaluate(rodeo_env.Game(TINY), Constant(None, action), limit=200)
        assert run["gap"] == pytest.approx(expected.gap)


def test_a_scripts_calls_of_score_make_its_curve(swept):
    for run in swept:
        assert [point["steps"] for point in run["curve"]] == [10, 20, 30]


def test_a_sweep_is_plotted(rodeo, swept, unrendered_pictures):
    assert rodeo("report", "out", "--out", "drawn").status == 0
    assert Path("drawn/tiny-sweep-turn.png").exists()


def test_a_keyword_that_the_script_lacks_cannot_be_swept(rodeo, swept):
    assert rodeo(*SWEEP, "--sweep", "spin=1", "--resume").is_refusal("'spin'")


def test_a_script_that_trains_is_not_evaluated_as_a_policy(rodeo, swept):
    assert rodeo("evaluate", "mine.py", "--corral", "tiny.txt").is_refusal("rodeo train")


def test_a_scripts_modules_are_part_of_it(rodeo, swept):
    Path("helper.py").write_text("ACTION = 33\n")
    assert rodeo(*SWEEP, "--resume").is_refusal("helper.py has been edited")


def test_a_policy_that_does_not_train_is_scored_again(rodeo, tiny, no_pictures):
    Path("mine").mkdir()
    Path("mine/agent.py").write_text("ACTION = int(open('../action.txt').read())\npolicy = lambda cells: ACTION\n")
    Path("action.txt").write_text("2")
    command = ["compare", *tiny, "--agents", "mine/agent.py", "--out", "out", "--resume"]
    first = rodeo(*command, "--json").json["runs"][0]["gap"]
    shutil.copytree("out", "before")
    Path("action.txt").write_text("4")
    assert rodeo(*command, "--json").json["runs"][0]["gap"] != first
    assert rodeo("report", "before", "out", "--out", "both").is_refusal("../action.txt", "--accept-edits")


def test_named_settings_each_get_a_row_and_the_recorded_call_repeats_them(rodeo, no_pictures):
    agents = {"a": QLearningSettings(epsilon=0.1), "b": QLearningSettings(epsilon=0.4), "c": "random"}
    first = rodeo_agents.compare(agents, [TINY], steps=40, observation="index", sweep={"gamma": [0.5, 1]}, sight=1)
    assert [row["agent"] for row in first.summary][:3] == ["a (gamma=0.5)", "a (gamma=1)", "b (gamma=0.5)"]
    again = eval(first.document["command"], {"rodeo_agents": rodeo_agents})
    assert without_times(again.document) == without_times(first.document)


def test_other_arguments_are_another_run(rodeo, no_pictures):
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
    printed = run_python(code)
    first, again, other = printed.split()
    assert first == again
    assert first != other
    assert run_python(code) == printed


def test_a_fingerprint_sees_an_instances_attributes():
    assert fingerprint(Constant(None, 1)) == fingerprint(Constant(None, 1))
    assert fingerprint(Constant(None, 1)) != fingerprint(Constant(None, 2))


def test_a_fingerprint_keeps_neighbouring_numbers_apart():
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


def test_equal_runs_count_as_often_as_any(rodeo, unrendered_pictures):
    games = [rodeo_env.Game(TINY, sight=sight, temper=temper) for sight in (0, 2) for temper in (1, 0.5)]
    results = rodeo_agents.compare(["q-learning"], games, seeds=3, steps=1)
    assert len({row["gap"] for row in results}) < 12
    assert results.across_games[0]["iqm_gap"] == pytest.approx(sum(sorted(row["gap"] for row in results)[3:9]) / 6)


def test_no_agents_score_depends_on_who_else_is_there(rodeo, no_pictures):
    games = [rodeo_env.Game(TINY, temper=temper) for temper in (1, 0.9, 0.5)]
    [alone] = rodeo_agents.compare(["random"], games).across_games
    beside, _ = rodeo_agents.compare(["random", "q-learning"], games, seeds=3, steps=1).across_games
    assert alone["iqm_gap"] == beside["iqm_gap"]


def test_a_failed_write_names_resume(rodeo, tiny, monkeypatch, no_pictures):
    def full(*arguments):
        raise OSError(27, "File too large")

    monkeypatch.setattr("rodeo_agents.common.storage.write", full)
    assert rodeo("compare", *tiny, *Q, "--out", "out").err.endswith(
        "too large; to continue, run the same command with --out out --resume\n"
    )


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


def test_asking_for_a_published_row_names_baselines(rodeo, released):
    released("stopped", 4)
    assert rodeo("report", "stopped", "--only", "Q-learning (published)").is_refusal("add --baselines")


def test_a_report_says_that_it_is_out_of_date_while_its_study_grows(rodeo, tiny, inline, no_pictures, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    def notices():
        return [Path("out", name).read_text().count("out of date") for name in ("report.html", "results.md")]

    command = ["compare", *tiny, "--agents", "q-learning", "--steps", 100, "--out", "out", "--resume"]
    rodeo(*command)
    with monkeypatch.context() as patch:
        patch.setattr("rodeo_agents.studies.study.finish_runs", stop)
        for seeds, expected in [(1, 0), (30, 1), (30, 1)]:
            with pytest.raises(KeyboardInterrupt):
                rodeo(*command, "--seeds", seeds)
            assert notices() == [expected, expected]
    rodeo(*command, "--seeds", 2)
    assert notices() == [0, 0]
