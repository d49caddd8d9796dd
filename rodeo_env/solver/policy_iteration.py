"""Policy iteration, which finishes the games that sweeps are slow on. Its cost does not depend on how play mixes.

It is written as Newton's method: a step solves for the greedy policy's Bellman residuals, and adds the result to the
values. So the steps need not be accurate. The proof rests on the last residuals, which are summed from differences of
values. Rounding then acts as a tiny relative change in each probability, and a value of a chain on n states changes
by at most 2n times as much (O'Cinneide, 1993), however many rounds it stands for.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from rodeo_env.core import Game, action_rows
from rodeo_env.rules import CRUSH_COST
from rodeo_env.solver.bellman import ROUNDING
from rodeo_env.utils import InputError, require_memory

BYTES_PER_STATE = 3000  # every action's rows, and the factors of one policy's
MOST_ROUNDS = 1e12  # beyond this, a float cannot tell a best move from one that wastes part of a round
DAMPING = 0.01 / MOST_ROUNDS  # gives a policy that never finishes a huge value, and no singular matrix
MOST_STEPS = 200  # of Newton's method, in one solve
MOST_CORRECTIONS = 5  # further solves, for the error that the first one leaves


def policy_iteration(game: Game, values: np.ndarray, discount: float, crush_ends: bool, slack: float) -> float:
    """Make `values` optimal in place, and return a proved bound on their relative error.

    With `crush_ends` a crush costs its price, and otherwise it is never worth risking. `slack` is the Bellman residual
    that is small enough. Raises `InputError` if a value exceeds `MOST_ROUNDS`.
    """
    require_memory(BYTES_PER_STATE * game.n_states, "Solving this game by policy iteration")
    model = _SparseModel(game, values, discount, crush_ends)
    estimate, _ = model.solve(model.costs, values[model.states], slack)
    if estimate.max() > MOST_ROUNDS:
        raise InputError(
            f"some states take over {MOST_ROUNDS:.0e} rounds, too many for floating point to guarantee any tolerance; "
            "give a discount or a horizon, or a temper that is further from 0 and 1"
        )

    # The digits that a float has no room for are the values of a game whose costs are what is left over.
    # A large correction has too much rounding of its own, so it is added in and a smaller one is found.
    for _ in range(MOST_CORRECTIONS):
        leftover_costs = model.advantages(model.costs, estimate)
        correction, residual = model.solve(leftover_costs, np.zeros(len(estimate)), slack)
        estimate = estimate + correction
        if residual <= 2 * slack:
            break

    values[model.states] = estimate
    rounding = 4 * ROUNDING * (1 + min(len(estimate), estimate.max()))
    return float(residual + rounding)


class _SparseModel:
    """The game as a sparse matrix over the states whose value is finite and above zero. All others count as the end.

    There is a row for each action in each state: first every state's row for action 0, then for action 1, and so on.
    """

    def __init__(self, game: Game, values: np.ndarray, discount: float, crush_ends: bool) -> None:
        is_finite = values < np.inf
        self.states = np.flatnonzero((values > 0) & is_finite)
        rows_by_action = [action_rows(game, self.states, action) for action in range(game.n_actions)]
        rows = sparse.vstack(rows_by_action, "csr")  # a column for each state, and a last one for the crush

        crush_cost = CRUSH_COST if crush_ends else np.inf
        arrival_costs = np.append(np.where(is_finite, 0, np.inf), crush_cost)
        self.costs = 1 + rows @ arrival_costs
        self.moves = discount * rows[:, self.states]

        is_end = np.append(values == 0, True)
        self._leaks = (1 - discount) + discount * (rows @ is_end)
        row_numbers = np.arange(len(self.costs))
        self._row_of_entry = np.repeat(row_numbers, np.diff(self.moves.indptr))
        self._state_of_row = row_numbers % len(self.states)

    def advantages(self, costs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return how much more than its state's value each row would cost."""
        row_values = values[self._state_of_row]
        rises = values[self.moves.indices] - row_values[self._row_of_entry]
        expected_rises = np.bincount(self._row_of_entry, self.moves.data * rises, len(costs))
        return costs - self._leaks * row_values + expected_rises

    def solve(self, costs: np.ndarray, values: np.ndarray, slack: float) -> tuple[np.ndarray, float]:
        """Return the optimal values for these costs, starting from `values`, and the largest residual with rounding.

        After `MOST_STEPS` it returns the values as they stand, and only the residual shows it.
        """
        n_states = len(values)
        policy_rows = None
        for _ in range(MOST_STEPS):
            advantages = self.advantages(costs, values)
            best_actions = advantages.reshape(-1, n_states).argmin(axis=0)
            best_rows = best_actions * n_states + np.arange(n_states)
            residual = np.abs(advantages[best_rows]).max()
            rounding = 4 * ROUNDING * np.abs(values).max()
            small_enough = max(slack, rounding)
            if residual <= small_enough:
                break
            # Keep the policy, and with it the factors, unless some move is really better.
            if policy_rows is None or (advantages[policy_rows] - advantages[best_rows]).max() > small_enough / 2:
                policy_rows = best_rows
                expected_totals = _factorize(self.moves[best_rows])
            values = values + expected_totals(advantages[policy_rows])
        return values, residual + rounding


def _factorize(moves: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """Factor a policy's chain, and return a function from a cost for each visit to the expected total from each state.

    Under one policy most states are in no loop. With each put before those that it leads to, only the loops fill in.
    """
    _, components = connected_components(moves, connection="strong")
    # SciPy numbers a component after all those that it leads to, so the highest goes first.
    order = np.argsort(-components, kind="stable")
    inverse_order = np.argsort(order)
    system = sparse.eye_array(len(order)) * (1 + DAMPING) - moves[order][:, order]
    factors = splu(system.tocsc(), "NATURAL", diag_pivot_thresh=0.0, relax=1, panel_size=1)

    def expected_totals(costs: np.ndarray) -> np.ndarray:
        return factors.solve(costs[order])[inverse_order]

    return expected_totals
