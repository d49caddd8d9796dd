"""A page of feedback for each student, and one for the class."""

from typing import NamedTuple

import numpy as np

from rodeo_agents.grading.assessment import gap_in_words
from rodeo_agents.grading.downloads import Student
from rodeo_agents.grading.rows import Outcome
from rodeo_agents.own import REFUSAL
from rodeo_agents.pages import render
from rodeo_agents.scoring import UNTRAINED_GAP
from rodeo_env.core import Game

BANDS = {"up to 0.1%": 0.001, "0.1% to 1%": 0.01, "1% to 10%": 0.1, "10% to 100%": 1.0, "over 100%": np.inf}
NO_KEYBOARD = "Nobody can type while your work is graded, so remove the call of input()."
NEXT_STEPS = {
    REFUSAL: "Make the change that the message asks for.",
    "timeout": "Look for a loop that never ends. If training takes this long, save what it learns, and hand that in "
    "with code that loads it.",
    "exit": "Remove what ends the process, such as os._exit, and check that your work fits in memory.",
    "SystemExit": "Your script is run with no arguments. Give each of them a default, and let it end without an error.",
    "EOFError": NO_KEYBOARD,
    "StdinNotImplementedError": NO_KEYBOARD,
    "NotImplementedError": "An exercise is not done yet. Fill it in.",
    "ModuleNotFoundError": "Hand in that module if it is yours. Otherwise remove the lines that need it, since nothing "
    "can be installed during grading.",
    "FileNotFoundError": "Hand in that file too, and open it by its name alone, with no folder of your own computer.",
}
NEXT_STEP = "Run your work from the top in a fresh start, as the grader does, and mend the line at which it stops."


class Marked(NamedTuple):
    student: Student
    link: str  # to their feedback
    outcome: Outcome

    @property
    def gap(self) -> float | None:
        return self.outcome.row()["gap"]

    @property
    def reasons(self) -> list[str]:
        """Why the lecturer should look at it."""
        row = self.outcome.row()
        reasons = [row["error"], *self.outcome.notes]
        if row["calls_ours"]:
            reasons.append(f"it uses Rodeo's {row['calls_ours']}")
        if self.gap is not None and self.gap > UNTRAINED_GAP:
            reasons.append("its gap is over 100%, so it may have learned nothing")
        return list(filter(None, reasons))


def feedback_page(marked: Marked, game: Game) -> str:
    failure = marked.outcome.failure
    next_step = NEXT_STEPS.get(failure.kind, NEXT_STEP) if failure else None
    return render("feedback.html", marked=marked, game=game, next_step=next_step, gap_in_words=gap_in_words)


def class_page(marked: list[Marked], game: Game, students: int, without_files: list[str]) -> str:
    """Fewer are marked than there are students if grading was stopped."""
    gaps = [each.gap for each in marked if each.gap is not None]
    counts = np.bincount(np.searchsorted(list(BANDS.values()), gaps), minlength=len(BANDS)).tolist()
    return render(
        "class.html",
        game=game,
        students=students,
        marked=marked,
        flagged=sorted((each for each in marked if each.reasons), key=lambda each: not each.outcome.failure),
        others=[each for each in marked if not each.reasons],
        without_files=without_files,
        scored=len(gaps),
        median=float(np.median(gaps)) if gaps else None,
        spread=dict(zip(BANDS, counts, strict=False)) | {"error": len(marked) - len(gaps)},
        gap_in_words=gap_in_words,
    )
