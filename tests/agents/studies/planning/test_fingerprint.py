"""Moving or renaming our own code, or a new version number, must not look like a user's edit."""

import json
import runpy

import pytest

from rodeo_agents import QLearningAgent
from rodeo_agents.studies.planning.fingerprint import fingerprint

from helpers import ROOT, needs_train

FOLDER = ROOT / "tests" / "saved" / "format-4" / "ours"


@needs_train
def test_our_own_things_have_the_fingerprints_that_format_4_stored(monkeypatch):
    pytest.importorskip("pettingzoo")
    monkeypatch.setattr("rodeo_env.__version__", "9.9.9")
    things = runpy.run_path(str(FOLDER / "things.py"))["things"]()
    # A seed gives the learner of that release only with the settings of that release.
    learner = QLearningAgent(things["a trained learner"].game, seed=0, epsilon=0.2, initial_rounds=0, random_starts=0.8)
    things |= {"a trained learner": learner.learn(100), "a learner's method": learner.predict}
    stored = json.loads((FOLDER / "fingerprints.json").read_text())
    assert {name: fingerprint(things[name]) for name in stored} == stored
