"""One HTML page that holds a study's results, and needs no other file."""

import json
from collections.abc import Iterable
from html import escape
from typing import Any, NamedTuple

from rodeo_agents import pages
from rodeo_agents.experiments import tables
from rodeo_agents.experiments.plots import Plot
from rodeo_agents.experiments.summary import Group
from rodeo_env.evaluation import mistake_table
from rodeo_env.utils import html_image, percent, plain


class Picture(NamedTuple):
    plot: Plot
    png: bytes


def as_page(groups: list[Group], pictures: list[Picture], results: dict[str, Any]) -> str:
    across, explained = results["across_games"], set[str]()

    def shown(listed: Iterable[tables.Table], anchor: str = "") -> Iterable[str]:
        for number, (title, rows, legend) in enumerate(listed):
            yield f"<h3>{escape(title)}</h3>" if number else f'<h2 id="{anchor}">{escape(title)}</h2>'
            yield pages.table(rows) + pages.legend(legend) * (legend not in explained)
            explained.add(legend)

    parts = [
        f"<p class=verdict>{_verdict(groups, across)}</p>",
        *(f"<p>{escape(note)}</p>" for note in results["notes"]),
    ]
    for failure in results["failures"]:
        parts.append(f"<p class=failed>Failed, and left out: {escape(failure['run'])}: {escape(failure['error'])}</p>")
    arenas = list(dict.fromkeys(group.arena for group in groups))
    if len(arenas) > 1:
        links = "".join(f'<a href="#{arena.slug}">{escape(arena.label)}</a>' for arena in arenas)
        parts += [f"<nav>{links}</nav>", *shown(tables.tables_across(groups, across), "all-games")]
        parts.append(_grid([each for each in pictures if each.plot.arena is None], "wide"))
    for arena in arenas:
        own, here = [each for each in pictures if each.plot.arena == arena], [g for g in groups if g.arena == arena]
        parts += [*shown(tables.tables_of(here), arena.slug), _grid([each for each in own if not each.plot.group])]
        if losses := [each for each in own if each.plot.group]:
            is_open = " open" * (len(arenas) == 1)
            heading = "<summary>Where each agent loses its rounds</summary>"
            parts.append(f"<details{is_open}>{heading}{_grid(losses, 'wide')}</details>")
        parts += [_worst_levels(group) for group in here if group.typical.get("worst_levels")]
    software, settings = ", ".join(map(" ".join, results["versions"].items())), results["settings"]
    parts += [
        "<h2>How this was made</h2>",
        *(f"<pre>{escape(plain(command))}</pre>" for command in results["command"].splitlines()),
        f"<p>Seeds: {', '.join(map(str, settings['seeds']))}. Software: {escape(software)}.</p>",
        f"<details><summary>Every setting</summary><pre>{escape(json.dumps(settings, indent=2))}</pre></details>",
    ]
    return pages.page("Rodeo results", parts)


def _verdict(groups: list[Group], across: list[dict[str, Any]]) -> str:
    games = len({group.arena.slug for group in groups})
    if games > 1 and not across:
        return "No agent has finished a run on every game."
    agents = {group.entrant.name: group.entrant for group in groups}
    gaps = {row["agent"]: row["iqm_gap"] for row in across} or {
        each.entrant.name: each.record["gap"] for each in groups
    }
    ranked = sorted(gaps, key=gaps.__getitem__)
    sampled = {group.entrant.name for group in groups if group.is_sampled}
    first, *others = (
        f"<b>{escape(agents[name].title)}</b> at {'about ' * (name in sampled)}{escape(percent(gaps[name]))}"
        for name in [name for name in ranked if agents[name].kind != "value-iteration"] or ranked
    )
    where = f"Over {games} games, by the interquartile mean" if across else f"On {escape(groups[0].arena.label)}"
    return f"{where}, the nearest to the optimum is {first}." + f" Then come {', '.join(others)}." * bool(others)


def _worst_levels(group: Group) -> str:
    score, test = group.typical, group.arena.test
    assert test
    boards = (
        (
            test.training.game_at(each["level"]).corral,
            each["mistake"],
            f"Level {each['level']} has a gap of {percent(each['gap'])}. ",
        )
        for each in score["worst_levels"]
    )
    who = f"{group.title}, seed {score['seed']}" if group.learns else group.title
    return f"<h3>The worst levels of {escape(who)}, each with its worst mistake</h3>{pages.mistakes_drawn(boards)}"


def _grid(pictures: list[Picture], kind: str = "") -> str:
    figures = []
    for plot, png in pictures:
        worst = pages.table(mistake_table(plot.group.typical["worst"])) if plot.group else ""
        figures.append(
            f"<figure>{html_image(png, plot.caption)}<figcaption>{escape(plot.caption)}</figcaption>"
            + f"<details><summary>Its worst positions</summary>{worst}</details>" * bool(worst)
            + "</figure>"
        )
    return f'<div class="plots {kind}">{"".join(figures)}</div>'
