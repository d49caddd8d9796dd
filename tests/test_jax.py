"""The JAX env beside `P` and the Gymnasium env, and its score beside `evaluate`."""

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("jax", reason="needs the jax extra")

import jax
import jax.numpy as jnp

from rodeo_env import Corral, TooLargeError, evaluate
from rodeo_env.envs import KINDS
from rodeo_env.jax import State, make

from helpers import RISKY, run_python

GAMES = [
    {"corral": Corral.generate((5, 6), 0, "open"), "observation": "cells"},
    {"corral": Corral.generate((7, 5), 1, "rooms"), "observation": "index", "lethal": True, "temper": 0.7},
    {"corral": Corral.generate(5, 2, "maze"), "observation": "features", "can_wait": True, "sight": 9},
    {"corral": Corral.generate((4, 7), 3, "open"), "observation": "grid", "cut_corners": False, "sight": 0},
]


DRAWS = 120  # every chance in these games is a multiple of 1/120

each_game = pytest.mark.parametrize("keywords", GAMES, ids=lambda keywords: keywords["observation"])


def unfinished_states(game):
    """Return the numbers of a game's unfinished states, and the same states as a batch for the JAX env."""
    numbers = np.flatnonzero(~game.is_finished(np.arange(game.n_states)))
    width = game.corral.shape[1]
    bulls, robots = (jnp.asarray(game.coordinates[cells] @ (width, 1), jnp.int32) for cells in game.split(numbers))
    zeros = jnp.asarray(np.zeros(len(numbers), np.int32))
    return numbers, State(level=zeros, bull=bulls, robot=robots, time=zeros)


@each_game
def test_observations_and_masks_are_those_of_the_gymnasium_env(keywords):
    env, params = make(**keywords)
    gym_env = gym.make("Rodeo-v0", **keywords).unwrapped
    numbers, states = unfinished_states(gym_env.game)
    observations, masks = jax.vmap(lambda state: (env.get_obs(state, params), env.action_mask(state, params)))(states)
    for number, observation, mask in zip(numbers, np.asarray(observations), np.asarray(masks), strict=True):
        bull, robot = gym_env.game.decode(number)
        expected, info = gym_env.reset(options={"bull": bull, "robot": robot})
        assert np.allclose(observation, expected, atol=1e-6)
        assert np.array_equal(mask, info["action_mask"])


@each_game
def test_transitions_are_those_of_p(keywords, monkeypatch):
    env, params = make(**keywords | {"observation": "index"})
    gym_env = gym.make("Rodeo-v0", **keywords).unwrapped
    numbers, states = unfinished_states(gym_env.game)
    # Evenly spaced draws stand in for the keys, so that each outcome turns up exactly as often as it should.
    draws = (np.arange(DRAWS) + 0.5) / DRAWS
    monkeypatch.setattr(jax.random, "uniform", lambda draw: draw)
    monkeypatch.setattr(jax.random, "fold_in", lambda draw, _: draw)
    over_draws = jax.vmap(env.step, (0, None, None, None))
    over_actions = jax.vmap(over_draws, (None, None, 0, None))
    over_states = jax.vmap(over_actions, (None, 0, None, None))
    _, _, rewards, done, info = jax.jit(over_states)(draws, states, jnp.arange(env.num_actions), params)
    transitions = np.stack([info["final_observation"], rewards, done], axis=3)
    for number, by_action in zip(numbers.tolist(), transitions, strict=True):
        for action, outcomes in gym_env.P[number].items():
            expected = []
            for chance, *outcome in outcomes:
                expected += [outcome] * round(DRAWS * chance)
            assert sorted(by_action[action].tolist()) == sorted(expected)


def linear(weights):
    return lambda observation: jax.nn.softmax(observation.ravel() @ weights)


@pytest.mark.parametrize("options", [{}, {"lethal": True, "temper": 0.7, "can_wait": True, "random_start": True}])
def test_the_score_and_its_gradient(options):
    keywords = {"corral": RISKY, "observation": "features", "max_episode_steps": 203} | options
    env, params = make(**keywords)
    theirs = gym.make("Rodeo-v0", **keywords)
    weights, direction = np.random.default_rng(0).normal(0, 0.3, (2, *theirs.observation_space.shape, env.num_actions))

    def exact(weights):
        def policy(observation):
            scores = np.exp(observation @ weights)
            return scores / scores.sum()

        return evaluate(theirs, policy, batched=False)

    score = jax.value_and_grad(lambda each: env.expected_return(linear(each), params))
    returns, gradients = jax.jit(jax.vmap(score))(jnp.stack([weights, 0 * weights]))
    assert returns.tolist() == pytest.approx([exact(each).expected_return for each in (weights, 0 * weights)], rel=1e-5)
    assert float(env.best_return(params)) == pytest.approx(exact(weights).best_return, rel=1e-5)
    higher, lower = (exact(weights + sign * 1e-5 * direction).expected_return for sign in (1, -1))
    assert float((gradients[0] * direction).sum()) == pytest.approx((higher - lower) / 2e-5, rel=2e-3)


LEVELS = {"num_levels": 3, "start_level": 4, "size": 5, "kind": ["open", "maze"], "max_episode_steps": 12}


@pytest.fixture(scope="module")
def levels():
    """The JAX env of a set of levels, its parameters, and the uniform policy's report on the Gymnasium env."""
    env, params = make("RodeoProcgen-v0", **LEVELS)
    report = evaluate(gym.make("RodeoProcgen-v0", **LEVELS), lambda grid: np.full(8, 1 / 8))
    return env, params, report


def test_each_level_has_its_own_score_and_one_outside_the_set_has_nan(levels):
    env, params, report = levels

    def uniform_return(level):
        return env.expected_return(lambda grid: jnp.full(8, 1 / 8), params, level=level)

    by_level = jax.vmap(uniform_return)(jnp.arange(4, 8)).tolist()
    expected = [level.expected_return for level in report.levels.values()]
    assert by_level == pytest.approx([*expected, np.nan], 1e-5, nan_ok=True)


def test_the_best_return_is_the_mean_over_the_levels(levels):
    env, params, report = levels
    assert float(env.best_return(params)) == pytest.approx(report.best_return, rel=1e-5)


def test_episodes_of_levels_under_scan_have_the_exact_mean(levels):
    env, params, report = levels

    def episode(key):
        def play(state, key):
            action = jax.random.randint(jax.random.fold_in(key, 9), (), 0, 8)
            _, state, reward, done, info = env.step(key, state, action, params)
            return state, (reward, done, info["truncated"])

        rewards, done, truncated = jax.lax.scan(play, env.reset(key, params)[1], jax.random.split(key, 12))[1]
        return (rewards * (done.cumsum() == done)).sum(), truncated[-1] == ~done[:-1].any()

    returns, are_cut_off_in_time = jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), 20_000))
    assert float(returns.mean()) == pytest.approx(report.expected_return, abs=4 * float(returns.std()) / 20_000**0.5)
    assert are_cut_off_in_time.all()


def test_the_gradients_memory_does_not_follow_the_limit():
    def memory(limit):
        env, params = make("RodeoSmall-v0", max_episode_steps=limit)
        gradient = jax.jit(jax.grad(lambda weights: env.expected_return(linear(weights), params)))
        return gradient.lower(jnp.zeros((4, 8))).compile().memory_analysis().temp_size_in_bytes

    assert memory(10_000) < 5 * memory(100)


@pytest.mark.parametrize("keywords", [{"sigth": 1}, {"observation": "pixels"}, {"temper": 2}], ids=str)
def test_a_bad_keyword_is_refused_as_gym_make_refuses_it(keywords):
    with pytest.raises(ValueError) as theirs:
        gym.make("Rodeo-v0", **keywords)
    with pytest.raises(type(theirs.value)) as ours:
        make(**keywords)
    assert str(ours.value) == str(theirs.value)


def test_an_exact_return_that_cannot_fit_in_memory_is_refused():
    env, params = make(corral="classic-301")
    with pytest.raises(TooLargeError):
        env.best_return(params)


def test_an_action_out_of_range_is_paid_nan():
    env, params = make(corral=RISKY)
    key = jax.random.key(0)
    _, state = env.reset(key, params)
    _, _, reward, _, _ = env.step(key, state, 8, params)
    assert np.isnan(reward)


def test_a_policy_that_gives_no_probabilities_scores_nan():
    env, params = make(corral=RISKY)
    assert np.isnan(env.expected_return(lambda cells: jnp.ones(8), params))


def test_nothing_else_imports_jax():
    code = "import sys, rodeo_agents.grading, rodeo_agents.assessment, rodeo_agents.studies, rodeo_env.notebook"
    assert run_python(code + "; print('jax' in sys.modules)") == "False"


@pytest.mark.parametrize("kind", ["index", "features"])
def test_in_64_bits_it_steps_and_agrees_with_evaluate(kind):
    keywords = {"observation": kind, "temper": 0.8, "lethal": True}
    chances = np.arange(1, 9) / 36
    with jax.enable_x64(True):
        env, _ = make("RodeoSmall-v0", **keywords)
        keys = jax.random.split(jax.random.key(0), 20)

        def step(state, key):
            _, state, reward, *_ = env.step(key, state, env.action_space().sample(key), None)
            return state, reward

        assert set(jax.lax.scan(step, env.reset(keys[0])[1], keys)[1].tolist()) <= {-1, -1001}
        returns = float(env.expected_return(lambda observation: jnp.asarray(chances))), float(env.best_return())
    result = evaluate(gym.make("RodeoSmall-v0", **keywords), lambda observation: chances)
    assert returns == pytest.approx((result.expected_return, result.best_return), rel=1e-9)


def test_a_softmax_in_bfloat16_is_scored():
    env, _ = make("RodeoSmall-v0")
    logits = jnp.linspace(0, 1.3, 8)
    narrow, wide = (env.expected_return(lambda _, t=t: jax.nn.softmax(logits.astype(t))) for t in (jnp.bfloat16, float))
    assert float(narrow) == pytest.approx(float(wide), rel=1e-2)


@pytest.mark.parametrize("kind", KINDS)
def test_spaces_are_sampled_with_a_key(kind):
    env, _ = make("RodeoSmall-v0", observation=kind)
    key = jax.random.key(0)
    space = env.observation_space()
    observation, _ = env.reset(key)
    sample = space.sample(key)
    assert space.contains(observation)
    assert space.contains(sample)
    assert sample.shape == observation.shape
    assert set(jax.vmap(env.action_space().sample)(jax.random.split(key, 200)).tolist()) == set(range(8))


@pytest.mark.parametrize("limit", [0, -1, 2**31, 2.5])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match="max_steps_in_episode"):
        make("RodeoSmall-v0")[1].replace(max_steps_in_episode=limit)
