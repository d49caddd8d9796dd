"""Defaults that follow the budget."""

import pytest

from rodeo_agents.settings import DQNSettings, LevelsPPOSettings, PPOSettings, QLearningSettings
from rodeo_env import Game


@pytest.mark.parametrize("kind", [QLearningSettings, PPOSettings, DQNSettings, LevelsPPOSettings])
def test_defaults_follow_a_smaller_budget_and_no_larger_one(kind):
    usual = kind().for_game(Game()).in_effect()
    for steps, follows in ((usual["steps"], True), (2 * usual["steps"], True), (1000, False)):
        assert kind(steps=steps, follow_budget=follows).for_game(Game()).in_effect() == usual | {"steps": steps}
    assert kind(steps=100_000).for_game(Game()).in_effect() != usual | {"steps": 100_000}


def test_a_setting_that_is_given_stays():
    settings = PPOSettings(steps=100_000, envs=256).for_game(Game())
    assert (settings.envs, settings.batch_size < PPOSettings().for_game(Game()).batch_size) == (256, True)


@pytest.mark.parametrize("steps", [1000, 100_000, 300_000])
def test_any_number_of_envs_gets_a_rollout_that_is_large_enough(steps):
    game = Game()
    default = PPOSettings(steps=steps).for_game(game)
    assert PPOSettings(steps=steps, envs=default.envs).for_game(game) == default
    for envs in range(1, 300):
        length = PPOSettings(steps=steps, envs=envs).for_game(game).rollout_steps
        assert envs * length >= default.envs * default.rollout_steps or length == 16
