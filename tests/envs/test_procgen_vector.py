import copy

import gymnasium as gym
import numpy as np
import pytest

from rodeo_env import Corral, RodeoProcgenVectorEnv, evaluate, simulate
from rodeo_env.envs import procgen_vector

from helpers import uniform_policy

OWN = [["B..", ".X.", "..C"], ["C#B", ".X.", "..."], ["X..", ".#C", "B.."]]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"num_levels": 7, "start_level": 3, "size": 5, "kind": ["open", "maze"], "lethal": True, "temper": 0.5},
        {"num_levels": 0, "size": 4, "can_wait": True},
        {"corrals": OWN},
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
        own, other = work(ours), work(theirs)
        for info in (own[-1], other[-1]):
            info["final_obs"] = list(info.get("final_obs", ()))
        np.testing.assert_equal(own, other)
        return own

    assert_same(lambda envs: envs.reset(seed=1, options={"level": 2}))
    assert_same(lambda envs: envs.reset())
    for actions in np.random.default_rng(0).integers(8, size=(40, 4)):
        _, _, terminated, truncated, _ = assert_same(lambda envs, actions=actions: envs.step(actions))
        if mode == "Disabled" and (ended := terminated | truncated).any():
            assert_same(lambda envs, ended=ended: envs.reset(options={"reset_mask": ended}))
    for name in ("level", "position", "rounds", "game"):
        assert ours.get_attr(name) == theirs.get_attr(name)
    np.testing.assert_equal(copy.deepcopy(ours).step(actions)[:4], ours.step(actions)[:4])


def test_levels_of_mixed_kinds_and_of_ones_own():
    mixed = gym.make("RodeoProcgen-v0", kind=["open", "rooms"]).unwrapped
    assert [mixed.game_at(level).corral for level in (4, 5)] == [Corral.generate(7, 4), Corral.generate(7, 5, "rooms")]
    assert gym.make("RodeoProcgen-v0", corrals=OWN).unwrapped.levels == range(3)
    with pytest.raises(ValueError, match="one shape"):
        gym.make("RodeoProcgen-v0", corrals=[*OWN, "small"])


def test_it_is_scored_through_its_wrappers():
    envs = gym.make_vec("RodeoProcgen-v0", 50, corrals=OWN, max_episode_steps=20)
    exact = evaluate(gym.make("RodeoProcgen-v0", corrals=OWN, max_episode_steps=20), uniform_policy)
    assert evaluate(gym.wrappers.vector.FlattenObservation(envs), uniform_policy) == exact
    result = simulate(envs, uniform_policy, 400)
    assert result.gap == pytest.approx(exact.gap, abs=4 * result.standard_error)


@pytest.mark.parametrize(("name", "limit"), [("Rodeo-v0", 200), ("RodeoProcgen-v0", 600)])
def test_limits_attributes_and_bad_keywords_as_in_gymnasium(name, limit, capfd):
    assert [gym.make_vec(name, max_episode_steps=given).max_episode_steps for given in (None, -1)] == [limit, None]
    envs = gym.make_vec(name, 3)
    envs.reset(seed=0)
    assert np.array_equal(envs.call("action_masks"), envs.action_masks())
    envs.set_attr("note", ["a", "b", "c"])
    assert envs.get_attr("note") == ("a", "b", "c")
    with pytest.raises(ValueError, match="sync"):
        envs.set_attr("game", None)
    with pytest.raises(ValueError, match="sihgt"):
        gym.make_vec(name, sihgt=1)
    assert capfd.readouterr().err == ""
