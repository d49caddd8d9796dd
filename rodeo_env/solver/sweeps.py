"""The order in which planes are swept, and the sharing of a sweep between threads.

The robot's moves are certain and the bull's are not. So a sweep that follows the robot's route
carries a value along all of it, whatever the bull does. Routes run to the pen or away from it, which
gives two orders. Play near the pen goes round in circles, so those few planes are swept more often.

`planes` defines a plane and a stale plane. A pass here is both orders, out and back. A round is what `settle` runs
between two calls of `between`, and not a round of the game.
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
NARROWEST_STRIP = 8  # in cells, for one thread's share of the corral
FOCUS_RADIUS = 4  # a robot within this many moves of a pen is near it
FOCUS_TRIPS = 6  # how often a usual round goes out and back over the planes near the pen
MOST_PASSES = 64  # in one list of planes

Batch = list[np.ndarray]  # orders that touch no common plane, and so may run at the same time
Progress = Callable[[str, float], None]  # called with a stage's name, and the sweeps done in it


class Sweeper:
    """A scheduler that runs a plane kernel over a table, and counts the sweeps of the present stage.

    Args:
        game: The game whose tables are swept.
        threads: How many threads to use at most. By default `NUMBA_NUM_THREADS`.
        progress: Called with the stage's name and the sweeps done in it.
        stage: The name of the first stage.
        work: How many times as long as a Bellman backup the kernels take.
    """

    def __init__(
        self, game: Game, threads: int | None = None, progress: Progress | None = None, stage: str = "", work: int = 1
    ):
        self._game = game
        self._n_cells = game.n_cells
        self._progress = progress

        allowed_threads = threads or numba.config.NUMBA_NUM_THREADS
        useful_threads = work * game.n_states // STATES_PER_THREAD
        most_strips = max(game.corral.shape) // NARROWEST_STRIP
        self._threads = max(1, min(allowed_threads, useful_threads, most_strips))
        self._crew = Crew(self._threads)

        long_axis = int(np.argmax(game.corral.shape))
        self._long_coordinates = game.coordinates[:, long_axis]
        self._planes_per_call = max(1, STATES_PER_CALL // (work * game.n_cells))
        planes_by_thread = np.array_split(np.arange(self._n_cells), self._threads)
        self._whole_table = self._in_chunks(planes_by_thread)
        self._batches_by_passes: dict[int, list[Batch]] = {}
        self.begin(stage)

    def begin(self, stage: str) -> None:
        """Begin a new stage, and count its sweeps from zero."""
        self._stage = stage
        self.sweeps = 0.0

    def settle(
        self,
        kernel: Kernel,
        *arguments: Any,
        focus: bool = True,
        between: Callable[[np.ndarray], int] | None = None,
        max_sweeps: float = np.inf,
    ) -> bool:
        """Sweep with a kernel until no plane is stale, or until `max_sweeps`.

        Args:
            kernel: Called as `kernel(order, stale, *arguments)`. It returns how many planes it worked on.
            *arguments: Passed on to the kernel.
            focus: Whether a usual round makes extra trips near the pen.
            between: Called with `stale` after each round. It returns how many passes to make next without the trips
                near the pen, or 0 for a usual round.
            max_sweeps: Give up once the stage has taken this many sweeps.

        Returns:
            Whether the table settled within `max_sweeps`.
        """
        stale = np.ones(self._n_cells, bool)
        usual_passes = 0 if focus else 1
        asked_passes = 0
        with self.threads_kept():
            while self.sweeps < max_sweeps:
                for batch in self._round(asked_passes or usual_passes):
                    planes_by_thread = self._run(kernel, batch, stale, *arguments)
                    self._count(sum(planes_by_thread))
                    if not stale.any():
                        return True
                if between:
                    asked_passes = between(stale)
        return False

    def each_plane(self, kernel: Kernel, *arguments: Any) -> None:
        """Call `kernel(planes, *arguments)` on runs of planes that cover the table once."""
        with self.threads_kept():
            for batch in self._whole_table:
                self._run(kernel, batch, *arguments)
                self._count(sum(map(len, batch)))

    def threads_kept(self) -> AbstractContextManager[Any]:
        """Return a context in which all calls share their threads. They end with it, so a later fork finds none."""
        return self._crew if self._threads > 1 else nullcontext()

    def _round(self, passes: int) -> Iterable[Batch]:
        """Return the batches for this many passes out and back. With 0, the trips near the pen and then one pass."""
        repeats = max(1, passes // MOST_PASSES)
        passes = min(passes, MOST_PASSES)
        if passes not in self._batches_by_passes:
            self._batches_by_passes[passes] = self._plan_round(passes)
        return chain.from_iterable(repeat(self._batches_by_passes[passes], repeats))

    def _plan_round(self, passes: int) -> list[Batch]:
        trips, outward = self._orders
        inward = outward[::-1]
        if self._threads == 1:
            orders = [outward, inward] * passes if passes else [trips, outward, inward]
            return self._in_chunks([np.concatenate(orders)])
        one_pass = self._in_strips(outward) + self._in_strips(inward)
        if passes:
            return one_pass * passes
        return self._in_chunks([trips]) + one_pass

    @cached_property
    def _orders(self) -> tuple[np.ndarray, np.ndarray]:
        """Two orders of planes: the trips near the pen, and every plane from the pen outwards."""
        distances = robot_distances(self._game, self._game.pens)
        outward = np.argsort(distances, kind="stable")
        # A robot that is shut away from the pens can only circle too.
        is_near = (distances <= FOCUS_RADIUS) | (distances == UNREACHABLE)
        near = outward[is_near[outward]]
        trips = np.concatenate([near, near[::-1]] * FOCUS_TRIPS)
        return trips, outward

    def _run(self, kernel: Kernel, batch: Batch, *arguments: Any) -> list[Any]:
        """Run the kernel on each order of a batch at the same time, and return the results."""
        if len(batch) == 1:
            return [kernel(batch[0], *arguments)]
        return self._crew.run([partial(kernel, order, *arguments) for order in batch])

    def _count(self, planes: int) -> None:
        """Add some planes to the count of sweeps, and report the progress."""
        self.sweeps += planes / self._n_cells
        if self._progress:
            self._progress(self._stage, self.sweeps)

    def _in_strips(self, order: np.ndarray) -> list[Batch]:
        """Split an order into a strip of the corral for each thread, then the one-cell seams that keep them apart."""
        seam_ranks = np.arange(1, self._threads) * self._n_cells // self._threads
        seams = np.sort(self._long_coordinates)[seam_ranks]
        coordinates = self._long_coordinates[order]
        on_seam = np.isin(coordinates, seams)
        strip_numbers = np.searchsorted(seams, coordinates)
        strips = [order[(strip_numbers == number) & ~on_seam] for number in range(self._threads)]
        return self._in_chunks(strips) + self._in_chunks([order[on_seam]])

    def _in_chunks(self, orders: Batch) -> list[Batch]:
        """Cut a batch into shorter ones, so that no call of a kernel holds up Ctrl-C for long."""
        size = self._planes_per_call
        longest = max(map(len, orders))
        batches = []
        for start in range(0, longest, size):
            batches.append([order[start : start + size] for order in orders])
        return batches
