"""An experiment's plots, most of them a paper's column wide. Agents differ by line and marker as well as colour."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from rodeo_agents.experiments.aggregate import (
    interquartile_mean,
    interquartile_spread,
    median_spread,
    performance_profile,
)
from rodeo_agents.experiments.arena import Arena, slug_of
from rodeo_agents.experiments.summary import Group, complete, gap_tables
from rodeo_agents.experiments.unseen import CURVE_LEVELS
from rodeo_env.evaluation import LossMap
from rodeo_env.plots import COLUMN, Figure, lost_rounds_figure, paper_style, set_title

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
STYLES: dict[str, dict[str, Any]] = {
    "value-iteration": {"color": "#000000", "linestyle": "-"},
    "q-learning": {"color": "#0072B2", "linestyle": "-", "marker": "o"},
    "ppo": {"color": "#D55E00", "linestyle": "-", "marker": "s"},
    "maskable-ppo": {"color": "#E69F00", "linestyle": "-", "marker": "^"},
    "levels-ppo": {"color": "#D55E00", "linestyle": "-", "marker": "s"},
    "dqn": {"color": "#CC79A7", "linestyle": "-", "marker": "D"},
    "heuristic": {"color": "#009E73", "linestyle": "-."},
    "random": {"color": "#777777", "linestyle": ":"},
}
OWN_COLOURS, OWN_MARKERS = ("#56B4E9", "#882255", "#999933", "#332288", "#44AA99"), "vPX*h<>"
X_LABELS = {"steps": "environment steps", "seconds": "seconds of training"}
SMALLEST_GAP = 1e-5
OVER_SEEDS = "the median over seeds, and their range or, from six seeds on, its 95% interval."


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure
    arena: Arena | None = None  # for a plot of one game
    group: Group | None = None  # for a plot of one agent there


Styles = dict[str, dict[str, Any]]  # by the agent's name


def plots(groups: list[Group]) -> Iterator[Plot]:
    styles, unused, others = Styles(), dict(STYLES), count()
    for name, kind in {group.entrant.name: group.entrant.kind for group in groups}.items():
        if not (style := unused.pop(kind or "", None)):
            at = next(others)
            style = {"color": OWN_COLOURS[at % 5], "linestyle": "--", "marker": OWN_MARKERS[at % 7]}
        styles[name] = style
    if by_agent := complete(groups):
        caption = "The interquartile mean of the gap over all games, with the range or the interval of the table."
        yield Plot("all-games-gap", caption, _interquartile_means(by_agent, styles))
        caption = "Performance profiles: the share of the runs, over all games, that end within each gap."
        yield Plot("all-games-profiles", caption, _profiles(by_agent, styles))
    for arena in dict.fromkeys(group.arena for group in groups):
        yield from _plots_of(arena, [group for group in groups if group.arena == arena], styles)


def _plots_of(arena: Arena, groups: list[Group], styles: Styles) -> Iterator[Plot]:
    for name in dict.fromkeys(name for group in groups for name in group.entrant.setting):
        arms = [group for group in groups if name in group.entrant.setting]
        caption = f"The final gap against {name}: {OVER_SEEDS}"
        yield Plot(f"{arena.slug}-sweep-{slug_of(name)}", caption, _sweep(arena, arms, name, styles), arena)
    for against in X_LABELS:
        if any(getattr(group, f"equal_{against}") for group in groups):
            caption = f"Learning curves against {against}: {OVER_SEEDS}"
            caption += f" They are taken on the first {CURVE_LEVELS} test levels of each kind." * bool(arena.test)
            figure = _learning_curves(arena, groups, against, styles)
            yield Plot(f"{arena.slug}-learning-{against}", caption, figure, arena)
    if critics := [group for group in groups if len(group.curves("critic_error", "steps")[0])]:
        caption = "The critic's error beside the gap. It is left out where it is infinite, or not in the env's rewards."
        yield Plot(f"{arena.slug}-critic", caption, _critic_errors(arena, critics, styles), arena)
    caption = "The distribution of the rounds to pen the bull, averaged over seeds."
    yield Plot(f"{arena.slug}-rounds", caption, _distributions(arena, groups, styles), arena)
    for group in groups:
        score = group.typical
        if score["worst"]:
            lost = score["lost_rounds"]
            losses = LossMap(np.array(lost["finite"]), np.array(lost["infinite"]), lost["limit"])
            who = f"{group.title}, seed {score['seed']}" if group.learns else group.title
            figure = lost_rounds_figure(arena.game.corral, losses, f"Rounds lost by {who}")
            caption = "Expected visits times the cost of the move made over the best one."
            caption += " This is the seed with the median gap." * (len(group.scores) > 1)
            yield Plot(f"{arena.slug}-lost-{group.slug}", caption, figure, arena, group)


def _interquartile_means(by_agent: dict[str, list[Group]], styles: Styles) -> Figure:
    gaps = gap_tables(by_agent)
    means = {kind: max(float(interquartile_mean(own)), SMALLEST_GAP) for kind, own in gaps.items()}
    ranked = sorted(means, key=means.__getitem__, reverse=True)
    with paper_style():
        figure = Figure((1.5 * COLUMN, 2.7))
        axes = figure.subplots()
        for row, kind in enumerate(ranked):
            ends = np.maximum((interquartile_spread(gaps[kind]) or (means[kind],) * 2)[:2], SMALLEST_GAP)
            axes.plot(ends, (row, row), color=styles[kind]["color"], linewidth=6, alpha=0.35, solid_capstyle="butt")
            axes.plot(means[kind], row, color=styles[kind]["color"], marker=styles[kind].get("marker", "o"))
        axes.set_yticks(range(len(ranked)), [by_agent[kind][0].title for kind in ranked], parse_math=False)
        axes.set(xscale="log", xlabel="interquartile mean of the gap (lower is better)", ylim=(-0.6, len(ranked) - 0.4))
        _show_gaps(axes.xaxis)
        axes.grid(alpha=0.25, linewidth=0.5, axis="x")
    return figure


def _profiles(by_agent: dict[str, list[Group]], styles: Styles) -> Figure:
    worst = max(group.by_seed["gap"].max() for groups in by_agent.values() for group in groups)
    thresholds = np.geomspace(SMALLEST_GAP, max(2 * worst, 0.1), 400)
    with paper_style():
        figure = Figure((1.5 * COLUMN, 2.7))
        axes = figure.subplots()
        for number, (kind, groups) in enumerate(by_agent.items()):
            shares = performance_profile([group.by_seed["gap"] for group in groups], thresholds)
            axes.plot(
                thresholds, shares, label=groups[0].title, markersize=3, markevery=(7 * number, 40), **styles[kind]
            )
        axes.set(xscale="log", xlabel="gap", ylabel="share of runs within it", ylim=(-0.03, 1.03))
        _show_gaps(axes.xaxis)
        axes.grid(alpha=0.25, linewidth=0.5)
        _legend(figure, axes)
    return figure


def _sweep(arena: Arena, arms: list[Group], name: str, styles: Styles) -> Figure:
    """A line for each agent and each combination of its other swept settings."""
    values = list(dict.fromkeys(arm.entrant.setting[name] for arm in arms))
    are_numbers = all(type(value) in (int, float) for value in values)
    places = {value: value if are_numbers else at for at, value in enumerate(values)}
    lines: dict[str, list[Group]] = {}
    for arm in sorted(arms, key=lambda arm: places[arm.entrant.setting[name]]):
        rest = replace(arm.entrant, setting={key: value for key, value in arm.entrant.setting.items() if key != name})
        lines.setdefault(rest.title, []).append(arm)
    with paper_style():
        figure = Figure((COLUMN, 4.4))
        axes = figure.subplots()
        for title, line in lines.items():
            x, style = [places[arm.entrant.setting[name]] for arm in line], styles[line[0].entrant.name]
            gaps, lows, highs = np.maximum(
                [[arm.record["gap"], *median_spread(arm.by_seed["gap"])[:2]] for arm in line], SMALLEST_GAP
            ).T
            axes.plot(x, gaps, label=title, markersize=4, **style)
            axes.vlines(x, lows, highs, color=style["color"], alpha=0.35, linewidth=4)
        set_title(axes, arena.label)
        is_wide = are_numbers and 0 < 8 * min(values) <= max(values)
        axes.set(xscale="log" if is_wide else "linear", yscale="log", ylabel="final gap to the optimum")
        axes.set_xlabel(name, parse_math=False)
        axes.set_xticks(list(places.values()), list(map(str, values)), parse_math=False)
        _finish_curves(figure, axes, axes)
    return figure


def _critic_errors(arena: Arena, groups: list[Group], styles: Styles) -> Figure:
    with paper_style():
        figure = Figure((COLUMN, 4.4))
        top, bottom = figure.subplots(2, sharex=True)
        for group in groups:
            _curve(top, group, "steps", "critic_error", 1e-6, styles)
            _curve(bottom, group, "steps", "gap", SMALLEST_GAP, styles)
        set_title(top, arena.label)
        top.set(xscale="log", yscale="log", ylabel="critic error, in rewards")
        top.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        bottom.set(yscale="log", xlabel=X_LABELS["steps"], ylabel="gap to the optimum")
        _finish_curves(figure, top, bottom)
    return figure


def _learning_curves(arena: Arena, groups: list[Group], against: str, styles: Styles) -> Figure:
    with paper_style():
        figure = Figure((COLUMN, 4.4))
        top, bottom = figure.subplots(2, sharex=True)
        top.axhline(arena.t_star, color="black", linestyle="--", linewidth=1, label=f"T* = {arena.t_star:.3f}")
        for group in groups:
            if group.entrant.kind != "value-iteration":
                _curve(top, group, against, "capped_rounds", 0, styles)
                _curve(bottom, group, against, "gap", SMALLEST_GAP, styles)
        set_title(top, arena.label)
        top.set(xscale="log", yscale="log", ylabel=f"mean rounds, capped at {arena.limit:,}")
        top.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        top.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        bottom.set(yscale="log", xlabel=X_LABELS[against], ylabel="gap to the optimum")
        if np.divide(*bottom.get_xlim()[::-1]) < 30:  # else it might have no label at all
            bottom.xaxis.set(
                major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=FuncFormatter(lambda x, _: f"{x:,.10g}")
            )
        _finish_curves(figure, top, bottom)
    return figure


def _finish_curves(figure: Figure, top: Axes, bottom: Axes) -> None:
    _show_gaps(bottom.yaxis)
    for axes in (top, bottom):
        _fill_in_ticks(axes.yaxis)
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25, linewidth=0.5)
    _legend(figure, top)


def _fill_in_ticks(axis: Axis) -> None:
    """A short logarithmic axis might have one label, or none."""
    low, high = axis.get_view_interval()
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 6 * low else MaxNLocator(4))


def _show_gaps(axis: Axis) -> None:
    _fill_in_ticks(axis)
    axis.set_major_formatter(FuncFormatter(_gap_label))
    axis.set_minor_formatter(NullFormatter())


def _gap_label(gap: float, _: int) -> str:
    return f"{'≤' if np.isclose(gap, SMALLEST_GAP) else ''}{100 * gap:g}%"


def _curve(axes: Axes, group: Group, against: str, name: str, floor: float, styles: Styles) -> None:
    style: dict[str, Any] = styles[group.entrant.name] | {"label": group.title, "linewidth": 1.2}
    if not group.learns:
        style.pop("marker", None)
        axes.axhline(max(group.record[name], floor), **style)
        return
    x, samples = group.curves(name, against)
    if not len(x):
        return
    samples = np.maximum(samples, floor)
    axes.plot(x, np.median(samples, axis=0), markersize=3, markevery=0.12 if len(x) > 8 else 1, **style)
    if len(samples) > 1:
        axes.fill_between(x, *median_spread(samples)[:2], color=style["color"], alpha=0.22, linewidth=0)


def _distributions(arena: Arena, groups: list[Group], styles: Styles) -> Figure:
    chances = [np.mean([score["penned_in_round"] for score in group.scores], axis=0) for group in groups]
    with paper_style():
        figure = Figure((COLUMN, 4.4))
        top, bottom = figure.subplots(2, sharex=True)
        for axes in (top, bottom):
            axes.axvline(arena.t_star, color="black", linestyle="--", linewidth=1, label=f"T* = {arena.t_star:.3f}")
            axes.grid(alpha=0.25, linewidth=0.5)
        for number, (group, chance) in enumerate(zip(groups, chances, strict=True)):
            style = styles[group.entrant.name] | {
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
    lines = [line for line in axes.get_lines() if not str(line.get_label()).startswith("_child")]
    labels = [str(line.get_label()) for line in lines]
    columns = int(np.clip(figure.get_figwidth() * 16 // (max(map(len, labels), default=0) + 6), 1, 4))
    for text in figure.legend(lines, labels, loc="outside lower center", ncols=columns, columnspacing=1.0).get_texts():
        text.set_parse_math(False)
