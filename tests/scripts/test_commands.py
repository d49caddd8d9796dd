import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

from rodeo_env import Corral, Game, solve
from rodeo_scripts.main import COMMANDS

from helpers import CLASSIC_T_STAR, RISKY, RODEO, ROOT, SEALED, needs_posix
from plain_solver import PlainModel


def write_corral(rows, name="mine.txt"):
    Path(name).write_text("\n".join(rows))
    return name


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS), ["train", "ppo"]], ids=" ".join)
def test_help(rodeo, command):
    done = rodeo(*command, "--help")
    assert (done.status, done.err) == (0, "")
    assert done.out.startswith(f"usage: rodeo {' '.join(command)}")


def test_solve(rodeo):
    found = rodeo("solve", "--json").json
    assert found["lower"] <= found["t_star"] <= found["upper"]
    assert (found["t_star"], found["states"], found["hopeless_states"]) == pytest.approx((CLASSIC_T_STAR, 26082, 1))
    assert f"{CLASSIC_T_STAR} rounds" in rodeo("solve").out
    assert " 24.0 rounds" in rodeo("solve", "--tolerance", "1e-3").out  # no digit that is not proved


def test_the_games_options(rodeo):
    found = rodeo(
        "solve", "--corral", "small", "--sight", 1, "--can-wait", "--no-cut-corners", "--lethal", "--json"
    ).json
    assert found["t_star"] == solve(Game("small", 1, True, False, True)).t_star
    assert rodeo("solve", "--horizon", 3, "--discount", 0.5, "--json").json["t_star"] == 1.75


def test_a_hopeless_start_is_explained_and_not_trained_on(rodeo):
    found = rodeo("solve", "--corral", write_corral(RISKY), "--json").json
    assert (found["t_star"], found["upper"], found["pen_probability"]) == (None, None, pytest.approx(2 / 3))
    assert "best chance is 0.666667" in rodeo("solve", "--corral", "mine.txt").out
    assert "no path" in rodeo("solve", "--corral", write_corral(SEALED, "sealed.txt")).out
    for command in (["train", "q-learning"], ["compare"]):
        assert rodeo(*command, "--corral", "mine.txt", "--out", "out").is_refusal("infinite", "0.666667")
    assert not Path("out").exists()
    assert rodeo("evaluate", "value-iteration", "--corral", "mine.txt", "--json").json[
        "pen_probability"
    ] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("dance", "unknown command"),
        ("solve --sight far", "--sight"),
        ("solve --sight -1", "sight"),
        ("solve --sihgt 1", "--sihgt"),
        ("solve --corral nowhere", "built-in"),
        ("solve --corral .", "folder"),
        ("solve --corral classic-1001", "GiB"),
        ("solve --tolerance 1e-16", "floating point"),
        ("solve --plot values.doc", ".png"),
        ("train sarsa --steps 5", "maskable-ppo"),
        ("train ppo --steps 1.5", "'1.5' is no INT"),
        ("compare --agents random --ppo.gamma 0.5", "not among"),
        ("train q-learning --steps 0", "steps"),
        ("train q-learning --epsilon 7", "epsilon"),
        ("train q-learning --resume", "--out"),
        ("train q-learning --corral classic-1001", "GiB"),
        ("compare --agents sarsa", "sarsa"),
        ("compare --seeds 0", "seeds"),
        ("compare --jobs 0", "jobs"),
        ("compare --corral small classic-7", "twice"),
        ("evaluate nowhere", "nowhere"),
        ("evaluate .", "not a saved agent"),
        ("evaluate random --limit 0", "limit"),
        ("watch --agent ppo", "rodeo train"),
        ("watch --record film.mp4", ".gif"),
        ("generate --size 2", "size"),
    ],
)
def test_bad_input_gets_one_line(rodeo, arguments, words):
    assert rodeo(*arguments.split()).is_refusal(words)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "arguments",
    ["solve --plot kept.png", "generate --out kept.png", "export --out .", "answers --plots .", "compare --out ."],
)
def test_no_file_is_overwritten(rodeo, arguments):
    Path("kept.png").write_text("mine")
    assert rodeo(*arguments.split()).status == 2
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("kept.png", "mine")]


def test_generate(rodeo):
    printed = rodeo("generate", "--size", 7, 9, "--seed", 3, "--kind", "maze", "--out", "maze.txt").out
    assert Corral.parse(printed) == Corral.load("maze.txt") == Corral.generate((7, 9), 3, "maze")


@pytest.mark.parametrize("rows", [RISKY, SEALED, ["BXC"], ["B", "X", ".", "C"]], ids=str)
def test_plots_and_answers_on_odd_corrals(rodeo, rows):
    name = write_corral(rows, r"$\frac$.txt")
    assert rodeo("solve", "--corral", name, "--plot", "values.png").status == 0
    assert Image.open("values.png").width > 1000
    assert rodeo("answers", "--corral", name, "--plots", "plots").out.count("?\n") == 7
    assert rodeo("answers", "--corral", name, "--json").json["states"]["all"] == Game(rows).n_states


def test_evaluate_lists_the_worst_positions(rodeo):
    found = rodeo("evaluate", "heuristic", "--corral", "small", "--worst", 1000, "--plot", "lost.png", "--json").json
    assert sum(mistake["lost"] for mistake in found["worst"]) == pytest.approx(
        found["expected_rounds"] - found["t_star"]
    )
    assert Image.open("lost.png").width > 1000


@pytest.mark.parametrize("options", [[], ["--lethal", "--can-wait"]], ids=str)
def test_export_holds_the_game_in_each_form(rodeo, options):
    assert rodeo("export", "--corral", write_corral(RISKY), "--out", "out", *options).status == 0
    game = Game(RISKY, lethal=bool(options), can_wait=bool(options))
    model = PlainModel(game)
    matrices = [sparse.load_npz(f"out/transitions-{action}.npz").toarray() for action in range(game.n_actions)]
    assert np.array_equal(np.stack(matrices, axis=1), model.moves)
    assert np.allclose(np.load("out/rewards.npy"), -model.costs)
    with np.load("out/solution.npz") as solution:
        assert np.allclose(solution["values"], model.t_star())
        assert solution["corral"].tolist() == RISKY

    states = Path("out/game.drn").read_text().split("\nstate ")[1:]
    assert len(states) == len(model.P)
    for number, (head, *choices) in enumerate(state.split("\n\taction ") for state in states):
        assert ("init" in head, "penned" in head) == (number == game.start, model.penned[number])
        listed = set()
        for lines in (choice.strip().split("\n\t\t") for choice in choices):
            row = {int(target): float(chance) for target, chance in (line.split(" : ") for line in lines[1:])}
            assert row == {onward: chance for chance, onward, _, _ in model.P[number][int(lines[0].split()[0])]}
            listed.add(frozenset(row))
        assert listed == {frozenset(onward for _, onward, _, _ in outcomes) for outcomes in model.P[number].values()}


@pytest.mark.slow
def test_a_script_runs_by_its_path(tmp_path):
    done = subprocess.run([sys.executable, ROOT / "scripts" / "solve.py"], capture_output=True, text=True, cwd=tmp_path)
    assert str(CLASSIC_T_STAR) in done.stdout


@pytest.mark.slow
@needs_posix
@pytest.mark.parametrize("work", ["solve --horizon 100000", "evaluate random --limit 100000"])
def test_long_work_shows_progress_and_stops_on_ctrl_c(work):
    command = [*RODEO, *work.split(), "--corral", "classic-37", "--sight", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "sweeps" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out, err.splitlines()[-1]) == (130, "", f"rodeo {work.split()[0]}: stopped")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
@pytest.mark.parametrize("command", ["watch", "play"])
def test_with_no_display_the_windows_name_record(command):
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and not name.startswith("SDL")}
    done = subprocess.run([*RODEO, command], capture_output=True, text=True, env=bare, timeout=120)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "no display" in line, "--record" in line) == (2, True, True)
