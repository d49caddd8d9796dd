"""Defaults that follow the budget and the size of the game."""

import pytest

from rodeo_agents.settings import DQNSettings, LevelsPPOSettings, PPOSettings, QLearningSettings
from rodeo_env import Game

SETTINGS_CLASSES = [QLearningSettings, PPOSettings, DQNSettings, LevelsPPOSettings]


def filled_in(settings):
    return settings.for_game(Game()).in_effect()


@pytest.mark.parametrize("settings_class", SETTINGS_CLASSES)
def test_defaults_follow_a_smaller_budget(settings_class):
    usual = filled_in(settings_class())
    assert filled_in(settings_class(steps=100_000)) != usual | {"steps": 100_000}


@pytest.mark.parametrize("settings_class", SETTINGS_CLASSES)
def test_defaults_do_not_follow_a_larger_budget(settings_class):
    usual = filled_in(settings_class())
    for steps in (usual["steps"], 2 * usual["steps"]):
        assert filled_in(settings_class(steps=steps)) == usual | {"steps": steps}


@pytest.mark.parametrize("settings_class", SETTINGS_CLASSES)
def test_following_the_budget_can_be_turned_off(settings_class):
    usual = filled_in(settings_class())
    assert filled_in(settings_class(steps=1000, follow_budget=False)) == usual | {"steps": 1000}


@pytest.mark.parametrize(("corral", "millions"), [("small", 41), ("classic", 300), ("classic-25", 1220)])
def test_the_budget_of_q_learning_follows_the_size_of_the_game(corral, millions):
    assert QLearningSettings().for_game(Game(corral)).steps // 10**6 == millions


def test_the_defaults_of_ppo_follow_the_size_of_the_game():
    on_classic = PPOSettings().for_game(Game("classic"))
    assert on_classic.steps == 3_000_000
    assert on_classic.entropy == 0.25
    assert on_classic.episode_share == 0.25
    assert PPOSettings().for_game(Game("small")).steps < on_classic.steps


def test_a_setting_that_is_given_stays_on_a_large_game():
    assert PPOSettings(entropy=0.1).for_game(Game("classic-25")).entropy == 0.1


def test_a_setting_that_is_given_stays_on_a_small_budget():
    settings = PPOSettings(steps=100_000, envs=256).for_game(Game())
    assert settings.envs == 256
    assert settings.batch_size < PPOSettings().for_game(Game()).batch_size


@pytest.mark.parametrize("steps", [1000, 100_000, 300_000])
def test_any_number_of_envs_gets_a_rollout_that_is_large_enough(steps):
    game = Game()
    default = PPOSettings(steps=steps).for_game(game)
    assert PPOSettings(steps=steps, envs=default.envs).for_game(game) == default
    for envs in range(1, 300):
        length = PPOSettings(steps=steps, envs=envs).for_game(game).rollout_steps
        assert envs * length >= default.envs * default.rollout_steps or length == 16
