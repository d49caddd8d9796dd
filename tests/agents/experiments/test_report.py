"""A report's claims, and what it gives for a paper."""

import csv
import errno
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import rodeo_agents
from rodeo_agents.experiments import experiment, latex, plots
from rodeo_agents.experiments.entrants import Entrant
from rodeo_agents.experiments.styles import styles_for
from rodeo_agents.settings import QLearningSettings
from rodeo_env import Game

TINY = ["B...", ".#X.", "...C"]
ODD = r"a_b & 5% $x^2$ \input{y} #~<|>-- [ε]"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    agents = {"short": QLearningSettings(steps=700), "long": QLearningSettings(steps=200_000), "random": "random"}
    games, out = [Game(TINY), Game(TINY, temper=0.5)], tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plots, "plots", lambda groups: ())
        return rodeo_agents.compare(agents, games, seeds=3, sweep={"short.epsilon": [0.1, 0.4]}, out=out, jobs=1)


def test_the_headline_ranks_at_equal_steps_and_what_is_read_between_checkpoints_is_marked(study):
    assert study.document["headline"].startswith(
        "The learners' budgets differ, so they are ranked at equal steps (700)"
    )
    rows = {row[0]: row[1] for row in study.tables[1].rows}
    assert ("†" in rows["long"], "†" in rows["short (epsilon=0.1)"]) == (True, False)
    assert re.search(r"long at about [\d.]+%", study.document["headline"])


def test_each_claim_that_one_beats_another_has_an_interval(study):
    for record in study.across_games:
        assert record["beats_interval"].keys() == record["beats"].keys()
        assert all(low <= record["beats"][name] <= high for name, (low, high) in record["beats_interval"].items())


def test_curves_csv_has_each_checkpoint(study):
    rows = list(csv.DictReader((study.folder / "curves.csv").read_text().splitlines()))
    points = [(run["agent"], run["seed"], each["gap"]) for run in study.document["runs"] for each in run["curve"]]
    assert [(row["agent"], int(row["seed"]), float(row["gap"])) for row in rows] == points


def test_rows_are_chosen_and_named_for_a_paper(study, rodeo, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    chosen = ["--only", "Random", "short", "--rename", f"short (epsilon=0.1)={ODD}", "short=Ours"]
    done = rodeo("report", study.folder, *chosen, "--format", "svg", "--out", "paper")
    assert (done.status, max(map(len, done.out.splitlines()[:-1])) < 70) == (0, True)
    rows = csv.DictReader(Path("paper/results.csv").read_text("utf-8-sig").splitlines())
    assert [row["agent"] for row in rows][:3] == ["random", ODD, "Ours (epsilon=0.4)"]
    figure = Path("paper/all-games-curves.svg").read_text()
    assert ('width="244.8pt"' in figure, ">Ours (epsilon=0.4)</text>" in figure) == (True, True)
    assert not list(Path("paper").glob("*.png"))
    assert latex.escaped(ODD) in Path("paper/results.tex").read_text()
    if shutil.which("pdflatex") and shutil.which("pdftotext"):
        Path("a.tex").write_text(
            r"\documentclass[twocolumn]{article}\begin{document}\noindent\input{paper/results}\end{document}"
        )
        log = subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], capture_output=True, text=True, check=True).stdout
        assert "Overfull" not in log
        assert "input{y}" in subprocess.run(["pdftotext", "a.pdf", "-"], capture_output=True, text=True).stdout


def test_names_that_are_wrong_are_refused_and_a_failed_report_leaves_nothing(study, rodeo, monkeypatch):
    assert rodeo("report", study.folder, "--only", "ppo").is_refusal("no row called ppo")
    assert rodeo("report", study.folder, "--rename", "ppo=x").is_refusal("OLD=NEW")
    assert rodeo("report", study.folder, "--rename", "long=random").is_refusal("two rows")

    def full(source, target):
        raise OSError(errno.ENOSPC, "No space left on device", str(target))

    monkeypatch.setattr(shutil, "copyfile", full)
    assert rodeo("report", study.folder, "--out", "new/paper").is_refusal("No space left")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("options", [["--jobs", 0], ["--format", "jpg"], ["--seed", -1], ["--out", "."]])
def test_bad_options_are_refused_before_any_level_is_made(rodeo, tiny, monkeypatch, options):
    monkeypatch.setattr(experiment, "_plan", None)
    assert rodeo("compare", "--suite", "unseen", "--agents", "random", *options).is_refusal()


def test_no_two_of_many_lines_look_alike_in_grey():
    styles = styles_for([Entrant(family=str(number), kind="ppo" if number % 2 else None) for number in range(13)])
    assert len({style["marker"] for style in styles.values()}) == 13
