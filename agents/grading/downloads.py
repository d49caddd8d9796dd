"""Find each student's files in a folder or a zip, as a learning platform hands it out."""

import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from contextlib import suppress
from importlib.resources.abc import Traversable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import yaml

from rodeo_agents.grading.faults import MachineFault
from rodeo_agents.grading.listing import is_clutter, items_of, open_zip
from rodeo_agents.grading.searching import MAX_FILES_SEARCHED
from rodeo_agents.studies import counted
from rodeo_env.utils import InputError, one_of

# Canvas adds a number or a UUID to the name of a file that is sent again, between its `stem` and its `suffix`.
CANVAS_FILE = (
    r"(?:\d+_(?P<file>(?P<stem>.+?)-(?:\d+|\w{8}(?:-\w{4}){3}-\w{12})(?P<suffix>\..*|)|.+)|(?:text|link)\.html)"
)
# By platform, the names of the entries at the top of a download. Entries with the same `owner` are one submission.
# `file` is the name that the student gave, and is empty for their whole folder. An entry with no `file` is the
# platform's own.
PATTERNS = {
    "moodle": [
        r"(?P<owner>(?P<student>.+?)(?:_(?P<id>\d+))?)"
        r"_assign(?:submission_file_?(?P<file>.*)|(?:submission|feedback)_.*)"
    ],
    # The word before the date is "attempt", in the course's language.
    "blackboard": [r"(?P<owner>.+?_(?P<id>[^_]+))_[^_\d]+_(?P<attempt>\d{4}(?:-\d\d){5})(?:_(?P<file>.+)|\.txt)"],
    "gradescope": [r"(?P<owner>submission_(?P<id>\d+))(?P<file>)|submission_metadata\.yml"],
    "canvas": [
        r"(?P<late>LATE_)?(?P<anonymous>anon)_(?P<owner>(?P<id>[^_]+))_" + CANVAS_FILE,
        # A number of one or two digits before both ids ends a team's name.
        r"(?P<student>[^ ]+?(?:_\d\d?)?)_(?P<late>LATE_|late_)?(?P<owner>(?P<id>\d+))_" + CANVAS_FILE,
    ],
    "plain": [],
}
PLATFORM_CHOICES = "add --platform canvas if it comes from Canvas, or --platform plain if each name is a student's own"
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
    summary: str  # a sentence that names the layout, and counts the files and the students


class _Entry(NamedTuple):
    """A file or a folder at the top of a download, with the parts of its name."""

    source: Traversable
    platform: str  # whose pattern fits the name, or "plain" if none does
    parts: dict[str, str]  # the groups of its pattern that matched, and its whole `name`; empty if no pattern fits


def read_download(path: Path, platform: str | None = None) -> Download:
    """Group the files of a download, which is a folder or a zip, by student. No student's file is opened.

    Args:
        path: The download.
        platform: A key of `PATTERNS`. By default each name is read by the platform that it fits.

    Raises:
        InputError: Nobody handed in a file, no name fits the platform, or the names can be read in two ways.
    """
    platforms = list(PATTERNS) if platform is None else [one_of("--platform", platform, list(PATTERNS))]
    entries = _top_entries(path, platforms)
    if platform is None:
        _require_plausible_canvas([entry for entry in entries if entry.platform == "canvas"])
    elif entries and all(entry.platform != platform for entry in entries):
        raise InputError(
            f"no name in {path} is one that {platform.title()} gives; the first is {entries[0].source.name}. "
            "Leave --platform out, or give another"
        )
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
    n_students = sum(len(submission.students) for submission in submissions)
    return Download(with_files, without_files, _summary(entries, n_students))


def _require_plausible_canvas(entries: list[_Entry]) -> None:
    """Refuse to read names as Canvas's if that would give the typical student two policy files, or two zips.

    Canvas's names have no word that marks them, so a course's own, such as HW_3_20231234_ann.npz, fit them too.
    """
    n_rows = len({entry.parts["owner"] for entry in entries if "file" in entry.parts})
    for suffix in (".npz", ".zip"):
        names = [entry.source.name for entry in entries if entry.source.name.lower().endswith(suffix)]
        if names and 2 * n_rows <= len(names):
            raise InputError(
                f"names such as {names[0]} look like Canvas's, but that would make {len(names)} {suffix} files the "
                f"work of {counted(n_rows, 'student')}; {PLATFORM_CHOICES}"
            )


def _summary(entries: list[_Entry], n_students: int) -> str:
    """Return a sentence that says how the entries at the top of a download were read."""
    platforms = [platform for platform, _ in Counter(entry.platform for entry in entries).most_common()]
    layouts = [f"a {name.title()} download" if PATTERNS[name] else "a plain folder" for name in platforms]
    n_files = sum(_count_files(entry.source) for entry in entries)
    contents = f"{counted(n_files, 'file')}, from {counted(n_students, 'student')}"
    return f"Read as {', and in part as '.join(layouts)}: {contents}."


def _count_files(source: Traversable) -> int:
    """Count the files in an entry, as far as a search would go. A student's zip counts as one."""
    count = 0
    with suppress(MachineFault):  # it is reported with the student's row
        for item in islice(items_of(source, ""), MAX_FILES_SEARCHED):
            count += item.size is not None
    return count


def name_order(student: Student) -> tuple[str, Student]:
    """Return a key that sorts students by name, with an accented letter beside its plain one."""
    return unicodedata.normalize("NFD", student.name).casefold(), student


def _top_entries(path: Path, platforms: list[str]) -> list[_Entry]:
    """List a download's entries, or those of the lone folder that it holds.

    That folder is entered only if the download is a zip, or if a platform has named an entry in the folder.
    """
    if not path.exists():
        raise InputError(f"{path}: no such folder or zip")
    root = path if path.is_dir() else zipfile.Path(open_zip(path, path.name))
    entries = _entries_in(root, platforms)
    is_lone_folder = len(entries) == 1 and not entries[0].parts and entries[0].source.is_dir()
    if is_lone_folder:
        inner_entries = _entries_in(entries[0].source, platforms)
        if path.is_file() or any(entry.parts for entry in inner_entries):
            return inner_entries
    return entries


def _entries_in(folder: Traversable, platforms: list[str]) -> list[_Entry]:
    """List a folder's entries, each with its name parsed by one of these platforms.

    Where several fit a name, the one that fits most of the folder's names is used.
    """
    sources = [source for source in folder.iterdir() if not is_clutter(source.name) and not source.name.startswith(".")]
    sources.sort(key=lambda source: source.name)
    readings = [
        [_Entry(source, platform, _parse_name(source, platform)) for source in sources] for platform in platforms
    ]
    readings.sort(key=lambda entries: sum(not entry.parts for entry in entries))
    chosen = []
    for source, *candidates in zip(sources, *readings, strict=True):
        fitting = (entry for entry in candidates if entry.parts)
        chosen.append(next(fitting, _Entry(source, "plain", {})))
    return chosen


def _parse_name(source: Traversable, platform: str) -> dict[str, str]:
    """Split an entry's name into its parts by a platform's first pattern that fits. Return no parts if none does."""
    if platform == "canvas" and source.is_dir():  # Canvas's downloads have no folders
        return {}
    name = unicodedata.normalize("NFC", source.name)
    for pattern in PATTERNS[platform]:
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
                "to two students; if they are not from a platform, add --platform plain"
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
            name = Path(source.name).stem.removesuffix(".tar")
            upload = Upload(source.name, source)
        uploads_by_name[unicodedata.normalize("NFC", name)].append(upload)
    return [Submission([Student(name, name)], uploads) for name, uploads in uploads_by_name.items()]
