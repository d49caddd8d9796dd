"""Write the results: grades.csv, a page of feedback for each student, and a page for the class."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.grading.downloads import Download, Student, Submission, name_order
from rodeo_agents.grading.finding import in_words
from rodeo_agents.grading.marks import METRICS, Mark
from rodeo_agents.grading.running import Command
from rodeo_agents.pages.rendering import render
from rodeo_env.core import Game
from rodeo_env.utils import csv_text, write_atomically

COLUMNS = (
    *("student", "id", "agent", *METRICS, "worst_mistake", "error", "error_line"),
    *("note", "game", "calls_ours", "conditions", "run_gap", "run_error"),
)
BANDS = {"up to 0.1%": 0.001, "0.1% to 1%": 0.01, "1% to 10%": 0.1, "10% to 100%": 1.0, "over 100%": np.inf}
UNTRAINED_GAP = 1.0
LONGEST_NAME = 120  # bytes of a student's name in the name of their page


class Row(NamedTuple):
    """One student's result."""

    student: Student
    mark: Mark
    notes: tuple[str, ...]
    page: str | None  # relative to the folder of results

    @property
    def gap(self) -> float | None:
        """The gap of the file that was handed in, or else of the one that the command saved."""
        score = self.mark.score or self.mark.run_score
        return score.gap if score else None

    @property
    def worst_mistake(self) -> str | None:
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

    def cells(self) -> dict[str, Any]:
        """Return the values for grades.csv, by column."""
        mark = self.mark
        cells: dict[str, Any] = {"student": self.student.name, "id": self.student.id, "note": "; ".join(self.notes)}
        cells |= {"error": mark.error, "run_error": mark.run_error, "calls_ours": mark.calls_ours}
        if mark.score:
            cells |= mark.score.metrics
            cells |= {"agent": mark.score.file, "conditions": f"a policy file, time limit {mark.score.limit}"}
            cells["worst_mistake"] = self.worst_mistake
        if mark.run_score:
            cells["run_gap"] = mark.run_score.gap
        return cells


class Gradebook:
    """The results so far, and the folder where they are written."""

    def __init__(self, folder: Path, download: Download, game: Game, command: Command | None) -> None:
        self.folder = folder
        self.download = download
        self.game = game
        self.command = command
        self.students = [student for submission in download.submissions for student in submission.students]
        self.rows: list[Row] = []
        self._name_uses = Counter(student.name.casefold() for student in self.students)
        self._page_names: set[str] = set()

    def add(self, submission: Submission, mark: Mark) -> None:
        """Give each student of a submission a row, and write their page."""
        for student in submission.students:
            page = f"feedback/{self._page_name(student)}.html"
            row = Row(student, mark, submission.notes, page)
            try:
                html = render("feedback.html", row=row, game=self.game, command=self.command)
                write_atomically(self.folder / page, html)
            except Exception as error:  # the mark must not be lost with its page
                row = Row(student, mark, (*row.notes, f"its page could not be written: {in_words(error)}"), None)
            self.rows.append(row)
        self.rows.sort(key=lambda row: name_order(row.student))

    def write_grades(self) -> None:
        """Write grades.csv, with the byte-order mark that Excel needs."""
        game = self.game.describe()
        text = csv_text(COLUMNS, (row.cells() | {"game": game} for row in self.rows))
        write_atomically(self.folder / "grades.csv", text.removeprefix("\ufeff").encode("utf-8-sig"))

    def write_class_page(self) -> None:
        """Write class.html."""
        gaps = [row.gap for row in self.rows if row.gap is not None]
        counts = np.bincount(np.searchsorted(list(BANDS.values()), gaps), minlength=len(BANDS)).tolist()
        html = render(
            "class.html",
            book=self,
            flagged=sorted((row for row in self.rows if row.concerns), key=lambda row: row.gap is not None),
            others=[row for row in self.rows if not row.concerns],
            scored=len(gaps),
            median=float(np.median(gaps)) if gaps else None,
            spread=dict(zip(BANDS, counts, strict=True)) | {"no mark": len(self.rows) - len(gaps)},
        )
        write_atomically(self.folder / "class.html", html)

    def _page_name(self, student: Student) -> str:
        """Choose a name that is safe and unused on every file system, also one that ignores case."""
        name = student.name
        if self._name_uses[name.casefold()] > 1:
            name = f"{name} ({student.id})"
        name = re.sub(r"[^\w ,.()-]", "_", name).encode()[:LONGEST_NAME].decode(errors="ignore")
        while name.casefold() in self._page_names:
            name = f"{name} ({len(self._page_names)})"
        self._page_names.add(name.casefold())
        return name
