"""The solver's time and peak memory against states, up to `classic-101`. Pass a file name to draw the plot.

With `--billion`, it solves `classic-179` once instead, which takes 17 GiB.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from rodeo_env import Game, solve

from timing import machine, peak_gib, print_header, print_row, seconds

SIZES = (13, 19, 25, 37, 51, 71, 101)
BILLION_STATES_SIZE = 179
TOLERANCE = 1e-6


class Measurement(NamedTuple):
    """The cost and the result of solving one corral."""

    states: int
    seconds: float
    peak_gib: float
    sweeps: float
    t_star: float


def measure(size: int) -> Measurement:
    """Solve the classic corral of this size. The time is the best of three, except for the largest corral's."""
    solve(Game("small"))  # compile
    game = Game(f"classic-{size}")
    extra_runs = 0 if size == BILLION_STATES_SIZE else 2
    times = [seconds(lambda: solve(game, TOLERANCE)) for _ in range(extra_runs)]
    start = time.perf_counter()
    solution = solve(game, TOLERANCE)
    times.append(time.perf_counter() - start)
    return Measurement(game.n_states, min(times), peak_gib(), solution.sweeps, solution.t_star)


def measure_and_print(size: int) -> Measurement:
    """Measure one size in a fresh process, so that the peak is that solve's own, and print its row."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(measure, size).result()
    print_row(
        f"`classic-{size}`",
        f"{result.states:,}",
        f"{result.seconds:.3g}",
        f"{result.peak_gib:.2f}",
        f"{result.sweeps:.0f}",
        f"{result.t_star:.3f}",
    )
    return result


def plot(results: list[Measurement], path: str) -> None:
    """Draw the time and the peak memory against the number of states, and save the figure."""
    # Imported here, so that it adds nothing to the peak of the measuring processes.
    from rodeo_env.plots import COLUMN, Figure, paper_style, saved

    states = [result.states for result in results]
    with paper_style():
        figure = Figure((2 * COLUMN, 2.5))
        time_axes, memory_axes = figure.subplots(1, 2)
        panels = [
            (time_axes, [result.seconds for result in results], "seconds to solve"),
            (memory_axes, [result.peak_gib for result in results], "peak memory of the process (GiB)"),
        ]
        for axes, values, label in panels:
            axes.loglog(states, values, color="#0072B2", marker="o", markersize=4)
            axes.set(xlabel="states", ylabel=label)
            axes.yaxis.set_major_formatter("{x:g}")
            axes.grid(alpha=0.25, linewidth=0.5)
        memory_axes.set_yticks([0.125, 0.25, 0.5, 1, 2])
        memory_axes.set_yticks([], minor=True)
    saved(figure, path)


def main(arguments: list[str]) -> None:
    """Print the table, and draw the plot if a file is named."""
    print(machine())
    print_header("corral", "states", "seconds", "peak GiB", "backups a state", "T\\*")
    if "--billion" in arguments:
        measure_and_print(BILLION_STATES_SIZE)
        return
    results = {size: measure_and_print(size) for size in SIZES}
    print(f"\nclassic-101 takes {results[101].seconds / results[51].seconds:.1f} times as long as classic-51.")
    if arguments:
        plot(list(results.values()), arguments[0])


if __name__ == "__main__":
    main(sys.argv[1:])
