"""No agent gets another agent's score, and each score says what was scored."""

import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from rodeo_agents import HeuristicAgent, RandomAgent
from rodeo_env import Game, NotExactError, evaluate, simulate, solve

from helpers import needs_posix, needs_train

GAME = Game("small")
BEST = solve(GAME).policy.astype(int)
OWN_LIMIT = 15


def indexed():
    return gym.make("RodeoSmall-v0", observation="index")


class Opening:
    """It begins each episode with four fixed moves."""

    done = 100

    def reset(self):
        self.done = 0

    def predict(self, state):
        self.done += 1
        return 0 if self.done <= 4 else BEST[state]


def passed_on(agent):
    def act(state):
        return agent.predict(state)

    return lambda state: act(state)


@pytest.mark.parametrize("form", [lambda agent: agent, lambda agent: agent.predict, passed_on])
def test_an_agent_that_has_played_is_not_scored_without_its_reset(form):
    agent = Opening()
    with pytest.raises(NotExactError, match="`reset=False`"):
        evaluate(indexed(), form(agent))
    with pytest.raises(NotExactError, match="memory"):
        evaluate(indexed(), form(agent), reset=agent.reset)
    assert simulate(indexed(), form(agent), 50, reset=agent.reset).gap > 0.02


@pytest.mark.parametrize("name", ["new_episode", "start_episode", "on_episode_begin", "reset_hidden", "end_episode"])
def test_a_reset_under_another_usual_name_is_noticed(name):
    agent = type("Agent", (), {name: Opening.reset, "act": Opening.predict, "done": 100, "__module__": __name__})()
    with pytest.raises(NotExactError, match=rf"`reset=agent\.{name}`"):
        evaluate(indexed(), agent.act)


@pytest.mark.parametrize("chance", [0.5, 0.01])
def test_a_reset_that_picks_a_table_gets_no_exact_score(chance):
    class Agent:
        table = BEST
        rng = random.Random(0)

        def reset(self):
            self.table = (BEST + 1) % 8 if self.rng.random() < chance else BEST

        def predict(self, state):
            return self.table[state]

    with pytest.raises(NotExactError) as refusal:
        evaluate(indexed(), Agent(), reset=True)
    assert refusal.value.advice == "call `simulate` with the same arguments"


class OwnLimit(gym.Wrapper):
    def __init__(self, env, flag=3):
        super().__init__(env)
        self._max_episode_steps = OWN_LIMIT
        self.flag = flag

    def reset(self, **keywords):
        self.done = 0
        return self.env.reset(**keywords)

    def step(self, action):
        self.done += 1
        result = list(self.env.step(action))
        result[self.flag] |= self.done >= self._max_episode_steps
        return tuple(result)


@pytest.mark.parametrize("flag", [2, 3], ids=["terminated", "truncated"])
def test_a_time_limit_written_by_hand_is_refused_until_it_is_named(flag):
    env = OwnLimit(indexed(), flag)
    limited = evaluate(indexed(), BEST, limit=OWN_LIMIT)
    for score in (evaluate, simulate):
        with pytest.raises(NotExactError, match=f"`limit={OWN_LIMIT}`"):
            score(env, lambda state: BEST[state])
    assert evaluate(env, lambda state: BEST[state], limit=OWN_LIMIT) == limited
    assert simulate(env, BEST, 400, limit=200).pen_rate == pytest.approx(limited.pen_rate, abs=0.1)


@pytest.mark.slow
def test_a_time_limit_written_by_hand_is_not_raised_in_another_process():
    envs = gym.vector.AsyncVectorEnv([lambda: OwnLimit(indexed())])
    try:
        assert simulate(envs, BEST, 100).pen_rate < 0.9
        with pytest.raises(ValueError, match="cannot be raised"):
            simulate(envs, BEST, 2, limit=200)
    finally:
        envs.close()


@pytest.fixture
def trained():
    """An env whose normaliser has seen data, and the best policy for what it shows."""
    env = gym.wrappers.NormalizeObservation(gym.make("RodeoSmall-v0"))
    for seed in range(40):
        env.reset(seed=seed)
        for action in (0, 7, 6):
            env.step(action)
    mean = env.obs_rms.mean.copy()
    spread = np.sqrt(env.obs_rms.var + env.epsilon)

    def policy(observation):
        cells = np.rint(observation * spread + mean).astype(int).tolist()
        return BEST[GAME.encode(tuple(cells[:2]), tuple(cells[2:]))]

    return env, policy


@pytest.mark.parametrize("score", [evaluate, simulate])
def test_a_new_normaliser_is_refused_with_advice_that_works(trained, score):
    training_env, policy = trained
    env = gym.wrappers.NormalizeObservation(gym.make("RodeoSmall-v0"))
    env.reset()
    with pytest.raises(NotExactError, match="seen only 1 ") as refusal:
        score(env, policy)
    exec(refusal.value.advice.split("`")[1], {"env": env, "trained": training_env})
    assert evaluate(env, policy).gap < 1e-8


def trained_normalisers(wrappers, seed):
    env = gym.make("rodeo_env:RodeoSmall-v0", random_start=True)
    for wrapper in wrappers:
        env = wrapper(env)
    for episode in range(30):
        env.reset(seed=100 * seed + episode)
        env.step(0)
    return env


def subprocess_envs(makers):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    return vec_env.SubprocVecEnv(makers, start_method="fork")


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("vectorise", [gym.vector.AsyncVectorEnv, pytest.param(subprocess_envs, marks=needs_posix)])
def test_stacked_normalisers_in_other_processes_are_frozen_and_keep_their_statistics(vectorise, order):
    wrappers = [gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward][::order]
    makers = [partial(trained_normalisers, wrappers, seed) for seed in (0, 1)]
    seen = set()

    def policy(observation):
        seen.update(np.atleast_2d(observation)[:, 0].tolist())
        return 2

    envs = vectorise(makers)
    call = envs.call if isinstance(envs, gym.vector.VectorEnv) else envs.env_method
    try:
        simulate(envs, policy, 10)
        for name in ("obs_rms", "return_rms"):
            for make, kept in zip(makers, call("get_wrapper_attr", name), strict=True):
                original = make().get_wrapper_attr(name)
                assert type(kept) is type(original)
                np.testing.assert_equal(vars(kept), vars(original))
    finally:
        envs.close()
    assert 1 < len(seen) <= 2 * 7  # each member shows one number for each of the bull's rows


def test_a_new_normaliser_that_the_user_froze_is_used():
    env = gym.wrappers.NormalizeObservation(gym.make("RodeoSmall-v0"))
    env.update_running_mean = False
    assert evaluate(env, lambda observation: 2) == evaluate(indexed(), lambda state: 2)


@needs_train
def test_a_new_vec_normalize_is_refused():
    from stable_baselines3.common.vec_env import VecNormalize

    from rodeo_env.sb3 import RodeoVecEnv

    envs = VecNormalize(RodeoVecEnv("RodeoSmall-v0", 256, observation="features"))
    envs.reset()
    with pytest.raises(NotExactError, match=r"VecNormalize\.load"):
        evaluate(envs, lambda batch: np.zeros(len(batch), int))


class Model:
    def predict(self, state, deterministic=False):
        return BEST[state], None


@pytest.mark.parametrize(
    ("policy", "keywords", "words"),
    [
        (Model().predict, {}, "greedy actions, reset not called, index observations, no wrappers, time limit 200"),
        (Model(), {"deterministic": False, "limit": 50}, "sampled actions, reset not called"),
        (BEST, {"reset": lambda: None}, "actions as returned, reset called"),
        (0.9 * np.eye(8)[BEST] + 0.1 / 8, {}, "sampled actions"),
        (HeuristicAgent(GAME), {}, "greedy actions"),
        (RandomAgent(GAME), {}, "sampled actions"),
    ],
)
def test_a_score_says_what_was_scored_wherever_it_is_shown(policy, keywords, words):
    for result in (evaluate(indexed(), policy, **keywords), simulate(indexed(), policy, 2, **keywords)):
        assert f"Scored: {words}" in str(result)
        assert f"Scored: {words}" in result._repr_html_()


def test_a_score_names_the_wrappers_and_the_frozen_normaliser(trained):
    env, policy = trained
    report = evaluate(gym.wrappers.FlattenObservation(env), policy)
    assert "cells observations, through FlattenObservation, frozen NormalizeObservation" in str(report)


def test_the_command_says_what_was_scored(rodeo, tiny):
    assert "greedy actions, reset not called, cells observations" in rodeo("evaluate", "heuristic", *tiny).out


@pytest.mark.slow
@pytest.mark.usefixtures("inline", "no_pictures")
def test_a_study_refuses_a_learner_with_a_reset_before_it_trains(rodeo, tiny, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class policy:\n"
        "    def __init__(self, env): pass\n"
        "    def learn(self, steps): open('trained', 'w')\n"
        "    def reset(self): pass\n"
        "    def predict(self, cells): return 0\n"
    )
    done = rodeo("compare", *tiny, "--agents", "mine.py")
    assert "`reset = True`" in done.err
    assert not (tmp_path / "trained").exists()
