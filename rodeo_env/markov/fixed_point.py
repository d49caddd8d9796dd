"""The fixed point of a linear map that shrinks distances, given only as a function."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import linalg

KRYLOV_STEPS, PLAIN_SWEEPS = 60, 40


def fixed_point(
    sweep: Callable[[np.ndarray, float], None], error: Callable[[np.ndarray], float], size: int
) -> np.ndarray:
    """The x that `sweep(x, 1)` leaves as it is. `sweep(x, share)` does x ← Gx + share × c, in place.

    `error` is a proved bound on an answer's error, as a multiple of what is allowed. BiCGSTAB does most of the work.
    It may stall or break down, so plain sweeps, which always converge, take over for as long as it gains nothing.
    """

    def swept(x: np.ndarray, share: float) -> np.ndarray:
        sweep(result := x.copy(), share)
        return result

    system, answer = linalg.LinearOperator((size, size), lambda x: x - swept(x, 0.0), dtype=float), np.zeros(size)
    sweeps = PLAIN_SWEEPS
    while (before := error(answer)) > 1:
        missing = swept(answer, 1.0) - answer
        scale = np.abs(missing).max() or 1.0
        with np.errstate(all="ignore"):
            step = linalg.bicgstab(system, missing / scale, rtol=max(0.1 / before, 1e-8), maxiter=KRYLOV_STEPS)[0]
            trial = swept(answer + scale * step, 1.0)
        if error(trial) < before / 2:
            answer = trial
            continue
        for _ in range(sweeps):
            sweep(answer, 1.0)
        sweeps *= 2
    return answer
