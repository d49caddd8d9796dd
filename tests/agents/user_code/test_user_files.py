"""Each user's file runs as it would under Python in its own folder, and a learner is scored as it played."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rodeo_agents
from rodeo_env import Game, evaluate, solve

from helpers import needs_train

pytestmark = [pytest.mark.usefixtures("inline", "no_pictures"), pytest.mark.slow]

SMALL = ["--corral", "small"]
RECORD = ["--record", "a.gif", "--speed", 64]
BEST = solve(Game("small")).policy
LEARNER = """
import gymnasium as gym, numpy as np
from rodeo_env import Game, solve
observation, BEST = "index", solve(Game("small")).policy
class Reversed(gym.ObservationWrapper):
    def observation(self, state):
        return len(BEST) - 1 - state
def play(env, steps):
    env.reset()
    for _ in range(steps):
        if any(env.step(0)[2:4]):
            env.reset()
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def gap_of(rodeo, *arguments):
    return rodeo("evaluate", *arguments, *SMALL, "--json").json["gap"]


def trained(rodeo, name, steps=200):
    return rodeo("train", name, *SMALL, "--steps", steps, "--json").json["runs"][0]


def test_two_folders_with_the_same_modules_and_data(rodeo):
    late = "observation = 'index'\ndef policy(state):\n    from statistics import table\n    return table[state]\n"
    for folder, table in {"a": BEST, "b": 0 * BEST}.items():
        write({f"{folder}/agent.py": late, f"{folder}/statistics.py": "from lib.utils import table\n"})
        write({f"{folder}/lib/utils.py": "import numpy\ntable = numpy.load('q.npy')\n"})
        np.save(f"{folder}/q.npy", table)
    np.save("q.npy", 0 * BEST + 4)
    both = ["a/agent.py", "b/agent.py"]
    before = (Path.cwd(), list(sys.path), sys.modules["statistics"])
    gaps = [run["gap"] for run in rodeo("compare", "--agents", *both, *SMALL, "--json").json["runs"]]
    assert gaps == [gap_of(rodeo, name) for name in both] == pytest.approx([0, 10.679], abs=1e-3)
    first, second, _ = rodeo("watch", "--agent", *both, *SMALL, *RECORD).out.splitlines()
    assert first.split(": ")[1] != second.split(": ")[1]
    assert Path("a.gif").exists()
    assert (Path.cwd(), sys.path, sys.modules["statistics"]) == before


def test_an_empty_command_line_and_a_class_pickled_by_the_script(rodeo):
    script = """
import argparse, pickle
argparse.ArgumentParser().parse_args()
class Agent:
    def predict(self, cells):
        return self.action
if __name__ == "__main__":
    agent = Agent()
    agent.action = 0
    pickle.dump(agent, open("agent.pkl", "wb"))
policy = pickle.load(open("agent.pkl", "rb"))
"""
    write({"work/agent.py": script})
    subprocess.run([sys.executable, "agent.py"], cwd="work", check=True)
    assert b"__main__" in Path("work/agent.pkl").read_bytes()
    assert gap_of(rodeo, "work/agent.py", "--no-main") == pytest.approx(10.679, abs=1e-3)


def test_an_unseeded_file_gives_the_same_twice(rodeo):
    source = """
import random, gymnasium as gym, numpy as np, rodeo_env
env, envs = gym.make("RodeoSmall-v0", observation="index"), gym.make_vec("RodeoSmall-v0", 2, random_start=True)
env.reset()
drawn = [random.random(), np.random.rand(), hash("a"), env.action_space.sample(), [env.step(0)[0] for _ in range(9)]]
open("drawn.txt", "a").write(f"{drawn} {envs.reset()[0].tolist()} {envs.action_space.sample()}\\n")
policy = (lambda state: 0), env
"""
    write({"mine.py": source})
    assert gap_of(rodeo, "mine.py") == gap_of(rodeo, "mine.py")
    first, again = Path("drawn.txt").read_text().splitlines()
    assert first == again


@pytest.mark.parametrize(
    "builder",
    [
        "def policy(env):\n    env = Reversed(env)\n    return (lambda seen: BEST[::-1][seen]), env\n",
        "def policy(make_env, score):\n    env, act = Reversed(make_env()), lambda seen: BEST[::-1][seen]\n"
        "    play(env, 5), play(make_env(), 9), score(act, env), play(env, 1)\n    return act, env\n",
        "def policy(make_env):\n    play(Reversed(make_env()), 5)\n    return lambda seen: BEST[::-1][seen]\n",
        "class policy:\n    def __init__(self, env):\n        self.envs = [Reversed(env)]\n"
        "    def learn(self, steps):\n        play(self.envs[0], steps)\n"
        "    def predict(self, seen):\n        return BEST[::-1][seen]\n",
        "class policy:\n    def __init__(self, env):\n        self.world = env\n"
        "    def learn(self, steps):\n        play(self.world, steps)\n"
        "    def predict(self, _):\n        return BEST[self.world.unwrapped.state]\n",
    ],
    ids=["named env", "named to score", "stepped wrapper", "held wrapper", "reads its env"],
)
@pytest.mark.usefixtures("same_process")
def test_a_learner_is_scored_as_it_played(rodeo, builder):
    write({"mine.py": LEARNER + builder})
    run = trained(rodeo, "mine.py", steps=20)
    assert run["gap"] < 1e-8
    for point in run["curve"]:
        assert point["gap"] < 1e-8


def test_the_curve_does_not_disturb_training(rodeo):
    noting = """
import random
class policy:
    def __init__(self, env):
        self.env, self.notes = env, []
    def predict(self, state):
        self.notes.append(random.random())
        return 0
    def learn(self, steps):
        for _ in range(steps):
            self.env.step(self.predict(0))
        random.seed(0)
        assert self.notes == [random.random() for _ in range(steps)]
"""
    write({"mine.py": noting})
    assert len(rodeo("train", "mine.py", "--corral", "classic-5", "--steps", 3, "--json").json["runs"][0]["curve"]) == 3


def learner_that_runs(statement):
    """Return the source of a learner that ignores its env, and whose `learn` is this one statement."""
    return f"""
class policy:
    def __init__(self, env): pass
    def predict(self, state): return 0
    def learn(self, steps): {statement}
"""


def test_steps_are_counted_in_envs_that_a_learner_makes(rodeo):
    write({"own.py": LEARNER + learner_that_runs("play(gym.make('RodeoSmall-v0'), 7)")})
    assert trained(rodeo, "own.py")["steps"] == 7


@pytest.mark.usefixtures("same_process")
def test_a_learner_that_takes_no_steps_is_shown_as_not_counted(rodeo):
    write({"idle.py": learner_that_runs("pass")})
    assert "not counted" in rodeo("train", "idle.py", *SMALL).out


@pytest.mark.usefixtures("same_process")
def test_a_learner_is_not_evaluated_untrained(rodeo):
    write({"idle.py": learner_that_runs("pass")})
    assert rodeo("evaluate", "idle.py", *SMALL).is_refusal("untrained", "rodeo train")


@needs_train
@pytest.mark.usefixtures("same_process")
def test_a_builder_that_loads_a_trained_model(rodeo):
    from stable_baselines3 import A2C

    Path("work").mkdir()
    A2C("MlpPolicy", "RodeoSmall-v0", seed=0).learn(10).save("work/model")
    write({"work/a.py": "from stable_baselines3 import A2C\npolicy = lambda env: A2C.load('model', env)\n"})
    assert gap_of(rodeo, "work/a.py") > 0


@pytest.mark.parametrize("policy", ["Q[s].argmax()", "int(Q.argmax(1)[s])", "dict(enumerate(Q.argmax(1))).get(s, 0)"])
@pytest.mark.usefixtures("same_process")
def test_the_wrong_observation_is_no_low_mark(rodeo, policy):
    np.save("q.npy", np.eye(8)[BEST])
    write({"mine.py": f"import numpy as np\nQ = np.load('q.npy')\npolicy = lambda s: {policy} % 8\n"})
    done = rodeo("evaluate", "mine.py", *SMALL)
    assert done.out == ""
    assert 'observation = "index"' in done.err.splitlines()[-1]
    assert 'observation = "cells"' in done.err.splitlines()[-1]
    assert gap_of(rodeo, "mine.py", "--observation", "index") < 1e-8
    assert 'observation = "index"' not in rodeo("evaluate", "mine.py", *SMALL, "--observation", "cells").err


def test_a_file_says_how_it_is_called_also_for_its_objects(rodeo, monkeypatch):
    write({"stating.py": LEARNER + "class Agent:\n    def predict(self, state):\n        return BEST[state]\n"})
    monkeypatch.syspath_prepend(".")
    assert rodeo_agents.compare([importlib.import_module("stating").Agent], ["small"])[0]["gap"] < 1e-8


@pytest.mark.usefixtures("same_process")
def test_a_function_named_reset_is_called_only_if_the_file_says_so(rodeo):
    forgetting = (
        LEARNER + "table = dict(enumerate(BEST))\ndef reset():\n    table.clear()\npolicy = lambda s: table.get(s, 0)\n"
    )
    write({"forgetting.py": forgetting, "saying.py": forgetting + "reset = False\n"})
    assert gap_of(rodeo, "forgetting.py") < 1e-8
    assert rodeo("watch", "--agent", "forgetting.py", *SMALL, *RECORD).is_refusal("`reset = False`")
    assert "penned" in rodeo("watch", "--agent", "saying.py", *SMALL, *RECORD).out


@pytest.mark.usefixtures("same_process")
def test_a_file_with_no_policy_is_told_a_line_that_mends_it(rodeo):
    acting = "class Agent:\n    def act(self, cells):\n        return 0\n"
    write({"acting.py": acting, "mended.py": acting + "policy = Agent().act\n"})
    assert rodeo("evaluate", "acting.py").is_refusal("`policy = Agent().act`")
    assert gap_of(rodeo, "mended.py") > 0


@pytest.mark.usefixtures("same_process")
def test_a_policy_in_the_main_block_is_told_its_option(rodeo):
    write({"guarded.py": "if __name__ == '__main__':\n    policy = print\n"})
    assert rodeo("evaluate", "guarded.py").is_refusal("__main__", "--main")


def test_a_line_from_a_notebook_is_explained_with_only_the_users_frame(rodeo):
    write({"exported.py": "get_ipython().system('ls')\n"})
    message = rodeo("evaluate", "exported.py", *SMALL).err
    assert message.count('  File "') == 1
    assert "only in a notebook" in message


@needs_train
@pytest.mark.usefixtures("same_process")
def test_a_ready_model_that_never_learned_is_refused(rodeo):
    Path("ready.py").write_text(
        "import stable_baselines3\npolicy = stable_baselines3.A2C('MlpPolicy', 'RodeoSmall-v0')\n"
    )
    assert rodeo("evaluate", "ready.py", *SMALL).is_refusal("untrained")


@pytest.mark.usefixtures("same_process")
def test_training_in_the_main_block_never_becomes_a_low_mark(rodeo):
    source = "policy = np.random.randint(8, size=len(BEST))\nif __name__ == '__main__':\n    policy[:] = BEST\n"
    write({"guarded.py": LEARNER + source})
    assert rodeo("evaluate", "guarded.py", *SMALL).is_refusal("untrained", "--main")
    assert "--main" in rodeo("compare", "--agents", "guarded.py", *SMALL).err
    assert gap_of(rodeo, "guarded.py", "--main") < 1e-8
    assert gap_of(rodeo, "guarded.py", "--no-main") > 1


def test_an_error_after_the_policy_is_defined_leaves_no_score(rodeo):
    write({"mine.py": "policy = lambda cells: 2\nprint(polcy)\n"})
    done = rodeo("evaluate", "mine.py", *SMALL, "--json")
    assert (done.status, done.out) == (1, "")
    assert done.err.splitlines()[-1].endswith("line 2: NameError: name 'polcy' is not defined")


@pytest.mark.parametrize(
    "source",
    [
        "env = Reversed(base)\npolicy = lambda seen: BEST[::-1][seen]\n",
        "env = Reversed(base)\npolicy = BEST[::-1]\n",
        "del observation\npolicy = lambda state: BEST[state]\n",
    ],
    ids=["wrapped", "wrapped table", "another observation"],
)
@pytest.mark.usefixtures("same_process")
def test_a_file_with_another_env_is_refused_with_the_line_that_gives_its_own_score(rodeo, source):
    source = LEARNER + "base = gym.make('RodeoSmall-v0', observation='index')\n" + source
    write({"mine.py": source})
    done = rodeo("evaluate", "mine.py", *SMALL)
    assert done.is_refusal("does not say which env")
    [line] = re.findall("`(policy = .*?)`", done.err)
    write({"mine.py": source + line})
    assert gap_of(rodeo, "mine.py") < 1e-8


@pytest.mark.usefixtures("same_process")
def test_a_named_env_is_played_from_the_commands_start_and_under_its_limit(rodeo):
    source = """
env = Reversed(gym.make("RodeoSmall-v0", observation="index", random_start=True, max_episode_steps=3))
del observation
policy = (lambda seen: BEST[::-1][seen]), env
"""
    write({"mine.py": LEARNER + source})
    expected = pytest.approx(evaluate(Game("small"), BEST, limit=200).capped_rounds)
    assert rodeo("evaluate", "mine.py", *SMALL, "--json").json["capped_rounds"] == expected
    assert rodeo("compare", "--agents", "mine.py", *SMALL, "--json").json["runs"][0]["capped_rounds"] == expected
    ours, theirs, _ = rodeo("watch", "--agent", "mine.py", "optimal", *SMALL, *RECORD).out.splitlines()
    assert ours.split(": ")[1] == theirs.split(": ")[1]


@pytest.mark.parametrize(
    ("world", "table", "words"),
    [
        ("Reversed(env)", "BEST", "not apply the wrappers again"),
        ("StandIn(Reversed(env).observation, env)", "BEST[::-1]", "gymnasium.Wrapper"),
        ("env", "BEST[::-1]", "may wrap its env"),
        ("Reversed(env), 100), play(env", "BEST[::-1]", "'index' under Reversed and 'index' under no wrapper"),
    ],
)
@pytest.mark.usefixtures("same_process")
def test_a_script_that_would_be_shown_other_observations_is_refused(rodeo, world, table, words):
    script = f"""
class StandIn:
    def __init__(self, change, env): self.change, self.env = change, env
    def reset(self): return self.change(self.env.reset()[0]), {{}}
    def step(self, action):
        state, *rest = self.env.step(action)
        return self.change(state), *rest
def policy(env, steps):
    play({world}, {0 if "may wrap" in words else "steps"}), Reversed
    return lambda state: {table}[state]
"""
    write({"mine.py": LEARNER + script})
    done = rodeo("train", "mine.py", *SMALL, "--steps", 200)
    assert words in done.out + done.err
    assert "Traceback" not in done.err


@pytest.mark.usefixtures("same_process")
def test_a_learner_that_keeps_make_env_has_a_curve(rodeo):
    learner = "class policy:\n    def __init__(self, make_env): self.make = make_env\n"
    learner += "    def predict(self, state): return 0\n    def learn(self, steps): play(self.make(), steps)\n"
    write({"mine.py": LEARNER + learner})
    assert len(trained(rodeo, "mine.py", steps=3)["curve"]) == 3


@needs_train
def test_a_models_zip_is_told_the_lines_that_load_it(rodeo, same_process):
    from stable_baselines3 import PPO

    env = gym.make("RodeoSmall-v0")
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.save("ppo.zip")
    done = rodeo("evaluate", "ppo.zip", *SMALL)
    assert done.is_refusal("Stable-Baselines3 model")
    Path("load.py").write_text("\n".join(re.findall(r"`([^`]+)`", done.err)))
    assert rodeo("evaluate", "load.py", *SMALL, "--json").json["gap"] == evaluate(env, model).gap
