"""`rodeo grade`"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from rodeo_agents.grading import (
    COLUMNS,
    Assessor,
    Marked,
    Marker,
    Student,
    class_page,
    feedback_page,
    name_order,
    read_download,
)
from rodeo_env.envs import KINDS
from rodeo_env.utils import InputError, claimed_folder, csv_text, number_between, one_of, printable, write_atomically
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import CommandFailed, Stopped, run_command
from rodeo_scripts.cli.options import USUAL_TIMEOUT, GameOptions, Main, Observation
from rodeo_scripts.cli.progress import bars


@dataclass(frozen=True, kw_only=True)
class Options(GameOptions):
    """Mark a course: a row of grades.csv and a page of feedback for each student, and a page for the class.

    A script runs as under Python, with its main block, and a notebook as by "Run All", each in a copy of its folder.
    Students' code is run with your own rights, and can do whatever you can. Grade in a container or a spare account.
    """

    download: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DOWNLOAD")]
    """The zip or the folder from Moodle, Canvas, Blackboard or Gradescope, or one with a folder or a file for each
    student. The work is a .py, a notebook or an .npy."""
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    observation: Observation = None
    main: Main = None
    timeout: float = USUAL_TIMEOUT
    """The seconds on the wall that each submission may take."""


def run(options: Options) -> None:
    game, (submissions, without_files) = options.game(), read_download(options.download)
    if (options.out or Path("runs")).resolve().is_relative_to(options.download.resolve()):
        raise InputError(f"the results would lie among the submissions; give --out a folder beside {options.download}")
    timeout = number_between("--timeout", options.timeout, 0.001, 1e9)
    observation = options.observation and one_of("--observation", options.observation, KINDS)
    assessor = Assessor(
        {"corral": game.corral, **game.options}, observation, options.main, wants_losses=True, is_mark=True
    )
    students = [student for each in submissions for student in each.students]
    links, marked = dict(zip(students, _page_names(students), strict=True)), list[Marked]()
    with claimed_folder(options.out, "grade") as out, bars() as shown:
        try:
            assessor.limit_on(game, shown.solving(game))
            shown.show("grading", 0, len(students), "")
            for number, outcome in Marker(assessor, timeout).each(Marker.mark_submission, submissions):
                for student in submissions[number].students:
                    marked.append(Marked(student, links[student], outcome))
                    write_atomically(out / links[student], feedback_page(marked[-1], game))
                marked.sort(key=lambda each: name_order(each.student))
                _write_grades(out / "grades.csv", marked)  # now, so that stopping loses no row
                shown.show("grading", len(marked), len(students), printable(student.name))
        except Stopped as stopped:
            if marked:
                stopped.advice = f"; {out / 'grades.csv'} has the {len(marked)} finished rows"
            raise
        finally:
            if marked:
                write_atomically(out / "class.html", class_page(marked, game, len(students), without_files))
    if without_files:
        output.note(f"These handed in no file, and have no row: {'; '.join(without_files)}.")
    print(printable(f"The grades are in {out / 'grades.csv'}. Open {out / 'class.html'} for the class."))
    if failed := [Path(each.link).stem for each in marked if each.outcome.failure]:
        raise CommandFailed(f"{len(failed)} of {len(marked)} students have an error, and no mark: {'; '.join(failed)}")


def _write_grades(path: Path, marked: list[Marked]) -> None:
    rows = ({"student": each.student.name, "id": each.student.id} | each.outcome.row() for each in marked)
    write_atomically(path, csv_text(["student", "id", *COLUMNS], rows).removeprefix("\ufeff").encode("utf-8-sig"))


def _page_names(students: list[Student]) -> list[str]:
    """Each is safe and its own on every file system, also one that ignores case."""
    names: dict[str, str] = {}
    uses = Counter(student.name.casefold() for student in students)
    for number, student in enumerate(students, 1):
        name = student.name[:60] if uses[student.name.casefold()] == 1 else f"{student.name[:40]} ({student.id[:20]})"
        name = re.sub(r"[^\w ,.()-]", "_", name)
        while name.casefold() in names:
            name = f"{name} ({number})"
        names[name.casefold()] = f"feedback/{name}.html"
    return list(names.values())


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("grade", Options, run, arguments)


if __name__ == "__main__":
    main()
