"""A report's claims, and what it gives for a paper."""

import csv
import errno
import re
import shutil
from pathlib import Path

import pytest

import rodeo_agents
from rodeo_agents.settings import QLearningSettings
from rodeo_agents.studies import study as experiment
from rodeo_agents.studies.reporting import plots
from rodeo_agents.studies.reporting.digits import counted, rounded_percent
from rodeo_env import Game

TINY = ["B...", ".#X.", "...C"]
AWKWARD_NAME = r"a_b & 5% $x^2$ \input{y} #~<|>-- [ε]"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    agents = {"short": QLearningSettings(steps=700), "long": QLearningSettings(steps=200_000), "random": "random"}
    games = [Game(TINY), Game(TINY, temper=0.5)]
    out = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plots, "plots", lambda groups: ())
        return rodeo_agents.compare(agents, games, seeds=3, sweep={"short.epsilon": [0.1, 0.4]}, out=out, jobs=1)


def test_the_headline_gives_each_learners_own_final_gap_with_its_steps_and_seconds(study):
    [long] = [record for record in study.across_games if record["agent"] == "long"]
    line = rf"  long: gap {re.escape(rounded_percent(long['iqm_gap']))} after 200,000 steps and [\d.]+ seconds per game"
    assert any(re.fullmatch(line, each) for each in study.document["headline"].splitlines())


@pytest.mark.parametrize(("steps", "text"), [(1, "1 step"), (1.2, "1 step"), (2, "2 steps"), (1001, "1,001 steps")])
def test_a_count_agrees_with_its_noun(steps, text):
    assert counted(steps, "step") == text


def test_the_headline_says_which_budget_would_allow_a_ranking(study):
    assert study.document["headline"].endswith("--steps 700.")


def test_only_learners_with_the_same_budget_are_ranked(study):
    for records, gap in ((study.summary[:4], "gap"), (study.across_games, "iqm_gap")):
        first, second, long, random = records
        assert (long["rank"], random["rank"]) == (None, None)
        assert first["rank"] == 1 + (second[gap] < first[gap] - 1e-9)


def test_only_learners_with_the_same_budget_beat_each_other(study):
    rivals = {record["agent"]: list(record["beats"]) for record in study.across_games}
    short = ["short (epsilon=0.1)", "short (epsilon=0.4)"]
    assert rivals == {short[0]: short[1:], short[1]: short[:1], "long": [], "random": []}


def test_three_seeds_give_no_interval_for_beating(study):
    assert not any(record["beats_interval"] for record in study.across_games)


def test_the_report_names_the_range_of_the_area(study):
    record = study.summary[0]
    assert f"area from {record['area_from']} to 700 steps" in (study.folder / "results.md").read_text()


@pytest.mark.usefixtures("inline", "no_pictures")
def test_a_sweep_of_steps_gets_no_advice_to_change_them(tmp_path):
    results = rodeo_agents.compare(["q-learning"], [TINY], sweep={"steps": [40, 80]}, out=tmp_path)
    assert results.document["headline"].endswith("are not ranked against each other.")


@pytest.mark.usefixtures("inline", "no_pictures")
def test_a_published_run_that_stopped_just_short_is_ranked_by_its_final_gap(tmp_path):
    results = rodeo_agents.compare(["q-learning"], ["two-pens"], steps=100_000, baselines=True, out=tmp_path)
    model_free = [record for record in results.summary if record["budget"] and "planner" not in record["agent"].lower()]
    learners = sorted(model_free, key=lambda record: record["gap"])
    assert {record["steps"] for record in learners} > {100_000}
    assert [record["rank"] for record in learners] == sorted(record["rank"] for record in learners)
    assert not any(record["is_off_budget"] for record in learners)


@pytest.mark.usefixtures("inline", "no_pictures")
def test_a_smaller_budget_is_not_ranked_against_published_runs(tmp_path):
    results = rodeo_agents.compare(["q-learning"], ["two-pens", "small"], steps=300, baselines=True, out=tmp_path)
    own = results.across_games[0]
    assert (own["rank"], own["beats"]) == (None, {})
    assert results.document["headline"].endswith("--steps 100000.")


def test_curves_csv_has_each_checkpoint(study):
    rows = list(csv.DictReader((study.folder / "curves.csv").read_text().splitlines()))
    points = [(run["agent"], run["seed"], each["gap"]) for run in study.document["runs"] for each in run["curve"]]
    assert [(row["agent"], int(row["seed"]), float(row["gap"])) for row in rows] == points


def test_rows_are_chosen_and_named_for_a_paper(study, rodeo, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    chosen = ["--only", "Random", "short", "--rename", f"short (epsilon=0.1)={AWKWARD_NAME}", "short=Ours"]
    done = rodeo("report", study.folder, *chosen, "--format", "svg", "--out", "paper")
    assert done.status == 0
    assert max(len(line) for line in done.out.splitlines()[:-1]) < 70
    rows = csv.DictReader(Path("paper/results.csv").read_text("utf-8-sig").splitlines())
    assert [row["agent"] for row in rows][:3] == ["random", AWKWARD_NAME, "Ours (epsilon=0.4)"]
    figure = Path("paper/all-games-curves.svg").read_text()
    assert ">Ours (epsilon=0.4)</text>" in figure
    assert not list(Path("paper").glob("*.png"))


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("--only", "ppo", "no row called ppo"), ("--rename", "ppo=x", "OLD=NEW"), ("--rename", "long=random", "two rows")],
)
def test_a_wrong_name_is_refused_and_leaves_nothing(study, rodeo, option, value, message):
    assert rodeo("report", study.folder, option, value).is_refusal(message)
    assert not list(Path().iterdir())


def test_a_failed_report_leaves_nothing(study, rodeo, monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, "No space left on device", str(target))

    monkeypatch.setattr(shutil, "copyfile", full)
    assert rodeo("report", study.folder, "--out", "new/paper").is_refusal("No space left")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("options", [["--jobs", 0], ["--format", "jpg"], ["--seed", -1], ["--out", "."]])
def test_bad_options_are_refused_before_any_level_is_made(rodeo, tiny, monkeypatch, options):
    monkeypatch.setattr(experiment, "_plan", None)
    assert rodeo("compare", "--suite", "unseen", "--agents", "random", *options).is_refusal()
