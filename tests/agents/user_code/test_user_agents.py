"""Users' own files in every command."""

import csv
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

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


NOISY = "import atexit, os\nos.system('echo shell')\natexit.register(print, 'bye')\npolicy = lambda cells: 2\n"


def write_files(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)


@pytest.fixture(autouse=True)
def files(rodeo):
    write_files(Path())


def test_an_agent_may_be_a_builder_in_a_module(rodeo):
    assert rodeo("evaluate", "builder:make", *SMALL, "--json").json["gap"] < 1e-8


@pytest.mark.usefixtures("same_process")
@pytest.mark.parametrize("name", ["best.py:table", "table.npy"])
def test_an_agent_may_be_a_table(rodeo, name):
    np.save("table.npy", solve(Game("small")).policy)
    assert rodeo("evaluate", name, *SMALL, "--json").json["gap"] < 1e-8


@pytest.mark.usefixtures("same_process")
def test_a_file_may_have_windows_line_ends_and_byte_order_mark(rodeo):
    Path("windows.py").write_bytes(FILES["east.py"].replace("\n", "\r\n").encode("utf-8-sig"))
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
    metrics = rodeo("evaluate", "saved.py", "--worst", 2, "--plot", "lost.png", "--json").json
    assert metrics["gap"] == saved_gap
    assert len(metrics["worst"]) == 2
    assert Path("lost.png").exists()


def test_a_policy_file_brings_its_game_to_a_row(rodeo, saved_gap):
    assert rodeo("evaluate", "saved.py", "--csv", "gaps.csv", "--json").json["gap"] == saved_gap


def test_a_policy_file_can_be_watched(rodeo, saved_gap):
    assert "saved.py: penned" in rodeo("watch", "--agent", "saved.py", *RECORD).out.lower()


@pytest.mark.parametrize("command", ["evaluate", "watch --agent"])
@pytest.mark.parametrize("options", ["--corral small", "--sight 2"])
def test_a_policy_file_is_refused_on_another_game(rodeo, saved_gap, command, options):
    assert rodeo(*command.split(), "saved.py", *options.split()).is_refusal("another game")


@pytest.mark.usefixtures("inline", "no_pictures")
def test_a_policy_file_is_a_fixed_agent_in_a_study(rodeo, saved_gap):
    study = rodeo("compare", "--agents", "saved.py", "--corral", "classic-5", "--sight", 1, "--json").json
    assert study["runs"][0]["gap"] == pytest.approx(saved_gap)


@pytest.mark.usefixtures("same_process")
def test_what_samples_is_simulated_and_shown_with_its_interval(rodeo):
    exact_gap = evaluate(gym.make("RodeoSmall-v0"), epsilon_greedy(Game("small"), 0.1)).gap
    metrics = rodeo("evaluate", "sampling.py", *SMALL, "--json").json
    assert metrics["gap_low"] < exact_gap < metrics["gap_high"]
    assert "95% interval" in rodeo("evaluate", "sampling.py", *SMALL).out


@pytest.mark.usefixtures("same_process")
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nameless.py", ["'policy'", ":my_policy"]),
        ("absent.py", ["no such file"]),
        ("absent:policy", ["no module"]),
        ("objects.npy", ["not an array of numbers"]),
    ],
)
def test_a_name_with_no_policy_behind_it_is_refused(rodeo, name, words):
    np.save("objects.npy", np.array([print]))
    assert rodeo("evaluate", name).is_refusal(*words)


@pytest.mark.parametrize(
    ("name", "words"), [("raises.py", "line 3: ZeroDivisionError"), ("exits.py", "line 2: SystemExit")]
)
def test_an_error_in_one_file_shows_its_traceback_and_line(rodeo, name, words):
    done = rodeo("evaluate", name, *SMALL)
    assert done.status == 1
    assert "Traceback" in done.err
    assert words in done.err.splitlines()[-1]


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    """Score all the files in one command. Return its finished process, and the rows of its CSV file by agent."""
    folder = tmp_path_factory.mktemp("several")
    write_files(folder)
    (folder / "noisy.py").write_text(NOISY)
    options = [*SMALL, "--csv", "grades.csv", "--timeout", "2", "--json"]
    command = [*RODEO, "evaluate", *FILES, "noisy.py", "heuristic", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=folder)
    lines = (folder / "grades.csv").read_text("utf-8-sig").splitlines()
    return SimpleNamespace(done=done, rows={row["agent"]: row for row in csv.DictReader(lines)})


@pytest.mark.slow
def test_several_agents_get_a_row_each_in_order_though_some_fail(several):
    assert several.done.returncode == 1
    assert [row["agent"] for row in json.loads(several.done.stdout)] == [*FILES, "noisy.py", "heuristic"]


@pytest.mark.slow
def test_a_row_has_the_gap_and_the_worst_mistake(several):
    east = several.rows["east.py"]
    assert float(east["gap"]) == float(several.rows["noisy.py"]["gap"]) == pytest.approx(EAST_GAP)
    assert east["error"] == ""
    assert "in place of" in east["worst_mistake"]


@pytest.mark.slow
def test_a_sampled_row_has_its_interval(several):
    row = several.rows["sampling.py"]
    assert float(row["gap_low"]) < float(row["gap"])


@pytest.mark.slow
def test_each_failed_row_has_its_error_and_no_gap(several):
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
    for name, words in errors.items():
        assert words in several.rows[name]["error"], name
        assert not several.rows[name]["gap"], name


@pytest.mark.slow
def test_what_one_file_prints_stays_out_of_the_json():
    Path("noisy.py").write_text(NOISY)
    done = subprocess.run([*RODEO, "evaluate", "noisy.py", *SMALL, "--json"], capture_output=True, text=True)
    assert json.loads(done.stdout)["gap"] == pytest.approx(EAST_GAP)


def test_watching_beside_ours_on_the_same_luck(rodeo):
    Path("counting.py").write_text(
        BEST + "class policy:\n    def reset(self):\n        self.done = 0\n"
        "    def predict(self, state):\n        self.done += 1\n"
        "        return int(table[state]) if self.done < 99 else 0\nreset = True\n"
    )
    done = rodeo("watch", "--agent", "counting.py", "value-iteration", *SMALL, *RECORD, "--episodes", 8)
    endings = [line.split(": ")[1] for line in done.out.splitlines()[:-1]]
    assert done.status == 0
    assert endings[::2] == endings[1::2]
    assert Image.open("a.gif").n_frames > 8
