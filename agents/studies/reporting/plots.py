"""A study's plots: learning curves, sweeps, critics' errors, rounds to pen the bull, and results over all games."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from rodeo_agents.studies.planning.tasks import Task, slug_of
from rodeo_agents.studies.planning.unseen import CURVE_LEVELS
from rodeo_agents.studies.reporting import aggregate
from rodeo_agents.studies.reporting.digits import counted, rounded_percent
from rodeo_agents.studies.reporting.palette import is_reference
from rodeo_agents.studies.reporting.styles import (
    SMALLEST_GAP,
    Styles,
    add_legend,
    format_gap_axis,
    format_log_axis,
    styles_for,
)
from rodeo_agents.studies.reporting.summary import Group, agents_by_league, agents_on_every_game, by_game, gaps_by_agent
from rodeo_env.plots import COLUMN, Figure, lost_rounds_figure, paper_style, set_title

X_LABELS = {"steps": "environment steps", "seconds": "seconds of training"}
GAP_LABEL = "gap to the optimum"
GUIDE_LINE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}  # at T*, or at zero
ROOM_BELOW = 5  # a reference agent is drawn to scale down to the others' best gap divided by this
FALLEN = 2 / 3  # a curve has begun to fall when its gap is below this share of its first
HIGHEST_FLOOR = 0.1  # a larger gap is not near zero, however poor the other agents are


class Plot(NamedTuple):
    """A drawn figure, with its caption and what it is about."""

    name: str  # of its file, without the suffix
    caption: str
    figure: Figure
    task: Task | None = None  # for a plot of one game
    group: Group | None = None  # for a plot of one agent there


class Curve(NamedTuple):
    """One agent's values of a metric, against steps or seconds."""

    group: Group
    x: np.ndarray
    samples: np.ndarray  # a row for each seed


def plots(groups: list[Group]) -> Iterator[Plot]:
    """Draw a study's plots one at a time: first those over all games, and then each game's own."""
    styles = styles_for(group.spec for group in groups)
    with paper_style():
        yield from _overall_plots(groups, styles)
        for task, game_groups in by_game(groups).items():
            yield from _game_plots(task, game_groups, styles)


def _overall_plots(groups: list[Group], styles: Styles) -> Iterator[Plot]:
    by_agent = agents_on_every_game(groups)
    if by_agent:
        caption = (
            "The interquartile mean of the final gap over all games, with the same range or interval as in the table."
        )
        yield Plot("all-games-gap", caption, _interquartile_means_figure(by_agent, styles))
        caption = (
            "Performance profiles: the share of the runs, over all games, whose final gap is at most the gap on the "
            "x axis."
        )
        yield Plot("all-games-profiles", caption, _profiles_figure(by_agent, styles))

    games_with_curves = {}
    for task, game_groups in by_game(groups).items():
        if _with_curves(game_groups, "gap", "steps"):
            games_with_curves[task] = game_groups
    if games_with_curves:
        caption = f"Each game's learning curves.{_over_seeds(groups)}"
        yield Plot("all-games-curves", caption, _all_curves_figure(games_with_curves, styles))


def _game_plots(task: Task, groups: list[Group], styles: Styles) -> Iterator[Plot]:
    swept_settings = dict.fromkeys(chain.from_iterable(group.spec.setting for group in groups))
    for setting in swept_settings:
        swept_groups = [group for group in groups if setting in group.spec.setting]
        caption = f"The final gap against {setting}.{_over_seeds(swept_groups)}"
        figure = _sweep_figure(task, swept_groups, setting, styles)
        yield Plot(f"{task.slug}-sweep-{slug_of(setting)}", caption, figure, task)

    for against in X_LABELS:
        learners = _with_curves(groups, "gap", against)
        if learners:
            caption = f"Learning curves against {against}.{_over_seeds(learners)}"
            if task.test:
                levels = min(CURVE_LEVELS, task.test.count)
                caption += f" The curves are measured on the first {counted(levels, 'test level')} of each kind."
            figure = _learning_curves_figure(task, groups, against, styles)
            yield Plot(f"{task.slug}-learning-{against}", caption, figure, task)

    groups_with_critics = _with_curves(groups, "critic_error", "steps")
    if groups_with_critics:
        caption = (
            "The critic's error and bias, in units of reward, beside the gap. A positive bias means overestimation. "
            "Values that are infinite, or not on the scale of the env's rewards, are left out."
        )
        yield Plot(f"{task.slug}-critic", caption, _critic_figure(task, groups_with_critics, styles), task)

    caption = "The distribution of the rounds to pen the bull."
    if _has_seeds(groups):
        caption += " It is the mean over seeds, and not the median."
    yield Plot(f"{task.slug}-rounds", caption, _rounds_figure(task, groups, styles), task)

    for group in groups:
        if group.median_run["worst"] and not group.spec.is_published:
            yield _lost_rounds_plot(task, group)


def _has_seeds(groups: list[Group]) -> bool:
    return any(len(group.scores) > 1 for group in groups)


def _over_seeds(groups: list[Group]) -> str:
    """Return the end of a caption, which says what the lines and the bands of several seeds are."""
    kinds = {aggregate.median_spread(group.gaps).kind for group in groups if len(group.scores) > 1}
    if not kinds:
        return ""
    return f" A line is the median over seeds, with its {' or its '.join(sorted(kinds))} shaded."


def _lost_rounds_plot(task: Task, group: Group) -> Plot:
    """Draw a map of the cells on which an agent's median run loses its rounds."""
    lost = group.median_run["lost_rounds"]
    finite = np.array(lost["finite"])
    infinite = np.array(lost["infinite"])
    title = f"Rounds lost by {group.median_run_title}"
    figure = lost_rounds_figure(task.game.corral, finite, infinite, lost["limit"], title)
    caption = (
        "Rounds lost in each cell: the expected visits times the extra rounds that the agent's move costs, compared "
        "with the best move."
    )
    if len(group.scores) > 1:
        caption += " This is the seed with the median gap."
    return Plot(f"{task.slug}-lost-{group.slug}", caption, figure, task, group)


def _with_curves(groups: list[Group], metric: str, against: str) -> list[Group]:
    """Return the groups that have a curve of this metric against "steps" or "seconds"."""
    return [group for group in groups if len(group.curves(metric, against)[0])]


def _gap_floor(gaps_by_group: Iterable[tuple[Group, np.ndarray]]) -> float:
    """Choose the smallest gap that is drawn to scale, so that a reference agent near zero leaves the others room."""
    best_gaps = [gaps.min() for group, gaps in gaps_by_group if gaps.size and not is_reference(group.spec)]
    lowest = max(min(best_gaps, default=0) / ROOM_BELOW, SMALLEST_GAP)
    power_of_ten = 10.0 ** math.floor(math.log10(lowest))
    return float(np.clip(power_of_ten, SMALLEST_GAP, HIGHEST_FLOOR))


def _interquartile_means_figure(by_agent: dict[str, list[Group]], styles: Styles) -> Figure:
    """Draw a row for each agent, with its interquartile mean gap on a bar that shows the spread."""
    means = {}
    bars = {}
    for name, gaps in gaps_by_agent(by_agent).items():
        mean = float(aggregate.interquartile_mean(gaps))
        spread = aggregate.interquartile_spread(gaps)
        means[name] = mean
        bars[name] = np.array([spread.low, spread.high] if spread else [mean, mean])
    floor = _gap_floor((by_agent[name][0], bar) for name, bar in bars.items())

    # Sorting all the agents together would rank learners of different leagues.
    peers = agents_by_league(chain.from_iterable(by_agent.values()))
    names = []
    for peer_names in peers.values():
        names += sorted(peer_names, key=lambda name: means[name])
    names.reverse()  # rows count from the bottom
    learner_budgets = {league.budgets for league in peers if any(league.budgets)}
    labels = [_agent_label(by_agent[name], with_budget=len(learner_budgets) > 1) for name in names]

    label_lines = max(label.count("\n") + 1 for label in labels)
    row_height = 0.08 + 0.11 * label_lines
    figure = Figure((COLUMN, 0.7 + len(names) * row_height))
    axes = figure.subplots()
    for row, name in enumerate(names):
        bar = np.maximum(bars[name], floor)
        axes.plot(bar, (row, row), color=styles[name]["color"], linewidth=6, alpha=0.35, solid_capstyle="butt")
        style: dict[str, Any] = styles[name] | {"markersize": 4.5, "markevery": None}
        axes.plot(max(means[name], floor), row, **style)
        axes.text(1.03, row, rounded_percent(means[name]), size=7, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(names)), labels, parse_math=False)
    axes.set(xscale="log", xlabel="interquartile mean gap", ylim=(-0.6, len(names) - 0.4))
    format_gap_axis(axes.xaxis, floor, max_ticks=3)  # the labels beside it leave the axis short
    return figure


def _agent_label(agent_groups: list[Group], with_budget: bool) -> str:
    """Return an agent's title, wrapped to stand beside an axis, and if asked a further line with its budget."""
    label = textwrap.fill(agent_groups[0].title, 24)
    budgets = [group.budget for group in agent_groups if group.budget]
    if not with_budget or not budgets:
        return label
    prefix = "up to " if len(set(budgets)) > 1 else ""
    return f"{label}\n{prefix}{counted(max(budgets), 'step')}"


def _profiles_figure(by_agent: dict[str, list[Group]], styles: Styles) -> Figure:
    """Draw each agent's performance profile: the share of its runs that end within each gap."""
    groups = list(chain.from_iterable(by_agent.values()))
    floor = _gap_floor((group, group.gaps) for group in groups)
    best_gap = min(group.gaps.min() for group in groups)
    worst_gap = max(group.gaps.max() for group in groups)
    thresholds = np.geomspace(max(floor, best_gap / 2), max(2 * worst_gap, 0.1), 400)

    figure = Figure((COLUMN, 2.2))
    axes = figure.subplots()
    for name, gaps in gaps_by_agent(by_agent).items():
        profile = aggregate.performance_profile(gaps, thresholds)
        axes.plot(thresholds, profile, label=by_agent[name][0].title, **styles[name])
    axes.set(xscale="log", xlabel="gap", ylabel="share of runs within the gap", ylim=(-0.03, 1.03))
    format_gap_axis(axes.xaxis, SMALLEST_GAP)
    add_legend(figure, [axes])
    return figure


def _all_curves_figure(games: dict[Task, list[Group]], styles: Styles) -> Figure:
    """Draw a panel for each game, with each agent's gap against its steps."""
    columns = 1 if len(games) <= 3 else 2
    rows = math.ceil(len(games) / columns)
    row_height = 1.6 if columns == 1 else 1.25
    figure = Figure((COLUMN, 0.3 + rows * row_height))
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(games))]
    for axes, (task, groups) in zip(panels, games.items(), strict=True):
        _draw_gaps(axes, groups, "steps", styles, max_ticks=4)
        set_title(axes, textwrap.fill(task.label, 40 // columns))
        format_log_axis(axes.xaxis, max_ticks=5 - columns)
    for axes in panels[-columns:]:
        axes.set_xlabel(X_LABELS["steps"])
    for axes in panels[::columns]:
        axes.set_ylabel("gap")
    add_legend(figure, panels)
    return figure


def _sweep_figure(task: Task, groups: list[Group], setting: str, styles: Styles) -> Figure:
    """Draw the final gap against a swept setting, with a line for each agent and each choice of its other settings."""
    values = list(dict.fromkeys(group.spec.setting[setting] for group in groups))
    are_numbers = all(type(value) in (int, float) for value in values)
    positions = {value: value if are_numbers else index for index, value in enumerate(values)}

    def position_of(group: Group) -> float:
        return positions[group.spec.setting[setting]]

    lines: dict[str, list[Group]] = {}
    for group in sorted(groups, key=position_of):
        lines.setdefault(_title_without(group, setting), []).append(group)

    figure = Figure((COLUMN, 2.4))
    axes = figure.subplots()
    for title, line_groups in lines.items():
        x = [position_of(group) for group in line_groups]
        spreads = [aggregate.median_spread(group.gaps) for group in line_groups]
        medians = np.maximum([group.record["gap"] for group in line_groups], SMALLEST_GAP)
        lows = np.maximum([spread.low for spread in spreads], SMALLEST_GAP)
        highs = np.maximum([spread.high for spread in spreads], SMALLEST_GAP)
        style: dict[str, Any] = styles[line_groups[0].spec.name] | {"markevery": 1}
        axes.plot(x, medians, label=title, **style)
        axes.vlines(x, lows, highs, color=style["color"], alpha=0.35, linewidth=4)

    set_title(axes, task.label)
    # A log axis needs positive values, and is worth it if they span a factor of 8.
    is_wide_range = are_numbers and 0 < 8 * min(values) <= max(values)
    axes.set(xscale="log" if is_wide_range else "linear", yscale="log", ylabel=f"final {GAP_LABEL}")
    axes.set_xlabel(setting, parse_math=False)
    tick_labels = [str(value) for value in values]
    rotation = 90 if len(values) > 5 else 0
    axes.set_xticks(list(positions.values()), tick_labels, parse_math=False, rotation=rotation)
    axes.set_xticks([], minor=True)
    format_gap_axis(axes.yaxis, SMALLEST_GAP)
    add_legend(figure, [axes])
    return figure


def _title_without(group: Group, setting: str) -> str:
    """Return an agent's title without the value of one of its swept settings."""
    spec = group.spec
    other_settings = {name: value for name, value in spec.setting.items() if name != setting}
    reduced = replace(spec, setting=other_settings, alias=None)
    if spec.alias and spec.alias.endswith(spec.suffix):  # the whole sweep has been renamed
        return spec.alias.removesuffix(spec.suffix) + reduced.suffix
    return reduced.title


def _critic_figure(task: Task, groups: list[Group], styles: Styles) -> Figure:
    """Draw the critics' error and, if any run has it, their bias against steps, above the gap."""
    has_bias = bool(_with_curves(groups, "critic_bias", "steps"))  # runs of earlier releases have none
    figure, panels = _panels_above_gaps(task, groups, "steps", 2 if has_bias else 1, styles)
    error_axes = panels[0]
    _draw_curves(error_axes, _visible_curves(groups, "critic_error", "steps"), styles, SMALLEST_GAP)
    error_axes.set(yscale="log", ylabel="critic error")
    format_log_axis(error_axes.yaxis)
    if has_bias:
        bias_axes = panels[1]
        _draw_curves(bias_axes, _visible_curves(groups, "critic_bias", "steps"), styles)
        bias_axes.axhline(0, **GUIDE_LINE)
        bias_axes.set_ylabel("critic bias")
        bias_axes.yaxis.grid(True, alpha=0.25, linewidth=0.5)
    add_legend(figure, panels)
    return figure


def _learning_curves_figure(task: Task, groups: list[Group], against: str, styles: Styles) -> Figure:
    """Draw the mean rounds against steps or seconds, above the gap."""
    figure, [axes] = _panels_above_gaps(task, groups, against, 1, styles)
    _draw_curves(axes, _visible_curves(groups, "capped_rounds", against), styles)
    axes.axhline(task.t_star, label=f"T* = {task.t_star:.3f}", **GUIDE_LINE)
    axes.set(yscale="log", ylabel=f"mean rounds, capped at {task.limit:,}")
    axes.set_ylim(bottom=0.9 * min(task.t_star, axes.get_ylim()[0]))
    format_log_axis(axes.yaxis)
    add_legend(figure, [axes])
    return figure


def _panels_above_gaps(
    task: Task, groups: list[Group], against: str, count: int, styles: Styles
) -> tuple[Figure, list[Axes]]:
    """Make a figure with the curves of the gap at the bottom, and return it with `count` empty panels above them."""
    figure = Figure((COLUMN, 3 + 0.8 * count))
    *panels, gap_axes = figure.subplots(count + 1, sharex=True)
    _draw_gaps(gap_axes, groups, against, styles)
    set_title(panels[0], task.label)
    gap_axes.set(xlabel=X_LABELS[against], ylabel=GAP_LABEL)
    for axes in (*panels, gap_axes):
        format_log_axis(axes.xaxis)
    return figure, panels


def _draw_gaps(axes: Axes, groups: list[Group], against: str, styles: Styles, max_ticks: int = 5) -> None:
    """Draw each agent's gap against steps or seconds, on logarithmic axes."""
    curves = _visible_curves(groups, "gap", against)
    floor = _gap_floor((curve.group, curve.samples) for curve in curves)
    _draw_curves(axes, curves, styles, floor)
    first, last = _visible_span(groups, against)
    axes.set(xscale="log", yscale="log", xlim=(first / 1.1, last * 1.1))
    format_gap_axis(axes.yaxis, floor, max_ticks)


def _visible_span(groups: list[Group], against: str) -> tuple[float, float]:
    """Return the steps or seconds from just before the first curve falls to the end of the user's runs.

    Published runs may go far beyond that end, and set it only if no other run has a curve. The span is widened to the
    left if its ends are less than a factor of ten apart.
    """
    learners = _with_curves(groups, "gap", against)
    user_learners = [group for group in learners if not group.spec.is_published]
    x = np.concatenate([group.curves("gap", against)[0] for group in user_learners or learners])
    # A published planner is done within a few thousand steps, which would leave the others no room.
    rivals = [group for group in learners if not (group.spec.is_published and group.spec.plans)]
    falls = [_start_of_fall(group, against) for group in rivals]
    first_fall = min((fall for fall in falls if fall < x.max()), default=x.min())
    return min(max(first_fall, x.min()), x.max() / 10), x.max()


def _start_of_fall(group: Group, against: str) -> float:
    """Return the last checkpoint before an agent's median gap has clearly fallen, or infinity if it never does."""
    x, samples = group.curves("gap", against)
    gaps = np.median(samples, axis=0)
    fallen = np.flatnonzero(gaps < FALLEN * gaps[0])
    return float(x[fallen[0] - 1]) if len(fallen) else math.inf


def _visible_curves(groups: list[Group], metric: str, against: str) -> list[Curve]:
    """Return each agent's curve, cut to the visible span.

    An agent that does not learn gets a horizontal line, apart from value iteration, which is the optimum itself.
    A learner is left out if it lacks the metric, or if its curve begins after the span.
    """
    first, last = _visible_span(groups, against)
    curves = []
    for group in groups:
        if group.learns:
            x, samples = group.curves(metric, against)
            if len(x) and x[0] <= last:
                # One point beyond each end is kept, so that the line reaches the edges.
                start = max(0, x.searchsorted(first) - 1)
                stop = x.searchsorted(last) + 1
                curves.append(Curve(group, x[start:stop], samples[:, start:stop]))
        elif group.spec.kind != "value-iteration":
            x = np.geomspace(first, last, 50)
            curves.append(Curve(group, x, np.full((1, len(x)), group.record[metric])))
    return curves


def _draw_curves(axes: Axes, curves: list[Curve], styles: Styles, floor: float = -math.inf) -> None:
    """Draw each curve's median over seeds, in a band of their spread. Values below `floor` are drawn at it."""
    for group, x, samples in curves:
        y = np.maximum(samples, floor)
        style = styles[group.spec.name]
        if len(x) < 6:
            style = style | {"markevery": 1}
        axes.plot(x, np.median(y, axis=0), label=group.title, **style)
        if len(y) > 1:
            spread = aggregate.median_spread(y)
            axes.fill_between(x, spread.low, spread.high, color=style["color"], alpha=0.15, linewidth=0)


def _rounds_figure(task: Task, groups: list[Group], styles: Styles) -> Figure:
    """Draw the chance that the bull is penned by each round, and below it the chance that it is not, on a log axis."""
    last_round = min(task.limit, max(10, round(3 * task.t_star)))
    figure = Figure((COLUMN, 3.8))
    top, bottom = figure.subplots(2, sharex=True)
    for axes in (top, bottom):
        axes.axvline(task.t_star, label=f"T* = {task.t_star:.3f}", **GUIDE_LINE)
        axes.grid(alpha=0.25, linewidth=0.5)

    still_unpenned = []  # by the last round, for each agent
    for group in groups:
        penned_in_round = np.mean([score["penned_in_round"] for score in group.scores], axis=0)
        penned_by_round = penned_in_round.cumsum()[: last_round + 1]
        style = styles[group.spec.name]
        top.plot(penned_by_round, label=group.title, drawstyle="steps-post", **style)
        bottom.plot(np.maximum(1 - penned_by_round, 1e-12), drawstyle="steps-post", **style)
        still_unpenned.append(1 - penned_by_round[-1])

    set_title(top, f"{task.label}\nmean over seeds" if _has_seeds(groups) else task.label)
    top.set(ylabel="chance penned by then", xlim=(0, last_round))
    bottom.set(yscale="log", xlabel="rounds", ylabel="chance not penned yet")
    bottom.set_ylim(max(1e-6, min(still_unpenned) / 2), 1.5)
    format_log_axis(bottom.yaxis)
    add_legend(figure, [top])
    return figure
