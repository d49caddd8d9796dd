"""`simulate`, held to exact scores."""

import copy
import random
import sys
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import softmax

from rodeo_agents import HeuristicAgent, RandomAgent
from rodeo_env import Game, evaluate, simulate, solve

from helpers import epsilon_greedy, plain_play


def test_the_heuristic_is_scored_closely_from_2000_episodes():
    env = gym.make("Rodeo-v0")
    agent = HeuristicAgent(env)
    result = simulate(gym.make_vec("Rodeo-v0", 500), agent, 2000)
    exact = evaluate(env, agent)
    low, high = result.interval
    assert result.standard_error < 0.001
    assert high - low < 0.025
    assert low < exact.gap < high
    assert result.gap == pytest.approx(exact.gap, abs=4 * result.standard_error)
    assert (result.best_return, result.pen_rate) == pytest.approx((exact.best_return, 1))


def soft(game):
    return softmax(-solve(game).q_values(np.arange(game.n_states)).clip(0, 1e6) / 0.1, axis=1)


@pytest.mark.parametrize(
    ("name", "table", "episodes"),
    [
        ("Rodeo-v0", lambda game: epsilon_greedy(game, 0.01), 300),
        ("RodeoKiller-v0", lambda game: epsilon_greedy(game, 0.001), 100),
        ("RodeoSmall-v0", lambda game: epsilon_greedy(game, 1), 30),
        ("RodeoSmall-v0", soft, 100),
    ],
)
def test_the_interval_covers(name, table, episodes):
    envs = gym.make_vec(name, episodes)
    table = table(envs.game)
    exact = evaluate(envs, table).gap
    intervals = [simulate(envs, table, episodes, seed).interval for seed in range(40)]
    assert sum(low <= exact <= high for low, high in intervals) >= 36


@pytest.mark.parametrize(
    "make",
    [
        lambda **keywords: gym.make("RodeoSmall-v0", **keywords),
        *(
            lambda mode=mode, **keywords: gym.make_vec("RodeoSmall-v0", 64, autoreset_mode=mode, **keywords)
            for mode in ("NextStep", "SameStep", "Disabled")
        ),
        lambda **keywords: gym.make_vec("RodeoSmall-v0", 7, "sync", **keywords),
    ],
)
def test_every_kind_of_env_gives_the_exact_gap_within_its_error(make):
    env = make(observation="index", random_start=True, lethal=True)
    table = epsilon_greedy(Game("small", lethal=True), 0.2)
    result = simulate(env, table, 500, limit=30)
    assert result.gap == pytest.approx(evaluate(env, table, limit=30).gap, abs=4 * result.standard_error)


def test_a_set_of_levels():
    env = gym.make("RodeoProcgen-v0", num_levels=4, max_episode_steps=60)
    result = simulate(env, RandomAgent(env), 300)
    assert result.gap == pytest.approx(evaluate(env, RandomAgent(env)).gap, abs=4 * result.standard_error)


def test_the_agents_own_draws_are_the_users_to_seed():
    env = gym.make("RodeoSmall-v0", observation="index")
    best = solve(Game("small")).policy

    def textbook(state):
        return random.randrange(8) if random.random() < 0.1 else best[state]

    random.seed(0)
    first = simulate(env, textbook, 400)
    other = simulate(env, textbook, 400)
    random.seed(0)
    assert simulate(env, textbook, 400) == first != other
    assert first.gap == pytest.approx(
        evaluate(env, epsilon_greedy(Game("small"), 0.1)).gap, abs=4 * first.standard_error
    )


def test_memory_is_carried_and_wiped_between_episodes():
    env = gym.make("RodeoSmall-v0", observation="index")
    best = solve(Game("small")).policy

    class ByState:
        def predict(self, states, state=None, episode_start=None, deterministic=True):
            done = 0 if state is None else state
            return np.full(len(states), 6) if done < 3 else best[states], done + 1

    class ByReset:
        def reset(self):
            self.done = 0

        def __call__(self, state):
            self.done += 1
            return 6 if self.done <= 3 else int(best[state])

    exact = evaluate(env, lambda states, rounds_left: np.full(len(states), 6) if rounds_left > 197 else best[states])
    envs = gym.make_vec("RodeoSmall-v0", 8, observation="index")
    for played_on, agent in product((env, envs), (ByState(), ByReset(), ByReset().__call__)):
        result = simulate(played_on, agent, 150, reset=not isinstance(agent, ByState))
        assert result.gap == pytest.approx(exact.gap, abs=4 * result.standard_error)
        assert result.standard_error < exact.gap / 5


def test_an_env_that_is_easier_than_the_game_is_refused():
    class Shortcut(gym.Wrapper):
        def step(self, action):
            self.unwrapped._cells = self.unwrapped.game.locate((2, 3), (3, 0))
            return self.env.step(2)

    with pytest.raises(ValueError, match="easier"):
        simulate(Shortcut(gym.make("RodeoSmall-v0")), lambda cells: 0, 20)


def one_step_planner(env, clone):
    """Return a policy that tries each action on a copy of the env, which `clone` makes."""
    values = solve(Game("small")).values

    def policy(_):
        next_states = [clone(env.unwrapped).step(action)[0] for action in range(8)]
        return int(np.argmin(values[next_states]))

    return policy


def test_a_planner_that_copies_the_env_gets_the_score_of_plain_play():
    env = gym.make("RodeoSmall-v0", observation="index")
    planner = one_step_planner(env, copy.copy)
    result = simulate(env, planner, 200)
    mean, error = plain_play(env, lambda state, _: planner(state), 200)
    assert result.expected_return == pytest.approx(mean, abs=4 * np.hypot(error, result.standard_error * 15.2))


def test_a_planner_whose_copies_foresee_the_bull_is_refused():
    env = gym.make("RodeoSmall-v0", observation="index")
    with pytest.raises(ValueError, match=r"foresees.*np_random = "):  # a deep copy draws what the bull will
        simulate(env, one_step_planner(env, copy.deepcopy), 200)


def test_a_seed_settles_the_draws_of_a_wrapper_and_of_the_action_space():
    class Noisy(gym.ActionWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.rng = np.random.default_rng()

        def action(self, action):
            return action if self.rng.random() < 0.5 else 2

    env = Noisy(gym.make("RodeoSmall-v0"))
    first, again, other = (simulate(env, lambda _: env.action_space.sample(), 5, seed) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_to_someone_who_watches(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("rodeo_env.adapters.public.scoring.QUIET_SECONDS", 0)
    simulate(Game("small"), lambda cells: 0, 3)
    evaluate(Game("small"), lambda cells: 0, limit=10)
    out, err = capsys.readouterr()
    assert out == ""
    if is_terminal:
        assert "episode 1 of 3" in err
        assert "asking the policy" in err
        assert err.endswith(" \r")
    else:
        assert err == ""
