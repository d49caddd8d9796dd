"""What `rodeo train`, `compare` and `report` share: the options of a results folder, and running a study."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rodeo_agents.studies import AgentSpec, Request, SchedulerLost, run_study
from rodeo_scripts.cli.command import CommandFailed, Stopped, command_line, for_shell
from rodeo_scripts.cli.options import Switch
from rodeo_scripts.cli.progress import bars
from rodeo_scripts.cli.results import print_results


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
    retrain: Switch = False
    """With --resume, train again every run whose code or data have been edited. The old runs move to replaced/."""


def run_and_print(options: FolderOptions, specs: Callable[[], list[AgentSpec]], **more: Any) -> None:
    """`more` are the other fields of the `Request`. `specs` runs users' files, so it waits for their checks."""
    request = Request(
        command=command_line(),
        out=options.out,
        resume=options.resume,
        retrain=options.retrain,
        accept_edits=options.accept_edits,
        figure_format=options.format,
        **more,
    )
    with request.claimed() as folder, bars() as shown:
        advice = f"; to go on, run the same command with --out {for_shell(str(folder))} --resume"
        try:
            results = run_study(request, specs(), folder, shown, shown.note)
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
