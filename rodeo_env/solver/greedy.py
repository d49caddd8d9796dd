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
    """Of the best moves that are not blocked, with ties judged within `tolerance`, take the lowest."""
    rules, n_cells = layout.rules, len(after)
    best, choice = np.empty((BLOCK, n_cells)), np.empty((BLOCK, n_cells), np.int64)
    enough = np.empty(n_cells)
    for first in range(0, len(robots), BLOCK):
        block = robots[first : first + BLOCK]
        for at, robot in enumerate(block):
            least, chosen = best[at], choice[at]
            best_move(layout, after, robot, least)
            for bull in range(n_cells):
                enough[bull] = least[bull] + min(tolerance * (1.0 + least[bull]), WIDEST_TIE)
                chosen[bull] = 0
            moves = rules.cells[robot].robot_open
            for nth in range(COUNT[moves] - 1, -1, -1):
                plane, action = after[nth_step(rules, robot, moves, nth)], NTH[moves, nth]
                for bull in range(n_cells):
                    chosen[bull] = action if plane[bull] <= enough[bull] else chosen[bull]
            for nth in range(COUNT[moves]):
                # Where every move is as bad, the one onto the bull ties with them.
                bull = nth_step(rules, robot, moves, nth)
                if chosen[bull] == NTH[moves, nth]:
                    others = robot_moves(rules, bull, robot)
                    chosen[bull] = NTH[others, 0] if others else 0
        for bull in range(n_cells):
            penned = outcome(rules, bull, -1) == PENNED
            for at, robot in enumerate(block):
                if bull != robot:
                    state = state_number(n_cells, bull, robot)
                    values[state] = 0.0 if penned else 1.0 + discount * best[at, bull]
                    policy[state] = choice[at, bull]
