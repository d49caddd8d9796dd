"""Anderson acceleration, for games in which play mixes so slowly that a sweep removes little of the error.

The table jumps to the mixture of its latest few forms whose changes cancel best. A jump can only save or cost time,
since the proof rests on the sweeps that follow the last one. `planes` defines the table, a plane and a stale plane.
"""

from functools import partial

import numpy as np

from rodeo_env.solver.planes import Layout, mark_readers
from rodeo_env.solver.sweeps import Sweeper
from rodeo_env.utils import available_memory
from rodeo_env.utils.jit import compiled

TABLES_KEPT = 6
SHARE_OF_MEMORY = 0.5  # the most of the free memory that the kept tables may take
ALWAYS_AFFORDABLE_BYTES = 2**26
PLANES_WATCHED = 8  # the sample of the table on which the rate of convergence is measured
SLOW_RATIO = 0.87  # of one sweep's change to the one before
# While the first values are still being carried across the corral, changes are as large as they, and no jump helps.
SETTLED_SHARE = 0.12
MOST_ROUNDS_UNSETTLED = 40
# The slower the game, the more passes go between two jumps.
FIRST_PASSES = 3
JUMPS_PER_DOUBLING = 14


class Accelerator:
    """A callback for the time between two rounds of sweeps, which moves the table `after` ahead in place.

    It keeps no copy of the table until the sweeps prove slow.
    """

    def __init__(self, layout: Layout, after: np.ndarray, sweeper: Sweeper) -> None:
        self._layout = layout
        self._after = after
        self._sweeper = sweeper
        stride = max(1, len(after) // PLANES_WATCHED)
        self._watched = after[::stride]
        self._watched_before = self._watched.copy()
        self._last_change = np.inf
        self._last_sweeps = 0.0
        self._rounds = 0
        self._n_recorded = 0
        self._tables: np.ndarray | None = None

    def __call__(self, stale: np.ndarray) -> int:
        """Jump if the sweeps are slow, and return how many plain passes to make next, or 0 for a usual round.

        Once the sweeps have proved slow, every call records the table, and most jump. A jump marks planes in `stale`.
        """
        if self._tables is None:
            if not self._is_slow() or not self._fits():
                return 0
            self._start_history()
            return FIRST_PASSES

        tables = self._tables
        products = self._products
        slot = self._n_recorded % TABLES_KEPT
        last_squared_change = products[slot - 1, slot - 1]
        self._n_recorded += 1
        n_tables = min(self._n_recorded, TABLES_KEPT)
        _record(self._after, self._start, tables, self._changes[:n_tables], slot, self._is_moving, products)
        self._rounds += 1

        passes_will_double = self._rounds % JUMPS_PER_DOUBLING == 0
        change_has_grown = n_tables > 1 and products[slot, slot] > 4 * last_squared_change
        if passes_will_double or change_has_grown:
            self._n_recorded = 0  # the older tables mislead: the best moves have changed, or the passes are about to
        if self._n_recorded > 1:
            weights = _mixture(products, n_tables)
            _jump(self._layout, self._after, tables, weights, self._is_moving, stale)
        np.copyto(self._start, self._after)
        doublings = self._rounds // JUMPS_PER_DOUBLING
        return FIRST_PASSES << doublings

    def _start_history(self) -> None:
        """Allocate the record of the latest tables, of their changes, and of the changes' dot products."""
        self._tables = np.empty((TABLES_KEPT, *self._after.shape))
        self._changes = np.zeros(self._tables.shape, np.float32)  # these only choose the mixture
        self._products = np.zeros((TABLES_KEPT, TABLES_KEPT))
        self._start = self._after.copy()
        self._is_moving = np.zeros(len(self._after), bool)
        self._rounds = 0

    def _is_slow(self) -> bool:
        """Record the latest round's change, and return whether the sweeps converge slowly or have run many rounds."""
        change = _update_copy(self._watched_before, self._watched)
        slow_ratio = SLOW_RATIO ** (self._sweeper.sweeps - self._last_sweeps)
        is_shrinking_slowly = change > slow_ratio * self._last_change
        is_settled = change < SETTLED_SHARE * len(self._after)

        self._last_change = change
        self._last_sweeps = self._sweeper.sweeps
        self._rounds += 1
        return self._rounds > MOST_ROUNDS_UNSETTLED or (is_settled and is_shrinking_slowly)

    def _fits(self) -> bool:
        """Return whether there is memory for the history."""
        # Each kept table has a float32 change of half its size, and `_start` is one table more.
        needed = (1.5 * TABLES_KEPT + 1) * self._after.nbytes
        return needed < ALWAYS_AFFORDABLE_BYTES or needed < SHARE_OF_MEMORY * available_memory()


@compiled
def _update_copy(copy: np.ndarray, planes: np.ndarray) -> float:
    """Bring a copy of some planes up to date, and return the largest change of a finite value."""
    largest = 0.0
    for plane in range(len(copy)):
        for bull in range(copy.shape[1]):
            if copy[plane, bull] < np.inf:
                change = abs(planes[plane, bull] - copy[plane, bull])
                largest = max(largest, change)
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
    """Store in `slot` the table, its change since `start`, and that change's dot product with each of the others.

    A plane is stored only from the time that it first moves, which `is_moving` notes.
    """
    products[slot] = 0.0
    for robot in range(len(after)):
        plane = after[robot]
        old_plane = start[robot]
        change = changes[slot, robot]
        has_moved = False
        for bull in range(len(plane)):
            change[bull] = plane[bull] - old_plane[bull] if plane[bull] < np.inf else 0.0
            has_moved |= change[bull] != 0
        if has_moved and not is_moving[robot]:
            is_moving[robot] = True
            for other_slot in range(len(tables)):
                tables[other_slot, robot] = old_plane
        if is_moving[robot]:
            stored_plane = tables[slot, robot]
            for bull in range(len(plane)):
                stored_plane[bull] = plane[bull]
            for other_slot in range(len(changes)):
                other_change = changes[other_slot, robot]
                total = 0.0
                for bull in range(len(plane)):
                    total += np.float64(change[bull]) * np.float64(other_change[bull])
                products[slot, other_slot] += total
    products[:, slot] = products[slot].copy()


@compiled
def _mixture(products: np.ndarray, n_tables: int) -> np.ndarray:
    """Return the weights, with a sum of 1, that make the mixed change shortest.

    This is Gauss-Jordan elimination by hand, since NumPy's solve is as slow as a sweep.
    """
    system = np.ones((n_tables, n_tables + 1))
    for row in range(n_tables):
        for column in range(n_tables):
            system[row, column] = products[row, column]
        system[row, row] *= 1 + 1e-12
    for pivot in range(n_tables):
        for row in range(n_tables):
            multiplier = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(n_tables + 1):
                system[row, column] -= multiplier * system[pivot, column]
    weights = system[:, n_tables] / np.diag(system)
    return weights / weights.sum()


@compiled
def _jump(
    layout: Layout, after: np.ndarray, tables: np.ndarray, weights: np.ndarray, is_moving: np.ndarray, stale: np.ndarray
) -> None:
    """Move `after` to the weighted mixture of `tables`, and mark the planes that this makes stale.

    The mixture is summed as differences, since the weights may be huge and would magnify a value's rounding.
    """
    step = np.empty(len(after))
    for robot in np.flatnonzero(is_moving):
        plane = after[robot]
        step[:] = 0.0
        for slot in range(len(weights)):
            stored_plane = tables[slot, robot]
            weight = weights[slot]
            for bull in range(len(plane)):
                step[bull] += weight * (stored_plane[bull] - plane[bull])
        for bull in range(len(plane)):
            mixed = plane[bull] + step[bull]
            plane[bull] = mixed if 0.0 <= mixed < 1e15 else plane[bull]  # which leaves infinite values as they are
        stale[robot] = True
        mark_readers(layout, robot, stale)
