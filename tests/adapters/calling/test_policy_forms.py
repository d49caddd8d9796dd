"""Policies as people write them are scored, and those that cannot be are refused."""

import os
import random

import gymnasium as gym
import numpy as np
import pytest

from rodeo_agents import ValueIterationAgent
from rodeo_env import Game, NotExactError, evaluate, lost_rounds, simulate, solve

from helpers import epsilon_greedy, plain_play, reached_by

GAME = Game("small")
SOLUTION = solve(GAME)
BEST = SOLUTION.policy.astype(int)
Q = -SOLUTION.q_values(np.arange(GAME.n_states)).clip(0, 1e6)


def indexed(**keywords):
    return gym.make("RodeoSmall-v0", observation="index", **keywords)


class OneAtATime:
    def predict(self, observation):
        return int(BEST[observation])


def by_cells(observation):
    bull_row, bull_column, robot_row, robot_column = observation
    return SOLUTION.action((bull_row, bull_column), (robot_row, robot_column))


@pytest.mark.parametrize(
    "policy",
    [
        BEST.tolist(),
        dict(enumerate(BEST)),
        SOLUTION,
        np.tile(BEST, (200, 1)),
        lambda state: np.argmax(Q[state]),
        lambda state: dict(enumerate(BEST))[state] if state == GAME.start else BEST[state],
        lambda state: [float(action == BEST[state]) for action in range(8)],
        lambda state: BEST[state] if state % 2 else np.eye(8)[BEST[state]],
        lambda states: BEST[states][:, None].squeeze(),
        lambda states, rounds_left: BEST[states],
        lambda state, action_masks: np.where(action_masks, Q[state], -np.inf).argmax(),
        OneAtATime(),
        OneAtATime().predict,
    ],
)
def test_each_form_of_the_optimum_has_no_gap(policy):
    assert evaluate(indexed(), policy).gap < 1e-8
    assert abs(simulate(indexed(), policy, 5).gap) < 1e-8


def test_a_function_of_one_observation_of_cells_is_scored():
    assert evaluate(GAME, by_cells).gap < 1e-8


def test_a_constant_action_has_its_known_score():
    assert evaluate(GAME, lambda cells: 2, limit=200).capped_rounds == pytest.approx(151.4622651)


def test_a_policy_that_reads_its_position_off_the_env_is_scored():
    env = gym.make("RodeoSmall-v0")
    assert evaluate(env, lambda _: SOLUTION.action(*env.unwrapped.position)).gap < 1e-8


def test_a_policy_that_reads_the_round_off_the_env_is_refused():
    env = gym.make("RodeoSmall-v0")
    with pytest.raises(NotExactError, match="memory"):
        evaluate(env, lambda _: 0 if env.unwrapped.rounds % 5 == 4 else SOLUTION.action(*env.unwrapped.position))


def test_masks_that_are_read_off_the_env_score_as_masks_that_are_passed():
    env = gym.wrappers.RecordEpisodeStatistics(indexed())
    noisy = Q + np.random.default_rng(0).normal(size=Q.shape)
    report = evaluate(env, lambda state: np.where(env.unwrapped.action_masks(), noisy[state], -np.inf).argmax(-1))
    assert report == evaluate(env, lambda state, action_masks: np.where(action_masks, noisy[state], -np.inf).argmax(-1))


def test_a_policy_that_reads_a_wrappers_clock_is_refused():
    env = gym.wrappers.RecordEpisodeStatistics(indexed())
    with pytest.raises(NotExactError, match="memory"):
        evaluate(env, lambda state: int(BEST[state]) if env.episode_lengths < 20 else 0)


def test_a_subclass_of_our_agents_is_not_taken_at_its_parents_word():
    class Exploring(ValueIterationAgent):
        def predict(self, observation):
            actions = super().predict(observation)[0]
            return (actions + 1) % 8 if random.random() < 0.3 else actions

    env = indexed()
    with pytest.raises(NotExactError, match="samples"):
        evaluate(env, Exploring(env))
    assert simulate(env, Exploring(env), 30).gap > 0.1


def test_a_hidden_state_that_fits_one_size_of_batch_is_refused_as_memory():
    class Summing:
        def reset(self):
            self.hidden = None

        def __call__(self, cells):
            self.hidden = cells if self.hidden is None else np.stack([self.hidden, cells]).max(axis=0)
            return self.hidden[:, 0] % 8

    agent = Summing()
    agent.reset()
    with pytest.raises(NotExactError, match=r"memory.*simulate"):
        evaluate(GAME, agent, limit=50, batched=True, reset=True)


def test_a_torch_distribution_is_scored_by_its_probabilities():
    torch = pytest.importorskip("torch")
    table = epsilon_greedy(GAME, 0.2)
    report = evaluate(indexed(), lambda states: torch.distributions.Categorical(torch.as_tensor(table[states])))
    assert report.gap == pytest.approx(evaluate(indexed(), table).gap)


def test_a_torch_module_is_told_how_to_take_arrays():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match=r"torch.as_tensor.*argmax"):
        evaluate(gym.make("RodeoSmall-v0"), torch.nn.Linear(4, 8))


def test_a_timed_policy_has_the_score_of_plain_play():
    env = indexed(max_episode_steps=30)
    table = np.array([np.full(GAME.n_states, 6)] * 4 + [BEST] * 26)
    report = evaluate(env, table)
    assert report == evaluate(env, lambda state, rounds_left: 6 if rounds_left > 26 else int(BEST[state]))
    mean, error = plain_play(env, lambda state, done: table[done, state], 2000)
    assert report.expected_return == pytest.approx(mean, abs=4 * error)
    assert lost_rounds(env, table).total == pytest.approx(report.best_return - report.expected_return)
    assert np.isnan(report.expected_rounds)


def test_a_solution_for_a_horizon_plays_for_the_rounds_left():
    assert evaluate(GAME, solve(GAME, horizon=14), limit=14).gap < 1e-12 < evaluate(GAME, SOLUTION, limit=14).gap


def test_a_policy_is_asked_only_about_what_it_reaches_and_in_few_sizes():
    game = Game()
    best = solve(game).policy
    asked = []

    def policy(states):
        asked.append(states)
        return best[states]

    evaluate(gym.make("Rodeo-v0", observation="index"), policy, batched=True)

    reached = {game.start, *reached_by(best)}
    assert set(np.concatenate(asked).tolist()) == reached
    assert len(set(map(len, asked))) <= 4  # one, and the sizes of a batch


def once_a_call(draw):
    return lambda states: (BEST[states] + int(draw() * 8)) % 8 if draw() < 0.01 else BEST[states]


def test_a_rare_draw_from_a_generator_that_cannot_be_seen_is_caught():
    missed = 0
    for _ in range(100):
        try:
            evaluate(indexed(), once_a_call(lambda: int.from_bytes(os.urandom(4)) / 2**32))
            missed += 1
        except NotExactError:
            pass
    assert missed <= 1  # the chance of each miss is (1 − 0.00875)^1400, or 5 in a million


class Remembering:
    def __init__(self):
        self.last = None

    def __call__(self, state):
        action = int(BEST[state])
        is_repeat = action == self.last
        self.last = action
        return (action + is_repeat) % 8


class Recurrent:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return BEST[observation], np.zeros(len(observation))


def with_a_fixed_key(states):
    """Draw the same numbers in each call, as a JAX function does if it is always given the same key."""
    return np.where(np.random.default_rng(0).random(len(states)) < 0.05, 0, BEST[states])


@pytest.mark.parametrize("policy", [Remembering(), Recurrent()])
def test_what_is_not_a_function_of_the_observation_is_refused(policy):
    with pytest.raises(NotExactError, match=r"memory.*simulate"):
        evaluate(indexed(), policy)
    assert simulate(indexed(), policy, 5).episodes == 5


@pytest.mark.parametrize(
    "policy", [with_a_fixed_key, lambda states: np.where(states > states.mean() + 200, 0, BEST[states])]
)
def test_a_policy_that_reads_other_rows_is_scored_on_batches_of_one_or_refused(policy):
    table = [policy(np.array([state]))[0] for state in range(GAME.n_states)]
    assert evaluate(indexed(), policy) == evaluate(indexed(), table)
    with pytest.raises(NotExactError, match=r"despite `batched=True`.*rest of the batch; leave `batched` out"):
        evaluate(indexed(), policy, batched=True)


def test_batch_norm_in_training_mode_is_refused_and_left_as_it_was():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 8))

    def policy(cells):
        return net(torch.as_tensor(cells, dtype=torch.float32)).argmax(-1)

    with pytest.raises(NotExactError, match=r"batch.*eval\(\)"):
        evaluate(GAME, policy, limit=50)
    assert net.training
    assert int(net[1].num_batches_tracked) == 0
    assert net[1].running_mean.tolist() == [0] * 16
    net.eval()
    assert evaluate(GAME, policy, limit=50).gap > 0


def test_a_policys_own_error_is_the_one_shown():
    def one_at_a_time(cells):
        if cells[0] > 6:
            return 0
        return undefined  # noqa: F821

    def batched(cells):
        rows = cells[:, 0]
        return rows + undefined  # noqa: F821

    with pytest.raises(NameError, match=r"for the observation array\(\[0, 0, 6, 6"):
        evaluate(GAME, one_at_a_time)
    with pytest.raises(IndexError, match="on a batch, for which it raised: NameError"):
        evaluate(GAME, batched)
    with pytest.raises(NameError):
        evaluate(GAME, batched, batched=True)


def test_p_names_the_observation_that_it_needs():
    env = gym.make("RodeoSmall-v0")
    with pytest.raises(KeyError, match='observation="index"'):
        env.unwrapped.P[env.reset()[0]]
