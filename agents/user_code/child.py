"""The process in which a user's code runs: first their file, and then the work that scores or trains its policy."""

import gc
import os
import pickle
import random
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Listener
from pathlib import Path

import numpy as np

from rodeo_agents.user_code import sources
from rodeo_agents.user_code.agent import UserAgent
from rodeo_agents.user_code.errors import explain
from rodeo_agents.user_code.inputs import Inputs
from rodeo_agents.user_code.program import Program
from rodeo_env.envs import seed_new_envs
from rodeo_env.utils import limit_memory, write_atomically

# The files in the run's scratch folder through which the two processes meet.
JOB = "job.pickle"
PORT = "port"

# The kinds of message that are sent to the supervisor.
BEGUN = "begun"
PROGRESS = "progress"
RESULT = "result"
FAILED = "failed"

SECONDS_BETWEEN_REPORTS = 0.2


@dataclass(frozen=True)
class Job:
    """A user's agent, and the work to do with it in a process of its own.

    Attributes:
        agent: The agent whose file is run.
        work: The function that is called once that file has run. Its result goes back to the supervisor.
        seed: The seed of the global random generators, and of the envs that the user's code makes.
        prepare: Work of ours that is done before the clock starts.
        memory: The bytes that the process may take, if it shares the machine with others. Giving it also holds the
            process to one OpenMP thread.
        records_inputs: Whether to note the files that the user's code reads.
    """

    agent: UserAgent
    work: Callable[[Program, "Child"], object]
    seed: int = 0
    prepare: Callable[[], object] | None = None
    memory: int | None = None
    records_inputs: bool = False


class Child:
    """The job's end of the connection to its `Supervisor`.

    Making one waits for the supervisor to connect, and moves this process into the agent's folder.

    Attributes:
        link: The connection.
        inputs: The record of the files that are read, if the job asks for one.
        job: The job that the supervisor left in the scratch folder.
    """

    def __init__(self, scratch: Path) -> None:
        key, folder, import_path, records_inputs, pickled_job = pickle.loads((scratch / JOB).read_bytes())
        with Listener(("127.0.0.1", 0), authkey=key) as listener:
            write_atomically(scratch / PORT, str(listener.address[1]))
            self.link = listener.accept()
        os.chdir(folder)
        if import_path:
            sys.path[:] = import_path
        # The record starts first, since loading the job imports the modules of a user's object.
        self.inputs = Inputs(Path(folder), scratch) if records_inputs else None
        self.job: Job = pickle.loads(pickled_job)
        self._reported_at = 0.0

    def begin(self) -> None:
        """Prepare and seed this process for the user's code, then tell the supervisor to start the clock."""
        limit_memory(self.job.memory)
        if self.job.prepare:
            self.job.prepare()
        # What is loaded by now lasts as long as the process, and searching it for garbage takes a tenth of a short run.
        gc.freeze()
        gc.enable()
        random.seed(self.job.seed)
        np.random.seed(self.job.seed)  # noqa: NPY002
        seed_new_envs(self.job.seed)
        if self.job.agent.path:
            sources.unload_shadowed_modules(Path.cwd())
        self.tell(BEGUN)

    def tell(self, kind: str, content: object = None) -> None:
        """Send a message to the supervisor."""
        self.link.send((kind, content))

    def progress(self, stage: str, sweeps: float) -> None:
        """Report progress to the supervisor, unless the last report was only a moment ago."""
        if time.monotonic() - self._reported_at > SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self.tell(PROGRESS, (stage, sweeps))


def main() -> None:
    """Run the user's file in this process, then run the job on its policy."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a worker's children inherit its ignoring of Ctrl-C
    child = Child(Path(sys.argv[1]))
    job = child.job
    try:
        child.begin()
        module = sources.run(job.agent)
        program = Program(job.agent, module, job.seed)
        result = job.work(program, child)
        child.tell(RESULT, result)
    except BaseException as error:  # a call of `exit` too
        with suppress(OSError):  # the supervisor has stopped listening
            child.tell(FAILED, explain(error, job.agent.path))
