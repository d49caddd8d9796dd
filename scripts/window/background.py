"""Work that goes on while the window stays alive."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Generic, TypeVar

from rodeo_env.solver import Progress
from rodeo_env.utils import TooLargeError

Result = TypeVar("Result")


class Background(Generic[Result]):
    """A solve, `work(progress)`, that runs in a thread. The compiled loops release the GIL, so drawing goes on."""

    def __init__(self, work: Callable[[Progress], Result]) -> None:
        self._result: Result | None = None
        self._error: Exception | None = None
        self._cancelled = False
        self._thread = threading.Thread(target=self._run, args=(work,))
        self._thread.start()

    @property
    def result(self) -> Result | None:
        """Return the work's result, or None if it is still running or too large. Any other error is raised here."""
        if self._error and not self.too_large:
            raise self._error
        return self._result

    @property
    def too_large(self) -> TooLargeError | None:
        """Return the error if the work was refused as too large, and None otherwise."""
        return self._error if isinstance(self._error, TooLargeError) else None

    @property
    def placeholder(self) -> str:
        """Return the text to show while there is no result."""
        return "too large to solve" if self.too_large else "solving…"

    def close(self) -> None:
        """Cancel the work at its next report of progress, and wait for the thread to end."""
        self._cancelled = True
        self._thread.join()

    def _run(self, work: Callable[[Progress], Result]) -> None:
        try:
            self._result = work(self._stop_if_cancelled)
        except Exception as error:
            self._error = error

    def _stop_if_cancelled(self, stage: str, sweeps: float) -> None:
        if self._cancelled:
            raise CancelledError
