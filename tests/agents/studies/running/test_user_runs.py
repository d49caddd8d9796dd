"""What a study records of a user's learner: its area, its critic, and anything that was lost."""

import csv
import json

import gymnasium as gym
import numpy as np
import pytest

import rodeo_agents
import rodeo_env
from rodeo_agents.studies.reporting import plots
from rodeo_agents.user_code import Envs

pytestmark = pytest.mark.slow

TINY = ["B...", ".#X.", "...C"]
STEPS = 4000
LEARNERS = """
import numpy as np
import rodeo_env
observation = "index"

class Learner:
    "It makes fewer random moves as it goes, so that its curve is smooth."

    def __init__(self, env, seed):
        self.env, self.done, self.best = env, 0, rodeo_env.solve(env).policy
        self.q = np.random.default_rng(seed).normal(size=(env.observation_space.n, 8))

    def learn(self, steps):
        for _ in range(steps):
            self.done += 1
            if any(self.env.step(0)[2:4]):
                self.env.reset()

    def predict(self, state):
        epsilon = 200 / (200 + self.done)
        return (1 - epsilon) * np.eye(8)[self.best[state]] + epsilon / 8

    def save(self, path):
        np.save(path, self.q)

def script(env, seed, steps, score):
    learner = Learner(env, seed)
    for _ in range(10):
        learner.learn(steps // 10)
        score(learner, critic=learner.q, discount=0.9)
    return learner

class Careless(Learner):
    def learn(self, steps):
        super().learn(steps // 2)

    def save(self, path):
        raise OSError("the barn is full")

    def __deepcopy__(self, memo):
        raise TypeError("no copies")
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "mine.py").write_text(LEARNERS)
    agents = {name: f"{folder / 'mine.py'}:{name}" for name in ("Learner", "script", "Careless")}
    with pytest.MonkeyPatch.context() as patch, pytest.warns(RuntimeWarning, match="the barn is full"):
        patch.setattr(plots, "plots", lambda groups: ())
        return rodeo_agents.compare(agents, [TINY], steps=STEPS, out=folder / "out", jobs=1)


def test_calling_score_late_does_not_shrink_the_area(study):
    as_class, as_script, _ = study.summary
    assert as_script["gap"] == as_class["gap"]
    assert (as_script["area_from"], as_script["area_to"]) == (STEPS // 10, STEPS)
    assert as_script["area"] == pytest.approx(as_class["area"], rel=0.1)


def test_a_users_critic_is_compared_with_the_truth_at_every_call_of_score(study):
    with (study.folder / "curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["agent"] == "script"]
    assert [int(row["steps"]) for row in rows if row["critic_bias"]] == list(range(400, STEPS + 1, 400))
    q = np.load(study.folder / "agents/custom/script-seed0/model.npy")
    policy = np.load(study.folder / "agents/custom/script-seed0/policy.npy")
    truth = rodeo_env.ground_truth(rodeo_env.Game(TINY), policy, discount=0.9)
    errors = (policy * q).sum(axis=1) - truth.v
    assert float(rows[-1]["critic_bias"]) == pytest.approx(np.average(errors, weights=truth.visits))
    assert float(rows[-1]["critic_error"]) == pytest.approx(np.average(errors**2, weights=truth.visits) ** 0.5)


@pytest.mark.parametrize(
    "words",
    [
        "the model was not saved: OSError: the barn is full",
        "the learning curve lacks points: TypeError: no copies",
        "Careless on custom is off its budget of 4,000 steps by over 10%: seed 0 took 2,000",
    ],
)
def test_the_report_says_what_went_wrong_in_a_run(study, words):
    assert words in (study.folder / "report.html").read_text()


def test_a_model_that_cannot_be_saved_keeps_its_score_and_its_table(study):
    folder = study.folder / "agents/custom/careless-seed0"
    table = np.load(folder / "policy.npy")
    gap = json.loads((folder / "score.json").read_text())["gap"]
    assert gap == pytest.approx(rodeo_env.evaluate(rodeo_env.Game(TINY), table, limit=200).gap)


@pytest.mark.parametrize("steps", [1, 30, 61, 62])
@pytest.mark.parametrize("is_same_env", [False, True])
def test_a_few_steps_on_a_bare_env_are_always_seen(steps, is_same_env):
    def take_steps(env, count):
        env.reset()
        for _ in range(count):
            env.step(0)

    envs = Envs(rodeo_env.Game("small"), 200, "cells", 0)
    wrapped = gym.wrappers.FlattenObservation(envs.make())
    bare = wrapped.env if is_same_env else envs.make()
    with envs.counting():
        take_steps(wrapped, steps)
        take_steps(bare, 1)
    with pytest.raises(ValueError, match="two kinds of env"):
        envs.played_by(lambda observation: 0, None)
