"""Find each student's files in a folder or a zip, as a learning platform hands it out."""

import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

import yaml

from rodeo_agents.grading.unpacking import is_clutter, open_zip
from rodeo_env.utils import InputError

# By platform, the names of the entries at the top of a download. Entries with the same `owner` are one submission.
# `file` is the name that the student gave, and is empty for their whole folder. Without it, the entry is the
# platform's own. `resent` is what a platform adds to the name of a file that is sent again.
PATTERNS = {
    "Moodle": r"(?P<owner>(?P<student>.+)_(?P<id>\d+))_assign[a-z]+_(?:file_?(?P<file>.*)|.*)",
    "Blackboard": r"(?P<owner>.+_(?P<id>[^_]+))_attempt_(?P<attempt>\d{4}(?:-\d\d){5})(?:_(?P<file>.+)|\.txt)",
    "Gradescope": r"(?P<owner>submission_(?P<id>\d+))(?P<file>)|submission_metadata\.yml",
    "Canvas": r"(?P<student>[^_ ]+?)_(?:LATE_|late_)?(?P<owner>(?P<id>\d+))_"
    r"(?:\d+_(?P<file>.+?(?P<resent>-\d+)?(?:\.\w+)?)|(?:text|link)\.html)",
}
RECEIPT = re.compile(r"[^:\n]+: (?P<student>.+) \((?P<id>[^()\s]+)\)")  # its first line, in any language


class Student(NamedTuple):
    name: str
    id: str


class Upload(NamedTuple):
    name: str  # as the student gave it, or empty for their whole folder
    source: Traversable
    first_name: str | None = None  # what it was called if the platform has numbered it


class Submission(NamedTuple):
    students: list[Student]  # several for a group's
    uploads: list[Upload]
    note: str | None = None


class Download(NamedTuple):
    submissions: list[Submission]
    without_files: list[str]  # students of whom there is only a receipt, or text that they typed into the platform


class _Entry(NamedTuple):
    source: Traversable
    parts: dict[str, str]  # the groups of its pattern that matched


def read_download(path: Path) -> Download:
    entries = _top_entries(path)
    by_owner, own = defaultdict(list), [entry for entry in entries if not entry.parts]
    for entry in entries:
        if "owner" in entry.parts:
            by_owner[entry.parts["owner"]].append(entry)
    roster = _roster([entry for entry in entries if entry.parts and "file" not in entry.parts])
    submissions = [_submission(group, roster.get(owner)) for owner, group in by_owner.items()]
    submissions += _by_own_names([entry.source for entry in own])
    without_files = [student.name for each in submissions if not each.uploads for student in each.students]
    submissions = [each for each in submissions if each.uploads]
    if not submissions:
        raise InputError(f"{path} holds no submissions")
    return Download(sorted(submissions, key=lambda each: name_order(each.students[0])), without_files)


def name_order(student: Student) -> tuple[str, Student]:
    return unicodedata.normalize("NFD", student.name).casefold(), student


def _top_entries(path: Path) -> list[_Entry]:
    """A download may have one more folder round it."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or zip")
    entries = _entries_in(path if path.is_dir() else zipfile.Path(open_zip(path)))
    if len(entries) == 1 and not entries[0].parts and entries[0].source.is_dir():
        inner = _entries_in(entries[0].source)
        if path.is_file() or any(entry.parts for entry in inner):
            return inner
    return entries


def _entries_in(folder: Traversable) -> list[_Entry]:
    entries = []
    for source in sorted(folder.iterdir(), key=lambda each: each.name):
        if not is_clutter(source) and not source.name.startswith("."):
            name = unicodedata.normalize("NFC", source.name)
            found = next(filter(None, (re.fullmatch(pattern, name) for pattern in PATTERNS.values())), None)
            parts = {key: part for key, part in found.groupdict().items() if part is not None} if found else {}
            entries.append(_Entry(source, parts | {"name": name} if found else {}))
    return entries


def _roster(records: list[_Entry]) -> dict[str, list[Student]]:
    """By owner, the students that a platform's own files name."""
    roster = {}
    for record in (each for each in records if each.source.name.endswith((".txt", ".yml"))):
        text = record.source.read_bytes().decode("utf-8-sig", errors="replace")
        if "owner" in record.parts:
            if found := RECEIPT.match(text):
                roster[record.parts["owner"]] = [Student(found["student"], found["id"])]
            continue
        try:
            for owner, about in yaml.load(text, yaml.BaseLoader).items():  # which reads an id such as 007 as text
                roster[owner] = [
                    Student(e[":name"], e.get(":sid") or e.get(":email", "")) for e in about[":submitters"]
                ]
        except (yaml.YAMLError, AttributeError, KeyError, TypeError):
            raise InputError(f"the students' names cannot be read from {record.source.name}") from None
    return roster


def _submission(group: list[_Entry], named: list[Student] | None) -> Submission:
    first, note = group[0].parts, None
    if others := [entry.parts["name"] for entry in group if entry.parts.get("student") != first.get("student")]:
        raise InputError(
            f"{first['name']} and {others[0]} are named as a platform names its files, but give one id to two "
            "students; if they are from no platform, put each student's files in a folder of their own"
        )
    attempts = sorted({entry.parts.get("attempt", "") for entry in group if "file" in entry.parts})
    if len(attempts) > 1:
        note = f"this is the last of {len(attempts)} attempts"
    uploads = []
    for source, parts in group:
        if "file" in parts and parts.get("attempt", "") == attempts[-1]:
            first_name = "".join(parts["file"].rsplit(parts["resent"], 1)) if "resent" in parts else None
            uploads.append(Upload(parts["file"], source, first_name))
    return Submission(named or [Student(first.get("student", first["id"]), first["id"])], uploads, note)


def _by_own_names(sources: list[Traversable]) -> list[Submission]:
    """A folder or a file that no platform has named is one student's."""
    short = [source.name if source.is_dir() else Path(source.name).stem for source in sources]
    uses, submissions = Counter(short), []
    for source, name in zip(sources, short, strict=True):
        name = unicodedata.normalize("NFC", name if uses[name] == 1 else source.name)
        submissions.append(Submission([Student(name, name)], [Upload("" if source.is_dir() else source.name, source)]))
    return submissions
