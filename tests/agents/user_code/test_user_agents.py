"""Users' own files in every command."""

import csv
import json
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from rodeo_env import Game, evaluate, save_policy, solve

from helpers import RODEO, epsilon_greedy

SMALL = ["--corral", "small"]
RECORD = ["--record", "a.gif", "--speed", 64]
EAST_GAP = 151.4622651 / 15.17028178 - 1
BEST = """
from rodeo_env import Game, solve
observation = "index"
table = solve(Game("small")).policy
"""
FILES = {
    "east.py": "print('hello')\ndef policy(observation):\n    print('thinking')\n    return 2\n",
    "best.py": BEST
    + "def policy(state):\n    return table[state]\nif __name__ == '__main__':\n    raise SystemExit(3)\n",
    "builder.py": "from rodeo_env import solve\ndef make(env):\n    return solve(env)\n",
    "sampling.py": BEST
    + "import random\ndef policy(s):\n    return random.randrange(8) if random.random() < 0.1 else table[s]\n",
    "raises.py": "def policy(cells):\n    row = int(cells[0])\n    return 1 // row\n",
    "exits.py": "import sys\nsys.exit(4)\n",
    "dies.py": "import os\nos._exit(7)\n",
    "hangs.py": "def policy(cells):\n    while True:\n        pass\n",
    "asks.py": "policy = input('which way?')\n",
    "typo.py": "x = 1\ndef policy(cells)\n    return 2\n",
    "nameless.py": "def my_policy(cells):\n    return 2\n",
    "=cmd.py": "raise ValueError('=HYPERLINK(1)\\nmore')\n",
}


@pytest.fixture(autouse=True)
def files(rodeo):
    for name, text in FILES.items():
        Path(name).write_text(text)


def test_each_form(rodeo):
    np.save("table.npy", solve(Game("small")).policy)
    Path("windows.py").write_bytes(FILES["east.py"].replace("\n", "\r\n").encode("utf-8-sig"))
    for name in ("best.py:table", "builder:make", "table.npy"):
        assert rodeo("evaluate", name, *SMALL, "--json").json["gap"] < 1e-8
    assert rodeo("evaluate", "windows.py", *SMALL, "--json").json["gap"] == pytest.approx(EAST_GAP)


@pytest.mark.parametrize("command", ["evaluate", "watch --agent", "compare --agents", "train"])
def test_a_notebook_is_no_agent(rodeo, command):
    Path("work.ipynb").write_text("{}")
    assert rodeo(*command.split(), "work.ipynb").is_refusal("save_policy", "rodeo_agents.compare")


@pytest.fixture
def saved_gap(rodeo, capsys):
    """Save a policy for a game that is not the default, under a script's name."""
    game = Game("classic-5", sight=1)
    report = save_policy(game, epsilon_greedy(game, 0.1), "saved.py")
    capsys.readouterr()
    return report.gap


def test_a_policy_file_brings_its_game_and_its_gap(rodeo, saved_gap):
    found = rodeo("evaluate", "saved.py", "--worst", 2, "--plot", "lost.png", "--json").json
    assert (found["gap"], len(found["worst"]), Path("lost.png").exists()) == (saved_gap, 2, True)
    assert rodeo("evaluate", "saved.py", "--csv", "gaps.csv", "--json").json["gap"] == saved_gap
    assert "saved.py: penned" in rodeo("watch", "--agent", "saved.py", *RECORD).out.lower()


@pytest.mark.parametrize("command", ["evaluate", "watch --agent"])
@pytest.mark.parametrize("options", ["--corral small", "--sight 2"])
def test_a_policy_file_is_refused_on_another_game(rodeo, saved_gap, command, options):
    assert rodeo(*command.split(), "saved.py", *options.split()).is_refusal("another game")


@pytest.mark.usefixtures("inline", "no_pictures")
def test_a_policy_file_is_a_fixed_agent_in_a_study(rodeo, saved_gap):
    found = rodeo("compare", "--agents", "saved.py", "--corral", "classic-5", "--sight", 1, "--json").json
    assert found["runs"][0]["gap"] == pytest.approx(saved_gap)


def test_what_samples_is_simulated_and_shown_with_its_interval(rodeo):
    found = rodeo("evaluate", "sampling.py", *SMALL, "--json").json
    assert (
        found["gap_low"]
        < evaluate(gym.make("RodeoSmall-v0"), epsilon_greedy(Game("small"), 0.1)).gap
        < found["gap_high"]
    )
    assert "95% interval" in rodeo("evaluate", "sampling.py", *SMALL).out


def test_one_files_errors(rodeo):
    assert rodeo("evaluate", "nameless.py").is_refusal("'policy'", ":my_policy")
    assert rodeo("evaluate", "absent.py").is_refusal("no such file")
    assert rodeo("evaluate", "absent:policy").is_refusal("no module")
    np.save("objects.npy", np.array([print]))
    assert rodeo("evaluate", "objects.npy").is_refusal("no array of numbers")
    for name, words in (("raises.py", "line 3: ZeroDivisionError"), ("exits.py", "line 2: SystemExit")):
        done = rodeo("evaluate", name, *SMALL)
        assert (done.status, "Traceback" in done.err, words in done.err.splitlines()[-1]) == (1, True, True)


@pytest.mark.slow
def test_each_of_several_agents_gets_a_score_or_an_error():
    Path("noisy.py").write_text(
        "import atexit, os\nos.system('echo shell')\natexit.register(print, 'bye')\npolicy = lambda cells: 2\n"
    )
    command = [
        *RODEO,
        "evaluate",
        *FILES,
        "noisy.py",
        "heuristic",
        *SMALL,
        "--csv",
        "grades.csv",
        "--timeout",
        "2",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    rows = {row["agent"]: row for row in csv.DictReader(Path("grades.csv").read_text("utf-8-sig").splitlines())}
    assert (done.returncode, [row["agent"] for row in json.loads(done.stdout)]) == (
        1,
        [*FILES, "noisy.py", "heuristic"],
    )
    assert float(rows["east.py"]["gap"]) == float(rows["noisy.py"]["gap"]) == pytest.approx(EAST_GAP)
    assert (rows["east.py"]["error"], "in place of" in rows["east.py"]["worst_mistake"]) == ("", True)
    assert float(rows["sampling.py"]["gap_low"]) < float(rows["sampling.py"]["gap"])
    errors = {
        "raises.py": "line 3: ZeroDivisionError",
        "exits.py": "line 2: SystemExit",
        "dies.py": "exit status 7",
        "hangs.py": "timed out",
        "asks.py": "line 1: EOFError",
        "typo.py": "line 2: SyntaxError",
        "builder.py": "defines nothing called 'policy'",
        "'=cmd.py": "ValueError: =HYPERLINK(1)\\nmore",
    }
    assert {
        name: words in rows[name]["error"] and not rows[name]["gap"] for name, words in errors.items()
    } == dict.fromkeys(errors, True)
    alone = subprocess.run([*RODEO, "evaluate", "noisy.py", *SMALL, "--json"], capture_output=True, text=True)
    assert json.loads(alone.stdout)["gap"] == pytest.approx(EAST_GAP)


def test_watching_beside_ours_on_the_same_luck(rodeo):
    Path("counting.py").write_text(
        BEST + "class policy:\n    def reset(self):\n        self.done = 0\n"
        "    def predict(self, state):\n        self.done += 1\n"
        "        return int(table[state]) if self.done < 99 else 0\nreset = True\n"
    )
    done = rodeo("watch", "--agent", "counting.py", "value-iteration", *SMALL, *RECORD, "--episodes", 8)
    endings = [line.split(": ")[1] for line in done.out.splitlines()[:-1]]
    assert (done.status, endings[::2]) == (0, endings[1::2])
    assert Image.open("a.gif").n_frames > 8
