"""The order in which planes are swept, and the sharing of a sweep between threads.

The robot's moves are certain and the bull's are not. So a sweep that follows the robot's route
carries a value along all of it, whatever the bull does. Routes run to the pen or away from it, which
gives two orders. Play near the pen goes round in circles, so those few planes are swept more often.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import numba
import numpy as np

from rodeo_env.core import UNREACHABLE, Game, robot_distances
from rodeo_env.utils import threads_apart
from rodeo_env.utils.jit import Kernel

STATES_PER_CALL = 20_000_000  # about a tenth of a second, which is how long Ctrl-C has to wait
STATES_PER_THREAD = 500_000  # below this, starting a thread costs more than it saves
FOCUS_RADIUS = 4
FOCUS_TRIPS = 8

Batch = list[np.ndarray]  # orders that touch no common plane, and so may run at the same time
Progress = Callable[[str, float], None]  # called with a stage's name, and the sweeps done in it


class Sweeper:
    """Runs a plane kernel over a table, and counts the sweeps of the present stage."""

    def __init__(
        self, game: Game, threads: int | None = None, progress: Progress | None = None, stage: str = "", work: int = 1
    ):
        """`work` is how many times as long as a Bellman backup the kernels take."""
        self._game, self._n_cells, self._progress = game, game.n_cells, progress
        threads = threads or numba.config.NUMBA_NUM_THREADS
        self._threads = max(1, min(threads, work * game.n_states // STATES_PER_THREAD, max(game.corral.shape) // 8))
        self._axis = game.coordinates[:, int(np.argmax(game.corral.shape))]
        self._chunk = max(1, STATES_PER_CALL // (work * game.n_cells))
        self._runs = self._in_chunks(np.array_split(np.arange(self._n_cells), self._threads))
        self._pool: ThreadPoolExecutor | None = None
        self.begin(stage)

    def begin(self, stage: str) -> None:
        self._stage, self.sweeps = stage, 0.0

    def settle(self, kernel: Kernel, *arguments: Any, focus: bool = True) -> None:
        """Call `kernel(order, stale, *arguments)`, which returns the planes that it worked on, until none is stale."""
        distance = robot_distances(self._game, self._game.pens)
        outward = np.argsort(distance, kind="stable")
        # A robot that is shut away from the pens can only circle too.
        circling = (distance <= FOCUS_RADIUS) | (distance == UNREACHABLE)
        near = outward[circling[outward]]
        trips = np.tile(np.concatenate([near, near[::-1]]), FOCUS_TRIPS if focus else 0)
        orders = [trips, outward, outward[::-1]]
        if self._threads == 1:
            batches = self._in_chunks([np.concatenate(orders)])
        else:
            batches = self._in_chunks([trips]) + self._in_strips(orders[1]) + self._in_strips(orders[2])
        stale = np.ones(self._n_cells, bool)
        # The threads end with the call, so that a later fork finds none.
        with ThreadPoolExecutor(self._threads) as pool:
            for own, *others in cycle(batches):
                helpers = [pool.submit(kernel, order, stale, *arguments) for order in others]
                self._count(kernel(own, stale, *arguments) + sum(helper.result() for helper in helpers))
                if not stale.any():
                    return

    def each_plane(self, kernel: Kernel, *arguments: Any) -> None:
        """Call `kernel(planes, *arguments)` on runs of planes that cover the table once."""
        if self._threads == 1:
            for [planes] in self._runs:
                kernel(planes, *arguments)
                self._count(len(planes))
            return
        with self.threads_kept() as pool:
            for runs in self._runs:
                for done in [pool.submit(kernel, planes, *arguments) for planes in runs]:
                    done.result()
                self._count(sum(map(len, runs)))

    @contextmanager
    def threads_kept(self) -> Iterator[ThreadPoolExecutor]:
        """Within this, calls of `each_plane` share their threads. They end with it, so that a later fork finds none."""
        if self._pool:
            yield self._pool
            return
        try:
            with threads_apart(self._threads) as self._pool:
                yield self._pool
        finally:
            self._pool = None

    def _count(self, planes: int) -> None:
        self.sweeps += planes / self._n_cells
        if self._progress:
            self._progress(self._stage, self.sweeps)

    def _in_strips(self, order: np.ndarray) -> list[Batch]:
        """A strip of the corral for each thread, then the one-cell seams that keep the strips apart."""
        seams = np.sort(self._axis)[np.arange(1, self._threads) * self._n_cells // self._threads]
        on_seam = np.isin(self._axis[order], seams)
        strip = np.searchsorted(seams, self._axis[order])
        strips = [order[(strip == number) & ~on_seam] for number in range(self._threads)]
        return self._in_chunks(strips) + self._in_chunks([order[on_seam]])

    def _in_chunks(self, orders: Batch) -> list[Batch]:
        size, longest = self._chunk, max(map(len, orders))
        return [[order[at : at + size] for order in orders] for at in range(0, longest, size)]
