import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib", reason="needs the train extra")

from rodeo_agents import LevelsPPOAgent, PPOAgent, load
from rodeo_agents.common.move_features import move_features
from rodeo_agents.common.registry import revive
from rodeo_env import Game, diagnose, evaluate

TINY = {"envs": 8, "rollout_steps": 8, "batch_size": 16, "width": 16}


@pytest.mark.slow
def test_stopping_and_resuming_changes_nothing():
    env = gym.make("RodeoProcgen-v0", num_levels=9, lethal=True)
    unbroken = LevelsPPOAgent(env, seed=0, model_share=0.2, **TINY).learn(640)
    resumed = LevelsPPOAgent(env, seed=0, model_share=0.2, **TINY)
    resumed.plan(640)
    for step in (1, 300, 640):
        resumed.train_until(step)
        resumed = revive(resumed.snapshot())
    np.testing.assert_equal(resumed.snapshot().arrays(), unbroken.snapshot().arrays())


def test_plain_ppo_refuses_a_set_of_levels():
    with pytest.raises(ValueError, match="LevelsPPOAgent"):
        PPOAgent(gym.make("RodeoProcgen-v0", num_levels=9, lethal=True))


def test_a_mirrored_position_looks_the_same():
    env = gym.make("Rodeo-v0", corral=["B....", ".#X#.", "..C#."], observation="grid")
    grid, info = env.reset()
    mask = info["action_mask"]
    mirrored_actions = [0, 7, 6, 5, 4, 3, 2, 1]
    grids = np.stack([grid, grid[:, :, ::-1]])
    masks = np.stack([mask, mask[mirrored_actions]])
    features, mirrored_features = move_features(grids, masks)
    assert np.array_equal(features[:, :9], mirrored_features[mirrored_actions, :9])
    assert np.array_equal(features[:, 0], mask)


@pytest.fixture(scope="module")
def trained_folder(tmp_path_factory):
    """Return the folder of an agent that has trained on 300 levels."""
    folder = tmp_path_factory.mktemp("agent")
    agent = LevelsPPOAgent(gym.make("RodeoProcgen-v0", num_levels=300), seed=0, steps=30_000)
    agent.learn().save(folder)
    return folder


@pytest.mark.slow
def test_it_learns_to_play_unseen_levels(trained_folder):
    unseen = gym.make("RodeoProcgen-v0", start_level=10**6, num_levels=20, max_episode_steps=200)
    assert evaluate(unseen, load(trained_folder)).gap < 2  # a random robot's gap is over 6


@pytest.mark.slow
def test_it_is_diagnosed_on_a_corral_of_another_size(trained_folder):
    assert diagnose(Game("small"), load(trained_folder)).gradient_cosine is not None


@pytest.mark.slow
def test_the_command_scores_it_on_a_named_corral(trained_folder, rodeo):
    report = rodeo("evaluate", trained_folder, "--corral", "two-pens", "--json").json
    assert report["gap"] == evaluate(Game("two-pens"), load(trained_folder), limit=200).gap


@pytest.mark.slow
def test_it_is_watched_with_no_corral_named(trained_folder, rodeo):
    assert rodeo("watch", "--agent", trained_folder, "--record", "a.gif").status == 0


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("evaluate agent --worst 2", "add --corral"),
        ("evaluate agent --plot lost.png", "add --corral"),
        ("evaluate agent --diagnose", "add --corral"),
        ("train q-learning --levels 5", "rodeo compare --levels 5"),
        ("train ppo --levels 5 --corral maze", "use --size and --kind"),
    ],
)
def test_what_does_not_go_with_a_set_of_levels_is_refused(command, advice, rodeo):
    LevelsPPOAgent(gym.make("RodeoProcgen-v0", num_levels=2), seed=0, **TINY).save("agent")
    result = rodeo(*command.split())
    assert result.status == 2
    assert advice in result.err


@pytest.mark.parametrize("corrals", [Game("small").corral, 5, "small", []])
def test_corrals_must_be_a_list(corrals):
    with pytest.raises(ValueError, match="must be a list"):
        gym.make("RodeoProcgen-v0", corrals=corrals)
