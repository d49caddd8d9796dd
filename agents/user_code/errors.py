"""What a user is told when their code raises."""

import re
import traceback
from pathlib import Path
from typing import NamedTuple

from rodeo_env.utils import InputError, NotExactError, is_installed, printable

REFUSAL = "refusal"
LONGEST_TRACEBACK = 6000


class Failure(NamedTuple):
    cause: str
    kind: str = REFUSAL  # or else the name of the exception, "timeout" or "exit"
    place: str = ""  # such as "tools.py, line 2"
    line: int | None = None  # the last of the user's own that the error passed through
    traceback: str = ""  # from the user's first frame on

    @property
    def words(self) -> str:
        return printable(f"{self.place}: {self.cause}" if self.place else self.cause)[:700]


class RunFailed(Exception):
    """The failure of a run, in words, since a user's error may not survive the way out of its process."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


def explain(error: BaseException, path: str | None) -> Failure:
    """Say what went wrong, and where in the user's code. `path` is the agent's own file."""
    shown = traceback.TracebackException.from_exception(error)
    own = [frame for frame in shown.stack if _is_users(frame.filename)]
    places = [(frame.filename, frame.lineno or 1) for frame in own]
    if isinstance(error, SyntaxError) and error.filename and _is_users(error.filename):
        places.append((error.filename, error.lineno or 1))
    kind = REFUSAL if isinstance(error, InputError) else type(error).__name__
    cause = _cause_of(error, own[-1].name if own else None)
    if not places:
        return Failure(cause, kind, traceback="" if kind == REFUSAL else "".join(shown.format()))
    shown.stack = traceback.StackSummary.from_list(shown.stack[shown.stack.index(own[0]) :] if own else [])
    file, line = places[-1]
    place = f"line {line}" if file == path else f"{Path(file).name}, line {line}"
    return Failure(cause, kind, place, line, "".join(shown.format())[-LONGEST_TRACEBACK:])


def _cause_of(error: BaseException, function: str | None) -> str:
    if isinstance(error, InputError):
        cause = str(error)
    elif function and not str(error):  # as in an exercise that is not done yet
        cause = f"{type(error).__name__} in {function}"
    else:
        cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
    if isinstance(error, NameError) and error.name == "get_ipython":
        cause += ", since that exists only in a notebook; remove the line"
    if isinstance(error, NotExactError) and (keyword := re.search(r"`(reset|batched)=([\w.]+)`", error.advice)):
        cause += f". In a file, that is a line such as `{keyword[1]} = {keyword[2]}`"
    if notes := getattr(error, "__notes__", ()):
        cause = " ".join([f"{cause}.", *notes])
    return cause


def _is_users(file: str) -> bool:
    return not file.startswith("<") and Path(file).is_absolute() and not is_installed(file)
