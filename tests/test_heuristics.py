import gymnasium as gym
import numpy as np
import pytest

from rodeo_agents import HeuristicAgent, QLearningAgent
from rodeo_env import Corral, Game, capped_score, evaluate, solve
from rodeo_env.heuristics import WEIGHTS, Estimate, LowerBound

from helpers import EVERY_OPTION, option_id, rough_corral


def finite_errors(heuristic):
    """Return T* minus the heuristic in each unfinished state with a finite T*, and the mean of those T*."""
    values = solve(heuristic.game).values
    states = np.flatnonzero((values > 0) & np.isfinite(values))
    return values[states] - heuristic.batch(*heuristic.game.split(states)), values[states].mean()


@pytest.mark.parametrize("options", EVERY_OPTION, ids=option_id)
def test_the_lower_bound_never_exceeds_t_star(options):
    seed = EVERY_OPTION.index(options)
    generated = [Corral.generate((7, 11), seed, kind) for kind in ("open", "rooms", "maze")]
    for corral in (*generated, *(rough_corral(10 * seed + more, 9) for more in range(4))):
        game = Game(corral, **options)
        bounds = LowerBound(game).batch(*game.split(np.arange(game.n_states)))
        assert (bounds <= solve(game, 1e-7).values * (1 + 1e-7)).all()


def test_the_lower_bound_is_close():
    assert finite_errors(LowerBound(Game()))[0].mean() < 6


@pytest.mark.parametrize("corral", ["classic", "classic-25"])
def test_the_estimate_is_within_five_percent(corral):
    errors, mean = finite_errors(Estimate(Game(corral)))
    assert np.abs(errors).mean() < 0.05 * mean


def test_the_estimate_is_its_five_terms():
    assert Estimate(Game())((0, 0), (12, 12)) == pytest.approx(np.dot(WEIGHTS, [1, 12, 9, 4, 0]))


def test_both_heuristics_are_zero_with_the_bull_in_the_pen():
    assert Estimate(Game())((6, 6), (0, 0)) == LowerBound(Game())((6, 6), (0, 0)) == 0


def test_the_agent_is_within_ten_percent_on_the_classic():
    env = gym.make("Rodeo-v0")
    report = evaluate(env, HeuristicAgent(env))
    assert report.gap < 0.1
    assert report.pen_probability == 1


def test_the_agent_pens_the_bull_where_no_solve_can():
    env = gym.make("Rodeo-v0", corral="classic-501", max_episode_steps=2000)
    agent = HeuristicAgent(env)
    observation, _ = env.reset(seed=0)
    ended = False
    while not ended:
        observation, _, terminated, truncated, info = env.step(agent.predict(observation)[0])
        ended = terminated or truncated
    assert info["is_success"]
    assert env.unwrapped.rounds >= 500


def test_the_estimate_gives_q_learning_a_head_start():
    env = gym.make("Rodeo-v0")
    plain = QLearningAgent(env, seed=0)
    helped = QLearningAgent(env, seed=0)
    helped.start_from(Estimate(env).batch)
    assert capped_score(env, helped.learn(3_000_000)).gap < capped_score(env, plain.learn(3_000_000)).gap / 2


@pytest.mark.parametrize(
    "game", [Game("small"), Game("maze", lethal=True, can_wait=True), Game("two-pens", temper=0.6)], ids=repr
)
def test_the_whole_table_has_the_moves_of_looking_ahead(game, monkeypatch):
    observations = HeuristicAgent(game).observer.batch(*game.split(np.arange(game.n_states)))
    at_once = HeuristicAgent(game).predict(observations)[0]
    monkeypatch.setattr("rodeo_agents.heuristic.STATES_PER_LOOK", 0)
    assert np.array_equal(HeuristicAgent(game).predict(observations)[0], at_once)
