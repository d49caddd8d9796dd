import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib", reason="needs the train extra")

import torch
from sb3_contrib import QRDQN, TRPO, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rodeo_agents import DQNAgent, HeuristicAgent, MaskablePPOAgent, PPOAgent, QLearningAgent
from rodeo_env import Game, diagnose, ground_truth, solve
from rodeo_env.sb3 import ExactGapCallback

ROWS = ["B...", ".#X.", "...C"]
GAME = Game(ROWS)
STATES = np.arange(GAME.n_states)


def plain(**keywords):
    return gym.make("Rodeo-v0", corral=ROWS, observation="index", max_episode_steps=40, **keywords)


def tabular(algorithm, env):
    """With no hidden layer and one-hot states, each weight is one state's value."""
    return algorithm("MlpPolicy", env, gamma=0.9, seed=0, policy_kwargs={"net_arch": []})


def set_critic(model, values):
    with torch.no_grad():
        model.policy.value_net.weight[0], model.policy.value_net.bias[0] = torch.as_tensor(values), 0


@pytest.mark.parametrize("algorithm", [PPO, A2C, TRPO, MaskablePPO])
@pytest.mark.parametrize("scale", [1, 0.05])
def test_a_critic_that_is_the_truth_plus_a_known_error(algorithm, scale):
    model = tabular(algorithm, gym.wrappers.TransformReward(plain(), lambda reward: scale * reward))
    truth = ground_truth(plain(), model, 0.9, deterministic=False)
    set_critic(model, scale * (truth.v + 2))
    found = diagnose(plain(), model)
    assert (found.critic_error, found.critic_bias, found.explained_variance) == pytest.approx((2, 2, 1), rel=1e-4)
    set_critic(model, scale * truth.v)
    assert diagnose(plain(), model).gradient_cosine == pytest.approx(1, abs=1e-6)
    assert found.as_dict().keys().isdisjoint({"overestimation", "q_star_error"})


def test_the_gradients_against_finite_differences_and_p():
    env, model = plain(), tabular(PPO, plain())
    believed = np.random.default_rng(0).normal(-5, 1, GAME.n_states) * ~GAME.is_finished(STATES)
    set_critic(model, believed)
    truth, P = ground_truth(env, model, 0.9, deterministic=False), env.unwrapped.P
    logits = np.log(truth.policy)

    def gradient(q):
        by_logit = truth.visits[:, None] * truth.policy * (q - (truth.policy * q).sum(axis=1, keepdims=True))
        return np.vstack([by_logit, by_logit.sum(axis=0)])  # the weights, then the bias

    def nudged(step):
        weights = np.exp(logits + step * direction)
        return ground_truth(env, weights / weights.sum(axis=1, keepdims=True), 0.9).expected_return

    direction, exact = np.random.default_rng(1).normal(size=logits.shape), gradient(truth.q)
    assert (nudged(1e-4) - nudged(-1e-4)) / 2e-4 == pytest.approx((exact[:-1] * direction).sum(), rel=1e-4)
    one_step = [[sum(p * (r + 0.9 * believed[t]) for p, t, r, _ in P[s][a]) for a in range(8)] for s in STATES]
    other = gradient(np.array(one_step))
    cosine = (exact * other).sum() / np.linalg.norm(exact) / np.linalg.norm(other)
    assert diagnose(env, model).gradient_cosine == pytest.approx(cosine, abs=1e-4)
    assert cosine < 0.9


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_a_q_network_that_is_the_optimum_plus_a_known_error(algorithm, tmp_path):
    model, best = tabular(algorithm, plain()), -solve(GAME, discount=0.9).q_values(STATES)
    layer = model.q_net.q_net[0] if algorithm is DQN else model.quantile_net.quantile_net[0]
    with torch.no_grad():
        layer.weight[:], layer.bias[:] = torch.as_tensor(np.tile(best.T, (len(layer.bias) // 8, 1))), 1.5
    found = diagnose(plain(), model)
    assert (found.overestimation, found.q_star_error, found.best_move_share) == pytest.approx((1.5, 1.5, 1), rel=1e-5)
    assert found.gradient_cosine is None
    assert len(found.plot(tmp_path / "found.png").axes) >= 3


@pytest.mark.slow
def test_a_normaliser_is_undone_and_a_clip_is_refused(tmp_path):
    envs = VecNormalize(make_vec_env(plain, 4), norm_obs=False, gamma=0.9)
    model = tabular(A2C, envs).learn(400)
    set_critic(model, ground_truth(plain(), model, 0.9, deterministic=False).v / np.sqrt(envs.ret_rms.var + 1e-8))
    assert diagnose(plain(), model).critic_error < 1e-4
    model.save(tmp_path / "model")
    assert diagnose(envs, A2C.load(tmp_path / "model")).critic_error < 1e-4
    with pytest.raises(ValueError, match="reward_scale="):
        diagnose(plain(), A2C.load(tmp_path / "model"))
    for env in (
        gym.wrappers.ClipReward(plain(lethal=True), -10, 0),
        gym.wrappers.TransformReward(plain(), lambda r: r + 1),
    ):
        with pytest.raises(ValueError, match="clipped or shaped"):
            diagnose(env, tabular(A2C, env))


def test_our_own_learners(rodeo):
    env = gym.make("RodeoSmall-v0")
    agent = QLearningAgent(env, seed=0).learn(20_000_000)
    found = diagnose(env, agent)
    assert (found.critic_error < 0.1, found.best_move_share > 0.9, found.explained_variance > 0.99) == (True,) * 3
    assert diagnose(env, QLearningAgent(env)).critic_error == np.inf  # untrained, it may never finish
    agent.save("agent")
    assert rodeo("evaluate", "agent", "--diagnose", "--json").json["diagnosis"] == pytest.approx(found.as_dict())
    assert "overestimation" in rodeo("evaluate", "agent", "--diagnose").out
    assert rodeo("evaluate", "heuristic", "--diagnose").is_refusal("no critic")
    with pytest.raises(ValueError, match="critic="):
        diagnose(env, HeuristicAgent(env))


@pytest.mark.parametrize("build", [PPOAgent, MaskablePPOAgent, DQNAgent])
@pytest.mark.slow
def test_our_networks_are_read_in_the_envs_rewards(build):
    own = {"target_interval": 500, "warm_up": 1000} if build is DQNAgent else {}
    agent = build(plain(), seed=0, envs=32, reward_scale=0.05, gamma=0.9, **own).learn(40_000)
    found = diagnose(plain(), agent)
    assert found.critic_error < 0.3 * -found.truth.mean()
    assert (found.gradient_cosine is None) == (build is DQNAgent)


@pytest.mark.slow
def test_the_callback_logs_the_diagnosis():
    callback = ExactGapCallback(plain(), every=1000, diagnose=True)
    model = A2C("MlpPolicy", plain(), seed=0).learn(100, callback)
    assert callback.history[-1].items() >= diagnose(plain(), model).as_dict().items()


@pytest.mark.slow
def test_a_scale_that_cannot_be_seen_is_asked_for(tmp_path):
    envs = VecNormalize(make_vec_env(plain, 4), norm_obs=False, gamma=0.9)
    model = tabular(A2C, envs).learn(400)
    bias, scale = diagnose(plain(), model).critic_bias, 1 / np.sqrt(envs.ret_rms.var + 1e-8)
    envs.training = envs.norm_reward = False
    model.save(tmp_path / "model")
    for each in (model, A2C.load(tmp_path / "model", envs), A2C.load(tmp_path / "model", plain())):
        with pytest.raises(ValueError, match="reward_scale="):
            diagnose(plain(), each)
        assert diagnose(plain(), each, reward_scale=scale).critic_bias == pytest.approx(bias)
