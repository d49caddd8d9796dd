"""A wrapper without memory is followed. Any other is refused, by what it does."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from rodeo_env import Game, NotExactError, RodeoEnv, evaluate, lost_rounds, simulate, solve

from helpers import epsilon_greedy, plain_play

GAME = Game("small")
BEST = solve(GAME).policy.astype(int)


def indexed(**keywords):
    return gym.make("RodeoSmall-v0", observation="index", **keywords)


def best(states):
    return BEST[states]


class Reversed(gym.ObservationWrapper):
    def observation(self, state):
        return GAME.n_states - 1 - state


class AsDict(gym.Wrapper):
    """It is no ObservationWrapper, and it reads the env."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Dict(state=env.observation_space, mask=spaces.MultiBinary(8))

    def reset(self, **keywords):
        state, info = self.env.reset(**keywords)
        return {"state": state, "mask": info["action_mask"]}, info

    def step(self, action):
        state, *rest, info = self.env.step(action)
        return {"state": state, "mask": info["action_mask"]}, *rest, info


class TurnedByState(gym.ActionWrapper):
    def action(self, action):
        return (action + self.unwrapped.state) % 8


class AsOffsets(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.MultiDiscrete([2, 4])

    def action(self, action):
        return int(4 * action[0] + action[1])


def peeking():
    env = indexed()
    return wrappers.TransformObservation(env, lambda _: env.unwrapped.state + 1, spaces.Discrete(GAME.n_states + 1))


FOLLOWED = {
    "observation": (lambda: Reversed(indexed()), lambda states: BEST[::-1][states]),
    "plain wrapper": (lambda: AsDict(indexed()), lambda seen: BEST[seen["state"]]),
    "closure": (peeking, lambda states: BEST[states - 1]),
    "action": (lambda: TurnedByState(indexed()), lambda states: (BEST[states] - states) % 8),
    "other action space": (lambda: AsOffsets(indexed()), lambda state: divmod(int(BEST[state]), 4)),
    "one-hot": (lambda: wrappers.FlattenObservation(indexed()), lambda hot: BEST[hot.argmax(axis=-1)]),
    "rewards": (lambda: wrappers.NormalizeReward(wrappers.ClipReward(indexed(), -0.5, 0)), best),
    "sync": (lambda: gym.vector.SyncVectorEnv([lambda: Reversed(indexed())] * 3), lambda states: BEST[::-1][states]),
    "native": (
        lambda: wrappers.vector.TransformAction(gym.make_vec("RodeoSmall-v0", 5, observation="index"), lambda a: 7 - a),
        lambda states: 7 - BEST[states],
    ),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_a_wrapper_without_memory_is_followed(name):
    make, policy = FOLLOWED[name]
    assert evaluate(make(), policy).gap < 1e-8
    assert lost_rounds(make(), policy).total < 1e-6
    assert abs(simulate(make(), policy, 10).gap) < 1e-8
    assert solve(make()).t_star == pytest.approx(15.17028178)


def test_probabilities_pass_through_an_action_wrapper():
    table = epsilon_greedy(GAME, 0.1)
    turned = np.array([np.roll(row, -state) for state, row in enumerate(table)])
    assert evaluate(TurnedByState(indexed()), turned).gap == pytest.approx(evaluate(indexed(), table).gap)


def test_a_normaliser_is_frozen_and_the_env_is_left_as_it_was():
    env = wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(gym.make("RodeoSmall-v0")))
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(8, size=30):
        env.step(action)
    twin = copy.deepcopy(env)
    mean = env.env.obs_rms.mean.copy()
    deviation = np.sqrt(env.env.obs_rms.var + 1e-8)

    def policy(scaled):
        cells = np.rint(scaled * deviation + mean).astype(int).tolist()
        return BEST[GAME.encode(cells[:2], cells[2:])]

    assert evaluate(env, policy).gap < 1e-8
    assert abs(simulate(env, policy, 10).gap) < 1e-8
    for action in range(200):
        result = env.step(action % 8)[:4]
        np.testing.assert_equal(result, twin.step(action % 8)[:4])
        _, _, terminated, truncated = result
        if terminated or truncated:
            break
    assert env.return_queue == twin.return_queue


class Slippery(RodeoEnv):
    chance = 0.5

    def step(self, action):
        return super().step(self.np_random.integers(8) if self.np_random.random() < self.chance else action)


class SeldomSlippery(Slippery):
    chance = 1e-7


class Trapdoor(RodeoEnv):
    def step(self, action):
        result = super().step(action)
        if self.position == ((1, 3), (2, 5)):
            self._cells = self.game.start_cells
        return self.state, *result[1:]


class Repeat(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result if result[2] or result[3] else self.env.step(action)


class Impatient(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated or self.unwrapped.rounds >= 60, info


class OtherStart(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options={"bull": (6, 0)})


def subclass(env_class):
    return wrappers.TimeLimit(env_class("small", observation="index"), 200)


CHANGE_THE_GAME = {
    "StickyAction": lambda: wrappers.StickyAction(indexed(), 0.25),
    "Slippery": lambda: subclass(Slippery),
    "SeldomSlippery": lambda: subclass(SeldomSlippery),
    "Repeat": lambda: Repeat(indexed()),
    "Trapdoor": lambda: subclass(Trapdoor),
}
REFUSED = CHANGE_THE_GAME | {
    "Impatient": lambda: Impatient(indexed()),
    "OtherStart": lambda: OtherStart(indexed()),
    "DelayObservation": lambda: wrappers.DelayObservation(indexed(), 1),
    "AsyncVectorEnv": lambda: gym.make_vec("rodeo_env:RodeoSmall-v0", 2, "async", observation="index"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_env_that_cannot_be_followed_is_refused_by_name_and_simulated(name):
    env = REFUSED[name]()
    with pytest.raises(NotExactError, match=f"{name}.*simulate"):
        evaluate(env, best)
    assert simulate(env, best, 10).episodes == 10
    env.close()


@pytest.mark.parametrize("name", CHANGE_THE_GAME)
def test_solve_refuses_a_changed_game(name):
    with pytest.raises(NotExactError, match=f"{name}.*unwrapped.game"):
        solve(CHANGE_THE_GAME[name]())


@pytest.mark.parametrize("wrap", [lambda env: wrappers.FrameStackObservation(env, 2), wrappers.TimeAwareObservation])
def test_memory_in_the_observation_is_refused_but_leaves_the_game(wrap):
    env = wrap(gym.make("RodeoSmall-v0"))
    with pytest.raises(NotExactError, match=r"memory.*simulate"):
        evaluate(env, lambda seen: 0)
    assert solve(env).t_star == pytest.approx(15.17028178)


@pytest.mark.parametrize("name", ["StickyAction", "Slippery", "Trapdoor", "DelayObservation"])
def test_simulating_agrees_with_plain_play(name):
    result = simulate(REFUSED[name](), best, 600)
    mean, error = plain_play(REFUSED[name](), lambda state, _: BEST[state], 600)
    assert result.expected_return == pytest.approx(mean, abs=4 * np.hypot(error, result.standard_error * 15.2))


def test_levels_are_scored_through_a_wrapper():
    def make():
        return gym.make("RodeoProcgen-v0", num_levels=3, max_episode_steps=50)

    def policy(grids):
        return grids.reshape(len(grids), 4, -1)[:, 2].argmax(axis=1) % 8

    assert evaluate(wrappers.FlattenObservation(make()), policy) == evaluate(make(), policy)


def test_solve_refuses_a_wrapper_that_offers_fewer_moves():
    env = wrappers.TransformAction(indexed(), lambda action: action // 2 * 2, spaces.Discrete(8))
    with pytest.raises(NotExactError, match="only some"):
        solve(env)
    assert evaluate(env, best) == evaluate(indexed(), BEST // 2 * 2)


def test_a_timed_policy_is_followed_through_wrappers():
    env = Reversed(TurnedByState(indexed(max_episode_steps=25)))
    table = epsilon_greedy(GAME, 0.1)
    turned = np.array([np.roll(row, -state) for state, row in enumerate(table)])[::-1]
    report = evaluate(env, lambda states, rounds_left: turned[states])
    assert report.gap == pytest.approx(evaluate(indexed(), table, limit=25).gap)


def test_a_wrapper_from_code_with_no_module_is_left_as_it_was():
    names = {"gym": gym}
    exec("class Flipped(gym.ObservationWrapper):\n    def observation(self, cells):\n        return cells[::-1]", names)
    env = names["Flipped"](gym.make("RodeoSmall-v0"))
    env.reset(seed=0, options={"bull": (1, 2)})
    evaluate(env, lambda cells: 0)
    assert env.unwrapped.position == ((1, 2), (6, 6))
    assert env.reset()[0].tolist() == [6, 6, 0, 0]
