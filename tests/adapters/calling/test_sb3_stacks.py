"""Stable-Baselines3's models under the usual wrappers, each held to plain sampled play."""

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


@pytest.mark.parametrize("algorithm", [A2C, QRDQN])
def test_a_models_normaliser_is_applied_once_whichever_env_is_passed(algorithm, tmp_path):
    envs = VecNormalize(make_vec_env(plain, 8))
    model = trained(algorithm, envs)
    before = envs.obs_rms.mean.copy(), envs.ret_rms.var, envs.get_original_obs(), torch.get_rng_state()
    report = evaluate(plain(), model)
    assert report == evaluate(envs, model) == evaluate(VecNormalize(make_vec_env(plain, 1)), model)
    assert report == evaluate(gym.wrappers.NormalizeObservation(plain()), model) == evaluate(plain(), model.predict)
    assert lost_rounds(plain(), model).total == pytest.approx(report.best_return - report.expected_return)
    assert simulate(envs, model, 200) == simulate(make_vec_env(plain, 8), model, 200)
    np.testing.assert_equal(before[:3], (envs.obs_rms.mean, envs.ret_rms.var, envs.get_original_obs()))
    assert envs.training
    assert torch.equal(before[3], torch.get_rng_state())
    assert report != evaluate(plain(), lambda raw: model.predict(raw, deterministic=True)[0])

    model.save(tmp_path / "model")
    envs.save(tmp_path / "normaliser")
    loaded = algorithm.load(tmp_path / "model")
    for env in (plain(), VecNormalize(make_vec_env(plain, 1))):
        with pytest.raises(NotExactError, match=r"lost its normaliser.*VecNormalize.load"):
            evaluate(env, loaded)
    frozen = VecNormalize.load(tmp_path / "normaliser", make_vec_env(plain, 50))
    assert evaluate(frozen, loaded) == report
    assert evaluate(frozen, algorithm.load(tmp_path / "model", VecNormalize(make_vec_env(plain, 8)))) == report
    frozen.training = False
    assert_as_played(report, loaded, frozen)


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
    result, envs = simulate(make(50), model, 1000), make(50)
    envs.obs_rms, envs.training = model.get_vec_normalize_env().obs_rms, False
    assert_as_played(result, model, envs, result.standard_error * -result.best_return)


@needs_posix
def test_members_in_other_processes_are_simulated():
    model, envs = (
        trained(A2C, plain()),
        make_vec_env(plain, 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"}),
    )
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


def test_a_normaliser_that_the_env_applies_already(tmp_path):
    envs = VecNormalize(make_vec_env(plain, 8), clip_obs=1)
    model = trained(A2C, envs)
    by_hand, report = gym.wrappers.TransformObservation(plain(), envs.normalize_obs, None), evaluate(plain(), model)
    model.save(tmp_path / "model")
    assert evaluate(by_hand, model) == evaluate(by_hand, A2C.load(tmp_path / "model")) == report
    with pytest.raises(NotExactError, match="lost its normaliser"):
        evaluate(plain(), A2C.load(tmp_path / "model"))


@pytest.mark.parametrize("seed", range(5))
def test_a_loaded_dqn_never_had_a_normaliser(seed, tmp_path):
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
    here, there = (A2C("MlpPolicy", envs, seed=0).learn(300) for envs in (make_vec_env(make, 1), remote))
    assert evaluate(plain(), there) == evaluate(plain(), here)
    remote.close()
