import math
import os
import shutil

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rodeo_env
from rodeo_env import Action, Corral, Game, TooLargeError, evaluate, solve, time_limit
from rodeo_env.solver import sweeps
from rodeo_env.solver.hopeless import hopeless_states

from helpers import (
    CORRIDOR,
    EVERY_OPTION,
    RISKY,
    SEALED,
    corrals,
    games,
    needs_posix,
    option_id,
    rough_corral,
    run_python,
)
from plain_solver import PlainModel

# corral, options, states, T*, hopeless states, largest finite value, sum of the finite values
KNOWN = [
    ("classic", {}, 26082, 24.01485284, 1, 27.88578464, 469902.655),
    ("classic", {"can_wait": True}, 26082, 24.00675369, 1, 27.88577616, 469613.4142),
    ("classic", {"cut_corners": False}, 26082, 33.86107091, 6, 39.30287199, 733395.7308),
    ("classic", {"sight": 0}, 26082, 78.68442133, 0, 95.08684248, 2001560.978),
    ("classic", {"sight": 1}, 26082, 51.39968214, 1, 59.03036661, 1215601.169),
    ("classic", {"sight": 3}, 26082, 23.26248345, 1, 27.12920451, 454005.2659),
    ("classic", {"lethal": True}, 26082, 28.17860247, 10, 31.99581419, 582538.7582),
    ("classic", {"lethal": True, "can_wait": True}, 26082, 28.16765306, 6, 31.99580569, 582133.9438),
    ("classic", {"temper": 0.8}, 26082, 27.88016795, 0, 32.88083475, 577082.15),
    ("classic", {"temper": 0.5}, 26082, 39.79655026, 0, 48.99595367, 922634.0154),
    ("small", {"temper": 0.8}, 1722, 17.8370281, 0, 23.11270662, 28450.9751),
    ("small", {"temper": 0.0}, 1722, 30.23814074, 0, 41.49279602, 52511.06319),
    ("small", {"temper": 0.8, "lethal": True}, 1722, 22.42894839, 10, 28.44229071, 36409.76021),
    ("maze", {"temper": 0.9}, 1560, 35.90795997, 0, 39.25411899, 38564.93258),
    (CORRIDOR, {}, 12, 1.0, 1, 3.0, 13.0),
    ("maze", {}, 1560, 34.96875, 2, 36.75341797, 37897.17231),
    (RISKY, {}, 156, math.inf, 68, 7.0, 391.203125),
    (SEALED, {}, 272, math.inf, 256, 0.0, 0.0),
    ("small", {}, 1722, 15.17028178, 1, 18.80325923, 22827.58165),
    ("spectator", {}, 3192, 509.196517, 57, 515.6640774, 66423.23527),
    ("two-pens", {}, 1560, 14.33753429, 9, 16.25319359, 10872.30548),
]


@pytest.mark.parametrize("row", KNOWN, ids=lambda row: f"{row[0]}{row[1]}")
def test_known_optima(row):
    corral, options, n_states, t_star, n_hopeless, largest, total = row
    solution = solve(Game(corral, **options))
    finite = solution.values[np.isfinite(solution.values)]
    assert len(solution.values) == n_states
    assert solution.t_star == pytest.approx(t_star, rel=2e-9)
    assert solution.hopeless_states == n_hopeless
    assert finite.max() == pytest.approx(largest, rel=2e-9)
    assert finite.sum() == pytest.approx(total, rel=2e-9)
    assert solution.bounds == pytest.approx((solution.t_star, solution.t_star), rel=1e-9)


@pytest.mark.parametrize("options", EVERY_OPTION, ids=option_id)
def test_values_and_best_chances_agree_with_the_plain_solver(options):
    first = 10 * EVERY_OPTION.index(options)
    for corral in (Corral.generate(4, first), *map(rough_corral, range(first, first + 6))):
        game = Game(corral, **options)
        model = PlainModel(game)
        solution = solve(game)
        exact = model.t_star()
        np.testing.assert_allclose(solution.values, exact, rtol=1e-9)
        assert np.array_equal(hopeless_states(game), np.isinf(exact))
        chances = [solution.best_chance(*game.decode(state)) for state in range(game.n_states)]
        np.testing.assert_allclose(chances, model.best_chances(), atol=1e-8)


@given(games, st.sampled_from([0.5, 1e-2, 1e-5]))
def test_the_bounds_hold_at_any_tolerance(game, tolerance):
    rough = solve(game, tolerance)
    exact = solve(game, 1e-11)
    np.testing.assert_allclose(rough.values, exact.values, rtol=tolerance)
    assert rough.residual <= tolerance
    assert rough.bounds[0] <= exact.bounds[1]
    assert exact.bounds[0] <= rough.bounds[1]
    assert math.isfinite(evaluate(game, rough.policy).expected_rounds) == math.isfinite(exact.t_star)


@given(games)
def test_following_the_policy_gives_its_value_from_every_state(game):
    solution = solve(game)
    model = PlainModel(game)
    chain = model.moves[np.arange(game.n_states), solution.policy][:, : game.n_states]
    playing = np.flatnonzero(np.isfinite(solution.values) & (solution.values > 0))
    rounds = np.linalg.solve(np.eye(len(playing)) - chain[playing][:, playing], np.ones(len(playing)))
    np.testing.assert_allclose(rounds, solution.values[playing], rtol=1e-8)
    for state in np.flatnonzero(np.isinf(solution.values))[::7]:
        cells = game.decode(state)
        report = evaluate(game, solution.policy, start=cells)
        assert report.pen_probability == pytest.approx(solution.best_chance(*cells))


@pytest.mark.parametrize("options", [{}, {"can_wait": True, "lethal": True}], ids=str)
def test_the_action_is_the_lowest_best_one_that_is_open(options):
    game = Game(**options)
    solution = solve(game)
    states = np.arange(game.n_states)
    q = solution.q_values(states)
    masks = game.action_masks(*game.split(states))
    assert np.array_equal(q.min(axis=1), solution.values)
    assert masks[states, solution.policy].all()
    best = (q <= solution.values[:, None] * (1 + 1e-9)) & (masks == 1)
    finite = np.isfinite(solution.values)
    assert np.array_equal(best.argmax(axis=1)[finite], solution.policy[finite])


@pytest.fixture(scope="module")
def classic():
    return solve()


def test_a_blocked_action_has_the_value_of_the_move_it_becomes(classic):
    values = classic.action_values((0, 0), (12, 12))
    assert values[Action.NE : Action.W].tolist() == [values[Action.W]] * 5


def test_the_best_action_is_an_action_member(classic):
    assert classic.action((0, 0), (12, 12)) is Action.NW


def test_a_penned_state_has_the_value_zero_and_a_hopeless_one_infinity(classic):
    assert classic.value((6, 6), (0, 0)) == 0
    assert classic.value((5, 6), (6, 6)) == math.inf


def test_a_start_with_a_finite_value_is_sure_to_be_penned(classic):
    assert classic.pen_probability == pytest.approx(1)


@given(games, st.integers(0, 3), st.booleans())
def test_turning_or_mirroring_a_corral_changes_nothing(game, turns, mirror):
    cells = np.rot90(np.array([list(row) for row in game.corral.rows]), turns)
    if mirror:
        cells = cells[::-1]
    ours = solve(game)
    other = solve(Game(["".join(row) for row in cells], **game.options))
    assert other.t_star == pytest.approx(ours.t_star, rel=2e-9)
    np.testing.assert_allclose(np.sort(other.values), np.sort(ours.values), rtol=2e-9)


def test_a_risky_start_is_explained_with_its_best_chance():
    solution = solve(Game(RISKY))
    assert solution.pen_probability == pytest.approx(2 / 3)
    assert solution.bounds == (math.inf, math.inf)
    assert "0.666667" in solution.why_hopeless()


def test_a_sealed_pen_is_explained_as_having_no_path():
    solution = solve(Game(SEALED))
    assert solution.pen_probability == pytest.approx(0)
    assert "no path" in solution.why_hopeless()


def test_a_hopeless_start_has_no_time_limit():
    with pytest.raises(ValueError, match="infinite"):
        time_limit(Game(RISKY))


@given(games, st.sampled_from([(0.9, None), (0.5, 3), (None, 1), (None, 40)]))
def test_discount_and_horizon_give_minus_the_best_return(game, setting):
    discount, horizon = setting
    expected = PlainModel(game).best_cost(discount or 1, horizon or 300)
    np.testing.assert_allclose(solve(game, discount=discount, horizon=horizon).values, expected, rtol=1e-9)


def test_a_discount_near_one_is_solved_without_creeping_up():
    solution = solve(Game("small"), 1e-6, discount=1 - 1e-7)
    assert solution.t_star == pytest.approx(15.17028, rel=1e-5)
    assert solution.values.max() == pytest.approx(1e7, rel=1e-5)
    assert solution.sweeps < 1000


def test_never_finishing_costs_the_whole_discounted_sum():
    assert solve(Game("small"), discount=1 - 2**-30).values.max() == pytest.approx(2**30, rel=1e-9)


@pytest.mark.parametrize("number", [-1, 10**12, 0.5])
def test_numbers_out_of_range_never_reach_compiled_code(number):
    game = Game("small")
    numbers = np.array([number])
    solution = solve(game)
    with pytest.raises(ValueError, match="numbers must be"):
        solution.q_values(numbers)
    with pytest.raises(ValueError, match="numbers must be"):
        game.action_masks(numbers, np.array([0]))


def test_the_time_limit_is_the_first_that_is_safe():
    game = Game("spectator")
    limit = time_limit(game)
    policy = solve(game).policy
    cut_off = [1 - evaluate(game, policy, limit=rounds).pen_rate for rounds in (limit, limit - 1)]
    assert cut_off[0] < 1e-6 <= cut_off[1]


def test_a_quick_game_keeps_the_usual_time_limit():
    assert time_limit(Game(CORRIDOR)) == 200


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_agree_with_one(threads, monkeypatch):
    monkeypatch.setattr(sweeps, "STATES_PER_THREAD", 1)
    monkeypatch.setattr(sweeps, "STATES_PER_CALL", 20_000)
    game = Game("classic-25", lethal=True)
    several = solve(game, threads=threads)
    np.testing.assert_allclose(several.values, solve(game, threads=1).values, rtol=1e-9)
    assert np.array_equal(several.values, solve(game, threads=threads).values)
    assert solve(Game("classic-25"), threads=threads).t_star == pytest.approx(45.318736, abs=1e-6)


@pytest.mark.parametrize("guess", [0.0, 1e6, math.inf, math.nan, -5.0])
def test_a_guess_cannot_change_the_answer(guess):
    values = solve(Game("small"), guess=lambda bulls, robots: np.full(len(bulls), guess)).values
    np.testing.assert_allclose(values, solve(Game("small")).values, rtol=1e-9)


@pytest.mark.parametrize(
    "bad",
    [
        *({"tolerance": value} for value in (0, 1e-17, 1e-13, -1, 2, math.nan, "small")),
        *({"discount": value} for value in (0, 1.1, math.nan)),
        {"horizon": 0},
        {"threads": 0},
    ],
    ids=str,
)
def test_what_cannot_be_proved_or_means_nothing_is_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        solve(Game("spectator"), **bad)


def test_what_cannot_fit_is_refused_with_its_size():
    from rodeo_agents import QLearningAgent

    game = Game("classic-1001")
    for work in (solve, QLearningAgent, rodeo_env.duel.solve, lambda game: evaluate(game, lambda cells: 0)):
        with pytest.raises(TooLargeError, match=r"needs [\d,.]+ GiB"):
            work(game)


@pytest.mark.slow
@needs_posix
def test_forking_after_a_threaded_solve():
    code = """
import multiprocessing, gymnasium as gym
from rodeo_env import Game, solve
def work(_):
    return round(solve(Game("classic-37"), 1e-3, threads=2).t_star)
first = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [0]) == [first])
envs = gym.make_vec("rodeo_env:Rodeo-v0", 2, "async", vector_kwargs={"context": "fork"}, random_start=True)
envs.reset(seed=0)
print(envs.step([0, 0])[1].tolist() == [-1, -1])
envs.close()
"""
    assert run_python(code).split() == ["True", "True"]


@pytest.mark.slow
def test_it_works_with_nowhere_to_cache(tmp_path):
    """Files stand where the cache folders would be, which stops even root."""
    package = shutil.copytree(
        rodeo_env.__path__[0], tmp_path / "rodeo_env", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    places = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home"), "NUMBA_CACHE_DIR": ""}
    code = "import rodeo_env as r; print(r.__file__, round(r.solve().t_star, 6))"
    assert run_python(code, cwd=tmp_path, env=os.environ | places) == f"{package / '__init__.py'} 24.014853"
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize(
    "game",
    [
        Game("maze", cut_corners=False),
        Game("small", sight=0, temper=0.05),
        Game(Corral.generate(5, 1, "maze"), sight=0, can_wait=True, cut_corners=False),
    ],
    ids=repr,
)
def test_jumps_save_sweeps_and_stay_within_the_bounds(game, monkeypatch):
    quick = solve(game)
    truth = PlainModel(game).t_star()
    np.testing.assert_allclose(quick.values, truth, rtol=quick.residual + 1e-11)
    monkeypatch.setattr("rodeo_env.solver.acceleration.Accelerator._fits", lambda self: False)
    assert quick.sweeps < solve(game).sweeps / 1.5


def test_a_game_that_mixes_quickly_keeps_no_copies(monkeypatch):
    monkeypatch.setattr(
        "rodeo_env.solver.acceleration.Accelerator._fits", lambda self: pytest.fail("it asked for room")
    )
    assert solve(Game("classic-37")).sweeps < 40


def test_the_methods_for_large_corrals_give_the_same_results(monkeypatch):
    game = Game("maze", lethal=True, temper=0.6)
    table = np.full((game.n_states, 8), 1 / 8)

    def results():
        solution = solve(game)
        chances = [solution.best_chance(*game.decode(state)) for state in np.flatnonzero(np.isinf(solution.values))]
        assert 0 < max(chances) < 1
        return [*solution.values, *chances, evaluate(game, table, limit=30).expected_return]

    usual = results()
    monkeypatch.setattr("rodeo_env.solver.planes.MOST_NEAR_PAIRS", 0)
    monkeypatch.setattr("rodeo_env.solver.best_chance.MOST_FILL", 0)
    np.testing.assert_allclose(results(), usual, rtol=2e-9, atol=1e-9)


@pytest.mark.parametrize("tolerance", [5e-12, 2e-11, 1e-10])
def test_a_table_that_rounding_keeps_swinging_still_settles(tolerance):
    solution = solve(Game("spectator"), tolerance)
    assert solution.residual <= tolerance
    assert solution.t_star == pytest.approx(509.197, abs=1e-3)


GUESSES = [None, lambda bulls, robots: 0.0 * bulls, lambda bulls, robots: 10.0 ** ((7 * bulls + 3 * robots) % 11)]
HUGE_VALUES = Game(["#.#.X.##", "X##.B#.#", "#.#C####", ".###.#.#"], sight=4, cut_corners=False, temper=0.999)


def within_sweeps(most):
    """Return a progress callback that fails once a stage has taken this many sweeps."""

    def count(stage, sweeps):
        assert sweeps < most

    return count


@settings(max_examples=120)
@example(HUGE_VALUES.corral, HUGE_VALUES.options, 0.999, None, None)
@given(
    corrals,
    st.sampled_from(EVERY_OPTION),
    st.sampled_from([0, 1e-6, 1e-3, 0.98, 0.999, 1 - 1e-6]),
    st.sampled_from([None, None, 0.9999, 0.99999]),
    st.sampled_from(GUESSES),
)
def test_games_that_mix_slowly_take_few_sweeps_and_keep_their_bounds(corral, options, temper, discount, guess):
    game = Game(corral, **options | {"temper": temper})
    exact = PlainModel(game).in_decimals(discount)
    if exact[np.isfinite(exact)].max() > 1e12:
        with pytest.raises(ValueError, match="give a discount or a horizon"):
            solve(game, discount=discount, guess=guess, progress=within_sweeps(2000))
    else:
        solution = solve(game, discount=discount, guess=guess, progress=within_sweeps(2000))
        assert solution.residual <= 1e-9
        np.testing.assert_allclose(solution.values, exact, rtol=solution.residual)


def test_huge_values_are_proved_to_the_tolerance_that_the_number_of_states_allows():
    game = Game("decoy", temper=0.99999)
    solution = solve(game, 1e-14 * game.n_states)
    assert solution.values[np.isfinite(solution.values)].max() > 1e10
    assert solution.t_star == pytest.approx(19.1423430966, rel=1e-9)


def test_a_tolerance_that_cannot_be_proved_is_refused_with_one_that_can():
    with pytest.raises(ValueError, match="it can prove") as refusal:
        solve(HUGE_VALUES, 1e-14)
    suggested_tolerance = float(str(refusal.value).split()[-1])
    solution = solve(HUGE_VALUES, suggested_tolerance)
    assert solution.values[np.isfinite(solution.values)].max() > 1e9
