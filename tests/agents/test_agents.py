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
    ours, theirs = first.snapshot(), second.snapshot()
    assert ours.header == theirs.header
    np.testing.assert_equal(ours.arrays(), theirs.arrays())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("build", [ValueIterationAgent, HeuristicAgent, RandomAgent, QLearningAgent])
def test_predict_takes_one_observation_or_a_batch(kind, build):
    env = gym.make("Rodeo-v0", corral=["B..", ".X.", "..C"], observation=kind, lethal=True)
    agent, (observation, _) = build(env), env.reset(seed=0)
    for _ in range(20):
        action, state = agent.predict(observation)
        assert state is None and env.action_space.contains(action)
        assert agent.predict(np.stack([observation] * 3), deterministic=False)[0].shape == (3,)
        observation = env.step(action)[0]


@pytest.mark.parametrize("observation", [[5, 5, 0, 0], [0, 0, 13, 0], [-1, 0, 1, 1], [0.5, 0, 1, 1], 17, "north"])
def test_an_observation_of_no_position_is_refused(observation):
    with pytest.raises(ValueError, match="observation"):
        ValueIterationAgent(Game()).predict(observation)


def test_q_learning_learns_without_the_model(monkeypatch):
    env = gym.make("RodeoSmall-v0")
    with monkeypatch.context() as patch:
        for name in ("envs.single.RodeoEnv.P", "solver.value_iteration._iterate", "core.transitions._successors"):
            patch.delattr(f"rodeo_env.{name}")
        agent = QLearningAgent(env, seed=0).learn(10_000_000)
    report = evaluate(env, agent)
    assert report.gap < 0.01
    assert report.pen_probability == 1
    assert (agent.steps, agent.visits.sum()) == (10_000_000, 10_000_000)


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


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.slow
def test_stopping_and_resuming_changes_nothing(kind):
    unbroken, broken = quick(kind).learn(1280), quick(kind)
    broken.plan(1280)
    for step in (1, 200, 333, 900, 1280):
        broken.train_until(step)
        quick(kind, seed=5).learn(64)  # another agent's draws must not disturb this one's
        broken = revive(broken.snapshot())
    assert_same_state(unbroken, broken)
    assert quick(kind, seed=1).learn(1280).snapshot().packed != unbroken.snapshot().packed


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.slow
def test_saving_and_loading(kind, tmp_path):
    env = gym.make("RodeoSmall-v0", observation="index", can_wait=True)
    agent = quick(kind, env=env).learn(640)
    agent.save(tmp_path)
    assert_same_state(agent, load(tmp_path))
    other_env = gym.make("RodeoSmall-v0", observation="grid", can_wait=True)
    assert load(tmp_path, other_env).predict(other_env.reset()[0]) == agent.predict(env.reset()[0])
    for use in (lambda env: load(tmp_path, env), lambda env: evaluate(env, load(tmp_path))):
        with pytest.raises(ValueError, match="another game: can_wait=True, not False"):
            use(gym.make("RodeoSmall-v0"))
        with pytest.raises(ValueError, match=r"another game: .*walls"):
            use(gym.make("Rodeo-v0", can_wait=True))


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
    agent, write = quick("q-learning").learn(10), storage.write_atomically
    agent.save(tmp_path)
    monkeypatch.setattr(
        storage, "write_atomically", lambda path, data: 1 / 0 if path.suffix == ".json" else write(path, data)
    )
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
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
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


def test_an_agent_is_scored_and_watched_under_another_bull_when_asked(rodeo):
    agent = QLearningAgent(gym.make("RodeoSmall-v0", temper=0.8), seed=0).learn(10_000_000)
    agent.save("calm")
    assert rodeo("evaluate", "calm", "--json").json["gap"] < 0.01
    table = agent.predict(agent.observer.batch(*agent.game.split(np.arange(agent.game.n_states))))[0]
    for name, value in (("temper", 0.3), ("sight", 1)):
        expected = evaluate(Game("small", **{"temper": 0.8, name: value}), table, limit=200).gap
        assert rodeo("evaluate", "calm", f"--{name}", value, "--limit", 200, "--json").json["gap"] == expected > 0.02
    quick("q-learning").learn(10).save("fierce")
    both = ["watch", "--agent", "calm", "fierce", "--record", "a.gif"]
    assert rodeo(*both).is_refusal("temper=1.0, not 0.8")
    assert rodeo(*both[:3], *both[4:], "--temper", 0.5).status == 0


def test_a_fault_of_ours_keeps_its_traceback(rodeo, monkeypatch):
    monkeypatch.setattr(QLearningAgent, "restore", lambda self, snapshot: int("fault"))
    with pytest.raises(ValueError, match="invalid literal") as raised:
        rodeo("evaluate", SAVED / "format-1" / "q-learning")
    assert not isinstance(raised.value, SavedAgentError)


def test_the_heuristic_allows_for_temper():
    game = Game("small", temper=0.5)
    own, other = (evaluate(game, HeuristicAgent(made_for), limit=200).gap for made_for in (game, Game("small")))
    assert own < other
