"""Agents on which a guess would give a wrong score or do harm, and the advice that a refusal gives."""

import itertools
import queue
import threading
from collections import Counter, defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from scipy.special import softmax

from rodeo_agents import HeuristicAgent
from rodeo_env import (
    Game,
    NotExactError,
    diagnose,
    evaluate,
    ground_truth,
    lost_rounds,
    replay,
    rounds_distribution,
    simulate,
    solve,
)

from helpers import needs_train

GAME = Game("small")
SOLUTION = solve(GAME)
BEST = SOLUTION.policy.astype(int)
STATES = np.arange(GAME.n_states)
Q = -SOLUTION.q_values(STATES).clip(0, 1e6)


def indexed(**keywords):
    return gym.make("RodeoSmall-v0", observation="index", **keywords)


def assert_optimal(env, policy, **keywords):
    assert evaluate(env, policy, **keywords).gap < 1e-8
    assert abs(simulate(env, policy, 5, **keywords).gap) < 1e-8


@pytest.mark.parametrize("forget", [lambda agent: agent.table.clear(), lambda agent: setattr(agent, "table", {})])
def test_a_reset_that_forgets_is_never_called_unasked(forget):
    class Learner:
        def __init__(self):
            self.table = dict(enumerate(BEST))

        def reset(self):
            forget(self)

        def predict(self, state):
            return self.table.get(state, 0)

    agent = Learner()
    for score in (evaluate, simulate, replay, lost_rounds, ground_truth):
        with pytest.raises(NotExactError, match="reset=False"):
            score(indexed(), agent)
    assert_optimal(indexed(), agent, reset=False)
    assert len(agent.table) == GAME.n_states


@pytest.mark.parametrize("show", [tuple, lambda cells: {"at": tuple(cells)}, str])
def test_the_policy_gets_just_what_the_env_returned(show):
    env = wrappers.TransformObservation(gym.make("RodeoSmall-v0"), show, None)
    table = defaultdict(int)
    for state in STATES[~GAME.is_finished(STATES)]:
        bull, robot = GAME.decode(state)
        table[str(env.reset(options={"bull": bull, "robot": robot})[0])] = BEST[state]
    size = len(table)
    assert_optimal(env, lambda seen: table[str(seen)])
    assert len(table) == size


def test_a_policy_that_is_said_to_take_no_batch_is_given_none():
    table = defaultdict(int)
    best = solve(Game()).policy
    env = gym.make("Rodeo-v0", observation="index")
    assert evaluate(env, lambda s: table[str(s)] + best[s], batched=False).gap < 1e-8
    assert all(key.isdigit() for key in table)


def test_a_policy_that_adds_its_own_batch_axis_is_given_single_observations():
    def policy(state):
        return softmax(Q[np.asarray(state)[None]], axis=1).argmax(-1)[0]

    assert_optimal(indexed(), policy)
    envs = gym.make_vec("RodeoSmall-v0", 1, observation="index")
    with pytest.raises(NotExactError, match="batched=False"):
        simulate(envs, policy)
    assert_optimal(envs, policy, batched=False)


def test_actions_may_be_text():
    names = ["n", "ne", "e", "se", "s", "sw", "w", "nw"]
    assert_optimal(wrappers.TransformAction(indexed(), names.index, spaces.Text(2)), lambda state: names[BEST[state]])


def test_an_agent_that_reads_an_env_of_its_own_is_scored_only_on_that_env():
    agents_env = indexed()
    agents_env.reset()
    for policy in (
        lambda state: np.where(agents_env.unwrapped.action_masks(), Q[state], -np.inf).argmax(),
        lambda _: SOLUTION.action(*agents_env.unwrapped.position),
    ):
        for score in (evaluate, simulate):
            with pytest.raises(NotExactError, match="score it on that env"):
                score(indexed(), policy)
        assert_optimal(agents_env, policy)


def test_our_agent_does_not_see_past_a_wrapper():
    blind = wrappers.TransformObservation(gym.make("RodeoSmall-v0"), lambda cells: cells * [0, 0, 1, 1], None)
    with pytest.raises(NotExactError, match="observation='cells'"):
        evaluate(blind, HeuristicAgent(indexed()))
    assert evaluate(blind, HeuristicAgent(gym.make("RodeoSmall-v0"))).gap > 1


def test_a_policy_may_change_its_masks():
    def policy(state, action_masks):
        action_masks[BEST[state]] = False
        return BEST[state]

    assert_optimal(indexed(), policy)


@pytest.mark.parametrize("is_stuck", [lambda seen: seen.total() > 60, lambda seen: max(seen.values()) >= 20])
def test_memory_that_shows_only_in_rare_long_episodes_is_refused(is_stuck):
    class Escaping:
        def reset(self):
            self.seen = Counter()

        def predict(self, state):
            self.seen[state] += 1
            return (BEST[state] + is_stuck(self.seen)) % 8

    with pytest.raises(NotExactError, match=r"memory.*observation \d+.*simulate"):
        evaluate(indexed(), Escaping(), reset=True)


def test_nothing_on_an_agent_is_set_back_and_no_other_threads_draws_repeat():
    class Served:
        client = None
        ticks = 0

        def predict(self, state):
            self.client = self.client or object()
            return BEST[state]

    agent = Served()
    draws = []
    stop = threading.Event()

    def tick():
        while not stop.wait(0.0005):
            agent.ticks += 1
            draws.append(np.random.rand())  # noqa: NPY002

    thread = threading.Thread(target=tick)
    thread.start()
    try:
        assert_optimal(indexed(), agent)
    finally:
        stop.set()
        thread.join()
    assert agent.client is not None
    assert agent.ticks == len(draws) == len(set(draws))


def test_a_queue_that_a_wrapper_holds_is_not_restored():
    class Consuming(gym.Wrapper):
        def reset(self, **keywords):
            if not self.inbox.empty():
                self.inbox.get()
            return self.env.reset(**keywords)

    env = Consuming(indexed())
    env.inbox = queue.Queue()
    env.inbox.put("once")
    evaluate(env, lambda state: BEST[state])
    assert env.inbox.empty()


@pytest.mark.parametrize("answer", [None, (1, 2, 3), "north", (3, -0.5)])
def test_a_bad_answer_is_named_with_its_observation(answer):
    expected = f"for the observation {GAME.start}, the policy must return an action"
    with pytest.raises(ValueError, match=expected) as raised:
        evaluate(indexed(), lambda state: answer)
    message = str(raised.value)
    notes = "".join(getattr(raised.value, "__notes__", ()))
    assert repr(answer) in message
    assert "batch" not in message + notes


def test_a_class_with_act_is_told_what_to_pass():
    class Agent:
        def act(self, state):
            return BEST[state]

    with pytest.raises(ValueError, match=r"`agent\.act`"):
        evaluate(indexed(), Agent())
    assert_optimal(indexed(), Agent().act)


def test_members_with_a_normaliser_each_are_scored_only_singly():
    envs = gym.vector.SyncVectorEnv([lambda: wrappers.NormalizeObservation(gym.make("RodeoSmall-v0"))] * 2)
    envs.reset(seed=0)
    for _ in range(20):
        envs.step(np.array([0, 6]))
    with pytest.raises(NotExactError, match=r"env\.envs\[0\]"):
        evaluate(envs, lambda cells: 0)
    assert evaluate(envs.envs[0], lambda cells: 0).gap == pytest.approx(10.679, abs=1e-3)


def test_a_vector_env_without_autoreset_is_scored_after_another_was_made():
    envs = gym.vector.SyncVectorEnv([indexed] * 2, autoreset_mode="Disabled")
    gym.vector.SyncVectorEnv([indexed] * 2)
    assert_optimal(envs, lambda states: BEST[states])


@needs_train
def test_monitors_and_recorders_see_nothing(tmp_path):
    from stable_baselines3.common.monitor import Monitor

    env = Monitor(indexed(render_mode="rgb_array"), str(tmp_path / "log"))
    env = wrappers.RecordVideo(env, str(tmp_path / "films"), lambda _: True)
    before = (tmp_path / "log.monitor.csv").read_text()
    assert_optimal(env, lambda state: BEST[state])
    assert env.env.get_episode_rewards() == []
    env.close()
    assert (tmp_path / "log.monitor.csv").read_text() == before
    assert list((tmp_path / "films").iterdir()) == []


@pytest.mark.parametrize("as_function", [False, True])
def test_a_critic_may_be_a_table_or_a_function(as_function):
    env = indexed()
    q_star = -solve(GAME, discount=0.9).q_values(STATES)
    table = 0.1 * (q_star + 1.5)
    critic = (lambda state: table[state]) if as_function else table
    diagnosis = diagnose(env, q_star.argmax(axis=1), critic=critic, discount=0.9, reward_scale=0.1)
    assert diagnosis.overestimation == pytest.approx(1.5, rel=1e-5)
    assert diagnosis.q_star_error == pytest.approx(1.5, rel=1e-5)
    assert diagnosis.best_move_share == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("critic", [Q, lambda state: Q[state]], ids=["table", "function"])
def test_a_plain_critic_needs_its_discount(critic):
    with pytest.raises(ValueError, match="discount="):
        diagnose(indexed(), BEST, critic=critic)


def test_a_critic_under_a_wrapper_that_scales_rewards_needs_the_scale():
    env = wrappers.NormalizeReward(indexed())
    uniform = np.full((GAME.n_states, 8), 1 / 8)
    env.reset(seed=0)
    for _ in range(20):
        env.step(0)
    truth = ground_truth(env, uniform, 0.9)
    with pytest.raises(ValueError, match="reward_scale="):
        truth.critic_error(truth.v)
    assert truth.critic_error(truth.v / 4, reward_scale=0.25) < 1e-9
    assert diagnose(indexed(), uniform, critic=truth.v, discount=0.9).gradient_cosine == pytest.approx(1)


def test_memory_that_shows_only_in_the_first_calls_is_refused():
    calls = itertools.count()
    with pytest.raises(NotExactError, match=r"memory.*reset="):
        evaluate(indexed(), lambda state: BEST[state] if next(calls) > 5 else 0)


@pytest.mark.parametrize("score", [lost_rounds, rounds_distribution])
def test_an_unknown_keyword_is_refused(score):
    with pytest.raises(TypeError, match=r"'limt'.*limit"):
        score(indexed(), BEST, limt=5)
