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
from rodeo_agents.grading.unpacking import SubmissionCopy, code_in, files_in
from rodeo_agents.user_code.calls_ours import calls_ours
from rodeo_agents.user_code.processes import ProcessTree
from rodeo_env.core import Game
from rodeo_env.policy_file import OtherGameError, SavedPolicy, is_policy_file, read_policy_file
from rodeo_env.utils import InputError

MAX_FILES_LISTED = 6  # in the message that a submission has no policy file
POLICY_FILE_PATTERN = "rodeo-policy*.npz"  # the default name, and those that a browser gives to copies of it


@dataclass
class PolicyFiles:
    """The distinct policies in one folder, and the errors met in reading them."""

    policies: dict[SavedPolicy, str] = field(default_factory=dict)  # each with the file name of its first copy
    errors: list[str] = field(default_factory=list)  # while there is any, no policy is known to be the one meant


@dataclass
class Findings:
    """Everything that is known of one submission before it is scored.

    Attributes:
        handed_in: The policy files that the student handed in.
        saved_by_run: The policy files that the lecturer's command saved, or None if there is no command.
        printed: The command's output.
        calls_ours: The names of Rodeo's solver and agents that the student's code uses, if any.
    """

    handed_in: PolicyFiles = field(default_factory=PolicyFiles)
    saved_by_run: PolicyFiles | None = None
    printed: str = ""
    calls_ours: str | None = None


def examine(submission: Submission, game: Game, command: Command | None, stop: Event) -> Findings:
    """Copy a submission to a temporary folder, read its policy files, and run the command there if there is one.

    Errors are recorded in the result, and not raised. Setting `stop` ends the command early.
    """
    findings = Findings()
    try:
        with ExitStack() as stack:
            if command:
                tree = stack.enter_context(ProcessTree())
                scratch = tree.scratch
            else:
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rodeo-")))
            copy = SubmissionCopy(scratch / "work")
            folder = copy.folder
            for upload in submission.uploads:
                copy.add(upload.source, folder / upload.name)

            findings.handed_in = _read_policies(folder, game, copy.errors, _no_policy_file_message(folder))
            code = "\n".join(_read_code(path) for path in code_in(folder))
            findings.calls_ours = calls_ours(code)

            if command:
                findings.saved_by_run = PolicyFiles()  # from here on, an error belongs to the run
                _prepare_run(folder, submission.uploads)
                run_error, findings.printed = command.run(tree, folder, stop)
                if run_error:
                    findings.saved_by_run.errors.append(run_error)
                else:
                    findings.saved_by_run = _read_policies(folder, game, [], "the command saved no policy file")
    except Exception as error:  # one submission must not cost another its row
        failed_stage = findings.saved_by_run or findings.handed_in
        failed_stage.errors.append(error_message(error))
    if command and findings.saved_by_run is None:
        findings.saved_by_run = PolicyFiles(errors=["the command was not run, since the submission cannot be read"])
    return findings


def error_message(error: Exception) -> str:
    """Return an error's message, with its class in front unless it is one of our own messages."""
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _policy_paths(folder: Path) -> list[Path]:
    """List the policy files, including any that has the usual name but is damaged past recognition."""
    return [path for path in files_in(folder) if path.match(POLICY_FILE_PATTERN) or is_policy_file(path)]


def _read_policies(folder: Path, game: Game, earlier_errors: list[str], error_if_none: str) -> PolicyFiles:
    """Read every policy file in a folder. A file for another game is reported only if there is nothing else."""
    files = PolicyFiles(errors=list(earlier_errors))
    other_game_errors = []
    for path in _policy_paths(folder):
        name = path.relative_to(folder).as_posix()
        try:
            policy = read_policy_file(path, game, name)
        except OtherGameError as error:
            other_game_errors.append(str(error))
        except InputError as error:
            files.errors.append(str(error))
        else:
            files.policies.setdefault(policy, name)
    if not files.policies and not files.errors:
        files.errors = other_game_errors or [error_if_none]
    return files


def _no_policy_file_message(folder: Path) -> str:
    """Return the message that a folder has no policy file, which names the files that it has instead."""
    names = [path.relative_to(folder).as_posix() for path in files_in(folder)]
    if not names:
        return "there is no policy file, nor any other file"
    listed = ", ".join(names[:MAX_FILES_LISTED])
    if len(names) > MAX_FILES_LISTED:
        listed += f" and {len(names) - MAX_FILES_LISTED} more"
    return f"there is no policy file, only {listed}"


def _read_code(path: Path) -> str:
    """Return the text of a script, or of a notebook's code cells. An invalid notebook is returned whole."""
    text = path.read_text("utf-8-sig", errors="replace")
    if path.suffix.lower() == ".ipynb":
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            cells = json.loads(text)["cells"]
            sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
            return "\n".join(sources)
    return text


def _prepare_run(folder: Path, uploads: list[Upload]) -> None:
    """Remove the policy files, and copy each file that the platform numbered to its original name, if unique."""
    for path in _policy_paths(folder):
        path.unlink()
    name_counts = Counter(upload.original_name or upload.name for upload in uploads)
    for upload in uploads:
        path = folder / upload.name
        if upload.original_name and name_counts[upload.original_name] == 1 and path.is_file():
            shutil.copy(path, folder / upload.original_name)
