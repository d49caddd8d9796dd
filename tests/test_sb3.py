import copy
import csv
import json
import sys
import zipfile

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib", reason="needs the train extra")

from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.save_util import json_to_data
from stable_baselines3.common.vec_env import VecNormalize

from rodeo_agents import PPOAgent, ValueIterationAgent
from rodeo_agents.common.registry import agent_class, revive
from rodeo_env import evaluate
from rodeo_env.envs.observations import KINDS
from rodeo_env.sb3 import CNN_ARGUMENTS, ExactGapCallback, RodeoVecEnv

from helpers import EVERY_ENV

SHORT = {PPO: {"n_steps": 64}, MaskablePPO: {"n_steps": 64}, DQN: {"learning_starts": 32, "buffer_size": 200}}


@pytest.mark.filterwarnings("error", "ignore:.*image")
@pytest.mark.parametrize(("env_id", "kind"), EVERY_ENV)
def test_the_env_passes_sb3s_checker(env_id, kind):
    env = gym.make(env_id, observation=kind)
    check_env(env)
    assert env.unwrapped.rounds > 0


@pytest.mark.parametrize("algorithm", SHORT)
@pytest.mark.parametrize(("policy", "kind"), [*(("MlpPolicy", kind) for kind in KINDS), ("CnnPolicy", "grid")])
@pytest.mark.slow
def test_models_train_on_the_env_and_are_scored(algorithm, policy, kind):
    env = gym.make("Rodeo-v0", corral="classic-5", observation=kind)
    arguments = CNN_ARGUMENTS if policy == "CnnPolicy" else None
    model = algorithm(policy, env, seed=0, policy_kwargs=arguments, **SHORT[algorithm]).learn(64)
    game = env.unwrapped.game
    observer = env.unwrapped.observer
    cells = game.split(np.arange(game.n_states))
    masks = {"action_masks": game.action_masks(*cells)} if algorithm is MaskablePPO else {}
    table = model.predict(observer.batch(*cells), deterministic=True, **masks)[0]
    assert evaluate(env, model) == evaluate(env, table)


@pytest.mark.parametrize("algorithm", [*SHORT, PPOAgent])
@pytest.mark.slow
def test_sampled_play_agrees_with_the_stochastic_score(algorithm):
    count = 1500
    env = gym.make("Rodeo-v0", corral=["B..", ".#.", "X.C"], max_episode_steps=8)
    if algorithm is PPOAgent:
        model = PPOAgent(env, seed=0)
    else:
        model = algorithm("MlpPolicy", env, seed=0, **SHORT[algorithm]).learn(64)
    lengths = []
    for seed in range(count):
        observation, _ = env.reset(seed=seed)
        ended = False
        while not ended:
            masks = {"action_masks": env.unwrapped.action_masks()} if algorithm is MaskablePPO else {}
            action, _ = model.predict(observation, deterministic=False, **masks)
            observation, _, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated
        lengths.append(env.unwrapped.rounds)
    exact = evaluate(env, model, deterministic=False).capped_rounds
    assert np.mean(lengths) == pytest.approx(exact, abs=4 * np.std(lengths) / count**0.5)


@pytest.mark.parametrize(
    ("name", "keywords", "options"),
    [
        ("Rodeo-v0", {"corral": ["B...", ".X..", "...C"], "random_start": True}, {"robot": (2, 0)}),
        ("RodeoProcgen-v0", {"num_levels": 5, "size": 4}, {"level": 1}),
    ],
)
def test_the_adapter_returns_what_a_dummy_vec_env_would(name, keywords, options):
    keywords = keywords | {"max_episode_steps": 6, "lethal": True}
    ours = RodeoVecEnv(name, 4, **keywords)
    theirs = make_vec_env(lambda: gym.make(name, **keywords), 4)
    for envs in (ours, theirs):
        envs.seed(3)
        envs.set_options([{}, options, {}, {}])
    assert np.array_equal(ours.reset(), theirs.reset())
    for actions in np.random.default_rng(0).integers(8, size=(60, 4)):
        our_step = ours.step(actions)
        their_step = theirs.step(actions)
        for info in our_step[3] + their_step[3]:
            assert info.get("episode", {"t": 0}).pop("t") >= 0
        np.testing.assert_equal(ours.reset_infos, theirs.reset_infos)
        np.testing.assert_equal(our_step, their_step)
        np.testing.assert_equal(ours.env_method("action_masks"), theirs.env_method("action_masks"))
    assert ours.get_attr("render_mode") == [None] * 4


@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO])
@pytest.mark.slow
def test_models_train_on_the_adapter(algorithm):
    model = algorithm("MlpPolicy", RodeoVecEnv("RodeoSmall-v0", 8, max_episode_steps=5), n_steps=16).learn(128)
    assert {episode["l"] for episode in model.ep_info_buffer} == {5}


def test_a_vector_env_that_is_switched_to_same_step_autoreset_says_so():
    envs = gym.make_vec("RodeoSmall-v0", 2)
    RodeoVecEnv(envs)
    assert envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.SAME_STEP


def test_an_env_that_is_not_ours_is_sent_to_make_vec_env():
    with pytest.raises(ValueError, match="make_vec_env"):
        RodeoVecEnv("CartPole-v1", 2)


def test_a_model_for_other_observations_is_refused_with_the_keyword():
    with pytest.raises(ValueError, match="`observation=`"):
        evaluate(gym.make("RodeoSmall-v0"), PPO("MlpPolicy", gym.make("RodeoSmall-v0", observation="features")))


@pytest.mark.filterwarnings("ignore:Evaluation environment")
def test_our_agents_work_with_evaluate_policy():
    envs = RodeoVecEnv("Rodeo-v0", 100)
    envs.seed(0)
    mean, spread = evaluate_policy(ValueIterationAgent(envs), envs, 2000)
    assert mean == pytest.approx(-24.015, abs=4 * spread / 2000**0.5)
    mean, spread = evaluate_policy(ValueIterationAgent(envs), VecNormalize(envs, norm_obs=False), 200)
    assert mean == pytest.approx(-24.015, abs=4 * spread / 200**0.5)


@pytest.mark.slow
def test_the_callback_logs_the_exact_gap_to_tensorboard(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    env = gym.make("RodeoSmall-v0")
    callback = ExactGapCallback(env, every=100)
    model = PPO("MlpPolicy", gym.make("RodeoSmall-v0"), n_steps=64, tensorboard_log=str(tmp_path), seed=0)
    model.learn(256, callback)
    logged = events.EventAccumulator(str(tmp_path / "PPO_1")).Reload().Scalars("exact/gap")
    assert [point.step for point in logged] == [point["steps"] for point in callback.history] == [100, 200, 256]
    assert logged[-1].value == pytest.approx(evaluate(env, model).gap)


def weights_of(model):
    return np.concatenate([weights.detach().numpy().ravel() for weights in model.policy.parameters()])


@pytest.fixture(scope="module", params=["ppo", "maskable-ppo", "dqn", "levels-ppo"])
def trained(request):
    on_levels = request.param == "levels-ppo"
    env = gym.make("RodeoProcgen-v0", num_levels=5, size=5) if on_levels else gym.make("RodeoSmall-v0")
    settings = {"warm_up": 16} if request.param == "dqn" else {}
    return agent_class(request.param)(env, seed=0, steps=256, width=16, **settings).learn()


@pytest.mark.slow
def test_our_agents_model_is_a_small_zip_that_needs_no_rodeo_and_trains_on(trained, tmp_path):
    path = tmp_path / "model.zip"
    trained.model.save(path)
    assert path.stat().st_size < 500_000
    with zipfile.ZipFile(path) as archive, pytest.MonkeyPatch.context() as patch:
        stored = archive.read("data").decode()
        for name in [name for name in sys.modules if name.startswith("rodeo_")]:
            patch.setitem(sys.modules, name, None)
        assert json_to_data(stored).keys() == json.loads(stored).keys()

    env = trained.model.get_env() if trained.level_set else gym.make("RodeoSmallFeatures-v0")
    model = type(trained.model).load(path, copy.deepcopy(env))
    assert np.array_equal(weights_of(model), weights_of(trained.model))
    model.learn(32)
    assert np.abs(weights_of(model) - weights_of(trained.model)).max() > 1e-4


@pytest.mark.slow
def test_a_copy_of_our_agent_trains_as_the_agent_does(trained):
    first = copy.deepcopy(trained)
    second = revive(trained.snapshot())
    assert np.array_equal(weights_of(first.learn(256).model), weights_of(second.learn(256).model))
    assert not np.array_equal(weights_of(first.model), weights_of(trained.model))


@pytest.mark.slow
def test_our_agents_model_trains_and_logs_by_itself(trained):
    agent = copy.deepcopy(trained)
    agent.model.verbose = 1
    agent.model.learn(256, log_interval=1)
    assert type(agent.model.logger.output_formats[0]).__name__ == "HumanOutputFormat"
    assert not np.array_equal(weights_of(agent.model), weights_of(trained.model))
    with pytest.raises(ValueError, match=r"callback goes to `agent.model.learn`"):
        agent.learn(256, ExactGapCallback(gym.make("RodeoSmall-v0")))
    agent.model.set_env(copy.deepcopy(agent.model.get_env()))
    with pytest.raises(ValueError, match="another env"):
        agent.learn(256)


@pytest.mark.slow
def test_the_callbacks_rows_have_their_steps(tmp_path):
    model = PPO("MlpPolicy", gym.make("RodeoSmall-v0"), n_steps=64, n_epochs=1)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(128, ExactGapCallback(gym.make("RodeoSmall-v0"), every=50, batched=False))
    rows = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    assert [row["time/total_timesteps"] for row in rows if row["exact/gap"]] == ["50", "100", "128"]


@pytest.mark.parametrize("n_envs", [1, 4])
def test_the_adapter_draws_each_position_of_its_first_env_once(n_envs, monkeypatch):
    drawn = []
    monkeypatch.setattr("rodeo_env.rendering.Renderer.render", lambda _, game, *position: drawn.append(position[2]))
    envs = RodeoVecEnv("Rodeo-v0", n_envs, render_mode="human")
    envs.reset()
    for _ in range(10):
        envs.step(np.zeros(n_envs, int))
    envs.render()
    assert drawn == [*range(11), 10]
    assert envs.metadata["render_fps"] == gym.make("Rodeo-v0").metadata["render_fps"]
