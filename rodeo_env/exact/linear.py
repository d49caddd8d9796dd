"""Graph searches and checked linear solves on a Markov chain that leaks probability."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from rodeo_env.compiled import compiled

ACCURACY = 1e-11
KRYLOV_STEPS = 3000
REFINEMENTS = 40
MAX_FACTORED_STATES = 60_000  # LU fills in so badly on these chains that more would take hours


class PrecisionError(ArithmeticError):
    """A figure that floating point cannot pin down."""


def steps_towards(moves: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """For each state, the next one on a shortest path to `targets`; negative where there is no path.

    A target's own entry is the number of states.
    """
    count = len(targets)
    back = sparse.vstack([moves.T.tocsr(), sparse.csr_array(targets[None, :].astype(float))], format="csr")
    back.resize((count + 1, count + 1))
    return csgraph.breadth_first_order(back, count)[1][:count]


def can_reach(moves: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    return steps_towards(moves, targets) >= 0


class LeakyChain:
    """The states of a chain in `keep`, from each of which it is sure to leave them in the end."""

    def __init__(self, moves: sparse.csr_array, leaks: np.ndarray, keep: np.ndarray) -> None:
        self._keep = keep
        self._leaks = (leaks + moves @ (~keep).astype(float))[keep]
        inner = moves if keep.all() else moves[keep][:, keep]
        self._moves = (inner - sparse.diags_array(inner.diagonal())).tocsr()
        # The diagonal is summed from what leaves a state: 1 minus what stays would cancel to nothing.
        self._leaving = self._moves.sum(axis=1) + self._leaks
        self._system = (sparse.diags_array(self._leaving) - self._moves).tocsr()

    def total(self, per_visit: np.ndarray) -> np.ndarray:
        """From each state, the expected sum of `per_visit` until the chain leaves."""
        wanted = per_visit[self._keep]
        rows = self._moves.indptr, self._moves.indices, self._moves.data
        return self._solve(self._system, lambda guess: _residual(*rows, self._leaks, wanted, guess))

    def visits(self, start: np.ndarray) -> np.ndarray:
        """The expected visits to each state, from the distribution `start`."""
        wanted, system = start[self._keep], self._system.T.tocsr()
        return self._solve(system, lambda guess: wanted - system @ guess)

    def _solve(self, system: sparse.csr_array, residual: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        answer = np.zeros(len(self._keep))
        if system.shape[0]:
            found = _refine(self._krylov(system), residual, system.shape[0])
            if found is None and system.shape[0] <= MAX_FACTORED_STATES:
                found = _refine(_factored(system), residual, system.shape[0])
            if found is None:
                raise PrecisionError(
                    "this policy leaves some loop so rarely that floating point cannot solve for its "
                    "long-run figures; `capped_score` still gives those under a time limit"
                )
            answer[self._keep] = np.maximum(found, 0.0)
        return answer

    def _krylov(self, system: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray | None]:
        scaled = (sparse.diags_array(1 / self._leaving) @ system).tocsr()

        def approximate(wanted: np.ndarray) -> np.ndarray | None:
            wanted = wanted / self._leaving
            size = np.abs(wanted).max()
            wanted = wanted / size
            # A sparse right side breaks BiCGSTAB down, so it starts from noise.
            noise = np.random.default_rng(0).random(len(wanted)) * 1e-3
            with np.errstate(all="ignore"):
                found = linalg.bicgstab(scaled, wanted, noise, rtol=1e-7, maxiter=KRYLOV_STEPS)[0]
                miss = np.linalg.norm(scaled @ found - wanted)
            return found * size if miss <= 1e-4 * np.linalg.norm(wanted) else None

        return approximate


def _factored(system: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray | None]:
    try:
        return linalg.splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve
    except RuntimeError:  # singular, as far as floating point can tell
        return lambda wanted: None


def _refine(
    approximate: Callable[[np.ndarray], np.ndarray | None],
    residual: Callable[[np.ndarray], np.ndarray],
    size: int,
) -> np.ndarray | None:
    """Solve for the residual and correct, until a correction is negligible. None if that never comes."""
    answer = np.zeros(size)
    for _ in range(REFINEMENTS):
        missing = residual(answer)
        if not missing.any():
            return answer
        correction = approximate(missing)
        if correction is None or not np.isfinite(correction).all():
            return None
        answer = answer + correction
        # Small entries are held to their own size, down to a millionth of the largest.
        if (np.abs(correction) <= ACCURACY * np.maximum(np.abs(answer), 1e-6 * np.abs(answer).max())).all():
            return answer
    return None


@compiled
def _residual(
    starts: np.ndarray,
    columns: np.ndarray,
    chances: np.ndarray,
    leaks: np.ndarray,
    wanted: np.ndarray,
    guess: np.ndarray,
) -> np.ndarray:
    """Summed as differences, which stay exact where a slow loop's values are huge and nearly equal."""
    missing = wanted - leaks * guess
    for row in range(len(guess)):
        for at in range(starts[row], starts[row + 1]):
            missing[row] += chances[at] * (guess[columns[at]] - guess[row])
    return missing
