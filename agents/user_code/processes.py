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
        self._janitor = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=STDERR, start_new_session=True)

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
        """Start a command in a session of its own. Unless a keyword says otherwise, it reads no input."""
        keywords: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True, **popen_keywords}
        process = subprocess.Popen(command, env={**env, self._mark: "1"}, **keywords)
        self._started.append(process)
        return process
