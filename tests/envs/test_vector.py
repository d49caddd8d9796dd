import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from rodeo_env import RodeoVectorEnv
from rodeo_env.envs.observations import KINDS

SETTINGS = {"corral": ["B...", ".X..", "...C"], "max_episode_steps": 6}


def assert_same(ours, theirs):
    """Assert that two results are equal. An info key that no env has may be left out, or have an empty mask."""
    if isinstance(theirs, dict):
        for key, value in ours.items():
            if key in theirs:
                assert_same(value, theirs[key])
            else:
                assert not value.any()
        assert theirs.keys() <= ours.keys()
    elif isinstance(theirs, tuple) or getattr(theirs, "dtype", None) == np.dtype(object):
        for our_part, their_part in zip(ours, theirs, strict=True):
            assert_same(our_part, their_part)
    else:
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"lethal": True, "can_wait": True, "random_start": True}], ids=["plain", "all"]
)
def test_it_returns_what_single_envs_would(mode, kind, options):
    keywords = SETTINGS | options | {"observation": kind}
    ours = gym.make_vec("Rodeo-v0", 5, autoreset_mode=mode, **keywords)
    theirs = gym.make_vec("Rodeo-v0", 5, "sync", vector_kwargs={"autoreset_mode": mode}, **keywords)
    assert isinstance(ours, RodeoVectorEnv)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    ours.action_space.seed(0)
    endings = 0
    for _ in range(60):
        actions = ours.action_space.sample()
        step = ours.step(actions)
        assert_same(step, theirs.step(actions))
        _, _, terminated, truncated, _ = step
        ended = terminated | truncated
        endings += terminated.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            mask = {"reset_mask": ended}
            assert_same(ours.reset(options=mask), theirs.reset(options=dict(mask)))
            assert list(mask) == ["reset_mask"]
    assert endings > 5


def test_seeds_may_be_a_list():
    envs = gym.make_vec("Rodeo-v0", 3, random_start=True)
    first = envs.reset(seed=[5, 5, 9])[0]
    assert first[0].tolist() == first[1].tolist() != first[2].tolist()
    with pytest.raises(ValueError, match="seed"):
        envs.reset(seed=[1, 2])


def test_each_has_its_own_metadata_and_limit():
    plain = gym.make_vec("Rodeo-v0", 1)
    other = gym.make_vec("Rodeo-v0", 1, autoreset_mode="SameStep", max_episode_steps=-1)
    assert plain.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    assert plain.max_episode_steps == 200
    assert other.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    assert other.max_episode_steps is None


@pytest.mark.parametrize("actions", [[0, -1], [0, 8], [0.0, 1.0], [0], [[0], [1]], [True, False]])
def test_bad_actions_change_nothing(actions):
    envs = gym.make_vec("Rodeo-v0", 2)
    envs.reset(seed=0)
    twin = copy.deepcopy(envs)
    with pytest.raises(ValueError, match="action"):
        envs.step(actions)
    for _ in range(9):
        assert data_equivalence(envs.step([7, 7]), twin.step([7, 7]), exact=True)


def test_without_autoreset_a_finished_env_stays_finished():
    envs = gym.make_vec("Rodeo-v0", 1, autoreset_mode="Disabled")
    envs.reset(options={"bull": (5, 6), "robot": (6, 3)})
    for expected_reward in (-1, 0, 0):
        observations, rewards, terminated, _, _ = envs.step([2])
        assert observations.tolist() == [[6, 6, 6, 4]]
        assert rewards[0] == expected_reward
        assert terminated[0]


def test_it_renders_each_env():
    envs = gym.make_vec("RodeoSmall-v0", 2, render_mode="ansi")
    envs.reset()
    assert envs.render() == (f"{envs.game.corral}\n",) * 2
