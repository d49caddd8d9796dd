"""A policy or a wrapper that is special in one rare state gets the score of its table, or is refused."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rodeo_env import Game, NotExactError, diagnose, evaluate, ground_truth, load_policy, save_policy, solve
from rodeo_env import rules as r
from rodeo_env.core import unfinished_states

from helpers import games, needs_train, reached_by

GAME = Game()
BEST = solve(GAME).policy.astype(int)
CELLS = np.hstack([GAME.coordinates[cells] for cells in GAME.split(np.arange(GAME.n_states))])
TABLE = np.zeros((13, 13, 13, 13), int)
TABLE[tuple(CELLS.T)] = BEST
SPECIAL = [3, 1, 4, 3]
SPECIAL_GAP = pytest.approx(0.0021314, rel=1e-4)
REACHED = reached_by(BEST)


def for_one(special=SPECIAL, action=1):
    return lambda cells: action if np.array_equal(cells, special) else TABLE[tuple(cells.T)]


def for_batches(special=SPECIAL, action=1):
    def policy(batch):
        actions = TABLE[tuple(batch[:, column] for column in range(4))]
        if np.array_equal(batch[0], special):
            actions[0] = action
        return actions

    return policy


def with_predict(special=SPECIAL, action=1):
    class Agent:
        def predict(self, cells):
            return for_one(special, action)(cells)

    return Agent()


class Disguise(gym.Wrapper):
    """Its `step`, but not its `reset`, shows one position as the start."""

    def __init__(self, env, special=SPECIAL):
        super().__init__(env)
        self.special = special

    def step(self, action):
        cells, *rest = self.env.step(action)
        return CELLS[GAME.start] if np.array_equal(cells, self.special) else cells, *rest


@pytest.mark.parametrize("form", [for_one, for_batches, with_predict])
def test_a_special_case_is_scored_and_saved(form, tmp_path):
    env = gym.make("Rodeo-v0")
    assert evaluate(env, form()).gap == SPECIAL_GAP
    save_policy(env, form(), tmp_path / "policy.npz")
    assert evaluate(env, load_policy(tmp_path / "policy.npz")).gap == SPECIAL_GAP


@settings(max_examples=30)
@given(st.sampled_from(REACHED), st.integers(0, 7), st.sampled_from([for_one, for_batches]), st.booleans())
def test_a_policy_with_any_special_case_has_the_score_of_its_table(state, action, form, is_vector):
    table = BEST.copy()
    table[state] = action
    env = gym.make_vec("Rodeo-v0", 3) if is_vector else gym.make("Rodeo-v0")
    try:
        report = evaluate(env, form(CELLS[state], action))
    except NotExactError:
        assert is_vector
    else:
        assert report.gap == evaluate(env, table).gap


@settings(max_examples=30)
@given(st.sampled_from(REACHED), st.booleans())
def test_a_wrapper_with_any_special_case_is_refused(state, is_vector):
    def make():
        return Disguise(gym.make("Rodeo-v0"), CELLS[state])

    env = gym.vector.SyncVectorEnv([make] * 3) if is_vector else make()
    with pytest.raises(NotExactError, match=r"wrapper Disguise (shows|has memory).*simulate"):
        evaluate(env, lambda cells: TABLE[tuple(cells.T)], batched=False)


def test_every_state_in_play_is_entered_through_step():
    entered = set()
    note = entered.add

    class Noting(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            note(result[0])
            return result

    evaluate(Noting(gym.make("Rodeo-v0", observation="index")), BEST)
    assert entered >= set(REACHED)


def test_a_special_case_that_play_never_meets_is_no_cause_to_refuse():
    unreached = np.setdiff1d(unfinished_states(GAME), [GAME.start, *REACHED])[0]
    assert evaluate(Disguise(gym.make("Rodeo-v0"), CELLS[unreached]), for_one()).gap == SPECIAL_GAP


def test_masks_that_differ_after_one_step_are_refused():
    class Masking(gym.Wrapper):
        def reset(self, **keywords):
            self.is_special = False
            return self.env.reset(**keywords)

        def step(self, action):
            result = self.env.step(action)
            self.is_special = np.array_equal(result[0], SPECIAL)
            return result

        def action_masks(self):
            return self.unwrapped.action_masks() & (not self.is_special)

    with pytest.raises(NotExactError, match="wrapper Masking"):
        evaluate(Masking(gym.make("Rodeo-v0")), lambda cells, action_masks: TABLE[tuple(cells)])


@given(games)
def test_the_draw_for_a_move_makes_the_bull_take_it(game):
    for bull, robot in zip(*game.split(unfinished_states(game)[::7]), strict=True):
        replies = r.bull_replies(game.rules, bull, robot)
        for move in range(9):
            if r.probability(replies, move):
                cell = r.bull_step(game.rules, bull, robot, r.draw_for(replies, move))
                assert cell == game.rules.cells[bull]["next"][move]


def test_a_function_that_takes_both_forms_on_a_vector_env_must_agree_in_every_state():
    envs = gym.make_vec("Rodeo-v0", 3)
    with pytest.raises(NotExactError, match=r"answers them differently.*`batched=False`"):
        evaluate(envs, for_one())
    assert evaluate(envs, for_one(), batched=False).gap == SPECIAL_GAP
    assert evaluate(envs, lambda cells: TABLE[tuple(cells.T)]).gap < 1e-8


def test_a_function_is_shown_only_what_plain_play_would_show_it():
    shapes = set()

    def policy(cells):
        shapes.add(cells.shape)
        return TABLE[tuple(cells.T)]

    def only_batches(batch):
        return policy(batch[:, :])

    env = gym.make("Rodeo-v0")
    ground_truth(env, policy).critic_error(policy)
    diagnose(env, policy, critic=policy, discount=0.9)
    assert shapes == {(4,)}
    shapes.clear()
    evaluate(gym.make_vec("Rodeo-v0", 3), only_batches)
    assert shapes == {(3, 4)}
    shapes.clear()
    diagnose(env, BEST, critic=policy, discount=0.9, batched=True)
    assert max(shapes) >= (512, 4)


def test_states_share_no_batch_even_if_the_policy_reads_the_env():
    envs = gym.make_vec("Rodeo-v0", 3, observation="index")
    asked_alone = set()

    def policy(states):
        envs.action_masks()
        if len(set(states)) == 1:
            asked_alone.add(states[0])
        return BEST[states]

    assert evaluate(envs, policy).gap < 1e-8
    assert asked_alone >= set(REACHED)


def test_a_gradient_is_taken_one_state_at_a_time_unless_batches_are_allowed():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Linear(4, 8).double()
    sizes = set()

    def policy(batch):
        inputs = torch.as_tensor(batch[:, :]).double()
        sizes.add(len(batch))
        return network(inputs).softmax(-1)

    game = Game("classic-5")
    critic = -np.arange(game.n_states) % 7
    slow = diagnose(game, policy, critic=critic, discount=0.9)
    assert sizes == {1}
    fast = diagnose(game, policy, critic=critic, discount=0.9, batched=True)
    assert slow.gradient_cosine == pytest.approx(fast.gradient_cosine)


@needs_train
def test_batched_false_shows_a_model_one_observation_at_a_time():
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.policies import ActorCriticPolicy

    class Special(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return torch.as_tensor(for_batches()(observation.numpy()))

    env = gym.make("Rodeo-v0")
    assert evaluate(env, PPO(Special, env), batched=False).gap == SPECIAL_GAP


def test_slow_progress_names_the_keyword_that_is_faster():
    def stages(policy, **keywords):
        seen = []
        evaluate(gym.make("Rodeo-v0"), policy, progress=lambda stage, _: seen.append(stage), **keywords)
        return " ".join(seen)

    assert "batched=True is faster" in stages(for_one())
    assert "batched" not in stages(lambda cells: TABLE[tuple(cells.T)], batched=True) + stages(BEST)


def test_a_dict_with_no_key_of_an_observations_form_is_refused_and_left_alone():
    env = gym.make("Rodeo-v0")
    nested = defaultdict(int, {((a, b), (c, d)): TABLE[a, b, c, d] for a, b, c, d in CELLS.tolist()})
    with pytest.raises(ValueError, match=r"keys such as \(\(0, 0\), \(0, 1\)\).*looked up as \(0, 0, 12, 12\)"):
        evaluate(env, nested)
    assert len(nested) == GAME.n_states

    north = evaluate(env, np.zeros(GAME.n_states, int))
    assert evaluate(env, defaultdict(int)) == north
    assert evaluate(env, defaultdict(int, {"note": 3, (9, 9, 1, 1): 0})) == north
