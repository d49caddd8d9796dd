import itertools
import json
import re
import subprocess
import sys
import time
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import strategies as st

from rodeo_env import IDS, Corral, Game, solve
from rodeo_env.envs import KINDS

ROOT = Path(__file__).parent.parent
RODEO = [sys.executable, "-m", "rodeo_scripts.main"]
CLASSIC_T_STAR = 24.01485284

CORRIDOR = [".CXB"]
RISKY = ["..#.#", "#B.#C", "X.#..", "..##."]
SEALED = ["B....", ".###.", ".#X#.", ".###.", "....C"]

EVERY_OPTION = [
    dict(zip(("sight", "can_wait", "cut_corners", "lethal"), values, strict=True))
    for values in itertools.product((0, 1, 2, 9), (False, True), (True, False), (False, True))
]
EVERY_OPTION += [options | {"temper": (0.7, 0.0, 0.25)[at % 3]} for at, options in enumerate(EVERY_OPTION[8::3])]

# Each id with each kind of observation that it has.
EVERY_ENV = [*itertools.product([each for each in IDS if "Features" not in each], KINDS), ("RodeoProcgen-v0", "grid")]

needs_offline = pytest.mark.skipif(not find_spec("minari"), reason="needs the offline extra")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or fork")
needs_train = pytest.mark.skipif(not find_spec("sb3_contrib"), reason="needs the train extra")


def option_id(options):
    return "-".join(f"{name}={value:g}" for name, value in options.items())


def rough_corral(seed, most=5):
    """Unlike a generated one, it may have closed pockets, several pens and a hopeless start."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, most + 1), rng.integers(3, most + 1)
    cells = rng.choice(list(".#X"), shape, p=(0.72, 0.25, 0.03))
    cells.flat[rng.choice(cells.size, 3, replace=False)] = list("BCX")
    return Corral(tuple("".join(row) for row in cells))


corrals = st.integers(0, 10**6).map(rough_corral)
games = st.builds(lambda corral, options: Game(corral, **options), corrals, st.sampled_from(EVERY_OPTION))


def uniform_policy(observations):
    return np.full((len(observations), 8), 1 / 8)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))

    def is_refusal(self, *words):
        assert (self.status, self.out) == (2, "")
        [line] = self.err.splitlines()
        assert all(word in line for word in words), line
        return True


class InlinePool:
    """Runs each segment at once in this process, so that a test can watch or break it."""

    slots = 1

    def submit(self, slot, work):
        future = Future()
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self):
        pass

    require_alive = close


def call_rodeo(arguments, capsys, monkeypatch):
    from rodeo_scripts.main import main

    monkeypatch.setattr(sys, "argv", ["rodeo", *map(str, arguments)])
    capsys.readouterr()
    try:
        main()
        status = 0
    except SystemExit as leaving:
        status = leaving.code or 0
    return Outcome(status, *capsys.readouterr())


def run_python(code, **keywords):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def wait_for(condition, seconds=120):
    """The deadline only ends a test that would hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def always(action):
    return lambda observations: np.full(len(observations), action)


def epsilon_greedy(game, epsilon):
    """The optimum's table, with this chance of any action."""
    return (1 - epsilon) * np.eye(game.n_actions)[solve(game).policy] + epsilon / game.n_actions


def plain_play(env, act, episodes):
    """The mean return of a single env's episodes, and its standard error. `act` takes an observation and the round."""
    returns = []
    for seed in range(episodes):
        observation, total, ended, done = env.reset(seed=seed)[0], 0.0, False, 0
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(act(observation, done))
            total, ended, done = total + reward, terminated or truncated, done + 1
        returns.append(total)
    return np.mean(returns), np.std(returns) / episodes**0.5


def without_times(document):
    if isinstance(document, str):
        return re.sub(r"[\d.,]+ seconds", "seconds", document)
    if isinstance(document, dict):
        return {key: without_times(value) for key, value in document.items() if not re.search("seconds|command", key)}
    return [without_times(item) for item in document] if isinstance(document, list) else document


def reached_by(table):
    """Return the unfinished states that a step of this policy can lead to on `classic`, by a plain search of `P`."""
    model = gym.make("Rodeo-v0").unwrapped.P
    reached = set()
    pending = [Game().start]
    while pending:
        state = pending.pop()
        for _, next_state, _, has_ended in model[state][table[state]]:
            if not has_ended and next_state not in reached:
                reached.add(next_state)
                pending.append(next_state)
    return sorted(reached)
