"""Processes that run a user's code, and that end together with all that they started."""

import secrets
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

PYTHON = (sys.executable, "-P")  # which imports nothing from the folder where it starts
JANITOR = Path(__file__).with_name("janitor.py")
STDERR = 2  # the file descriptor
# The keywords of `Popen` that keep a console's Ctrl-C from a process. Each system ignores the other's.
APART: dict[str, Any] = {"start_new_session": True, "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)}


class ProcessTree:
    """A context manager for one run. Its scratch folder and its processes go when it ends, or when this process does.

    Attributes:
        scratch: An empty folder.
    """

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="rodeo-")).resolve()
        # The janitor knows the run's processes by this environment variable, which they inherit.
        self._mark = f"RODEO_RUN_{secrets.token_hex(8).upper()}"
        self._started: list[subprocess.Popen[bytes]] = []
        command = [*PYTHON, str(JANITOR), self._mark, str(self.scratch)]
        self._janitor = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=STDERR, **APART)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._janitor.communicate()  # closing its input sets it to work
        for process in self._started:
            process.kill()
            process.wait()

    def start(
        self, command: str | Sequence[str], *, env: Mapping[str, str], **popen_keywords: Any
    ) -> "subprocess.Popen[bytes]":
        """Start a command that Ctrl-C does not reach. Unless a keyword says otherwise, it reads no input."""
        keywords: dict[str, Any] = {"stdin": subprocess.DEVNULL, **APART, **popen_keywords}
        process = subprocess.Popen(command, env={**env, self._mark: "1"}, **keywords)
        self._started.append(process)
        return process
