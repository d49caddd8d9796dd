"""From a plan to its results."""

from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

from rodeo_agents.experiments.driver import Job, finish
from rodeo_agents.experiments.listener import Listener
from rodeo_agents.experiments.plan import Plan
from rodeo_agents.experiments.pools import open_pool
from rodeo_agents.experiments.results import Results, publish
from rodeo_env.utils import InputError


def run_experiment(
    plan: Plan,
    folder: Path,
    job: str,
    command: str,
    listener: Listener,
    resume: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> Results:
    """The job `"train"` keeps its one run in the folder itself, and `"compare"` each run in a folder of its own."""
    with closing(open_pool(jobs, scheduler, len(plan.runs()), plan.run_bytes, listener)) as pool:
        plan = plan.claim(folder, job, command, resume, listener)
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"another command is still writing to {folder}") from None
        with lock:
            work = [
                Job(run, folder if job == "train" else folder / "agents" / run.arena.slug / run.name)
                for run in plan.runs()
            ]
            finish(work, pool, listener)
            return publish(plan, work, folder)
