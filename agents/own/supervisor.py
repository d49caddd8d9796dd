"""Run a user's agent in a new process, hold its clock, and end it with all that it started. Every command does so."""

import json
import os
import pickle
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from threading import Event
from typing import Any, Self

import cloudpickle

from rodeo_agents.own import child, sources
from rodeo_agents.own.child import Job
from rodeo_agents.own.environment import environment_for
from rodeo_agents.own.errors import Failure, RunFailed, failure_in_cell
from rodeo_agents.own.printed import Printed
from rodeo_env.solver import Progress

TICK_SECONDS = 0.01
SHORTEST_SCORING, LONGEST_SCORING = 10, 60  # seconds that are left for scoring after a timeout
SECONDS_TO_GIVE_UP = 2  # after an interrupt, for the process to say where it stood
SECONDS_TO_EXIT = 10  # after its result, for the process to write the files that it has open
START_CHILD = "import gc; gc.disable(); from rodeo_agents.own.child import main; main()"  # `begin` enables it again
PYTHON = (sys.executable, "-P")  # which imports nothing from the folder where it starts


class Supervisor:
    """A context manager for one run. Its scratch folder and its processes go when it ends, or when this process does.

    Attributes:
        scratch: An empty folder.
        printed: With `keeps_output`, what the run has printed. Otherwise that goes to standard error.
    """

    def __init__(self, keeps_output: bool = False) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="rodeo-")).resolve()
        self.printed = Printed() if keeps_output else None
        self._mark, self._key = f"RODEO_RUN_{secrets.token_hex(8).upper()}", secrets.token_bytes()
        janitor = [*PYTHON, str(Path(__file__).with_name("janitor.py")), self._mark, str(self.scratch)]
        self._janitor = subprocess.Popen(janitor, stdin=subprocess.PIPE, stdout=2, start_new_session=True)
        self._process: subprocess.Popen[bytes] | None = None
        self._link: Connection | None = None
        self._pid, self._begun_at, self._interrupted_at = 0, 0.0, 0.0  # of the process that runs the user's code
        self._is_scoring = self._is_late = self._has_answered = False
        self._first_failure: Failure | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._link:
            self._link.close()
        if self._process and self._has_answered and not self.printed and kind is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(SECONDS_TO_EXIT)
        self._janitor.communicate()
        if self._process:
            self._process.kill()
            self._process.wait()

    def start(self, job: Job, timeout: float | None = None, goes_on: bool = False) -> None:
        """With `goes_on` the task is done even after an error in the file, which is then in `failure`."""
        agent, self._timeout, self._goes_on = job.agent, timeout, goes_on
        folder = str(agent.folder if agent.folder.is_dir() else self.scratch)  # a cluster's worker may lack it
        command = [*PYTHON, "-c", START_CHILD]
        if agent.is_notebook:
            cells = sources.cells_of(agent.name, agent.content or b"")
            (self.scratch / "cells.json").write_text(json.dumps([cell._asdict() for cell in cells]))
            command = [*PYTHON, str(Path(__file__).with_name("run_all.py")), folder]
        import_path = None if agent.path else sys.path
        packed = self._key, folder, import_path, job.records_inputs, cloudpickle.dumps(job)
        (self.scratch / child.JOB).write_bytes(pickle.dumps(packed))
        self._process = subprocess.Popen(
            [*command, str(self.scratch)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if self.printed else 2,
            stderr=subprocess.STDOUT,
            env=environment_for(job, self.scratch, is_watched=not self.printed) | {self._mark: "1"},
            start_new_session=True,
        )
        if self.printed and self._process.stdout:
            self.printed.follow(self._process.stdout)

    def result(self, progress: Progress | None = None, stop: Event | None = None) -> Any:
        """What the task returns, or tells next.

        Raises:
            RunFailed: There is no result. The error is the run's first.
        """
        while not (stop and stop.is_set()):
            kind, content = self._next_message()
            if kind == child.BEGUN:
                self._pid, self._begun_at = content, time.monotonic()
            elif kind == child.FAILED:
                self._first_failure = content
            elif kind == child.SCORING:
                self._is_scoring = True
            elif kind == child.PROGRESS and progress:
                progress(*content)
            elif kind == child.GAVE_UP:
                self._first_failure = self._recorded() or content
            if (kind == child.GAVE_UP or not self._goes_on) and (failure := self.failure):
                raise RunFailed(failure)
            if kind == child.RESULT:
                self._has_answered = True
                return content
            self._keep_time()
        raise RunFailed(Failure("it was stopped"))

    def ask(self, request: object) -> Any:
        """For a task that goes on answering."""
        assert self._link
        with suppress(OSError):  # if the process has ended, `result` says so
            self._link.send(request)
        return self.result()

    @property
    def failure(self) -> Failure | None:
        """The run's first error, if it has had any."""
        first = self._recorded()
        if self._is_late and (first is None or first.kind == "KeyboardInterrupt"):
            return (first or Failure(""))._replace(
                kind="timeout", cause=f"it timed out after {self._timeout:g} seconds"
            )
        return first

    def _recorded(self) -> Failure | None:
        if self._first_failure is None and (path := self.scratch / "cell-error.json").exists():
            self._first_failure = failure_in_cell(json.loads(path.read_text()))
        return self._first_failure

    def _next_message(self) -> tuple[str | None, Any]:
        """None if there is none within a tick."""
        assert self._process
        status = self._process.poll()  # first, so that the last words of a process that has ended are read below
        with suppress(EOFError, OSError):  # the process is ending
            if self._link is None and (port := self.scratch / child.PORT).exists():
                self._link = Client(("127.0.0.1", int(port.read_text())), authkey=self._key)
            if self._link and self._link.poll(TICK_SECONDS):
                return self._link.recv()
        if status is not None:
            raise RunFailed(self.failure or Failure(f"it ended its process, with the exit status {status}", "exit"))
        time.sleep(TICK_SECONDS / 2)
        return None, None

    def _keep_time(self) -> None:
        """Once the time is up the file is interrupted, as by Ctrl-C, and what it has left is scored."""
        now = time.monotonic()
        if not self._timeout or not self._pid or now < self._begun_at + self._timeout:
            return
        self._is_late = True
        overdue = now - self._begun_at - self._timeout - min(max(self._timeout, SHORTEST_SCORING), LONGEST_SCORING)
        if overdue > SECONDS_TO_GIVE_UP and (failure := self.failure):
            raise RunFailed(failure)
        if (overdue > 0 or not self._is_scoring) and now > self._interrupted_at + 1 and sys.platform != "win32":
            self._interrupted_at = now
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGINT)


def run_alone(job: Job) -> Any:
    """The task's result, for a run with no clock that ends at its first error."""
    with Supervisor() as supervisor:
        supervisor.start(job)
        return supervisor.result()
