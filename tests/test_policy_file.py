"""A policy file gives the gap that was printed, and a bad one gives a clear error."""

import io
import random
import zipfile
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rodeo_env import Game, InputError, NotExactError, evaluate, load_policy, replay, save_policy, simulate, solve
from rodeo_env.envs import KINDS
from rodeo_env.evaluation import usual_limit
from rodeo_env.policy_file import OtherGameError, is_policy_file, read_policy_file, score_from_start

from helpers import ROOT, games

ROWS = ["B...", ".#X.", "...C"]
TINY = Game(ROWS)
BEST = solve(TINY).policy
FILE = Path("rodeo-policy.npz")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def indexed(**keywords):
    """Make the tiny env, with state numbers for observations."""
    return gym.make("Rodeo-v0", corral=ROWS, observation="index", **keywords)


def turned(env):
    """Wrap an env so that each action becomes the one three places on."""
    count = env.action_space.n
    return gym.wrappers.TransformAction(env, lambda action: (action + 3) % count, env.action_space)


@settings(max_examples=25)
@given(games, st.sampled_from(list(KINDS)), st.booleans(), st.booleans(), st.booleans(), st.integers(0, 100))
def test_the_graded_gap_is_the_printed_one(game, observation, samples, is_turned, as_text, salt):
    assume(solve(game).t_star < 100)
    env = gym.make("Rodeo-v0", **game.keywords, observation=observation, random_start=True, max_episode_steps=7)
    env = turned(env) if is_turned else env
    env = gym.wrappers.TransformObservation(env, lambda seen: str(np.ravel(seen).tolist()), None) if as_text else env

    def policy(seen):
        weights = np.array(random.Random(f"{np.ravel(seen).tolist()}{salt}").choices(range(1, 9), k=game.n_actions))
        return weights / weights.sum() if samples else int(weights.argmax())

    printed = save_policy(env, policy, batched=False)
    assert score_from_start(game, read_policy_file(FILE, game, "it")).gap == printed.gap
    direct = evaluate(env, policy, start=game.start, limit=usual_limit(game), batched=False)
    assert printed.gap == pytest.approx(direct.gap, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(("name", "gap"), [("actions", 0.009758692306298), ("probabilities", 0.06442825205588831)])
def test_a_file_of_format_1_keeps_its_gap(name, gap):
    policy = load_policy(ROOT / "tests" / "saved" / "policy-format-1" / f"{name}.npz")
    assert evaluate(policy.game, policy, limit=200).gap == pytest.approx(gap, rel=1e-10)


def test_saving_prints_the_gap_and_what_was_scored(capsys):
    report = save_policy(turned(indexed()), lambda state: BEST[state])
    printed = capsys.readouterr().out
    assert f"its gap is {report.gap:.1%}" in printed
    assert "through TransformAction" in printed


def test_a_saved_policy_is_simulated_and_replayed():
    save_policy(TINY, BEST)
    assert abs(simulate(gym.make_vec("Rodeo-v0", 2, corral=ROWS), load_policy(), 4).gap) < 1e-8
    assert replay(indexed(), load_policy()).ending == "penned"


@pytest.mark.parametrize(
    ("env", "keywords", "words"),
    [
        (Game(ROWS, temper=0.5), {}, "another game: it has temper=1"),
        (Game("small"), {}, "its corral is not small"),
        (indexed(random_start=True), {}, "no move for the bull on"),
        (turned(indexed()), {}, "wrappers may change"),
    ],
)
def test_a_saved_policy_is_refused_where_it_would_be_another(env, keywords, words):
    save_policy(TINY, BEST)
    with pytest.raises(InputError, match=words):
        evaluate(env, load_policy(), **keywords)


@pytest.mark.slow
def test_a_saved_policy_is_refused_under_wrappers_in_another_process():
    save_policy(TINY, BEST)
    envs = gym.vector.AsyncVectorEnv([lambda: turned(indexed())])
    with closing(envs), pytest.raises(InputError, match="wrappers may change"):
        simulate(envs, load_policy())


def counting():
    """Return a policy whose action depends on how often it has been called."""
    calls = []

    def policy(state):
        calls.append(state)
        return len(calls) % 8

    return policy


@pytest.mark.parametrize(
    ("env", "policy", "advice"),
    [
        (indexed(), lambda state: random.randrange(8), "return the probabilities"),
        (indexed(), counting(), "present observation alone"),
        (indexed(), lambda state, rounds_left: 0, "present observation alone"),
        (indexed(), np.zeros((7, TINY.n_states), int), "present observation alone"),
        (gym.wrappers.StickyAction(indexed(), 0.5), lambda state: BEST[state], "without that wrapper"),
        (gym.wrappers.FrameStackObservation(indexed(), 2), lambda frames: BEST[frames[-1]], "without that wrapper"),
        (gym.make("RodeoProcgen-v0", num_levels=2), lambda grid: 0, "one corral"),
    ],
)
def test_a_refusal_writes_nothing_and_leads_to_a_file(env, policy, advice):
    with pytest.raises(InputError, match=advice) as refusal:
        save_policy(env, policy)
    assert "simulate" not in str(refusal.value)
    assert not list(Path().iterdir())


def test_a_refusal_keeps_the_earlier_file():
    save_policy(TINY, BEST)
    before = FILE.read_bytes()
    with pytest.raises(NotExactError):
        save_policy(indexed(), counting())
    assert FILE.read_bytes() == before


def test_an_earlier_policy_file_is_replaced():
    save_policy(TINY, np.zeros_like(BEST))
    save_policy(TINY, BEST)
    assert evaluate(TINY, load_policy()).gap < 1e-8


def test_a_file_that_is_no_policy_file_is_not_replaced():
    np.savez("weights.npz", q=BEST)
    with pytest.raises(InputError, match="not replaced"):
        save_policy(TINY, BEST, "weights.npz")
    assert np.array_equal(np.load("weights.npz")["q"], BEST)


def save_altered_file(**changes):
    """Save a policy file with some of its arrays replaced, or dropped where the value is None."""
    save_policy(TINY, BEST)
    arrays = dict(np.load(FILE)) | changes
    np.savez_compressed(FILE, **{name: array for name, array in arrays.items() if array is not None})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rodeo_policy_format": np.array(2)}, "newer format 2"),
        ({"rodeo_policy_format": None}, "not a policy file"),
        ({"actions": None}, "no probabilities"),
        ({"actions": np.array([print], object)}, "wrong kind"),
        ({"states": np.zeros(10**6, int)}, "does not fit its game"),
        ({"states": np.array([3, 2]), "actions": np.array([0, 0])}, "not increasing"),
        ({"states": np.array([2]), "actions": np.array([8])}, "an action from 0 to 7"),
        ({"states": np.array([2]), "actions": None, "probabilities": np.full((1, 8), 0.1)}, "sum of 1"),
        ({"states": np.array([2]), "actions": None, "probabilities": np.full((1, 8), np.nan)}, "sum of 1"),
        ({"game": np.frombuffer(b"[" * 10**5, np.uint8)}, "damaged"),
    ],
)
def test_a_malformed_file_gets_a_clear_error(changes, words):
    save_altered_file(**changes)
    with pytest.raises(InputError, match=words):
        read_policy_file(FILE, TINY, "it")


def test_a_header_that_claims_a_huge_array_is_refused_unread():
    save_altered_file(states=np.array([0]), actions=None)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(FILE, "a") as archive:
        archive.writestr("actions.npy", header.getvalue())
    with pytest.raises(InputError, match="does not fit its game"):
        load_policy()


def test_another_game_is_compared_and_never_built():
    save_altered_file(
        game=np.frombuffer(b'{"name": "x", "keywords": {"corral": ["no corral"], "sight": -1}}', np.uint8)
    )
    with pytest.raises(OtherGameError, match="its corral is not custom; it has sight=-1"):
        read_policy_file(FILE, TINY, "it")


def test_any_damaged_byte_gives_an_error_or_the_same_policy():
    save_policy(TINY, BEST)
    policy = load_policy()
    content = FILE.read_bytes()
    refused = 0
    for at in range(len(content)):
        FILE.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        try:
            assert read_policy_file(FILE, TINY, "it") == policy
        except InputError:
            refused += 1
    assert refused > len(content) / 2


def test_a_file_that_was_cut_short_is_still_known_as_a_policy_file():
    save_policy(TINY, BEST)
    FILE.write_bytes(FILE.read_bytes()[:200])
    assert is_policy_file(FILE)
    with pytest.raises(InputError, match="damaged"):
        load_policy()
