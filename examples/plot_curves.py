"""Draw your own plot from a study's curves, and edit it to taste: python examples/plot_curves.py study/curves.csv"""

import csv
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tyro


def main(curves: Path, /, corral: str | None = None, out: Path = Path("curves.pdf")) -> None:
    """Plot each learner's median gap against its steps, in a band from its best seed to its worst.

    Args:
        curves: A study's curves.csv.
        corral: The game to draw. Left out, it is the first.
        out: The file to write.
    """
    with curves.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["steps"]]
    corrals = list(dict.fromkeys(row["corral"] for row in rows))
    if not corrals or corral not in (None, *corrals):
        raise SystemExit(f"There is nothing to draw. The games with curves are {corrals}.")
    corral = corral or corrals[0]

    points = defaultdict(lambda: defaultdict(list))  # by agent, and then by seed
    for row in rows:
        if row["corral"] == corral:
            point = (float(row["steps"]), 100 * float(row["gap"]))
            points[row["agent"]][row["seed"]].append(point)

    plt.rcParams.update({"font.size": 8, "pdf.fonttype": 42, "text.parse_math": False})
    figure, axes = plt.subplots(figsize=(3.25, 3), layout="constrained")
    for agent, seeds in points.items():
        runs = [np.transpose(run_points) for run_points in seeds.values()]
        # Seeds may be scored at different steps, so all are read off at those of the first.
        steps, _ = runs[0]
        gaps = [np.interp(steps, run_steps, run_gaps) for run_steps, run_gaps in runs]
        [line] = axes.plot(steps, np.median(gaps, axis=0), label=agent)
        axes.fill_between(steps, np.min(gaps, axis=0), np.max(gaps, axis=0), color=line.get_color(), alpha=0.2, lw=0)
    axes.set(title=corral, xlabel="environment steps", ylabel="gap to the optimum (%)")
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=7)
    figure.savefig(out, dpi=200)


if __name__ == "__main__":
    tyro.cli(main)
