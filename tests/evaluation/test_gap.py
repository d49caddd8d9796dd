"""The gap follows the return, and is NaN or refused where a number would flatter."""

import math

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import softmax

from rodeo_env import Game, RegretWrapper, evaluate, lost_rounds, simulate, solve, time_limit
from rodeo_env.evaluation import report as report_module

from helpers import RISKY, SEALED, always, epsilon_greedy, uniform_policy
from plain_solver import PlainModel

LANE = ["B.C" + "." * 195 + "X..."]  # with a sight of 3, the bull is led in after exactly 198 rounds

# lethal, the action or None for uniform, expected return, best return
RETURNS = [
    (False, None, -163.3253585, -15.17028178),
    (False, 7, -197.426307, -15.17028178),
    (False, 2, -151.4622651, -15.17028178),
    (True, None, -887.6484147, -19.39737921),
    (True, 7, -994.6008046, -19.39737921),
    (True, 2, -708.4295088, -19.39737921),
]


@pytest.mark.parametrize(("lethal", "action", "expected", "best"), RETURNS)
def test_known_returns(lethal, action, expected, best):
    report = evaluate(gym.make("RodeoSmall-v0", lethal=lethal), uniform_policy if action is None else always(action))
    assert (report.expected_return, report.best_return) == pytest.approx((expected, best), rel=1e-9)


def test_a_crush_costs_what_the_env_charges():
    env = gym.make("RodeoKiller-v0")
    game = env.unwrapped.game
    costs = solve(game).q_values(np.arange(game.n_states))
    reckless = evaluate(env, epsilon_greedy(game, 0.003))
    safe = evaluate(env, softmax(-costs.clip(0, 1e6) / 0.4, axis=1))
    assert reckless.crush_rate > 0.01
    assert safe.crush_rate == 0
    assert reckless.capped_rounds < safe.capped_rounds
    assert reckless.gap > 0.6 > safe.gap


def test_there_is_no_gap_where_no_policy_can_ever_pen_the_bull():
    assert math.isnan(evaluate(gym.make("Rodeo-v0", corral=SEALED), always(0)).gap)
    assert math.isnan(simulate(gym.make("Rodeo-v0", corral=SEALED), always(0), 5).gap)


def test_there_is_a_gap_only_once_the_limit_allows_a_pen():
    game = Game(LANE, sight=3, can_wait=True)
    assert math.isnan(evaluate(game, always(0), limit=197).gap)
    assert evaluate(game, always(0), limit=198).gap == 0


def test_the_command_refuses_a_limit_that_allows_no_pen(rodeo):
    assert rodeo("evaluate", "random", "--limit", 10).is_refusal("no policy can pen", "at least")


def test_a_policy_that_never_pens_has_a_gap_of_at_least_300_percent():
    game = Game(LANE, sight=3, can_wait=True)
    assert solve(game).t_star == pytest.approx(198)
    assert time_limit(game) == 792
    assert evaluate(game, always(8), limit=time_limit(game)).gap == pytest.approx(3)


def lane(**keywords):
    return gym.make("Rodeo-v0", corral=LANE, sight=3, can_wait=True, **keywords)


@pytest.mark.parametrize("score", [evaluate, simulate, lost_rounds])
def test_an_inherited_limit_that_is_too_short_is_refused(score):
    with pytest.raises(ValueError, match=r"max_episode_steps=.*limit="):
        score(lane(), always(8))


def test_a_short_limit_that_the_user_chose_is_used():
    assert evaluate(lane(), always(8), limit=200).gap == pytest.approx(200 / 198 - 1)
    assert evaluate(lane(max_episode_steps=396), always(8)).gap == pytest.approx(1)


def test_a_score_above_the_optimum_is_an_error(monkeypatch):
    monkeypatch.setattr(report_module, "best_cost", lambda *arguments, **keywords: 16.0)
    with pytest.raises(AssertionError, match="beats the optimum"):
        evaluate(gym.make("RodeoSmall-v0"), solve(Game("small")))


@pytest.mark.parametrize("lethal", [False, True])
def test_regrets_under_a_limit_are_finite_and_sum_to_the_shortfall(lethal):
    env = RegretWrapper(gym.make("RodeoSmall-v0", observation="index", lethal=lethal, max_episode_steps=40))
    table = epsilon_greedy(env.unwrapped.game, 0.1)
    report = evaluate(env, table)
    shortfall = report.best_return - report.expected_return
    assert lost_rounds(env, table).total == pytest.approx(shortfall)
    rng = np.random.default_rng(0)
    totals = np.zeros(600)
    for seed in range(len(totals)):
        state, _ = env.reset(seed=seed)
        ended = False
        while not ended:
            state, _, terminated, truncated, info = env.step(rng.choice(8, p=table[state]))
            totals[seed] += info["regret"]
            ended = terminated or truncated
    assert totals.mean() == pytest.approx(shortfall, abs=4 * totals.std() / len(totals) ** 0.5)


def test_regret_is_that_of_the_move_really_made():
    sticky = RegretWrapper(gym.wrappers.StickyAction(gym.make("RodeoSmall-v0", observation="index"), 0.5))
    inside = gym.wrappers.StickyAction(RegretWrapper(gym.make("RodeoSmall-v0", observation="index")), 0.5)
    best = solve(Game("small")).policy

    def regrets_on(env):
        state, _ = env.reset(seed=1)
        regrets = []
        for _ in range(15):
            state, *_, info = env.step(best[state])
            regrets.append(info["regret"])
        return regrets

    regrets = regrets_on(sticky)
    assert regrets == regrets_on(inside)
    assert sum(regrets) > 1


def test_the_crush_state_has_no_cost_and_no_regret():
    game = Game("small", lethal=True)
    crush = np.array([game.n_states])
    assert solve(game).q_values(crush).tolist() == solve(game).regrets(crush).tolist() == [[0] * 8]


def test_a_discount_of_one_prices_a_crush():
    game = Game(RISKY, lethal=True)
    values = solve(game, discount=1.0).values
    long_run = PlainModel(game).best_cost(1, 20_000)
    assert np.array_equal(np.isinf(values), long_run > 5000)
    assert values[np.isfinite(values)] == pytest.approx(long_run[np.isfinite(values)])
    assert np.isfinite(values).sum() > np.isfinite(solve(game).values).sum()


@pytest.mark.parametrize("game", [Game(RISKY), Game(RISKY, lethal=True), Game(SEALED)], ids=repr)
def test_a_long_horizon_is_leapt_over(game):
    assert solve(game, 1e-6, horizon=9000).values == pytest.approx(PlainModel(game).best_cost(1, 9000), rel=1e-9)


def test_the_longest_horizon_is_solved():
    values = solve(Game("small"), 1e-3, horizon=10**9).values
    assert (values[Game("small").start], values.max()) == pytest.approx((15.17028178, 1e9))


def test_the_longest_limit_is_scored():
    assert evaluate(Game(RISKY), solve(Game(RISKY)), limit=10**9).capped_rounds == pytest.approx(1e9 / 3, rel=1e-6)


def test_a_limit_beyond_the_longest_is_refused():
    with pytest.raises(ValueError, match="limit=None"):
        evaluate(Game(), always(0), limit=10**30)
