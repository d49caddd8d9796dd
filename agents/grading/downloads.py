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
# `file` is the name that the student gave, and is empty for their whole folder. An entry with no `file` is the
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
# The first line of a Blackboard receipt, in any language.
RECEIPT = re.compile(r"[^:\n]+: (?P<student>.+) \((?P<id>[^()\s]+)\)")


class Student(NamedTuple):
    """A student, or a team that the platform treats as one."""

    name: str
    id: str


class Upload(NamedTuple):
    """A file or a folder that was handed in."""

    name: str  # as the student gave it, or empty for their whole folder
    source: Traversable
    original_name: str | None = None  # the name before the platform numbered it, if it did


class Submission(NamedTuple):
    """The uploads of one student or one group, with notes for the lecturer such as that they were late."""

    students: list[Student]
    uploads: list[Upload]
    notes: tuple[str, ...] = ()


class Download(NamedTuple):
    """A whole class's work."""

    submissions: list[Submission]
    without_files: list[str]  # students of whom there is only a receipt, or text that they typed into the platform


class _Entry(NamedTuple):
    """A file or a folder at the top of a download, with the parts of its name."""

    source: Traversable
    parts: dict[str, str]  # the groups of its pattern that matched, and its whole `name`; empty if no pattern fits


def read_download(path: Path) -> Download:
    """Group the files of a download, which is a folder or a zip, by student. No student's file is opened.

    A download in which nobody handed in a file raises `InputError`.
    """
    entries = _top_entries(path)
    submissions = _named_by_platform([entry for entry in entries if entry.parts])
    submissions += _named_by_students([entry.source for entry in entries if not entry.parts])

    with_files = []
    without_files = []
    for submission in submissions:
        if submission.uploads:
            with_files.append(submission)
        else:
            without_files += [student.name for student in submission.students]
    if not with_files:
        raise InputError(f"{path} holds no submissions")
    with_files.sort(key=lambda submission: name_order(submission.students[0]))
    return Download(with_files, without_files)


def name_order(student: Student) -> tuple[str, Student]:
    """Return a key that sorts students by name, with an accented letter beside its plain one."""
    return unicodedata.normalize("NFD", student.name).casefold(), student


def _top_entries(path: Path) -> list[_Entry]:
    """List a download's entries, or those of the lone folder that it holds.

    That folder is entered only if the download is a zip, or if a platform has named an entry in the folder.
    """
    if not path.exists():
        raise InputError(f"{path}: no such folder or zip")
    root = path if path.is_dir() else zipfile.Path(open_zip(path))
    entries = _entries_in(root)
    is_lone_folder = len(entries) == 1 and not entries[0].parts and entries[0].source.is_dir()
    if is_lone_folder:
        inner_entries = _entries_in(entries[0].source)
        if path.is_file() or any(entry.parts for entry in inner_entries):
            return inner_entries
    return entries


def _entries_in(folder: Traversable) -> list[_Entry]:
    """List a folder's entries, each with its name parsed by a platform's pattern.

    Where several patterns fit a name, the one that fits most of the folder's names is used.
    """
    sources = [source for source in folder.iterdir() if not is_clutter(source) and not source.name.startswith(".")]
    sources.sort(key=lambda source: source.name)
    names = [unicodedata.normalize("NFC", source.name) for source in sources]

    def count_mismatches(pattern: str) -> int:
        return sum(re.fullmatch(pattern, name) is None for name in names)

    patterns = sorted(PATTERNS.values(), key=count_mismatches)
    return [_Entry(source, _parse_name(name, patterns)) for source, name in zip(sources, names, strict=True)]


def _parse_name(name: str, patterns: list[str]) -> dict[str, str]:
    """Split a name into its parts by the first pattern that fits it. Return no parts if none does."""
    for pattern in patterns:
        match = re.fullmatch(pattern, name)
        if match:
            parts = {key: part for key, part in match.groupdict().items() if part is not None}
            parts["name"] = name
            return parts
    return {}


def _named_by_platform(entries: list[_Entry]) -> list[Submission]:
    """Group the entries that a platform has named into one submission for each owner."""
    entries_by_owner = defaultdict(list)
    students_by_owner: dict[str, list[Student]] = {}
    for entry in entries:
        if "owner" in entry.parts:
            entries_by_owner[entry.parts["owner"]].append(entry)
        if "file" not in entry.parts:
            students_by_owner |= _read_students(entry)
    return [_make_submission(owned, students_by_owner.get(owner)) for owner, owned in entries_by_owner.items()]


def _read_students(record: _Entry) -> dict[str, list[Student]]:
    """Return the students, by owner, who are named in Gradescope's metadata or in a Blackboard receipt."""
    students_by_owner: dict[str, list[Student]] = {}
    if not record.source.name.endswith((".txt", ".yml")):
        return students_by_owner
    with suppress(Exception):  # a damaged record costs only the names, whose lack `_make_submission` notes
        text = record.source.read_bytes().decode("utf-8-sig", errors="replace")
        if "owner" in record.parts:
            receipt = RECEIPT.match(text)
            if receipt:
                students_by_owner[record.parts["owner"]] = [Student(receipt["student"], receipt["id"])]
        else:
            metadata = yaml.load(text, yaml.BaseLoader)  # this loader reads the id 007 as text
            for owner, details in metadata.items():
                students_by_owner[owner] = [_gradescope_student(submitter) for submitter in details[":submitters"]]
    return students_by_owner


def _gradescope_student(submitter: dict[str, str]) -> Student:
    student_id = submitter.get(":sid") or submitter.get(":email", "")
    return Student(str(submitter[":name"]), str(student_id))


def _make_submission(entries: list[_Entry], students: list[Student] | None) -> Submission:
    """Make a submission of the last attempt among one owner's entries.

    `students` are those that the platform's records name. Without them, the student is read from the entries' names.
    """
    _require_one_student(entries)
    student_files = [entry for entry in entries if "file" in entry.parts]
    attempts = sorted({entry.parts.get("attempt", "") for entry in student_files})
    uploads = [_make_upload(entry) for entry in student_files if entry.parts.get("attempt", "") == attempts[-1]]

    notes = []
    if len(attempts) > 1:
        notes.append(f"this is the last of {len(attempts)} attempts")
    if any("late" in entry.parts for entry in entries):
        notes.append("it was handed in late")
    if not students:
        parts = entries[0].parts
        name = parts.get("student") or parts["id"]
        students = [Student(name, parts.get("id", name))]
        if "student" not in parts and "anonymous" not in parts:
            notes.append("the student's name cannot be read from the download")
    return Submission(students, uploads, tuple(notes))


def _require_one_student(entries: list[_Entry]) -> None:
    """Refuse one owner's entries if they name different students, as files that no platform named may do."""
    first = entries[0].parts
    for entry in entries:
        if entry.parts.get("student") != first.get("student"):
            raise InputError(
                f"{first['name']} and {entry.parts['name']} look like a course platform's file names, but give one id "
                "to two students; if they are not from a platform, put each student's files in a folder of their own"
            )


def _make_upload(entry: _Entry) -> Upload:
    parts = entry.parts
    original_name = parts["stem"] + parts["suffix"] if "stem" in parts else None
    return Upload(parts["file"], entry.source, original_name)


def _named_by_students(sources: list[Traversable]) -> list[Submission]:
    """Group the entries that no platform has named by their own names, so that jo.py and jo.npz are Jo's work."""
    uploads_by_name = defaultdict(list)
    for source in sources:
        if source.is_dir():
            name = source.name
            upload = Upload("", source)
        else:
            name = Path(source.name).stem
            upload = Upload(source.name, source)
        uploads_by_name[unicodedata.normalize("NFC", name)].append(upload)
    return [Submission([Student(name, name)], uploads) for name, uploads in uploads_by_name.items()]
