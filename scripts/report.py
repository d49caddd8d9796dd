"""`rodeo report`"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from rodeo_agents.experiments import merge
from rodeo_env.utils import InputError, claimed_folder
from rodeo_scripts.cli.command import command_line, run_command
from rodeo_scripts.cli.experiment import print_results
from rodeo_scripts.cli.options import Switch
from rodeo_scripts.cli.progress import bars


@dataclass(frozen=True, kw_only=True)
class Options:
    """Merge studies into one, and draw its report. Nothing is trained, and the studies are left as they are."""

    studies: Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="STUDY")]
    """One or more folders that rodeo compare, train or report wrote."""
    out: Path | None = None
    """A new or empty folder for the merged study. By default, a new one under runs/."""
    baselines: Switch = False
    """Put our published runs on the same games in the report."""
    json: Switch = False
    """Print one JSON document."""


def run(options: Options) -> None:
    if not options.studies:
        raise InputError("give at least one study's folder")
    with claimed_folder(options.out, "report") as out, bars() as shown:
        results = merge(options.studies, out, command_line(), options.baselines, shown)
    print_results(results, options.json)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("report", Options, run, arguments)


if __name__ == "__main__":
    main()
