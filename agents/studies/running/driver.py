"""Take runs to their end, segment by segment. Only this process writes, and it writes each checkpoint atomically."""

import math
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any

from rodeo_agents.common import storage
from rodeo_agents.studies.planning.listener import Listener
from rodeo_agents.studies.planning.plan import Run
from rodeo_agents.studies.running.pools import Pool
from rodeo_agents.studies.storing import store
from rodeo_agents.user_code import REFUSAL, RunFailed
from rodeo_env.utils import InputError, percent, write_atomically

DEATHS_ALLOWED = 2  # in a row, of the process that runs one run


class RunState:
    """A run, its folder, and how far it has got."""

    def __init__(self, run: Run, folder: Path, is_scored_again: bool = False) -> None:
        self.run, self.folder, self._is_scored_again = run, folder, is_scored_again
        self.checkpoint: storage.Snapshot | None = None
        self.score: dict[str, Any] | None = None
        self.failure: str | None = None
        self.traceback: str | None = None
        self.deaths = 0

    @property
    def title(self) -> str:
        return f"{self.run.task.label} {self.run.name}"

    @property
    def is_over(self) -> bool:
        return bool(self.score or self.failure)

    def recover(self) -> None:
        """Pick up what an earlier command left. A score that is damaged, or of another format, is made again."""
        try:
            checkpoint = storage.read(self.folder) if storage.holds_agent(self.folder) else None
        except InputError as error:
            self.failure = f"{error}; remove that folder to run it anew"
            return
        self.score = None if self._is_scored_again else store.read_score(self.folder, self.run.identity)
        self.checkpoint = None if self.score else checkpoint

    def submit(self, pool: Pool, slot: int) -> Future[Any]:
        return pool.submit(slot, self.run.spec.next_work(self.run, self.checkpoint))

    def collect(self, future: Future[Any]) -> None:
        """An error in writing is the command's, and ends it."""
        try:
            result = future.result()
        except RunFailed as error:
            self.failure = error.failure.words
            self.traceback = None if error.failure.kind == REFUSAL else error.failure.traceback or None
        except BrokenExecutor:
            self.deaths += 1
            if self.deaths > DEATHS_ALLOWED:
                self.failure = "its worker process kept dying, perhaps for lack of memory"
        except Exception as error:  # whatever ends one run, the others go on
            self.failure = f"{type(error).__name__}: {error}"
            self.traceback = None if isinstance(error, InputError) else "".join(traceback.format_exception(error))
        else:
            self.save(result)

    def save(self, result: Any) -> None:
        if self.checkpoint is None:
            store.write_record(self.folder, self.run)
        if isinstance(result, storage.Snapshot):
            storage.write(self.folder, result)
            self.checkpoint, self.deaths = result, 0
            return
        for name, content in result.files.items():
            write_atomically(self.folder / name, content)
        names = {"corral": self.run.task.label, "agent": self.run.spec.name, "seed": self.run.seed}
        store.write_score(self.folder, names | result.score)
        self.score, self.checkpoint = store.read_score(self.folder, self.run.identity), None

    def show(self, shown: Listener) -> None:
        if self.failure:
            shown.show(self.title, 1, 1, "failed")
        elif self.score:
            shown.show(self.title, 1, 1, f"gap {percent(self.score['gap'])}")
        elif self.checkpoint:
            last, end = self.checkpoint.header["curve"][-1], self.checkpoint.header["schedule"][1]
            shown.show(self.title, min(last["steps"] / end, 0.99), 1, f"gap {percent(last.get('gap', math.nan))}")
        else:
            shown.show(self.title, 0, 1, "running")


def finish(jobs: list[RunState], pool: Pool, shown: Listener, on_scored: Callable[[Run, dict[str, Any]], None]) -> None:
    """Take the jobs to their end, and call `on_scored` for each run as it gets a new score."""
    # Seed by seed, so that a stopped experiment has covered every game.
    waiting = sorted(jobs, key=lambda job: (job.run.seed or 0, job.run.spec.rank))
    running: dict[Future[Any], tuple[RunState, int]] = {}

    def fill(slot: int, job: RunState | None) -> None:
        while job is None or job.is_over:
            if not waiting:
                return
            job = waiting.pop(0)
            job.recover()
            job.show(shown)
        running[job.submit(pool, slot)] = job, slot

    for slot in range(pool.slots):
        fill(slot, None)
    while running:
        done = wait(running, 0.2, FIRST_COMPLETED).done
        if not done or any(future.cancelled() or future.exception() for future in done):
            pool.require_alive()
        for future in done:
            job, slot = running.pop(future)
            job.collect(future)
            job.show(shown)
            if job.score:
                on_scored(job.run, job.score)
            fill(slot, job)
