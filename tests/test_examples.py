"""Each example runs as a user runs it, and shows what it says that it does."""

import re
import runpy
import subprocess
import sys

import gymnasium as gym
import pytest

from helpers import ROOT, needs_train, plain_play

pytestmark = [needs_train, pytest.mark.slow]


def printed(name, *arguments, folder):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name, *arguments], capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def percentages(text):
    return [float(figure) for figure in re.findall(r"(-?[\d.]+)%", text)]


def test_the_hand_written_policy_takes_the_rounds_that_are_printed(tmp_path):
    rounds = float(re.search(r"([\d.]+) rounds against 24.01", printed("hand_written_policy.py", folder=tmp_path))[1])
    lure, env = runpy.run_path(ROOT / "examples" / "hand_written_policy.py")["lure"], gym.make("Rodeo-v0")
    mean, error = plain_play(env, lambda cells, _: lure(cells[None], env.unwrapped.action_masks()[None])[0], 200)
    assert rounds == pytest.approx(-mean, abs=4 * error)


@pytest.mark.parametrize(
    ("name", "arguments"), [("sb3_model.py", "--steps 80000"), ("torch_network.py", "--updates 1000")]
)
def test_the_learners_learn(name, arguments, tmp_path):
    assert percentages(printed(name, *arguments.split(), folder=tmp_path))[-1] < 100  # a random robot's gap is 977%
