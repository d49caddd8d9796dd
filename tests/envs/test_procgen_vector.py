import copy

import gymnasium as gym
import numpy as np
import pytest

from rodeo_env import Corral, RodeoProcgenVectorEnv, evaluate, simulate
from rodeo_env.envs import procgen_vector

from helpers import uniform_policy

CORRALS = [["B..", ".X.", "..C"], ["C#B", ".X.", "..."], ["X..", ".#C", "B.."]]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"num_levels": 7, "start_level": 3, "size": 5, "kind": ["open", "maze"], "lethal": True, "temper": 0.5},
        {"num_levels": 0, "size": 4, "can_wait": True},
        {"corrals": CORRALS},
    ],
)
def test_it_returns_what_a_sync_vector_env_would(mode, keywords, monkeypatch):
    monkeypatch.setattr(procgen_vector, "MOST_PACKED_CELLS", 200)
    ours = gym.make_vec("RodeoProcgen-v0", 4, max_episode_steps=6, autoreset_mode=mode, **keywords)
    theirs = gym.vector.SyncVectorEnv(
        [lambda: gym.make("RodeoProcgen-v0", max_episode_steps=6, **keywords)] * 4, autoreset_mode=mode
    )
    assert isinstance(ours, RodeoProcgenVectorEnv)

    def assert_same(work):
        result = work(ours)
        expected = work(theirs)
        for info in (result[-1], expected[-1]):
            info["final_obs"] = list(info.get("final_obs", ()))
        np.testing.assert_equal(result, expected)
        return result

    assert_same(lambda envs: envs.reset(seed=1, options={"level": 2}))
    assert_same(lambda envs: envs.reset())
    for actions in np.random.default_rng(0).integers(8, size=(40, 4)):
        _, _, terminated, truncated, _ = assert_same(lambda envs, actions=actions: envs.step(actions))
        ended = terminated | truncated
        if mode == "Disabled" and ended.any():
            assert_same(lambda envs, ended=ended: envs.reset(options={"reset_mask": ended}))
    for name in ("level", "position", "rounds", "game"):
        assert ours.get_attr(name) == theirs.get_attr(name)
    np.testing.assert_equal(copy.deepcopy(ours).step(actions)[:4], ours.step(actions)[:4])


def test_levels_take_the_kinds_in_turn():
    env = gym.make("RodeoProcgen-v0", kind=["open", "rooms"]).unwrapped
    assert env.game_at(4).corral == Corral.generate(7, 4)
    assert env.game_at(5).corral == Corral.generate(7, 5, "rooms")


def test_a_list_of_corrals_gives_one_level_each():
    assert gym.make("RodeoProcgen-v0", corrals=CORRALS).unwrapped.levels == range(3)


def test_equal_corrals_keep_their_own_names():
    env = gym.make("RodeoProcgen-v0", corrals=[Corral(CORRALS[0], name=name) for name in "ab"]).unwrapped
    assert [env.game_at(level).corral.name for level in env.levels] == ["a", "b"]


def test_corrals_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="one shape"):
        gym.make("RodeoProcgen-v0", corrals=[*CORRALS, "small"])


def test_it_is_scored_through_its_wrappers():
    envs = gym.make_vec("RodeoProcgen-v0", 50, corrals=CORRALS, max_episode_steps=20)
    exact = evaluate(gym.make("RodeoProcgen-v0", corrals=CORRALS, max_episode_steps=20), uniform_policy)
    assert evaluate(gym.wrappers.vector.FlattenObservation(envs), uniform_policy) == exact
    result = simulate(envs, uniform_policy, 400)
    assert result.gap == pytest.approx(exact.gap, abs=4 * result.standard_error)


@pytest.mark.parametrize(("name", "limit"), [("Rodeo-v0", 200), ("RodeoProcgen-v0", 600)])
def test_the_time_limit_is_the_ids_unless_it_is_removed(name, limit):
    assert gym.make_vec(name, max_episode_steps=None).max_episode_steps == limit
    assert gym.make_vec(name, max_episode_steps=-1).max_episode_steps is None


@pytest.fixture(params=["Rodeo-v0", "RodeoProcgen-v0"])
def envs(request):
    envs = gym.make_vec(request.param, 3)
    envs.reset(seed=0)
    return envs


def test_call_runs_a_method_for_each_member(envs):
    assert np.array_equal(envs.call("action_masks"), envs.action_masks())


def test_a_new_attribute_is_kept_for_each_member(envs):
    envs.set_attr("note", ["a", "b", "c"])
    assert envs.get_attr("note") == ("a", "b", "c")


def test_an_attribute_that_the_members_share_cannot_be_set(envs):
    with pytest.raises(ValueError, match="sync"):
        envs.set_attr("game", None)


@pytest.mark.parametrize("name", ["Rodeo-v0", "RodeoProcgen-v0"])
def test_a_bad_keyword_is_named_and_nothing_is_printed(name, capfd):
    with pytest.raises(ValueError, match="sihgt"):
        gym.make_vec(name, sihgt=1)
    assert capfd.readouterr().err == ""
