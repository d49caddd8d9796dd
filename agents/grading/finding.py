"""Find the policy files that a student handed in, and those that the lecturer's command saves."""

import json
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from rodeo_agents.grading.downloads import Submission, Upload
from rodeo_agents.grading.running import Command
from rodeo_agents.grading.unpacking import Copy, code_in, files_in
from rodeo_agents.user_code.calls_ours import calls_ours
from rodeo_agents.user_code.processes import ProcessTree
from rodeo_env.core import Game
from rodeo_env.policy_file import OtherGameError, SavedPolicy, is_policy_file, read_policy_file
from rodeo_env.utils import InputError

FILES_NAMED = 6
USUAL_NAMES = "rodeo-policy*.npz"


@dataclass
class Found:
    """The policy files in one folder."""

    policies: dict[SavedPolicy, str] = field(default_factory=dict)  # each with the name of its first copy
    errors: list[str] = field(default_factory=list)  # while there is any, no policy is known to be the one meant


@dataclass
class Work:
    """What one submission holds, and what the command made of it."""

    handed_in: Found = field(default_factory=Found)
    saved_by_run: Found | None = None
    printed: str = ""
    calls_ours: str | None = None


def examine(submission: Submission, game: Game, command: Command | None, stop: Event) -> Work:
    """Copy a submission, read its policy files, and run the command. Whatever goes wrong is part of the result."""
    work = Work()
    try:
        with ExitStack() as stack:
            if command:
                tree = stack.enter_context(ProcessTree())
                scratch = tree.scratch
            else:
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rodeo-")))
            copy = Copy(scratch / "work")
            for upload in submission.uploads:
                copy.add(upload.source, copy.folder / upload.name)
            work.handed_in = _read_policies(copy.folder, game, copy.damage, _without_policy_file(copy.folder))
            work.calls_ours = calls_ours("\n".join(map(_code_of, code_in(copy.folder))))
            if command:
                work.saved_by_run = Found()
                _prepare_run(copy.folder, submission.uploads)
                error, work.printed = command.run(tree, copy.folder, stop)
                if error:
                    work.saved_by_run.errors.append(error)
                else:
                    work.saved_by_run = _read_policies(copy.folder, game, [], "the command saved no policy file")
    except Exception as failure:  # one submission must not cost another its row
        (work.saved_by_run or work.handed_in).errors.append(in_words(failure))
    if command and not work.saved_by_run:
        work.saved_by_run = Found(errors=["the command was not run, since the submission cannot be read"])
    return work


def in_words(error: Exception) -> str:
    """Describe an error, with its kind unless it is one of our own messages."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _policy_files(folder: Path) -> list[Path]:
    """List the policy files, with any that has the usual name but is damaged past recognition."""
    return [path for path in files_in(folder) if path.match(USUAL_NAMES) or is_policy_file(path)]


def _read_policies(folder: Path, game: Game, damage: list[str], if_none: str) -> Found:
    found = Found(errors=list(damage))
    other_games = []
    for path in _policy_files(folder):
        name = path.relative_to(folder).as_posix()
        try:
            found.policies.setdefault(read_policy_file(path, game, name), name)
        except OtherGameError as error:
            other_games.append(str(error))
        except InputError as error:
            found.errors.append(str(error))
    if not found.policies and not found.errors:
        found.errors = other_games or [if_none]
    return found


def _without_policy_file(folder: Path) -> str:
    names = [path.relative_to(folder).as_posix() for path in files_in(folder)]
    if not names:
        return "there is no policy file, nor any other file"
    rest = f" and {len(names) - FILES_NAMED} more" if len(names) > FILES_NAMED else ""
    return f"there is no policy file, only {', '.join(names[:FILES_NAMED])}{rest}"


def _code_of(path: Path) -> str:
    """Return the text of a script, or of a notebook's code cells. What is no valid notebook is searched whole."""
    text = path.read_text("utf-8-sig", errors="replace")
    if path.suffix.lower() == ".ipynb":
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            cells = json.loads(text)["cells"]
            return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    return text


def _prepare_run(folder: Path, uploads: list[Upload]) -> None:
    """Remove the policy files, and give a file that the platform has numbered its first name as well."""
    for path in _policy_files(folder):
        path.unlink()
    uses = Counter(upload.first_name or upload.name for upload in uploads)
    for upload in uploads:
        if upload.first_name and uses[upload.first_name] == 1 and (folder / upload.name).is_file():
            shutil.copy(folder / upload.name, folder / upload.first_name)
