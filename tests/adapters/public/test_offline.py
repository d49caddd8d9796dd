"""Minari datasets: what they hold, and the env that they give back."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from rodeo_env import Corral, Game, InputError, NotExactError, combine_datasets, evaluate, record_dataset, solve
from rodeo_env.envs.observations import KINDS
from rodeo_env.utils import MissingExtraError

from helpers import EVERY_ENV, needs_train

minari = pytest.importorskip("minari")
ROWS = ["B...", ".X..", "...C"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    monkeypatch.chdir(tmp_path)
    Path("yard.txt").write_text("\n".join(ROWS))


def yard(**keywords):
    return gym.make("Rodeo-v0", **{"corral": ROWS, "max_episode_steps": 12} | keywords)


def random_table(env):
    game = env.unwrapped.game
    return np.random.default_rng(0).dirichlet(np.ones(game.n_actions), game.n_states)


def assert_replays(dataset):
    env = dataset.recover_environment()
    for episode, about in zip(dataset, dataset.storage.get_episode_metadata(range(len(dataset))), strict=True):
        steps = [env.reset(seed=int(about["seed"])), *map(env.step, episode.actions)]
        assert np.array_equal([step[0] for step in steps], episode.observations)
        assert [step[1] for step in steps[1:]] == episode.rewards.tolist()
        assert [step[2:4] for step in steps[1:]] == list(zip(episode.terminations, episode.truncations, strict=True))
        for key in steps[0][1]:
            assert np.array_equal([step[-1][key] for step in steps], episode.infos[key])


@pytest.mark.filterwarnings("ignore:.*is set to None")
@pytest.mark.parametrize(("name", "kind"), EVERY_ENV)
def test_minaris_own_collector_keeps_the_infos(name, kind):
    env = minari.DataCollector(gym.make(name, observation=kind, max_episode_steps=5), record_infos=True)
    for seed in range(2):
        env.reset(seed=seed)
        while not any(env.step(seed)[2:4]):
            pass
    dataset = env.create_dataset("plain-v0")
    assert dataset[0].infos["action_mask"].shape == (6, 8)
    assert_replays(dataset)


@pytest.mark.parametrize("corral", ["small", "yard.txt", Path("yard.txt"), ROWS, Corral(ROWS, "mine")], ids=repr)
def test_a_spec_survives_json_and_the_loss_of_its_file(corral):
    env = yard(corral=corral, sight=np.int64(1))
    envs = gym.make_vec("Rodeo-v0", 2, corral=corral, sight=1)
    Path("yard.txt").unlink()
    game = env.unwrapped.game
    again = gym.make(EnvSpec.from_json(env.spec.to_json())).unwrapped.game
    assert (again, again.corral.name) == (game, game.corral.name)
    assert gym.make_vec(EnvSpec.from_json(envs.spec.to_json())).game == game


@pytest.mark.slow
def test_a_fresh_process_gets_the_env_back():
    env = yard(corral=Path("yard.txt"), lethal=True)
    record_dataset(env, random_table(env), "rodeo/yard-v0", 1)
    Path("yard.txt").unlink()
    code = "import minari; print(minari.load_dataset('rodeo/yard-v0').recover_environment().unwrapped.game.keywords)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == str(env.unwrapped.game.keywords), done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_row_t_is_what_action_t_was_drawn_from(kind):
    env = yard(observation=kind, lethal=True, can_wait=True, random_start=True)
    table = random_table(env)
    dataset = record_dataset(env, table, "yard-v0", 20)
    assert_replays(dataset)
    for episode in dataset:
        states = episode.infos["state"]
        chances = episode.infos["action_probabilities"]
        observer = env.unwrapped.observer
        assert np.array_equal(observer.batch(*observer.game.split(states[:-1])), episode.observations[:-1])
        assert np.allclose(chances[:-1], table[states[:-1]])
        assert not chances[-1].any()


def test_actions_follow_their_probabilities_and_the_seed():
    env = yard()
    chances = np.array([0.5, 0.3, 0.2, 0, 0, 0, 0, 0])

    def recorded_actions(dataset_id, seed):
        dataset = record_dataset(env, lambda _: chances, dataset_id, 80, seed)
        return np.concatenate([episode.actions for episode in dataset])

    first = recorded_actions("yard-v0", seed=1)
    same = recorded_actions("yard-v1", seed=1)
    other = recorded_actions("yard-v2", seed=2)
    assert first.tolist() == same.tolist() != other.tolist()
    assert np.bincount(first, minlength=8) / len(first) == pytest.approx(chances, abs=0.06)


def test_the_scores_are_those_of_plain_backups():
    env = yard(lethal=True)
    table = random_table(env)
    base = env.unwrapped
    metadata = record_dataset(env, table, "yard-v0", 1, author="A. User").storage.metadata
    backups = {
        "ref_max_score": lambda q: q.max(axis=1),
        "ref_min_score": lambda q: q.mean(axis=1),
        "behaviour_score": lambda q: (q * table).sum(axis=1),
    }
    rows = [[base.P[state][action] for action in range(8)] for state in range(len(table))]
    for name, backup in backups.items():
        v = np.zeros(len(table) + 1)
        for _ in range(12):
            q = [
                [sum(p * (reward + v[target]) for p, target, reward, _ in outcomes) for outcomes in row] for row in rows
            ]
            v[:-1] = backup(np.array(q))
        assert metadata[name] == pytest.approx(v[base.game.start])
    assert metadata["author"] == {"A. User"}


def test_a_policy_is_given_each_levels_masks_and_the_rounds_left():
    def policy(grid, action_masks, rounds_left):
        weights = action_masks * (1 + rounds_left * np.arange(8))
        return weights / weights.sum(axis=-1, keepdims=True)

    env = gym.make("RodeoProcgen-v0", num_levels=3, size=(5, 6), max_episode_steps=8)
    dataset = record_dataset(env, policy, "levels-v0", 12)
    assert_replays(dataset)
    assert {episode.infos["level"][0] for episode in dataset} == {0, 1, 2}
    for episode in dataset:
        for t in range(len(episode)):
            expected = policy(None, episode.infos["action_mask"][t], 8 - t)
            assert np.allclose(episode.infos["action_probabilities"][t], expected)


def test_a_policy_that_looks_at_the_env_sees_the_right_state():
    env = yard()
    best = solve(env).policy
    for episode in record_dataset(env, lambda _: best[env.unwrapped.state], "yard-v0", 5):
        assert episode.actions.tolist() == best[episode.infos["state"][:-1]].tolist()


def test_wrappers_that_change_observations_stay_and_the_rest_go():
    env = gym.wrappers.FlattenObservation(yard(observation="grid"))
    env = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TransformReward(env, lambda reward: reward / 10))
    dataset = record_dataset(env, random_table(env), "yard-v0", 3)
    assert dataset[0].observations.shape[1:] == (48,)
    assert set(dataset[0].rewards) == {-1}
    assert_replays(dataset)


@needs_train
@pytest.mark.slow
def test_a_model_under_a_normaliser_is_recorded_with_raw_observations():
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecNormalize

    from rodeo_env.sb3 import RodeoVecEnv

    envs = VecNormalize(RodeoVecEnv("Rodeo-v0", 4, corral=ROWS, observation="features", max_episode_steps=12))
    model = PPO("MlpPolicy", envs, n_steps=16, seed=0).learn(64)
    dataset = record_dataset(envs, model, "yard-v0", 3, deterministic=False)
    assert_replays(dataset)
    assert envs.venv.reset_infos[0].keys() == dataset.recover_environment().reset()[1].keys()
    shown = model.policy.obs_to_tensor(envs.normalize_obs(dataset[0].observations[:-1]))[0]
    expected = model.policy.get_distribution(shown).distribution.probs.detach()
    assert np.allclose(dataset[0].infos["action_probabilities"][:-1], expected, atol=1e-6)
    report = evaluate(dataset.recover_environment(), model, deterministic=False)
    assert dataset.storage.metadata["behaviour_score"] == pytest.approx(report.expected_return)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dataset_id": "no version"}, "dataset_id"),
        ({"dataset_id": "yard"}, "dataset_id"),
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"autor": "me"}, "autor"),
        ({"author": 3}, "author"),
        ({"env": Game(ROWS)}, "time limit"),
        ({"env": gym.wrappers.TransformObservation(yard(), lambda cells: cells, None)}, "recreate this env"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(changes, words):
    with pytest.raises(InputError, match=words):
        record_dataset(**{"env": yard(), "policy": lambda _: 0, "dataset_id": "yard-v0"} | changes)
    assert not minari.list_local_datasets()


def test_a_policy_that_samples_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(NotExactError):
        record_dataset(yard(), lambda _: rng.integers(8), "yard-v0")


def test_a_dataset_is_never_overwritten():
    record_dataset(yard(), lambda _: 0, "yard-v0", 2)
    with pytest.raises(InputError, match="exists"):
        record_dataset(yard(), lambda _: 1, "yard-v0", 3)
    assert len(minari.load_dataset("yard-v0")) == 2


def test_without_minari_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(MissingExtraError, match=r"\[offline\]"):
        record_dataset(yard(), lambda _: 0, "yard-v0")


def test_datasets_of_one_game_combine_and_keep_their_scores():
    named = gym.make("RodeoSmallFeatures-v0")
    spelled_out = gym.make("Rodeo-v0", corral=list(Game("small").corral.rows), sight=2, observation="features")
    first = record_dataset(named, lambda _: 0, "part0-v0", 1)
    second = record_dataset(spelled_out, lambda _: 2, "part1-v0", 2)
    assert len(minari.combine_datasets([first, second], "theirs-v0")) == 3

    first._env_spec = named.spec  # as 0.2.0 stored it
    combine_datasets([first, second], "both/ours-v0")
    whole = minari.load_dataset("both/ours-v0")
    references = np.array([first.storage.metadata[name] for name in ("ref_min_score", "ref_max_score")])
    assert minari.get_normalized_score(whole, references).tolist() == [0, 1]
    first_score, second_score = (part.storage.metadata["behaviour_score"] for part in (first, second))
    assert whole.storage.metadata["behaviour_score"] == pytest.approx((first_score + 2 * second_score) / 3)


def test_datasets_with_different_limits_are_not_combined():
    first = record_dataset(yard(), lambda _: 0, "yard-v0", 1)
    other = record_dataset(yard(max_episode_steps=5), lambda _: 0, "short-v0", 1)
    with pytest.raises(ValueError, match="limit"):
        combine_datasets([first, other], "mixed-v0")
