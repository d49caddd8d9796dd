import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from scipy.stats import trim_mean

import rodeo_agents
from rodeo_agents.studies import games_of
from rodeo_env import Game, solve

from helpers import RODEO, ROOT, needs_train, wait_for

pytestmark = pytest.mark.slow

TINY = ["B...", ".#X.", "...C"]
SARSA = ROOT / "examples" / "own_sarsa.py"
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


def test_sarsa_gets_a_curve_a_table_and_an_honest_count(rodeo, tiny):
    Path("greedy.py").write_text(GREEDY)
    results = rodeo("compare", *tiny, "--agents", SARSA, "greedy.py", "--steps", 30_000, "--out", "out", "--json").json
    sarsa, greedy = results["runs"]
    assert (sarsa["steps"], sarsa["gap"] < 0.1 < sarsa["curve"][0]["gap"], len(sarsa["curve"]) > 15) == (
        30_000,
        True,
        True,
    )
    assert sarsa["steps_to_10_percent"] == next(point["steps"] for point in sarsa["curve"] if point["gap"] <= 0.1)
    assert 30_000 < greedy["steps"] < 55_000  # it never stops by itself
    table = "out/agents/tiny/own-sarsa-py-seed0/policy.npy"
    assert rodeo("evaluate", table, *tiny, "--json").json["gap"] == sarsa["gap"]


def test_a_learner_that_raises_then_is_mended_then_is_edited(rodeo, tiny):
    good = SARSA.read_text()
    Path("mine.py").write_text(good.replace("ended = True", "ended = 1 / 0"))
    command = ["compare", *tiny, "--agents", "mine.py", "random", "--steps", 2000, "--out", "out", "--jobs", 1]
    done = rodeo(*command)
    assert (done.status, "ended = 1 / 0" in done.err, "ZeroDivisionError" in done.err.splitlines()[-1]) == (
        1,
        True,
        True,
    )
    kept = Path("out/agents/tiny/random/score.json").stat().st_mtime_ns
    Path("mine.py").write_text(good)
    assert [run["agent"] for run in rodeo(*command, "--resume", "--json").json["runs"]] == ["mine.py", "random"]
    assert Path("out/agents/tiny/random/score.json").stat().st_mtime_ns == kept
    Path("mine.py").write_text(good.replace("0.05", "0.2"))
    assert rodeo(*command, "--resume").is_refusal("mine.py", "edited")


@needs_train
def test_stable_baselines3_under_its_own_wrappers(rodeo, tiny):
    Path("stacked.py").write_text("""
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from rodeo_env.sb3 import RodeoVecEnv
def policy(make_env, seed):
    envs = RodeoVecEnv(make_env(num_envs=50, observation="features", random_start=True))
    return A2C("MlpPolicy", VecNormalize(VecFrameStack(envs, 2)), seed=seed)
""")
    agents = [f"{ROOT}/examples/own_sb3.py:a2c", "stacked.py"]
    plain, stacked = rodeo("compare", *tiny, "--agents", *agents, "--steps", 50, "--out", "out", "--json").json[
        "summary"
    ]
    assert (plain["steps"], plain["sampled"]) == (50, False)
    assert (stacked["steps"], stacked["sampled"]) == (250, True)  # A2C finishes its rollout, of 5 steps in 50 envs
    assert stacked["best_return"] == pytest.approx(plain["best_return"])
    assert Path("out/agents/tiny/stacked-py-seed0/model.zip").exists()
    assert Path("out/tiny-critic.png").exists()


def test_train_takes_a_file(rodeo, tiny):
    [run] = rodeo("train", SARSA, *tiny, "--temper", 0.5, "--steps", 1000, "--out", "out", "--json").json["runs"]
    assert run["steps"] == 1000
    assert rodeo("evaluate", "out", "--json").json["gap"] == pytest.approx(run["gap"])
    assert rodeo("evaluate", "out", "--corral", "small").is_refusal("another game")


def test_compare_from_python_over_several_games(tmp_path, capfd):
    def optimal(env):
        return solve(env)

    agents = {"east": lambda cells: 2, "optimal": optimal, "q": "q-learning"}
    results = rodeo_agents.compare(agents, [TINY, Game(TINY, temper=0.5)], seeds=2, steps=200_000, out=tmp_path / "out")
    frame = pytest.importorskip("pandas").DataFrame(results)
    assert sorted(frame.corral.unique()) == ["custom", "custom (temper 0.5)"]
    assert frame[frame.agent == "optimal"].gap.max() < 1e-8
    across = {row["agent"]: row for row in results.across_games}
    assert across["q"]["iqm_gap"] == pytest.approx(trim_mean(frame[frame.agent == "q"].gap, 0.25))
    assert (across["optimal"]["beats"]["east"], capfd.readouterr().out) == (1, "")
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("interquartile mean") < page.index("Performance profiles") < page.index('<h2 id="custom"')


def test_the_core_suite(rodeo):
    names = ["two-pens", "small", "classic", "rooms", "maze", "decoy", "spiral", "classic-25"]
    assert games_of(None, {}, "core") == [*map(Game, names), Game(lethal=True), Game(temper=0.8)]
    assert rodeo("compare", "--suite", "core", "--lethal").is_refusal("--suite")


def test_a_damaged_score_is_made_again_and_another_seeds_files_are_refused(rodeo, tiny):
    command = ["compare", *tiny, "--agents", "q-learning", "--seeds", 2, "--steps", 2000, "--out", "out", "--json"]
    first = rodeo(*command).json["runs"]
    scores = [Path(f"out/agents/tiny/q-learning-seed{seed}/score.json") for seed in (0, 1)]
    scores[0].write_text(scores[0].read_text()[:40])
    scores[1].write_text(
        json.dumps({key: value for key, value in json.loads(scores[1].read_text()).items() if key != "curve"})
    )
    assert rodeo(*command, "--resume").json["runs"] == first
    shutil.copytree(scores[0].parent, scores[1].parent, dirs_exist_ok=True)
    assert rodeo(*command, "--resume").is_refusal("another run")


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

        dask, local = (
            (sys.executable, "-m", "dask"),
            ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        )
        scheduler = start(*dask, "scheduler", *local, "--port", "0", "--scheduler-file", "address.json")
        address = json.loads(wait_for(lambda: Path("address.json").exists() and Path("address.json").read_text()))[
            "address"
        ]
        start(*dask, "worker", address, *local, "--no-nanny", "--nthreads", "1")
        command = [
            "compare",
            *tiny,
            "--agents",
            "mine.py",
            "--seeds",
            "3",
            "--steps",
            "500",
            "--out",
            "out",
            "--jobs",
            "1",
        ]
        running = start(*RODEO, *command, "--scheduler", address, stderr=subprocess.PIPE)
        wait_for(Path("out/agents/tiny/mine-py-seed0/score.json").exists)
        scheduler.kill()
        last = running.communicate(timeout=90)[1].splitlines()[-1]
    assert (running.returncode, address in last, last.endswith("--resume")) == (1, True, True)
