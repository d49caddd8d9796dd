import json
import os
import runpy

import pytest

from helpers import run_python

KERNEL = """
from rodeo_env.utils.jit import compiled

@compiled
def double(number):
    return 2 * number
"""

TOUR = """
import json
import gymnasium as gym
import numpy as np
from rodeo_agents import HeuristicAgent
from rodeo_env import duel, evaluate, solve

played, scores = [], []
for rules in ({}, {"lethal": True, "can_wait": True, "temper": 0.5}):
    keywords = {"corral": ["B...", ".X#.", "...C"], "random_start": True, "max_episode_steps": 12} | rules
    env, envs = gym.make("Rodeo-v0", **keywords), gym.make_vec("Rodeo-v0", 3, **keywords)
    played += [env.reset(seed=1), envs.reset(seed=1)]
    for action in range(16):
        played += [env.step(action % 8), envs.step(np.full(3, action % 8))]
    game = env.unwrapped.game
    played.append(duel.solve(game).counts)
    scores.append(solve(game).t_star)
    for policy in (HeuristicAgent(game), np.full((game.n_states, game.n_actions), 1 / game.n_actions)):
        scores.append(evaluate(env, policy).expected_return)
result = {"played": repr(played), "scores": scores}
"""


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_cache_file_that_was_cut_short_is_written_again(tmp_path, monkeypatch, suffix, kept):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (tmp_path / "kernel.py").write_text(KERNEL)

    def cache_hits():
        double = runpy.run_path(str(tmp_path / "kernel.py"), run_name="__main__")["double"]
        assert double(21) == 42
        return double.stats.cache_hits.total()

    assert cache_hits() == 0
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    assert cache_hits() == 0
    assert cache_hits() == 1


@pytest.mark.slow
def test_everything_is_the_same_without_the_compiler():
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "error::RuntimeWarning"}
    interpreted = json.loads(run_python(f"{TOUR}print(json.dumps(result))", env=plain))
    names = {}
    exec(TOUR, names)
    assert interpreted["played"] == names["result"]["played"]
    assert interpreted["scores"] == pytest.approx(names["result"]["scores"])
