"""Solve a small leaking chain by removing its states one by one, as Grassmann, Taksar and Heyman do.

Nothing is ever subtracted, so the answer is accurate however slow the chain's loops are.
"""

import numpy as np
from scipy.linalg import solve_triangular

from rodeo_env.compiled import compiled

MAX_STATES = 3000  # the work grows with the cube


class Elimination:
    def __init__(self, jumps: np.ndarray, leaks: np.ndarray) -> None:
        pivots = _eliminate(jumps, leaks.copy())
        self._factors = -jumps  # L below the diagonal, and U on and above it
        np.fill_diagonal(self._factors, np.where(pivots > 0, pivots, np.nan))

    def total(self, wanted: np.ndarray) -> np.ndarray:
        return self._solve(self._solve(wanted, lower=True), lower=False)

    def visits(self, start: np.ndarray) -> np.ndarray:
        return self._solve(self._solve(start, lower=False, trans="T"), lower=True, trans="T")

    def _solve(self, wanted: np.ndarray, lower: bool, trans: str = "N") -> np.ndarray:
        return solve_triangular(self._factors, wanted, trans, lower, unit_diagonal=lower, check_finite=False)


@compiled
def _eliminate(jumps: np.ndarray, leaks: np.ndarray) -> np.ndarray:
    """Pass each jump into a state on to where that state leads. Returns each one's chance of moving on."""
    pivots = np.empty(len(leaks))
    for state in range(len(leaks)):
        onward = jumps[state, state + 1 :]
        pivots[state] = onward.sum() + leaks[state]
        for source in range(state + 1, len(leaks)):
            if jumps[source, state] > 0:
                share = jumps[source, state] = jumps[source, state] / pivots[state]
                leaks[source] += share * leaks[state]
                row = jumps[source, state + 1 :]
                for at in range(len(row)):
                    row[at] += share * onward[at]
    return pivots
