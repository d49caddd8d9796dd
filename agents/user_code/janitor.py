"""Wait until standard input closes; then end every process of one run, and remove its scratch folder.

It runs as a script in a process of its own, so that it outlives a command that is killed. It imports none of Rodeo.
"""

import shutil
import signal
import sys
import time
from contextlib import suppress

import psutil

MOST_ATTEMPTS = 100  # a process may start another while it is being ended


def marked_processes(mark: str, since: float) -> list[psutil.Process]:
    """Return the processes that have the environment variable `mark`, wherever they have moved, and their children.

    Only processes that started at the time `since` or later are examined.
    """
    marked = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() >= since and mark in process.environ():
                marked += [process, *process.children(recursive=True)]
    return marked


def main(mark: str, scratch: str) -> None:
    """Wait until standard input closes, then kill the marked processes and remove the scratch folder."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C may reach every process of a console
    since = psutil.Process().create_time() - 1  # a second's margin, since start times are coarse
    sys.stdin.buffer.read()
    for _ in range(MOST_ATTEMPTS):
        processes = marked_processes(mark, since)
        if not processes:
            break
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
