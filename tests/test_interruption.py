"""Ctrl-C arrives as `KeyboardInterrupt` wherever it falls, and costs no work."""

import json
import os
import random
import signal
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import psutil
import pytest

from rodeo_agents import load
from rodeo_agents.common import interrupts
from rodeo_agents.common.registry import agent_class, revive
from rodeo_env import Game, evaluate, ground_truth, solve, transition_matrices

from helpers import ROOT, needs_posix, needs_train, wait_for

pytestmark = needs_posix

TINY = {"envs": 8, "rollout_steps": 8, "batch_size": 16, "width": 16}
LEARNERS = [
    ("q-learning", False, {}),
    ("planner", False, {"envs": 4, "episode_steps": 16}),
    ("planner", True, {"envs": 4, "episode_steps": 16}),
    *(
        pytest.param(*learner, marks=[needs_train, pytest.mark.slow])
        for learner in [
            ("ppo", False, TINY),
            ("maskable-ppo", False, TINY),
            ("dqn", False, TINY | {"buffer_size": 4000, "warm_up": 100}),
            ("levels-ppo", True, TINY),
            ("levels-ppo", True, TINY | {"model_share": 0.5}),
        ]
    ),
]


def interrupt(work, seconds):
    """Repeat some work, send this process a Ctrl-C after so long, and require the work to end with it."""
    usual = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    usual_for_ctrl_c = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, seconds, 20)  # Python itself loses one that falls in a finaliser
            while True:
                work()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
        signal.signal(signal.SIGINT, usual_for_ctrl_c)


def stepping(env_id, **keywords):
    envs = gym.make_vec(env_id, 4096, **keywords)
    envs.reset(seed=0)
    return lambda: envs.step(np.full(4096, 3))


def reading_the_model():
    env = gym.make("Rodeo-v0").unwrapped
    return lambda: (env.P[3], env.game.bull_replies((0, 0), (1, 1)))


@pytest.mark.parametrize(
    "make_work",
    [
        lambda: stepping("Rodeo-v0"),
        lambda: stepping("RodeoProcgen-v0", num_levels=5, size=5),
        reading_the_model,
        lambda: partial(Game().split, np.arange(26_000)),
        lambda: partial(transition_matrices, Game("small")),
        lambda: partial(solve, Game("maze", cut_corners=False, lethal=True)),
        lambda: partial(ground_truth, Game("small"), np.zeros(1722, int)),
    ],
)
def test_compiled_code_lets_ctrl_c_through(make_work):
    work = make_work()
    work()
    moments = random.Random(0)
    for _ in range(60):
        interrupt(work, moments.uniform(0.001, 0.005))


@pytest.mark.parametrize(("kind", "on_levels", "settings"), LEARNERS)
def test_an_interrupted_learner_is_saved_and_goes_on_as_if_unbroken(kind, on_levels, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(interrupts, "LONGEST_WAIT", 60)  # however busy the machine is
    monkeypatch.setattr(agent_class("q-learning"), "steps_per_call", 50_000)
    env = gym.make("RodeoProcgen-v0", num_levels=5, size=5) if on_levels else gym.make("RodeoSmall-v0")
    unbroken = agent_class(kind)(env, seed=0, **settings)
    unbroken.plan(10**10)
    agent = revive(unbroken.snapshot())
    agent.train_until(1)
    moments = random.Random(0)
    for attempt in range(12):
        interrupt(partial(agent.train_until, 10**10), moments.uniform(0.001, 0.03))
        if attempt % 2:
            agent.save(tmp_path)
            agent = load(tmp_path)
    unbroken.train_until(agent.steps)
    np.testing.assert_equal(agent.snapshot().arrays(), unbroken.snapshot().arrays())
    assert evaluate(agent.game, agent, limit=20).capped_rounds <= 20
    steps = agent.steps
    assert agent.learn(64).steps == steps + 64


@needs_train
@pytest.mark.slow
def test_a_long_update_is_cut_short_and_the_save_still_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(interrupts, "LONGEST_WAIT", 0.01)
    settings = TINY | {"rollout_steps": 10**7, "buffer_size": 10**6}
    agent = agent_class("dqn")(Game("classic-5"), seed=0, **settings)
    interrupt(agent.learn, 0.5)
    agent.save(tmp_path)
    assert load(tmp_path).model.replay_buffer.size() == agent.model.replay_buffer.size()
    assert agent.steps == 0


def test_a_users_own_handler_is_called_once_and_put_back():
    calls = []
    usual = signal.signal(signal.SIGINT, lambda *_: calls.append("handler"))
    try:
        with interrupts.interrupts_held():
            signal.raise_signal(signal.SIGINT)
            calls.append("update")
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert calls == ["update", "handler", "handler"]


@needs_train
@pytest.mark.slow
def test_a_dqn_that_was_saved_after_an_interrupt_in_0_5_0_opens_with_its_weights():
    folder = ROOT / "tests" / "saved" / "format-5" / "interrupted-dqn"
    [arrays_file] = folder.glob("*.npz")
    agent = load(folder)
    with np.load(arrays_file) as stored:
        assert len(stored["replay/actions"]) * agent.settings.envs > agent.steps
        for name, weights in agent.model.policy.state_dict().items():
            assert np.array_equal(weights, stored[f"policy/{name}"])
    assert agent.steps == json.loads((folder / "agent.json").read_text())["steps"]
    assert revive(agent.learn(128).snapshot()).steps == agent.steps


@pytest.mark.slow
def test_ctrl_c_while_a_command_loads_prints_one_line():
    code = """
import signal, sys
from rodeo_scripts.main import main
assert "numpy" not in sys.modules
sys.addaudithook(lambda event, names: event == "import" and names[0] == "numpy" and signal.raise_signal(signal.SIGINT))
sys.argv = ["rodeo", "solve"]
main()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "rodeo solve: stopped\n")


@pytest.mark.slow
def test_ctrl_c_that_reaches_every_process_still_ends_a_students_run(tmp_path):
    """On Windows, `start_new_session` does nothing."""
    code = """
import sys
from rodeo_agents.user_code import processes
from rodeo_scripts.main import main
processes.APART.clear()
sys.argv = ["rodeo", "grade", "class", "--corral", "classic-5", "--run", "python loop.py", "--out", "out"]
main()
"""
    pid_file = tmp_path / "pid"
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "class" / "jo").mkdir(parents=True)
    (tmp_path / "class" / "jo" / "loop.py").write_text(
        "import os, pathlib, signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(1)\n"
        f"pathlib.Path({str(pid_file)!r}).write_text(str(os.getpid()))\ntime.sleep(120)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as command:
        student = int(wait_for(lambda: pid_file.exists() and pid_file.read_text()))
        os.killpg(command.pid, signal.SIGINT)
        assert "Traceback" not in command.communicate()[1]
    assert not list(scratch.iterdir())
    wait_for(lambda: not psutil.pid_exists(student) or psutil.Process(student).status() == psutil.STATUS_ZOMBIE)
