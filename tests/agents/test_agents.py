import json
import shutil

import gymnasium as gym
import numpy as np
import pytest

from rodeo_agents import HeuristicAgent, QLearningAgent, RandomAgent, SavedAgentError, ValueIterationAgent, load
from rodeo_agents.common import storage
from rodeo_agents.common.registry import agent_class, revive
from rodeo_env import Game, evaluate
from rodeo_env.envs.observations import KINDS

from helpers import ROOT, needs_train

SAVED = ROOT / "tests" / "saved"
TINY = {"envs": 8, "rollout_steps": 8, "batch_size": 16, "width": 16}
QUICK = {
    "q-learning": {},
    "planner": {"envs": 4, "episode_steps": 16},
    "ppo": TINY,
    "maskable-ppo": TINY,
    "dqn": TINY | {"buffer_size": 400, "warm_up": 100, "target_interval": 72},
}
LEARNERS = [pytest.param(kind, marks=[] if kind in ("q-learning", "planner") else needs_train) for kind in QUICK]


def quick(kind, seed=0, env=None):
    return agent_class(kind)(env or gym.make("RodeoSmall-v0"), seed=seed, **QUICK[kind])


def assert_same_state(first, second):
    first_snapshot = first.snapshot()
    second_snapshot = second.snapshot()
    assert first_snapshot.header == second_snapshot.header
    np.testing.assert_equal(first_snapshot.arrays(), second_snapshot.arrays())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("build", [ValueIterationAgent, HeuristicAgent, RandomAgent, QLearningAgent])
def test_predict_takes_one_observation_or_a_batch(kind, build):
    env = gym.make("Rodeo-v0", corral=["B..", ".X.", "..C"], observation=kind, lethal=True)
    agent = build(env)
    observation, _ = env.reset(seed=0)
    for _ in range(20):
        action, state = agent.predict(observation)
        assert state is None
        assert env.action_space.contains(action)
        actions, _ = agent.predict(np.stack([observation] * 3), deterministic=False)
        assert actions.shape == (3,)
        observation = env.step(action)[0]


@pytest.mark.parametrize("observation", [[5, 5, 0, 0], [0, 0, 13, 0], [-1, 0, 1, 1], [0.5, 0, 1, 1], 17, "north"])
def test_an_observation_of_no_position_is_refused(observation):
    with pytest.raises(ValueError, match="observation"):
        ValueIterationAgent(Game()).predict(observation)


def test_q_learning_learns_without_the_model(monkeypatch):
    env = gym.make("RodeoSmall-v0")
    with monkeypatch.context() as patch:
        for name in (
            "envs.single.RodeoEnv.P",
            "solver.value_iteration._value_iteration",
            "core.transitions._successors",
        ):
            patch.delattr(f"rodeo_env.{name}")
        agent = QLearningAgent(env, seed=0).learn(10_000_000)
    report = evaluate(env, agent)
    assert report.gap < 0.01
    assert report.pen_probability == 1
    assert agent.steps == 10_000_000
    assert agent.visits.sum() == 10_000_000


def test_a_learner_refuses_a_reward_wrapper_that_it_would_not_use():
    with pytest.raises(ValueError, match="TransformReward"):
        QLearningAgent(gym.wrappers.TransformReward(gym.make("RodeoSmall-v0"), abs))


def test_q_learning_learns_to_avoid_the_crush():
    env = gym.make("RodeoSmall-v0", lethal=True)
    report = evaluate(env, QLearningAgent(env, seed=0).learn(20_000_000))
    assert report.gap < 0.02
    assert report.crush_probability == 0


@needs_train
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ppo", "maskable-ppo", "dqn"])
def test_networks_learn_the_small_corral(kind):
    env = gym.make("RodeoSmall-v0")
    agent = agent_class(kind)(env, seed=0, steps=100_000).learn()
    assert evaluate(env, agent).gap < 0.25  # a random robot's gap is near 10
    assert agent.steps <= 100_000


@pytest.fixture(scope="module", params=LEARNERS)
def unbroken(request):
    """Return a learner that has trained in one call."""
    return quick(request.param).learn(1280)


@pytest.mark.slow
def test_stopping_and_resuming_changes_nothing(unbroken):
    resumed = quick(unbroken.kind)
    resumed.plan(1280)
    for step in (1, 200, 333, 900, 1280):
        resumed.train_until(step)
        quick(unbroken.kind, seed=5).learn(64)  # another agent's draws must not disturb this one's
        resumed = revive(resumed.snapshot())
    assert_same_state(unbroken, resumed)


@pytest.mark.slow
def test_another_seed_gives_another_agent(unbroken):
    other = quick(unbroken.kind, seed=1).learn(1280)
    assert other.snapshot().packed != unbroken.snapshot().packed


def waiting_env(observation):
    return gym.make("RodeoSmall-v0", observation=observation, can_wait=True)


@pytest.fixture(scope="module", params=LEARNERS)
def saved(request, tmp_path_factory):
    """Return a learner of `"index"` observations, and the folder in which it is saved."""
    agent = quick(request.param, env=waiting_env("index")).learn(640)
    folder = tmp_path_factory.mktemp("agent")
    agent.save(folder)
    return agent, folder


@pytest.mark.slow
def test_a_loaded_agent_has_the_state_that_was_saved(saved):
    agent, folder = saved
    assert_same_state(agent, load(folder))


@pytest.mark.slow
def test_a_loaded_agent_reads_the_observations_of_the_env_that_is_given(saved):
    agent, folder = saved
    grid_env = waiting_env("grid")
    grid, _ = grid_env.reset()
    index, _ = waiting_env("index").reset()
    assert load(folder, grid_env).predict(grid) == agent.predict(index)


@pytest.mark.parametrize(
    ("env_id", "rules", "message"),
    [
        ("RodeoSmall-v0", {}, "another game: can_wait=True, not False"),
        ("Rodeo-v0", {"can_wait": True}, "another game: .*walls"),
    ],
    ids=["other rules", "other walls"],
)
@pytest.mark.slow
def test_a_saved_agent_refuses_another_game(saved, env_id, rules, message):
    _, folder = saved
    env = gym.make(env_id, **rules)
    with pytest.raises(ValueError, match=message):
        load(folder, env)
    with pytest.raises(ValueError, match=message):
        evaluate(env, load(folder))


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        *(("format-1", kind) for kind in ("q-learning", "ppo", "maskable-ppo", "dqn")),
        *(("format-2", kind) for kind in ("q-learning", "ppo", "levels-ppo")),
    ],
)
@pytest.mark.slow
def test_every_format_keeps_opening(folder, kind):
    """These folders were written once, and must never be written again."""
    if kind != "q-learning":
        pytest.importorskip("sb3_contrib")
    agent = load(SAVED / folder / kind)
    recorded = json.loads((SAVED / folder / "capped-rounds.json").read_text())[kind]
    assert evaluate(agent.game, agent, limit=200).capped_rounds == pytest.approx(recorded, rel=1e-9)
    steps = agent.steps
    assert agent.learn(64).steps == steps + 64


def test_another_agents_folder_is_not_overwritten(tmp_path):
    first = quick("q-learning").learn(10)
    first.save(tmp_path)
    first.learn(10).save(tmp_path)
    with pytest.raises(FileExistsError):
        quick("q-learning").save(tmp_path)
    assert load(tmp_path).steps == 20
    assert len(list(tmp_path.iterdir())) == 2


def test_a_save_that_is_cut_off_leaves_the_old_one(tmp_path, monkeypatch):
    agent = quick("q-learning").learn(10)
    agent.save(tmp_path)
    write = storage.write_atomically

    def fail_on_the_header(path, data):
        if path.suffix == ".json":
            raise ZeroDivisionError
        write(path, data)

    monkeypatch.setattr(storage, "write_atomically", fail_on_the_header)
    with pytest.raises(ZeroDivisionError):
        agent.learn(10).save(tmp_path)
    assert load(tmp_path).steps == 10


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("agent.json", lambda data: data[:50], "damaged"),
        ("agent.json", lambda data: b"[]", "damaged"),
        ("agent.json", lambda data: data.replace(b'"sight": 2', b'"sight": 3'), "damaged"),
        ("agent.json", lambda data: data.replace(b'"format": 1', b'"format": 99'), "newer format 99"),
        ("agent.json", None, "not a saved agent"),
        ("*.npz", lambda data: data[:-9], "damaged"),
        ("*.npz", lambda data: data[:300] + b"!" + data[301:], "damaged"),
        ("*.npz", None, "missing"),
    ],
)
def test_damage_gets_a_clear_error(name, damage, words, tmp_path):
    [path] = shutil.copytree(SAVED / "format-1" / "q-learning", tmp_path / "agent").glob(name)
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(SavedAgentError, match=words):
        load(tmp_path / "agent")


def test_loading_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "pickled.npz", table=np.array([Payload()]))
    header = quick("q-learning").snapshot().header
    storage.write(tmp_path / "agent", storage.Snapshot(header, (tmp_path / "pickled.npz").read_bytes()))
    with pytest.raises(SavedAgentError, match="damaged"):
        load(tmp_path / "agent")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "bad", [{"epsilon": 2}, {"gamma": float("nan")}, {"steps": 0}, {"alpha": 0.1}, {"seed": -1}], ids=str
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        QLearningAgent(Game(), **bad)


@pytest.fixture(scope="module")
def calm_agent():
    """Return an agent that has learned against a bull with a temper of 0.8."""
    return QLearningAgent(gym.make("RodeoSmall-v0", temper=0.8), seed=0).learn(10_000_000)


def test_a_saved_agent_is_scored_under_its_own_bull_by_default(calm_agent, rodeo):
    calm_agent.save("calm")
    assert rodeo("evaluate", "calm", "--json").json["gap"] < 0.01


@pytest.mark.parametrize(("name", "value"), [("temper", 0.3), ("sight", 1)])
def test_a_saved_agent_is_scored_under_another_bull_when_asked(calm_agent, name, value, rodeo):
    calm_agent.save("calm")
    bulls, robots = calm_agent.game.split(np.arange(calm_agent.game.n_states))
    table, _ = calm_agent.predict(calm_agent.observer.batch(bulls, robots))
    other_game = Game("small", **{"temper": 0.8, name: value})
    expected = evaluate(other_game, table, limit=200).gap
    assert expected > 0.02
    assert rodeo("evaluate", "calm", f"--{name}", value, "--limit", 200, "--json").json["gap"] == expected


def test_agents_of_different_bulls_are_not_watched_together(calm_agent, rodeo):
    calm_agent.save("calm")
    quick("q-learning").learn(10).save("fierce")
    assert rodeo("watch", "--agent", "calm", "fierce", "--record", "a.gif").is_refusal("temper=1.0, not 0.8")


def test_a_saved_agent_is_watched_under_another_bull_when_asked(calm_agent, rodeo):
    calm_agent.save("calm")
    assert rodeo("watch", "--agent", "calm", "--record", "a.gif", "--temper", 0.5).status == 0


def test_a_fault_of_ours_keeps_its_traceback(rodeo, monkeypatch):
    monkeypatch.setattr(QLearningAgent, "restore", lambda self, snapshot: int("fault"))
    with pytest.raises(ValueError, match="invalid literal") as raised:
        rodeo("evaluate", SAVED / "format-1" / "q-learning")
    assert not isinstance(raised.value, SavedAgentError)


def test_the_heuristic_allows_for_temper():
    game = Game("small", temper=0.5)
    informed = evaluate(game, HeuristicAgent(game), limit=200)
    uninformed = evaluate(game, HeuristicAgent(Game("small")), limit=200)
    assert informed.gap < uninformed.gap
