"""The fixed point of a linear map that shrinks distances, given only as a function."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import linalg

KRYLOV_STEPS = 60  # in one attempt of BiCGSTAB
PLAIN_SWEEPS = 40  # after the first attempt that fails; each later failure doubles them


def fixed_point(
    sweep: Callable[[np.ndarray, float], None], error: Callable[[np.ndarray], float], size: int
) -> np.ndarray:
    """Solve x = Gx + c for x.

    BiCGSTAB does most of the work. It may stall or break down, so plain sweeps, which always converge, take over for
    as long as it gains nothing.

    Args:
        sweep: `sweep(x, weight)` does x ← Gx + weight × c, in place.
        error: `error(x)` is a proved bound on the error of x, as a multiple of what is allowed.
        size: The length of x.

    Returns:
        An x whose `error` is at most 1.
    """

    def swept(x: np.ndarray, weight: float) -> np.ndarray:
        result = x.copy()
        sweep(result, weight)
        return result

    system = linalg.LinearOperator((size, size), lambda x: x - swept(x, 0.0), dtype=float)
    answer = np.zeros(size)
    answer_error = error(answer)
    n_sweeps = PLAIN_SWEEPS
    while answer_error > 1:
        residual = swept(answer, 1.0) - answer
        scale = np.abs(residual).max() or 1.0
        with np.errstate(all="ignore"):
            tolerance = max(0.1 / answer_error, 1e-8)
            step, _ = linalg.bicgstab(system, residual / scale, rtol=tolerance, maxiter=KRYLOV_STEPS)
            trial = swept(answer + scale * step, 1.0)
        if error(trial) < answer_error / 2:
            answer = trial
        else:
            for _ in range(n_sweeps):
                sweep(answer, 1.0)
            n_sweeps *= 2
        answer_error = error(answer)
    return answer
