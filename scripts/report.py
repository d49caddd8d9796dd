"""`rodeo report`: merge stored studies, and draw their report."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

import tyro

from rodeo_agents.studies import Selection, merge
from rodeo_env.utils import InputError
from rodeo_scripts.cli.command import command_line, run_command
from rodeo_scripts.cli.experiment import ReportOptions
from rodeo_scripts.cli.options import Switch
from rodeo_scripts.cli.progress import bars
from rodeo_scripts.cli.results import print_results


@dataclass(frozen=True, kw_only=True)
class Options(ReportOptions):
    """Merge studies into one, and write its report. Nothing is trained, and the studies are left as they are."""

    studies: Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="STUDY")]
    """One or more folders that rodeo compare, train or report wrote."""
    only: Annotated[
        tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]], tyro.conf.arg(metavar="NAME [NAME ...]")
    ] = ()
    """Keep only these rows, in this order. An agent's name selects all the rows of its sweep. By default all are
    kept."""
    rename: Annotated[
        tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]], tyro.conf.arg(metavar="OLD=NEW [...]")
    ] = ()
    """Rename rows of the report."""
    baselines: Switch = False
    """Add Rodeo's published results for the same games to the report."""


def run(options: Options) -> None:
    """Merge the studies into a new folder, and print the results."""
    if not options.studies:
        raise InputError("give at least one study's folder")
    # Each of these options may be given several times, with several words each time.
    kept_names = list(chain.from_iterable(options.only))
    renamings = list(chain.from_iterable(options.rename))
    selection = Selection(kept_names, renamings)
    with bars() as progress_bars:
        results = merge(
            options.studies,
            options.out,
            command_line(),
            progress_bars,
            selection=selection,
            baselines=options.baselines,
            accept_edits=options.accept_edits,
            figure_format=options.format,
        )
    print_results(results, options.json)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo report` with these arguments, or else with those of this process."""
    run_command("report", Options, run, arguments)


if __name__ == "__main__":
    main()
