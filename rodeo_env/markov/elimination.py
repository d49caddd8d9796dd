"""Solve a leaking chain by removing its states one by one, as Grassmann, Taksar and Heyman do.

Every sum is of terms of one sign, so the answer is accurate however slow the chain's loops are.
It is the last resort, since it takes seconds on the classic corral and cannot reach much further.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.sparse.csgraph import reverse_cuthill_mckee

from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled

WIDEST_BAND = 4000  # the work grows with its square
SMALLEST_SPLIT = 128


class Elimination:
    """The states are put in an order in which each block of them jumps only to the blocks beside it."""

    def __init__(self, jumps: sparse.csr_array, leaks: np.ndarray) -> None:
        self._order, band = narrow_order(jumps)
        require_memory(8 * band * (len(leaks) + 4 * band), "Solving for a policy with very slow loops")
        self._jumps, leaks = jumps[self._order][:, self._order], leaks[self._order]
        self._blocks = [slice(at, at + band) for at in range(0, len(leaks), band)]
        self._factors: list[np.ndarray] = []
        for at, block in enumerate(self._blocks):
            within = self._jumps[block, block].toarray()
            if at:
                before = self._blocks[at - 1]
                back = self._jumps[block, before]
                within += back @ _solve(self._factors[-1], self._jumps[before, block].toarray())
                leaks[block] += back @ _solve(self._factors[-1], leaks[before])
            factors = -within
            _factor(factors, leaks[block] + self._jumps[block, block.stop :].sum(axis=1))
            self._factors.append(factors)

    def total(self, wanted: np.ndarray) -> np.ndarray:
        return self._sweep(self._jumps, wanted, transposed=False)

    def visits(self, start: np.ndarray) -> np.ndarray:
        return self._sweep(self._jumps.T.tocsr(), start, transposed=True)

    def _sweep(self, jumps: sparse.csr_array, wanted: np.ndarray, transposed: bool) -> np.ndarray:
        wanted, found = wanted[self._order], np.zeros(len(wanted))
        steps = list(zip(self._blocks, self._factors, strict=True))
        for block, factors in steps:
            wanted[block.stop :] += jumps[block.stop :, block] @ _solve(factors, wanted[block], transposed)
        for block, factors in reversed(steps):
            onward = jumps[block, block.stop :] @ found[block.stop :]
            found[block] = _solve(factors, wanted[block] + onward, transposed)
        return found[np.argsort(self._order)]


def narrow_order(jumps: sparse.csr_array) -> tuple[np.ndarray, int]:
    """An order of the states, and the farthest that any jump goes in it."""
    order = reverse_cuthill_mckee(jumps)
    sources, targets = (np.argsort(order)[ends] for ends in jumps.nonzero())
    return order, max(SMALLEST_SPLIT, int(np.abs(sources - targets).max(initial=0)))


def _solve(factors: np.ndarray, wanted: np.ndarray, transposed: bool = False) -> np.ndarray:
    for lower in (not transposed, transposed):
        wanted = _substitute(factors, wanted, lower, transposed)
    return wanted


def _substitute(factors: np.ndarray, wanted: np.ndarray, lower: bool, transposed: bool = False) -> np.ndarray:
    return solve_triangular(factors, wanted, int(transposed), lower, unit_diagonal=lower, check_finite=False)


def _factor(matrix: np.ndarray, leaks: np.ndarray) -> None:
    """Turn minus the jumps into L and U, in place. Halving lets matrix products do most of the work."""
    if len(leaks) <= SMALLEST_SPLIT:
        _factor_small(matrix, leaks.copy())
        return
    first, second = slice(len(leaks) // 2), slice(len(leaks) // 2, None)
    corner = matrix[first, first]
    _factor(corner, leaks[first] - matrix[first, second].sum(axis=1))
    matrix[first, second] = _substitute(corner, matrix[first, second], lower=True)
    matrix[second, first] = _substitute(corner, matrix[second, first].T, lower=False, transposed=True).T
    matrix[second, second] -= matrix[second, first] @ matrix[first, second]
    _factor(matrix[second, second], leaks[second] - matrix[second, first] @ _substitute(corner, leaks[first], True))


@compiled
def _factor_small(matrix: np.ndarray, leaks: np.ndarray) -> None:
    """Pass each jump into a state on to where that state leads."""
    for state in range(len(leaks)):
        # The pivot is the sum of the exit probabilities: 1 minus the chance of returning would lose precision.
        pivot = leaks[state]
        for target in range(state + 1, len(leaks)):
            pivot -= matrix[state, target]
        matrix[state, state] = pivot if pivot > 0 else np.nan
        for source in range(state + 1, len(leaks)):
            share = matrix[source, state] = matrix[source, state] / matrix[state, state]
            leaks[source] -= share * leaks[state]
            for target in range(state + 1, len(leaks)):
                matrix[source, target] -= share * matrix[state, target]
