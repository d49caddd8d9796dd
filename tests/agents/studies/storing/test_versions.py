"""A study never mixes two versions of an agent in silence."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import rodeo_agents
from rodeo_agents.studies.storing import store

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
    monkeypatch.setenv("PYTHONPATH", str(Path("library").resolve()), prepend=os.pathsep)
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
    assert grown["runs"][0] == first[0]
    assert grown["runs"][1]["gap"] != first[0]["gap"]
    assert "Version 2 made these runs: work/mine.py on tiny, seed 1." in Path("out/report.html").read_text()
    assert rodeo("report", "out", "--out", "again", "--json").json["notes"] == grown["notes"]
    Path(".conf/rate").write_text("2")
    assert rodeo(*grow).is_refusal("../.conf/rate has been edited")


def test_an_edit_while_the_study_runs_is_reported_and_can_be_retrained(rodeo, monkeypatch):
    write = store.write_score

    def write_and_edit(*arguments):
        write(*arguments)
        Path("library/helper.py").write_text("ACTION = 4  # south\n")

    monkeypatch.setattr(store, "write_score", write_and_edit)
    done = rodeo(*COMMAND, "out", "--seeds", 2)
    assert done.status == 1
    assert "helper.py has been edited" in done.err.splitlines()[-1]
    assert "has 2 versions" in Path("out/results.md").read_text()
    assert rodeo("report", "out", "--out", "kept", "--accept-edits").status == 0
    assert done.err.index("While the study runs, ../library/helper.py has been edited") < done.err.index("seed1")

    monkeypatch.setattr(store, "write_score", write)
    Path("library/helper.py").write_text("ACTION = 2\n")
    resume = [*COMMAND, "out", "--seeds", 2, "--resume"]
    refusal = rodeo(*resume)
    assert refusal.is_refusal("--retrain")
    assert "undo" not in refusal.err
    first, second = rodeo(*resume, "--retrain", "--json").json["runs"]
    assert first["gap"] == second["gap"]
    assert [path.name for path in Path("out/replaced/1/agents/tiny").iterdir()] == ["mine-py-seed1"]


def test_two_studies_that_read_other_data_for_one_seed(rodeo):
    rodeo(*COMMAND, "a", "--seeds", 2)
    Path("work/model1.txt").write_text("other")
    rodeo(*COMMAND, "b", "--seed", 1)
    assert rodeo("report", "a", "b", "--out", "c").is_refusal("model1.txt has been edited", "--resume --retrain")
    assert not Path("c").exists()
    rodeo(*COMMAND, "a", "--seeds", 2, "--resume", "--retrain")
    assert len(rodeo("report", "a", "b", "--out", "c", "--json").json["runs"]) == 2


def write_learner(*lines):
    """Write a learner that runs these lines, and then always takes the action that they name."""
    body = ["action = 2", *lines, "env.step(0)", "return lambda cells: action"]
    source = "import glob, json, os\ndef policy(env, steps, seed):\n" + "".join(f"    {line}\n" for line in body)
    Path("work/mine.py").write_text(source)


@pytest.mark.parametrize(
    ("command", "place"),
    [(COMMAND, "agents/tiny/mine-py-seed0"), (["train", "work/mine.py", *COMMAND[1:3], "--out"], "")],
)
def test_retraining_keeps_the_old_run_out_of_every_report(rodeo, command, place):
    write_learner()
    [old] = rodeo(*command, "out", "--json").json["runs"]
    table = Path("out", place, "policy.npy").read_bytes()
    write_learner("action = 4")
    assert rodeo(*command, "out", "--resume").is_refusal("undo that", "--retrain")
    [new] = rodeo(*command, "out", "--resume", "--retrain", "--json").json["runs"]
    assert new["gap"] != old["gap"]
    assert Path("out/replaced/1", place, "policy.npy").read_bytes() == table
    assert rodeo(*command, "out", "--resume", "--retrain", "--json").json["runs"] == [new]
    assert rodeo("report", "out", "--out", "merged", "--json").json["runs"] == [new]
    assert len(list(Path("merged").rglob("score.json"))) == 1


def test_retraining_that_is_stopped_leaves_no_old_result_and_resumes(rodeo, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    write_learner()
    [old] = rodeo(*COMMAND, "out", "--json").json["runs"]
    write_learner("action = 4")
    with monkeypatch.context() as patch:
        patch.setattr("rodeo_agents.studies.storing.store.write_settings", full)
        assert rodeo(*COMMAND, "out", "--resume", "--retrain").status == 1
    assert not Path("out/results.json").exists()
    [new] = rodeo(*COMMAND, "out", "--resume", "--json").json["runs"]
    assert new["gap"] != old["gap"]


def test_retrain_needs_resume_and_excludes_accept_edits(rodeo):
    assert rodeo(*COMMAND, "out", "--retrain").is_refusal("needs --resume")
    assert rodeo(*COMMAND, "out", "--resume", "--retrain", "--accept-edits").is_refusal("give one")


def test_an_edit_that_cannot_be_loaded_replaces_nothing(rodeo):
    write_learner()
    rodeo(*COMMAND, "out")
    Path("work/mine.py").write_text("1 / 0")
    assert rodeo(*COMMAND, "out", "--resume", "--retrain").is_refusal("ZeroDivisionError")
    assert not Path("out/replaced").exists()


@pytest.mark.parametrize(
    "write_back",
    [
        "with open('config.json', 'w') as file: json.dump(config, file, indent=1)",
        "with open('new', 'w') as file: json.dump(config | {'runs': config['runs'] + 1}, file)\n"
        "    os.replace('new', 'config.json')",
    ],
    ids=["reformatted", "counter"],
)
def test_a_file_that_is_written_back_is_refused_only_after_an_edit(rodeo, write_back):
    Path("work/config.json").write_text('{"action": 2, "runs": 0}')
    write_learner("config = json.load(open('config.json'))", "action = config['action']", write_back)
    rodeo(*COMMAND, "out")
    resume = [*COMMAND, "out", "--seeds", 2, "--resume"]
    grown = rodeo(*resume, "--json").json
    assert not any("version" in run for run in grown["runs"])
    assert any("write to config.json" in note for note in grown["notes"])
    Path("work/config.json").write_text('{"action": 4, "runs": 2}')
    assert rodeo(*resume).is_refusal("config.json has been edited")


def test_a_file_that_only_some_runs_read_is_named(rodeo):
    Path("work/config1.json").touch()
    write_learner("for name in glob.glob('config*.json'): open(name).read()")
    rodeo(*COMMAND, "out")
    Path("work/config2.json").touch()
    done = rodeo(*COMMAND, "out", "--seeds", 2, "--resume")
    assert done.status == 0
    assert "Only some runs of work/mine.py were seen to read config2.json." in done.out
    assert "config2.json" in Path("out/report.html").read_text()


def test_a_run_whose_score_is_damaged_is_not_written_over(rodeo):
    write_learner()
    rodeo(*COMMAND, "out")
    Path("out/agents/tiny/mine-py-seed0/score.json").write_text("{")
    assert "scores cannot be read" in rodeo(*COMMAND, "out", "--resume").err
    assert Path("out/replaced/1/agents/tiny/mine-py-seed0/policy.npy").exists()


def test_a_model_that_cannot_be_saved_is_reported(rodeo):
    Path("unsaved.py").write_text("""
class policy:
    def __init__(self, env): self.env = env
    def learn(self, steps): self.env.step(0)
    def predict(self, cells): return 2
    def save(self, path): raise OSError("the barn is locked")
""")
    with pytest.warns(RuntimeWarning, match="the barn is locked"):
        assert len(rodeo_agents.compare(["unsaved.py"], "tiny.txt", steps=1)) == 1
    assert "the barn is locked" in rodeo("train", "unsaved.py", "--corral", "tiny.txt", "--steps", 1).err
