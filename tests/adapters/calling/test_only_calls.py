"""Scoring calls an agent and does nothing else to it. Each piece of advice gives the score of that agent."""

import copy
import random
import re
import weakref
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import scipy
from scipy.special import softmax

from rodeo_env import Game, NotExactError, diagnose, evaluate, ground_truth, simulate, solve

from helpers import needs_train, plain_play

GAME = Game("small")
STATES = np.arange(GAME.n_states)
BEST = solve(GAME).policy.astype(int)
Q = -solve(GAME).q_values(STATES).clip(0, 1e6)
LEARNED = dict(enumerate(BEST))


def indexed(**keywords):
    return gym.make("RodeoSmall-v0", observation="index", **keywords)


def lines_in_refusal(env, policy, cause, score=evaluate):
    """Assert that scoring is refused for this cause, and return the pieces of code that the message offers."""
    with pytest.raises(ValueError, match=cause) as refusal:
        score(env, policy)
    assert len(str(refusal.value)) < 450
    return re.findall(r"`([^`]+)`", str(refusal.value))


def assert_as_played(score, env, policy, episodes=400):
    mean, error = plain_play(env, lambda observation, _: policy(observation), episodes)
    error = np.hypot(error, getattr(score, "standard_error", 0) * score.best_return)
    assert score.expected_return == pytest.approx(mean, abs=4 * error)


def test_a_reset_is_never_called_unasked(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_text("learned")

    @dataclass(frozen=True)
    class Agent:
        def predict(self, state):
            return LEARNED.get(state, 0)

        def reset(self):
            LEARNED.clear()
            checkpoint.write_text("")

    assert evaluate(indexed(), Agent(), reset=False).gap < 1e-8
    for form in (Agent(), Agent().predict, partial(Agent().predict)):
        lines = lines_in_refusal(indexed(), form, "has a `reset`.*with memory also needs", simulate)
        assert lines[1:] == ["reset=True", "reset=False", "simulate"]
    assert abs(simulate(indexed(), Agent(), 5, reset=False).gap) < 1e-8
    assert len(LEARNED) == GAME.n_states
    assert checkpoint.read_text() == "learned"


def test_an_agent_that_cannot_play_before_its_reset_is_not_called_before_it():
    class Agent:
        def reset(self):
            self.table = BEST

        def __call__(self, state):
            return self.table[state]

    assert "reset=True" in lines_in_refusal(indexed(), Agent(), "has a `reset`")
    assert evaluate(indexed(), Agent(), reset=True).gap < 1e-8


def best_or_east(state, deterministic=False):
    return BEST[state] if deterministic else 2


class BestOrEastModel:
    def predict(self, state, deterministic=False):
        return best_or_east(state, deterministic), None


@pytest.mark.parametrize(
    "policy",
    [best_or_east, partial(best_or_east, deterministic=False), partial(BestOrEastModel().predict, deterministic=False)],
    ids=["function", "partial", "partial of predict"],
)
def test_a_function_keeps_its_own_default_for_deterministic(policy):
    assert evaluate(indexed(), policy) == evaluate(indexed(), np.full(GAME.n_states, 2))
    assert simulate(indexed(), policy, 5).gap > 1
    assert ground_truth(indexed(), policy).expected_return < -50
    assert evaluate(indexed(), policy, deterministic=True).gap < 1e-8


def test_a_model_plays_greedily_by_default():
    gap = evaluate(indexed(), BestOrEastModel()).gap
    assert gap < 1e-8
    assert evaluate(indexed(), BestOrEastModel().predict).gap == gap


def test_a_table_under_a_wrapper_that_shows_other_numbers_is_offered_both_readings():
    env = gym.wrappers.TransformObservation(indexed(), lambda state: GAME.n_states - 1 - state, None)
    for score in (evaluate, simulate):
        shown, by_state = lines_in_refusal(env, BEST[::-1], "state number", score)
    assert evaluate(env, eval(shown, {"table": BEST[::-1]})).gap < 1e-8
    assert evaluate(env, eval(by_state, {"table": BEST, "env": env})).gap < 1e-8


def test_a_table_is_read_by_state_under_a_wrapper_that_shows_arrays():
    assert evaluate(gym.wrappers.FlattenObservation(indexed()), BEST).gap < 1e-8


def test_a_table_by_cells_is_scored_through_a_function_or_as_a_dict():
    table = np.zeros((7, 7, 7, 7), int)
    by_tuple = {}
    for state in STATES:
        bull, robot = GAME.decode(state)
        table[bull + robot] = by_tuple[bull + robot] = BEST[state]
    env = gym.make("RodeoSmall-v0")
    [line] = lines_in_refusal(env, table, "1,722 rows")
    assert evaluate(env, eval(line, {"table": table})).gap == evaluate(env, by_tuple).gap < 1e-8
    assert abs(simulate(gym.make_vec("RodeoSmall-v0", 3), by_tuple, 3).gap) < 1e-8


def test_the_advice_for_a_q_table_gives_its_greedy_policy():
    line = lines_in_refusal(indexed(), Q, "Q-values")[0]
    assert evaluate(indexed(), eval(line, {"q": Q})).gap < 1e-8


def test_the_advice_for_a_dict_of_q_values_gives_its_greedy_policy():
    env = gym.make("RodeoSmall-v0")
    by_cells = {sum(GAME.decode(state), ()): Q[state] for state in STATES}
    line = lines_in_refusal(env, by_cells, "for a dict")[-2]
    assert evaluate(env, eval(line, {"Q": by_cells})).gap < 1e-8


NOISY_Q = np.random.default_rng(0).normal(Q, 2)


def for_boolean_masks(state, action_mask):
    q = NOISY_Q[state].copy()
    q[~action_mask] = -np.inf
    return q.argmax()


def test_a_policy_that_takes_action_mask_is_given_the_mask_of_info():
    info_dtype = indexed().reset()[1]["action_mask"].dtype

    def pick(state, action_mask=None):
        assert action_mask.dtype in (info_dtype, bool)
        return np.where(action_mask, NOISY_Q[state], -np.inf).argmax()

    masked = evaluate(indexed(), lambda state, action_masks: for_boolean_masks(state, action_masks))
    assert evaluate(indexed(), pick) == masked
    assert masked != evaluate(indexed(), NOISY_Q.argmax(axis=1))


def test_a_policy_that_needs_its_action_mask_as_booleans_is_refused():
    assert "action_masks" in lines_in_refusal(indexed(), for_boolean_masks, "booleans")


def test_an_action_space_can_sample_with_action_mask():
    env = indexed()
    assert simulate(env, lambda state, action_mask: env.action_space.sample(action_mask), 3).gap > 1


def test_the_advice_for_a_policy_that_takes_info_gives_it_the_mask():
    def act(state, info):
        return np.where(info["action_mask"], Q[state], -np.inf).argmax()

    line = lines_in_refusal(indexed(), act, "needs `info`")[-1]
    assert evaluate(indexed(), eval(line, {"policy": act})).gap < 1e-8


@pytest.mark.parametrize("make", [indexed, lambda: gym.make_vec("RodeoSmall-v0", 3, observation="index")])
def test_a_draw_that_is_never_acted_on_is_accepted_after_many_calls(make):
    calls = []

    def greedy(state):
        calls.append(1)
        return random.randrange(8) if random.random() < 0 else BEST[state]

    assert evaluate(make(), greedy).gap < 1e-8
    assert 100_000 < len(calls) < 150_000


def test_a_table_whose_rows_are_drawn_when_first_met_is_scored():
    table = defaultdict(partial(np.random.default_rng(0).random, 8))
    report = evaluate(indexed(), lambda state: table[state].argmax())
    assert report == evaluate(indexed(), [table[state].argmax() for state in STATES])


def test_a_random_choice_among_one_best_action_is_scored():
    distinct = np.random.default_rng(0).normal(Q, 1e-9)
    best = [np.flatnonzero(row == row.max()) for row in distinct]
    assert evaluate(indexed(), lambda state: random.choice(best[state])).gap < 1e-7


@pytest.mark.parametrize("source", ["random", "numpy", "own"])
@pytest.mark.parametrize("is_timed", [False, True])
def test_one_change_in_10000_is_seen(source, is_timed):
    draw = {"random": random.random, "numpy": np.random.rand, "own": np.random.default_rng(0).random}[source]

    def policy(state, rounds_left=None):
        return (BEST[state] + 4) % 8 if draw() < 1.5e-4 else BEST[state]

    with pytest.raises(NotExactError, match=r"samples.*simulate"):
        evaluate(indexed(), policy if is_timed else lambda state: policy(state), batched=False)


def test_a_tie_in_one_rare_state_is_seen():
    visits = ground_truth(indexed(), BEST, 1).visits
    rare = np.where(visits > 0, visits, np.inf).argmin()
    with pytest.raises(NotExactError, match=f"samples.*observation {rare}"):
        evaluate(indexed(), lambda state: random.randrange(8) if state == rare else int(BEST[state]))


def test_an_agent_that_changes_as_it_is_called_is_called_little():
    class Decaying:
        epsilon = 0.5
        calls = 0
        rng = np.random.default_rng(0)

        def predict(self, state):
            self.epsilon *= 0.99
            self.calls += 1
            return self.rng.integers(8) if self.rng.random() < self.epsilon else BEST[state]

    agent = Decaying()
    with pytest.raises(NotExactError, match="samples"):
        evaluate(indexed(), agent)
    assert agent.calls < 48


def among_ties(state):
    best = Q[state].round() == Q[state].round().max()
    return best / best.sum()


@pytest.mark.parametrize(
    "probabilities",
    [lambda state: softmax(Q[state] / 0.5), lambda state: 0.9 * np.eye(8)[BEST[state]] + 0.1 / 8, among_ties],
    ids=["softmax", "epsilon-greedy", "ties"],
)
def test_the_advice_for_a_policy_that_samples_keeps_the_agent(probabilities):
    rng = np.random.default_rng(0)
    rows = [probabilities(state) for state in STATES]

    def agent(state):
        p = rows[state]
        return rng.choice(len(p), p=p)

    lines = lines_in_refusal(indexed(), agent, "the policy samples: ")
    assert lines[:3] == ["simulate", "p", "rng.choice(len(p), p=p)"]
    assert_as_played(evaluate(indexed(), lambda state: rows[state]), indexed(), agent)
    assert_as_played(simulate(indexed(), agent, 100), indexed(), agent)


def test_the_advice_for_logits_keeps_an_agent_that_samples_by_them():
    rng = np.random.default_rng(0)
    rows = softmax(Q / 0.5, axis=1)
    line = lines_in_refusal(indexed(), Q / 0.5, "not probabilities")[1]
    report = evaluate(indexed(), eval(line, {"scipy": scipy, "logits": Q / 0.5}))
    assert_as_played(report, indexed(), lambda state: rng.choice(8, p=rows[state]))


def test_an_agent_with_memory_is_refused_and_simulated_as_it_plays():
    class Agent:
        last = None

        def reset(self):
            self.last = None

        def __call__(self, state):
            self.last = (BEST[state] + 1) % 8 if BEST[state] == self.last else BEST[state]
            return self.last

    agent = Agent()
    env = indexed()
    assert lines_in_refusal(env, agent, "has memory", partial(evaluate, reset=True)) == ["simulate"]
    result = simulate(env, agent, 200, reset=True)

    def act(state, rounds_done):
        if rounds_done == 0:
            agent.reset()
        return agent(state)

    mean, error = plain_play(env, act, 400)
    assert result.expected_return == pytest.approx(mean, abs=4 * np.hypot(error, result.standard_error * 15.2))


def test_the_advice_for_a_planner_that_copies_the_env_lets_it_be_simulated():
    env = indexed(max_episode_steps=12)
    values = solve(GAME).values

    def planner(line):
        def after(action):
            copied = copy.deepcopy(env.unwrapped)
            exec(line, {"copied": copied, "np": np})
            return values[copied.step(action)[0]]

        return lambda _: min(range(8), key=after)

    line = lines_in_refusal(env, planner(""), "copy of the env")[0]
    assert_as_played(simulate(env, planner(line), 30), env, planner(line), 30)


@needs_train
def test_the_advice_for_a_cleanrl_agent_keeps_its_policy_and_its_critic():
    import torch

    class Agent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.actor, self.critic = torch.nn.Linear(4, 8), torch.nn.Linear(4, 1)

        def get_value(self, x):
            return self.critic(x)

        def get_action_and_value(self, x):
            probabilities = torch.distributions.Categorical(logits=self.actor(x))
            action = probabilities.sample()
            return action, probabilities.log_prob(action), probabilities.entropy(), self.critic(x)

    def as_written(cells):
        return int(agent.get_action_and_value(torch.as_tensor(cells, dtype=torch.float32))[0])

    torch.manual_seed(0)
    agent = Agent()
    env = gym.make("Rodeo-v0", corral=["B...", ".#X.", "...C"], max_episode_steps=20)
    for form in (agent, agent.get_action_and_value, agent.actor):
        *_, greedy, sampling = lines_in_refusal(env, form, "tensors")
    policy = eval(sampling, {"torch": torch, "net": agent.actor})
    assert_as_played(evaluate(env, policy), env, as_written)
    assert evaluate(env, eval(greedy, {"torch": torch, "net": agent.actor})) != evaluate(env, policy)
    assert "distribution" in lines_in_refusal(env, as_written, "in place of the draw")

    def judge(env, critic):
        return diagnose(env, policy, critic=critic, discount=0.9)

    [line] = lines_in_refusal(env, agent.get_value, "critic takes tensors", judge)
    assert judge(env, eval(line, {"torch": torch, "critic": agent.get_value})).critic_error > 1


@needs_train
def test_dropout_is_simulated_in_training_mode_and_scored_exactly_in_eval_mode():
    import torch

    net = torch.nn.Dropout(0.5)

    def policy(state):
        return net(torch.as_tensor(softmax(Q[state]))).argmax()

    assert lines_in_refusal(indexed(), policy, "dropout") == ["simulate", ".eval()"]
    assert_as_played(simulate(indexed(max_episode_steps=30), policy, 50), indexed(max_episode_steps=30), policy, 50)
    net.eval()
    assert evaluate(indexed(), policy).gap < 1e-8


@needs_train
def test_the_advice_for_a_policy_that_switches_its_batch_norm_keeps_working():
    import torch

    net = torch.nn.BatchNorm1d(8)

    def greedy(state):
        net.eval()
        return net(torch.as_tensor(Q[None, state], dtype=torch.float32)).argmax()

    def switching(state):
        action = greedy(state)
        net.train()
        return action

    assert lines_in_refusal(indexed(), switching, "batch norm") == [".eval()", ".train()"]
    net.eval()
    assert evaluate(indexed(), greedy) == evaluate(indexed(), greedy)
    assert evaluate(indexed(), greedy).gap < 1e-6


def test_an_agent_that_holds_a_dead_proxy_is_scored():
    class Agent:
        def predict(self, state):
            return BEST[state]

    agent = Agent()
    agent.trainer = Agent.parent = proxy = weakref.proxy(Agent())
    assert evaluate(indexed(), agent).gap < 1e-8
    assert evaluate(indexed(), lambda state, trainer=proxy: BEST[state]).gap < 1e-8
