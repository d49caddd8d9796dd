"""One HTML page that holds an experiment's results, and needs no other file."""

import base64
import json
from collections.abc import Sequence
from html import escape
from typing import Any

from rodeo_agents.experiments import summary
from rodeo_agents.experiments.plan import Plan
from rodeo_agents.experiments.plots import Plot
from rodeo_agents.experiments.summary import Group
from rodeo_env.evaluation import mistake_table
from rodeo_env.utils import plain

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 70rem;
       margin: 2rem auto; padding: 0 1rem }
table { font-size: .85rem; border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0;
        display: block; overflow-x: auto }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left }
figure { display: inline-block; vertical-align: top; margin: .5rem 1rem .5rem 0; max-width: 100% }
img { width: 100% }
figcaption, .legend { color: #555; font-size: .88rem }
pre { background: #f5f3ee; padding: .7rem; overflow-x: auto }
.failed { color: #a12a00 }
"""


def as_page(
    plan: Plan, groups: list[Group], plots: dict[str, list[tuple[Plot, bytes]]], results: dict[str, Any]
) -> str:
    parts = [
        "<h1>Rodeo results</h1>",
        _table(summary.table(groups)),
        f"<p class=legend>{escape(summary.LEGEND)}</p>",
    ]
    for failure in results["failures"]:
        parts.append(f"<p class=failed>Failed, and left out: {escape(failure['run'])}: {escape(failure['error'])}</p>")
    for arena in plan.arenas:
        parts.append(f"<h2>{escape(summary.headline(arena))}</h2>")
        for plot, image in plots.get(arena.slug, []):
            if plot.group:
                parts.append(f"<h3>Where {escape(plot.group.title)} loses its rounds</h3>")
            parts.append(
                f'<figure style="width: {plot.figure.get_figwidth() * 100:.0f}px"><img alt="{escape(plot.caption)}" '
                f'src="data:image/png;base64,{base64.b64encode(image).decode()}">'
                f"<figcaption>{escape(plot.caption)}</figcaption></figure>"
            )
            if plot.group:
                parts.append(_table(mistake_table(plot.group.typical["worst"])))
    parts += [
        "<h2>How this was made</h2>",
        f"<pre>{escape(plain(results['command']))}</pre>",
        f"<p>Seeds: {', '.join(map(str, plan.seeds))}.</p>",
        _table([("software", "version"), *results["versions"].items()]),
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


def _table(rows: Sequence[Sequence[str]]) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"
