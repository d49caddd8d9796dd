"""A saved agent: a folder with `agent.json` and one `.npz` of plain arrays. Reading it runs no code."""

import hashlib
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from rodeo_env.utils import InputError, is_partial, write_atomically

FORMAT = 4  # the version of the layout that is written, and the newest that can be read
HEADER = "agent.json"
_ARRAYS = re.compile(r"arrays-[0-9a-f]{16}\.npz")


class SavedAgentError(InputError):
    """A saved agent that cannot be opened."""


class Fields(dict[str, Any]):
    """Saved values by name. One that is missing is damage to the file, and no fault of ours."""

    def __missing__(self, name: str) -> Any:
        raise SavedAgentError(f"it has no {name!r}")


@dataclass(frozen=True)
class Snapshot:
    """Everything that a learner needs to go on: JSON data, and its arrays packed as `.npz`."""

    header: dict[str, Any]
    packed: bytes

    @classmethod
    def of(cls, header: dict[str, Any], arrays: dict[str, Any]) -> "Snapshot":
        """Make a snapshot from a header and named arrays, which are copied."""
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return cls(header, buffer.getvalue())

    def arrays(self) -> dict[str, np.ndarray]:
        """Unpack the arrays, and return them by name."""
        try:
            with np.load(io.BytesIO(self.packed), allow_pickle=False) as archive:
                return Fields(archive)
        except (ValueError, OSError, EOFError, BadZipFile) as error:
            raise SavedAgentError(f"its arrays cannot be read ({error})") from None

    def checksum(self) -> str:
        """Return the SHA-256 digest of the header and the arrays together."""
        header_bytes = json.dumps(self.header, sort_keys=True).encode()
        return hashlib.sha256(header_bytes + self.packed).hexdigest()


def holds_agent(folder: Path) -> bool:
    """Tell whether an agent has been saved in the folder."""
    return (folder / HEADER).exists()


def write(folder: Path, snapshot: Snapshot) -> None:
    """Save a snapshot in a folder, replacing any that is there.

    The arrays go in under a new name first, so replacing the header switches both at once. Older arrays and
    half-written files in the folder are then deleted.
    """
    checksum = snapshot.checksum()
    arrays_path = folder / _arrays_name(checksum)
    write_atomically(arrays_path, snapshot.packed)
    header = {"format": FORMAT, "checksum": checksum, **snapshot.header}
    write_atomically(folder / HEADER, json.dumps(header, indent=1, allow_nan=False) + "\n")
    for path in folder.iterdir():
        is_old_arrays = path != arrays_path and _ARRAYS.fullmatch(path.name)
        if is_old_arrays or is_partial(path):
            path.unlink()


def read(folder: Path) -> Snapshot:
    """Read the snapshot that is saved in a folder, and verify its checksum.

    Raises:
        SavedAgentError: The folder holds no agent, a damaged one, or one in a newer format.
    """
    if not holds_agent(folder):
        raise SavedAgentError(f"{folder} is not a saved agent{_missing_agent_hint(folder)}")
    try:
        header = json.loads((folder / HEADER).read_bytes(), object_hook=Fields)
        version = header.pop("format")
        checksum = header.pop("checksum", "")
        is_newer = version > FORMAT
        arrays_name = _arrays_name(checksum)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise SavedAgentError(f"{folder} is damaged: {HEADER} cannot be read") from None
    if is_newer:
        raise SavedAgentError(
            f"{folder} has the newer format {version}, and this Rodeo reads up to {FORMAT}; upgrade Rodeo"
        )
    arrays_path = folder / arrays_name
    if not _ARRAYS.fullmatch(arrays_name) or not arrays_path.is_file():
        raise SavedAgentError(f"{folder} is damaged: its arrays file is missing")
    snapshot = Snapshot(header, arrays_path.read_bytes())
    if snapshot.checksum() != checksum:
        raise SavedAgentError(f"{folder} is damaged: its files do not match their checksum")
    return snapshot


def _missing_agent_hint(path: Path) -> str:
    """Return the end of the error message for a path that holds no saved agent."""
    if path.is_file():
        return "; a saved agent is a whole folder"
    run_folders = sorted(header.parent for header in path.glob(f"agents/*/*/{HEADER}"))
    if run_folders:
        return f"; it holds several, such as {run_folders[0]}"
    return f" (no {HEADER} there)"


def _arrays_name(checksum: str) -> str:
    return f"arrays-{checksum[:16]}.npz"


def fill(target: np.ndarray, saved: np.ndarray, below: int | None = None) -> None:
    """Copy a saved array into `target`, which must have the same shape.

    Compiled code trusts its indices, so for an array of them pass `below`: each must be from 0 to `below - 1`.
    Otherwise `InputError` is raised, after `target` has been overwritten.
    """
    if saved.shape != target.shape:
        raise InputError(f"an array has the shape {saved.shape}, not {target.shape}")
    target[...] = saved
    if below is not None and ((target < 0) | (target >= below)).any():
        raise InputError("a saved position is outside the corral")
