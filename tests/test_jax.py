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


def states_of(game, numbers, level=0):
    bulls, robots = (game.coordinates[cells] @ (game.corral.shape[1], 1) for cells in game.split(numbers))
    return State(*(jnp.asarray(each, jnp.int32) for each in (0 * bulls + level, bulls, robots, 0 * bulls)))


@pytest.mark.parametrize("keywords", GAMES, ids=lambda keywords: keywords.get("observation", "cells"))
def test_moves_observations_and_masks(keywords, monkeypatch):
    (env, params), theirs = make(**keywords), gym.make("Rodeo-v0", **keywords).unwrapped
    game, draws = theirs.game, (np.arange(120) + 0.5) / 120  # every chance here is a multiple of 1/120
    numbers = np.flatnonzero(~game.is_finished(np.arange(game.n_states)))
    states = states_of(game, numbers)
    shown, masks = jax.vmap(lambda state: (env.get_obs(state, params), env.action_mask(state, params)))(states)
    for number, observation, mask in zip(numbers, np.asarray(shown), np.asarray(masks), strict=True):
        expected, info = theirs.reset(options=dict(zip(("bull", "robot"), game.decode(number), strict=True)))
        assert np.allclose(observation, expected, atol=1e-6)
        assert np.array_equal(mask, info["action_mask"])
    env, params = make(**keywords | {"observation": "index"})
    monkeypatch.setattr(jax.random, "uniform", lambda draw: draw)
    monkeypatch.setattr(jax.random, "fold_in", lambda draw, _: draw)
    step = jax.vmap(jax.vmap(jax.vmap(env.step, (0, None, None, None)), (None, None, 0, None)), (None, 0, None, None))
    _, _, rewards, done, info = jax.jit(step)(draws, states, jnp.arange(game.n_actions), params)
    found = np.stack([info["final_observation"], rewards, done], axis=3)
    for number, by_action in zip(numbers.tolist(), found, strict=True):
        for action, outcomes in theirs.P[number].items():
            expected = [outcome for chance, *outcome in outcomes for _ in range(round(120 * chance))]
            assert sorted(by_action[action].tolist()) == sorted(expected)


def linear(weights):
    return lambda observation: jax.nn.softmax(observation.ravel() @ weights)


@pytest.mark.parametrize("options", [{}, {"lethal": True, "temper": 0.7, "can_wait": True, "random_start": True}])
def test_the_score_and_its_gradient(options):
    keywords = {"corral": RISKY, "observation": "features", "max_episode_steps": 203} | options
    (env, params), theirs = make(**keywords), gym.make("Rodeo-v0", **keywords)
    weights, direction = np.random.default_rng(0).normal(0, 0.3, (2, *theirs.observation_space.shape, env.num_actions))

    def exact(weights):
        return evaluate(theirs, lambda seen: (scores := np.exp(seen @ weights)) / scores.sum(), batched=False)

    score = jax.value_and_grad(lambda each: env.expected_return(linear(each), params))
    returns, gradients = jax.jit(jax.vmap(score))(jnp.stack([weights, 0 * weights]))
    assert returns.tolist() == pytest.approx([exact(each).expected_return for each in (weights, 0 * weights)], rel=1e-5)
    assert float(env.best_return(params)) == pytest.approx(exact(weights).best_return, rel=1e-5)
    higher, lower = (exact(weights + sign * 1e-5 * direction).expected_return for sign in (1, -1))
    assert float((gradients[0] * direction).sum()) == pytest.approx((higher - lower) / 2e-5, rel=2e-3)


def test_levels_under_scan_and_their_scores():
    keywords = {"num_levels": 3, "start_level": 4, "size": 5, "kind": ["open", "maze"], "max_episode_steps": 12}
    (env, params), uniform = make("RodeoProcgen-v0", **keywords), lambda grid: jnp.full(8, 1 / 8)
    report = evaluate(gym.make("RodeoProcgen-v0", **keywords), lambda grid: np.full(8, 1 / 8))
    by_level = jax.vmap(lambda level: env.expected_return(uniform, params, level=level))(jnp.arange(4, 8)).tolist()
    assert by_level == pytest.approx(
        [*(each.expected_return for each in report.levels.values()), np.nan], 1e-5, nan_ok=True
    )
    assert float(env.best_return(params)) == pytest.approx(report.best_return, rel=1e-5)

    def episode(key):
        def play(state, key):
            _, state, reward, done, info = env.step(
                key, state, jax.random.randint(jax.random.fold_in(key, 9), (), 0, 8), params
            )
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


def test_bad_input():
    for keywords in ({"sigth": 1}, {"observation": "pixels"}, {"temper": 2}):
        with pytest.raises(ValueError) as theirs:
            gym.make("Rodeo-v0", **keywords)
        with pytest.raises(type(theirs.value)) as ours:
            make(**keywords)
        assert str(ours.value) == str(theirs.value)
    env, params = make(corral="classic-301")
    with pytest.raises(TooLargeError):
        env.best_return(params)
    env, params = make(corral=RISKY)
    assert np.isnan(env.step(jax.random.key(0), env.reset(jax.random.key(0), params)[1], 8, params)[2])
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
        found = float(env.expected_return(lambda observation: jnp.asarray(chances))), float(env.best_return())
    result = evaluate(gym.make("RodeoSmall-v0", **keywords), lambda observation: chances)
    assert found == pytest.approx((result.expected_return, result.best_return), rel=1e-9)


def test_a_softmax_in_bfloat16_is_scored():
    env, _ = make("RodeoSmall-v0")
    logits = jnp.linspace(0, 1.3, 8)
    narrow, wide = (env.expected_return(lambda _, t=t: jax.nn.softmax(logits.astype(t))) for t in (jnp.bfloat16, float))
    assert float(narrow) == pytest.approx(float(wide), rel=1e-2)


@pytest.mark.parametrize("kind", KINDS)
def test_spaces_are_sampled_with_a_key(kind):
    env, key = make("RodeoSmall-v0", observation=kind)[0], jax.random.key(0)
    space, shown = env.observation_space(), env.reset(key)[0]
    assert space.contains(shown) and space.contains(space.sample(key)) and space.sample(key).shape == shown.shape
    assert set(jax.vmap(env.action_space().sample)(jax.random.split(key, 200)).tolist()) == set(range(8))


@pytest.mark.parametrize("limit", [0, -1, 2**31, 2.5])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match="max_steps_in_episode"):
        make("RodeoSmall-v0")[1].replace(max_steps_in_episode=limit)
