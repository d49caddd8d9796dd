"""The Bellman backup, one plane at a time.

    T(bull, robot)     = 1 + discount × the least after[robot′, bull] over the robot's moves
    after[robot, bull] = the mean of T(bull′, robot) over the bull's replies

Only `after` is stored. `planes` defines a plane and a stale plane.
"""

import numpy as np

from rodeo_env.rules import bull_replies, expectation
from rodeo_env.solver.planes import Layout, best_move, mark_readers, near_bulls, near_pairs, near_rows
from rodeo_env.utils.jit import compiled, inlined

# A backup rounds at most nine times in a row, each by half an epsilon of its result.
ROUNDING = 4.5 * float(np.finfo(np.float64).eps)


@inlined
def backup(
    layout: Layout,
    after: np.ndarray,
    robot: int,
    discount: float,
    crush: float,
    rounds: np.ndarray,
    new_plane: np.ndarray,
) -> None:
    """Write the Bellman backup of `after[robot]` to `new_plane`.

    `crush` is the cost of being crushed. `rounds` is scratch space, one longer than a plane.
    """
    best_move(layout, after, robot, rounds)
    for bull in range(len(new_plane)):
        rounds[bull] = 1.0 + discount * rounds[bull]
    for pen in layout.pens:
        rounds[pen] = 0.0
    rounds[robot] = crush
    mean_reply(layout, robot, rounds, new_plane)


@inlined
def mean_reply(layout: Layout, robot: int, rounds: np.ndarray, means: np.ndarray) -> None:
    """Fill `means` with the mean of `rounds` over the bull's replies, for every bull cell.

    This is the bull's half of a backup. `rounds` has one extra entry, which is set to 0 for the padding to point at.
    The mean is set to 0 for a penned bull, and to infinity for a bull on the robot's cell.
    """
    rules = layout.rules
    wander = layout.wander
    share = layout.share
    n_cells = len(means)
    rounds[n_cells] = 0.0

    # Treat every bull as distant, and then overwrite those near the robot.
    for bull in range(n_cells):
        total = rounds[wander[bull, 0]] + rounds[wander[bull, 1]]
        if wander[bull, 2] < n_cells:  # not in a corridor
            total += rounds[wander[bull, 2]] + rounds[wander[bull, 3]]
        means[bull] = total * share[bull]
    for pair in layout.near[near_pairs(layout, robot)]:
        to = pair.to
        chances = pair.chances
        mean = chances[0] * rounds[to[0]] + chances[1] * rounds[to[1]]
        if chances[2]:  # seldom, for a bull that charges or is in a corridor
            mean += chances[2] * rounds[to[2]] + chances[3] * rounds[to[3]]
            mean += chances[4] * rounds[to[4]]
        means[pair.bull] = mean
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            replies = bull_replies(rules, bull, robot)
            means[bull] = expectation(rules, bull, replies, rounds)

    for pen in layout.pens:
        means[pen] = 0.0
    means[robot] = np.inf


@inlined
def _change(old: float, new: float) -> float:
    """Return how far a backup moved a value, beyond what rounding explains."""
    return abs(new - old) - ROUNDING * old


@inlined
def _largest_change(old: np.ndarray, new: np.ndarray, slack: float) -> float:
    """Return the largest change of a finite value in a plane, or any one change that exceeds `slack`."""
    for bull in range(0, len(old), 8):  # most planes move, and a few values show it
        change = _change(old[bull], new[bull])
        if change > slack:
            return change
    # Floats from zero up sort as their bits do, and an integer maximum vectorises.
    largest_bits = np.int64(0)
    for bull in range(len(old)):
        change = _change(old[bull], new[bull])
        bits = np.float64(change if change > 0.0 else 0.0).view(np.int64)
        largest_bits = max(largest_bits, bits)
    return np.int64(largest_bits).view(np.float64)


@compiled
def improve(
    order: np.ndarray,
    stale: np.ndarray,
    layout: Layout,
    after: np.ndarray,
    residuals: np.ndarray,
    discount: float,
    crush: float,
    slack: float,
) -> int:
    """Back up the stale planes of `order` in place, mark the readers of those that move, and count the backups.

    A plane that would move by at most `slack` is left as it is. So once no plane is stale,
    `residuals` bounds what one full backup would do to the table as it stands.
    """
    rounds = np.empty(len(after) + 1)
    new_plane = np.empty(len(after))
    n_backups = 0
    for robot in order:
        if stale[robot]:
            stale[robot] = False
            n_backups += 1
            backup(layout, after, robot, discount, crush, rounds, new_plane)
            plane = after[robot]
            residuals[robot] = _largest_change(plane, new_plane, slack)
            if residuals[robot] > slack:
                for bull in range(len(plane)):
                    plane[bull] = new_plane[bull]
                residuals[robot] = 0.0
                mark_readers(layout, robot, stale)
    return n_backups


@compiled
def step_back(
    robots: np.ndarray, layout: Layout, after: np.ndarray, earlier: np.ndarray, discount: float, crush: float
) -> None:
    """Take one step of backward induction: fill `earlier` from `after`, the table with one round less to go."""
    rounds = np.empty(len(after) + 1)
    for robot in robots:
        backup(layout, after, robot, discount, crush, rounds, earlier[robot])


@compiled
def last_round(robots: np.ndarray, layout: Layout, after: np.ndarray, crush: float) -> None:
    """Fill `after` with the table for the last round, where only a crush costs anything more."""
    rounds = np.zeros(len(after) + 1)
    for robot in robots:
        rounds[robot] = crush
        mean_reply(layout, robot, rounds, after[robot])
        rounds[robot] = 0.0
