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

# What is known of a state: it can reach a pen, nothing yet, or it is hopeless.
# Ordered best first, so the robot's choice is a minimum here too.
REACHES, UNKNOWN, DOOMED = range(3)

# The bull's replies are combined by OR, of these bits.
_SOME_REACH = 1
_SOME_DOOMED = 2


def hopeless_states(game: Game) -> np.ndarray:
    """Return whether each state, by number, has an infinite T*. This is quicker and far smaller than a solve."""
    require_memory(2 * game.n_cells**2, f"Searching {game.n_states:,} states")
    layout = build_layout(game)
    sweeper = Sweeper(game)
    hopeless = np.empty(game.n_states, bool)
    status = find_doomed(game, layout, sweeper)
    sweeper.each_plane(_read_hopeless, layout, status, hopeless)
    return hopeless


def find_doomed(game: Game, layout: Layout, sweeper: Sweeper, crush_ends: bool = False) -> np.ndarray:
    """Return a table that is `DOOMED` where the robot's move risks a hopeless state, and else `REACHES`.

    With `crush_ends`, a crush is as good a way to finish as a pen.
    """
    crush_bits = _SOME_REACH if crush_ends else _SOME_DOOMED
    status = np.full((game.n_cells, game.n_cells), UNKNOWN, np.uint8)
    while True:
        unsettled = np.zeros(game.n_cells, bool)
        sweeper.each_plane(_forget_paths, layout, status)
        sweeper.settle(_propagate, layout, status, unsettled, crush_bits, focus=False)
        sweeper.each_plane(_drop_unknown, status, unsettled)
        if not unsettled.any():
            return status


@compiled
def _forget_paths(robots: np.ndarray, layout: Layout, status: np.ndarray) -> None:
    """Prepare for a new search: only the pens count as `REACHES`, and what is `DOOMED` stays so."""
    for robot in robots:
        plane = status[robot]
        for bull in range(len(plane)):
            plane[bull] = max(plane[bull], np.uint8(UNKNOWN))
        for pen in layout.pens:
            plane[pen] = REACHES
        plane[robot] = DOOMED


@compiled
def _drop_unknown(robots: np.ndarray, status: np.ndarray, unsettled: np.ndarray) -> None:
    """Mark as `DOOMED` each state that the search did not reach, and its plane in `unsettled`."""
    for robot in robots:
        plane = status[robot]
        for bull in range(len(plane)):
            if plane[bull] == UNKNOWN:
                plane[bull] = DOOMED
                unsettled[robot] = True


@inlined
def _combine_replies(layout: Layout, robot: int, bits: np.ndarray, combined: np.ndarray) -> None:
    """Fill `combined` with the OR of `bits` over the bull's replies, for every bull cell."""
    rules = layout.rules
    wander = layout.wander
    bits[len(combined)] = 0
    for bull in range(len(combined)):
        combined[bull] = bits[wander[bull, 0]] | bits[wander[bull, 1]] | bits[wander[bull, 2]] | bits[wander[bull, 3]]
    for pair in layout.near[near_pairs(layout, robot)]:
        to = pair.to
        combined[pair.bull] = bits[to[0]] | bits[to[1]] | bits[to[2]] | bits[to[3]] | bits[to[4]]
    for row in range(*near_rows(layout, robot)):
        for bull in range(*near_bulls(layout, robot, row)):
            moves = possible(bull_replies(rules, bull, robot))
            union = 0
            for nth in range(COUNT[moves]):
                union |= bits[nth_step(rules, bull, moves, nth)]
            combined[bull] = union
    for pen in layout.pens:
        combined[pen] = 0


@compiled
def _propagate(
    order: np.ndarray, stale: np.ndarray, layout: Layout, status: np.ndarray, unsettled: np.ndarray, crush_bits: int
) -> int:
    """Propagate `REACHES` and `DOOMED` through the stale planes of `order`, and return how many there were.

    A plane in which `REACHES` turns to `DOOMED` is marked in `unsettled`, which calls for another search.
    """
    bits = np.empty(len(status) + 1, np.uint8)
    combined = np.empty(len(status), np.uint8)
    n_planes = 0
    for robot in order:
        if not stale[robot]:
            continue
        stale[robot] = False
        n_planes += 1

        best_move(layout, status, robot, bits)
        for bull in range(len(combined)):
            # `DOOMED` and `_SOME_DOOMED` are the same bit.
            bits[bull] = (bits[bull] == REACHES) * _SOME_REACH | (bits[bull] & DOOMED)
        for pen in layout.pens:
            bits[pen] = _SOME_REACH
        bits[robot] = crush_bits
        _combine_replies(layout, robot, bits, combined)

        plane = status[robot]
        changed = False
        retracted = False
        for bull in range(len(plane)):
            old = plane[bull]
            now_reaches = (combined[bull] == _SOME_REACH) & (old == UNKNOWN)
            new = np.uint8(REACHES) if now_reaches else old
            new = np.uint8(DOOMED) if combined[bull] >= _SOME_DOOMED else new
            changed |= new != old
            # Other paths may have relied on this one, so the search must be run again.
            retracted |= (old == REACHES) & (new == DOOMED)
            plane[bull] = new
        unsettled[robot] |= retracted
        if changed:
            mark_readers(layout, robot, stale)
    return n_planes


@compiled
def _read_hopeless(robots: np.ndarray, layout: Layout, status: np.ndarray, hopeless: np.ndarray) -> None:
    """Fill `hopeless`, by state number, with whether even the robot's best move is `DOOMED`."""
    n_cells = len(status)
    best = np.empty(n_cells, np.uint8)
    for robot in robots:
        best_move(layout, status, robot, best)
        for pen in layout.pens:
            best[pen] = REACHES
        for bull in range(n_cells):
            if bull != robot:
                hopeless[state_number(n_cells, bull, robot)] = best[bull] == DOOMED
