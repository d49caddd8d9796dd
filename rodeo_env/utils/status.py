"""One line that says how far a library call has got, where someone is there to read it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_BETWEEN_LINES = 0.2


@contextmanager
def status_line(quiet_seconds: float) -> Iterator[Callable[[str], None]]:
    """It is shown on a terminal or in a notebook once the work has taken so long, and is wiped at the end."""
    is_notebook = type(sys.stdout).__module__.startswith("ipykernel.")
    stream = sys.stdout if is_notebook else sys.stderr  # a notebook paints standard error red
    is_watched = is_notebook or (stream is not None and stream.isatty())
    due, width = time.monotonic() + quiet_seconds, 0

    def show(words: str) -> None:
        nonlocal due, width
        if is_watched and time.monotonic() >= due:
            due, width = time.monotonic() + SECONDS_BETWEEN_LINES, max(width, len(words))
            print(f"\r{words:{width}}", end="", file=stream, flush=True)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=stream, flush=True)
