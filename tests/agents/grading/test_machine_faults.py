"""A fault of the lecturer's machine is told to the lecturer, blames no student, and loses no finished mark."""

import csv
import errno
import os
import signal
import tempfile
from pathlib import Path

import pytest

from rodeo_agents.grading import gradebook

from helpers import needs_posix

GRADE = ["grade", "course", "--corral", "small", "--out", "out"]


@pytest.fixture
def course(write, saved):
    write({f"{name}/p.npz": saved["poor"].content for name in ("al", "bo", "cy")})


def fail_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def fail_to_write(monkeypatch, is_affected, number):
    write = gradebook.write_atomically
    fail = fail_with(number)
    monkeypatch.setattr(
        gradebook, "write_atomically", lambda path, data: (fail if is_affected(path) else write)(path, data)
    )


def marked_in(path):
    return [row["student"] for row in csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()) if row["gap"]]


@needs_posix
@pytest.mark.slow
def test_grading_goes_on_while_a_spreadsheet_has_the_grades_open(rodeo, course, monkeypatch):
    fail_to_write(monkeypatch, lambda path: path.name == "grades.csv" and path.exists(), errno.EACCES)
    done = rodeo(*GRADE, "--run", "true")
    assert done.status == 0
    assert "grades.csv is out of date" in done.err
    assert "The grades are in out/grades-2.csv" in done.out
    assert marked_in("out/grades-2.csv") == ["al", "bo", "cy"]


@needs_posix
@pytest.mark.slow
def test_the_grades_come_back_to_their_usual_file_once_it_is_closed(rodeo, course, monkeypatch):
    is_open = iter([False, True])
    fail_to_write(monkeypatch, lambda path: path.name == "grades.csv" and next(is_open, False), errno.EACCES)
    rodeo(*GRADE, "--run", "true")
    assert [marked_in(path) for path in Path("out").glob("*.csv")] == [["al", "bo", "cy"]]


def test_a_full_disk_stops_the_grading_and_keeps_the_rows(rodeo, course, monkeypatch):
    def is_full(path):
        return Path("out/feedback/al.html").exists() and any(Path("out").glob(".*.partial"))

    fail_to_write(monkeypatch, is_full, errno.ENOSPC)
    done = rodeo(*GRADE)
    assert done.status == 1
    assert "cannot write in out: No space left on device" in done.err
    assert marked_in("out/grades.csv") == ["al", "bo"]


def test_rows_that_cannot_be_kept_in_the_results_go_to_the_temporary_folder(rodeo, course, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fail_to_write(monkeypatch, lambda path: not path.is_absolute(), errno.ENOSPC)
    done = rodeo(*GRADE)
    [kept] = tmp_path.glob("rodeo-grades-*/grades.csv")
    assert f"{kept} has the finished rows" in done.err
    assert marked_in(kept) == ["al"]


@needs_posix
@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "is_copying_broken", "cause"),
    [
        ("true", True, "No space left"),
        ("echo 'OSError: No space left on device'; false", False, "temporary folder"),
        ("no-such-program a.py", False, "is not installed"),
    ],
)
def test_a_run_that_the_machine_fails_blames_no_student(rodeo, course, monkeypatch, command, is_copying_broken, cause):
    if is_copying_broken:
        monkeypatch.setattr("rodeo_agents.grading.unpacking._copy", fail_with(errno.ENOSPC))
    done = rodeo(*GRADE, "--run", command)
    assert done.status == 1
    assert "A fault of this machine, while marking al" in done.err
    assert cause in done.err
    assert marked_in("out/grades.csv") == ["al", "bo", "cy"]
    page = Path("out/feedback/al.html").read_text("utf-8")
    assert "fault of the computer" in page
    assert cause not in page


def test_a_lack_of_memory_blames_no_student(rodeo, course, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("rodeo_agents.grading.marks.score_from_start", fail)
    assert rodeo(*GRADE).status == 1
    assert "not of the student" in Path("out/grades.csv").read_text("utf-8")
    page = Path("out/feedback/al.html").read_text("utf-8")
    assert "has not been marked yet" in page
    assert "What to hand in" not in page


@needs_posix
def test_closing_the_terminal_keeps_the_finished_rows(rodeo, course, monkeypatch):
    def hang_up(_, name, done, *__):
        if done == 2:
            signal.raise_signal(signal.SIGHUP)

    monkeypatch.setattr("rodeo_scripts.cli.progress.Bars.show", hang_up)
    usual_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    status = rodeo(*GRADE).status
    signal.signal(signal.SIGHUP, usual_handler)
    assert status == 128 + signal.SIGHUP
    assert marked_in("out/grades.csv") == ["al", "bo"]
