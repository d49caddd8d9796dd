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
def test_each_command_prints_its_help(rodeo, command):
    done = rodeo(*command, "--help")
    assert (done.status, done.err) == (0, "")
    assert done.out.startswith(f"usage: rodeo {' '.join(command)}")


def test_solve_gives_t_star_within_its_bounds_and_the_counts(rodeo):
    solution = rodeo("solve", "--json").json
    assert solution["lower"] <= solution["t_star"] <= solution["upper"]
    assert solution["t_star"] == pytest.approx(CLASSIC_T_STAR)
    assert solution["states"] == 26082
    assert solution["hopeless_states"] == 1


def test_solve_prints_only_the_digits_that_are_proved(rodeo):
    assert f"{CLASSIC_T_STAR} rounds" in rodeo("solve").out
    assert " 24.0 rounds" in rodeo("solve", "--tolerance", "1e-3").out


def test_solve_takes_the_games_rules(rodeo):
    rules = ["--sight", 1, "--can-wait", "--no-cut-corners", "--lethal"]
    solution = rodeo("solve", "--corral", "small", *rules, "--json").json
    assert solution["t_star"] == solve(Game("small", 1, True, False, True)).t_star


def test_solve_takes_a_horizon_and_a_discount(rodeo):
    assert rodeo("solve", "--horizon", 3, "--discount", 0.5, "--json").json["t_star"] == 1.75


def test_a_hopeless_start_has_a_chance_in_place_of_t_star(rodeo):
    solution = rodeo("solve", "--corral", write_corral(RISKY), "--json").json
    assert solution["t_star"] is None
    assert solution["upper"] is None
    assert solution["pen_probability"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("rows", "words"), [(RISKY, "best chance is 0.666667"), (SEALED, "no path")])
def test_a_hopeless_start_is_explained(rodeo, rows, words):
    assert words in rodeo("solve", "--corral", write_corral(rows)).out


@pytest.mark.parametrize("command", ["train q-learning", "compare"])
def test_a_hopeless_start_is_not_trained_on(rodeo, command):
    done = rodeo(*command.split(), "--corral", write_corral(RISKY), "--out", "out")
    assert done.is_refusal("infinite", "0.666667")
    assert not Path("out").exists()


def test_an_agent_is_scored_from_a_hopeless_start(rodeo):
    metrics = rodeo("evaluate", "value-iteration", "--corral", write_corral(RISKY), "--json").json
    assert metrics["pen_probability"] == pytest.approx(2 / 3)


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
        ("train ppo --steps 1.5", "'1.5' is not a valid INT"),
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


def test_generate_prints_and_writes_the_librarys_corral(rodeo):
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
    metrics = rodeo("evaluate", "heuristic", "--corral", "small", "--worst", 1000, "--plot", "lost.png", "--json").json
    lost_rounds = sum(mistake["lost"] for mistake in metrics["worst"])
    assert lost_rounds == pytest.approx(metrics["expected_rounds"] - metrics["t_star"])
    assert Image.open("lost.png").width > 1000


@pytest.fixture(params=[[], ["--lethal", "--can-wait"]], ids=str)
def exported_game(request, rodeo):
    """Export a game into the folder `out`, and return the game."""
    options = request.param
    assert rodeo("export", "--corral", write_corral(RISKY), "--out", "out", *options).status == 0
    return Game(RISKY, lethal=bool(options), can_wait=bool(options))


def test_export_writes_the_games_matrices(exported_game):
    model = PlainModel(exported_game)
    actions = range(exported_game.n_actions)
    matrices = [sparse.load_npz(f"out/transitions-{action}.npz").toarray() for action in actions]
    assert np.array_equal(np.stack(matrices, axis=1), model.moves)
    assert np.allclose(np.load("out/rewards.npy"), -model.costs)


def test_export_writes_the_solution(exported_game):
    with np.load("out/solution.npz") as solution:
        assert np.allclose(solution["values"], PlainModel(exported_game).t_star())
        assert solution["corral"].tolist() == RISKY


def read_choice(text):
    """Return the action of one choice in a DRN file, and the chance of each of its next states."""
    heading, *lines = text.strip().split("\n\t\t")
    chances = {}
    for line in lines:
        next_state, chance = line.split(" : ")
        chances[int(next_state)] = float(chance)
    return int(heading.split()[0]), chances


def test_export_writes_the_game_for_storm(exported_game):
    model = PlainModel(exported_game)
    blocks = Path("out/game.drn").read_text().split("\nstate ")[1:]
    assert len(blocks) == len(model.P)
    for state, block in enumerate(blocks):
        labels, *choices = block.split("\n\taction ")
        assert ("init" in labels) == (state == exported_game.start)
        assert ("penned" in labels) == model.penned[state]
        expected = {}
        for action, outcomes in model.P[state].items():
            expected[action] = {next_state: chance for chance, next_state, _, _ in outcomes}
        listed = set()
        for action, chances in map(read_choice, choices):
            assert chances == expected[action]
            listed.add(frozenset(chances))
        assert listed == {frozenset(chances) for chances in expected.values()}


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
    assert process.returncode == 130
    assert out == ""
    assert err.splitlines()[-1] == f"rodeo {work.split()[0]}: stopped"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
@pytest.mark.parametrize("command", ["watch", "play"])
def test_with_no_display_the_windows_name_record(command):
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and not name.startswith("SDL")}
    done = subprocess.run([*RODEO, command], capture_output=True, text=True, env=bare, timeout=120)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert "no display" in line
    assert "--record" in line
