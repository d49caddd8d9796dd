"""A study's plots as files, and one HTML page that holds all of its results and needs no other file."""

import base64
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.pages.rendering import render
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.reporting import plots, tables
from rodeo_agents.studies.reporting.summary import Group, by_game
from rodeo_env.evaluation import mistake_table
from rodeo_env.plots import finished_files
from rodeo_env.utils import write_atomically


class Subject(NamedTuple):
    """What the page needs to know of a plot. The figure itself is let go, since a suite has dozens."""

    caption: str
    task: Task | None
    group: Group | None


class Picture(NamedTuple):
    plot: Subject
    png: str  # in base64


def write_page(groups: list[Group], results: dict[str, Any], folder: Path, formats: Collection[str]) -> None:
    pictures = []
    for plot in plots.plots(groups):
        drawn = finished_files(plot.figure, {"png", *formats})
        for each in formats:
            write_atomically(folder / f"{plot.name}.{each}", drawn[each])
        subject = Subject(plot.caption, plot.task, plot.group)
        pictures.append(Picture(subject, base64.b64encode(drawn["png"]).decode()))
    page = render(
        "report.html",
        results=results,
        games=by_game(groups),
        pictures=pictures,
        across=list(tables.tables_across(groups, results["across_games"])),
        tables_of=tables.tables_of,
        mistake_table=mistake_table,
        settings=json.dumps(results["settings"], indent=2),
    )
    write_atomically(folder / "report.html", page)
