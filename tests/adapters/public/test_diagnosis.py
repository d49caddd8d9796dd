"""`diagnose`, on critics whose errors are known."""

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
        model.policy.value_net.weight[0] = torch.as_tensor(values)
        model.policy.value_net.bias[0] = 0


@pytest.mark.parametrize("algorithm", [PPO, A2C, TRPO, MaskablePPO])
@pytest.mark.parametrize("scale", [1, 0.05])
def test_a_critic_that_is_the_truth_plus_a_known_error(algorithm, scale):
    model = tabular(algorithm, gym.wrappers.TransformReward(plain(), lambda reward: scale * reward))
    truth = ground_truth(plain(), model, 0.9, deterministic=False)
    set_critic(model, scale * (truth.v + 2))
    diagnosis = diagnose(plain(), model)
    assert (diagnosis.critic_error, diagnosis.critic_bias, diagnosis.explained_variance) == pytest.approx(
        (2, 2, 1), rel=1e-4
    )
    set_critic(model, scale * truth.v)
    assert diagnose(plain(), model).gradient_cosine == pytest.approx(1, abs=1e-6)
    assert diagnosis.as_dict().keys().isdisjoint({"overestimation", "q_star_error"})


def test_the_gradients_against_finite_differences_and_p():
    env = plain()
    model = tabular(PPO, plain())
    estimates = np.random.default_rng(0).normal(-5, 1, GAME.n_states) * ~GAME.is_finished(STATES)
    set_critic(model, estimates)
    truth = ground_truth(env, model, 0.9, deterministic=False)
    P = env.unwrapped.P
    logits = np.log(truth.policy)

    def gradient(q):
        by_logit = truth.visits[:, None] * truth.policy * (q - (truth.policy * q).sum(axis=1, keepdims=True))
        return np.vstack([by_logit, by_logit.sum(axis=0)])  # the weights, then the bias

    def nudged(step):
        weights = np.exp(logits + step * direction)
        return ground_truth(env, weights / weights.sum(axis=1, keepdims=True), 0.9).expected_return

    direction = np.random.default_rng(1).normal(size=logits.shape)
    exact = gradient(truth.q)
    assert (nudged(1e-4) - nudged(-1e-4)) / 2e-4 == pytest.approx((exact[:-1] * direction).sum(), rel=1e-4)
    one_step = [[sum(p * (r + 0.9 * estimates[t]) for p, t, r, _ in P[s][a]) for a in range(8)] for s in STATES]
    other = gradient(np.array(one_step))
    cosine = (exact * other).sum() / np.linalg.norm(exact) / np.linalg.norm(other)
    assert diagnose(env, model).gradient_cosine == pytest.approx(cosine, abs=1e-4)
    assert cosine < 0.9


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_a_q_network_that_is_the_optimum_plus_a_known_error(algorithm, tmp_path):
    model = tabular(algorithm, plain())
    best = -solve(GAME, discount=0.9).q_values(STATES)
    layer = model.q_net.q_net[0] if algorithm is DQN else model.quantile_net.quantile_net[0]
    with torch.no_grad():
        layer.weight[:] = torch.as_tensor(np.tile(best.T, (len(layer.bias) // 8, 1)))
        layer.bias[:] = 1.5
    diagnosis = diagnose(plain(), model)
    assert (diagnosis.overestimation, diagnosis.q_star_error, diagnosis.best_move_share) == pytest.approx(
        (1.5, 1.5, 1), rel=1e-5
    )
    assert diagnosis.gradient_cosine is None
    assert len(diagnosis.plot(tmp_path / "diagnosis.png").axes) >= 3


@pytest.mark.slow
def test_a_reward_normaliser_is_undone_where_it_can_be_seen(tmp_path):
    envs = VecNormalize(make_vec_env(plain, 4), norm_obs=False, gamma=0.9)
    model = tabular(A2C, envs).learn(400)
    set_critic(model, ground_truth(plain(), model, 0.9, deterministic=False).v / np.sqrt(envs.ret_rms.var + 1e-8))
    assert diagnose(plain(), model).critic_error < 1e-4
    model.save(tmp_path / "model")
    assert diagnose(envs, A2C.load(tmp_path / "model")).critic_error < 1e-4
    with pytest.raises(ValueError, match="reward_scale="):
        diagnose(plain(), A2C.load(tmp_path / "model"))


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: gym.wrappers.ClipReward(plain(lethal=True), -10, 0),
        lambda: gym.wrappers.TransformReward(plain(), lambda reward: reward + 1),
    ],
    ids=["clipped", "shifted"],
)
def test_rewards_that_are_not_merely_scaled_are_refused(make_env):
    env = make_env()
    with pytest.raises(ValueError, match="clipped or shaped"):
        diagnose(env, tabular(A2C, env))


@pytest.fixture(scope="module")
def q_learner():
    """A Q-learner that has been trained on `small`, and its diagnosis."""
    env = gym.make("RodeoSmall-v0")
    agent = QLearningAgent(env, seed=0).learn(20_000_000)
    return agent, diagnose(env, agent)


def test_a_trained_q_learner_is_near_the_truth(q_learner):
    _, diagnosis = q_learner
    assert diagnosis.critic_error < 0.1
    assert diagnosis.best_move_share > 0.9
    assert diagnosis.explained_variance > 0.99


def test_the_command_shows_a_saved_agents_diagnosis(q_learner, rodeo):
    agent, diagnosis = q_learner
    agent.save("agent")
    assert rodeo("evaluate", "agent", "--diagnose", "--json").json["diagnosis"] == pytest.approx(diagnosis.as_dict())
    assert "overestimation" in rodeo("evaluate", "agent", "--diagnose").out


def test_an_untrained_q_learner_may_never_finish_so_its_error_is_infinite():
    env = gym.make("RodeoSmall-v0")
    assert diagnose(env, QLearningAgent(env)).critic_error == np.inf


def test_an_agent_with_no_critic_is_refused(rodeo):
    env = gym.make("RodeoSmall-v0")
    assert rodeo("evaluate", "heuristic", "--diagnose").is_refusal("no critic")
    with pytest.raises(ValueError, match="critic="):
        diagnose(env, HeuristicAgent(env))


@pytest.mark.parametrize("build", [PPOAgent, MaskablePPOAgent, DQNAgent])
@pytest.mark.slow
def test_our_networks_are_read_in_the_envs_rewards(build):
    options = {"target_interval": 500, "warm_up": 1000} if build is DQNAgent else {}
    agent = build(plain(), seed=0, envs=32, reward_scale=0.05, gamma=0.9, **options).learn(40_000)
    diagnosis = diagnose(plain(), agent)
    assert diagnosis.critic_error < 0.3 * -diagnosis.truth.mean()
    assert (diagnosis.gradient_cosine is None) == (build is DQNAgent)


@pytest.mark.slow
def test_the_callback_logs_the_diagnosis():
    callback = ExactGapCallback(plain(), every=1000, diagnose=True)
    model = A2C("MlpPolicy", plain(), seed=0).learn(100, callback)
    assert callback.history[-1].items() >= diagnose(plain(), model).as_dict().items()


@pytest.mark.slow
def test_a_scale_that_cannot_be_seen_is_asked_for(tmp_path):
    envs = VecNormalize(make_vec_env(plain, 4), norm_obs=False, gamma=0.9)
    model = tabular(A2C, envs).learn(400)
    bias = diagnose(plain(), model).critic_bias
    scale = 1 / np.sqrt(envs.ret_rms.var + 1e-8)
    envs.training = envs.norm_reward = False
    model.save(tmp_path / "model")
    for each in (model, A2C.load(tmp_path / "model", envs), A2C.load(tmp_path / "model", plain())):
        with pytest.raises(ValueError, match="reward_scale="):
            diagnose(plain(), each)
        assert diagnose(plain(), each, reward_scale=scale).critic_bias == pytest.approx(bias)
