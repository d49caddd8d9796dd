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

FORMAT = 4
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
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        return cls(header, buffer.getvalue())

    def arrays(self) -> dict[str, np.ndarray]:
        try:
            with np.load(io.BytesIO(self.packed), allow_pickle=False) as archive:
                return Fields(archive)
        except (ValueError, OSError, EOFError, BadZipFile) as error:
            raise SavedAgentError(f"its arrays cannot be read ({error})") from None

    def checksum(self) -> str:
        return hashlib.sha256(json.dumps(self.header, sort_keys=True).encode() + self.packed).hexdigest()


def holds_agent(folder: Path) -> bool:
    return (folder / HEADER).exists()


def write(folder: Path, snapshot: Snapshot) -> None:
    """The arrays go in under a new name first, so replacing the header switches both at once."""
    checksum = snapshot.checksum()
    arrays = folder / _arrays_name(checksum)
    write_atomically(arrays, snapshot.packed)
    header = {"format": FORMAT, "checksum": checksum, **snapshot.header}
    write_atomically(folder / HEADER, json.dumps(header, indent=1, allow_nan=False) + "\n")
    for old in folder.iterdir():
        if (old != arrays and _ARRAYS.fullmatch(old.name)) or is_partial(old):
            old.unlink()


def read(folder: Path) -> Snapshot:
    if not holds_agent(folder):
        inside = sorted(path.parent for path in folder.glob(f"agents/*/*/{HEADER}"))
        hint = f"; it holds several, such as {inside[0]}" if inside else f" (no {HEADER} there)"
        if folder.is_file():
            hint = "; a saved agent is a whole folder"
        raise SavedAgentError(f"{folder} is not a saved agent{hint}")
    try:
        header = json.loads((folder / HEADER).read_bytes(), object_hook=Fields)
        version, checksum = header.pop("format"), header.pop("checksum", "")
        is_newer, name = version > FORMAT, _arrays_name(checksum)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise SavedAgentError(f"{folder} is damaged: {HEADER} cannot be read") from None
    if is_newer:
        raise SavedAgentError(
            f"{folder} has the newer format {version}, and this Rodeo reads up to {FORMAT}; upgrade Rodeo"
        )
    if not _ARRAYS.fullmatch(name) or not (folder / name).is_file():
        raise SavedAgentError(f"{folder} is damaged: its arrays file is missing")
    snapshot = Snapshot(header, (folder / name).read_bytes())
    if snapshot.checksum() != checksum:
        raise SavedAgentError(f"{folder} is damaged: its files do not match their checksum")
    return snapshot


def _arrays_name(checksum: str) -> str:
    return f"arrays-{checksum[:16]}.npz"


def fill(target: np.ndarray, saved: np.ndarray, below: int | None = None) -> None:
    """Copy a saved array in. Compiled code trusts its indices, so those are held `below` a bound."""
    if saved.shape != target.shape:
        raise InputError(f"an array has the shape {saved.shape}, not {target.shape}")
    target[...] = saved
    if below is not None and ((target < 0) | (target >= below)).any():
        raise InputError("a saved position is outside the corral")
