"""What Windows, macOS and Colab do differently, swapped in one behaviour at a time."""

import io
import os
import subprocess
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rodeo_agents
from rodeo_agents.common import storage
from rodeo_env import Game, load_policy, replay, save_policy, solve

from helpers import RODEO

GAME = Game("classic-5")


@pytest.fixture
def home(rodeo, tmp_path_factory, monkeypatch):
    """Return a new home folder, and check afterwards that nothing was written in the working one."""
    folder = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    (folder / "tiny.txt").write_text("B...\n.#X.\n...C")
    yield folder
    assert not list(Path().iterdir())


def test_a_tilde_is_the_home_folder_in_python(home, inline, no_pictures):
    solution = solve(gym.make("Rodeo-v0", corral="~/tiny.txt"))
    game = Game(Path("~/tiny.txt"))
    save_policy(game, solution, "~/p.npz")
    rodeo_agents.QLearningAgent(game).learn(10).save("~/q")
    solution.plot("~/values.png")
    replay(game, solution).save("~/episode.gif")
    rodeo_agents.compare(["random"], "~/tiny.txt", out="~/study")
    assert load_policy("~/p.npz").game == rodeo_agents.load("~/q").game == game
    assert {path.name for path in home.iterdir()} >= {"p.npz", "q", "values.png", "episode.gif", "study"}


@pytest.mark.slow
def test_a_tilde_is_the_home_folder_in_commands(home, rodeo, inline, no_pictures):
    (home / "east.py").write_text("observation = 'cells'\npolicy = lambda cells: 2")
    assert rodeo("train", "q-learning", "--corral=~/tiny.txt", "--steps", 100, "--out=~/run").status == 0
    assert rodeo("report", "~/run", "--out", "~/again").status == 0
    assert rodeo("evaluate", "~/run", "~/*.py", "--corral", "~/tiny.txt", "--csv", "~/scores.csv").status == 0
    assert rodeo("compare", "--agents", "~/east.py:policy", "--corral", "~/tiny.txt", "--out", "~/own").status == 0
    assert {path.name for path in home.iterdir()} >= {"run", "again", "scores.csv", "own"}


@pytest.mark.parametrize(("encoding", "shown"), [("cp1251", "(5 x 5"), ("cp1252", r"\u0107wiczenie.npz")])
def test_save_policy_prints_under_any_code_page(encoding, shown, tmp_path):
    output = io.TextIOWrapper(io.BytesIO(), encoding)
    with redirect_stdout(output):
        save_policy(GAME, solve(GAME), tmp_path / "ćwiczenie.npz")
    output.seek(0)
    assert shown in output.read()


def test_a_folder_that_a_file_browser_has_shown_is_empty(rodeo, inline, no_pictures):
    Path("out/.ipynb_checkpoints").mkdir(parents=True)
    Path("out/.DS_Store").touch()
    Path("out/Thumbs.db").touch()
    assert rodeo("compare", "--agents", "random", "--corral", "classic-5", "--out", "out").status == 0


@pytest.mark.slow
def test_a_notebooks_backend_does_not_stop_a_plot(tmp_path):
    variables = os.environ | {"MPLBACKEND": "not-installed"}
    subprocess.run([*RODEO, "solve", "--corral", "small", "--plot", "a.png"], cwd=tmp_path, env=variables, check=True)
    assert (tmp_path / "a.png").exists()


@pytest.mark.slow
def test_an_emptied_pygame_folder_names_the_cure(tmp_path):
    (tmp_path / "pygame.py").touch()
    done = subprocess.run([*RODEO, "watch"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert "pip install pygame-ce" in line


def test_an_array_that_numpy_2_1_added_is_ignored_and_no_longer_written(tmp_path, monkeypatch):
    savez = np.savez

    def savez_of_2_1(file, **arrays):
        savez(file, **{name.replace("allow_pickle", "stray"): array for name, array in arrays.items()})

    monkeypatch.setattr(np, "savez", savez_of_2_1)
    agent = rodeo_agents.QLearningAgent(GAME).learn(10)
    snapshot = agent.snapshot()
    assert "stray" not in snapshot.arrays()

    packed = io.BytesIO(snapshot.packed)
    with zipfile.ZipFile(packed, "a") as archive, archive.open("allow_pickle.npy", "w") as member:
        np.save(member, False)
    storage.write(tmp_path, storage.Snapshot(snapshot.header, packed.getvalue()))
    assert np.array_equal(rodeo_agents.load(tmp_path).table, agent.table)
