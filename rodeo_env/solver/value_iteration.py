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
# Policy iteration takes over after about as many sweeps as it costs: this many, and one for every few states.
FEWEST_SWEEPS = 1000
STATES_PER_SWEEP = 10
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
    """Find the least expected number of rounds from every state, and a policy that achieves it.

    Args:
        game: a `Game`, or an env whose wrappers leave the game as it is; the classic game if left out.
        tolerance: a proved bound on the relative error of every finite value.
        discount: weigh round t by `discount ** t`.
        horizon: stop after this many rounds. With a discount or a horizon, a value is minus the best
            expected return, so a crush costs its 1,000. Only `discount=1` with no horizon leaves states
            infinite: those from which no policy is sure to end the game.
        guess: a function from arrays of bull and robot cell numbers to first values. It can change
            the time taken, never the answer.
        threads: how many to use at most. By default `NUMBA_NUM_THREADS`, which is all the cores.
        progress: called now and then with the stage's name and the sweeps done in it.

    Returns:
        The values, the policy and the bounds.

    Raises:
        ValueError: An argument is out of range, floating point cannot prove the tolerance, or the env's wrappers
            change the game.
        TooLargeError: The work cannot fit in memory.
    """
    game = Game() if game is None else game_of(game)
    tolerance = number_between("tolerance", tolerance, 0, 0.5)
    gamma = 1.0 if discount is None else number_between("discount", discount, 0, 1)
    if discount == 0:
        raise InputError("discount must be above 0; for a single round, use horizon=1")
    if horizon is not None:
        horizon = whole_number("horizon", horizon, 1, MAX_HORIZON)
    if threads is not None:
        threads = whole_number("threads", threads, 1)
    if horizon is not None:
        _check_provable(tolerance, ROUNDING * horizon)
    elif tolerance < 4 * ROUNDING:
        raise InputError(
            f"tolerance {tolerance:g} is finer than floating point can prove on any corral; give a larger one"
        )
    require_memory(BYTES_PER_STATE * game.n_cells**2, f"Solving {game.n_states:,} states")

    layout = build_layout(game)
    sweeper = Sweeper(game, threads, progress)
    if horizon is None:
        # T* counts a crush as never finishing. A return counts it at its price.
        is_plain = discount is None or (discount == 1 and not game.lethal)
        crush = math.inf if is_plain else CRUSH_COST
        after, error = _value_iteration(game, layout, sweeper, tolerance, gamma, crush, guess)
    else:
        is_plain = False
        after, error = _backward_induction(layout, sweeper, tolerance, gamma, horizon)
    sweeps = sweeper.sweeps

    sweeper.begin("policy")
    values, policy = _greedy_values_and_policy(game, layout, sweeper, after, gamma, tolerance)
    return Solution(game, values, tolerance, error, sweeps, gamma, horizon, is_plain, after, policy)


def _value_iteration(
    game: Game,
    layout: Layout,
    sweeper: Sweeper,
    tolerance: float,
    discount: float,
    crush: float,
    guess: Guess | None,
) -> tuple[np.ndarray, float]:
    """Sweep until the table settles, and return it with a proved bound on the relative error of its finite values.

    Policy iteration finishes the work where the sweeps take too long, or where their rounding is too large.
    Raises `InputError` if neither can prove `tolerance`.
    """
    crush_ends = crush < math.inf
    after = _initial_table(game, layout, sweeper, discount, crush_ends, guess)

    sweeper.begin("value iteration")
    residuals = np.zeros(game.n_cells)
    slack = tolerance / 10
    # The backup discounts whatever follows a round, but a crush is paid within it.
    crush_in_backup = crush / discount
    has_settled = sweeper.settle(
        improve,
        layout,
        after,
        residuals,
        discount,
        crush_in_backup,
        slack,
        between=Accelerator(layout, after, sweeper),
        max_sweeps=FEWEST_SWEEPS + game.n_states / STATES_PER_SWEEP,
    )

    largest_by_plane = np.zeros(game.n_cells)
    sweeper.each_plane(_largest_finite, after, largest_by_plane)
    largest_value = largest_by_plane.max()
    rounding = 3 * ROUNDING * (1 + discount * largest_value)
    # Policy iteration's rounding grows with the number of states, and not with the values.
    needs_less_rounding = rounding > PROVABLE_SHARE * tolerance and largest_value >= 2 * game.n_states
    if has_settled and not needs_less_rounding:
        _check_provable(tolerance, rounding)
        return after, float(discount * residuals.max() + rounding)

    # Imported late: few games get here, and scipy takes longer to load than most take to solve.
    from rodeo_env.solver.policy_iteration import policy_iteration

    values, _ = _greedy_values_and_policy(game, layout, sweeper, after, discount, tolerance)
    error = policy_iteration(game, values, discount, crush_ends, slack)
    _check_provable(tolerance, error)
    sweeper.each_plane(_write_table, layout, values, crush_in_backup, after)
    return after, error


def _initial_table(
    game: Game, layout: Layout, sweeper: Sweeper, discount: float, crush_ends: bool, guess: Guess | None
) -> np.ndarray:
    """Return the table that the sweeps start from, in which the penned and the hopeless states are already exact."""
    n_cells = game.n_cells
    # Start high, or the robot's minimum would prefer values not yet swept to updated ones.
    if discount == 1:
        sweeper.begin("hopeless states")
        status = find_doomed(game, layout, sweeper, crush_ends=crush_ends)
        first_value = float(n_cells)
    else:
        status = np.zeros((n_cells, n_cells), np.uint8)
        first_value = 1 / (1 - discount)  # what never finishing costs, which sweeps would take ages to reach

    after = np.empty((n_cells, n_cells))
    if guess is None:
        sweeper.each_plane(_fill, after, first_value)
    else:
        for robot in range(n_cells):
            after[robot] = guess(np.arange(n_cells), np.full(n_cells, robot))
        np.nan_to_num(after, copy=False, nan=first_value, posinf=first_value)
        after.clip(0, 1e12, out=after)
    sweeper.each_plane(_set_known_values, layout, status, after)
    return after


def _backward_induction(
    layout: Layout, sweeper: Sweeper, tolerance: float, discount: float, horizon: int
) -> tuple[np.ndarray, float]:
    """Return the table for the first of `horizon` rounds, and a proved bound on its relative error."""
    sweeper.begin("backward induction")
    spare_tolerance_per_round = tolerance / horizon - ROUNDING
    induction = Induction(layout, sweeper, discount, leap_residual=spare_tolerance_per_round / 3)
    after = induction.table(horizon)
    return after, ROUNDING * horizon + induction.leap_error


def _greedy_values_and_policy(
    game: Game, layout: Layout, sweeper: Sweeper, after: np.ndarray, discount: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty(game.n_states)
    policy = np.empty(game.n_states, np.int8)
    sweeper.each_plane(read_greedy, layout, after, discount, tolerance, values, policy)
    return values, policy


def _check_provable(tolerance: float, rounding: float) -> None:
    """Raise `InputError` if rounding takes up too much of the tolerance."""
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
def _set_known_values(robots: np.ndarray, layout: Layout, status: np.ndarray, after: np.ndarray) -> None:
    """Set the table to 0 for a penned bull, and to infinity for a hopeless state and on the diagonal."""
    for robot in robots:
        for bull in range(len(after)):
            if status[robot, bull] == DOOMED:
                after[robot, bull] = np.inf
        for pen in layout.pens:
            after[robot, pen] = 0.0
        after[robot, robot] = np.inf


@compiled
def _write_table(robots: np.ndarray, layout: Layout, values: np.ndarray, crush: float, after: np.ndarray) -> None:
    """Fill the table `after` from the values by state number."""
    n_cells = len(after)
    rounds = np.empty(n_cells + 1)
    for robot in robots:
        for bull in range(n_cells):
            rounds[bull] = crush if bull == robot else values[state_number(n_cells, bull, robot)]
        mean_reply(layout, robot, rounds, after[robot])


@compiled
def _largest_finite(robots: np.ndarray, after: np.ndarray, largest_by_plane: np.ndarray) -> None:
    """Fill `largest_by_plane` with each plane's largest finite value."""
    for robot in robots:
        largest = 0.0
        for value in after[robot]:
            if largest < value < np.inf:
                largest = value
        largest_by_plane[robot] = largest
