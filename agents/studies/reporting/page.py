"""A study's plots as files, and one HTML page that holds all of its results and needs no other file."""

import base64
import json
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.pages.rendering import render
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.reporting import plots, tables
from rodeo_agents.studies.reporting.summary import Group, by_game
from rodeo_env.evaluation import mistake_table
from rodeo_env.plots import finished_files
from rodeo_env.utils import write_atomically


class PlotInfo(NamedTuple):
    """A plot without its Matplotlib figure, which is let go since a suite has dozens."""

    caption: str
    task: Task | None
    group: Group | None


class Picture(NamedTuple):
    """A plot as the page embeds it."""

    plot: PlotInfo
    png: str  # in base64


def write_page(groups: list[Group], document: dict[str, Any], folder: Path, formats: Collection[str]) -> None:
    """Write each plot in each of the file formats, and `report.html`. `document` is the content of `results.json`."""
    pictures = []
    for plot in plots.plots(groups):
        contents = finished_files(plot.figure, {"png", *formats})
        for file_format in formats:
            write_atomically(folder / f"{plot.name}.{file_format}", contents[file_format])
        info = PlotInfo(plot.caption, plot.task, plot.group)
        png = base64.b64encode(contents["png"]).decode()
        pictures.append(Picture(info, png))
    page = render(
        "report.html",
        results=document,
        games=by_game(groups),
        pictures=pictures,
        across=list(tables.overall_tables(groups, document["across_games"])),
        game_tables=tables.game_tables,
        new_legend=partial(tables.new_legend, explained=set()),
        mistake_table=mistake_table,
        settings=json.dumps(document["settings"], indent=2),
    )
    write_atomically(folder / "report.html", page)
