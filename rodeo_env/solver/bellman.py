"""The Bellman backup, one plane at a time.

    T(bull, robot)     = 1 + discount × the least after[robot′, bull] over the robot's moves
    after[robot, bull] = the mean of T(bull′, robot) over the bull's replies

Only `after` is stored.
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
    fresh: np.ndarray,
) -> None:
    """Write the backup of `after[robot]` to `fresh`. `rounds` is scratch space, one longer than a plane."""
    best_move(layout, after, robot, rounds)
    for bull in range(len(fresh)):
        rounds[bull] = 1.0 + discount * rounds[bull]
    for pen in layout.pens:
        rounds[pen] = 0.0
    rounds[robot] = crush
    mean_reply(layout, robot, rounds, fresh)


@inlined
def mean_reply(layout: Layout, robot: int, rounds: np.ndarray, fresh: np.ndarray) -> None:
    """The bull's half: the mean of `rounds` over its replies, for every bull cell."""
    rules, wander, share = layout.rules, layout.wander, layout.share
    rounds[len(fresh)] = 0.0
    for bull in range(len(fresh)):
        total = rounds[wander[bull, 0]] + rounds[wander[bull, 1]]
        if wander[bull, 2] < len(fresh):  # not in a corridor
            total += rounds[wander[bull, 2]] + rounds[wander[bull, 3]]
        fresh[bull] = total * share[bull]
    for pair in layout.near[near_pairs(layout, robot)]:
        to, p = pair.to, pair.chances
        mean = p[0] * rounds[to[0]] + p[1] * rounds[to[1]]
        if p[2]:  # seldom, for a bull that charges or is in a corridor
            mean = (mean + (p[2] * rounds[to[2]] + p[3] * rounds[to[3]])) + p[4] * rounds[to[4]]
        fresh[pair.bull] = mean
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            fresh[bull] = expectation(rules, bull, bull_replies(rules, bull, robot), rounds)
    for pen in layout.pens:
        fresh[pen] = 0.0
    fresh[robot] = np.inf


@inlined
def _change(old: float, fresh: float) -> float:
    """How far a backup moved a value, beyond what rounding explains."""
    return abs(fresh - old) - ROUNDING * old


@inlined
def _largest_change(old: np.ndarray, fresh: np.ndarray, slack: float) -> float:
    """The largest change of a finite value. Above `slack`, it may be too low."""
    for bull in range(0, len(old), 8):  # most planes move, and a few values show it
        change = _change(old[bull], fresh[bull])
        if change > slack:
            return change
    # Floats from zero up sort as their bits do, and an integer maximum vectorises.
    largest = np.int64(0)
    for bull in range(len(old)):
        change = _change(old[bull], fresh[bull])
        largest = max(largest, np.float64(change if change > 0.0 else 0.0).view(np.int64))
    return np.int64(largest).view(np.float64)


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
    """Back up the stale planes of `order` in place, and return how many there were.

    A plane that would move by at most `slack` is left as it is. So once no plane is stale,
    `residuals` bounds what one full backup would do to the table as it stands.
    """
    rounds, fresh = np.empty(len(after) + 1), np.empty(len(after))
    done = 0
    for robot in order:
        if stale[robot]:
            stale[robot] = False
            done += 1
            backup(layout, after, robot, discount, crush, rounds, fresh)
            plane = after[robot]
            residuals[robot] = _largest_change(plane, fresh, slack)
            if residuals[robot] > slack:
                for bull in range(len(plane)):
                    plane[bull] = fresh[bull]
                residuals[robot] = 0.0
                mark_readers(layout, robot, stale)
    return done


@compiled
def step_back(
    robots: np.ndarray, layout: Layout, after: np.ndarray, earlier: np.ndarray, discount: float, crush: float
) -> None:
    """Backward induction: fill `earlier` from `after`, the table with one round less to go."""
    rounds = np.empty(len(after) + 1)
    for robot in robots:
        backup(layout, after, robot, discount, crush, rounds, earlier[robot])


@compiled
def last_round(robots: np.ndarray, layout: Layout, after: np.ndarray, crush: float) -> None:
    """The table with no round to come, where only a crush costs anything."""
    rounds = np.zeros(len(after) + 1)
    for robot in robots:
        rounds[robot] = crush
        mean_reply(layout, robot, rounds, after[robot])
        rounds[robot] = 0.0
