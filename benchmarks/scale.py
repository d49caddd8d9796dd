"""Time and peak memory against states, up to `classic-101`. Pass a file name to draw the plot.

With `--billion`, it solves `classic-179` once instead, which takes 17 GiB.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from rodeo_env import Game, solve

from timing import machine, print_header, print_row, seconds

SIZES = (13, 19, 25, 37, 51, 71, 101)
TOLERANCE = 1e-6


def measure(size: int) -> tuple[int, float, float, float, float]:
    solve(Game("small"))  # compile
    game = Game(f"classic-{size}")
    times = [seconds(lambda: solve(game, TOLERANCE)) for _ in range(2 * (size in SIZES))]
    begun, solution = time.perf_counter(), solve(game, TOLERANCE)
    taken = min([*times, time.perf_counter() - begun])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return game.n_states, taken, peak, solution.sweeps, solution.t_star


def plot(rows: list[tuple[int, float, float, float, float]], path: str) -> None:
    from matplotlib.figure import Figure

    from rodeo_env.plots import COLUMN, paper_style, saved

    states, times, peaks, _, _ = zip(*rows, strict=True)
    with paper_style():
        figure = Figure((2 * COLUMN, 2.5))
        panels = zip(
            figure.subplots(1, 2), (times, peaks), ("seconds to solve", "peak memory of the process (GiB)"), strict=True
        )
        for axes, values, label in panels:
            axes.loglog(states, values, color="#0072B2", marker="o", markersize=4)
            axes.set(xlabel="states", ylabel=label)
            axes.yaxis.set_major_formatter("{x:g}")
            axes.grid(alpha=0.25, linewidth=0.5)
        axes.set_yticks([0.125, 0.25, 0.5, 1, 2])
        axes.set_yticks([], minor=True)
    saved(figure, path)


if __name__ == "__main__":
    print(machine())
    print_header("corral", "states", "seconds", "peak GiB", "backups a state", "T\\*")
    results = {}
    for size in [179] if "--billion" in sys.argv else SIZES:
        # A fresh process each, so that the peak is that solve's own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            states, taken, peak, sweeps, t_star = results[size] = pool.submit(measure, size).result()
        print_row(f"`classic-{size}`", f"{states:,}", f"{taken:.3g}", f"{peak:.2f}", f"{sweeps:.0f}", f"{t_star:.3f}")
    if "--billion" in sys.argv:
        sys.exit()
    print(f"\nclassic-101 takes {results[101][1] / results[51][1]:.1f} times as long as classic-51.")
    if len(sys.argv) > 1:
        plot(list(results.values()), sys.argv[1])
