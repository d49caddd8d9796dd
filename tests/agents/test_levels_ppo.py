import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib", reason="needs the train extra")

from rodeo_agents import LevelsPPOAgent, PPOAgent, load
from rodeo_agents.common.move_features import move_features
from rodeo_agents.common.registry import revive
from rodeo_agents.settings import PPOSettings, QLearningSettings
from rodeo_env import Game, diagnose, evaluate

TINY = {"envs": 8, "rollout_steps": 8, "batch_size": 16, "width": 16}


@pytest.mark.slow
def test_stopping_and_resuming_changes_nothing():
    env = gym.make("RodeoProcgen-v0", num_levels=9, lethal=True)
    unbroken, broken = (
        LevelsPPOAgent(env, seed=0, model_share=0.2, **TINY).learn(640),
        LevelsPPOAgent(env, seed=0, model_share=0.2, **TINY),
    )
    broken.plan(640)
    for step in (1, 300, 640):
        broken.train_until(step)
        broken = revive(broken.snapshot())
    np.testing.assert_equal(broken.snapshot().arrays(), unbroken.snapshot().arrays())
    with pytest.raises(ValueError, match="LevelsPPOAgent"):
        PPOAgent(env)


def test_a_mirrored_position_looks_the_same():
    env = gym.make("Rodeo-v0", corral=["B....", ".#X#.", "..C#."], observation="grid")
    grid, info = env.reset()
    mirrored = [0, 7, 6, 5, 4, 3, 2, 1]
    rows = move_features(
        np.stack([grid, grid[:, :, ::-1]]), np.stack([info["action_mask"], info["action_mask"][mirrored]])
    )
    assert np.array_equal(rows[0, :, :9], rows[1, mirrored, :9])
    assert np.array_equal(rows[0, :, 0], info["action_mask"])


@pytest.mark.slow
def test_it_learns_is_saved_and_plays_a_corral_of_any_size(rodeo):
    LevelsPPOAgent(gym.make("RodeoProcgen-v0", num_levels=300), seed=0, steps=30_000).learn().save("agent")
    unseen = gym.make("RodeoProcgen-v0", start_level=10**6, num_levels=20, max_episode_steps=200)
    report = evaluate(unseen, load("agent"))
    assert report.gap < 2  # a random robot's gap is over 6
    assert diagnose(Game("small"), load("agent")).gradient_cosine is not None
    found = rodeo("evaluate", "agent", "--corral", "two-pens", "--json").json
    assert found["gap"] == evaluate(Game("two-pens"), load("agent"), limit=200).gap
    assert rodeo("watch", "--agent", "agent", "--record", "a.gif").status == 0


@pytest.mark.parametrize(
    ("command", "way_out"),
    [
        ("evaluate agent --worst 2", "add --corral"),
        ("evaluate agent --plot lost.png", "add --corral"),
        ("evaluate agent --diagnose", "add --corral"),
        ("train q-learning --levels 5", "rodeo compare --levels 5"),
        ("train ppo --levels 5 --corral maze", "use --size and --kind"),
    ],
)
def test_what_does_not_go_with_a_set_of_levels_is_refused(command, way_out, rodeo):
    LevelsPPOAgent(gym.make("RodeoProcgen-v0", num_levels=2), seed=0, **TINY).save("agent")
    done = rodeo(*command.split())
    assert done.status == 2
    assert way_out in done.err


@pytest.mark.parametrize("corrals", [Game("small").corral, 5, "small", []])
def test_corrals_must_be_a_list(corrals):
    with pytest.raises(ValueError, match="must be a list"):
        gym.make("RodeoProcgen-v0", corrals=corrals)


def test_the_defaults_follow_the_size_of_the_game():
    small, classic, large = map(Game, ("small", "classic", "classic-25"))
    assert [QLearningSettings().for_game(game).steps // 10**6 for game in (small, classic, large)] == [41, 300, 1220]
    on_classic = PPOSettings().for_game(classic)
    assert (on_classic.steps, on_classic.entropy, on_classic.episode_share) == (3_000_000, 0.25, 0.25)
    assert PPOSettings().for_game(small).steps < on_classic.steps
    assert PPOSettings(entropy=0.1).for_game(large).entropy == 0.1
