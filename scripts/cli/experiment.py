"""The options of a results folder and the running of a study, which `rodeo train`, `compare` and `report` share."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rodeo_agents.studies import AgentSpec, Request, Results, SchedulerLost, run_study
from rodeo_scripts.cli.command import CommandFailed, Stopped, command_line, for_shell
from rodeo_scripts.cli.options import Switch
from rodeo_scripts.cli.progress import bars
from rodeo_scripts.cli.results import print_results


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The options of every command that writes a report."""

    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    accept_edits: Switch = False
    """Keep an agent's stored runs although its code has been edited. The report says which version each run used."""
    format: str = "png"
    """File format of the plots: png, pdf or svg."""
    json: Switch = False
    """Print the result as JSON."""


@dataclass(frozen=True, kw_only=True)
class FolderOptions(ReportOptions):
    """The options of the commands that train, and so can resume."""

    resume: Switch = False
    """Continue from the checkpoints in --out. With rodeo compare, you can also add seeds, agents and games."""
    retrain: Switch = False
    """With --resume, train again every run whose code or data have been edited. The old runs move to replaced/."""


def run_and_print(options: FolderOptions, make_specs: Callable[[], list[AgentSpec]], **request_fields: Any) -> None:
    """Run a study with progress bars, and print its results.

    Args:
        options: The options of the results folder.
        make_specs: A function that returns the agents. It runs users' files, so it is called only once the request and
            its folder have been checked.
        request_fields: The other fields of the `Request`.

    Raises:
        CommandFailed: The study could not finish, a run failed, or an agent has been edited since its stored runs.
    """
    request = Request(
        command=command_line(),
        out=options.out,
        resume=options.resume,
        retrain=options.retrain,
        accept_edits=options.accept_edits,
        figure_format=options.format,
        **request_fields,
    )
    with request.claimed() as folder, bars() as progress_bars:
        advice = f"; to continue, run the same command with --out {for_shell(str(folder))} --resume"
        try:
            results = run_study(request, make_specs(), folder, progress_bars, progress_bars.note)
        except Stopped as stopped:
            stopped.advice = advice
            raise
        except SchedulerLost as error:
            raise CommandFailed(f"{error}{advice}") from None
        except OSError as error:
            if not (folder / "settings.json").exists():  # then there is nothing to resume
                raise
            raise CommandFailed(f"cannot write in {folder}: {error.strerror}{advice}") from None
    print_results(results, options.json)
    _require_no_failures(results)
    if results.unaccepted_edit:
        raise CommandFailed(results.unaccepted_edit)


def _require_no_failures(results: Results) -> None:
    """If any run has failed, print each distinct traceback and raise `CommandFailed`."""
    failures = results.failures
    if not failures:
        return
    tracebacks = [failure["traceback"] for failure in failures if failure["traceback"]]
    for traceback in dict.fromkeys(tracebacks):
        print(traceback, file=sys.stderr)
    causes = "; ".join(f"{failure['run']}: {failure['error']}" for failure in failures)
    finished = sum(not run["published"] for run in results)
    attempted = len(failures) + finished
    raise CommandFailed(f"{len(failures)} of {attempted} runs failed (--resume tries them again): {causes}")
