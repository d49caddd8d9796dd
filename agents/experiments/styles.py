"""How a study's figures look: a paper's column wide, with lines that differ in grey too."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from rodeo_agents.experiments.entrants import Entrant
from rodeo_env.plots import COLUMN, Figure

# Okabe and Ito's colours and Tol's, which stay apart under the common kinds of colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#777777", "#000000", "#CC79A7", "#E69F00"]
COLOURS += ["#882255", "#56B4E9", "#999933", "#332288", "#44AA99", "#AA4499"]
MARKERS = "osx+*D^PvX<h>"
DASHES = ("-", (0, (5, 1.5)), (0, (6, 1.5, 1, 1.5)), (0, (1, 1.2)), (0, (2.5, 2.5)))
USUAL_PLACES = {"q-learning": 0, "ppo": 1, "levels-ppo": 1, "heuristic": 2, "random": 3, "value-iteration": 4, "dqn": 5}
SMALLEST_GAP = 1e-5
LETTERS_IN_A_COLUMN, LEGEND_LINE = 56, 0.15  # the second in inches

Styles = dict[str, dict[str, Any]]  # by the agent's name


def styles_for(entrants: Iterable[Entrant]) -> Styles:
    """Our agents keep their looks from study to study. No two of 13 share a marker, and no two of 65 a dash as well."""
    places: dict[str, int] = {}
    kinds = {each.name: each.kind for each in entrants}
    for name, kind in kinds.items():
        if kind in USUAL_PLACES and USUAL_PLACES[kind] not in places.values():
            places[name] = USUAL_PLACES[kind]
    free = (place for place in range(len(kinds) + len(USUAL_PLACES)) if place not in places.values())
    places |= {name: next(free) for name in kinds if name not in places}
    return {
        name: {
            "color": COLOURS[place % len(COLOURS)],
            "marker": MARKERS[place % len(MARKERS)],
            "linestyle": DASHES[place % len(DASHES)],
            "linewidth": 1.1,
            "markersize": 3.5,
            "markeredgewidth": 0.8,
            "markevery": (0.03 + place * 0.07 % 0.2, 0.2),  # staggered, since curves often lie on one another
        }
        for name, place in places.items()
    }


def add_legend(figure: Figure, panels: Iterable[Axes]) -> None:
    """Below the panels. The figure grows to hold it, so that they keep their size."""
    lines: dict[str, Line2D] = {}
    for line in (line for axes in panels for line in axes.get_lines()):
        if not str(line.get_label()).startswith("_child"):
            lines.setdefault(textwrap.fill(str(line.get_label()), LETTERS_IN_A_COLUMN - 10), line)
    longest = max((len(part) for label in lines for part in label.splitlines()), default=0)
    columns = int(np.clip(LETTERS_IN_A_COLUMN // (longest + 8), 1, 3))
    rows = -(-sum(label.count("\n") + 1 for label in lines) // columns)
    figure.set_size_inches(COLUMN, figure.get_figheight() + LEGEND_LINE * rows)
    spacing = {"columnspacing": 0.8, "handlelength": 2.6, "handletextpad": 0.5, "labelspacing": 0.35}
    legend = figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, **spacing)
    for text in legend.get_texts():
        text.set_parse_math(False)


def show_gaps(axis: Axis, most: int = 5) -> None:
    show_numbers(axis, most)
    axis.set_major_formatter(FuncFormatter(_gap_label))


def show_numbers(axis: Axis, most: int = 5) -> None:
    """For a logarithmic axis, which if it is short might have one label or none. Call it once all is drawn."""
    low, high = sorted(axis.get_view_interval())
    if high > 30 * low:
        axis.set_major_locator(LogLocator(numticks=most + 1))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 3)) if high > 10 * low else MaxNLocator(most - 2, min_n_ticks=2))
    axis.set_major_formatter(FuncFormatter(_number_label))
    axis.set_minor_formatter(NullFormatter())
    axis.grid(True, alpha=0.25, linewidth=0.5)


def _gap_label(gap: float, _: int) -> str:
    return f"≤{100 * gap:g}%" if np.isclose(gap, SMALLEST_GAP) else f"{100 * gap:g}%"


def _number_label(number: float, _: int) -> str:
    if number >= 1e6:
        return f"{number / 1e6:g}M"
    return f"{number / 1e3:g}k" if number >= 1e3 else f"{number:g}"
