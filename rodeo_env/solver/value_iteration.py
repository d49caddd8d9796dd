"""Value iteration with proved bounds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rodeo_env.core import Game, game_of
from rodeo_env.rules import CRUSH_COST, state_number
from rodeo_env.solver.acceleration import Accelerator
from rodeo_env.solver.bellman import ROUNDING, improve, mean_reply
from rodeo_env.solver.greedy import read_greedy
from rodeo_env.solver.hopeless import DOOMED, find_doomed
from rodeo_env.solver.horizon import MAX_HORIZON, Induction
from rodeo_env.solver.planes import Layout, build_layout
from rodeo_env.solver.solution import Solution
from rodeo_env.solver.sweeps import Progress, Sweeper
from rodeo_env.utils import InputError, number_between, require_memory, whole_number
from rodeo_env.utils.jit import compiled

BYTES_PER_STATE = 18  # the table, the values, the policy and the graph search
# Policy iteration takes over after about as many sweeps as it costs.
FEWEST_SWEEPS, STATES_PER_SWEEP = 1000, 10
PROVABLE_SHARE = 0.75  # of the tolerance, for rounding

Guess = Callable[[np.ndarray, np.ndarray], np.ndarray]


def solve(
    game: Any = None,
    tolerance: float = 1e-9,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    guess: Guess | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Solution:
    """The least expected number of rounds from every state, and a policy that achieves it.

    Args:
        game: a `Game`, or an env whose wrappers leave the game as it is; the classic game if left out.
        tolerance: a proved bound on the relative error of every finite value.
        discount: weigh round t by `discount ** t`.
        horizon: stop after this many rounds. With either of these two, a value is minus the best
            expected return, so a crush costs its 1,000. Only `discount=1` with no horizon leaves states
            infinite: those from which no policy is sure to end the game.
        guess: a function from arrays of bull and robot cell numbers to first values. It can change
            the time taken, never the answer.
        threads: how many to use at most. By default `NUMBA_NUM_THREADS`, which is all the cores.
        progress: called now and then with the stage's name and the sweeps done in it.

    Returns:
        The values, the policy and the bounds.

    Raises:
        ValueError: An argument is out of range, or the env's wrappers change the game.
        TooLargeError: The work cannot fit in memory.
    """
    game = Game() if game is None else game_of(game)
    tolerance = number_between("tolerance", tolerance, 0, 0.5)
    gamma = 1.0 if discount is None else number_between("discount", discount, 0, 1)
    if discount == 0:
        raise InputError("discount must be above 0; for a single round, use horizon=1")
    if horizon is not None:
        horizon = whole_number("horizon", horizon, 1, MAX_HORIZON)
    threads = None if threads is None else whole_number("threads", threads, 1)
    if horizon is not None:
        _check_provable(tolerance, ROUNDING * horizon)
    elif tolerance < 4 * ROUNDING:
        raise InputError(f"tolerance {tolerance:g} is finer than floating point can prove on any corral")
    require_memory(BYTES_PER_STATE * game.n_cells**2, f"Solving {game.n_states:,} states")

    layout, sweeper = build_layout(game), Sweeper(game, threads, progress)
    # T* counts a crush as never finishing. A return counts it at its price.
    is_plain = horizon is None and (discount is None or (discount == 1 and not game.lethal))
    if horizon is not None:
        sweeper.begin("backward induction")
        induction = Induction(layout, sweeper, gamma, leap_residual=(tolerance / horizon - ROUNDING) / 3)
        after = induction.table(horizon)
        error = ROUNDING * horizon + induction.leap_error
    else:
        after, error = _iterate(game, layout, sweeper, tolerance, gamma, math.inf if is_plain else CRUSH_COST, guess)
    sweeps = sweeper.sweeps

    sweeper.begin("policy")
    values, policy = np.empty(game.n_states), np.empty(game.n_states, np.int8)
    sweeper.each_plane(read_greedy, layout, after, gamma, tolerance, values, policy)
    return Solution(game, values, tolerance, error, sweeps, gamma, horizon, is_plain, after, policy)


def _iterate(
    game: Game,
    layout: Layout,
    sweeper: Sweeper,
    tolerance: float,
    discount: float,
    crush: float,
    guess: Guess | None,
) -> tuple[np.ndarray, float]:
    """The settled table, and the most that a full backup would move any finite value."""
    n_cells = game.n_cells
    if discount == 1:
        sweeper.begin("hopeless states")
        status, first_value = find_doomed(game, layout, sweeper, crush_ends=crush < math.inf), float(n_cells)
    else:
        status = np.zeros((n_cells, n_cells), np.uint8)
        first_value = 1 / (1 - discount)  # what never finishing costs, which sweeps would take ages to reach

    # Start high, or the robot's minimum would prefer values not yet swept to updated ones.
    after = np.empty((n_cells, n_cells))
    if guess is None:
        sweeper.each_plane(_fill, after, first_value)
    else:
        for robot in range(n_cells):
            after[robot] = guess(np.arange(n_cells), np.full(n_cells, robot))
        after[:] = np.nan_to_num(after, copy=False, nan=first_value, posinf=first_value).clip(0, 1e12, after)
    sweeper.each_plane(_pin_known, layout, status, after)
    del status

    sweeper.begin("value iteration")
    residuals, largest, slack = np.zeros(n_cells), np.zeros(n_cells), tolerance / 10
    arguments = layout, after, residuals, discount, crush / discount, slack
    patience = FEWEST_SWEEPS + game.n_states / STATES_PER_SWEEP
    has_settled = sweeper.settle(improve, *arguments, between=Accelerator(layout, after, sweeper), most=patience)
    sweeper.each_plane(_largest_finite, after, largest)
    rounding = 3 * ROUNDING * (1 + discount * largest.max())
    # Policy iteration's rounding grows with the number of states, and not with the values.
    if has_settled and (rounding <= PROVABLE_SHARE * tolerance or largest.max() < 2 * game.n_states):
        _check_provable(tolerance, rounding)
        return after, float(discount * residuals.max() + rounding)

    # Imported late: few games get here, and scipy takes longer to load than most take to solve.
    from rodeo_env.solver.policy_iteration import finish

    values, policy = np.empty(game.n_states), np.empty(game.n_states, np.int8)
    sweeper.each_plane(read_greedy, layout, after, discount, tolerance, values, policy)
    error = finish(game, values, discount, crush < math.inf, slack)
    _check_provable(tolerance, error)
    sweeper.each_plane(_write_table, layout, values, crush / discount, after)
    return after, error


def _check_provable(tolerance: float, rounding: float) -> None:
    if rounding > PROVABLE_SHARE * tolerance:
        raise InputError(
            f"tolerance {tolerance:g} is finer than floating point can prove here; it can prove {2 * rounding:.1e}"
        )


@compiled
def _fill(robots: np.ndarray, after: np.ndarray, value: float) -> None:
    for robot in robots:
        for bull in range(len(after)):
            after[robot, bull] = value


@compiled
def _pin_known(robots: np.ndarray, layout: Layout, status: np.ndarray, after: np.ndarray) -> None:
    for robot in robots:
        for bull in range(len(after)):
            if status[robot, bull] == DOOMED:
                after[robot, bull] = np.inf
        for pen in layout.pens:
            after[robot, pen] = 0.0
        after[robot, robot] = np.inf


@compiled
def _write_table(robots: np.ndarray, layout: Layout, values: np.ndarray, crush: float, after: np.ndarray) -> None:
    rounds = np.empty(len(after) + 1)
    for robot in robots:
        for bull in range(len(after)):
            rounds[bull] = crush if bull == robot else values[state_number(len(after), bull, robot)]
        mean_reply(layout, robot, rounds, after[robot])


@compiled
def _largest_finite(robots: np.ndarray, after: np.ndarray, largest: np.ndarray) -> None:
    for robot in robots:
        most = 0.0
        for value in after[robot]:
            if most < value < np.inf:
                most = value
        largest[robot] = most
