"""Run the lecturer's command in a copy of a submission."""

import os
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

from rodeo_agents.grading.unpacking import code_in, files_in
from rodeo_agents.user_code.environment import environment_for
from rodeo_agents.user_code.printed import Printed
from rodeo_agents.user_code.processes import ProcessTree

POLL_SECONDS = 0.1  # between checks of whether a command should be stopped
MAX_QUOTED_CHARACTERS = 300  # of the last line that a failed command printed


class Command(NamedTuple):
    """The lecturer's shell command, and the seconds that it may take for each submission."""

    line: str
    timeout: float

    def run(self, tree: ProcessTree, folder: Path, stop: Event) -> tuple[str | None, str]:
        """Run the command on the submission in `folder`, until it ends, it times out or `stop` is set.

        The command is started in `tree`, whose owner ends whatever still runs afterwards. A stop gives the same error
        as a timeout. Nobody sees it, since `mark_each` sets `stop` only once it has stopped reading results.

        Returns:
            An error message, or None if the command succeeded, and the text that it printed.
        """
        process = tree.start(
            self.line,
            shell=True,
            cwd=_working_folder(folder),
            env=_environment(tree.scratch),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert process.stdout
        printed = Printed()
        printed.follow(process.stdout)
        deadline = time.monotonic() + self.timeout
        while process.poll() is None and time.monotonic() < deadline and not stop.is_set():
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
        status = process.returncode
        text = printed.text().replace(f"{folder}{os.sep}", "")
        if status is None:
            return f"the command timed out after {self.timeout:g} seconds", text
        if status != 0:
            return f"the command ended with the exit status {status}: {_last_line(text)}", text
        return None, text


def _last_line(output: str) -> str:
    """Return the last line of a command's output that has a letter or a digit, shortened for an error message."""
    for line in reversed(output.splitlines()):
        if any(character.isalnum() for character in line):
            return line[:MAX_QUOTED_CHARACTERS]
    return "it printed nothing"


def _working_folder(folder: Path) -> Path:
    """Find the innermost folder that holds all of the code, or all of the files if there is no code."""
    paths = code_in(folder) or files_in(folder)
    if not paths:
        return folder
    return Path(os.path.commonpath([path.parent for path in paths]))


def _environment(scratch: Path) -> dict[str, str]:
    """Return a run's environment variables, and make the folder in `scratch` that takes its temporary files."""
    variables = environment_for(scratch)
    # The Python that runs Rodeo, and the programs installed with it, come first.
    search_path = [str(Path(sys.executable).parent), sysconfig.get_path("scripts"), *os.get_exec_path()]
    variables["PATH"] = os.pathsep.join(search_path)
    temporary_folder = scratch / "tmp"
    temporary_folder.mkdir()
    for name in ("TMPDIR", "TEMP", "TMP", "JUPYTER_RUNTIME_DIR"):
        variables[name] = str(temporary_folder)
    variables["OMP_NUM_THREADS"] = "1"  # one run's threads must not take another's time
    variables["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    variables["SDL_VIDEODRIVER"] = "dummy"
    return variables
