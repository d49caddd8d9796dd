"""The order in which planes are swept, and the sharing of a sweep between threads.

The robot's moves are certain and the bull's are not. So a sweep that follows the robot's route
carries a value along all of it, whatever the bull does. Routes run to the pen or away from it, which
gives two orders. Play near the pen goes round in circles, so those few planes are swept more often.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Any

import numba
import numpy as np

from rodeo_env.core import UNREACHABLE, Game, robot_distances
from rodeo_env.utils import Crew
from rodeo_env.utils.jit import Kernel

STATES_PER_CALL = 20_000_000  # about a tenth of a second, which is how long Ctrl-C has to wait
STATES_PER_THREAD = 500_000  # below this, starting a thread costs more than it saves
FOCUS_RADIUS = 4
FOCUS_TRIPS = 6
MOST_PASSES = 64  # in one list of planes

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
        self._crew, self._rounds = Crew(self._threads), dict[int, list[Batch]]()
        self.begin(stage)

    def begin(self, stage: str) -> None:
        self._stage, self.sweeps = stage, 0.0

    def settle(
        self,
        kernel: Kernel,
        *arguments: Any,
        focus: bool = True,
        between: Callable[[np.ndarray], int] | None = None,
        most: float = np.inf,
    ) -> bool:
        """Call `kernel(order, stale, *arguments)`, which returns the planes that it worked on, until none is stale.

        `between` is given `stale` after each round. It may ask for a number of passes without the trips near the pen.
        The result is False if `most` sweeps were not enough.
        """
        stale, passes = np.ones(self._n_cells, bool), 0
        with self.threads_kept():
            while self.sweeps < most:
                for batch in self._round(passes or int(not focus)):
                    self._count(sum(self._run(kernel, batch, stale, *arguments)))
                    if not stale.any():
                        return True
                passes = between(stale) if between else 0
        return False

    def _round(self, passes: int) -> Iterable[Batch]:
        """With 0, the trips near the pen and then one pass."""
        trips, outward = self._orders
        passes, times = min(passes, MOST_PASSES), passes // MOST_PASSES or 1
        if passes not in self._rounds:
            if self._threads == 1:
                orders = [outward, outward[::-1]] * passes if passes else [trips, outward, outward[::-1]]
                self._rounds[passes] = self._in_chunks([np.concatenate(orders)])
            else:
                strips = self._in_strips(outward) + self._in_strips(outward[::-1])
                self._rounds[passes] = strips * passes if passes else self._in_chunks([trips]) + strips
        return chain.from_iterable(repeat(self._rounds[passes], times))

    @cached_property
    def _orders(self) -> tuple[np.ndarray, np.ndarray]:
        """The trips near the pen, and the way outwards."""
        distance = robot_distances(self._game, self._game.pens)
        outward = np.argsort(distance, kind="stable")
        # A robot that is shut away from the pens can only circle too.
        near = outward[((distance <= FOCUS_RADIUS) | (distance == UNREACHABLE))[outward]]
        return np.concatenate([near, near[::-1]] * FOCUS_TRIPS), outward

    def each_plane(self, kernel: Kernel, *arguments: Any) -> None:
        """Call `kernel(planes, *arguments)` on runs of planes that cover the table once."""
        with self.threads_kept():
            for runs in self._runs:
                self._run(kernel, runs, *arguments)
                self._count(sum(map(len, runs)))

    def threads_kept(self) -> AbstractContextManager[Any]:
        """Within this, all calls share their threads. They end with it, so that a later fork finds none."""
        return self._crew if self._threads > 1 else nullcontext()

    def _run(self, kernel: Kernel, batch: Batch, *arguments: Any) -> list[Any]:
        if len(batch) == 1:
            return [kernel(batch[0], *arguments)]
        return self._crew.run([partial(kernel, order, *arguments) for order in batch])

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
