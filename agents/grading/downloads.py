"""Find each student's files in a folder or a zip, as a learning platform hands it out."""

import re
import unicodedata
import zipfile
from collections import defaultdict
from contextlib import suppress
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

import yaml

from rodeo_agents.grading.unpacking import is_clutter, open_zip
from rodeo_env.utils import InputError

# Canvas adds a number or a UUID to the name of a file that is sent again, between its `stem` and its `suffix`.
CANVAS_FILE = (
    r"(?:\d+_(?P<file>(?P<stem>.+?)-(?:\d+|\w{8}(?:-\w{4}){3}-\w{12})(?P<suffix>\..*|)|.+)|(?:text|link)\.html)"
)
# By platform, the names of the entries at the top of a download. Entries with the same `owner` are one submission.
# `file` is the name that the student gave, and is empty for their whole folder. Without it, the entry is the
# platform's own.
PATTERNS = {
    "Moodle": r"(?P<owner>(?P<student>.+?)(?:_(?P<id>\d+))?)"
    r"_assign(?:submission_file_?(?P<file>.*)|(?:submission|feedback)_.*)",
    # The word before the date is "attempt", in the course's language.
    "Blackboard": r"(?P<owner>.+?_(?P<id>[^_]+))_[^_\d]+_(?P<attempt>\d{4}(?:-\d\d){5})(?:_(?P<file>.+)|\.txt)",
    "Gradescope": r"(?P<owner>submission_(?P<id>\d+))(?P<file>)|submission_metadata\.yml",
    "Canvas, anonymous": r"(?P<late>LATE_)?(?P<anonymous>anon)_(?P<owner>(?P<id>[^_]+))_" + CANVAS_FILE,
    # A number of one or two digits before both ids ends a team's name.
    "Canvas": r"(?P<student>[^ ]+?(?:_\d\d?)?)_(?P<late>LATE_|late_)?(?P<owner>(?P<id>\d+))_" + CANVAS_FILE,
}
RECEIPT = re.compile(r"[^:\n]+: (?P<student>.+) \((?P<id>[^()\s]+)\)")  # its first line, in any language


class Student(NamedTuple):
    """A student, or a team that the platform treats as one."""

    name: str
    id: str


class Upload(NamedTuple):
    """A file or a folder that was handed in."""

    name: str  # as the student gave it, or empty for their whole folder
    source: Traversable
    first_name: str | None = None  # what it was called, if the platform has numbered it


class Submission(NamedTuple):
    """What one student or one group handed in."""

    students: list[Student]
    uploads: list[Upload]
    notes: tuple[str, ...] = ()


class Download(NamedTuple):
    """A whole class's work."""

    submissions: list[Submission]
    without_files: list[str]  # students of whom there is only a receipt, or text that they typed into the platform


class _Entry(NamedTuple):
    source: Traversable
    parts: dict[str, str]  # the groups of its pattern that matched


def read_download(path: Path) -> Download:
    """Sort a download's files by student. No student's file is opened."""
    entries = _top_entries(path)
    by_owner = defaultdict(list)
    for entry in entries:
        if "owner" in entry.parts:
            by_owner[entry.parts["owner"]].append(entry)
    records = [entry for entry in entries if entry.parts and "file" not in entry.parts]
    roster = {owner: students for record in records for owner, students in _students_in(record).items()}
    submissions = [_submission(group, roster.get(owner)) for owner, group in by_owner.items()]
    submissions += _by_own_names([entry.source for entry in entries if not entry.parts])
    without_files = [student.name for each in submissions if not each.uploads for student in each.students]
    submissions = [each for each in submissions if each.uploads]
    if not submissions:
        raise InputError(f"{path} holds no submissions")
    return Download(sorted(submissions, key=lambda each: name_order(each.students[0])), without_files)


def name_order(student: Student) -> tuple[str, Student]:
    """Return a key that sorts an accented letter beside its plain one."""
    return unicodedata.normalize("NFD", student.name).casefold(), student


def _top_entries(path: Path) -> list[_Entry]:
    """List a download's entries, which may have one more folder round them."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or zip")
    entries = _entries_in(path if path.is_dir() else zipfile.Path(open_zip(path)))
    if len(entries) == 1 and not entries[0].parts and entries[0].source.is_dir():
        inner = _entries_in(entries[0].source)
        if path.is_file() or any(entry.parts for entry in inner):
            return inner
    return entries


def _entries_in(folder: Traversable) -> list[_Entry]:
    """Match each name with a pattern. Where several fit, the one that fits most of the folder's names counts."""
    sources = [source for source in folder.iterdir() if not is_clutter(source) and not source.name.startswith(".")]
    sources.sort(key=lambda source: source.name)
    names = [unicodedata.normalize("NFC", source.name) for source in sources]
    by_platform = [[re.fullmatch(pattern, name) for name in names] for pattern in PATTERNS.values()]
    by_platform.sort(key=lambda matches: matches.count(None))
    entries = []
    for source, *matches in zip(sources, *by_platform, strict=True):
        parts = {}
        if match := next(filter(None, matches), None):
            parts = {key: part for key, part in match.groupdict().items() if part is not None}
            parts["name"] = match[0]
        entries.append(_Entry(source, parts))
    return entries


def _students_in(record: _Entry) -> dict[str, list[Student]]:
    """Read the students that one of a platform's own files names, by owner."""
    roster = {}
    if record.source.name.endswith((".txt", ".yml")):
        with suppress(Exception):  # a damaged record costs only the names, and `_submission` notes that
            text = record.source.read_bytes().decode("utf-8-sig", errors="replace")
            if "owner" not in record.parts:
                for owner, about in yaml.load(text, yaml.BaseLoader).items():  # which reads the id 007 as text
                    roster[owner] = [
                        Student(str(each[":name"]), str(each.get(":sid") or each.get(":email", "")))
                        for each in about[":submitters"]
                    ]
            elif found := RECEIPT.match(text):
                roster[record.parts["owner"]] = [Student(found["student"], found["id"])]
    return roster


def _submission(group: list[_Entry], students: list[Student] | None) -> Submission:
    first = group[0].parts
    if others := [entry.parts["name"] for entry in group if entry.parts.get("student") != first.get("student")]:
        raise InputError(
            f"{first['name']} and {others[0]} are named as a platform names its files, but give one id to two "
            "students; if they are from no platform, put each student's files in a folder of their own"
        )
    attempts = sorted({entry.parts.get("attempt", "") for entry in group if "file" in entry.parts})
    uploads = []
    for source, parts in group:
        if "file" in parts and parts.get("attempt", "") == attempts[-1]:
            first_name = parts["stem"] + parts["suffix"] if "stem" in parts else None
            uploads.append(Upload(parts["file"], source, first_name))
    notes = []
    if len(attempts) > 1:
        notes.append(f"this is the last of {len(attempts)} attempts")
    if any("late" in entry.parts for entry in group):
        notes.append("it was handed in late")
    if not students:
        name = first.get("student") or first["id"]
        students = [Student(name, first.get("id", name))]
        if "student" not in first and "anonymous" not in first:
            notes.append("the student's name cannot be read from the download")
    return Submission(students, uploads, tuple(notes))


def _by_own_names(sources: list[Traversable]) -> list[Submission]:
    """Take what no platform has named as the work of the student whose name it has, such as jo.py and jo.npz."""
    by_name = defaultdict(list)
    for source in sources:
        if source.is_dir():
            by_name[unicodedata.normalize("NFC", source.name)].append(Upload("", source))
        else:
            by_name[unicodedata.normalize("NFC", Path(source.name).stem)].append(Upload(source.name, source))
    return [Submission([Student(name, name)], uploads) for name, uploads in by_name.items()]
