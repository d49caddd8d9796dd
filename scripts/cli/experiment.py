"""What `rodeo train`, `compare` and `report` share: the options of a results folder, and printing the results."""

import shutil
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rodeo_agents.experiments import BETWEEN, Entrant, Request, Results, SchedulerLost, run_study
from rodeo_env.utils import printable, to_json
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import CommandFailed, Stopped, command_line, for_shell
from rodeo_scripts.cli.options import Switch
from rodeo_scripts.cli.progress import bars

WIDTH_OF_A_LOG = 120


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    accept_edits: Switch = False
    """Keep the stored runs of an agent that has been edited. The report says which came from which version."""
    format: str = "png"
    """That of the figures: png, pdf or svg."""
    json: Switch = False
    """Print one JSON document."""


@dataclass(frozen=True, kw_only=True)
class FolderOptions(ReportOptions):
    resume: Switch = False
    """Go on from the checkpoints in --out. There may be more seeds, agents and games than before."""


def run_and_print(options: FolderOptions, entrants: Callable[[], list[Entrant]], **more: Any) -> None:
    """`more` are the other fields of the `Request`. `entrants` runs users' files, so it waits for their checks."""
    request = Request(
        command=command_line(),
        out=options.out,
        resume=options.resume,
        accept_edits=options.accept_edits,
        figure_format=options.format,
        **more,
    )
    with request.claimed() as folder, bars() as shown:
        advice = f"; to go on, run the same command with --out {for_shell(str(folder))} --resume"
        try:
            results = run_study(request, entrants(), folder, shown)
        except Stopped as stopped:
            stopped.advice = advice
            raise
        except SchedulerLost as error:
            raise CommandFailed(f"{error}{advice}") from None
        except OSError as error:
            if not (folder / "settings.json").exists():
                raise
            raise CommandFailed(f"cannot write in {folder}: {error.strerror}{advice}") from None
    print_results(results, options.json)
    if failures := results.failures:
        for traceback in dict.fromkeys(failure["traceback"] for failure in failures if failure["traceback"]):
            print(traceback, file=sys.stderr)
        causes = "; ".join(f"{failure['run']}: {failure['error']}" for failure in failures)
        count = len(failures) + sum(not run["published"] for run in results)
        raise CommandFailed(f"{len(failures)} of {count} runs failed (--resume tries them again): {causes}")
    if results.unaccepted_edit:
        raise CommandFailed(results.unaccepted_edit)


def print_results(results: Results, as_json: bool) -> None:
    """Only what fits the terminal: a table loses its last columns, and a matrix is left to the page."""
    if as_json:
        print(to_json(results.document))
    if as_json or not results.tables:
        return
    width, notes = shutil.get_terminal_size((WIDTH_OF_A_LOG, 0)).columns, list(results.document["notes"])
    is_cut = False
    for table in results.tables:
        columns = output.columns_within(table.rows, width)
        is_cut |= columns < len(table.rows[0])
        if columns == len(table.rows[0]) or not table.is_matrix:
            print(textwrap.fill(table.title, width), end="\n\n")
            output.print_table(row[:columns] for row in table.rows)
            print()
    if any(BETWEEN in cell for table in results.tables for row in table.rows for cell in row[1:]):
        notes.append(f"A figure with {BETWEEN} was not measured, but read between two checkpoints.")
    for words in (results.document["headline"], *notes):
        print(textwrap.fill(printable(words), width, break_on_hyphens=False))
    rest = "the plots, and what does not fit here" if is_cut else "the plots"
    print(printable(f"Open {results.folder / 'report.html'} for {rest}."))
