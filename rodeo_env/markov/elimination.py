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
SMALLEST_SPLIT = 128  # a block with no more states than this is factored one state at a time


class Elimination:
    """A block LU factorization of a leaking chain.

    The states are put in an order in which each block of them jumps only to the blocks beside it.

    Args:
        jumps: The probability of going from each state to each other one.
        leaks: The probability of ending, from each state.
    """

    def __init__(self, jumps: sparse.csr_array, leaks: np.ndarray) -> None:
        n_states = len(leaks)
        self._order, band = narrow_order(jumps)
        require_memory(8 * band * (n_states + 4 * band), "Solving for a policy with very slow loops")
        self._jumps = jumps[self._order][:, self._order]
        leaks = leaks[self._order]
        self._blocks = [slice(start, start + band) for start in range(0, n_states, band)]
        self._factors: list[np.ndarray] = []
        for index, block in enumerate(self._blocks):
            within = self._jumps[block, block].toarray()
            if index > 0:
                # A jump back to the previous block either returns to this one or ends.
                previous = self._blocks[index - 1]
                backward = self._jumps[block, previous]
                forward = self._jumps[previous, block].toarray()
                within += backward @ _solve(self._factors[-1], forward)
                leaks[block] += backward @ _solve(self._factors[-1], leaks[previous])
            exits = leaks[block] + self._jumps[block, block.stop :].sum(axis=1)
            factors = -within  # the system is I − jumps, and `_factor` works out its diagonal from `exits`
            _factor(factors, exits)
            self._factors.append(factors)

    def total(self, per_visit: np.ndarray) -> np.ndarray:
        """Return the expected sum of `per_visit` until the chain ends, from each state."""
        return self._solve_by_blocks(self._jumps, per_visit, transposed=False)

    def visits(self, start: np.ndarray) -> np.ndarray:
        """Return the expected visits to each state, from the distribution `start`."""
        return self._solve_by_blocks(self._jumps.T.tocsr(), start, transposed=True)

    def _solve_by_blocks(self, jumps: sparse.csr_array, right_side: np.ndarray, transposed: bool) -> np.ndarray:
        """Substitute forwards through the blocks, and then backwards."""
        right_side = right_side[self._order]
        factored_blocks = list(zip(self._blocks, self._factors, strict=True))
        for block, factors in factored_blocks:
            right_side[block.stop :] += jumps[block.stop :, block] @ _solve(factors, right_side[block], transposed)

        answer = np.zeros(len(right_side))
        for block, factors in reversed(factored_blocks):
            from_later_blocks = jumps[block, block.stop :] @ answer[block.stop :]
            answer[block] = _solve(factors, right_side[block] + from_later_blocks, transposed)
        return answer[np.argsort(self._order)]  # back in the caller's order


def narrow_order(jumps: sparse.csr_array) -> tuple[np.ndarray, int]:
    """Return an order of the states that keeps the jumps short, and a bandwidth that no jump exceeds in that order."""
    order = reverse_cuthill_mckee(jumps)
    positions = np.argsort(order)  # each state's place in the order
    sources, targets = jumps.nonzero()
    longest_jump = np.abs(positions[sources] - positions[targets]).max(initial=0)
    return order, max(SMALLEST_SPLIT, int(longest_jump))


def _solve(factors: np.ndarray, right_side: np.ndarray, transposed: bool = False) -> np.ndarray:
    """Solve LUx = `right_side`, or its transpose, where `factors` holds both L and U."""
    halfway = _substitute(factors, right_side, lower=not transposed, transposed=transposed)
    return _substitute(factors, halfway, lower=transposed, transposed=transposed)


def _substitute(factors: np.ndarray, right_side: np.ndarray, lower: bool, transposed: bool = False) -> np.ndarray:
    """Solve with one triangle of `factors`: L, whose diagonal is ones, or U."""
    return solve_triangular(factors, right_side, int(transposed), lower, unit_diagonal=lower, check_finite=False)


def _factor(matrix: np.ndarray, leaks: np.ndarray) -> None:
    """Turn minus the jumps into L and U, in place. Halving lets matrix products do most of the work."""
    if len(leaks) <= SMALLEST_SPLIT:
        _factor_small(matrix, leaks.copy())
        return
    middle = len(leaks) // 2
    first = slice(middle)
    second = slice(middle, None)

    corner = matrix[first, first]
    first_exits = leaks[first] - matrix[first, second].sum(axis=1)
    _factor(corner, first_exits)
    matrix[first, second] = _substitute(corner, matrix[first, second], lower=True)
    matrix[second, first] = _substitute(corner, matrix[second, first].T, lower=False, transposed=True).T

    matrix[second, second] -= matrix[second, first] @ matrix[first, second]
    second_exits = leaks[second] - matrix[second, first] @ _substitute(corner, leaks[first], lower=True)
    _factor(matrix[second, second], second_exits)


@compiled
def _factor_small(matrix: np.ndarray, leaks: np.ndarray) -> None:
    """Factor in place, one state at a time, by passing each jump into a state on to where that state leads.

    `matrix` holds minus the jumps, so each subtraction adds. `leaks` is overwritten. A state with no exit gives NaN.
    """
    n_states = len(leaks)
    for state in range(n_states):
        # The pivot is the sum of the exit probabilities: 1 minus the chance of returning would lose precision.
        pivot = leaks[state]
        for target in range(state + 1, n_states):
            pivot -= matrix[state, target]
        matrix[state, state] = pivot if pivot > 0 else np.nan
        for source in range(state + 1, n_states):
            multiplier = matrix[source, state] / matrix[state, state]
            matrix[source, state] = multiplier
            leaks[source] -= multiplier * leaks[state]
            for target in range(state + 1, n_states):
                matrix[source, target] -= multiplier * matrix[state, target]
