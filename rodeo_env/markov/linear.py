"""Graph searches and checked linear solves on a Markov chain that leaks probability.

A small residual proves nothing where the chain has a loop that it very rarely leaves. So an iterative
answer is accepted only with a bound on its error, and elimination takes over where there is none.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from rodeo_env.markov.elimination import WIDEST_BAND, Elimination, narrow_order
from rodeo_env.utils import PrecisionError
from rodeo_env.utils.jit import compiled

ACCURACY = 1e-11
PLAIN_STEPS, PRECONDITIONED_STEPS = 1500, 500
REFINEMENTS = 12
RARE = 1e-2  # moves with less chance than this are left out of the preconditioner
LONGEST_FOR_VISITS = 1e8  # visits lose a digit for each digit of the chain's lifetime

BOUNDED_EFFORT = 2e9  # a few seconds
FEWEST_READS = 300
READS_PER_STEP, READS_TO_FACTOR = 3, 1000

Approximate = Callable[[np.ndarray], np.ndarray]


class Effort:
    """A budget of work, counted in matrix entries read, so that the same figures are proved on every machine."""

    def __init__(self, entries: float = np.inf) -> None:
        self._left = entries

    @classmethod
    def bounded(cls) -> "Effort":
        return cls(BOUNDED_EFFORT)

    def require(self, entries: int) -> None:
        """Give up at once on a matrix that the budget could only read a few times."""
        if entries * FEWEST_READS > self._left:
            raise _too_slow()

    def spend(self, entries: float) -> None:
        self._left -= entries
        if self._left < 0:
            raise _too_slow()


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
    """A chain restricted to the transient states `keep`. `leaks` holds the probabilities of ending."""

    def __init__(
        self, moves: sparse.csr_array, leaks: np.ndarray, keep: np.ndarray, effort: Effort | None = None
    ) -> None:
        self._keep, self._effort = keep, effort or Effort()
        leaks = (leaks + moves @ (~keep).astype(float))[keep]
        inner = moves if keep.all() else moves[keep][:, keep]
        inner = inner - sparse.diags_array(inner.diagonal())
        # Stays are taken out, and the chance of leaving is summed: 1 minus a stay would cancel to nothing.
        self._leaving = inner.sum(axis=1) + leaks
        self._jumps = (sparse.diags_array(1 / self._leaving) @ inner).tocsr()
        self._leaks = leaks / self._leaving
        self._system = (sparse.eye_array(len(leaks)) - self._jumps).tocsr()

    def total(self, per_visit: np.ndarray) -> np.ndarray:
        """From each state, the expected sum of `per_visit` until the chain leaves."""
        wanted = per_visit[self._keep] / self._leaving
        if not wanted.any():
            return np.zeros(len(self._keep))
        for approximate in self._methods(transposed=False):
            for answer, leftover in _refinements(approximate, self._residual, wanted):
                # Either gives a bound: relative in each state, or absolute through the lifetime.
                if wanted.all():
                    if (leftover <= ACCURACY * wanted).all():
                        return self._spread(answer)
                elif self._lifetime == np.inf:
                    return self._spread(self._elimination.total(wanted))
                elif leftover.max() * self._lifetime <= ACCURACY * answer.max():
                    return self._spread(answer)
        return self._spread(self._elimination.total(wanted))

    def visits(self, start: np.ndarray) -> np.ndarray:
        """The expected visits to each state, from the distribution `start`."""
        wanted = start[self._keep]
        if not wanted.any():
            return np.zeros(len(self._keep))
        for approximate in self._methods(transposed=True) if self._lifetime < LONGEST_FOR_VISITS else ():
            for answer, leftover in _refinements(approximate, lambda goal, at: goal - at @ self._system, wanted):
                if leftover.sum() * self._lifetime <= ACCURACY:
                    return self._spread(answer / self._leaving)
        return self._spread(self._elimination.visits(wanted) / self._leaving)

    @cached_property
    def _lifetime(self) -> float:
        """A proved bound on the expected jumps from any state, and so on how far a residual is magnified."""
        ones = np.ones(len(self._leaks))
        for approximate in self._methods(transposed=False):
            for answer, _ in _refinements(approximate, self._residual, ones):
                if np.abs(self._residual(ones, answer)).max() <= 0.5:
                    return 2 * float(answer.max())
        return np.inf

    def _methods(self, transposed: bool) -> Iterator[Approximate]:
        system = self._system.T.tocsr() if transposed else self._system
        yield lambda wanted: _bicgstab(system, wanted, PLAIN_STEPS, None, self._effort)
        if factors := self._incomplete_factors:
            inverse = linalg.LinearOperator(system.shape, lambda at: factors.solve(at, "T" if transposed else "N"))
            yield lambda wanted: _bicgstab(system, wanted, PRECONDITIONED_STEPS, inverse, self._effort)

    @cached_property
    def _incomplete_factors(self) -> linalg.SuperLU | None:
        """Full LU fills in for minutes on these chains. An incomplete one of the likely moves sees the slow loops."""
        self._effort.spend(READS_TO_FACTOR * self._system.nnz)
        likely = self._system.tocsc()
        likely.data[np.abs(likely.data) < RARE] = 0.0
        likely.eliminate_zeros()
        try:
            return linalg.spilu(likely, RARE, 5, drop_rule="basic", permc_spec="NATURAL", diag_pivot_thresh=0.0)
        except RuntimeError:  # singular, as far as floating point can tell
            return None

    @cached_property
    def _elimination(self) -> Elimination:
        band = narrow_order(self._jumps)[1]
        if band > WIDEST_BAND:
            raise _too_slow()
        self._effort.spend(len(self._leaks) * band**2 / 4)
        return Elimination(self._jumps, self._leaks)

    def _residual(self, wanted: np.ndarray, guess: np.ndarray) -> np.ndarray:
        return _residual(self._jumps.indptr, self._jumps.indices, self._jumps.data, self._leaks, wanted, guess)

    def _spread(self, found: np.ndarray) -> np.ndarray:
        if not np.isfinite(found).all():
            raise _too_slow()
        answer = np.zeros(len(self._keep))
        answer[self._keep] = np.maximum(found, 0.0)
        return answer


def _too_slow() -> PrecisionError:
    return PrecisionError(
        "this policy leaves some loop so rarely that floating point cannot solve for its long-run figures; "
        "the gap and the other figures under a time limit do not need them"
    )


def _bicgstab(
    system: sparse.csr_array, wanted: np.ndarray, steps: int, inverse: linalg.LinearOperator | None, effort: Effort
) -> np.ndarray:
    """An approximate solution, or NaN."""
    size = np.abs(wanted).max()
    if size == 0:
        return wanted
    # A sparse right side breaks BiCGSTAB down, so it starts from noise.
    noise = np.random.default_rng(0).random(len(wanted)) * 1e-3
    work = READS_PER_STEP * (system.nnz + 5 * len(wanted)) * (1 if inverse is None else 4)
    with np.errstate(all="ignore"):
        found, status = linalg.bicgstab(
            system, wanted / size, noise, rtol=1e-8, maxiter=steps, M=inverse, callback=lambda _: effort.spend(work)
        )
        return found * (np.nan if status > 0 else size)


def _refinements(
    approximate: Approximate, residual: Callable[[np.ndarray, np.ndarray], np.ndarray], wanted: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ever better answers, each with the size of its residual before it was rounded to floats."""
    answer = np.zeros(len(wanted))
    for _ in range(REFINEMENTS):
        missing = residual(wanted, answer)
        correction = approximate(missing)
        if not np.isfinite(correction).all():
            return
        answer = answer + correction
        yield answer, np.abs(residual(missing, correction))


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
