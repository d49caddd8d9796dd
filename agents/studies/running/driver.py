"""Take runs to their end, segment by segment. Only this process writes, and it writes each checkpoint atomically."""

import math
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from rodeo_agents.common import storage
from rodeo_agents.studies.planning.agent_specs import LearnerSpec, UserAgentSpec
from rodeo_agents.studies.planning.listener import Listener
from rodeo_agents.studies.planning.plan import Run
from rodeo_agents.studies.records import Score
from rodeo_agents.studies.running import worker
from rodeo_agents.studies.running.pools import Pool
from rodeo_agents.studies.running.user_run import run_user_agent
from rodeo_agents.studies.storing import store
from rodeo_agents.user_code import REFUSAL, RunFailed
from rodeo_env.utils import InputError, percent, write_atomically

DEATHS_ALLOWED = 2  # in a row, of the process that runs one run
POLL_SECONDS = 0.2  # between checks that the pool is alive


class RunState:
    """A run, its folder, and how far it has got. With `is_scored_again`, any stored score is ignored."""

    def __init__(self, run: Run, folder: Path, is_scored_again: bool = False) -> None:
        self.run = run
        self.folder = folder
        self._is_scored_again = is_scored_again
        self.checkpoint: storage.Snapshot | None = None
        self.score: Score | None = None
        self.failure: str | None = None
        self.traceback: str | None = None
        self.deaths = 0

    @property
    def title(self) -> str:
        """The run's name in messages, such as `classic ppo-seed0`."""
        return f"{self.run.task.label} {self.run.name}"

    @property
    def is_over(self) -> bool:
        """Whether the run has been scored or has failed."""
        return bool(self.score or self.failure)

    def recover(self) -> None:
        """Pick up what an earlier command left. A score that is damaged, or of another format, is made again.

        A checkpoint that cannot be read marks the run as failed.
        """
        try:
            checkpoint = storage.read(self.folder) if storage.holds_agent(self.folder) else None
        except InputError as error:
            self.failure = f"{error}; remove that folder to repeat the run"
            return
        self.score = None if self._is_scored_again else store.read_score(self.folder, self.run.identity)
        self.checkpoint = None if self.score else checkpoint

    def next_work(self) -> Callable[[], storage.Snapshot | worker.Finished]:
        """Return the call that a worker makes next: a user's whole run, a segment of training, or the scoring."""
        run = self.run
        spec = run.spec
        if isinstance(spec, UserAgentSpec):
            return partial(run_user_agent, spec.agent, run.task, run.seed, spec.steps, spec.arguments)
        is_trained = self.checkpoint is not None and worker.is_trained(self.checkpoint)
        if isinstance(spec, LearnerSpec) and not is_trained:
            return partial(worker.train_segment, run, self.checkpoint)
        return partial(worker.score, run, self.checkpoint)

    def collect(self, future: Future[Any]) -> None:
        """Save a worker's result, or record its failure. An error in saving is raised, and ends the command.

        A worker's death is a failure only after more than `DEATHS_ALLOWED` in a row.
        """
        try:
            result = future.result()
        except RunFailed as error:
            self.failure = error.failure.words
            if error.failure.kind != REFUSAL:
                self.traceback = error.failure.traceback or None
        except BrokenExecutor:
            self.deaths += 1
            if self.deaths > DEATHS_ALLOWED:
                self.failure = "its worker process kept dying, perhaps for lack of memory"
        except Exception as error:  # whatever ends one run, the others go on
            self.failure = f"{type(error).__name__}: {error}"
            if not isinstance(error, InputError):
                self.traceback = "".join(traceback.format_exception(error))
        else:
            self.save(result)

    def save(self, result: storage.Snapshot | worker.Finished) -> None:
        """Write a checkpoint, or a finished run's files and score, to the run's folder."""
        if self.checkpoint is None:
            store.write_record(self.folder, self.run)
        if isinstance(result, storage.Snapshot):
            storage.write(self.folder, result)
            self.checkpoint = result
            self.deaths = 0
            return
        for name, content in result.files.items():
            write_atomically(self.folder / name, content)
        store.write_score(self.folder, self.run, result.measurements)
        self.score = store.read_score(self.folder, self.run.identity)
        self.checkpoint = None

    def show_progress(self, listener: Listener) -> None:
        """Tell the listener how far the run has got, and its latest gap."""
        if self.failure:
            listener.show(self.title, 1, 1, "failed")
        elif self.score:
            listener.show(self.title, 1, 1, _gap_text(self.score))
        elif self.checkpoint:
            last_point = self.checkpoint.header["curve"][-1]
            final_step = self.checkpoint.header["schedule"][1]
            share_done = min(last_point["steps"] / final_step, 0.99)  # the scoring is still to come
            listener.show(self.title, share_done, 1, _gap_text(last_point))
        else:
            listener.show(self.title, 0, 1, "running")


def _gap_text(measured: Mapping[str, Any]) -> str:
    """Describe the gap of a score or of a curve's point, marked if it is sampled."""
    gap = percent(measured.get("gap", math.nan))
    return f"gap ≈ {gap}" if measured.get("sampled") else f"gap {gap}"


def finish_runs(
    states: list[RunState], pool: Pool, listener: Listener, on_scored: Callable[[Run, Score], None]
) -> None:
    """Take the runs to their end, and call `on_scored` for each as it gets a new score."""
    # Seed by seed, so that a stopped study has covered every game.
    waiting = sorted(states, key=lambda state: (state.run.seed or 0, state.run.spec.start_order))
    running: dict[Future[Any], tuple[RunState, int]] = {}

    def fill(slot: int, state: RunState | None) -> None:
        """Give a slot the next work of its run or, if that is over, of the next run that is waiting."""
        while state is None or state.is_over:
            if not waiting:
                return
            state = waiting.pop(0)
            state.recover()
            state.show_progress(listener)
        future = pool.submit(slot, state.next_work())
        running[future] = (state, slot)

    for slot in range(pool.slots):
        fill(slot, None)
    while running:
        done = wait(running, POLL_SECONDS, FIRST_COMPLETED).done
        if not done or any(future.cancelled() or future.exception() for future in done):
            pool.require_alive()
        for future in done:
            state, slot = running.pop(future)
            state.collect(future)
            state.show_progress(listener)
            if state.score:
                on_scored(state.run, state.score)
            fill(slot, state)
