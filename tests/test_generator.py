import math
import random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rodeo_agents import HeuristicAgent, QLearningAgent, RandomAgent, ValueIterationAgent
from rodeo_env import Corral, Game, RegretWrapper, evaluate, solve, time_limit
from rodeo_env.core.distances import UNREACHABLE, bull_distances

from helpers import EVERY_OPTION, run_python, uniform_policy

PINNED = {
    "open": ("...#...", ".....#.", ".#....C", "....#..", ".B.....", "#....#.", "..#...X"),
    "rooms": ("...#...", ".B.....", "...#..C", "#####.#", ".......", "...#...", "X..#..."),
    "maze": (".#.....", ".#####X", ".#.....", ".#.###.", "...#.#.", "####.#.", "...B..C"),
}

kinds = st.sampled_from(["open", "rooms", "maze"])
sides = st.integers(4, 14)


@given(kinds, sides, sides, st.integers(0, 2**40), st.none() | st.floats(0, 0.6))
def test_a_generated_corral_is_connected_finite_and_as_dense_as_asked(kind, height, width, seed, density):
    corral = Corral.generate((height, width), seed, kind, density)
    game = Game(corral)
    assert corral.shape == (height, width)
    assert solve(game, 1e-3).t_star < math.inf
    assert bull_distances(game, game.pens).max() < UNREACHABLE
    if density is not None:
        assert corral.walls.sum() == round(density * height * width)


@pytest.mark.parametrize("options", EVERY_OPTION[1::3], ids=str)
def test_t_star_is_finite_under_the_given_rules(options):
    assert solve(Game(Corral.generate(7, 1, "rooms", **options), **options)).t_star < math.inf


def test_a_seed_gives_the_same_corral_in_any_process():
    code = (
        "from rodeo_env import Corral; print([Corral.generate(9, 3, kind).rows for kind in ('open', 'rooms', 'maze')])"
    )
    random.seed(5)
    state = random.getstate()
    assert run_python(code) == str([Corral.generate(9, 3, kind).rows for kind in ("open", "rooms", "maze")])
    assert random.getstate() == state


def test_different_seeds_give_different_corrals():
    assert len({Corral.generate(9, seed) for seed in range(20)}) == 20


def test_levels_never_change():
    """Published results name levels by number."""
    assert {kind: Corral.generate(7, 0, kind).rows for kind in ("open", "rooms", "maze")} == PINNED


@pytest.mark.parametrize(
    "bad", [{"size": 3}, {"size": 102}, {"size": 9.0}, {"seed": -1}, {"kind": "cave"}, {"density": 0.9}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Corral.generate(**bad)


def test_the_decoy_punishes_greedy_luring():
    env = gym.make("Rodeo-v0", corral="decoy")
    assert evaluate(env, HeuristicAgent(env)).gap > 1


def test_procgen_draws_from_its_set():
    env = gym.make("RodeoProcgen-v0", num_levels=3, start_level=10)
    seen = set()
    for seed in range(30):
        grid, info = env.reset(seed=seed)
        corral = Corral.generate(7, info["level"])
        seen.add(env.step(0)[4]["level"])
        assert np.array_equal(grid[0], corral.walls)
        assert grid[2][corral.bull] == grid[3][corral.robot] == 1
    assert seen == {10, 11, 12}
    assert env.reset(options={"level": 500})[1]["level"] == 500


def test_procgen_is_scored_on_each_level_and_over_the_set():
    env = gym.make("RodeoProcgen-v0", num_levels=4, start_level=2, max_episode_steps=200)
    report = evaluate(env, uniform_policy)
    singles = {
        level: evaluate(gym.make("Rodeo-v0", corral=Corral.generate(7, level)), uniform_policy) for level in range(2, 6)
    }
    assert report.levels == singles
    rounds = sum(single.capped_rounds for single in singles.values())
    best_rounds = sum(single.best_capped_rounds for single in singles.values())
    assert report.capped_rounds == pytest.approx(rounds / 4)
    assert report.gap == pytest.approx(rounds / best_rounds - 1)


def test_an_endless_set_of_levels_has_no_exact_score():
    with pytest.raises(ValueError, match="endless"):
        evaluate(gym.make("RodeoProcgen-v0", num_levels=0), uniform_policy)


@pytest.mark.parametrize("needs_one_game", [QLearningAgent, solve, time_limit])
def test_a_set_of_levels_is_refused_where_one_game_is_needed(needs_one_game):
    env = gym.make("RodeoProcgen-v0", num_levels=4, start_level=2, max_episode_steps=200)
    with pytest.raises(ValueError, match="one game"):
        needs_one_game(env)


@pytest.mark.parametrize("build", [ValueIterationAgent, HeuristicAgent, RandomAgent])
def test_agents_that_do_not_learn_play_any_level(build):
    env = gym.make("RodeoProcgen-v0", num_levels=3, lethal=True, max_episode_steps=50)
    agent = build(env)
    games = [env.unwrapped.game_at(level) for level in range(3)]
    assert list(evaluate(env, agent).levels.values()) == [evaluate(game, build(game), limit=50) for game in games]
    grids = np.stack([env.reset(options={"level": level})[0] for level in range(3)])
    alone = [build(game).action_probabilities(game.corral.bull + game.corral.robot) for game in games]
    assert np.array_equal(agent.action_probabilities(grids), alone)


def test_procgens_limit_fits_all_of_its_default_levels():
    env = gym.make("RodeoProcgen-v0")
    assert max(time_limit(env.unwrapped.game_at(level)) for level in env.unwrapped.levels) <= env.spec.max_episode_steps


def test_regret_follows_the_level():
    env = RegretWrapper(gym.make("RodeoProcgen-v0", num_levels=5))
    for seed in range(5):
        env.reset(seed=seed)
        action = ValueIterationAgent(env.unwrapped.game).solution.action(*env.unwrapped.position)
        assert env.step(action)[4]["regret"] < 1e-6
