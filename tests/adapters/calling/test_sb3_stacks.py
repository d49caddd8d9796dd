"""Stable-Baselines3's models under the usual wrappers, each held to plain sampled play."""

from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib", reason="needs the train extra")

import torch
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from rodeo_env import NotExactError, evaluate, lost_rounds, simulate
from rodeo_env.sb3 import ExactGapCallback, RodeoVecEnv

from helpers import needs_posix

KEYWORDS = {"corral": ["B...", ".#X.", "...C"], "observation": "features", "max_episode_steps": 30}
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Evaluation environment")]


def plain():
    return gym.make("rodeo_env:Rodeo-v0", **KEYWORDS)


def assert_as_played(score, model, envs, error=0.0, play=evaluate_policy):
    envs.seed(0)
    returns, _ = play(model, envs, 1000, return_episode_rewards=True)
    assert score.expected_return == pytest.approx(
        np.mean(returns), abs=4 * np.hypot(np.std(returns) / 1000**0.5, error) + 1e-6
    )


def trained(algorithm, envs):
    settings = {"learning_starts": 200, "buffer_size": 2000} if algorithm in (DQN, QRDQN) else {}
    return algorithm("MlpPolicy", envs, seed=0, **settings).learn(2000)


class Normalised(NamedTuple):
    """A model that was trained under `VecNormalize`, its score, and the folder in which both were saved."""

    model: object
    envs: VecNormalize
    report: object
    folder: Path

    def load_model(self, env=None):
        return type(self.model).load(self.folder / "model", env)


@pytest.fixture(scope="module", params=[A2C, QRDQN])
def normalised(request, tmp_path_factory):
    envs = VecNormalize(make_vec_env(plain, 8))
    model = trained(request.param, envs)
    folder = tmp_path_factory.mktemp("normalised")
    model.save(folder / "model")
    envs.save(folder / "normaliser")
    return Normalised(model, envs, evaluate(plain(), model), folder)


def test_a_models_normaliser_is_applied_once_and_scoring_changes_nothing(normalised):
    model, envs, report, _ = normalised
    observation_mean = envs.obs_rms.mean.copy()
    return_variance = envs.ret_rms.var
    last_observations = envs.get_original_obs()
    torch_state = torch.get_rng_state()

    assert evaluate(envs, model) == report
    assert evaluate(VecNormalize(make_vec_env(plain, 1)), model) == report
    assert evaluate(gym.wrappers.NormalizeObservation(plain()), model) == report
    assert evaluate(plain(), model.predict) == report
    assert lost_rounds(plain(), model).total == pytest.approx(report.best_return - report.expected_return)
    assert simulate(envs, model, 200) == simulate(make_vec_env(plain, 8), model, 200)

    np.testing.assert_equal(envs.obs_rms.mean, observation_mean)
    np.testing.assert_equal(envs.ret_rms.var, return_variance)
    np.testing.assert_equal(envs.get_original_obs(), last_observations)
    assert envs.training
    assert torch.equal(torch.get_rng_state(), torch_state)


def test_a_function_that_calls_a_model_is_shown_raw_observations(normalised):
    def policy(raw):
        return normalised.model.predict(raw, deterministic=True)[0]

    assert evaluate(plain(), policy) != normalised.report


def test_a_loaded_model_is_refused_without_its_normaliser(normalised):
    loaded = normalised.load_model()
    for env in (plain(), VecNormalize(make_vec_env(plain, 1))):
        with pytest.raises(NotExactError, match=r"lost its normaliser.*VecNormalize.load"):
            evaluate(env, loaded)


def test_a_loaded_model_under_its_loaded_normaliser_has_the_score_of_plain_play(normalised):
    envs = VecNormalize.load(normalised.folder / "normaliser", make_vec_env(plain, 50))
    loaded = normalised.load_model()
    loaded_with_new_normaliser = normalised.load_model(VecNormalize(make_vec_env(plain, 8)))
    assert evaluate(envs, loaded) == normalised.report
    assert evaluate(envs, loaded_with_new_normaliser) == normalised.report
    envs.training = False
    assert_as_played(normalised.report, loaded, envs)


@pytest.mark.parametrize(
    ("algorithm", "wrap"), [(DQN, lambda envs: envs), (A2C, lambda envs: VecNormalize(envs, norm_obs=False))]
)
def test_a_loaded_model_that_needs_no_normaliser_is_scored(algorithm, wrap, tmp_path):
    model = trained(algorithm, wrap(RodeoVecEnv("Rodeo-v0", 8, **KEYWORDS)))
    model.save(tmp_path / "model")
    assert evaluate(plain(), algorithm.load(tmp_path / "model")) == evaluate(plain(), model)


def test_gymnasiums_normaliser_is_the_models_own_too(tmp_path):
    env = gym.wrappers.NormalizeObservation(plain())
    model = trained(A2C, env)
    report = evaluate(plain(), model)
    assert report == evaluate(env, model) == evaluate(gym.wrappers.NormalizeObservation(plain()), model)
    model.save(tmp_path / "model")
    assert evaluate(env, A2C.load(tmp_path / "model")) == report
    for other in (plain(), gym.wrappers.NormalizeObservation(plain())):
        with pytest.raises(NotExactError, match="normaliser"):
            evaluate(other, A2C.load(tmp_path / "model"))


def test_an_action_masker_is_followed():
    def make():
        return ActionMasker(plain(), lambda env: np.arange(8) % 2 == env.unwrapped.state % 2)

    model = MaskablePPO("MlpPolicy", make_vec_env(make, 8), n_steps=32, seed=0).learn(1000)
    report = evaluate(make(), model)
    assert report == evaluate(make_vec_env(make, 2), model) != evaluate(plain(), model)
    assert_as_played(report, model, make_vec_env(make, 50), play=evaluate_masked)


def test_a_recurrent_model_is_refused_and_simulated():
    callback = ExactGapCallback(plain(), every=10_000, episodes=10)
    small = {"lstm_hidden_size": 16, "net_arch": [16]}
    model = RecurrentPPO("MlpLstmPolicy", make_vec_env(plain, 8), n_steps=32, seed=0, policy_kwargs=small)
    model.learn(512, callback)
    for deterministic in (True, False):
        with pytest.raises(NotExactError, match=r"memory.*simulate"):
            evaluate(plain(), model, deterministic=deterministic)
    result = simulate(make_vec_env(plain, 50), model, 1000)
    assert_as_played(result, model, make_vec_env(plain, 50), result.standard_error * -result.best_return)
    [point] = callback.history
    assert point["sampled"]
    assert point["gap_low"] <= point["gap"] <= point["gap_high"]


def test_a_frame_stack_is_refused_and_simulated():
    def make(count):
        return VecNormalize(VecFrameStack(make_vec_env(plain, count), 3))

    model = trained(A2C, make(8))
    with pytest.raises(NotExactError, match=r"VecFrameStack.*memory.*simulate"):
        evaluate(make(2), model)
    result = simulate(make(50), model, 1000)
    envs = make(50)
    envs.obs_rms = model.get_vec_normalize_env().obs_rms
    envs.training = False
    assert_as_played(result, model, envs, result.standard_error * -result.best_return)


@needs_posix
def test_members_in_other_processes_are_simulated():
    model = trained(A2C, plain())
    envs = make_vec_env(plain, 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    with pytest.raises(NotExactError, match=r"SubprocVecEnv.*simulate"):
        evaluate(envs, model)
    assert simulate(envs, model, 40) == simulate(make_vec_env(plain, 2), model, 40)
    model.env = envs
    envs.close()
    assert evaluate(plain(), model).gap >= 0


def test_the_callback_changes_nothing_in_training_even_on_the_training_env():
    weights = []
    for is_scored in (False, True):
        envs = VecNormalize(make_vec_env(plain, 4))
        callback = ExactGapCallback(envs, every=100) if is_scored else None
        model = A2C("MlpPolicy", envs, seed=0).learn(400, callback)
        weights.append(model.policy.parameters_to_vector())
    assert np.array_equal(*weights)
    assert callback.history[-1]["gap"] == evaluate(plain(), model).gap


def test_a_normaliser_that_the_env_applies_by_hand_is_not_applied_again(tmp_path):
    envs = VecNormalize(make_vec_env(plain, 8), clip_obs=1)
    model = trained(A2C, envs)
    by_hand = gym.wrappers.TransformObservation(plain(), envs.normalize_obs, None)
    report = evaluate(plain(), model)
    model.save(tmp_path / "model")
    assert evaluate(by_hand, model) == evaluate(by_hand, A2C.load(tmp_path / "model")) == report
    with pytest.raises(NotExactError, match="lost its normaliser"):
        evaluate(plain(), A2C.load(tmp_path / "model"))


@pytest.mark.parametrize("seed", range(5))
def test_a_loaded_dqn_that_never_had_a_normaliser_is_scored(seed, tmp_path):
    def make():
        space = gym.spaces.Box(0, 1, (4,))
        return gym.wrappers.TransformObservation(gym.make("RodeoSmall-v0"), lambda cells: np.float32(cells / 6), space)

    model = DQN("MlpPolicy", make(), buffer_size=100, seed=seed).learn(50)
    model.save(tmp_path / "model")
    assert evaluate(make(), DQN.load(tmp_path / "model")) == evaluate(make(), model)


@needs_posix
def test_a_normaliser_in_other_processes_is_the_models_own():
    def make():
        return gym.wrappers.NormalizeObservation(plain())

    remote = make_vec_env(make, 1, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    local_model = A2C("MlpPolicy", make_vec_env(make, 1), seed=0).learn(300)
    remote_model = A2C("MlpPolicy", remote, seed=0).learn(300)
    assert evaluate(plain(), remote_model) == evaluate(plain(), local_model)
    remote.close()
