import csv
import json
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from rodeo_agents import QLearningAgent, load
from rodeo_agents.common import registry
from rodeo_agents.studies.running import worker
from rodeo_env import Corral, evaluate, time_limit

from helpers import RODEO, ROOT, needs_posix, needs_train, wait_for, without_times

pytestmark = pytest.mark.slow

SMALL = ["--corral", "small"]
TINY_PPO = ["--ppo.steps", "512", "--ppo.envs", "8", "--ppo.width", "16"]


def steps_saved(folder):
    header = Path(folder, "agent.json")
    return json.loads(header.read_text())["steps"] if header.exists() else 0


def test_compare_writes_everything(rodeo):
    command = "compare --corral small two-pens --agents q-learning value-iteration random --seeds 3 --steps 1000000"
    done = rodeo(*command.split(), "--out", "out")
    assert done.status == 0, done.err
    assert "T* = 15.1703" in done.out
    assert "q-learning-seed2" in done.err
    results = json.loads(Path("out/results.json").read_text())
    runs = [run for run in results["runs"] if (run["corral"], run["agent"]) == ("small", "q-learning")]
    assert [run["seed"] for run in runs] == [0, 1, 2]
    for run in runs:
        folder = f"out/agents/small/q-learning-seed{run['seed']}"
        assert evaluate(gym.make("RodeoSmall-v0"), load(folder)).gap == pytest.approx(run["gap"])
        assert rodeo("evaluate", folder, "--json").json["gap"] == pytest.approx(run["curve"][-1]["gap"])

    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert len(rows) == len(results["summary"]) == 6
    assert float(rows[0]["gap"]) == np.median([run["gap"] for run in runs])
    assert float(rows[0]["gap_low"]) <= float(rows[0]["gap"]) <= float(rows[0]["gap_high"])
    assert "| Random |" in Path("out/results.md").read_text()
    page, pictures = Path("out/report.html").read_text(), {path.stem for path in Path("out").glob("*.png")}
    assert pictures >= {"small-learning-steps", "small-learning-seconds", "two-pens-rounds", "small-lost-random"}
    assert page.count('src="data:image/png') == page.count("src=") == len(pictures)
    assert all(words in page for words in ("rodeo compare --corral small two-pens", "Seeds: 0, 1, 2", np.__version__))


def test_train_gives_the_agent_that_python_does(rodeo, inline):
    assert (
        rodeo("train", "q-learning", *SMALL, "--steps", "5e4", "--seed", 4, "--epsilon", 0.5, "--out", "out").status
        == 0
    )
    agent = QLearningAgent(gym.make("RodeoSmall-v0"), seed=4, epsilon=0.5, steps=50_000).learn()
    assert np.array_equal(load("out").table, agent.table)
    assert rodeo("evaluate", "out", "--lethal").is_refusal("another game", "lethal")
    assert rodeo("watch", "--agent", "out", "--corral", "classic", "--record", "a.gif").is_refusal("another game")


def test_a_folder_is_kept_and_other_settings_are_named(rodeo, inline):
    command = ["train", "q-learning", "--steps", 100, "--out", "out"]
    assert rodeo(*command, *SMALL).status == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert rodeo(*command, *SMALL).is_refusal("not empty", "--resume")
    assert rodeo(*command, *SMALL, "--resume", "--epsilon", 0.3).is_refusal("epsilon was 0.2, now 0.3")
    assert rodeo(*command, *SMALL, "--resume", "--lethal").is_refusal("lethal was False, now True")
    assert rodeo(*command, *SMALL, "--resume", "--seed", 1).is_refusal("seeds")
    assert rodeo(*command, "--resume").is_refusal("small", "classic")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    next(Path("out").glob("*.npz")).unlink()
    done = rodeo(*command, *SMALL, "--resume")
    assert (done.status, "damaged" in done.err) == (1, True)
    results = json.loads(Path("out/results.json").read_text())
    assert results["runs"] == []
    [failure] = results["failures"]
    assert "damaged" in failure["error"]


def test_a_failed_run_loses_no_other_and_resuming_repeats_none(rodeo, inline, monkeypatch):
    command = ["compare", *SMALL, "--agents", "q-learning", "--seeds", 3, "--steps", 1000, "--out", "out"]
    real, asked, broken = worker.train_segment, [], {1}

    def leg(run, checkpoint):
        asked.append(run.seed)
        if run.seed in broken and checkpoint:
            raise RuntimeError("the barn burned down")
        return real(run, checkpoint)

    monkeypatch.setattr(worker, "train_segment", leg)
    done = rodeo(*command)
    assert done.status == 1
    assert "in leg\n    raise RuntimeError" in done.err
    assert "q-learning-seed1: RuntimeError: the barn burned down" in done.err.splitlines()[-1]
    assert [run["seed"] for run in json.loads(Path("out/results.json").read_text())["runs"]] == [0, 2]
    asked.clear(), broken.clear()
    assert [run["seed"] for run in rodeo(*command, "--resume", "--json").json["runs"]] == [0, 1, 2]
    assert set(asked) == {1}


def test_without_the_train_extra_the_others_run(rodeo, inline, monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
    done = rodeo("compare", *SMALL, "--steps", 100, "--json")
    assert [row["agent"] for row in done.json["summary"]] == ["value-iteration", "q-learning", "heuristic", "random"]
    assert [line for line in done.err.splitlines() if "PPO" in line] == [f"To add PPO, {registry.TRAIN_EXTRA}."]
    assert rodeo("train", "ppo").is_refusal("[train]")


def test_a_corrals_name_stays_text(rodeo, inline):
    name = r"=1+1 <img src=x> |$\bad{$"
    Path(f"{name}.txt").write_text(str(Corral.load("small")))
    assert (
        rodeo("compare", "--corral", f"{name}.txt", "--agents", "q-learning", "--steps", 100, "--out", "out").status
        == 0
    )
    assert "<img src=x>" not in Path("out/report.html").read_text()
    assert Path("out/results.csv").read_text().splitlines()[1].startswith("'=1+1")
    assert r"\<img src=x\> \|" in Path("out/results.md").read_text()


@needs_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_resuming_after_a_signal_gives_the_unbroken_table(rodeo, name):
    number = getattr(signal, name)
    command = ["train", "q-learning", *SMALL, "--steps", "40000000", "--out", "out"]
    with subprocess.Popen([*RODEO, *command], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: steps_saved("out"))
        process.send_signal(signal.SIGSTOP)
        assert rodeo(*command, "--resume").is_refusal("still writing")
        process.send_signal(signal.SIGCONT)
        children = psutil.Process(process.pid).children()
        process.send_signal(number)
        said = process.communicate(timeout=60)[1]
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    if number != signal.SIGKILL:
        assert (process.returncode, "Traceback" in said) == (128 + number, False)
        assert said.splitlines()[-1].endswith("--out out --resume")
    assert 0 < steps_saved("out") < 40_000_000
    assert rodeo(*command, "--resume").status == 0
    assert np.array_equal(load("out").table, QLearningAgent(gym.make("RodeoSmall-v0"), seed=0).learn(40_000_000).table)


@needs_train
def test_a_seed_gives_the_same_result_on_a_cluster_that_loses_a_worker(rodeo, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    command = [
        "compare",
        *SMALL,
        "--agents",
        "q-learning",
        "ppo",
        "--seeds",
        "2",
        "--steps",
        "20000000",
        *TINY_PPO,
        "--json",
    ]
    with ExitStack() as stack:

        def start(arguments, folder, **streams):
            (tmp_path / folder).mkdir(exist_ok=True)
            process = stack.enter_context(
                subprocess.Popen(arguments, cwd=tmp_path / folder, stderr=subprocess.DEVNULL, **streams)
            )
            stack.callback(process.kill)
            return process

        dask, local = (
            [sys.executable, "-m", "dask"],
            ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        )
        start([*dask, "scheduler", *local, "--port", "0", "--scheduler-file", "address.json"], "scheduler")
        file = tmp_path / "scheduler" / "address.json"
        address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        workers = {
            name: start([*dask, "worker", address, *local, "--no-nanny", "--nthreads", "1", "--name", name], name)
            for name in "ab"
        }
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)

        running = start([*RODEO, *command, "--scheduler", address, "--out", "out"], "client", stdout=subprocess.PIPE)
        wait_for(lambda: steps_saved(tmp_path / "client/out/agents/small/q-learning-seed0"))
        busy = wait_for(lambda: [worker for worker, tasks in client.processing().items() if tasks])[0]
        workers[client.scheduler_info()["workers"][busy]["name"]].kill()
        on_cluster = json.loads(running.communicate(timeout=300)[0])
        assert (running.returncode, len(client.nthreads())) == (0, 1)
    assert not list((tmp_path / "a").iterdir()) + list((tmp_path / "b").iterdir())
    assert without_times(on_cluster) == without_times(rodeo(*command, "--jobs", 2, "--out", "here").json)


def test_a_local_worker_that_is_killed_is_replaced(rodeo):
    command = [*RODEO, "train", "q-learning", *SMALL, "--steps", "40000000", "--out", "out"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: steps_saved("out"))
        [worker] = [
            child for child in psutil.Process(process.pid).children() if "LokyProcess" in " ".join(child.cmdline())
        ]
        worker.kill()
        assert process.wait(timeout=120) == 0
    assert steps_saved("out") == 40_000_000


def test_a_run_that_format_1_stopped_resumes_with_its_own_limit_and_budget(rodeo, inline):
    """This folder was written once, and must never be written again."""
    shutil.copytree(ROOT / "tests" / "saved" / "format-1", ".", dirs_exist_ok=True)
    command = json.loads(Path("stopped-run/settings.json").read_text())["command"].split()[1:]
    old_curve = load("stopped-run/agents/lane/q-learning-seed1").curve
    results = rodeo(*command, "--resume", "--json").json
    game = load("stopped-run/agents/lane/q-learning-seed0").game
    assert (time_limit(game), {row["limit"] for row in results["summary"]}) == (208, {200})
    for run in results["runs"][:2]:
        agent = load(f"stopped-run/agents/lane/q-learning-seed{run['seed']}")
        assert (agent.steps, run["gap"]) == (200_000, pytest.approx(evaluate(game, agent, limit=200).gap))
    for point in results["runs"][0]["curve"] + results["runs"][1]["curve"]:
        assert (
            point["gap"] == pytest.approx(point["expected_return"] / -52 - 1)
            if "gap" in point
            else "capped_gap" in point
        )
    assert [point["capped_gap"] for point in results["runs"][1]["curve"][: len(old_curve)]] == [
        p["gap"] for p in old_curve
    ]
    unbroken = QLearningAgent(gym.make("Rodeo-v0", **game.keywords), seed=1, patience=10).learn(200_000)
    assert np.array_equal(load("stopped-run/agents/lane/q-learning-seed1").table, unbroken.table)
