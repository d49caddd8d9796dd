"""Exact scores and lost rounds, held to known values and to the plain model."""

import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from rodeo_agents import HeuristicAgent, RandomAgent, ValueIterationAgent
from rodeo_env import (
    Action,
    Game,
    PrecisionError,
    RegretWrapper,
    RodeoEnv,
    capped_score,
    evaluate,
    lost_rounds,
    rounds_distribution,
    solve,
)
from rodeo_env.envs.observations import KINDS
from rodeo_env.markov import linear

from helpers import CLASSIC_T_STAR, RISKY, always, games, uniform_policy
from plain_solver import PlainModel

# corral, the action or None for uniform, pen probability, capped rounds, pen rate
KNOWN = [
    ("small", None, 0.3850346463, 163.3253585, 0.2672127238),
    ("small", 7, 0.01723068691, 197.426307, 0.01664709983),
    ("small", 2, 0.33640809, 151.4622651, 0.328760365),
    ("classic", None, 0.5337124671, 188.241599, 0.1112355571),
    ("classic", 7, 0.09167681182, 194.5407053, 0.05147584223),
    ("classic", 2, 0.2909214991, 185.8371211, 0.1417447188),
]


def sloppy_table(game, slip):
    """The optimum, but with this chance any move that risks nothing."""
    solution = solve(game)
    safe = np.isfinite(solution.regrets(np.arange(game.n_states)))
    return (1 - slip) * np.eye(game.n_actions)[solution.policy] + slip * safe / safe.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("row", KNOWN, ids=lambda row: f"{row[0]}-{row[1]}")
def test_known_policies(row):
    env = gym.make("Rodeo-v0", corral=row[0])
    report = evaluate(env, RandomAgent(env) if row[1] is None else always(row[1]))
    assert (report.pen_probability, report.capped_rounds, report.pen_rate) == pytest.approx(row[2:], rel=1e-9)
    assert (report.expected_rounds, report.crush_probability) == (math.inf, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_the_optimum_has_no_gap(kind):
    env = gym.make("Rodeo-v0", observation=kind)
    report = evaluate(env, ValueIterationAgent(env))
    assert (report.expected_rounds, report.capped_rounds, report.best_capped_rounds) == pytest.approx(
        (CLASSIC_T_STAR,) * 3, rel=1e-9
    )
    assert report.pen_probability == 1
    assert 0 <= report.gap < 1e-9


@given(games, st.integers(0, 99), st.booleans(), st.sampled_from([1, 7, 200]))
def test_against_the_plain_model(game, seed, mixed, limit):
    rng = np.random.default_rng(seed)
    model = PlainModel(game)
    weights = rng.dirichlet(np.ones(game.n_actions), len(model.P))
    weights = weights if mixed else np.eye(game.n_actions)[weights.argmax(axis=1)]
    report = evaluate(game, weights, limit=limit)
    metrics = (report.capped_rounds, report.pen_rate, report.pen_probability, report.crush_probability)
    assert metrics == pytest.approx(model.follow(weights, limit), abs=1e-9)
    assert report.best_capped_rounds == pytest.approx(model.best_capped(limit)[game.start])
    assert report.expected_return == pytest.approx(model.returns(weights, 1, limit)[game.start])
    assert report.best_return == pytest.approx(-model.best_cost(1, limit)[game.start])
    assert math.isnan(report.gap) == (not model.can_pen_within(limit))
    losses = lost_rounds(game, weights, limit=limit)
    assert losses.total == pytest.approx(report.best_return - report.expected_return, abs=1e-7)


@pytest.mark.parametrize("lethal", [False, True])
def test_sampled_episodes_agree(lethal):
    count = 20_000
    limit = 30
    envs = gym.make_vec(
        "RodeoSmall-v0", count, observation="index", lethal=lethal, max_episode_steps=limit, autoreset_mode="Disabled"
    )
    table = 0.8 * np.eye(8)[np.append(solve(envs).policy, 0)[: envs.single_observation_space.n]] + 0.2 / 8
    report = evaluate(envs, table)
    rng = np.random.default_rng(0)
    states, _ = envs.reset(seed=0)
    rounds = np.zeros(count)
    penned = np.zeros(count, bool)
    for _ in range(limit):
        rounds += ~penned
        states, _, _, _, info = envs.step(rng.multinomial(1, table[states]).argmax(axis=1))
        penned = info["is_success"]
    assert rounds.mean() == pytest.approx(report.capped_rounds, abs=4 * rounds.std() / count**0.5)
    assert penned.mean() == pytest.approx(report.pen_rate, abs=4 * 0.5 / count**0.5)


@pytest.fixture(scope="module")
def random_start_env():
    return gym.make("Rodeo-v0", random_start=True)


@pytest.fixture(scope="module")
def optimal_agent(random_start_env):
    return ValueIterationAgent(random_start_env)


def test_a_random_start_is_averaged_over(random_start_env, optimal_agent):
    assert evaluate(random_start_env, optimal_agent).expected_rounds == pytest.approx(18.129, abs=5e-4)


@pytest.mark.parametrize(
    "start", [((0, 0), (12, 12)), {"bull": (0, 0), "robot": (12, 12)}, Game().start], ids=["cells", "options", "number"]
)
def test_a_start_replaces_the_envs(random_start_env, optimal_agent, start):
    assert evaluate(random_start_env, optimal_agent, start=start).expected_rounds == pytest.approx(CLASSIC_T_STAR)


def test_a_cell_that_the_start_leaves_out_is_drawn_at_random(random_start_env, optimal_agent):
    by_robot = solve(random_start_env).value_grid(bull=(0, 0))
    report = evaluate(random_start_env, optimal_agent, start={"bull": (0, 0)})
    assert report.expected_rounds == pytest.approx(np.nanmean(by_robot))


def test_the_limit_caps_the_rounds(optimal_agent):
    assert evaluate(Game(), optimal_agent, limit=5).capped_rounds == 5
    assert evaluate(Game(), optimal_agent, limit=10**9).capped_rounds == pytest.approx(CLASSIC_T_STAR)


def test_with_no_limit_a_policy_that_may_never_finish_has_an_infinite_gap():
    report = evaluate(gym.make("Rodeo-v0", max_episode_steps=-1), always(2))
    assert report.capped_rounds == math.inf
    assert report.gap == math.inf
    assert report.pen_rate == report.pen_probability


def test_with_no_limit_a_hopeless_start_has_no_gap():
    assert math.isnan(evaluate(Game(RISKY), uniform_policy).gap)


@pytest.mark.parametrize("rate", [1e-3, 1e-8, 1e-12, 1e-30])
def test_a_loop_that_is_left_very_rarely(rate):
    """The robot paces between two cells beside a bull that cannot move, and rarely steps away."""
    game = Game(["#X#", "#B#", "###", ".C#", ".##", "#.#"], sight=2)

    def pace(cells):
        # West and east keep the bull's eye. South from the west cell goes out of sight, and it wanders in.
        chances = np.zeros((len(cells), 8))
        chances[:, Action.W] = cells[:, 3] == 1
        chances[:, Action.E] = (cells[:, 3] == 0) * (1 - rate)
        chances[:, Action.S] = (cells[:, 3] == 0) * rate
        return chances

    assert evaluate(game, pace).expected_rounds == pytest.approx(2 / rate, rel=1e-9)
    assert lost_rounds(game, pace).visits.sum() == pytest.approx(2 / rate, rel=1e-7)


def sharp_policy(game, sharpness, seed):
    return softmax(np.random.default_rng(seed).normal(size=(game.n_states, game.n_actions)) * sharpness, axis=1)


@pytest.mark.parametrize("sharpness", [3, 10, 30])
@pytest.mark.parametrize("seed", range(36, 42))
def test_very_sharp_policies_against_exact_fractions(sharpness, seed):
    game = Game([".BC", ".XX"] if seed % 2 == 0 else ["B#X", ".C."], can_wait=seed % 2 == 0)
    table = sharp_policy(game, sharpness, seed)
    rounds, chance = PlainModel(game).in_fractions(table)
    report = evaluate(game, table)
    assert report.pen_probability == pytest.approx(float(chance), abs=1e-10)
    if chance == 1:
        assert (report.expected_rounds, lost_rounds(game, table).visits.sum()) == pytest.approx((rounds,) * 2, rel=1e-7)


@pytest.mark.parametrize("game", [Game("small"), Game("two-pens", lethal=True)], ids=repr)
def test_elimination_agrees_with_iteration(game, monkeypatch):
    wild = sharp_policy(game, 3, 0)
    sloppy = sloppy_table(game, 0.3)

    def metrics():
        return [*evaluate(game, wild).as_dict().values(), *lost_rounds(game, sloppy).visits]

    iterated = metrics()
    monkeypatch.setattr(linear.LeakyChain, "_methods", lambda self, transposed: ())
    assert metrics() == pytest.approx(iterated, rel=1e-9, abs=1e-11)


def test_a_chain_beyond_every_method_is_refused(monkeypatch):
    game = Game("small", lethal=True)
    report = evaluate(game, sharp_policy(game, 40, 0))
    assert report.pen_probability + report.crush_probability == pytest.approx(1, abs=1e-10)
    monkeypatch.setattr(linear.LeakyChain, "_methods", lambda self, transposed: ())
    monkeypatch.setattr(linear, "WIDEST_BAND", 0)
    with pytest.raises(PrecisionError, match="under a time limit"):
        evaluate(game, sharp_policy(game, 40, 0))


@pytest.mark.parametrize("seed", range(5))
def test_a_policy_that_seldom_samples_is_refused_too(seed):
    env = gym.make("RodeoSmall-v0", observation="index")
    rng = np.random.default_rng(seed)
    best = solve(env).policy
    with pytest.raises(ValueError, match=r"samples.*probabilities of the actions"):
        evaluate(env, lambda states: (best[states] + (rng.random(len(states)) < 0.002)) % 8)


def test_a_vector_env_of_different_games_is_refused():
    same = [lambda: gym.make("RodeoSmall-v0", sight=2)] * 2
    mixed = [same[0], lambda: gym.make("RodeoSmall-v0", sight=0)]
    assert evaluate(gym.vector.SyncVectorEnv(same), always(2)) == evaluate(same[0](), always(2))
    with pytest.raises(ValueError, match="members differ"):
        evaluate(gym.vector.SyncVectorEnv(mixed), always(2))


def test_masks_go_to_a_policy_that_takes_them():
    game = Game("small")
    env = RodeoEnv("small")
    table = np.zeros(game.n_states, int)
    for state in np.flatnonzero(~game.is_finished(np.arange(game.n_states))):
        bull, robot = game.decode(state)
        table[state] = np.flatnonzero(env.reset(options={"bull": bull, "robot": robot})[1]["action_mask"])[-1]
    last_open = evaluate(game, lambda cells, action_masks: 7 - action_masks[:, ::-1].argmax(axis=1), limit=50)
    assert last_open == evaluate(game, table, limit=50)
    assert last_open != evaluate(game, always(7), limit=50)


def sampling_policy(cells, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.integers(8, size=len(cells))


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (always(8), "action 8"),
        (always(-1), "action -1"),
        (always(1.5), "action 1.5"),
        (lambda cells: [1, 2], "must return"),
        (lambda cells: None, "must return"),
        (np.random.default_rng(0).normal(size=(1722, 8)), "argmax"),
        (np.zeros((5, 1722), int), "limit=5"),
        (lambda cells, rounds_left: 0, "limit="),
        (lambda cells: np.ones((len(cells), 8)), "8 numbers that are not probabilities"),
        (lambda cells: np.full((len(cells), 8), np.nan), "8 numbers that are not probabilities"),
        (sampling_policy, "samples.*probabilities of the actions"),
        (np.zeros(5, int), "rows"),
        ("north", "predict"),
    ],
)
def test_a_policy_that_cannot_be_scored_is_refused(policy, words):
    with pytest.raises(ValueError, match=words):
        evaluate(Game("small"), policy)


def test_a_wrapper_that_would_falsify_the_score_is_refused():
    env = gym.make("RodeoSmall-v0")
    assert evaluate(gym.wrappers.RecordEpisodeStatistics(env), always(2)) == evaluate(env, always(2))
    with pytest.raises(ValueError, match="StickyAction"):
        evaluate(gym.wrappers.StickyAction(env, 0.25), always(2))


def test_the_distribution_of_rounds_has_the_reported_mean():
    env = gym.make("RodeoSmall-v0")
    chances = rounds_distribution(env, uniform_policy)
    score = capped_score(env, uniform_policy)
    assert (len(chances), chances.sum()) == pytest.approx((201, score.pen_rate))
    assert chances @ np.arange(201) + 200 * (1 - chances.sum()) == pytest.approx(score.capped_rounds)


@pytest.mark.parametrize("game", [Game(), Game("maze"), Game("small", lethal=True, can_wait=True)], ids=repr)
def test_lost_rounds_sum_to_the_excess(game):
    table = sloppy_table(game, 0.1)
    losses = lost_rounds(game, table)
    excess = evaluate(game, table).expected_rounds - solve(game).t_star
    assert excess > 1
    assert (losses.total, *losses.by_cell().finite.sum(axis=(1, 2))) == pytest.approx((excess,) * 3, rel=1e-7)
    assert losses.visits.sum() == pytest.approx(excess + solve(game).t_star)


def test_the_worst_positions_name_the_move_made_and_the_best():
    game = Game()
    solution = solve(game)
    table = solution.policy.copy()
    table[game.start] = Action.W
    [mistake] = lost_rounds(game, table).worst()
    assert mistake[:4] == ((0, 0), (12, 12), Action.W, Action.NW)
    assert mistake.lost == pytest.approx(solution.action_values((0, 0), (12, 12))[Action.W] - solution.t_star)


def test_a_policy_that_may_never_finish_loses_infinitely():
    game = Game("small")
    assert lost_rounds(game, always(7)).total == lost_rounds(game, uniform_policy).total == math.inf


def test_the_visits_under_a_limit_sum_to_the_rounds_played():
    game = Game("small")
    assert lost_rounds(game, always(7), limit=10).visits.sum() == pytest.approx(
        evaluate(game, always(7), limit=10).capped_rounds
    )


def test_regrets_add_up_to_the_excess():
    env = RegretWrapper(gym.make("RodeoSmall-v0"))
    agent = HeuristicAgent(env, depth=3)
    totals = []
    for seed in range(400):
        observation, _ = env.reset(seed=seed)
        ended = False
        total = 0.0
        while not ended:
            observation, _, ended, _, info = env.step(agent.predict(observation)[0])
            total += info["regret"]
        totals.append(total)
    excess = evaluate(env, agent).expected_rounds - solve(env).t_star
    assert np.mean(totals) == pytest.approx(excess, abs=4 * np.std(totals) / 20)


def test_with_no_limit_a_step_into_a_deadlock_has_infinite_regret():
    env = RegretWrapper(gym.make("RodeoSmall-v0", max_episode_steps=-1))
    env.reset(options={"bull": (1, 3), "robot": (2, 3)})
    assert env.step(Action.S)[4]["regret"] == math.inf


def test_under_a_limit_a_step_into_a_deadlock_costs_the_rounds_left():
    env = RegretWrapper(gym.make("RodeoSmall-v0"))
    env.reset(options={"bull": (1, 3), "robot": (2, 3)})
    # Stepping into the deadlock costs all 200 rounds, where best play takes what T* says.
    assert env.step(Action.S)[4]["regret"] == pytest.approx(200 - solve(env).value((1, 3), (2, 3)))


def test_the_gap_never_waits_for_the_metrics_with_no_limit(monkeypatch):
    game = Game("small", lethal=True)
    monkeypatch.setattr(linear, "BOUNDED_EFFORT", 1e5)
    report = evaluate(game, sharp_policy(game, 40, 0), limit=200)
    assert "_matrix" not in vars(report)
    metrics = report.as_dict(bounded=True)
    assert (metrics["gap"], metrics["expected_rounds"]) == (report.gap, math.inf)
    assert math.isnan(metrics["pen_probability"])
    assert report.pen_probability + report.crush_probability == pytest.approx(1)


def test_a_command_shows_what_it_could_not_prove_as_unknown(rodeo, monkeypatch):
    monkeypatch.setattr(linear, "BOUNDED_EFFORT", 1e5)
    result = rodeo("evaluate", "random", "--corral", "small", "--json").json
    assert (result["expected_rounds"], result["pen_probability"]) == (None, "unknown")
    assert result["capped_rounds"] == pytest.approx(163.3253585)
    assert "unknown" in rodeo("evaluate", "random", "--corral", "small").out


def test_threads_give_the_metrics_of_one(monkeypatch):
    game = Game("classic-17", lethal=True)
    table = sharp_policy(game, 1, 0)
    alone = evaluate(game, table, limit=60)
    monkeypatch.setattr("rodeo_env.solver.sweeps.STATES_PER_THREAD", 1)
    monkeypatch.setattr("rodeo_env.solver.sweeps.STATES_PER_CALL", 50_000)
    assert evaluate(game, table, limit=60) == alone
