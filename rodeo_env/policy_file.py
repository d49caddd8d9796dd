"""Policy files: a policy's table and its game, as plain arrays in an `.npz`. Reading one runs no code.

| array | content |
|---|---|
| `rodeo_policy_format` | the format's number. It comes first, and marks the file as a policy file |
| `game` | JSON in UTF-8 bytes: the corral's `name`, and the `keywords` of `Game` |
| `states` | the state numbers that the policy can reach, in increasing order |
| `actions` or `probabilities` | for each of those states, an action or the probability of each action |
"""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from rodeo_env.adapters import (
    CallOptions,
    EnvLike,
    PolicyLike,
    Reset,
    SavedPolicy,
    difference,
    score_from_start,
    tabulate,
)
from rodeo_env.core import Corral, Game
from rodeo_env.evaluation import Report
from rodeo_env.utils import (
    InputError,
    NotExactError,
    atomic_file,
    percent,
    print_safely,
    printable,
    require_memory,
    user_path,
)

__all__ = [
    "DEFAULT_PATH",
    "OtherGameError",
    "SavedPolicy",
    "is_policy_file",
    "load_policy",
    "read_policy_file",
    "save_policy",
    "score_from_start",
]

FORMAT = 1
DEFAULT_PATH = "rodeo-policy.npz"
MARKER = "rodeo_policy_format.npy"  # the member of the zip that marks it as a policy file
FIRST_NAME_OFFSET = 30  # where a zip has the name of its first member
MOST_GAME_BYTES = 2**21  # enough for the largest corral


class OtherGameError(InputError):
    """A policy file was saved for another game than the one that is asked for."""


class _MalformedError(Exception):
    """The arrays of a policy file are not what the format allows."""


def save_policy(
    env: EnvLike,
    policy: PolicyLike,
    path: str | os.PathLike[str] = DEFAULT_PATH,
    *,
    deterministic: bool | None = None,
    batched: bool | None = None,
    reset: Reset = None,
) -> Report:
    """Score a policy, print its gap, and save it as a small file that gives the same gap anywhere.

    The policy is scored through the env's wrappers, from the corral's own start, and under the time limit that the
    commands use. `rodeo grade`, `rodeo evaluate`, `rodeo watch` and `load_policy` read the file.

    Args:
        env: The Rodeo env that the policy reads, with its wrappers, or a `Game`.
        policy: Any that `evaluate` takes, unless it depends on the rounds left.
        path: Where to write. An earlier policy file there is replaced, and any other file is not.
        deterministic: As for `evaluate`.
        batched: As for `evaluate`.
        reset: As for `evaluate`.

    Returns:
        The policy's `Report`.

    Raises:
        NotExactError: The policy has no exact score, or depends on the rounds left. Nothing is written.
        ValueError: The env has a set of levels, or `path` holds something that is no policy file.
    """
    path = user_path(path)
    if os.path.lexists(path) and not is_policy_file(path):
        raise InputError(f"{path} exists and is not a policy file, so it is not replaced; give another path")
    try:
        saved, conditions = tabulate(env, policy, CallOptions(deterministic, batched, reset))
    except NotExactError as refusal:
        raise NotExactError(f"no file was saved, since {refusal.cause}", refusal.exact_advice) from None
    # The table is scored as a grader will score it, so that the two gaps agree to the last bit.
    report = score_from_start(saved.game, saved)
    report.conditions = conditions
    _write(path, saved)
    summary = f"Saved {path}. From the start of {saved.game.describe()}, its gap is {percent(report.gap)}."
    print_safely(printable(summary))
    print_safely(f"Scored: {conditions}.")
    return report


def load_policy(path: str | os.PathLike[str] = DEFAULT_PATH) -> SavedPolicy:
    """Read a file that `save_policy` wrote. No code in it is run.

    Args:
        path: The policy file.

    Returns:
        A policy that `evaluate`, `simulate` and `replay` accept. Its game is its attribute `game`.

    Raises:
        ValueError: The file is no policy file, is damaged, or has a newer format.
    """
    path = user_path(path)
    with _opened(path, str(path)) as archive:
        name, keywords = _read_game(archive)
        corral = Corral(keywords.pop("corral"), name)
        return _read_table(archive, Game(corral, **keywords))


def read_policy_file(file: Path | IO[bytes], game: Game, name: str) -> SavedPolicy:
    """Read an untrusted policy file that should be for `game`. Its own game is only compared, and never built.

    Messages call the file `name`. One for another game raises `OtherGameError`, and a damaged one `InputError`.
    """
    with _opened(file, name) as archive:
        corral_name, keywords = _read_game(archive)
        if keywords == game.keywords:
            return _read_table(archive, game)
        mismatch = difference(keywords, game)
        if not mismatch:
            raise _MalformedError("its game has unknown options")
    raise OtherGameError(f"{name} is for another game, on the corral {corral_name:.40}: {mismatch}")


def is_policy_file(file: Path | IO[bytes]) -> bool:
    """Return whether a path or an open file is a policy file by its content, even if it is damaged or cut short."""
    if isinstance(file, Path):
        if not file.is_file():
            return False
        with file.open("rb") as opened_file:
            return is_policy_file(opened_file)
    file.seek(0)
    start = file.read(FIRST_NAME_OFFSET + len(MARKER))
    if begins_as_policy_file(start):
        return True
    try:
        return start.startswith(b"PK") and MARKER in zipfile.ZipFile(file).namelist()
    except Exception:  # a damaged zip raises errors of many kinds
        return False


def begins_as_policy_file(start: bytes) -> bool:
    """Return whether a file's first bytes are those that `save_policy` writes."""
    return start.startswith(MARKER.encode(), FIRST_NAME_OFFSET)


def _write(path: Path, policy: SavedPolicy) -> None:
    game_json = json.dumps({"name": policy.game.corral.name, "keywords": policy.game.keywords})
    table_name = "actions" if policy.answers.ndim == 1 else "probabilities"
    arrays: dict[str, Any] = {
        MARKER.removesuffix(".npy"): np.array(FORMAT),
        "game": np.frombuffer(game_json.encode(), np.uint8),
        "states": policy.states,
        table_name: policy.answers,
    }
    with atomic_file(path) as file:
        np.savez_compressed(file, **arrays)


@contextmanager
def _opened(file: Path | IO[bytes], name: str) -> Iterator[zipfile.ZipFile]:
    """Open a policy file and check its format. Any error in the block but a `MemoryError` becomes `InputError`."""
    if isinstance(file, Path):
        file.stat()  # a missing file is reported as such
    if not is_policy_file(file):
        raise InputError(f"{name} is not a policy file; write one with rodeo_env.save_policy(env, policy)")
    try:
        with zipfile.ZipFile(file) as archive:
            version = int(_read_array(archive, MARKER, "iu", ()))
            if version == FORMAT:
                yield archive
                return
            if version < FORMAT:
                raise _MalformedError(f"there is no format {version}")
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib, json and numpy each have errors of their own for damaged data
        cause = f"{error!s:.200}" or type(error).__name__
        raise InputError(f"{name} is damaged ({cause}); save it again with rodeo_env.save_policy") from None
    raise InputError(f"{name} has the newer format {version}, and this Rodeo reads format {FORMAT}; upgrade Rodeo")


def _read_array(archive: zipfile.ZipFile, member: str, kinds: str, largest_shape: tuple[int, ...]) -> np.ndarray:
    """Read an array whose `dtype.kind` is in `kinds`. Its header is checked before its data is unpacked."""
    if member not in archive.namelist():
        raise _MalformedError(f"it has no {member}")
    # The other methods of compression cannot be unpacked a bounded piece at a time.
    if archive.getinfo(member).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _MalformedError(f"{member} is compressed in an unknown way")
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) != (1, 0):
            raise _MalformedError(f"{member} has an unknown header")
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in kinds:
            raise _MalformedError(f"{member} holds the wrong kind of numbers")
        if not _fits_within(shape, largest_shape):
            raise _MalformedError(f"{member} has the shape {shape}, which does not fit its game")
        size = math.prod(shape) * dtype.itemsize
        require_memory(2 * size, "Reading a policy file")
        data = file.read(size + 1)  # reading past the end makes zipfile check the CRC
    if len(data) != size:
        raise _MalformedError(f"{member} has the wrong length")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")


def _fits_within(shape: tuple[int, ...], largest_shape: tuple[int, ...]) -> bool:
    if len(shape) != len(largest_shape):
        return False
    return all(0 <= length <= largest for length, largest in zip(shape, largest_shape, strict=True))


def _read_game(archive: zipfile.ZipFile) -> tuple[str, dict[str, Any]]:
    """Return the corral's name and the keywords of `Game`, as plain data."""
    game_bytes = _read_array(archive, "game.npy", "u", (MOST_GAME_BYTES,))
    game = json.loads(game_bytes.tobytes())
    if not isinstance(game["name"], str) or not isinstance(game["keywords"]["corral"], list):
        raise _MalformedError("its game has no corral")
    return game["name"], game["keywords"]


def _read_table(archive: zipfile.ZipFile, game: Game) -> SavedPolicy:
    """Read and check the states, and the action or the probabilities for each, as a policy for `game`."""
    states = _read_array(archive, "states.npy", "iu", (game.n_states,)).astype(np.int64)
    are_in_range = len(states) > 0 and states.min() >= 0 and states.max() < game.n_states
    are_increasing = (np.diff(states) > 0).all()
    if not (are_in_range and are_increasing):
        raise _MalformedError("its states are not increasing state numbers of its game")

    members = archive.namelist()
    if "actions.npy" in members and "probabilities.npy" in members:
        raise _MalformedError("it has both actions and probabilities")
    if "actions.npy" in members:
        table = _read_actions(archive, len(states), game.n_actions)
    else:
        table = _read_probabilities(archive, len(states), game.n_actions)
    return SavedPolicy(game, states, table)


def _read_actions(archive: zipfile.ZipFile, n_states: int, n_actions: int) -> np.ndarray:
    actions = _read_array(archive, "actions.npy", "iu", (n_states,))
    if len(actions) != n_states or actions.min() < 0 or actions.max() >= n_actions:
        raise _MalformedError(f"it needs an action from 0 to {n_actions - 1} for each state")
    return actions.astype(np.int8)


def _read_probabilities(archive: zipfile.ZipFile, n_states: int, n_actions: int) -> np.ndarray:
    stored_rows = _read_array(archive, "probabilities.npy", "f", (n_states, n_actions))
    rows = stored_rows.astype(np.float64, order="C")
    is_valid = rows.shape == (n_states, n_actions) and (rows >= 0).all()
    # A row that summed to less than 1 would make episodes vanish, and flatter the policy.
    if not is_valid or not np.allclose(rows.sum(axis=1), 1, rtol=0, atol=1e-12):
        raise _MalformedError(f"it needs {n_actions} probabilities for each state, with a sum of 1")
    return rows
