"""`rodeo grade`: mark the work that a class has handed in."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

from rodeo_agents.grading import GRADES, Command, Gradebook, mark_each, read_download
from rodeo_env.core import Game
from rodeo_env.evaluation import SHORTEST_LIMIT, require_gap, require_room
from rodeo_env.solver import Progress, cached_solution
from rodeo_env.utils import InputError, claimed_folder, number_between, printable
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import CommandFailed, Stopped, run_command
from rodeo_scripts.cli.options import USUAL_TIMEOUT, GameOptions
from rodeo_scripts.cli.progress import Bars, bars

SECONDS_BETWEEN_WRITES = 5.0  # of grades.csv, without --run


@dataclass(frozen=True, kw_only=True)
class Options(GameOptions):
    """Mark students' submissions, and write grades.csv, a feedback page for each student and a class summary.

    A student's mark is the gap of the policy file that they saved with rodeo_env.save_policy: how much worse its
    expected return is than the best one, as a share of the best. None of their code is run, unless you give --run.
    """

    download: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DOWNLOAD")]
    """The zip file or folder downloaded from Moodle, Canvas, Blackboard or Gradescope, or any that holds a folder or a
    file for each student."""
    platform: Literal["moodle", "canvas", "blackboard", "gradescope", "plain"] | None = None
    """Where the download comes from. With plain, each file or folder is named after its student. By default this is
    found from the names."""
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    run: Annotated[str | None, tyro.conf.arg(metavar="COMMAND")] = None
    """Also run this shell command in a fresh copy of each submission, and score the policy file that it saves, in the
    column run_gap. Students' code then has your permissions, so use a container or a spare account. By default no code
    is run."""
    timeout: float = USUAL_TIMEOUT
    """The time that --run may take for each submission, in seconds."""


def run(options: Options) -> None:
    """Mark every submission and write the results. Finished rows are kept, even if the command is stopped.

    Raises:
        CommandFailed: Some student has no mark, or this machine could not do all of the work.
    """
    game = options.game()
    command = _command(options)
    download = read_download(options.download, options.platform)
    destination = options.out or Path("runs")
    if destination.resolve().is_relative_to(options.download.resolve()):
        raise InputError(f"the results would be among the submissions; give --out a folder outside {options.download}")

    with claimed_folder(options.out, "grade") as out, bars() as progress_bars:
        _require_markable(game, progress_bars.solving(game))
        print(printable(download.summary), flush=True)
        book = Gradebook(out, download, game, command)
        try:
            with book.being_written():
                _mark_class(book, progress_bars)
        except Stopped as stopped:
            stopped.advice = _where_rows_are(book)
            raise
        except OSError as error:
            raise CommandFailed(f"cannot write in {out}: {error.strerror}{_where_rows_are(book)}") from None

    if download.without_files:
        output.note(f"These students handed in no file, and have no row: {'; '.join(download.without_files)}.")
    if book.grades_file != out / GRADES:
        output.note(f"{out / GRADES} is out of date, since another program has it open.")
    print(printable(f"The grades are in {book.grades_file}. Open {out / 'class.html'} for the class."))
    _warn_of_wrong_game(book, game)
    causes = []
    unmarked = [row.student.name for row in book.rows if row.gap is None]
    if unmarked:
        causes.append(f"{len(unmarked)} of {len(book.rows)} students have no mark: {'; '.join(unmarked)}")
    unfinished = [row.student.name for row in book.rows if row.machine_fault]
    if unfinished:
        causes.append(f"a fault of this machine left work unchecked for: {'; '.join(unfinished)}")
    if causes:
        raise CommandFailed(". Also, ".join(causes))


def _mark_class(book: Gradebook, progress_bars: Bars) -> None:
    """Mark each submission, and tell of a fault of this machine at once. Rows are written often, to outlast a crash."""
    progress_bars.show("grading", 0, len(book.students), "")
    written_at = time.monotonic()
    with closing(mark_each(book.download.submissions, book.game, book.command)) as marks:
        for submission, mark in marks:
            row, *_ = book.add(submission, mark)
            if row.machine_fault:
                progress_bars.note(f"A fault of this machine, while marking {row.student.name}: {row.machine_fault}.")
            if book.command or time.monotonic() - written_at > SECONDS_BETWEEN_WRITES:
                book.write_grades()
                written_at = time.monotonic()
            progress_bars.show("grading", len(book.rows), len(book.students), printable(row.student.name))


def _where_rows_are(book: Gradebook) -> str:
    """Return the end of the last line of a command that could not finish."""
    return f"; {book.grades_file} has the finished rows" if book.grades_file else ""


def _warn_of_wrong_game(book: Gradebook, game: Game) -> None:
    """Print a note if most files are for another game, since the game's options were then probably left out."""
    errors = [row.mark.file.error or "" for row in book.rows]
    for_other_games = sum("is for another game" in error for error in errors)
    if 2 * for_other_games > len(book.rows):
        output.note(f"Most files are for another game than {game.describe()}. Did you give --corral and the rules?")


def _command(options: Options) -> Command | None:
    """Return the checked command of --run with its timeout, or None if there is none."""
    timeout = number_between("--timeout", options.timeout, 0.001, 1e9)
    if options.run is None:
        return None
    if not options.run.strip():
        raise InputError('--run is empty; give it a command, such as --run "python agent.py"')
    return Command(options.run, timeout)


def _require_markable(game: Game, progress: Progress) -> None:
    """Solve the game. Refuse one that is too large to score, or in which no policy can pen the bull in time."""
    require_room(game)
    if cached_solution(game, progress).t_star == math.inf:
        require_gap(game, SHORTEST_LIMIT)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo grade` with these arguments, or else with those of this process."""
    run_command("grade", Options, run, arguments)


if __name__ == "__main__":
    main()
