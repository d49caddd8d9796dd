"""The ground truth, held to dense solves from `P`."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rodeo_env import Corral, Game, evaluate, ground_truth, solve

from helpers import EVERY_OPTION, always, epsilon_greedy, games, option_id, uniform_policy
from plain_solver import PlainModel

# lethal, the action or None for uniform, v at the start, q of action 7 there, the sums of v and of the visits, and
# the visits to the start; on `small`, at a discount of 0.95
KNOWN = [
    (False, None, -18.79919924, -18.81754149, -32158.39551, 18.79919924, 1.08376182),
    (False, 7, -19.91675561, -19.91675561, -33103.56905, 19.91675561, 1.0),
    (False, 2, -18.61058034, -18.6110046, -32115.53055, 18.61058034, 2.067608698),
    (True, None, -289.9605688, -286.9426534, -919750.2133, 13.64031795, 1.083621146),
    (True, 7, -426.7648167, -426.7648167, -846265.9396, 12.03692568, 1.0),
    (True, 2, -85.33238849, -80.65109123, -744146.0032, 17.3183129, 2.067608698),
]


@pytest.mark.parametrize("row", KNOWN, ids=lambda row: f"{row[0]}-{row[1]}")
def test_known_values(row):
    lethal, action, *expected = row
    env = gym.make("RodeoSmall-v0", lethal=lethal)
    truth = ground_truth(env, uniform_policy if action is None else always(action), 0.95)
    start = env.unwrapped.game.start
    actual = [truth.expected_return, truth.q[start, 7], truth.v.sum(), truth.visits.sum(), truth.visits[start]]
    assert actual == pytest.approx(expected, rel=2e-9)


def assert_as_dense(game, seed, mixed, discount, limit):
    model = PlainModel(game)
    states = slice(game.n_states)
    weights = np.random.default_rng(seed).dirichlet(np.ones(game.n_actions), len(model.P))
    weights = weights if mixed else np.eye(game.n_actions)[weights.argmax(axis=1)]
    truth = ground_truth(game, weights, discount, limit=limit)
    playing = model.costs[:, 0] > 0
    chain = discount * np.einsum("sa,sat->st", weights, model.moves)
    start = np.eye(len(weights))[game.start]
    if limit:
        v = model.returns(weights, discount, limit)
        later = model.returns(weights, discount, limit - 1)
        visits = sum(start @ np.linalg.matrix_power(chain, rounds) for rounds in range(limit))
    else:
        system = np.eye(len(chain)) - chain
        v = later = np.linalg.solve(system, -(weights * model.costs).sum(axis=1))
        visits = np.linalg.solve(system.T, start)
    q = discount * model.moves @ later - model.costs
    np.testing.assert_allclose(truth.v, v[states], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(truth.q, q[states], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(truth.advantages, (q - v[:, None])[states], atol=1e-8 * np.abs(v).max())
    np.testing.assert_allclose(truth.visits, (visits * playing)[states], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(truth.policy[playing[states]], weights[playing])


@pytest.mark.parametrize("options", EVERY_OPTION, ids=option_id)
def test_generated_corrals_under_every_option(options):
    seed = EVERY_OPTION.index(options)
    assert_as_dense(Game(Corral.generate(4, seed), **options), seed, seed % 2, 0.99, None)


@given(
    games,
    st.integers(0, 99),
    st.booleans(),
    st.sampled_from([(0, None), (0.5, 9), (1, 1), (1, 12), (0.999, None), (0.99999, None)]),
)
def test_any_discount_and_limit(game, seed, mixed, setting):
    assert_as_dense(game, seed, mixed, *setting)


def test_with_no_discount_the_optimum_has_the_solvers_values():
    game = Game("small")
    solution = solve(game)
    best = ground_truth(game, solution, 1)
    np.testing.assert_allclose(best.v, -solution.values, rtol=1e-8)
    np.testing.assert_allclose(best.q, -solution.q_values(np.arange(game.n_states)), rtol=1e-8)
    assert best.visits.sum() == pytest.approx(solution.t_star)
    assert not np.isnan(best.advantages).any()


def test_with_no_discount_a_state_that_may_never_finish_is_worth_minus_infinity():
    game = Game("small")
    stuck = ground_truth(game, uniform_policy, 1)
    assert stuck.expected_return == -np.inf
    assert stuck.visits.max() == np.inf
    with pytest.raises(ValueError, match="discount or a limit"):
        stuck.critic_error(np.zeros(game.n_states))


def test_a_policy_of_the_time_and_the_starts():
    env = gym.make("RodeoSmall-v0", observation="index", random_start=True)
    table = np.random.default_rng(0).integers(8, size=(15, env.unwrapped.game.n_states))
    truth = ground_truth(env, table, 1, limit=15)
    expected_return = evaluate(env, table, limit=15).expected_return
    assert truth.expected_return == pytest.approx(expected_return)
    assert truth.visits.sum() == pytest.approx(-expected_return)
    assert np.array_equal(truth.policy.argmax(axis=1)[truth.v < 0], table[0][truth.v < 0])


@pytest.fixture(scope="module")
def wrapped_truth():
    """The truth about a policy on an env that adds 5 to each state number and reverses the actions."""
    env = gym.make("RodeoSmall-v0", observation="index")
    env = gym.wrappers.TransformObservation(env, lambda state: state + 5, gym.spaces.Discrete(2000))
    env = gym.wrappers.TransformAction(env, lambda action: 7 - action, gym.spaces.Discrete(8))
    table = epsilon_greedy(Game("small"), 0.1)
    return ground_truth(env, lambda observation: table[observation - 5, ::-1])


def test_q_values_are_by_the_wrapped_envs_actions(wrapped_truth):
    game = Game("small")
    plain = ground_truth(game, epsilon_greedy(game, 0.1))
    np.testing.assert_allclose(wrapped_truth.q, plain.q[:, ::-1])


def test_observations_pass_through_the_wrappers(wrapped_truth):
    assert wrapped_truth.observations([3, 9]).tolist() == [8, 14]
    assert wrapped_truth.observations(4) == 9


@pytest.mark.parametrize("form", ["array", "list", "batched function", "function of one observation"])
def test_a_critic_with_a_known_error(wrapped_truth, form):
    truth = wrapped_truth
    start = truth.game.start
    wrong = truth.v.copy()
    wrong[start] += 3
    critics = {
        "array": wrong,
        "list": wrong.tolist(),
        "batched function": lambda observations: wrong[observations - 5, None],
        "function of one observation": lambda observation: float(wrong[int(observation) - 5]),
    }
    expected = 3 * np.sqrt(truth.visits[start] / truth.visits.sum())
    assert truth.critic_error(critics[form]) == pytest.approx(expected)
