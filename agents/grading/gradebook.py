"""Write the results: grades.csv, a page of feedback for each student, and a page for the class."""

import os
import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rodeo_agents.grading.downloads import Download, Student, Submission, name_order
from rodeo_agents.grading.faults import NO_ROOM, error_message
from rodeo_agents.grading.marks import METRICS, Mark, Outcome
from rodeo_agents.grading.running import Command
from rodeo_agents.pages.rendering import render
from rodeo_env.core import Game
from rodeo_env.utils import csv_text, write_atomically

# The columns of grades.csv.
COLUMNS = (
    "student",
    "id",
    "agent",
    *METRICS,
    "worst_mistake",
    "error",
    "error_line",
    "note",
    "game",
    "calls_ours",
    "conditions",
    "run_gap",
    "run_error",
)
# The bars of the class page, each with the largest gap that it counts.
GAP_BANDS = {"up to 0.1%": 0.001, "0.1% to 1%": 0.01, "1% to 10%": 0.1, "10% to 100%": 1.0, "over 100%": np.inf}
UNTRAINED_GAP = 1.0  # a policy with a larger gap may have learned nothing
MAX_NAME_BYTES = 120  # of a student's name in the name of their page
FAR_WORSE = 1.5  # a run is noted if its policy takes this many times the rounds of the one that was handed in
GRADES = "grades.csv"
MAX_LOCKED_FILES = 9  # other names are tried for grades.csv, if a spreadsheet has it open
RESERVED_BYTES_PER_ROW = 2048  # of the disk, so that the marks can be written even when it has filled up


class Row(NamedTuple):
    """One student's result."""

    student: Student
    mark: Mark
    notes: tuple[str, ...]
    page: str | None  # the page of feedback, relative to the folder of results; None if it could not be written

    @property
    def gap(self) -> float | None:
        """The gap of the file that was handed in, or else of the one that the command saved."""
        score = self.mark.file.score or self.mark.run.score
        return score.gap if score else None

    @property
    def machine_fault(self) -> str | None:
        """The fault of this machine that kept the file from being scored or the command from running, if any did."""
        return next((outcome.error for outcome in (self.mark.file, self.mark.run) if outcome.is_machine_fault), None)

    @property
    def run_note(self) -> str | None:
        """A note for the lecturer, if the command's policy is far worse than the one that was handed in."""
        file_score = self.mark.file.score
        run_score = self.mark.run.score
        if not file_score or not run_score or run_score.rounds < FAR_WORSE * file_score.rounds:
            return None
        return (
            f"the policy that the code saved takes {run_score.rounds / file_score.rounds:.1f} times the rounds of the "
            "one that was handed in; training that is not seeded can vary this much, or the file may come from "
            "other code"
        )

    @property
    def worst_mistake(self) -> str | None:
        """A description of the costliest mistake of the policy that was handed in, if it makes any."""
        score = self.mark.file.score
        if not score or not score.mistakes:
            return None
        worst = score.mistakes[0]
        return (
            f"bull {tuple(worst['bull'])}, robot {tuple(worst['robot'])}: {worst['move']} in place of "
            f"{worst['best_move']} loses {worst['lost']:.3g} rounds"
        )

    @property
    def concerns(self) -> list[str]:
        """The reasons why the lecturer should look at this row."""
        concerns = [self.run_note]
        has_run = self.mark.run != Outcome()
        for label, outcome in (("the file", self.mark.file), ("the run", self.mark.run)):
            error = _error_for_lecturer(outcome)
            concerns.append(f"{label}: {error}" if error and has_run else error)
        concerns += self.notes
        if self.mark.calls_ours:
            concerns.append(f"it uses Rodeo's {self.mark.calls_ours}")
        if self.gap is not None and self.gap > UNTRAINED_GAP:
            concerns.append("its gap is over 100%, so it may have learned nothing")
        return [concern for concern in concerns if concern]

    def cells(self) -> dict[str, object]:
        """Return the values for grades.csv, by column."""
        mark = self.mark
        cells: dict[str, object] = {
            "student": self.student.name,
            "id": self.student.id,
            "note": "; ".join(filter(None, [self.run_note, *self.notes])),
            "error": _error_for_lecturer(mark.file),
            "run_error": _error_for_lecturer(mark.run),
            "calls_ours": mark.calls_ours,
        }
        if mark.file.score:
            cells.update(mark.file.score.metrics)
            cells["agent"] = mark.file.score.file
            cells["conditions"] = f"a policy file, time limit {mark.file.score.limit}"
            cells["worst_mistake"] = self.worst_mistake
        if mark.run.score:
            cells["run_gap"] = mark.run.score.gap
        return cells


def _error_for_lecturer(outcome: Outcome) -> str | None:
    if outcome.is_machine_fault:
        return f"a fault of the grading machine, and not of the student: {outcome.error}"
    return outcome.error


class Gradebook:
    """The results of a class so far, which it writes to a folder.

    Attributes:
        students: Every student who handed in a file.
        rows: The results of those who have been marked, in the order of their names.
        grades_file: Where the rows were last written. It is not the folder's grades.csv if that could not be written.
    """

    def __init__(self, folder: Path, download: Download, game: Game, command: Command | None) -> None:
        self.folder = folder
        self.download = download
        self.game = game
        self.command = command
        self.students: list[Student] = []
        for submission in download.submissions:
            self.students += submission.students
        self.rows: list[Row] = []
        self._name_counts = Counter(student.name.casefold() for student in self.students)
        self._page_names: set[str] = set()
        self.grades_file: Path | None = None
        self._reserve = folder / f".{uuid.uuid4().hex}.partial"

    @contextmanager
    def being_written(self) -> Iterator[None]:
        """Keep room on the disk for the marks during a block, and write the finished rows however the block ends."""
        try:
            self._reserve.write_bytes(os.urandom(RESERVED_BYTES_PER_ROW * (len(self.students) + 8)))
            yield
        finally:
            self._reserve.unlink(missing_ok=True)
            if self.rows:
                self._write_last_grades()
                self._write_class_page()

    def add(self, submission: Submission, mark: Mark) -> list[Row]:
        """Give each student of a submission a row, and write their page of feedback or note why that failed.

        Returns:
            The new rows.

        Raises:
            OSError: The disk is full. The rows have been added all the same.
        """
        rows = []
        disk_error = None
        for student in submission.students:
            page = f"feedback/{self._claim_page_name(student)}.html"
            row = Row(student, mark, submission.notes, page)
            try:
                html = render("feedback.html", row=row, game=self.game, command=self.command)
                write_atomically(self.folder / page, html)
            except Exception as error:  # the mark must not be lost with its page
                note = f"its page could not be written: {error_message(error)}"
                row = Row(student, mark, (*row.notes, note), page=None)
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    disk_error = error
            rows.append(row)
        self.rows = sorted(self.rows + rows, key=lambda row: name_order(row.student))
        if disk_error:
            raise disk_error
        return rows

    def write_grades(self) -> None:
        """Write grades.csv, or else grades-2.csv and so on. Windows cannot replace a file that Excel has open."""
        names = [GRADES, *(f"grades-{number}.csv" for number in range(2, MAX_LOCKED_FILES + 1))]
        for name in names[:-1]:
            with suppress(PermissionError):
                self._write_grades_to(self.folder / name)
                return
        self._write_grades_to(self.folder / names[-1])

    def _write_last_grades(self) -> None:
        """Write the grades as `write_grades` does or, failing that, in the temporary folder."""
        try:
            self.write_grades()
        except OSError:
            self._write_grades_to(Path(tempfile.mkdtemp(prefix="rodeo-grades-"), GRADES))
            raise

    def _write_grades_to(self, path: Path) -> None:
        """Write the rows, with the byte-order mark that Excel needs, and remove the last stand-in for grades.csv."""
        game = self.game.describe()
        records = [row.cells() | {"game": game} for row in self.rows]
        text = csv_text(COLUMNS, records).removeprefix("\ufeff")
        write_atomically(path, text.encode("utf-8-sig"))
        if self.grades_file and self.grades_file not in (path, self.folder / GRADES):
            with suppress(OSError):
                self.grades_file.unlink()
        self.grades_file = path

    def _write_class_page(self) -> None:
        """Write class.html, which shows the spread of the gaps and lists first the rows that need a look."""
        gaps = [row.gap for row in self.rows if row.gap is not None]
        band_indices = np.searchsorted(list(GAP_BANDS.values()), gaps)
        counts = np.bincount(band_indices, minlength=len(GAP_BANDS)).tolist()
        histogram = dict(zip(GAP_BANDS, counts, strict=True))
        histogram["no mark"] = len(self.rows) - len(gaps)

        flagged = [row for row in self.rows if row.concerns]
        flagged.sort(key=lambda row: (not row.run_note, row.gap is not None))  # then those without a mark
        html = render(
            "class.html",
            book=self,
            flagged=flagged,
            others=[row for row in self.rows if not row.concerns],
            scored=len(gaps),
            median=float(np.median(gaps)) if gaps else None,
            histogram=histogram,
        )
        write_atomically(self.folder / "class.html", html)

    def _claim_page_name(self, student: Student) -> str:
        """Reserve and return a file name that is safe and unused on every file system, also one that ignores case."""
        name = student.name
        if self._name_counts[name.casefold()] > 1:
            name = f"{name} ({student.id})"
        name = re.sub(r"[^\w ,.()-]", "_", name)
        name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        while name.casefold() in self._page_names:
            name = f"{name} ({len(self._page_names)})"
        self._page_names.add(name.casefold())
        return name
