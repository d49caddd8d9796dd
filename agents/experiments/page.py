"""One HTML page that holds an experiment's results, and needs no other file."""

import json
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from rodeo_agents.experiments import summary
from rodeo_agents.experiments.plan import Plan
from rodeo_agents.experiments.plots import Plot
from rodeo_agents.experiments.summary import Group
from rodeo_env.evaluation import mistake_table
from rodeo_env.utils import html_image, html_table, percent, plain

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 90rem;
       margin: 1.5rem auto; padding: 0 clamp(.8rem, 3vw, 2.5rem); overflow-wrap: break-word }
h1 { font-size: 1.5rem; margin: 0 }
h2 { font-size: 1.2rem; margin: 2.5rem 0 0; padding-top: 1rem; border-top: 2px solid #222 }
.verdict { font-size: 1.2rem; margin: .6rem 0; max-width: 60rem }
nav a { display: inline-block; margin: 0 .4rem .4rem 0; padding: .15rem .7rem; border-radius: 1rem;
        background: #f5f3ee; color: inherit; text-decoration: none }
.scroll { overflow-x: auto; margin: .8rem 0 }
table { font-size: .85rem; border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
th { vertical-align: bottom; white-space: normal }
th:first-child, td:first-child { text-align: left; position: sticky; left: 0; background: #fff }
.plots { display: grid; gap: 1rem 1.5rem; margin: 1rem 0;
         grid-template-columns: repeat(auto-fill, minmax(min(100%, 17rem), 1fr)) }
.plots.wide { grid-template-columns: repeat(auto-fill, minmax(min(100%, 30rem), 1fr)) }
figure { margin: 0; min-width: 0 }
img { width: 100% }
figcaption, .legend { color: #555; font-size: .85rem; max-width: 60rem }
summary { cursor: pointer; font-size: .9rem }
pre { background: #f5f3ee; padding: .7rem; overflow-x: auto }
.failed { color: #a12a00 }
"""
ACROSS = (
    "The interquartile mean drops the best and the worst quarter of all the runs. Its interval comes from redrawing "
    "each game's seeds. One agent beats another with the share of pairs of their runs in which its gap is smaller, "
    "averaged over the games, and a tie counts a half."
)


class Picture(NamedTuple):
    plot: Plot
    png: bytes


def as_page(plan: Plan, groups: list[Group], pictures: list[Picture], results: dict[str, Any]) -> str:
    across = results["across_games"]
    parts = ["<h1>Rodeo results</h1>", f"<p class=verdict>{_verdict(plan, groups, across)}</p>"]
    for failure in results["failures"]:
        parts.append(f"<p class=failed>Failed, and left out: {escape(failure['run'])}: {escape(failure['error'])}</p>")
    if across:
        parts += [_table(summary.across_table(plan, across)), f"<p class=legend>{escape(ACROSS)}</p>"]
        parts.append(_grid([each for each in pictures if each.plot.arena is None], "wide"))
    arenas = list(dict.fromkeys(group.arena for group in groups))
    if len(arenas) > 1:
        links = "".join(f'<a href="#{arena.slug}">{escape(arena.label)}</a>' for arena in arenas)
        parts.append(f"<nav>{links}</nav>")
    for arena in arenas:
        own = [each for each in pictures if each.plot.arena == arena]
        rows = summary.table([group for group in groups if group.arena == arena])
        gap = rows[0].index("gap")  # beside the name, where a narrow screen shows it
        parts += [
            f'<h2 id="{arena.slug}">{escape(summary.headline(arena))}</h2>',
            _table([[row[1], row[gap], *row[2:gap], *row[gap + 1 :]] for row in rows]),
            f"<p class=legend>{escape(summary.LEGEND)}</p>" * (arena == arenas[0]),
            _grid([each for each in own if not each.plot.group]),
        ]
        if losses := [each for each in own if each.plot.group]:
            is_open = " open" * (len(arenas) == 1)
            heading = "<summary>Where each agent loses its rounds</summary>"
            parts.append(f"<details{is_open}>{heading}{_grid(losses, 'wide')}</details>")
    software = ", ".join(map(" ".join, results["versions"].items()))
    parts += [
        "<h2>How this was made</h2>",
        f"<pre>{escape(plain(results['command']))}</pre>",
        f"<p>Seeds: {', '.join(map(str, plan.seeds))}. Software: {escape(software)}.</p>",
        f"<details><summary>Every setting</summary><pre>{escape(json.dumps(plan.as_dict(), indent=2))}</pre></details>",
    ]
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Rodeo results</title>'
    return "\n".join(
        [
            f'<!doctype html>\n<html lang="en"><head>{head}<style>{STYLE}</style></head><body>',
            *parts,
            "</body></html>\n",
        ]
    )


def _verdict(plan: Plan, groups: list[Group], across: list[dict[str, Any]]) -> str:
    if len(plan.arenas) > 1 and not across:
        return "No agent has finished a run on every game."
    gaps = {row["agent"]: row["iqm_gap"] for row in across} or {group.kind: group.record["gap"] for group in groups}
    ranked = [kind for kind in sorted(gaps, key=gaps.__getitem__) if kind != "value-iteration" or len(gaps) == 1]
    sampled = {group.kind for group in groups if group.is_sampled}
    first, *others = (
        f"<b>{escape(plan.title(kind))}</b> at {'about ' * (kind in sampled)}{escape(percent(gaps[kind]))}"
        for kind in ranked
    )
    where = (
        f"Over {len(plan.arenas)} games, by the interquartile mean" if across else f"On {escape(plan.arenas[0].label)}"
    )
    return f"{where}, the nearest to the optimum is {first}." + f" Then come {', '.join(others)}." * bool(others)


def _grid(pictures: list[Picture], kind: str = "") -> str:
    figures = []
    for plot, png in pictures:
        worst = _table(mistake_table(plot.group.typical["worst"])) if plot.group else ""
        figures.append(
            f"<figure>{html_image(png, plot.caption)}<figcaption>{escape(plot.caption)}</figcaption>"
            + f"<details><summary>Its worst positions</summary>{worst}</details>" * bool(worst)
            + "</figure>"
        )
    return f'<div class="plots {kind}">{"".join(figures)}</div>'


def _table(rows: Sequence[Sequence[str]]) -> str:
    return f"<div class=scroll>{html_table(rows)}</div>"
