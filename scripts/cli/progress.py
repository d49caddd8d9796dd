"""Progress on standard error: bars on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rodeo_env.core import Game
from rodeo_env.solver import Progress
from rodeo_env.utils import printable
from rodeo_scripts.cli.output import note

if TYPE_CHECKING:
    import rich.progress

# Exact work (a solve or an exact score) that is shorter than this shows nothing,
# and does not pay for importing rich.
QUIET_SECONDS = 1.0
# A backup updates one state's value. Few backups take long only while their kernels compile, or for a slow policy, so
# such work stays quiet for longer.
FEW_BACKUPS = 2e7
QUIET_SECONDS_FOR_FEW = 15.0

LOG_SECONDS = 10.0  # between the lines for one task in a log
LOG_BAR_WIDTH = 20


class Bars:
    """A display of the progress of named tasks. It also serves as a study's `Listener`."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._logged_at: dict[str, float] = {}
        self._display: rich.progress.Progress | None = None
        self._task_ids: dict[str, rich.progress.TaskID] = {}

    def show(self, name: str, done: float, total: float | None, remark: str) -> None:
        """Show how far a task has got. Its `total` is None if that is not known."""
        if sys.stderr.isatty():
            self._draw(name, done, total, remark)
        else:
            self._log(name, done, total, remark)

    def note(self, message: str) -> None:
        """Print one line to standard error."""
        note(message)

    def solving(self, game: Game) -> Progress:
        """Return a callback for exact work on a game, which shows its progress once the work proves to be long."""

        def report(stage: str, sweeps: float) -> None:
            backups = sweeps * game.n_states
            quiet_seconds = QUIET_SECONDS if backups > FEW_BACKUPS else QUIET_SECONDS_FOR_FEW
            if time.monotonic() - self._start_time > quiet_seconds:
                remark = f"{stage}, {sweeps:,.2f} sweeps" if sweeps else stage
                self.show("working", 0, None, remark)

        return report

    def close(self) -> None:
        """Remove the bars from the terminal."""
        if self._display is not None:
            self._display.stop()

    def _log(self, name: str, done: float, total: float | None, remark: str) -> None:
        """Print a line for a task if it has finished, or has had no line for a while."""
        now = time.monotonic()
        is_due = now - self._logged_at.get(name, -LOG_SECONDS) >= LOG_SECONDS
        if done != total and not is_due:
            return
        self._logged_at[name] = now
        if total:
            filled = int(LOG_BAR_WIDTH * done / total)
            bar = ("#" * filled).ljust(LOG_BAR_WIDTH, ".")
            note(f"{name}: [{bar}] {done / total:4.0%} {remark}")
        else:
            note(f"{name}: {remark}")

    def _draw(self, name: str, done: float, total: float | None, remark: str) -> None:
        if self._display is None:
            self._display = _new_display()
            self._display.start()
        if name not in self._task_ids:
            self._task_ids[name] = self._display.add_task(printable(name), total=total, remark=remark)
        self._display.update(self._task_ids[name], completed=done, remark=remark)


def _new_display() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(24),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[remark]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def bars() -> Iterator[Bars]:
    """Yield a display of progress, and close it when the block ends."""
    progress_bars = Bars()
    try:
        yield progress_bars
    finally:
        progress_bars.close()
