"""Read the values and the best actions, by state number, off the solver's table."""

import numpy as np

from rodeo_env.rules import COUNT, NTH, PENNED, nth_step, outcome, robot_moves, state_number
from rodeo_env.solver.planes import Layout, best_move
from rodeo_env.utils.jit import compiled

# However coarse the tolerance, a tied move must cost well under a round, or the policy might circle.
WIDEST_TIE = 1e-3
# The table is ordered by robot and the results by bull, so several robots are read at once to fill cache lines.
BLOCK = 16


@compiled
def read_greedy(
    robots: np.ndarray,
    layout: Layout,
    after: np.ndarray,
    discount: float,
    tolerance: float,
    values: np.ndarray,
    policy: np.ndarray,
) -> None:
    """Fill `values` and `policy`, by state number, with the value and the greedy action for these robot cells.

    The action is the lowest-numbered best move that is not blocked, with ties judged within `tolerance` but never
    wider than `WIDEST_TIE`. It is 0 where every move is blocked.
    """
    rules = layout.rules
    n_cells = len(after)
    block_values = np.empty((BLOCK, n_cells))
    block_actions = np.empty((BLOCK, n_cells), np.int64)
    tie_limits = np.empty(n_cells)
    for first in range(0, len(robots), BLOCK):
        block = robots[first : first + BLOCK]
        for index, robot in enumerate(block):
            least = block_values[index]
            chosen = block_actions[index]
            best_move(layout, after, robot, least)
            for bull in range(n_cells):
                tie_width = min(tolerance * (1.0 + least[bull]), WIDEST_TIE)
                tie_limits[bull] = least[bull] + tie_width
                chosen[bull] = 0

            # Go from the highest action down, so that the lowest of the tied ones is written last.
            moves = rules.cells[robot].robot_open
            for nth in range(COUNT[moves] - 1, -1, -1):
                plane = after[nth_step(rules, robot, moves, nth)]
                action = NTH[moves, nth]
                for bull in range(n_cells):
                    chosen[bull] = action if plane[bull] <= tie_limits[bull] else chosen[bull]

            # Where every move is as bad, the one onto the bull ties with them, so it is replaced by an open one.
            for nth in range(COUNT[moves]):
                bull = nth_step(rules, robot, moves, nth)
                if chosen[bull] == NTH[moves, nth]:
                    open_moves = robot_moves(rules, bull, robot)
                    chosen[bull] = NTH[open_moves, 0] if open_moves else 0

        for bull in range(n_cells):
            is_penned = outcome(rules, bull, -1) == PENNED  # -1 is no cell, so there is no crush
            for index, robot in enumerate(block):
                if bull != robot:
                    state = state_number(n_cells, bull, robot)
                    values[state] = 0.0 if is_penned else 1.0 + discount * block_values[index, bull]
                    policy[state] = block_actions[index, bull]
