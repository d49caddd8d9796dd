"""From a plan to its results: the steps that `rodeo train` and `rodeo compare` share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rodeo_agents.experiments.driver import Job, finish, resumable
from rodeo_agents.experiments.plan import Plan, Run
from rodeo_agents.experiments.results import publish
from rodeo_scripts.cli import output
from rodeo_scripts.cli.options import Switch


@dataclass(frozen=True, kw_only=True)
class FolderOptions:
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    resume: Switch = False
    """Go on from the checkpoints in --out. The other options must be as they were."""
    json: Switch = False
    """Print one JSON document."""

    def __post_init__(self) -> None:
        if self.resume and self.out is None:
            raise ValueError("--resume needs the folder to go on from, as --out DIR")


def conduct(
    command: str,
    plan: Plan,
    options: FolderOptions,
    subfolder: Callable[[Run], str],
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> None:
    folder = options.out or output.fresh_folder(command)
    with resumable(folder, jobs, scheduler, len(plan.runs())) as pool:
        plan = plan.claim(folder, command, options.resume)
        work = [Job(run, folder / subfolder(run)) for run in plan.runs()]
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise ValueError(f"another command is still writing to {folder}") from None
        with lock:
            finish(work, pool)
            publish(plan, work, folder, options.json)
