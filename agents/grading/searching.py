"""Search a submission for its policy files and its code. Of any other file, only the first bytes are read."""

import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO

import numpy as np

from rodeo_agents.grading.faults import is_machine_fault
from rodeo_agents.grading.listing import Allowance, Item, TooMuchError, is_code, items_in_zip, open_zip
from rodeo_env.core import Game
from rodeo_env.policy_file import (
    DEFAULT_PATH,
    MARKER,
    OtherGameError,
    SavedPolicy,
    begins_as_policy_file,
    is_policy_file,
    read_policy_file,
)
from rodeo_env.utils import InputError

# The limits on a submission's policy files and code.
MAX_BYTES = 2**30
MAX_FILES = 20_000
# The limits on the search itself, of which the bytes are those of archives inside zips.
MAX_BYTES_SEARCHED = 2**32
MAX_FILES_SEARCHED = 200_000
MAX_DEPTH = 8  # of zips within zips
MAX_REZIPPED_BYTES = 2**26  # of a file that is opened in case it is a policy file whose arrays were zipped anew

START_BYTES = 64  # enough to tell a file's kind
MAX_FILES_LISTED = 6  # in the message that a submission has no policy file
POLICY_FILE_PATTERN = "rodeo-policy*.npz"  # the default name, and those that a browser gives to copies of it
OTHER_ARCHIVES = (".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zst")


@dataclass
class PolicyFiles:
    """The distinct policies in one submission, and the errors met in reading them."""

    policies: dict[SavedPolicy, str] = field(default_factory=dict)  # each with the file name of its first copy
    errors: list[str] = field(default_factory=list)  # while there is any, no policy is known to be the one meant
    is_machine_fault: bool = False  # whether an error is the machine's, and not the student's


class Search:
    """A search of one submission, through its folders and its zips.

    Attributes:
        names: The path of each file that has been seen.
        code: The text of each script, and of each notebook's code cells.
    """

    def __init__(self, game: Game) -> None:
        self.names: list[str] = []
        self.code: list[str] = []
        self._game = game
        self._found = PolicyFiles()
        self._other_game_errors: list[str] = []
        self._kept = Allowance(MAX_BYTES, MAX_FILES, "the submission's policy files and code take")
        self._searched = Allowance(MAX_BYTES_SEARCHED, MAX_FILES_SEARCHED, "the submission holds")

    def add(self, items: Iterable[Item], depth: int = 0) -> None:
        """Search these items, which lie inside `depth` of the student's zips. One that is damaged is recorded.

        Raises:
            TooMuchError: The submission is past a limit.
        """
        if depth > MAX_DEPTH:
            raise TooMuchError(f"the submission has zips within zips, more than {MAX_DEPTH} deep")
        for item in items:
            self._searched.spend(n_files=1)
            if item.size is None:
                continue
            self.names.append(item.name)
            try:
                self._examine(item, item.size, depth)
            except Exception as error:  # damage comes out as many kinds of error
                if isinstance(error, TooMuchError) or is_machine_fault(error):
                    raise
                is_ours = isinstance(error, InputError)
                self._found.errors.append(str(error) if is_ours else f"{item.name} cannot be read: {error}")

    def policy_files(self, error_if_none: str) -> PolicyFiles:
        """Return what has been found. A file for another game is reported only if there is nothing else."""
        if self._found.policies or self._found.errors:
            return self._found
        return PolicyFiles(errors=self._other_game_errors or [error_if_none])

    def _examine(self, item: Item, size: int, depth: int) -> None:
        """Read a file if it is code or a policy file, and search it if it is a zip."""
        path = PurePosixPath(item.name)
        is_zip = path.suffix.lower() == ".zip"
        with item.open() as file:
            start = file.read(START_BYTES)
            is_marked = begins_as_policy_file(start)
            if is_code(item.name) and not is_marked:
                self._kept.spend(size, 1)
                self.code.append(_code_of(start + file.read(), path.suffix))
                return
        may_be_rezipped = start.startswith(b"PK") and size <= MAX_REZIPPED_BYTES
        if is_marked:
            self._kept.spend(size, 1)
        elif not (is_zip or may_be_rezipped or path.match(POLICY_FILE_PATTERN)):
            return
        elif item.is_zipped:
            self._searched.spend(size)

        with item.seekable() as file:
            if is_meant_as_policy_file(file, item.name):
                self._read_policy(file, item.name)
            if is_zip:  # even a policy file, since its arrays may have been zipped together with the code
                with open_zip(file, item.name) as archive:
                    self.add(items_in_zip(archive, item.name), depth + 1)

    def _read_policy(self, file: IO[bytes], name: str) -> None:
        try:
            self._found.policies.setdefault(read_policy_file(file, self._game, name), name)
        except OtherGameError as error:
            self._other_game_errors.append(str(error))


def is_meant_as_policy_file(file: IO[bytes], name: str) -> bool:
    """Return whether a file is a policy file, or has the usual name of one and is damaged past recognition."""
    if is_policy_file(file):
        return True
    if not PurePosixPath(name).match(POLICY_FILE_PATTERN):
        return False
    file.seek(0)
    holds_other_arrays = file.read(START_BYTES).startswith(np.lib.format.MAGIC_PREFIX) or zipfile.is_zipfile(file)
    return not holds_other_arrays


def why_no_policy_file(names: list[str]) -> str:
    """Return the reason why a submission with these files has no policy file, with what to hand in if that is known."""
    for name in names:
        path = PurePosixPath(name)
        if path.name == MARKER:
            return f"the policy file has been unzipped into {name} and other arrays; hand in {DEFAULT_PATH} itself"
        if path.match(POLICY_FILE_PATTERN):
            return f"{name} holds other arrays than a policy file does; hand in the file that `save_policy` writes"
    for name in names:
        if name.lower().endswith(OTHER_ARCHIVES):
            advice = f"hand in {DEFAULT_PATH} itself, or inside a .zip"
            return f"no policy file was found, and {name} was not opened, since it is not a zip; {advice}"
    if not names:
        return "there is no policy file, nor any other file"
    outermost_first = sorted(names, key=lambda name: name.lower().count(".zip/"))
    listed = ", ".join(outermost_first[:MAX_FILES_LISTED])
    if len(names) > MAX_FILES_LISTED:
        listed += f" and {len(names) - MAX_FILES_LISTED} more"
    return f"there is no policy file, only {listed}"


def _code_of(content: bytes, suffix: str) -> str:
    """Return the text of a script, or of a notebook's code cells. An invalid notebook is returned whole."""
    text = content.decode("utf-8-sig", errors="replace")
    if suffix.lower() == ".ipynb":
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            cells = json.loads(text)["cells"]
            sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
            return "\n".join(sources)
    return text
