"""`rodeo grade`"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from rodeo_agents.experiments import run_bytes
from rodeo_agents.grading import COLUMNS, Assessor, class_page, feedback_page, grade, submissions_in
from rodeo_env.envs import KINDS
from rodeo_env.utils import (
    InputError,
    csv_text,
    fresh_folder,
    number_between,
    one_of,
    plain,
    require_empty_folder,
    write_atomically,
)
from rodeo_scripts.cli.command import CommandFailed, Stopped, run_command
from rodeo_scripts.cli.options import USUAL_TIMEOUT, GameOptions, Observation
from rodeo_scripts.cli.progress import bars


@dataclass(frozen=True, kw_only=True)
class Options(GameOptions):
    """Mark a course: a row of grades.csv and a page of feedback for each student, and a page for the class.

    Students' code is run with your own rights, and can do whatever you can. Grade in a container or a spare account.
    """

    folder: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="FOLDER")]
    """It holds a folder or a file for each student. The work is a .py, a notebook or an .npy."""
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    observation: Observation = None
    timeout: float = USUAL_TIMEOUT
    """The seconds that each student's own code may take."""


def run(options: Options) -> None:
    out, game, submissions = options.out or fresh_folder("grade"), options.game(), submissions_in(options.folder)
    if out.resolve().is_relative_to(options.folder.resolve()):
        raise InputError(f"{out} lies among the submissions; give --out a folder beside {options.folder}")
    require_empty_folder(out)
    timeout = number_between("--timeout", options.timeout, 0.001, 1e9)
    observation = options.observation and one_of("--observation", options.observation, KINDS)
    assessor = Assessor({"corral": game.corral, **game.options}, observation, wants_losses=True)
    links, rows = _page_names([each.student for each in submissions]), dict[int, Any]()
    try:
        with bars() as shown:
            assessor.limit_on(game, shown.solving(game))
            shown.show("grading", 0, len(submissions), "")
            for number, row in grade(submissions, assessor, timeout, run_bytes(game)):
                rows[number] = {"student": submissions[number].student, "error": None} | row
                write_atomically(out / links[number], feedback_page(rows[number], game))
                text = csv_text(["student", *COLUMNS], (rows[each] for each in sorted(rows)))
                write_atomically(out / "grades.csv", text.removeprefix("\ufeff").encode("utf-8-sig"))
                shown.show("grading", len(rows), len(submissions), plain(submissions[number].student))
    except Stopped as stopped:
        stopped.advice = f"; {out / 'grades.csv'} has the {len(rows)} finished rows" * bool(rows)
        raise
    finally:
        if done := sorted(rows):
            page = class_page([rows[each] for each in done], [links[each] for each in done], game, len(submissions))
            write_atomically(out / "class.html", page)
    print(plain(f"The grades are in {out / 'grades.csv'}. Open {out / 'class.html'} for the class."))
    if failed := [rows[number]["student"] for number in sorted(rows) if rows[number]["error"]]:
        raise CommandFailed(f"{len(failed)} of {len(rows)} submissions could not be scored: {'; '.join(failed)}")


def _page_names(students: list[str]) -> list[str]:
    """Each is safe and its own on every file system, also one that ignores case."""
    names: dict[str, str] = {}
    for number, student in enumerate(students, 1):
        name = re.sub(r"[^\w ,.()-]", "_", student)[:60]
        while name.casefold() in names:
            name = f"{name} ({number})"
        names[name.casefold()] = f"feedback/{name}.html"
    return list(names.values())


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("grade", Options, run, arguments)


if __name__ == "__main__":
    main()
