"""Take runs to their end, leg by leg. Only this process writes, and it writes each checkpoint atomically."""

import math
import traceback
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rodeo_agents import storage
from rodeo_agents.experiments import worker
from rodeo_agents.experiments.listener import Listener
from rodeo_agents.experiments.own_run import RunFailed, run_own
from rodeo_agents.experiments.plan import FORMAT, Run, read_document
from rodeo_agents.experiments.pools import Pool
from rodeo_agents.own import OwnAgent
from rodeo_agents.settings import NetworkSettings, Settings
from rodeo_env.evaluation import REPORT_FIELDS
from rodeo_env.rules import Options
from rodeo_env.utils import UNKNOWN, InputError, percent, to_json, write_atomically

SCORE = "score.json"
OTHER_FIELDS = ("corral", "agent", "seed", "steps", "seconds", "curve", "penned_in_round", "lost_rounds", "worst")
DEATHS_ALLOWED = 2  # in a row, of the process that runs one run


class Job:
    """A run, its folder, and how far it has got."""

    def __init__(self, run: Run, folder: Path) -> None:
        self.run, self.folder = run, folder
        self.checkpoint: storage.Snapshot | None = None
        self.score: dict[str, Any] | None = None
        self.failure: str | None = None
        self.traceback: str | None = None
        self.deaths = 0

    @property
    def title(self) -> str:
        return f"{self.run.arena.label} {self.run.name}"

    @property
    def is_over(self) -> bool:
        return bool(self.score or self.failure)

    def require_own_files(self) -> None:
        """Refuse what another run left here, or an earlier version of a user's file."""
        run, found = self.run, {}
        for name in (SCORE, storage.HEADER):
            with suppress(InputError, OSError):
                found[name] = read_document(self.folder / name)
        wanted = {"agent": run.kind, "seed": run.seed, "corral": run.arena.label}
        for document in found.values():
            held = {name: document[name] for name in wanted if name in document}
            is_other_game = "game" in document and asdict(Options()) | document["game"] != run.arena.game.keywords
            if is_other_game or not held.items() <= wanted.items():
                whose = ", ".join(f"{name} {value}" for name, value in held.items())
                raise InputError(
                    f"{self.folder} holds the files of another run ({whose}); move them away to run it anew"
                )
        if (
            isinstance(run.settings, OwnAgent)
            and SCORE in found
            and found[SCORE].get("digest", run.settings.digest) != run.settings.digest
        ):
            raise InputError(
                f"{run.kind} has been edited since {self.folder} was finished; undo the edit, or remove that agent's "
                "finished runs to run them anew"
            )

    def recover(self) -> None:
        """Pick up what an earlier command left. A score that is damaged, or of another format, is made again."""
        is_scored = (self.folder / SCORE).exists()
        try:
            if isinstance(self.run.settings, Settings) and (is_scored or storage.holds_agent(self.folder)):
                self.checkpoint = storage.read(self.folder)
        except InputError as error:
            self.failure = f"{error}; remove that folder to run it anew"
            return
        with suppress(InputError, OSError):
            self.score, self.checkpoint = _read_score(self.folder / SCORE), None

    def submit(self, pool: Pool, slot: int) -> Future[Any]:
        if isinstance(self.run.settings, OwnAgent):
            return pool.submit(slot, run_own, self.run)
        header = self.checkpoint.header if self.checkpoint else None
        training = self.run.settings and (header is None or header["steps"] < header["schedule"][1])
        return pool.submit(slot, worker.train_leg if training else worker.score, self.run, self.checkpoint)

    def collect(self, future: Future[Any]) -> None:
        try:
            result = future.result()
            if isinstance(result, storage.Snapshot):
                storage.write(self.folder, result)
                self.checkpoint, self.deaths = result, 0
            else:
                for name, content in result.files.items():
                    write_atomically(self.folder / name, content)
                write_atomically(self.folder / SCORE, to_json(result.score, indent=None) + "\n")
                self.score, self.checkpoint = _read_score(self.folder / SCORE), None
        except RunFailed as error:
            self.failure, self.traceback = error.args
        except BrokenExecutor:
            self.deaths += 1
            if self.deaths > DEATHS_ALLOWED:
                self.failure = "its worker process kept dying, perhaps for lack of memory"
        except Exception as error:  # whatever ends one run, the others go on
            self.failure = f"{type(error).__name__}: {error}"
            self.traceback = None if isinstance(error, InputError) else "".join(traceback.format_exception(error))

    def show(self, shown: Listener) -> None:
        if self.failure:
            shown.show(self.title, 1, 1, "failed")
        elif self.score:
            shown.show(self.title, 1, 1, f"gap {percent(self.score['gap'])}")
        elif self.checkpoint:
            last, end = self.checkpoint.header["curve"][-1], self.checkpoint.header["schedule"][1]
            shown.show(self.title, min(last["steps"] / end, 0.99), 1, f"gap {percent(last.get('gap', math.nan))}")
        else:
            shown.show(self.title, 0, 1, "running" if isinstance(self.run.settings, OwnAgent) else "starting")


def finish(jobs: list[Job], pool: Pool, shown: Listener) -> None:
    for each in jobs:
        each.require_own_files()
    # Seed by seed, so that a stopped experiment has covered every game. The longest runs of each go first.
    waiting = sorted(
        jobs,
        key=lambda job: (job.run.seed or 0, not isinstance(job.run.settings, NetworkSettings), not job.run.settings),
    )
    running: dict[Future[Any], tuple[Job, int]] = {}

    def fill(slot: int, job: Job | None) -> None:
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
            fill(slot, job)


def _read_score(path: Path) -> dict[str, Any]:
    score = read_document(path)
    if score["format"] != FORMAT or not score.keys() >= {*REPORT_FIELDS, *OTHER_FIELDS}:
        raise InputError(f"{path} is damaged")
    return score | {
        name: math.inf if score[name] is None else math.nan for name in REPORT_FIELDS if score[name] in (None, UNKNOWN)
    }
