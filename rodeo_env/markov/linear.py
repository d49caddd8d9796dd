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

ACCURACY = 1e-11  # the proved error at which an iterative answer is accepted
PLAIN_STEPS = 1500  # of BiCGSTAB, in one solve
PRECONDITIONED_STEPS = 500
REFINEMENTS = 12  # solves for the residual that the last one left
RARE = 1e-2  # moves with less chance than this are left out of the preconditioner
LONGEST_FOR_VISITS = 1e8  # visits lose a digit for each digit of the chain's lifetime

BOUNDED_EFFORT = 2e9  # a few seconds
# These count reads of the whole matrix: the fewest worth starting with, and what each kind of work is charged.
FEWEST_READS = 300
READS_PER_STEP = 3
READS_TO_FACTOR = 1000

Approximate = Callable[[np.ndarray], np.ndarray]  # from a right side to an approximate solution
Residual = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a right side and a guess to what the guess misses


class Effort:
    """A budget of work, counted in matrix entries read, so that the same results are proved on every machine."""

    def __init__(self, entries: float = np.inf) -> None:
        self._left = entries

    @classmethod
    def bounded(cls) -> "Effort":
        """Return a budget of a few seconds."""
        return cls(BOUNDED_EFFORT)

    def require(self, entries: int) -> None:
        """Raise `PrecisionError` at once if the budget could read a matrix of this size only a few times."""
        if entries * FEWEST_READS > self._left:
            raise _slow_loop_error()

    def spend(self, entries: float) -> None:
        """Take some work off the budget, and raise `PrecisionError` if that overdraws it."""
        self._left -= entries
        if self._left < 0:
            raise _slow_loop_error()


def steps_towards(moves: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Return each state's next state on a shortest path to the mask `targets`; negative where there is no path.

    A target's own entry is the number of states.
    """
    n_states = len(targets)
    # Search backwards, from an extra state that leads to every target.
    extra_row = sparse.csr_array(targets[None, :].astype(float))
    backward = sparse.vstack([moves.T.tocsr(), extra_row], format="csr")
    backward.resize((n_states + 1, n_states + 1))
    _, predecessors = csgraph.breadth_first_order(backward, n_states)
    return predecessors[:n_states]


def can_reach(moves: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Return whether each state has a path to a state in the mask `targets`."""
    return steps_towards(moves, targets) >= 0


class LeakyChain:
    """A Markov chain restricted to some transient states, which ends when it leaves them.

    A solve spends `effort`, and raises `PrecisionError` if that runs out or no answer can be proved.

    Args:
        moves: The probability of going from each state to each state.
        leaks: The probability of ending, from each state.
        keep: A mask of the transient states. Results are 0 for the others.
        effort: The budget for all solves, by default unlimited.
    """

    def __init__(
        self, moves: sparse.csr_array, leaks: np.ndarray, keep: np.ndarray, effort: Effort | None = None
    ) -> None:
        self._keep = keep
        self._effort = effort or Effort()
        to_dropped_states = moves @ (~keep).astype(float)
        leaks = (leaks + to_dropped_states)[keep]
        inner = moves if keep.all() else moves[keep][:, keep]
        # Stays are taken out, and the chance of leaving is summed: 1 minus a stay would cancel to nothing.
        inner = inner - sparse.diags_array(inner.diagonal())
        self._leaving = inner.sum(axis=1) + leaks
        self._jumps = (sparse.diags_array(1 / self._leaving) @ inner).tocsr()
        self._leaks = leaks / self._leaving
        self._system = (sparse.eye_array(len(leaks)) - self._jumps).tocsr()

    def total(self, per_visit: np.ndarray) -> np.ndarray:
        """Return the expected sum of `per_visit` until the chain ends, from each state."""
        right_side = per_visit[self._keep] / self._leaving
        if not right_side.any():
            return np.zeros(len(self._keep))
        for approximate in self._methods(transposed=False):
            for answer, residuals in _refinements(approximate, self._residual, right_side):
                # Either gives a bound: relative in each state, or absolute through the lifetime.
                if right_side.all():
                    if (residuals <= ACCURACY * right_side).all():
                        return self._over_all_states(answer)
                elif self._lifetime == np.inf:
                    return self._over_all_states(self._elimination.total(right_side))
                elif residuals.max() * self._lifetime <= ACCURACY * answer.max():
                    return self._over_all_states(answer)
        return self._over_all_states(self._elimination.total(right_side))

    def visits(self, start: np.ndarray) -> np.ndarray:
        """Return the expected visits to each state, from the distribution `start`."""
        right_side = start[self._keep]
        if not right_side.any():
            return np.zeros(len(self._keep))
        if self._lifetime < LONGEST_FOR_VISITS:
            for approximate in self._methods(transposed=True):
                for arrivals, residuals in _refinements(approximate, self._transposed_residual, right_side):
                    if residuals.sum() * self._lifetime <= ACCURACY:
                        return self._over_all_states(arrivals / self._leaving)
        arrivals = self._elimination.visits(right_side)
        return self._over_all_states(arrivals / self._leaving)

    @cached_property
    def _lifetime(self) -> float:
        """A proved bound on the expected jumps from any state, and so on how far a residual is magnified.

        It is infinite if no bound can be proved. Finding it spends effort.
        """
        ones = np.ones(len(self._leaks))
        for approximate in self._methods(transposed=False):
            for answer, _ in _refinements(approximate, self._residual, ones):
                if np.abs(self._residual(ones, answer)).max() <= 0.5:
                    return 2 * float(answer.max())
        return np.inf

    def _methods(self, transposed: bool) -> Iterator[Approximate]:
        """Yield the iterative solvers to try, cheapest first: BiCGSTAB alone, and then with a preconditioner."""
        system = self._system.T.tocsr() if transposed else self._system
        yield lambda right_side: _bicgstab(system, right_side, PLAIN_STEPS, None, self._effort)

        factors = self._incomplete_factors
        if factors is not None:
            mode = "T" if transposed else "N"
            preconditioner = linalg.LinearOperator(system.shape, lambda vector: factors.solve(vector, mode))
            yield lambda right_side: _bicgstab(system, right_side, PRECONDITIONED_STEPS, preconditioner, self._effort)

    @cached_property
    def _incomplete_factors(self) -> linalg.SuperLU | None:
        """An incomplete LU factorization of the likely moves, or None if they are singular.

        Full LU fills in for minutes on these chains, and this is enough to see the slow loops.
        """
        self._effort.spend(READS_TO_FACTOR * self._system.nnz)
        likely = self._system.tocsc()
        likely.data[np.abs(likely.data) < RARE] = 0.0
        likely.eliminate_zeros()
        try:
            return linalg.spilu(
                likely, drop_tol=RARE, fill_factor=5, drop_rule="basic", permc_spec="NATURAL", diag_pivot_thresh=0.0
            )
        except RuntimeError:  # singular, as far as floating point can tell
            return None

    @cached_property
    def _elimination(self) -> Elimination:
        """The direct solver, for when no iterative answer can be proved. Raises `PrecisionError` if too costly."""
        _, band = narrow_order(self._jumps)
        if band > WIDEST_BAND:
            raise _slow_loop_error()
        self._effort.spend(len(self._leaks) * band**2 / 4)
        return Elimination(self._jumps, self._leaks)

    def _residual(self, right_side: np.ndarray, guess: np.ndarray) -> np.ndarray:
        return _residual(self._jumps.indptr, self._jumps.indices, self._jumps.data, self._leaks, right_side, guess)

    def _transposed_residual(self, right_side: np.ndarray, guess: np.ndarray) -> np.ndarray:
        return right_side - guess @ self._system

    def _over_all_states(self, answer: np.ndarray) -> np.ndarray:
        """Clip the kept states' answer at 0, and pad it with zeros. Raise `PrecisionError` unless it is finite."""
        if not np.isfinite(answer).all():
            raise _slow_loop_error()
        padded = np.zeros(len(self._keep))
        padded[self._keep] = np.maximum(answer, 0.0)
        return padded


def _slow_loop_error() -> PrecisionError:
    return PrecisionError(
        "this policy leaves some loop so rarely that floating point cannot compute its long-run metrics; "
        "use the gap and the other metrics under a time limit, which do not need them"
    )


def _bicgstab(
    system: sparse.csr_array,
    right_side: np.ndarray,
    max_steps: int,
    preconditioner: linalg.LinearOperator | None,
    effort: Effort,
) -> np.ndarray:
    """Return an approximate solution, or NaNs if `max_steps` were not enough."""
    scale = np.abs(right_side).max()
    if scale == 0:
        return right_side
    # A sparse right side breaks BiCGSTAB down, so it starts from noise.
    noise = np.random.default_rng(0).random(len(right_side)) * 1e-3
    work_per_step = READS_PER_STEP * (system.nnz + 5 * len(right_side))
    if preconditioner is not None:
        work_per_step *= 4
    with np.errstate(all="ignore"):
        answer, status = linalg.bicgstab(
            system,
            right_side / scale,
            noise,
            rtol=1e-8,
            maxiter=max_steps,
            M=preconditioner,
            callback=lambda _: effort.spend(work_per_step),
        )
        if status > 0:
            return np.full_like(answer, np.nan)
        return answer * scale


def _refinements(
    approximate: Approximate, residual: Residual, right_side: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield ever better answers, each with the sizes of its residuals before it was rounded to floats."""
    answer = np.zeros(len(right_side))
    for _ in range(REFINEMENTS):
        missing = residual(right_side, answer)
        correction = approximate(missing)
        if not np.isfinite(correction).all():
            return
        answer = answer + correction
        yield answer, np.abs(residual(missing, correction))


@compiled
def _residual(
    row_starts: np.ndarray,
    columns: np.ndarray,
    chances: np.ndarray,
    leaks: np.ndarray,
    right_side: np.ndarray,
    guess: np.ndarray,
) -> np.ndarray:
    """Return `right_side - (I - jumps) @ guess`, where the first three arguments are the jumps as compressed rows.

    It is summed as differences, which stay exact where a slow loop's values are huge and nearly equal.
    """
    residual = right_side - leaks * guess
    for row in range(len(guess)):
        for entry in range(row_starts[row], row_starts[row + 1]):
            residual[row] += chances[entry] * (guess[columns[entry]] - guess[row])
    return residual
