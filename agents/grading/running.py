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

TICK_SECONDS = 0.1
LONGEST_QUOTE = 300  # characters of the last line that a failed command printed


class Command(NamedTuple):
    """A line for the shell, and the seconds that it may take."""

    line: str
    timeout: float

    def run(self, tree: ProcessTree, folder: Path, stop: Event) -> tuple[str | None, str]:
        """Run the command on the work in this folder, and return its error, if any, and what it printed."""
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
                process.wait(TICK_SECONDS)
        status = process.returncode
        text = printed.text().replace(f"{folder}{os.sep}", "")
        if status is None:
            return f"the command timed out after {self.timeout:g} seconds", text
        if status != 0:
            lines = [line for line in text.splitlines() if any(map(str.isalnum, line))]
            last_line = lines[-1][:LONGEST_QUOTE] if lines else "it printed nothing"
            return f"the command ended with the exit status {status}: {last_line}", text
        return None, text


def _working_folder(folder: Path) -> Path:
    """Find the innermost folder that holds all of the code, or all of the files if there is no code."""
    parents = [path.parent for path in code_in(folder) or files_in(folder)]
    return Path(os.path.commonpath(parents)) if parents else folder


def _environment(scratch: Path) -> dict[str, str]:
    variables = environment_for(scratch)
    programs = [str(Path(sys.executable).parent), sysconfig.get_path("scripts"), *os.get_exec_path()]
    variables["PATH"] = os.pathsep.join(programs)
    temporary = scratch / "tmp"
    temporary.mkdir()
    variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP", "JUPYTER_RUNTIME_DIR"), str(temporary))
    variables["OMP_NUM_THREADS"] = "1"  # one run's threads must not take another's time
    variables["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    variables["SDL_VIDEODRIVER"] = "dummy"
    return variables
