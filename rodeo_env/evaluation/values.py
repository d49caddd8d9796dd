"""A chain's costs and visits in every state, with a discount, a time limit, both or neither."""

import math
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.evaluation.chain import Chain
from rodeo_env.evaluation.policy_table import add_visits, before_replies, step_backward
from rodeo_env.rules import CRUSH_COST
from rodeo_env.solver import build_layout
from rodeo_env.utils.jit import Kernel

if TYPE_CHECKING:
    from rodeo_env.markov import Effort

ACCURACY = 1e-11  # relative to the largest cost, and to the sum of the visits
HIGHEST_SWEPT_DISCOUNT = 0.9995  # nearer to 1, rounding hides that accuracy, and the matrix is solved instead
FAINTEST = 1e-18  # a round that is discounted to less than this is left out
STATES_PER_CALL = 5_000_000  # a larger game's sweep is split into several calls of its kernel


def costs_and_visits(chain: Chain, discount: float, effort: "Effort | None" = None) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate a chain's policy in every state.

    Returns:
        Two tables by [robot, bull]. The first has the cost still to be paid once the robot has made its first move,
        as in `step_backward`. The second has the discounted visits.
    """
    if chain.limit is not None:
        return _within_limit(chain, chain.limit, discount)
    if discount <= HIGHEST_SWEPT_DISCOUNT:
        return _by_sweeps(chain, discount)
    return _by_matrix(chain, discount, effort)


def by_state_number(table: np.ndarray) -> np.ndarray:
    """Flatten a table by [robot, bull] into an array by state number."""
    is_state = ~np.eye(len(table), dtype=bool)  # the two never share a cell
    return table.T[is_state]


def _within_limit(chain: Chain, limit: int, discount: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the costs by backward induction, and the visits by following the chain forwards."""
    layout = build_layout(chain.game)
    sweeper = chain.sweeper()
    shape = (chain.game.n_cells, chain.game.n_cells)
    after = np.zeros(shape)
    earlier = np.zeros(shape)
    visits = np.zeros(shape)
    if chain.by_round is not None:
        limit = len(chain.by_round)
    elif discount < 1:
        rounds_that_count = 1 + int(math.log(FAINTEST * (1 - discount)) / math.log(discount or FAINTEST))
        limit = min(limit, rounds_that_count)

    # `earlier` is still zeros, so this is the last round's table, in which only a crush costs anything more.
    sweeper.each_plane(before_replies, layout, earlier, after, discount)
    with sweeper.threads_kept():
        for table in islice(chain.tables(backwards=True), limit - 1):
            sweeper.each_plane(step_backward, layout, table, after, earlier, 1.0, discount)
            after, earlier = earlier, after
    for rounds_done, moment in enumerate(chain.moments_within(limit)):
        visits[moment.is_live] += discount**rounds_done * moment.here[moment.is_live]
    return after, visits


def _by_sweeps(chain: Chain, discount: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the costs and the visits as the fixed points of their kernels."""
    from rodeo_env.markov import fixed_point

    game = chain.game
    n_cells = game.n_cells
    shape = (n_cells, n_cells)
    layout = build_layout(game)
    sweeper = chain.sweeper()
    start = np.zeros(shape)
    start_bulls, start_robots = game.split(chain.starts)
    start[start_robots, start_bulls] = 1 / len(chain.starts)
    # In place, down the corral and up again, so that a value is carried along the robot's route in one sweep.
    down = np.arange(n_cells)
    order = np.concatenate([down, down[::-1]])
    robots_by_call = np.array_split(order, 1 + game.n_states // STATES_PER_CALL)

    def solve(kernel: Kernel, norm: Callable[[np.ndarray], Any], *extra: np.ndarray) -> np.ndarray:
        def sweep(flat: np.ndarray, scale: float) -> None:
            table = flat.reshape(shape)
            for robots in robots_by_call:
                kernel(robots, layout, chain.table, table, table, *extra, scale, discount)

        def relative_error(flat: np.ndarray) -> float:
            table = flat.reshape(shape)
            updated = np.empty(shape)
            sweeper.each_plane(kernel, layout, chain.table, table, updated, *extra, 1.0, discount)
            error_bound = norm(np.abs(updated - table)) / (1 - discount)
            tolerance = ACCURACY * max(1.0, norm(np.abs(updated)))
            return float(error_bound / tolerance)

        solution = fixed_point(sweep, relative_error, start.size)
        return np.maximum(solution, 0.0).reshape(shape)

    after = solve(step_backward, np.max)
    visits = solve(add_visits, np.sum, start)
    return after, visits


def _by_matrix(chain: Chain, discount: float, effort: "Effort | None") -> tuple[np.ndarray, np.ndarray]:
    """Find the costs and the visits by linear solves on the chain's sparse matrix."""
    from rodeo_env.markov import LeakyChain, can_reach

    game = chain.game
    long_run = chain.long_run(effort)
    cost_per_visit = 1 + CRUSH_COST * long_run.crushed
    if discount == 1:
        surely_ends = ~can_reach(long_run.moves, ~long_run.may_finish)
        state_costs = np.where(surely_ends, long_run.leaky(surely_ends).total(cost_per_visit), math.inf)
        state_visits = long_run.visits()
    else:
        leaks = long_run.penned + long_run.crushed + (1 - discount) * long_run.moves.sum(axis=1)
        leaky = LeakyChain(discount * long_run.moves, leaks, np.ones(len(leaks), bool), effort)
        state_costs = leaky.total(cost_per_visit)
        state_visits = leaky.visits(long_run.start)

    costs, visits, after = np.zeros((3, game.n_cells, game.n_cells))
    bulls, robots = game.split(long_run.states)
    costs[robots, bulls] = state_costs
    visits[robots, bulls] = state_visits
    chain.sweeper().each_plane(before_replies, build_layout(game), costs, after, discount)
    return after, visits
