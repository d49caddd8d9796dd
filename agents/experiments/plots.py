"""An experiment's plots, each a paper's column wide. Agents differ by line and marker as well as colour."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from rodeo_agents.experiments.plan import Arena
from rodeo_agents.experiments.summary import Group, median_interval
from rodeo_env.evaluation import LossMap
from rodeo_env.plots import COLUMN, lost_rounds_figure, paper_style, set_title

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
STYLES: dict[str, dict[str, Any]] = {
    "value-iteration": {"color": "#000000", "linestyle": "-"},
    "q-learning": {"color": "#0072B2", "linestyle": "-", "marker": "o"},
    "ppo": {"color": "#D55E00", "linestyle": "-", "marker": "s"},
    "maskable-ppo": {"color": "#E69F00", "linestyle": "-", "marker": "^"},
    "dqn": {"color": "#CC79A7", "linestyle": "-", "marker": "D"},
    "heuristic": {"color": "#009E73", "linestyle": "-."},
    "random": {"color": "#777777", "linestyle": ":"},
}
X_LABELS = {"steps": "environment steps", "seconds": "seconds of training"}
SMALLEST_GAP = 1e-5


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure
    group: Group | None = None  # for a plot of one agent


def plots(arena: Arena, groups: list[Group]) -> Iterator[Plot]:
    if any(group.learns for group in groups):
        for against in X_LABELS:
            caption = f"Exact learning curves against {against}: the median over seeds, and its 95% bootstrap interval."
            yield Plot(f"{arena.slug}-learning-{against}", caption, _learning_curves(arena, groups, against))
    caption = "The exact distribution of the rounds to pen the bull, averaged over seeds."
    yield Plot(f"{arena.slug}-rounds", caption, _distributions(arena, groups))
    for group in groups:
        score = group.typical
        if score["worst"]:
            lost = score["lost_rounds"]
            losses = LossMap(np.array(lost["finite"]), np.array(lost["infinite"]), lost["limit"])
            who = f"{group.title}, seed {score['seed']}" if group.learns else group.title
            figure = lost_rounds_figure(arena.game.corral, losses, f"{who}: rounds lost")
            caption = "Expected visits times the cost of the move made over the best one."
            caption += " This is the seed with the median gap." * (len(group.scores) > 1)
            yield Plot(f"{arena.slug}-lost-{group.kind}", caption, figure, group)


def _learning_curves(arena: Arena, groups: list[Group], against: str) -> Figure:
    with paper_style():
        figure = Figure((COLUMN, 4.4))
        top, bottom = figure.subplots(2, sharex=True)
        top.axhline(arena.t_star, color="black", linestyle="--", linewidth=1, label=f"T* = {arena.t_star:.3f}")
        for group in groups:
            if group.kind != "value-iteration":
                _curve(top, group, against, "capped_rounds", 0)
                _curve(bottom, group, against, "gap", SMALLEST_GAP)
        set_title(top, arena.label)
        top.set(xscale="log", yscale="log", ylabel=f"mean rounds, capped at {arena.limit:,}")
        top.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        top.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        bottom.set(yscale="log", xlabel=X_LABELS[against], ylabel="gap to the optimum")
        bottom.yaxis.set_major_formatter(FuncFormatter(_gap_label))
        if np.divide(*bottom.get_ylim()[::-1]) < 30:
            bottom.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        for axes in (top, bottom):
            axes.yaxis.set_minor_formatter(NullFormatter())
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.25, linewidth=0.5)
        _legend(figure, top)
    return figure


def _gap_label(gap: float, _: int) -> str:
    return f"{'≤' if np.isclose(gap, SMALLEST_GAP) else ''}{100 * gap:g}%"


def _curve(axes: Axes, group: Group, against: str, name: str, floor: float) -> None:
    style: dict[str, Any] = STYLES[group.kind] | {"label": group.title, "linewidth": 1.2}
    if not group.learns:
        axes.axhline(max(group.record[name], floor), **style)
        return
    x, samples = np.median(group.curves(against), axis=0), np.maximum(group.curves(name), floor)
    known = ~np.isnan(samples).any(axis=0)  # points from format 1 may have no gap
    x, samples = x[known], samples[:, known]
    axes.plot(x, np.median(samples, axis=0), markersize=3, markevery=0.12 if len(x) > 8 else 1, **style)
    if len(samples) > 1:
        axes.fill_between(x, *median_interval(samples), color=style["color"], alpha=0.22, linewidth=0)


def _distributions(arena: Arena, groups: list[Group]) -> Figure:
    chances = [np.mean([score["penned_in_round"] for score in group.scores], axis=0) for group in groups]
    with paper_style():
        figure = Figure((COLUMN, 4.4))
        top, bottom = figure.subplots(2, sharex=True)
        for axes in (top, bottom):
            axes.axvline(arena.t_star, color="black", linestyle="--", linewidth=1, label=f"T* = {arena.t_star:.3f}")
            axes.grid(alpha=0.25, linewidth=0.5)
        for number, (group, chance) in enumerate(zip(groups, chances, strict=True)):
            style = STYLES[group.kind] | {
                "linewidth": 1.1,
                "drawstyle": "steps-post",
                "markersize": 3,
                "markevery": _every(arena, number),
            }
            top.plot(chance.cumsum(), label=group.title, **style)
            bottom.plot(np.maximum(1 - chance.cumsum(), 1e-12), **style)
        set_title(top, arena.label)
        top.set(ylabel="chance penned by then")
        top.set_xlim(0, end := min(arena.limit, max(10, round(3 * arena.t_star))))
        bottom.set(yscale="log", xlabel="rounds", ylabel="chance not penned yet")
        bottom.set_ylim(max(1e-6, min(1 - chance[: end + 1].sum() for chance in chances) / 2), 1.5)
        _legend(figure, top)
    return figure


def _every(arena: Arena, number: int) -> tuple[int, int]:
    """Markers staggered between agents, whose curves often lie on one another."""
    return number, max(3, round(arena.t_star / 5))


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, columnspacing=1.0)
