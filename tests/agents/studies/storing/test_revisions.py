"""Studies with runs of an agent of ours that a later release changed. The saved one has the planner of 0.4.0."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import ROOT

pytestmark = pytest.mark.usefixtures("inline", "no_pictures")

PLANNER = ["compare", "--corral", "tiny.txt", "--agents", "planner", "--steps", 512]
RESUME = [*PLANNER, "--out", "old", "--resume"]
GROW = [*RESUME, "--seeds", 2]
MIXED = "a release of Rodeo has changed planner, so it would have runs of revisions 1 and 2"
NOTE = (
    "planner has 2 versions, which differ in Rodeo's own code. "
    "Version 1 (revision 1) made these runs: planner on tiny, seed 0. "
    "Version 2 (revision 2) made these runs: planner on tiny, seed 1."
)


@pytest.fixture
def old_run(rodeo):
    """Put a study of the old planner alone in `old`, and return its one run."""
    shutil.copytree(ROOT / "tests" / "saved" / "format-4", ".", dirs_exist_ok=True)
    [run] = rodeo("report", "study", "--only", "planner", "--out", "old", "--json").json["runs"]
    return run


def revision_in(study, seed):
    record = json.loads(Path(study, "agents", "tiny", f"planner-seed{seed}", "run.json").read_text())
    return record["identity"]["agent"].get("revision", 1)


def test_an_old_run_is_drawn_again_as_it_was_stored(old_run):
    stored = json.loads(Path("study/agents/tiny/planner-seed0/score.json").read_text())
    assert (old_run["gap"], old_run["curve"]) == (stored["gap"], stored["curve"])
    assert revision_in("old", 0) == 1


def test_a_study_resumes_if_the_changed_agent_has_no_run_to_make(rodeo, old_run):
    found = rodeo(*RESUME, "--agents", "planner", "random", "--json").json
    assert found["runs"][0] == old_run
    assert revision_in("old", 0) == 1


def test_more_runs_of_the_changed_agent_are_refused(rodeo, old_run):
    assert rodeo(*GROW).is_refusal(f"{MIXED}; add --retrain", "--accept-edits")


def test_an_old_checkpoint_is_not_continued_unasked(rodeo, old_run):
    Path("old/agents/tiny/planner-seed0/score.json").unlink()
    assert rodeo(*RESUME).is_refusal(MIXED)
    assert rodeo(*RESUME, "--retrain").status == 0
    assert (revision_in("old/replaced/1", 0), revision_in("old", 0)) == (1, 2)


def test_retrain_replaces_the_old_runs(rodeo, old_run):
    assert rodeo(*GROW, "--retrain", "--json").json["notes"] == []
    assert [revision_in("old/replaced/1", 0), revision_in("old", 0), revision_in("old", 1)] == [1, 2, 2]


def test_accepted_revisions_are_named_from_then_on(rodeo, old_run):
    found = rodeo(*GROW, "--accept-edits", "--json").json
    assert found["runs"][0]["curve"] == old_run["curve"]
    assert found["notes"] == [NOTE]
    assert rodeo(*GROW, "--json").json["notes"] == [NOTE]


def test_merging_two_revisions_must_be_accepted(rodeo, old_run):
    assert rodeo(*PLANNER, "--seeds", 2, "--out", "new").status == 0
    merge = ["report", "old", "new", "--out", "both"]
    assert rodeo(*merge).is_refusal(MIXED, "--retrain", "--accept-edits")
    assert NOTE in rodeo(*merge, "--accept-edits", "--json").json["notes"]
