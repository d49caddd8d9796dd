"""Wait until standard input closes; then end every process of one run, and remove its scratch folder.

It runs as a script in a process of its own, so that it outlives a command that is killed. It imports none of Rodeo.
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil

ROUNDS = 100  # a process may start another while it is being ended


def marked(mark: str, since: float) -> list[psutil.Process]:
    """The processes that have inherited this environment variable, wherever they have moved, and their children."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() >= since and mark in process.environ():
                found += [process, *process.children(recursive=True)]
    return found


def main(mark: str, scratch: str) -> None:
    since = psutil.Process().create_time() - 1
    sys.stdin.buffer.read()
    for _ in range(ROUNDS):
        if not (processes := marked(mark, since)):
            break
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
