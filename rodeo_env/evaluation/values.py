"""A chain's costs and visits in every state, with a discount, a time limit, both or neither."""

import math
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.evaluation import policy_table as t
from rodeo_env.evaluation.chain import Chain
from rodeo_env.rules import CRUSH_COST
from rodeo_env.solver import build_layout
from rodeo_env.utils.jit import Kernel

if TYPE_CHECKING:
    from rodeo_env.markov import Effort

ACCURACY = 1e-11  # relative to the largest cost, and to the sum of the visits
HIGHEST_SWEPT_DISCOUNT = 0.9995  # nearer to 1, rounding hides that accuracy, and the matrix is solved instead
FAINTEST = 1e-18  # a round that is discounted to less than this is left out
STATES_PER_CALL = 5_000_000


def costs_and_visits(chain: Chain, discount: float, effort: "Effort | None" = None) -> tuple[np.ndarray, np.ndarray]:
    """Two tables by [robot, bull]: that of `step_backward` for the first round, and the discounted visits."""
    if chain.limit is not None:
        return _within_limit(chain, chain.limit, discount)
    return _by_sweeps(chain, discount) if discount <= HIGHEST_SWEPT_DISCOUNT else _by_matrix(chain, discount, effort)


def by_state_number(table: np.ndarray) -> np.ndarray:
    return table.T[~np.eye(len(table), dtype=bool)]


def _within_limit(chain: Chain, limit: int, discount: float) -> tuple[np.ndarray, np.ndarray]:
    layout, sweeper, shape = build_layout(chain.game), chain.sweeper(), (chain.game.n_cells,) * 2
    after, earlier, visits = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    if chain.by_round is not None:
        limit = len(chain.by_round)
    elif discount < 1:
        limit = min(limit, 1 + int(math.log(FAINTEST * (1 - discount)) / math.log(discount or FAINTEST)))
    sweeper.each_plane(t.before_replies, layout, earlier, after, discount)
    with sweeper.threads_kept():
        for table in islice(chain.tables(backwards=True), limit - 1):
            sweeper.each_plane(t.step_backward, layout, table, after, earlier, 1.0, discount)
            after, earlier = earlier, after
    for done, moment in enumerate(chain.moments_within(limit)):
        visits[moment.is_live] += discount**done * moment.here[moment.is_live]
    return after, visits


def _by_sweeps(chain: Chain, discount: float) -> tuple[np.ndarray, np.ndarray]:
    from rodeo_env.markov import fixed_point

    game, n_cells = chain.game, chain.game.n_cells
    layout, sweeper, start = build_layout(game), chain.sweeper(), np.zeros((n_cells, n_cells))
    start[game.split(chain.starts)[::-1]] = 1 / len(chain.starts)
    # In place, down the corral and up again, so that a value is carried along the robot's route in one sweep.
    order = np.r_[:n_cells, n_cells - 1 : -1 : -1]
    runs = np.array_split(order, 1 + game.n_states // STATES_PER_CALL)

    def solved(kernel: Kernel, norm: Callable[[np.ndarray], Any], *extra: np.ndarray) -> np.ndarray:
        def sweep(flat: np.ndarray, share: float) -> None:
            table = flat.reshape(start.shape)
            for robots in runs:
                kernel(robots, layout, chain.table, table, table, *extra, share, discount)

        def error(flat: np.ndarray) -> float:
            table, onward = flat.reshape(start.shape), np.empty(start.shape)
            sweeper.each_plane(kernel, layout, chain.table, table, onward, *extra, 1.0, discount)
            return float(norm(np.abs(onward - table)) / (1 - discount) / (ACCURACY * max(1.0, norm(np.abs(onward)))))

        return np.maximum(fixed_point(sweep, error, start.size), 0.0).reshape(start.shape)

    return solved(t.step_backward, np.max), solved(t.add_visits, np.sum, start)


def _by_matrix(chain: Chain, discount: float, effort: "Effort | None") -> tuple[np.ndarray, np.ndarray]:
    from rodeo_env.markov import LeakyChain, can_reach

    run = chain.long_run(effort)
    per_visit = 1 + CRUSH_COST * run.crushed
    if discount == 1:
        ends = ~can_reach(run.moves, ~run.may_finish)
        found = np.where(ends, run.leaky(ends).total(per_visit), math.inf), run.visits()
    else:
        leaks = run.penned + run.crushed + (1 - discount) * run.moves.sum(axis=1)
        leaky = LeakyChain(discount * run.moves, leaks, np.ones(len(leaks), bool), effort)
        found = leaky.total(per_visit), leaky.visits(run.start)
    costs, visits, after = np.zeros((3, chain.game.n_cells, chain.game.n_cells))
    places = chain.game.split(run.states)[::-1]
    costs[places], visits[places] = found
    chain.sweeper().each_plane(t.before_replies, build_layout(chain.game), costs, after, discount)
    return after, visits
