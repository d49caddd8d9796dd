"""Run a user's agent in a new process, hold its clock, and end it with all that it started."""

import math
import pickle
import secrets
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from threading import Event
from typing import Any

import cloudpickle

from rodeo_agents.user_code import child
from rodeo_agents.user_code.child import Job
from rodeo_agents.user_code.environment import environment_for
from rodeo_agents.user_code.errors import Failure, RunFailed
from rodeo_agents.user_code.processes import PYTHON, STDERR, ProcessTree
from rodeo_env.solver import Progress

TICK_SECONDS = 0.01
SECONDS_TO_EXIT = 10  # after its result, for the process to write the files that it has open
# `Child.begin` enables the garbage collector again.
START_CHILD = "import gc; gc.disable(); from rodeo_agents.user_code.child import main; main()"


class Supervisor(ProcessTree):
    """A context manager that runs one job in a new process, which prints to our standard error."""

    def __init__(self) -> None:
        super().__init__()
        self._key = secrets.token_bytes()
        self._process: subprocess.Popen[bytes] | None = None
        self._link: Connection | None = None
        self._timeout = math.inf
        self._deadline = math.inf
        self._has_answered = False

    def __exit__(self, *error: object) -> None:
        try:
            if self._link:
                self._link.close()
            if self._process and self._has_answered and not any(error):
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(SECONDS_TO_EXIT)
        finally:
            super().__exit__(*error)

    def begin(self, job: Job, timeout: float | None = None) -> None:
        """Start the job's process. The timeout counts from when the user's code begins."""
        agent = job.agent
        folder = agent.folder if agent.folder.is_dir() else self.scratch  # a cluster's worker may lack it
        import_path = None if agent.path else sys.path
        pickled_job = cloudpickle.dumps(job)
        instructions = (self._key, str(folder), import_path, job.records_inputs, pickled_job)
        (self.scratch / child.JOB).write_bytes(pickle.dumps(instructions))
        variables = environment_for(self.scratch) | {"PYTHONHASHSEED": str(job.seed)}
        if job.memory:  # a job with a share of the memory may run beside others, and so shares the processors too
            variables["OMP_NUM_THREADS"] = "1"  # one run's threads must not take another's time
        self._timeout = timeout or math.inf
        command = [*PYTHON, "-c", START_CHILD, str(self.scratch)]
        self._process = self.start(command, env=variables, stdout=STDERR)

    def result(self, progress: Progress | None = None, stop: Event | None = None) -> Any:
        """Wait for the job's next result, and return it. That is what its work returns, or sends as a `RESULT`.

        Args:
            progress: A function to call with the job's reports of progress.
            stop: An event with which another thread can end the wait.

        Raises:
            RunFailed: The run raised an error, ended its process, timed out or was stopped.
        """
        while not (stop and stop.is_set()):
            kind, content = self._next_message()
            if kind == child.RESULT:
                self._has_answered = True
                return content
            if kind == child.FAILED:
                raise RunFailed(content)
            if kind == child.BEGUN:
                self._deadline = time.monotonic() + self._timeout
            if kind == child.PROGRESS and progress:
                progress(*content)
            if time.monotonic() > self._deadline:
                raise RunFailed(Failure(f"it timed out after {self._timeout:g} seconds", "timeout"))
        raise RunFailed(Failure("it was stopped"))

    def ask(self, request: object) -> Any:
        """Send a request to a job whose work goes on answering requests, and return its answer."""
        assert self._link
        with suppress(OSError):  # if the process has ended, `result` says so
            self._link.send(request)
        return self.result()

    def _next_message(self) -> tuple[str | None, Any]:
        """Return the next message's kind and content, which are None if none comes within a tick."""
        assert self._process
        status = self._process.poll()  # first, so that the last words of a process that has ended are read below
        with suppress(EOFError, OSError):  # the process is ending
            if self._link is None:
                self._connect_if_listening()
            if self._link and self._link.poll(TICK_SECONDS):
                return self._link.recv()
        if status is not None:
            raise RunFailed(Failure(f"it ended its process, with the exit status {status}", "exit"))
        time.sleep(TICK_SECONDS / 2)
        return None, None

    def _connect_if_listening(self) -> None:
        port_file = self.scratch / child.PORT
        if port_file.exists():
            port = int(port_file.read_text())
            self._link = Client(("127.0.0.1", port), authkey=self._key)


def run_alone(job: Job) -> Any:
    """Run a job with no timeout, and return its work's result."""
    with Supervisor() as supervisor:
        supervisor.begin(job)
        return supervisor.result()
