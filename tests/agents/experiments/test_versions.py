"""A study never mixes two versions of an agent in silence."""

import json
from pathlib import Path

import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inline", "no_pictures")]

LEARNER = """
import os, numpy as np, helper
observation = "index"
def policy(env, steps, seed):
    table = np.memmap("my-packages/table.bin", np.uint8)
    open("../.conf/rate").read(), open(f"model{seed}.txt").read(), open(os.environ["SOME_CACHE"] + "/x").read()
    try:
        open("optional.txt")
    except FileNotFoundError:
        pass
    open("log.txt", "a").write("trained"), open("log.txt").read()
    env.step(0)
    return lambda state: helper.ACTION + int(table[0])
"""
COMMAND = ["compare", "--corral", "tiny.txt", "--agents", "work/mine.py", "--steps", 5, "--out"]


@pytest.fixture(autouse=True)
def project(tiny, monkeypatch):
    files = {"work/mine.py": LEARNER, "library/helper.py": "ACTION = 2\n", ".conf/rate": "1", "cache/x": ""}
    for name, text in (files | {"work/model0.txt": "", "work/model1.txt": "", "work/my-packages/a": ""}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    np.zeros(1, np.uint8).tofile("work/my-packages/table.bin")
    monkeypatch.setenv("PYTHONPATH", str(Path("library").resolve()))
    monkeypatch.setenv("SOME_CACHE", str(Path("cache").resolve()))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # so the second run imports the helper compiled


def test_what_a_learner_reads_is_recorded_and_an_edit_can_be_accepted(rodeo):
    first = rodeo(*COMMAND, "out", "--json").json["runs"]
    folder = Path("out/agents/tiny/mine-py-seed0")
    read = {"../library/helper.py", "my-packages/table.bin", "../.conf/rate", "model0.txt", "optional.txt"}
    assert set(json.loads((folder / "score.json").read_text())["inputs"]) == read
    assert '"cells"' not in (folder / "run.json").read_text()
    Path("work/optional.txt").touch()
    Path("library/helper.py").write_text("ACTION = 4  # south\n")
    Path("work/mine.py").write_text(LEARNER + "# a comment\n")
    grow = [*COMMAND, "out", "--resume", "--seeds", 2]
    assert rodeo(*grow).is_refusal("code", "helper.py and optional.txt have been edited", "--accept-edits")
    grown = rodeo(*grow, "--accept-edits", "--json").json
    assert [run.pop("version") for run in grown["runs"]] == [1, 2]
    assert (grown["runs"][0], grown["runs"][1]["gap"] != first[0]["gap"]) == (first[0], True)
    assert "Version 2 made these runs: work/mine.py on tiny, seed 1." in Path("out/report.html").read_text()
    assert rodeo("report", "out", "--out", "again", "--json").json["notes"] == grown["notes"]
    Path(".conf/rate").write_text("2")
    assert rodeo(*grow).is_refusal("../.conf/rate has been edited")


def test_an_edit_while_the_study_runs_is_said(rodeo, monkeypatch):
    from rodeo_agents.experiments import store

    write = store.write_score

    def write_and_edit(*arguments):
        write(*arguments)
        Path("library/helper.py").write_text("ACTION = 4  # south\n")

    monkeypatch.setattr(store, "write_score", write_and_edit)
    done = rodeo(*COMMAND, "out", "--seeds", 2)
    assert (done.status, "helper.py has been edited" in done.err.splitlines()[-1]) == (1, True)
    assert "has 2 versions" in Path("out/results.md").read_text()
    assert rodeo("report", "out", "--out", "kept", "--accept-edits").status == 0


def test_two_studies_that_read_other_data_for_one_seed(rodeo):
    rodeo(*COMMAND, "a", "--seeds", 2)
    Path("work/model1.txt").write_text("other")
    rodeo(*COMMAND, "b", "--seed", 1)
    assert rodeo("report", "a", "b", "--out", "c").is_refusal("model1.txt has been edited")
    assert not Path("c").exists()
