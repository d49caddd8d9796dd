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
    env = gym.make("RodeoSmall-v0", lethal=row[0])
    truth, start = (
        ground_truth(env, uniform_policy if row[1] is None else always(row[1]), 0.95),
        env.unwrapped.game.start,
    )
    found = truth.expected_return, truth.q[start, 7], truth.v.sum(), truth.visits.sum(), truth.visits[start]
    assert found == pytest.approx(row[2:], rel=2e-9)


def assert_as_dense(game, seed, mixed, discount, limit):
    model, states = PlainModel(game), slice(game.n_states)
    weights = np.random.default_rng(seed).dirichlet(np.ones(game.n_actions), len(model.P))
    weights = weights if mixed else np.eye(game.n_actions)[weights.argmax(axis=1)]
    truth, playing = ground_truth(game, weights, discount, limit=limit), model.costs[:, 0] > 0
    chain, start = discount * np.einsum("sa,sat->st", weights, model.moves), np.eye(len(weights))[game.start]
    if limit:
        v, later = (model.returns(weights, discount, rounds) for rounds in (limit, limit - 1))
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


def test_with_no_discount_a_state_that_may_never_finish_is_worth_minus_infinity():
    game = Game("small")
    solution, stuck = solve(game), ground_truth(game, uniform_policy, 1)
    best = ground_truth(game, solution, 1)
    np.testing.assert_allclose(best.v, -solution.values, rtol=1e-8)
    np.testing.assert_allclose(best.q, -solution.q_values(np.arange(game.n_states)), rtol=1e-8)
    assert (best.visits.sum(), np.isnan(best.advantages).any()) == (pytest.approx(solution.t_star), False)
    assert (stuck.expected_return, stuck.visits.max()) == (-np.inf, np.inf)
    with pytest.raises(ValueError, match="discount or a limit"):
        stuck.critic_error(np.zeros(game.n_states))


def test_a_policy_of_the_time_and_the_starts():
    env = gym.make("RodeoSmall-v0", observation="index", random_start=True)
    table = np.random.default_rng(0).integers(8, size=(15, env.unwrapped.game.n_states))
    truth = ground_truth(env, table, 1, limit=15)
    assert (truth.expected_return, truth.visits.sum()) == pytest.approx(
        np.array([1, -1]) * evaluate(env, table, limit=15).expected_return
    )
    assert np.array_equal(truth.policy.argmax(axis=1)[truth.v < 0], table[0][truth.v < 0])


def test_wrappers_and_a_critic_with_a_known_error():
    game = Game("small")
    env = gym.wrappers.TransformObservation(
        gym.make("RodeoSmall-v0", observation="index"), lambda s: s + 5, gym.spaces.Discrete(2000)
    )
    env, table = (
        gym.wrappers.TransformAction(env, lambda action: 7 - action, gym.spaces.Discrete(8)),
        epsilon_greedy(game, 0.1),
    )
    truth, plain = ground_truth(env, lambda shown: table[shown - 5, ::-1]), ground_truth(game, table)
    np.testing.assert_allclose(truth.q, plain.q[:, ::-1])
    assert (truth.observations([3, 9]).tolist(), truth.observations(4)) == ([8, 14], 9)
    wrong = truth.v + 3 * (np.arange(game.n_states) == game.start)
    error = 3 * np.sqrt(truth.visits[game.start] / truth.visits.sum())
    for critic in (
        wrong,
        wrong.tolist(),
        lambda shown: wrong[shown - 5, None],
        lambda shown: float(wrong[int(shown) - 5]),
    ):
        assert truth.critic_error(critic) == pytest.approx(error)
