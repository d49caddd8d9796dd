"""Find the hopeless states by graph search: those from which no policy is sure to pen the bull.

Keep the states that can reach a pen by moves whose every outcome is still kept, drop the others,
and repeat until nothing is dropped. The tables are laid out as `planes` describes.
"""

import numpy as np

from rodeo_env.core import Game
from rodeo_env.rules import COUNT, bull_replies, nth_step, possible, state_number
from rodeo_env.solver.planes import Layout, best_move, build_layout, mark_readers, near_bulls, near_pairs, near_rows
from rodeo_env.solver.sweeps import Sweeper
from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled, inlined

# Ordered best first, so the robot's choice is a minimum here too.
REACHES, UNKNOWN, DOOMED = range(3)


def hopeless_states(game: Game) -> np.ndarray:
    """Whether each state, by number, has an infinite T*. Quicker and far smaller than a solve."""
    require_memory(2 * game.n_cells**2, f"Searching {game.n_states:,} states")
    layout, sweeper = build_layout(game), Sweeper(game)
    hopeless = np.empty(game.n_states, bool)
    sweeper.each_plane(_by_state_number, layout, find_doomed(game, layout, sweeper), hopeless)
    return hopeless


def find_doomed(game: Game, layout: Layout, sweeper: Sweeper, crush_ends: bool = False) -> np.ndarray:
    """A table that is `DOOMED` where the robot's move risks a hopeless state, and else `REACHES`.

    With `crush_ends`, a crush is as good a way to finish as a pen.
    """
    crush = _SOME_REACH if crush_ends else _SOME_DOOMED
    status = np.full((game.n_cells, game.n_cells), UNKNOWN, np.uint8)
    while True:
        unsettled = np.zeros(game.n_cells, bool)
        sweeper.each_plane(_forget_paths, layout, status)
        sweeper.settle(_spread, layout, status, unsettled, crush, focus=False)
        sweeper.each_plane(_drop_unknown, status, unsettled)
        if not unsettled.any():
            return status


@compiled
def _forget_paths(robots: np.ndarray, layout: Layout, status: np.ndarray) -> None:
    for robot in robots:
        plane = status[robot]
        for bull in range(len(plane)):
            plane[bull] = max(plane[bull], np.uint8(UNKNOWN))
        for pen in layout.pens:
            plane[pen] = REACHES
        plane[robot] = DOOMED


@compiled
def _drop_unknown(robots: np.ndarray, status: np.ndarray, unsettled: np.ndarray) -> None:
    for robot in robots:
        plane = status[robot]
        for bull in range(len(plane)):
            if plane[bull] == UNKNOWN:
                plane[bull] = DOOMED
                unsettled[robot] = True


# The bull's replies are combined by OR, of these bits.
_SOME_REACH, _SOME_DOOMED = 1, 2


@inlined
def _any_reply(layout: Layout, robot: int, bits: np.ndarray, found: np.ndarray) -> None:
    rules, wander = layout.rules, layout.wander
    bits[len(found)] = 0
    for bull in range(len(found)):
        a, b, c, d = wander[bull, 0], wander[bull, 1], wander[bull, 2], wander[bull, 3]
        found[bull] = bits[a] | bits[b] | bits[c] | bits[d]
    for pair in layout.near[near_pairs(layout, robot)]:
        to = pair.to
        found[pair.bull] = bits[to[0]] | bits[to[1]] | bits[to[2]] | bits[to[3]] | bits[to[4]]
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            moves = possible(bull_replies(rules, bull, robot))
            union = 0
            for nth in range(COUNT[moves]):
                union |= bits[nth_step(rules, bull, moves, nth)]
            found[bull] = union
    for pen in layout.pens:
        found[pen] = 0


@compiled
def _spread(
    order: np.ndarray, stale: np.ndarray, layout: Layout, status: np.ndarray, unsettled: np.ndarray, crush: int
) -> int:
    """Propagate `REACHES` and `DOOMED` in one sweep."""
    bits, found = np.empty(len(status) + 1, np.uint8), np.empty(len(status), np.uint8)
    done = 0
    for robot in order:
        if not stale[robot]:
            continue
        stale[robot] = False
        done += 1
        best_move(layout, status, robot, bits)
        for bull in range(len(found)):
            bits[bull] = (bits[bull] == REACHES) * _SOME_REACH | (bits[bull] & DOOMED)
        for pen in layout.pens:
            bits[pen] = _SOME_REACH
        bits[robot] = crush
        _any_reply(layout, robot, bits, found)

        plane = status[robot]
        changed = retracted = False
        for bull in range(len(plane)):
            old = plane[bull]
            new = np.uint8(REACHES) if (found[bull] == _SOME_REACH) & (old == UNKNOWN) else old
            new = np.uint8(DOOMED) if found[bull] >= _SOME_DOOMED else new
            changed |= new != old
            # Other paths may have relied on this one, so the search must be run again.
            retracted |= (old == REACHES) & (new == DOOMED)
            plane[bull] = new
        unsettled[robot] |= retracted
        if changed:
            mark_readers(layout, robot, stale)
    return done


@compiled
def _by_state_number(robots: np.ndarray, layout: Layout, status: np.ndarray, hopeless: np.ndarray) -> None:
    best = np.empty(len(status), np.uint8)
    for robot in robots:
        best_move(layout, status, robot, best)
        for pen in layout.pens:
            best[pen] = REACHES
        for bull in range(len(status)):
            if bull != robot:
                hopeless[state_number(len(status), bull, robot)] = best[bull] == DOOMED
