import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import trim_mean

import rodeo_agents
from rodeo_agents.studies import games_of
from rodeo_env import Game, evaluate, solve

from helpers import RODEO, ROOT, needs_train, run_python, wait_for

pytestmark = pytest.mark.slow

TINY = ["B...", ".#X.", "...C"]
SARSA = ROOT / "examples" / "own_sarsa.py"
TWO_SEEDS = ["compare", "--corral", "tiny.txt", "--agents", "q-learning", "--seeds", 2, "--steps", 2000]
TWO_SEEDS += ["--out", "out", "--json"]
GREEDY = """
class policy:
    def __init__(self, make_env):
        self.envs = make_env(num_envs=4)
    def learn(self, steps):
        print("learning")
        while True:
            self.envs.step(self.envs.action_space.sample())
    def predict(self, cells):
        return 2
"""


@pytest.fixture(scope="module")
def two_learners(tmp_path_factory, rodeo_in):
    """Compare SARSA with a learner that never stops, and return the folder and the two runs."""
    folder = tmp_path_factory.mktemp("learners")
    (folder / "tiny.txt").write_text("\n".join(TINY))
    (folder / "greedy.py").write_text(GREEDY)
    command = ["compare", "--corral", "tiny.txt", "--agents", SARSA, "greedy.py", "--steps", 30_000]
    sarsa, greedy = rodeo_in(folder, *command, "--out", "out", "--json").json["runs"]
    return SimpleNamespace(folder=folder, sarsa=sarsa, greedy=greedy)


def test_sarsa_gets_a_learning_curve(two_learners):
    run = two_learners.sarsa
    assert run["steps"] == 30_000
    assert run["gap"] < 0.1 < run["curve"][0]["gap"]
    assert len(run["curve"]) > 15
    assert run["steps_to_10_percent"] == next(point["steps"] for point in run["curve"] if point["gap"] <= 0.1)


def test_sarsas_saved_table_has_its_gap(rodeo, tiny, two_learners):
    table = two_learners.folder / "out/agents/tiny/own-sarsa-py-seed0/policy.npy"
    assert rodeo("evaluate", table, *tiny, "--json").json["gap"] == two_learners.sarsa["gap"]


def test_a_learner_that_never_stops_is_stopped_and_its_steps_are_counted(two_learners):
    assert 30_000 < two_learners.greedy["steps"] < 55_000


def test_a_learner_that_raises_then_is_mended_then_is_edited(rodeo, tiny, no_pictures):
    good = SARSA.read_text()
    Path("mine.py").write_text(good.replace("done = True", "done = 1 / 0"))
    command = ["compare", *tiny, "--agents", "mine.py", "random", "--steps", 2000, "--out", "out", "--jobs", 1]
    done = rodeo(*command)
    assert done.status == 1
    assert "done = 1 / 0" in done.err
    assert "ZeroDivisionError" in done.err.splitlines()[-1]
    kept = Path("out/agents/tiny/random/score.json").stat().st_mtime_ns
    Path("mine.py").write_text(good)
    assert [run["agent"] for run in rodeo(*command, "--resume", "--json").json["runs"]] == ["mine.py", "random"]
    assert Path("out/agents/tiny/random/score.json").stat().st_mtime_ns == kept
    Path("mine.py").write_text(good.replace("0.05", "0.2"))
    assert rodeo(*command, "--resume").is_refusal("mine.py", "edited")


@needs_train
def test_stable_baselines3_under_its_own_wrappers(rodeo, tiny, inline, unrendered_pictures):
    Path("stacked.py").write_text("""
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from rodeo_env.sb3 import RodeoVecEnv
def policy(make_env, seed):
    envs = RodeoVecEnv(make_env(num_envs=50, observation="features", random_start=True))
    return A2C("MlpPolicy", VecNormalize(VecFrameStack(envs, 2)), seed=seed)
""")
    agents = [f"{ROOT}/examples/own_sb3.py:a2c", "stacked.py"]
    results = rodeo("compare", *tiny, "--agents", *agents, "--steps", 50, "--out", "out", "--json").json
    plain, stacked = results["summary"]
    assert plain["steps"] == 50
    assert plain["sampled"] is False
    assert stacked["steps"] == 250  # A2C finishes its rollout, of 5 steps in 50 envs
    assert stacked["sampled"] is True
    [reason] = [note for note in results["notes"] if "the score was sampled, since" in note]
    assert "stacked" in reason
    assert stacked["best_return"] == pytest.approx(plain["best_return"])
    assert Path("out/agents/tiny/stacked-py-seed0/model.zip").exists()
    assert Path("out/tiny-critic.png").exists()


def test_train_takes_a_file(rodeo, tiny, inline, no_pictures):
    [run] = rodeo("train", SARSA, *tiny, "--temper", 0.5, "--steps", 1000, "--out", "out", "--json").json["runs"]
    assert run["steps"] == 1000
    assert rodeo("evaluate", "out", "--json").json["gap"] == pytest.approx(run["gap"])
    assert rodeo("evaluate", "out", "--corral", "small").is_refusal("another game")


def test_compare_from_python_over_several_games(tmp_path, capfd, unrendered_pictures):
    def optimal(env):
        return solve(env)

    agents = {"east": lambda cells: 2, "optimal": optimal, "q": "q-learning"}
    results = rodeo_agents.compare(agents, [TINY, Game(TINY, temper=0.5)], seeds=2, steps=200_000, out=tmp_path / "out")
    frame = pytest.importorskip("pandas").DataFrame(results)
    assert sorted(frame.corral.unique()) == ["custom", "custom (temper 0.5)"]
    assert frame[frame.agent == "optimal"].gap.max() < 1e-8
    across = {row["agent"]: row for row in results.across_games}
    assert across["q"]["iqm_gap"] == pytest.approx(trim_mean(frame[frame.agent == "q"].gap, 0.25))
    assert across["optimal"]["beats"]["east"] == 1
    assert capfd.readouterr().out == ""
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("interquartile mean") < page.index("Performance profiles") < page.index('<h2 id="custom"')


def test_the_core_suite(rodeo):
    names = ["two-pens", "small", "classic", "rooms", "maze", "decoy", "spiral", "classic-25"]
    assert games_of(None, {}, "core") == [*map(Game, names), Game(lethal=True), Game(temper=0.8)]
    assert rodeo("compare", "--suite", "core", "--lethal").is_refusal("--suite")


def test_a_damaged_score_is_made_again(rodeo, tiny, inline, no_pictures):
    first = rodeo(*TWO_SEEDS).json["runs"]
    cut_short = Path("out/agents/tiny/q-learning-seed0/score.json")
    cut_short.write_text(cut_short.read_text()[:40])
    incomplete = Path("out/agents/tiny/q-learning-seed1/score.json")
    score = json.loads(incomplete.read_text())
    del score["curve"]
    incomplete.write_text(json.dumps(score))
    assert rodeo(*TWO_SEEDS, "--resume").json["runs"] == first


def test_another_seeds_files_are_refused(rodeo, tiny, inline, no_pictures):
    assert rodeo(*TWO_SEEDS).status == 0
    shutil.copytree("out/agents/tiny/q-learning-seed0", "out/agents/tiny/q-learning-seed1", dirs_exist_ok=True)
    assert rodeo(*TWO_SEEDS, "--resume").is_refusal("another run")


def test_a_file_travels_to_dask_and_a_dead_scheduler_ends_the_command(rodeo, tiny, tmp_path):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    # Its file is gone by the time that a worker needs it, and its second seed never ends.
    waits = "    def learn(self, steps):\n        while self.seed:\n            __import__('time').sleep(1)\n"
    text = (
        SARSA.read_text()
        .replace("    def learn(self, steps):\n", waits)
        .replace("        self.q =", "        self.seed = seed\n        self.q =")
    )
    Path("mine.py").write_text(text + "\n__import__('pathlib').Path(__file__).unlink(missing_ok=True)\n")
    with ExitStack() as stack:

        def start(*arguments, **streams):
            process = stack.enter_context(
                subprocess.Popen(arguments, text=True, **{"stderr": subprocess.DEVNULL} | streams)
            )
            stack.callback(process.kill)
            return process

        dask = [sys.executable, "-m", "dask"]
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        scheduler = start(*dask, "scheduler", *local, "--port", "0", "--scheduler-file", "address.json")
        file = Path("address.json")
        address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        start(*dask, "worker", address, *local, "--no-nanny", "--nthreads", "1")
        command = ["compare", *tiny, "--agents", "mine.py", "--seeds", "3", "--steps", "500"]
        command += ["--out", "out", "--jobs", "1"]
        running = start(*RODEO, *command, "--scheduler", address, stderr=subprocess.PIPE)
        wait_for(Path("out/agents/tiny/mine-py-seed0/score.json").exists)
        scheduler.kill()
        last = running.communicate(timeout=90)[1].splitlines()[-1]
    assert running.returncode == 1
    assert address in last
    assert last.endswith("--resume")


def test_a_study_and_a_scripts_score_can_say_batched(tmp_path, no_pictures):
    def by_batch_size(cells):
        return np.full(len(cells), 2) if cells.ndim == 2 else 6

    def train(steps, score):
        assert score(by_batch_size, batched=True).gap != score(by_batch_size).gap
        return by_batch_size

    def gap_of(action):
        return evaluate(Game(TINY), np.full(Game(TINY).n_states, action), limit=200).gap

    [stated] = rodeo_agents.compare([by_batch_size], [TINY], batched=True, observation="cells", out=tmp_path / "a")
    [unstated] = rodeo_agents.compare([train], [TINY], steps=1, out=tmp_path / "b")
    assert [stated["gap"], unstated["gap"]] == [gap_of(2), gap_of(6)]


def test_a_study_leaves_the_callers_output_open(tmp_path):
    code = "import sys, rodeo_agents\n"
    code += f"rodeo_agents.compare([lambda cells, log=sys.stdout: 2], [{TINY}], observation='cells')\nprint('open')"
    assert run_python(code, cwd=tmp_path) == "open"


def test_the_report_has_the_observation_that_a_learner_asked_for(rodeo, tiny, inline, no_pictures):
    Path("mine.py").write_text(
        "def policy(make_env, steps):\n    env = make_env(observation='index')\n    env.step(0)\n    return lambda _: 2"
    )
    results = rodeo("train", "mine.py", *tiny, "--steps", 1, "--out", "run", "--json").json
    assert results["settings"]["agents"]["mine.py"]["observation"] == "index"
    done = rodeo("evaluate", "run", "--diagnose")
    assert done.is_refusal("is a table of actions", "leave out --diagnose", "curves.csv")
