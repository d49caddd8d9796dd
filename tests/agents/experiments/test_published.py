"""The baselines that the package carries."""

from collections import Counter
from pathlib import Path

import pytest

import rodeo_agents
from rodeo_agents.experiments.publishing import FOLDER

pytestmark = pytest.mark.usefixtures("inline")


def test_they_are_whole_and_small():
    core, unseen = rodeo_agents.published("core"), rodeo_agents.published("unseen")
    assert Counter(run["agent"] for run in core) == {"q-learning": 50, "ppo": 50, "heuristic": 10}
    assert [run["seed"] for run in unseen] == [0, 1, 2]
    assert all(len(run["curve"]) > 20 and run["versions"]["torch"] for run in core + unseen if run["seed"] is not None)
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 2_000_000


def test_a_repeated_run_equals_the_published_one_beside_it(rodeo):
    found = rodeo(
        "compare", "--corral", "two-pens", "--agents", "q-learning", "--baselines", "--out", "out", "--json"
    ).json
    [ours], (theirs, *_) = (
        [run for run in found["runs"] if run["agent"] == name] for name in ("q-learning", "q-learning (published)")
    )
    for figure in ("steps", "gap"):
        assert [point[figure] for point in ours["curve"]] == pytest.approx(
            [point[figure] for point in theirs["curve"]], abs=1e-9
        )
    timed = {row["agent"]: row["gap_at_equal_seconds"] for row in found["summary"] if row["seconds"] is not None}
    assert (list(timed), theirs["published"]) == (["q-learning"], True)
    assert "PPO (published)" in Path("out/report.html").read_text()


def test_a_game_without_any_is_refused(rodeo, tiny):
    assert rodeo("compare", *tiny, "--agents", "random", "--baselines").is_refusal("no published baselines")
