"""Anderson acceleration, for games in which play mixes so slowly that a sweep removes little of the error.

The table jumps to the mixture of its latest few forms whose changes cancel best. A jump can only save or cost time,
since the proof rests on the sweeps that follow the last one.
"""

from functools import partial

import numpy as np

from rodeo_env.solver.planes import Layout, mark_readers
from rodeo_env.solver.sweeps import Sweeper
from rodeo_env.utils import available_memory
from rodeo_env.utils.jit import compiled

TABLES_KEPT = 6
SHARE_OF_MEMORY = 0.5
PLANES_WATCHED = 8
SLOW_RATIO = 0.87  # of one sweep's change to the one before
# While the first values are still being carried across the corral, changes are as large as they, and no jump helps.
SETTLED_SHARE, MOST_ROUNDS_UNSETTLED = 0.12, 40
FIRST_PASSES, JUMPS_PER_DOUBLING = 3, 14  # the slower the game, the more passes go between two jumps


class Accelerator:
    """It is called between rounds of sweeps, and keeps no copy of the table until they prove slow."""

    def __init__(self, layout: Layout, after: np.ndarray, sweeper: Sweeper) -> None:
        self._layout, self._after, self._sweeper, self._sweeps = layout, after, sweeper, 0.0
        self._watched = after[:: max(1, len(after) // PLANES_WATCHED)]
        self._seen, self._change, self._rounds = self._watched.copy(), np.inf, 0
        self._tables: np.ndarray | None = None

    def __call__(self, stale: np.ndarray) -> int:
        """How many plain passes to make next, or 0 for a usual round."""
        if self._tables is None:
            if not self._is_slow() or not self._fits():
                return 0
            self._tables = np.empty((TABLES_KEPT, *self._after.shape))
            self._changes = np.zeros(self._tables.shape, np.float32)  # these only choose the mixture
            self._start, self._products = self._after.copy(), np.zeros((TABLES_KEPT, TABLES_KEPT))
            self._is_moving, self._rounds, self._kept = np.zeros(len(self._after), bool), 0, 0
            return FIRST_PASSES
        tables, products, slot = self._tables, self._products, self._kept % TABLES_KEPT
        last, self._kept = products[slot - 1, slot - 1], self._kept + 1
        count = min(self._kept, TABLES_KEPT)
        _record(self._after, self._start, tables, self._changes[:count], slot, self._is_moving, products)
        self._rounds += 1
        if self._rounds % JUMPS_PER_DOUBLING == 0 or (count > 1 and products[slot, slot] > 4 * last):
            self._kept = 0  # the older tables mislead: the best moves have changed, or the passes are about to
        if self._kept > 1:
            _jump(self._layout, self._after, tables, _mixture(products, count), self._is_moving, stale)
        np.copyto(self._start, self._after)
        return FIRST_PASSES << self._rounds // JUMPS_PER_DOUBLING

    def _is_slow(self) -> bool:
        before, self._change = self._change, _renew(self._seen, self._watched)
        ratio = SLOW_RATIO ** (self._sweeper.sweeps - self._sweeps)
        self._rounds, self._sweeps = self._rounds + 1, self._sweeper.sweeps
        is_settled = self._change < SETTLED_SHARE * len(self._after) or self._rounds > MOST_ROUNDS_UNSETTLED
        return is_settled and (self._change > ratio * before or self._rounds > MOST_ROUNDS_UNSETTLED)

    def _fits(self) -> bool:
        needed = (1.5 * TABLES_KEPT + 1) * self._after.nbytes
        return needed < 2**26 or needed < SHARE_OF_MEMORY * available_memory()


@compiled
def _renew(copy: np.ndarray, planes: np.ndarray) -> float:
    """Bring the copy up to date, and give the largest change of a finite value."""
    largest = 0.0
    for plane in range(len(copy)):
        for bull in range(copy.shape[1]):
            if copy[plane, bull] < np.inf:
                largest = max(largest, abs(planes[plane, bull] - copy[plane, bull]))
                copy[plane, bull] = planes[plane, bull]
    return largest


@partial(compiled, fastmath={"reassoc", "contract"})
def _record(
    after: np.ndarray,
    start: np.ndarray,
    tables: np.ndarray,
    changes: np.ndarray,
    slot: int,
    is_moving: np.ndarray,
    products: np.ndarray,
) -> None:
    """Keep the table and its change since `start`, with that change's product with each of the others."""
    products[slot] = 0.0
    for robot in range(len(after)):
        plane, old, change, moved = after[robot], start[robot], changes[slot, robot], False
        for bull in range(len(plane)):
            change[bull] = plane[bull] - old[bull] if plane[bull] < np.inf else 0.0
            moved |= change[bull] != 0
        if moved and not is_moving[robot]:
            is_moving[robot] = True
            for other in range(len(tables)):
                tables[other, robot] = old
        if is_moving[robot]:
            table = tables[slot, robot]
            for bull in range(len(plane)):
                table[bull] = plane[bull]
            for other in range(len(changes)):
                theirs, total = changes[other, robot], 0.0
                for bull in range(len(plane)):
                    total += np.float64(change[bull]) * np.float64(theirs[bull])
                products[slot, other] += total
    products[:, slot] = products[slot].copy()


@compiled
def _mixture(products: np.ndarray, count: int) -> np.ndarray:
    """The weights, with a sum of 1, that make the mixed change shortest. NumPy's solve is as slow as a sweep."""
    system = np.ones((count, count + 1))
    for row in range(count):
        for column in range(count):
            system[row, column] = products[row, column] * (1 + 1e-12 * (row == column))
    for pivot in range(count):
        for row in range(count):
            share = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(count + 1):
                system[row, column] -= share * system[pivot, column]
    weights = system[:, count] / np.diag(system)
    return weights / weights.sum()


@compiled
def _jump(
    layout: Layout, after: np.ndarray, tables: np.ndarray, weights: np.ndarray, is_moving: np.ndarray, stale: np.ndarray
) -> None:
    """Summed as differences, since the weights may be huge and would magnify a value's rounding."""
    step = np.empty(len(after))
    for robot in np.flatnonzero(is_moving):
        plane = after[robot]
        step[:] = 0.0
        for number in range(len(weights)):
            table, weight = tables[number, robot], weights[number]
            for bull in range(len(plane)):
                step[bull] += weight * (table[bull] - plane[bull])
        for bull in range(len(plane)):
            moved = plane[bull] + step[bull]
            plane[bull] = moved if 0.0 <= moved < 1e15 else plane[bull]  # which leaves infinite values as they are
        stale[robot] = True
        mark_readers(layout, robot, stale)
