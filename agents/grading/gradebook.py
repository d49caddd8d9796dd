"""Write the results: grades.csv, a page of feedback for each student, and a page for the class."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rodeo_agents.grading.downloads import Download, Student, Submission, name_order
from rodeo_agents.grading.finding import error_message
from rodeo_agents.grading.marks import METRICS, Mark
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


class Row(NamedTuple):
    """One student's result."""

    student: Student
    mark: Mark
    notes: tuple[str, ...]
    page: str | None  # the page of feedback, relative to the folder of results; None if it could not be written

    @property
    def gap(self) -> float | None:
        """The gap of the file that was handed in, or else of the one that the command saved."""
        score = self.mark.score or self.mark.run_score
        return score.gap if score else None

    @property
    def worst_mistake(self) -> str | None:
        """A description of the costliest mistake of the policy that was handed in, if it makes any."""
        if not self.mark.score or not self.mark.score.mistakes:
            return None
        worst = self.mark.score.mistakes[0]
        return (
            f"bull {tuple(worst['bull'])}, robot {tuple(worst['robot'])}: {worst['move']} in place of "
            f"{worst['best_move']} loses {worst['lost']:.3g} rounds"
        )

    @property
    def concerns(self) -> list[str]:
        """The reasons why the lecturer should look at this row."""
        concerns = [self.mark.error, self.mark.run_error, *self.notes]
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
            "note": "; ".join(self.notes),
            "error": mark.error,
            "run_error": mark.run_error,
            "calls_ours": mark.calls_ours,
        }
        if mark.score:
            cells.update(mark.score.metrics)
            cells["agent"] = mark.score.file
            cells["conditions"] = f"a policy file, time limit {mark.score.limit}"
            cells["worst_mistake"] = self.worst_mistake
        if mark.run_score:
            cells["run_gap"] = mark.run_score.gap
        return cells


class Gradebook:
    """The results of a class so far, which it writes to a folder.

    Attributes:
        students: Every student who handed in a file.
        rows: The results of those who have been marked, in the order of their names.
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

    def add(self, submission: Submission, mark: Mark) -> None:
        """Give each student of a submission a row, and write their page of feedback or note why that failed."""
        for student in submission.students:
            page = f"feedback/{self._claim_page_name(student)}.html"
            row = Row(student, mark, submission.notes, page)
            try:
                html = render("feedback.html", row=row, game=self.game, command=self.command)
                write_atomically(self.folder / page, html)
            except Exception as error:  # the mark must not be lost with its page
                note = f"its page could not be written: {error_message(error)}"
                row = Row(student, mark, (*row.notes, note), page=None)
            self.rows.append(row)
        self.rows.sort(key=lambda row: name_order(row.student))

    def write_grades(self) -> None:
        """Write grades.csv, with the byte-order mark that Excel needs."""
        game = self.game.describe()
        records = [row.cells() | {"game": game} for row in self.rows]
        text = csv_text(COLUMNS, records).removeprefix("\ufeff")
        write_atomically(self.folder / "grades.csv", text.encode("utf-8-sig"))

    def write_class_page(self) -> None:
        """Write class.html, which shows the spread of the gaps and lists first the rows that need a look."""
        gaps = [row.gap for row in self.rows if row.gap is not None]
        band_indices = np.searchsorted(list(GAP_BANDS.values()), gaps)
        counts = np.bincount(band_indices, minlength=len(GAP_BANDS)).tolist()
        histogram = dict(zip(GAP_BANDS, counts, strict=True))
        histogram["no mark"] = len(self.rows) - len(gaps)

        flagged = [row for row in self.rows if row.concerns]
        flagged.sort(key=lambda row: row.gap is not None)  # those without a mark come first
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
