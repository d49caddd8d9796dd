"""The description of an error that a user's code has raised."""

import re
import traceback
from pathlib import Path
from typing import NamedTuple

from rodeo_env.utils import InputError, NotExactError, is_installed, printable

REFUSAL = "refusal"  # the kind of failure that is bad input, and no fault in the user's code
LONGEST_MESSAGE = 700  # characters
LONGEST_TRACEBACK = 6000  # characters


class Failure(NamedTuple):
    """The reason why a run ended with no result.

    Attributes:
        cause: The error's message.
        kind: `REFUSAL`, the name of the exception, "timeout" or "exit".
        place: The place in the user's code, such as "tools.py, line 2".
        line: The last of the user's own lines that the error passed through.
        traceback: The traceback, from the user's first frame on.
    """

    cause: str
    kind: str = REFUSAL
    place: str = ""
    line: int | None = None
    traceback: str = ""

    @property
    def words(self) -> str:
        """The place and the cause, as one short line that is safe to print."""
        message = f"{self.place}: {self.cause}" if self.place else self.cause
        return printable(message)[:LONGEST_MESSAGE]


class RunFailed(Exception):
    """The failure of a run, in words, since a user's error may not survive the way out of its process."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


def explain(error: BaseException, path: str | None) -> Failure:
    """Describe what went wrong, and where in the user's code. `path` is the agent's own file."""
    trace = traceback.TracebackException.from_exception(error)
    user_frames = [frame for frame in trace.stack if _is_users_file(frame.filename)]
    places = [(frame.filename, frame.lineno or 1) for frame in user_frames]
    if isinstance(error, SyntaxError) and error.filename and _is_users_file(error.filename):
        places.append((error.filename, error.lineno or 1))

    kind = REFUSAL if isinstance(error, InputError) else type(error).__name__
    function_name = user_frames[-1].name if user_frames else None
    cause = _cause_of(error, function_name)
    if not places:
        if kind == REFUSAL:
            return Failure(cause, kind)
        return Failure(cause, kind, traceback="".join(trace.format()))

    kept_frames = []
    if user_frames:
        first_user_frame = trace.stack.index(user_frames[0])
        kept_frames = trace.stack[first_user_frame:]
    trace.stack = traceback.StackSummary.from_list(kept_frames)
    traceback_text = "".join(trace.format())
    file, line = places[-1]
    place = f"line {line}" if file == path else f"{Path(file).name}, line {line}"
    return Failure(cause, kind, place, line, traceback_text[-LONGEST_TRACEBACK:])


def _cause_of(error: BaseException, function_name: str | None) -> str:
    """Return an error's message, with its notes and any advice that is particular to a user's file."""
    if isinstance(error, InputError):
        cause = str(error)
    elif function_name and not str(error):  # as in an exercise that is not done yet
        cause = f"{type(error).__name__} in {function_name}"
    else:
        cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"

    if isinstance(error, NameError) and error.name == "get_ipython":
        cause += ", since that exists only in a notebook; remove the line"
    if isinstance(error, NotExactError):
        advised = re.search(r"`(reset|batched)=([\w.]+)`", error.advice)
        if advised:
            keyword, value = advised.groups()
            cause += f". In a file, that is a line such as `{keyword} = {value}`"
    notes = getattr(error, "__notes__", ())
    if notes:
        cause = " ".join([f"{cause}.", *notes])
    return cause


def _is_users_file(file: str) -> bool:
    return not file.startswith("<") and Path(file).is_absolute() and not is_installed(file)
