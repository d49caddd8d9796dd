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
    """An info key that no env has may be left out, or be there with an empty mask."""
    if isinstance(theirs, dict):
        for key, value in ours.items():
            if key in theirs:
                assert_same(value, theirs[key])
            else:
                assert not value.any()
        assert theirs.keys() <= ours.keys()
    elif isinstance(theirs, tuple) or getattr(theirs, "dtype", None) == np.dtype(object):
        for own, other in zip(ours, theirs, strict=True):
            assert_same(own, other)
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
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    ours.action_space.seed(0)
    endings = 0
    for _ in range(60):
        actions = ours.action_space.sample()
        step = ours.step(actions)
        assert_same(step, theirs.step(actions))
        ended = step[2] | step[3]
        endings += step[2].sum()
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
    plain, other = (
        gym.make_vec("Rodeo-v0", 1),
        gym.make_vec("Rodeo-v0", 1, autoreset_mode="SameStep", max_episode_steps=-1),
    )
    assert (plain.metadata["autoreset_mode"], plain.max_episode_steps) == (AutoresetMode.NEXT_STEP, 200)
    assert (other.metadata["autoreset_mode"], other.max_episode_steps) == (AutoresetMode.SAME_STEP, None)


@pytest.mark.parametrize("actions", [[0, -1], [0, 8], [0.0, 1.0], [0], [[0], [1]], [True, False]])
def test_bad_actions_change_nothing(actions):
    envs = gym.make_vec("Rodeo-v0", 2)
    envs.reset(seed=0)
    twin = copy.deepcopy(envs)
    with pytest.raises(ValueError, match="action"):
        envs.step(actions)
    assert data_equivalence(*([each.step([7, 7]) for _ in range(9)] for each in (envs, twin)), exact=True)


def test_without_autoreset_a_finished_env_stays_finished():
    envs = gym.make_vec("Rodeo-v0", 1, autoreset_mode="Disabled")
    envs.reset(options={"bull": (5, 6), "robot": (6, 3)})
    steps = [envs.step([2]) for _ in range(3)]
    assert [(step[0].tolist(), step[1][0], step[2][0]) for step in steps] == [
        ([[6, 6, 6, 4]], pay, True) for pay in (-1, 0, 0)
    ]


def test_it_renders_each_env():
    envs = gym.make_vec("RodeoSmall-v0", 2, render_mode="ansi")
    envs.reset()
    assert envs.render() == (f"{envs.game.corral}\n",) * 2
