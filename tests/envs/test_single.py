import copy
import hashlib
import pickle
import tracemalloc
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from scipy.stats import chisquare

import rodeo_env
from rodeo_env import IDS, Corral, Game, RodeoEnv, solve, time_limit
from rodeo_env.envs.observations import KINDS

from helpers import EVERY_ENV, SEALED, run_python


def play(env, actions):
    return [env.step(action) for action in actions]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        *((env_id, {"observation": kind}) for env_id, kind in EVERY_ENV),
        *(("Rodeo-v0", {"observation": kind, "corral": ["B.X.C"], "can_wait": True}) for kind in KINDS),
        ("RodeoSmall-v0", {"random_start": True}),
    ],
    ids=str,
)
def test_gymnasiums_checker_passes(env_id, keywords, dummy_display, monkeypatch):
    monkeypatch.setitem(RodeoEnv.metadata, "render_fps", 1000)
    env = gym.make(env_id, **keywords)
    check_env(env.unwrapped)
    assert env.spec.to_json()


@pytest.mark.parametrize("env_id", IDS)
def test_each_id_has_a_fitting_limit_and_a_threshold_that_the_optimum_beats(env_id):
    env = gym.make(env_id)
    assert env.spec.max_episode_steps == time_limit(env)
    assert 1 < -env.spec.reward_threshold / solve(env).t_star < 1.06


def observe_small_position(kind):
    """Return the observation of a bull on (0, 2) and a robot on (1, 0), and check that it is in its space."""
    env = RodeoEnv(["B#.", "XC."], observation=kind)
    observation, _ = env.reset(options={"bull": (0, 2), "robot": (1, 0)})
    assert env.observation_space.contains(observation)
    return observation


def test_cells_are_the_bulls_coordinates_and_then_the_robots():
    assert observe_small_position("cells").tolist() == [0, 2, 1, 0]


def test_the_index_is_the_state_number():
    assert observe_small_position("index") == 5


def test_the_grid_has_planes_for_walls_pens_bull_and_robot():
    assert np.argwhere(observe_small_position("grid")).tolist() == [[0, 0, 1], [1, 1, 0], [2, 0, 2], [3, 1, 0]]


def test_features_are_one_hots_and_then_signs_and_scaled_coordinates():
    features = observe_small_position("features")
    assert np.flatnonzero(features[:-6]).tolist() == [0, 4, 6, 7, 12, 13, 18 + 4 * 7 + 1]
    assert features[-6:].tolist() == [1, -1, -1, 1, 1, -1]


@pytest.mark.parametrize("kind", KINDS)
def test_every_observation_reads_back_as_its_position(kind):
    observer = RodeoEnv("two-pens", observation=kind).observer
    cells = observer.game.split(np.arange(observer.game.n_states))
    assert np.array_equal(observer.read(observer.batch(*cells))[:2], cells)


def test_the_mask_marks_the_open_actions():
    env = RodeoEnv()
    info = env.reset()[1]
    assert info["action_mask"].tolist() == env.action_masks().tolist() == [1, 0, 0, 0, 0, 0, 1, 1]
    assert info["action_mask"].dtype == np.int8


def test_a_step_says_whether_its_action_was_blocked():
    env = RodeoEnv()
    env.reset()
    assert env.step(4)[4]["blocked"]
    assert not env.step(0)[4]["blocked"]


def test_a_robot_with_no_open_move_may_take_any_action_and_is_blocked():
    env = RodeoEnv()
    assert env.reset(options={"bull": (5, 6), "robot": (6, 6)})[1]["action_mask"].all()
    assert env.step(0)[4]["blocked"]


def test_a_hopeless_episode_runs_to_the_limit():
    env = gym.make("Rodeo-v0")
    env.reset(options={"bull": (5, 6), "robot": (6, 6)})
    assert [step[1:4] for step in play(env, [0] * 200)] == [(-1.0, False, False)] * 199 + [(-1.0, False, True)]


def test_the_same_seed_gives_the_same_episode():
    def episode(seed):
        env = gym.make("Rodeo-v0", random_start=True)
        return env.reset(seed=seed), play(env, [7, 0, 2] * 10)

    assert data_equivalence(episode(3), episode(3), exact=True)
    assert not data_equivalence(episode(3), episode(4), exact=True)


@pytest.mark.parametrize("env_id", ["Rodeo-v0", "RodeoProcgen-v0"])
@pytest.mark.parametrize("mode", [None, "rgb_array", "human"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original(env_id, mode, clone, dummy_display, monkeypatch):
    monkeypatch.setitem(RodeoEnv.metadata, "render_fps", 1000)
    env = gym.make(env_id, render_mode=mode, max_episode_steps=12)
    env.reset(seed=1)
    play(env, [7, 7, 0])
    if mode:
        env.render()
    twin = clone(env)

    def future(env):
        steps = play(env, [7, 2, 4] * 4)
        frame = env.render() if mode else None
        return steps, frame, env.reset()

    assert data_equivalence(future(env), future(twin), exact=True)
    env.close()
    twin.close()


@pytest.mark.parametrize("action", [-1, 8, 1.5, 2.0, "N", None, True, [1], np.array([1]), np.float32(1), 2**70])
def test_a_bad_action_is_named_and_changes_nothing(action):
    env = gym.make("Rodeo-v0")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert data_equivalence(play(env, [np.int8(7), np.array(7)] * 9), play(twin, [7] * 18), exact=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bull": (5, 5)}, "bull .* wall"),
        ({"robot": (0, 0)}, "share"),
        ({"bull": (6, 6)}, "pen"),
        ({"robot": (-1, 0)}, "robot"),
        ({"robot": (13, 0)}, "robot"),
        ({"bull": (1.5, 2)}, "bull"),
        ({"bull": 3}, "bull"),
        ({"cow": (1, 1)}, "cow"),
    ],
)
def test_a_bad_reset_is_named_and_changes_nothing(options, words):
    env = gym.make("Rodeo-v0")
    env.reset(seed=0)
    env.step(7)
    twin = copy.deepcopy(env.unwrapped)
    with pytest.raises(ValueError, match=words):
        env.reset(seed=9, options=options)
    assert data_equivalence(play(env, [7] * 9), play(twin, [7] * 9), exact=True)


@pytest.mark.parametrize(
    "bad",
    [
        *({"sight": value} for value in (-1, 1.5, "2", True)),
        *({name: "no"} for name in ("can_wait", "cut_corners", "lethal", "random_start", "observation", "render_mode")),
        {"corral": 7},
        {"sihgt": 2},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_a_bad_keyword_is_named(bad):
    for make in (gym.make, gym.make_vec):
        with pytest.raises(ValueError, match=next(iter(bad))):
            make("Rodeo-v0", **bad)


def test_stepping_needs_a_reset():
    with pytest.raises(gym.error.ResetNeeded):
        gym.make("Rodeo-v0").step(0)


def test_a_finished_episode_stays_finished():
    env = RodeoEnv()
    env.reset(options={"bull": (5, 6), "robot": (6, 3)})
    assert env.step(2)[1:3] == (-1.0, True)
    for observation, reward, terminated, _, _ in play(env, range(8)):
        assert observation.tolist() == [6, 6, 6, 4]
        assert reward == 0.0
        assert terminated


SOME_HOPELESS = ["B.#.", "X#C#", "...."]


def test_random_starts_are_uniform_over_the_hopeful_states():
    env = RodeoEnv(SOME_HOPELESS, random_start=True, observation="index")
    values = solve(env).values
    hopeful = np.flatnonzero((values > 0) & np.isfinite(values))
    assert np.isinf(values).any()
    assert np.allclose(env.initial_state_distrib[hopeful], 1 / len(hopeful))
    env.reset(seed=0)
    counts = Counter(env.reset()[0] for _ in range(5000))
    assert sorted(counts) == hopeful.tolist()
    assert chisquare(list(counts.values())).pvalue > 1e-3


def test_placing_only_the_bull_leaves_the_robots_start_random():
    env = RodeoEnv(SOME_HOPELESS, random_start=True, observation="index")
    env.reset(seed=0)
    positions = {env.game.decode(env.reset(options={"bull": (0, 0)})[0]) for _ in range(100)}
    assert {bull for bull, _ in positions} == {(0, 0)}
    assert len(positions) > 1


def test_random_starts_are_refused_where_every_state_is_hopeless():
    with pytest.raises(ValueError, match="random_start"):
        RodeoEnv(SEALED, random_start=True)


@pytest.mark.parametrize(("bull", "robot"), [((3, 3), (9, 9)), ((4, 6), (1, 3)), ((4, 5), (12, 0))])
def test_stepped_frequencies_match_p(bull, robot):
    options = {"bull": bull, "robot": robot}
    count = 3000
    action = 3

    env = RodeoEnv(observation="index")
    env.reset(seed=10**6)
    single_counts = Counter()
    for _ in range(count):
        env.reset(options=options)
        single_counts[env.step(action)[0]] += 1

    envs = gym.make_vec("Rodeo-v0", count, observation="index")
    envs.reset(seed=0, options=options)
    vector_counts = Counter(envs.step(np.full(count, action))[0].tolist())

    outcomes = env.P[env.game.encode(bull, robot)][action]
    expected = {state: chance * count for chance, state, _, _ in outcomes}
    for counts in (single_counts, vector_counts):
        assert counts.keys() == expected.keys()
        assert chisquare([counts[state] for state in expected], list(expected.values())).pvalue > 1e-3


def test_ansi_renders_the_position_as_a_corral():
    env = gym.make("Rodeo-v0", corral=["B#.", "XC."], render_mode="ansi")
    env.reset(options={"bull": (0, 2), "robot": (1, 2)})
    assert Corral.parse(env.render()).rows == (".#B", "X.C")


def test_a_huge_corral_costs_memory_by_its_cells():
    RodeoEnv().reset()
    tracemalloc.start()
    env = gym.make("Rodeo-v0", corral="classic-501", observation="index")
    env.reset(seed=0)
    state = env.step(7)[0]
    assert len(env.unwrapped.P[state]) == 8
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert Game("classic-501").decode(state)[1] == (499, 499)
    assert peak < 500 * 501**2


def test_importing_and_stepping_load_nothing_heavy():
    code = """
import sys, gymnasium as gym, rodeo_env, rodeo_agents
print("numba" in sys.modules)
env = gym.make("rodeo_env:Rodeo-v0", render_mode="rgb_array")
env.reset(), env.step(0)
print([name for name in ("torch", "pygame", "matplotlib") if name in sys.modules])
"""
    assert run_python(code).split() == ["False", "[]"]


def test_a_seed_gives_the_episodes_and_the_corrals_that_it_always_has():
    digest = hashlib.sha256()
    for name in ("Rodeo-v0", "RodeoKiller-v0"):
        envs = gym.make_vec(name, 16, random_start=True)
        digest.update(envs.reset(seed=0)[0].tobytes())
        for actions in np.random.RandomState(0).randint(8, size=(500, 16)):
            digest.update(envs.step(actions)[0].tobytes())
    digest.update("".join(str(rodeo_env.Corral.generate(7, seed)) for seed in range(50)).encode())
    assert digest.hexdigest()[:16] == "cfd5398137ced5fb"  # from release 0.1.0
