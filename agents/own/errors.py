"""What a user is told when their code raises."""

import linecache
import traceback
from pathlib import Path
from typing import NamedTuple

from rodeo_agents.own.room import Room
from rodeo_agents.own.sources import CELL
from rodeo_env.utils import InputError, plain


class Failure(NamedTuple):
    words: str  # one line
    line: int | None  # the last of the user's own that the error passed through
    source: str  # what stands on that line
    traceback: str  # from the user's first frame on


def explain(error: BaseException, room: Room, path: str | None) -> Failure:
    """`path` is the agent's own file. A line of any other is given with that file's name."""
    shown = traceback.TracebackException.from_exception(error)
    is_own = [room.holds(frame.filename) or frame.filename == path for frame in shown.stack]
    places = [(frame.filename, frame.lineno) for frame, own in zip(shown.stack, is_own, strict=True) if own]
    if isinstance(error, SyntaxError) and error.filename and (room.holds(error.filename) or error.filename == path):
        places.append((error.filename, error.lineno))
    shown.stack = traceback.StackSummary.from_list(
        shown.stack[is_own.index(True) :] if any(is_own) else shown.stack * (not places)
    )
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {getattr(error, 'msg', error)}"
    if not str(error) and shown.stack:  # as in an exercise that is not done yet
        cause = f"{type(error).__name__} in {shown.stack[-1].name}"
    if isinstance(error, NameError) and error.name == "get_ipython":
        cause += ", since that exists only in a notebook; remove the line, or hand in the notebook itself"
    words = " ".join([f"{cause}.", *notes]) if (notes := getattr(error, "__notes__", ())) else cause
    if not places:
        return Failure(plain(words)[:700], None, "", "" if isinstance(error, InputError) else "".join(shown.format()))
    file, line = places[-1]
    where = "" if file == path else f"cell {file.rpartition(CELL)[2]}, " if CELL in file else f"{Path(file).name}, "
    source = linecache.getline(file, line or 0).rstrip()
    return Failure(plain(f"{where}line {line}: {words}")[:700], line, source, "".join(shown.format()))
