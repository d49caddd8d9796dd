"""How a study's plots look: a paper's column wide, with lines that differ in grey too."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.reporting.palette import is_reference, placed
from rodeo_env.plots import COLUMN, Figure

# Most are Okabe and Ito's or Tol's, which stay apart under the common kinds of colour blindness.
STRONG = ("#0072B2", "#D55E00", "#009E73", "#EE3377", "#E69F00", "#000000", "#8844DD", "#882255")
MUTED = ("#8FA3B8", "#BFA08C", "#93AD9B", "#6E6E6E", "#B5B08A", "#A999B3", "#9A9A9A", "#C2C2C2")
MARKERS = "osD^vPX*<>hpd"
DASHES = ("-", (0, (5, 1.5)), (0, (6, 1.5, 1, 1.5)), (0, (1.4, 0.9)), (0, (2.8, 1.6)))
SMALLEST_GAP = 1e-5
LETTERS_IN_A_COLUMN, LEGEND_LINE = 58, 0.135  # the second in inches

Styles = dict[str, dict[str, Any]]  # by the agent's name


def styles_for(specs: Iterable[AgentSpec]) -> Styles:
    """Give reference agents muted colours and hollow markers, and the others strong colours and filled ones."""
    styles = {}
    for name, agent in placed(specs).items():
        assert agent.palette_place is not None
        if is_reference(agent):
            styles[name] = _style(agent.palette_place, MUTED) | {"linewidth": 0.9, "markerfacecolor": "white"}
        else:
            styles[name] = _style(agent.palette_place, STRONG) | {"linewidth": 1.2, "zorder": 2.5}
    return styles


def _style(place: int, colours: tuple[str, ...]) -> dict[str, Any]:
    """Choose a line's looks. No two of 13 places share a marker, and no two of 65 a dash as well."""
    return {
        "color": colours[place % len(colours)],
        "marker": MARKERS[place % len(MARKERS)],
        "linestyle": DASHES[place % len(DASHES)],
        "markersize": 3.5,
        "markeredgewidth": 0.7,
        "markevery": (0.03 + place * 0.07 % 0.2, 0.2),  # staggered, since curves often lie on one another
    }


def add_legend(figure: Figure, panels: Iterable[Axes]) -> None:
    """Below the panels. The figure grows to hold it, so that they keep their size."""
    lines: dict[str, Line2D] = {}
    for line in (line for axes in panels for line in axes.get_lines()):
        if not str(line.get_label()).startswith("_child"):
            lines.setdefault(textwrap.fill(str(line.get_label()), LETTERS_IN_A_COLUMN - 10), line)
    longest = max((len(part) for label in lines for part in label.splitlines()), default=0)
    columns = int(np.clip(LETTERS_IN_A_COLUMN // (longest + 7), 1, 3))
    rows = -(-sum(label.count("\n") + 1 for label in lines) // columns)
    figure.set_size_inches(COLUMN, figure.get_figheight() + LEGEND_LINE * rows)
    spacing = {"columnspacing": 0.8, "handlelength": 2.2, "handletextpad": 0.5, "labelspacing": 0.35}
    legend = figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, fontsize=7, **spacing)
    for text in legend.get_texts():
        text.set_parse_math(False)


def show_gaps(axis: Axis, floor: float, most: int = 5) -> None:
    """Label a logarithmic axis in percent. Smaller gaps than `floor` were drawn at it, and its label says so."""
    show_numbers(axis, most)
    low, high = sorted(axis.get_view_interval())
    if low <= floor:
        clear_of_floor = floor * (high / low) ** (0.7 / most)
        axis.set_ticks([floor, *(tick for tick in axis.get_majorticklocs() if clear_of_floor < tick <= high)])
    axis.set_major_formatter(FuncFormatter(lambda gap, _: f"{'≤' if gap == floor else ''}{100 * gap:,g}%"))


def show_numbers(axis: Axis, most: int = 5) -> None:
    """For a logarithmic axis, which if it is short might have one label or none. Call it once all is drawn."""
    low, high = sorted(axis.get_view_interval())
    if high > 30 * low:
        axis.set_major_locator(LogLocator(numticks=most + 1))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 3)) if high > 10 * low else MaxNLocator(most - 2, min_n_ticks=2))
    axis.set_major_formatter(FuncFormatter(_number_label))
    axis.set_minor_locator(NullLocator())
    axis.grid(True, alpha=0.25, linewidth=0.5)


def _number_label(number: float, _: int) -> str:
    if number >= 1e6:
        return f"{number / 1e6:g}M"
    return f"{number / 1e3:g}k" if number >= 1e3 else f"{number:g}"
