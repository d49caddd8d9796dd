"""What `rodeo train` and `rodeo compare` share: the options of a results folder, and printing the results."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rodeo_agents.experiments import Plan, Results, SchedulerLost, run_experiment, study_folder
from rodeo_env.utils import InputError, plain, to_json
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import CommandFailed, Stopped, command_line, for_shell
from rodeo_scripts.cli.options import Switch
from rodeo_scripts.cli.progress import Bars, bars


@dataclass(frozen=True, kw_only=True)
class FolderOptions:
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    resume: Switch = False
    """Go on from the checkpoints in --out. There may be more seeds, agents and games than before."""
    json: Switch = False
    """Print one JSON document."""

    def __post_init__(self) -> None:
        if self.resume and self.out is None:
            raise InputError("--resume needs the folder to go on from, as --out DIR")


def run_and_print(
    job: str,
    plan: Callable[[Bars], Plan],
    options: FolderOptions,
    jobs: int | None = 1,
    scheduler: str | None = None,
    baselines: bool = False,
) -> None:
    with study_folder(options.out, job, options.resume) as folder, bars() as shown:
        advice = f"; to go on, run the same command with --out {for_shell(str(folder))} --resume"
        planned = plan(shown)
        try:
            results = run_experiment(
                planned, folder, job, command_line(), shown, options.resume, jobs, scheduler, baselines
            )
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
    if failures := results.document["failures"]:
        for traceback in dict.fromkeys(failure["traceback"] for failure in failures if failure["traceback"]):
            print(traceback, file=sys.stderr)
        causes = "; ".join(f"{failure['run']}: {failure['error']}" for failure in failures)
        raise CommandFailed(
            f"{len(failures)} of {len(planned.runs())} runs failed (--resume repeats only those): {causes}"
        )


def print_results(results: Results, as_json: bool) -> None:
    if as_json:
        print(to_json(results.document))
    elif results.tables:
        for title, rows, _ in results.tables:
            print(f"{title}\n")
            output.print_table(rows)
            print()
        for note in results.document["notes"]:
            print(note)
        print(plain(f"Saved in {results.folder}. Open {results.folder / 'report.html'} for the plots."))
