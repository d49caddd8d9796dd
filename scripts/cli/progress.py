"""Progress on standard error: bars on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rodeo_env.core import Game
from rodeo_env.solver import Progress
from rodeo_env.utils import printable
from rodeo_scripts.cli.output import note

# Work that is shorter than these shows nothing, and does not pay for importing rich. Few backups take long only
# while their kernels compile, or for a slow policy.
QUIET_SECONDS, QUIET_BACKUPS, QUIET_SECONDS_FOR_FEW = 1.0, 2e7, 15.0
LOG_SECONDS = 10.0


class Bars:
    def __init__(self) -> None:
        self._begun = time.monotonic()
        self._logged: dict[str, float] = {}
        self._live: Any = None
        self._tasks: dict[str, Any] = {}

    def show(self, name: str, done: float, total: float | None, remark: str) -> None:
        now = time.monotonic()
        if sys.stderr.isatty():
            self._draw(name, done, total, remark)
        elif done == total or now - self._logged.get(name, -LOG_SECONDS) >= LOG_SECONDS:
            self._logged[name] = now
            filled = int(20 * done / total) if total else 0
            note(f"{name}: [{'#' * filled:.<20}] {done / total:4.0%} {remark}" if total else f"{name}: {remark}")

    note = staticmethod(note)

    def solving(self, game: Game) -> Progress:
        def report(stage: str, sweeps: float) -> None:
            quiet = QUIET_SECONDS if sweeps * game.n_states > QUIET_BACKUPS else QUIET_SECONDS_FOR_FEW
            if time.monotonic() - self._begun > quiet:
                self.show("working", 0, None, f"{stage}, {sweeps:,.2f} sweeps" if sweeps else stage)

        return report

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()

    def _draw(self, name: str, done: float, total: float | None, remark: str) -> None:
        if self._live is None:
            from rich import progress
            from rich.console import Console

            self._live = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(24),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.fields[remark]}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()
        if name not in self._tasks:
            self._tasks[name] = self._live.add_task(printable(name), total=total, remark=remark)
        self._live.update(self._tasks[name], completed=done, remark=remark)


@contextmanager
def bars() -> Iterator[Bars]:
    shown = Bars()
    try:
        yield shown
    finally:
        shown.close()
