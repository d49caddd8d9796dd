"""A study's plots."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from rodeo_agents.studies.planning.tasks import Task, slug_of
from rodeo_agents.studies.planning.unseen import CURVE_LEVELS
from rodeo_agents.studies.reporting import aggregate
from rodeo_agents.studies.reporting.digits import rounded_percent
from rodeo_agents.studies.reporting.palette import is_reference
from rodeo_agents.studies.reporting.styles import SMALLEST_GAP, Styles, add_legend, show_gaps, show_numbers, styles_for
from rodeo_agents.studies.reporting.summary import Group, agents_by_budget, by_game, complete, gap_tables
from rodeo_env.plots import COLUMN, Figure, lost_rounds_figure, paper_style, set_title

X_LABELS = {"steps": "environment steps", "seconds": "seconds of training"}
GAP_LABEL = "gap to the optimum"
OVER_SEEDS = "the median over seeds, and their range or, from six seeds on, its 95% interval."
OPTIMUM: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}
ROOM_BELOW = 5  # times; a reference agent is drawn to scale at least so far below the best of the others
HIGHEST_FLOOR = 0.1  # a larger gap is not near zero, however poor the other agents are


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure
    task: Task | None = None  # for a plot of one game
    group: Group | None = None  # for a plot of one agent there


class Curve(NamedTuple):
    group: Group
    x: np.ndarray
    samples: np.ndarray  # a row for each seed


def plots(groups: list[Group]) -> Iterator[Plot]:
    styles, games = styles_for(group.spec for group in groups), by_game(groups)
    with paper_style():
        if by_agent := complete(groups):
            caption = "The interquartile mean of the final gap over all games, with the range or interval of the table."
            yield Plot("all-games-gap", caption, _interquartile_means(by_agent, styles))
            caption = "Performance profiles: the share of the runs, over all games, that end within each gap."
            yield Plot("all-games-profiles", caption, _profiles(by_agent, styles))
        if learned := {task: own for task, own in games.items() if _with_curves(own, "gap", "steps")}:
            yield Plot("all-games-curves", f"Each game's learning curves: {OVER_SEEDS}", _all_curves(learned, styles))
        for task, own in games.items():
            yield from _plots_of(task, own, styles)


def _plots_of(task: Task, groups: list[Group], styles: Styles) -> Iterator[Plot]:
    for name in dict.fromkeys(name for group in groups for name in group.spec.setting):
        arms = [group for group in groups if name in group.spec.setting]
        caption = f"The final gap against {name}: {OVER_SEEDS}"
        yield Plot(f"{task.slug}-sweep-{slug_of(name)}", caption, _sweep(task, arms, name, styles), task)
    for against in X_LABELS:
        if _with_curves(groups, "gap", against):
            caption = f"Learning curves against {against}: {OVER_SEEDS}"
            if task.test:
                caption += (
                    f" They are taken on the first {min(CURVE_LEVELS, task.test.count)} test levels of each kind."
                )
            figure = _learning_curves(task, groups, against, styles)
            yield Plot(f"{task.slug}-learning-{against}", caption, figure, task)
    if critics := _with_curves(groups, "critic_error", "steps"):
        caption = (
            "The critic's error and its bias, in rewards, beside the gap. A bias above zero is overestimation. They "
            "are left out where they are infinite, or not in the env's rewards."
        )
        yield Plot(f"{task.slug}-critic", caption, _critic_errors(task, critics, styles), task)
    caption = "The distribution of the rounds to pen the bull, averaged over seeds."
    yield Plot(f"{task.slug}-rounds", caption, _distributions(task, groups, styles), task)
    for group in (group for group in groups if group.typical["worst"] and not group.spec.is_published):
        lost = group.typical["lost_rounds"]
        finite, infinite = np.array(lost["finite"]), np.array(lost["infinite"])
        title = f"Rounds lost by {group.typical_title}"
        figure = lost_rounds_figure(task.game.corral, finite, infinite, lost["limit"], title)
        caption = "Expected visits times the cost of the move made over the best one."
        if len(group.scores) > 1:
            caption += " This is the seed with the median gap."
        yield Plot(f"{task.slug}-lost-{group.slug}", caption, figure, task, group)


def _with_curves(groups: list[Group], metric: str, against: str) -> list[Group]:
    return [group for group in groups if len(group.curves(metric, against)[0])]


def _floor(gaps: Iterable[tuple[Group, np.ndarray]]) -> float:
    """Choose the smallest gap that is drawn to scale, so that a reference agent near zero leaves the others room."""
    least = min((own.min() for group, own in gaps if own.size and not is_reference(group.spec)), default=0)
    power_of_ten = 10.0 ** math.floor(math.log10(max(least / ROOM_BELOW, SMALLEST_GAP)))
    return float(np.clip(power_of_ten, SMALLEST_GAP, HIGHEST_FLOOR))


def _interquartile_means(by_agent: dict[str, list[Group]], styles: Styles) -> Figure:
    gaps = gap_tables(by_agent)
    means = {name: float(aggregate.interquartile_mean(own)) for name, own in gaps.items()}
    ends = {name: np.array((aggregate.interquartile_spread(gaps[name]) or [means[name]] * 2)[:2]) for name in gaps}
    floor = _floor((by_agent[name][0], own) for name, own in ends.items())
    # Sorting all the agents together would rank learners that were given different budgets.
    peers = agents_by_budget([group for own in by_agent.values() for group in own])
    ranked = [name for names in peers.values() for name in sorted(names, key=means.__getitem__)][::-1]
    budgets_differ = sum(map(any, peers)) > 1
    labels = [_agent_label(by_agent[name], budgets_differ) for name in ranked]
    figure = Figure((COLUMN, 0.7 + len(ranked) * (0.08 + 0.11 * max(label.count("\n") + 1 for label in labels))))
    axes = figure.subplots()
    for row, name in enumerate(ranked):
        bar = np.maximum(ends[name], floor)
        axes.plot(bar, (row, row), color=styles[name]["color"], linewidth=6, alpha=0.35, solid_capstyle="butt")
        style: dict[str, Any] = dict(styles[name], markersize=4.5, markevery=None)
        axes.plot(max(means[name], floor), row, **style)
        axes.text(1.03, row, rounded_percent(means[name]), size=7, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(ranked)), labels, parse_math=False)
    axes.set(xscale="log", xlabel="interquartile mean gap", ylim=(-0.6, len(ranked) - 0.4))
    show_gaps(axes.xaxis, floor, most=4)
    return figure


def _agent_label(own: list[Group], with_budget: bool) -> str:
    label = textwrap.fill(own[0].title, 24)
    budgets = [group.budget for group in own if group.budget]
    if not with_budget or not budgets:
        return label
    at_most = "up to " if len(set(budgets)) > 1 else ""
    return f"{label}\n{at_most}{max(budgets):,} steps"


def _profiles(by_agent: dict[str, list[Group]], styles: Styles) -> Figure:
    gaps = gap_tables(by_agent)
    runs = [(group, group.by_seed["gap"]) for own in by_agent.values() for group in own]
    least = max(_floor(runs), min(own.min() for _, own in runs) / 2)
    most = max(2 * max(own.max() for _, own in runs), 0.1)
    thresholds = np.geomspace(least, most, 400)
    figure = Figure((COLUMN, 2.2))
    axes = figure.subplots()
    for name, table in gaps.items():
        axes.plot(
            thresholds, aggregate.performance_profile(table, thresholds), label=by_agent[name][0].title, **styles[name]
        )
    axes.set(xscale="log", xlabel="gap", ylabel="share of runs within it", ylim=(-0.03, 1.03))
    show_gaps(axes.xaxis, SMALLEST_GAP)
    add_legend(figure, [axes])
    return figure


def _all_curves(games: dict[Task, list[Group]], styles: Styles) -> Figure:
    columns = 1 if len(games) <= 3 else 2
    rows = -(-len(games) // columns)
    figure = Figure((COLUMN, 0.3 + rows * (1.6 if columns == 1 else 1.25)))
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(games))]
    for axes, (task, groups) in zip(panels, games.items(), strict=True):
        _draw_gaps(axes, groups, "steps", styles, most=4)
        set_title(axes, textwrap.fill(task.label, 40 // columns))
        show_numbers(axes.xaxis, most=5 - columns)
    for axes in panels[-columns:]:
        axes.set_xlabel(X_LABELS["steps"])
    for axes in panels[::columns]:
        axes.set_ylabel("gap")
    add_legend(figure, panels)
    return figure


def _sweep(task: Task, arms: list[Group], name: str, styles: Styles) -> Figure:
    """A line for each agent and each combination of its other swept settings."""
    values = list(dict.fromkeys(arm.spec.setting[name] for arm in arms))
    are_numbers = all(type(value) in (int, float) for value in values)
    places = {value: value if are_numbers else at for at, value in enumerate(values)}
    lines: dict[str, list[Group]] = {}
    for arm in sorted(arms, key=lambda arm: places[arm.spec.setting[name]]):
        lines.setdefault(_title_apart_from(arm, name), []).append(arm)
    figure = Figure((COLUMN, 2.4))
    axes = figure.subplots()
    for title, line in lines.items():
        x, style = [places[arm.spec.setting[name]] for arm in line], dict(styles[line[0].spec.name])
        style["markevery"] = 1
        scores = [[arm.record["gap"], *aggregate.median_spread(arm.by_seed["gap"])[:2]] for arm in line]
        gaps, lows, highs = np.maximum(scores, SMALLEST_GAP).T
        axes.plot(x, gaps, label=title, **style)
        axes.vlines(x, lows, highs, color=style["color"], alpha=0.35, linewidth=4)
    set_title(axes, task.label)
    is_wide = are_numbers and 0 < 8 * min(values) <= max(values)
    axes.set(xscale="log" if is_wide else "linear", yscale="log", ylabel=f"final {GAP_LABEL}")
    axes.set_xlabel(name, parse_math=False)
    axes.set_xticks(
        list(places.values()), list(map(str, values)), parse_math=False, rotation=90 if len(values) > 5 else 0
    )
    axes.set_xticks([], minor=True)
    show_gaps(axes.yaxis, SMALLEST_GAP)
    add_legend(figure, [axes])
    return figure


def _title_apart_from(arm: Group, name: str) -> str:
    spec = arm.spec
    rest = replace(spec, setting={key: value for key, value in spec.setting.items() if key != name}, alias=None)
    if spec.alias and spec.alias.endswith(spec.suffix):  # the whole sweep has been renamed
        return spec.alias.removesuffix(spec.suffix) + rest.suffix
    return rest.title


def _critic_errors(task: Task, groups: list[Group], styles: Styles) -> Figure:
    biased = _with_curves(groups, "critic_bias", "steps")  # runs of earlier releases have none
    figure, panels = _over_gaps(task, groups, "steps", 2 if biased else 1, styles)
    _draw_curves(panels[0], _visible_curves(groups, "steps", "critic_error"), styles, SMALLEST_GAP)
    panels[0].set(yscale="log", ylabel="critic error")
    show_numbers(panels[0].yaxis)
    if biased:
        _draw_curves(panels[1], _visible_curves(groups, "steps", "critic_bias"), styles)
        panels[1].axhline(0, **OPTIMUM)
        panels[1].set_ylabel("critic bias")
        panels[1].yaxis.grid(True, alpha=0.25, linewidth=0.5)
    add_legend(figure, panels)
    return figure


def _learning_curves(task: Task, groups: list[Group], against: str, styles: Styles) -> Figure:
    figure, [top] = _over_gaps(task, groups, against, 1, styles)
    _draw_curves(top, _visible_curves(groups, against, "capped_rounds"), styles)
    top.axhline(task.t_star, label=f"T* = {task.t_star:.3f}", **OPTIMUM)
    top.set(yscale="log", ylabel=f"mean rounds, capped at {task.limit:,}")
    top.set_ylim(bottom=0.9 * min(task.t_star, top.get_ylim()[0]))
    show_numbers(top.yaxis)
    add_legend(figure, [top])
    return figure


def _over_gaps(task: Task, groups: list[Group], against: str, count: int, styles: Styles) -> tuple[Figure, list[Axes]]:
    """Draw the curves of the gap, and return so many empty panels above them."""
    figure = Figure((COLUMN, 3 + 0.8 * count))
    *panels, bottom = figure.subplots(count + 1, sharex=True)
    _draw_gaps(bottom, groups, against, styles)
    set_title(panels[0], task.label)
    bottom.set(xlabel=X_LABELS[against], ylabel=GAP_LABEL)
    for axes in (*panels, bottom):
        show_numbers(axes.xaxis)
    return figure, panels


def _draw_gaps(axes: Axes, groups: list[Group], against: str, styles: Styles, most: int = 5) -> None:
    curves = _visible_curves(groups, against, "gap")
    floor = _floor((curve.group, curve.samples) for curve in curves)
    _draw_curves(axes, curves, styles, floor)
    first, last = _span(groups, against)
    axes.set(xscale="log", yscale="log", xlim=(first / 1.1, last * 1.1))
    show_gaps(axes.yaxis, floor, most)


def _span(groups: list[Group], against: str) -> tuple[float, float]:
    """Find the steps or seconds that the user's runs cover, which published runs may go far beyond."""
    learners = _with_curves(groups, "gap", against)
    own = [group for group in learners if not group.spec.is_published]
    x = np.concatenate([group.curves("gap", against)[0] for group in own or learners])
    return min(x.min(), x.max() / 10), x.max()


def _visible_curves(groups: list[Group], against: str, metric: str) -> list[Curve]:
    """Cut each agent's curve to the span that is shown. That of an agent that does not learn is level."""
    first, last = _span(groups, against)
    curves = []
    for group in groups:
        if group.learns:
            x, samples = group.curves(metric, against)
            if len(x) and x[0] <= last:
                shown = slice(max(0, x.searchsorted(first) - 1), x.searchsorted(last) + 1)
                curves.append(Curve(group, x[shown], samples[:, shown]))
        elif group.spec.kind != "value-iteration":
            curves.append(Curve(group, np.geomspace(first, last, 50), np.full((1, 50), group.record[metric])))
    return curves


def _draw_curves(axes: Axes, curves: list[Curve], styles: Styles, floor: float = -math.inf) -> None:
    for group, x, samples in curves:
        y = np.maximum(samples, floor)
        style = styles[group.spec.name]
        if len(x) < 6:
            style = dict(style, markevery=1)
        axes.plot(x, np.median(y, axis=0), label=group.title, **style)
        if len(y) > 1:
            axes.fill_between(x, *aggregate.median_spread(y)[:2], color=style["color"], alpha=0.15, linewidth=0)


def _distributions(task: Task, groups: list[Group], styles: Styles) -> Figure:
    end, figure = min(task.limit, max(10, round(3 * task.t_star))), Figure((COLUMN, 3.8))
    chances = [
        np.mean([score["penned_in_round"] for score in each.scores], axis=0).cumsum()[: end + 1] for each in groups
    ]
    top, bottom = figure.subplots(2, sharex=True)
    for axes in (top, bottom):
        axes.axvline(task.t_star, label=f"T* = {task.t_star:.3f}", **OPTIMUM)
        axes.grid(alpha=0.25, linewidth=0.5)
    for group, chance in zip(groups, chances, strict=True):
        top.plot(chance, label=group.title, drawstyle="steps-post", **styles[group.spec.name])
        bottom.plot(np.maximum(1 - chance, 1e-12), drawstyle="steps-post", **styles[group.spec.name])
    set_title(top, task.label)
    top.set(ylabel="chance penned by then", xlim=(0, end))
    bottom.set(yscale="log", xlabel="rounds", ylabel="chance not penned yet")
    bottom.set_ylim(max(1e-6, min(1 - chance[-1] for chance in chances) / 2), 1.5)
    show_numbers(bottom.yaxis)
    add_legend(figure, [top])
    return figure
