import csv
import json
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import psutil
import pytest

from rodeo_agents import QLearningAgent, load
from rodeo_agents.common import registry
from rodeo_agents.studies.running import worker
from rodeo_env import Corral, evaluate

from helpers import RODEO, needs_posix, needs_train, wait_for, without_times

pytestmark = pytest.mark.slow

SMALL = ["--corral", "small"]
TRAIN = ["train", "q-learning", "--steps", 100, "--out", "out"]
TINY_PPO = ["--ppo.steps", "512", "--ppo.envs", "8", "--ppo.width", "16"]


def steps_saved(folder):
    header = Path(folder, "agent.json")
    return json.loads(header.read_text())["steps"] if header.exists() else 0


@pytest.fixture(scope="module")
def compared(tmp_path_factory, rodeo_in):
    """Run a whole comparison, with its workers and its plots."""
    folder = tmp_path_factory.mktemp("compared")
    command = "compare --corral small two-pens --agents q-learning value-iteration random --seeds 3 --steps 1000000"
    done = rodeo_in(folder, *command.split(), "--out", "out", in_full=True)
    assert done.status == 0, done.err
    results = json.loads((folder / "out" / "results.json").read_text())
    q_runs = [run for run in results["runs"] if (run["corral"], run["agent"]) == ("small", "q-learning")]
    return SimpleNamespace(done=done, folder=folder / "out", results=results, q_runs=q_runs)


def test_compare_prints_its_results_and_its_progress_apart(compared):
    assert "T* = 15.1703" in compared.done.out
    assert "q-learning-seed2" in compared.done.err


def test_each_saved_agent_has_the_gap_that_is_reported(rodeo, compared):
    assert [run["seed"] for run in compared.q_runs] == [0, 1, 2]
    for run in compared.q_runs:
        folder = compared.folder / f"agents/small/q-learning-seed{run['seed']}"
        assert evaluate(gym.make("RodeoSmall-v0"), load(folder)).gap == pytest.approx(run["gap"])
        assert rodeo("evaluate", folder, "--json").json["gap"] == pytest.approx(run["curve"][-1]["gap"])


def test_the_tables_have_a_row_for_each_agent_with_its_median_gap(compared):
    rows = list(csv.DictReader((compared.folder / "results.csv").read_text().splitlines()))
    assert len(rows) == len(compared.results["summary"]) == 6
    assert float(rows[0]["gap"]) == np.median([run["gap"] for run in compared.q_runs])
    assert float(rows[0]["gap_low"]) <= float(rows[0]["gap"]) <= float(rows[0]["gap_high"])
    assert "| Random |" in (compared.folder / "results.md").read_text()


def test_the_page_holds_every_picture(compared):
    page = (compared.folder / "report.html").read_text()
    pictures = {path.stem for path in compared.folder.glob("*.png")}
    assert pictures >= {"small-learning-steps", "small-learning-seconds", "two-pens-rounds", "small-lost-random"}
    assert page.count('src="data:image/png') == page.count("src=") == len(pictures)


@pytest.mark.parametrize("words", ["rodeo compare --corral small two-pens", "Seeds: 0, 1, 2", np.__version__])
def test_the_page_says_how_the_study_was_made(compared, words):
    assert words in (compared.folder / "report.html").read_text()


@pytest.fixture(scope="module")
def trained_study(tmp_path_factory, rodeo_in):
    folder = tmp_path_factory.mktemp("trained")
    done = rodeo_in(folder, *TRAIN, *SMALL)
    assert done.status == 0, done.err
    return folder


@pytest.fixture
def trained(rodeo, trained_study, inline, no_pictures):
    """Put in `out` a copy of what `TRAIN` writes on the small corral."""
    shutil.copytree(trained_study, ".", dirs_exist_ok=True)


def test_train_gives_the_agent_that_python_does(rodeo, inline, no_pictures):
    done = rodeo("train", "q-learning", *SMALL, "--steps", "5e4", "--seed", 4, "--epsilon", 0.5, "--out", "out")
    assert done.status == 0
    agent = QLearningAgent(gym.make("RodeoSmall-v0"), seed=4, epsilon=0.5, steps=50_000).learn()
    assert np.array_equal(load("out").table, agent.table)


def test_a_trained_agent_is_refused_on_another_game(rodeo, trained):
    assert rodeo("evaluate", "out", "--lethal").is_refusal("another game", "lethal")
    assert rodeo("watch", "--agent", "out", "--corral", "classic", "--record", "a.gif").is_refusal("another game")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (SMALL, ["not empty", "--resume"]),
        ([*SMALL, "--resume", "--epsilon", 0.3], ["epsilon was 0.2, now 0.3"]),
        ([*SMALL, "--resume", "--lethal"], ["lethal was False, now True"]),
        ([*SMALL, "--resume", "--seed", 1], ["seeds"]),
        (["--resume"], ["small", "classic"]),
    ],
    ids=["no-resume", "setting", "rule", "seed", "corral"],
)
def test_a_folder_is_kept_and_other_settings_are_named(rodeo, trained, options, words):
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert rodeo(*TRAIN, *options).is_refusal(*words)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_damaged_agent_is_a_failed_run(rodeo, inline, trained_study):
    shutil.copytree(trained_study, ".", dirs_exist_ok=True)
    next(Path("out").glob("*.npz")).unlink()
    done = rodeo(*TRAIN, *SMALL, "--resume")
    assert done.status == 1
    assert "damaged" in done.err
    results = json.loads(Path("out/results.json").read_text())
    assert results["runs"] == []
    [failure] = results["failures"]
    assert "damaged" in failure["error"]


def test_a_failed_run_loses_no_other_and_resuming_repeats_none(rodeo, inline, monkeypatch, no_pictures):
    command = ["compare", *SMALL, "--agents", "q-learning", "--seeds", 3, "--steps", 1000, "--out", "out"]
    train_segment = worker.train_segment
    trained_seeds = []
    broken_seeds = {1}

    def failing_segment(run, checkpoint):
        trained_seeds.append(run.seed)
        if run.seed in broken_seeds and checkpoint:
            raise RuntimeError("the barn burned down")
        return train_segment(run, checkpoint)

    monkeypatch.setattr(worker, "train_segment", failing_segment)
    done = rodeo(*command)
    assert done.status == 1
    assert "in failing_segment\n    raise RuntimeError" in done.err
    assert "q-learning-seed1: RuntimeError: the barn burned down" in done.err.splitlines()[-1]
    assert [run["seed"] for run in json.loads(Path("out/results.json").read_text())["runs"]] == [0, 2]
    trained_seeds.clear()
    broken_seeds.clear()
    assert [run["seed"] for run in rodeo(*command, "--resume", "--json").json["runs"]] == [0, 1, 2]
    assert set(trained_seeds) == {1}


def test_without_the_train_extra_the_others_run(rodeo, inline, monkeypatch, no_pictures):
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
    done = rodeo("compare", *SMALL, "--steps", 100, "--json")
    assert [row["agent"] for row in done.json["summary"]] == ["value-iteration", "q-learning", "heuristic", "random"]
    assert [line for line in done.err.splitlines() if "PPO" in line] == [f"To add PPO, {registry.TRAIN_EXTRA}."]
    assert rodeo("train", "ppo").is_refusal("[train]")


def test_a_corrals_name_stays_text(rodeo, inline):
    name = r"=1+1 <img src=x> |$\bad{$"
    Path(f"{name}.txt").write_text(str(Corral.load("small")))
    done = rodeo("compare", "--corral", f"{name}.txt", "--agents", "q-learning", "--steps", 100, "--out", "out")
    assert done.status == 0
    assert "<img src=x>" not in Path("out/report.html").read_text()
    assert Path("out/results.csv").read_text().splitlines()[1].startswith("'=1+1")
    assert r"\<img src=x\> \|" in Path("out/results.md").read_text()


@pytest.fixture(scope="module")
def unbroken_table():
    return QLearningAgent(gym.make("RodeoSmall-v0"), seed=0).learn(40_000_000).table


@needs_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_resuming_after_a_signal_gives_the_unbroken_table(rodeo, name, unbroken_table, inline, no_pictures):
    number = getattr(signal, name)
    command = ["train", "q-learning", *SMALL, "--steps", "40000000", "--out", "out"]
    with subprocess.Popen([*RODEO, *command], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: steps_saved("out"))
        process.send_signal(signal.SIGSTOP)
        assert rodeo(*command, "--resume").is_refusal("still writing")
        process.send_signal(signal.SIGCONT)
        children = psutil.Process(process.pid).children()
        process.send_signal(number)
        stderr = process.communicate(timeout=60)[1]
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "Traceback" not in stderr
        assert stderr.splitlines()[-1].endswith("--out out --resume")
    assert 0 < steps_saved("out") < 40_000_000
    assert rodeo(*command, "--resume").status == 0
    assert np.array_equal(load("out").table, unbroken_table)


@needs_train
def test_a_seed_gives_the_same_result_on_a_cluster_that_loses_a_worker(rodeo, tmp_path, no_pictures):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    command = ["compare", *SMALL, "--agents", "q-learning", "ppo", "--seeds", "2", "--steps", "20000000"]
    command += [*TINY_PPO, "--json"]
    with ExitStack() as stack:

        def start(arguments, folder, **streams):
            (tmp_path / folder).mkdir(exist_ok=True)
            process = stack.enter_context(
                subprocess.Popen(arguments, cwd=tmp_path / folder, stderr=subprocess.DEVNULL, **streams)
            )
            stack.callback(process.kill)
            return process

        dask = [sys.executable, "-m", "dask"]
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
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
        assert running.returncode == 0
        assert len(client.nthreads()) == 1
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
