"""Run the lecturer's command in a copy of a submission."""

import errno
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

from rodeo_agents.grading.faults import MachineFault
from rodeo_agents.user_code.environment import environment_for
from rodeo_agents.user_code.printed import Printed
from rodeo_agents.user_code.processes import ProcessTree

WORK = "work"  # the name of a submission's copy in the scratch folder
MIN_FREE_BYTES = 2**20  # a disk with less room counts as full
POLL_SECONDS = 0.1  # between checks of whether a command should be stopped
MAX_QUOTED_CHARACTERS = 300  # of the last line that a failed command printed


class Command(NamedTuple):
    """The lecturer's shell command, and the seconds that it may take for each submission."""

    line: str
    timeout: float

    def run(self, tree: ProcessTree, folder: Path, stop: Event) -> tuple[str | None, str]:
        """Run the command in a folder of a submission's copy, until it ends, it times out or `stop` is set.

        The command is started in `tree`, whose owner ends whatever still runs afterwards. A stop gives the same error
        as a timeout. Nobody sees it, since `mark_each` sets `stop` only once it has stopped reading results.

        Returns:
            An error message, or None if the command succeeded, and the text that it printed.

        Raises:
            MachineFault: The command failed because the disk is full, or because its program is not installed.
        """
        process = tree.start(
            self.line,
            shell=True,
            cwd=folder,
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
        text = printed.text().replace(f"{tree.scratch / WORK}{os.sep}", "")
        if status == 0:
            return None, text
        last_line = _last_line(text)
        self._require_sound_machine(tree.scratch, last_line)
        if status is None:
            return f"the command timed out after {self.timeout:g} seconds", text
        return f"the command ended with the exit status {status}: {last_line}", text

    def _require_sound_machine(self, scratch: Path, last_line: str) -> None:
        """Raise `MachineFault` if a run that failed with this last line may have failed for this machine's sake."""
        if shutil.disk_usage(scratch).free < MIN_FREE_BYTES or os.strerror(errno.ENOSPC) in last_line:
            raise MachineFault(f"the temporary folder {scratch.parent} was full; free some room, or set TMPDIR")
        program = self.line.split()[0]
        is_students_file = Path(program).name != program or Path(program).suffix
        if not is_students_file and re.search(rf"\b{re.escape(program)}\S* (command )?not found", last_line):
            raise MachineFault(f"the program that --run names is not installed ({last_line})")


def _last_line(output: str) -> str:
    """Return the last line of a command's output that has a letter or a digit, shortened for an error message."""
    for line in reversed(output.splitlines()):
        if any(character.isalnum() for character in line):
            return line[:MAX_QUOTED_CHARACTERS]
    return "it printed nothing"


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
    variables["PYTHONUTF8"] = "1"  # or Windows would read a notebook in its code page
    variables["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    variables["SDL_VIDEODRIVER"] = "dummy"
    return variables
