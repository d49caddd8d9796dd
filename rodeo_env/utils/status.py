"""One line that says how far a library call has got, where someone is there to read it."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_BETWEEN_LINES = 0.2


@contextmanager
def status_line(quiet_seconds: float) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a line of progress on a terminal or in a notebook. The line is wiped at the end.

    Nothing is shown until the work has taken `quiet_seconds`.
    """
    is_notebook = type(sys.stdout).__module__.startswith("ipykernel.")
    stream = sys.stdout if is_notebook else sys.stderr  # a notebook paints standard error red
    is_watched = is_notebook or (stream is not None and stream.isatty())
    due = time.monotonic() + quiet_seconds
    width = 0  # of the longest line so far, which the next must cover

    def show(message: str) -> None:
        nonlocal due, width
        if is_watched and time.monotonic() >= due:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            if not is_notebook:  # a line that wraps cannot be written over
                message = message[: shutil.get_terminal_size().columns - 1]
            width = max(width, len(message))
            print(f"\r{message:{width}}", end="", file=stream, flush=True)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=stream, flush=True)
