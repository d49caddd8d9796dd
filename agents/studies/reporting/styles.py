"""The lines, legends and axes of a study's plots, which fit a paper's column and can be read in grey."""

import math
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
SMALLEST_GAP = 1e-5  # that a logarithmic axis shows
LETTERS_PER_COLUMN = 58  # that fit the width of a paper's column in a legend
LEGEND_LINE_HEIGHT = 0.135  # in inches

Styles = dict[str, dict[str, Any]]  # the keywords of `Axes.plot`, by the agent's name


def styles_for(specs: Iterable[AgentSpec]) -> Styles:
    """Return each agent's line style. Reference agents get muted colours and hollow markers, to set them apart."""
    styles = {}
    for name, spec in placed(specs).items():
        assert spec.palette_place is not None
        if is_reference(spec):
            styles[name] = _line_style(spec.palette_place, MUTED) | {"linewidth": 0.9, "markerfacecolor": "white"}
        else:
            styles[name] = _line_style(spec.palette_place, STRONG) | {"linewidth": 1.2, "zorder": 2.5}
    return styles


def _line_style(place: int, colours: tuple[str, ...]) -> dict[str, Any]:
    """Return the style of a place in a palette. No two of 13 places share a marker, and no two of 65 a dash as well."""
    return {
        "color": colours[place % len(colours)],
        "marker": MARKERS[place % len(MARKERS)],
        "linestyle": DASHES[place % len(DASHES)],
        "markersize": 3.5,
        "markeredgewidth": 0.7,
        "markevery": (0.03 + place * 0.07 % 0.2, 0.2),  # staggered, since curves often lie on one another
    }


def add_legend(figure: Figure, panels: Iterable[Axes]) -> None:
    """Add one legend below the panels. The figure grows to hold it, so that they keep their size."""
    lines = _labelled_lines(panels)
    longest = max((len(text) for text in "\n".join(lines).splitlines()), default=0)
    # The 7 is the room, in letters, for an entry's line and spacing.
    columns = int(np.clip(LETTERS_PER_COLUMN // (longest + 7), 1, 3))
    text_lines = sum(label.count("\n") + 1 for label in lines)
    rows = math.ceil(text_lines / columns)
    figure.set_size_inches(COLUMN, figure.get_figheight() + LEGEND_LINE_HEIGHT * rows)
    legend = figure.legend(
        lines.values(),
        lines.keys(),
        loc="outside lower center",
        ncols=columns,
        fontsize=7,
        columnspacing=0.8,
        handlelength=2.2,
        handletextpad=0.5,
        labelspacing=0.35,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _labelled_lines(panels: Iterable[Axes]) -> dict[str, Line2D]:
    """Return the first line with each label, by that label wrapped to fit a legend."""
    lines: dict[str, Line2D] = {}
    for axes in panels:
        for line in axes.get_lines():
            label = str(line.get_label())
            if not label.startswith("_child"):  # Matplotlib's name for a line without a label
                lines.setdefault(textwrap.fill(label, LETTERS_PER_COLUMN - 10), line)
    return lines


def format_gap_axis(axis: Axis, floor: float, max_ticks: int = 5) -> None:
    """Label a logarithmic axis in percent. Gaps below `floor` were drawn at it, so a tick there gets a "≤"."""
    format_log_axis(axis, max_ticks)
    low, high = sorted(axis.get_view_interval())
    if low <= floor:
        clear_of_floor = floor * (high / low) ** (0.7 / max_ticks)  # a lower tick's label would touch the floor's
        ticks = [tick for tick in axis.get_majorticklocs() if clear_of_floor < tick <= high]
        axis.set_ticks([floor, *ticks])

    def gap_label(gap: float, _: int) -> str:
        prefix = "≤" if gap == floor else ""
        return f"{prefix}{100 * gap:,g}%"

    axis.set_major_formatter(FuncFormatter(gap_label))


def format_log_axis(axis: Axis, max_ticks: int = 5) -> None:
    """Give a logarithmic axis a grid and plain labels, such as "30k". Call it once everything is drawn.

    With Matplotlib's own ticks, a short axis might have one label or none.
    """
    low, high = sorted(axis.get_view_interval())
    if high > 30 * low:
        axis.set_major_locator(LogLocator(numticks=max_ticks + 1))
    elif high > 10 * low:
        axis.set_major_locator(LogLocator(subs=(1, 3)))
    else:
        axis.set_major_locator(MaxNLocator(max_ticks - 2, min_n_ticks=2))
    axis.set_major_formatter(FuncFormatter(_number_label))
    axis.set_minor_locator(NullLocator())
    axis.grid(True, alpha=0.25, linewidth=0.5)


def _number_label(number: float, _: int) -> str:
    if number >= 1e6:
        return f"{number / 1e6:g}M"
    if number >= 1e3:
        return f"{number / 1e3:g}k"
    return f"{number:g}"
