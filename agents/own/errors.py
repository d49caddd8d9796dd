"""What a user is told when their code raises."""

import linecache
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.own.printed import TERMINAL_CODES
from rodeo_env.utils import InputError, NotExactError, is_installed, printable

REFUSAL = "refusal"
LINES_AROUND, LINES_OF_A_CELL, LONGEST_LINE, LONGEST_TRACEBACK = 3, 40, 200, 6000


class Failure(NamedTuple):
    cause: str
    kind: str = REFUSAL  # or else the name of the exception, "timeout" or "exit"
    place: str = ""  # such as "tools.py, line 2"
    line: int | None = None  # the last of the user's own that the error passed through
    context: Sequence[tuple[int, str]] = ()  # the numbered lines around that
    traceback: str = ""  # from the user's first frame on

    @property
    def words(self) -> str:
        return printable(f"{self.place}: {self.cause}" if self.place else self.cause)[:700]


class RunFailed(Exception):
    """A user's error may not survive the way out of its process, so this holds its words."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


def explain(error: BaseException, path: str | None, cells: dict[int, int] | None = None) -> Failure:
    """`path` is the agent's own file. `cells` has a notebook's cell numbers by their execution counts."""
    shown = traceback.TracebackException.from_exception(error)
    own = [at for at, frame in enumerate(shown.stack) if _is_users(frame.filename)]
    places = [(shown.stack[at].filename, shown.stack[at].lineno or 1) for at in own]
    if isinstance(error, SyntaxError) and error.filename and _is_users(error.filename):
        places.append((error.filename, error.lineno or 1))
    kind, cause = type(error).__name__, f"{type(error).__name__}: {getattr(error, 'msg', error)}"
    if isinstance(error, InputError):
        kind, cause = REFUSAL, str(error)
    elif not str(error) and own:  # as in an exercise that is not done yet
        cause = f"{kind} in {shown.stack[own[-1]].name}"
    if isinstance(error, NameError) and error.name == "get_ipython":
        cause += ", since that exists only in a notebook; remove the line, or hand in the notebook itself"
    if isinstance(error, NotExactError) and (keyword := re.search(r"`(reset|batched)=([\w.]+)`", error.advice)):
        cause += f". In a file, that is a line such as `{keyword[1]} = {keyword[2]}`"
    cause = " ".join([f"{cause}.", *notes]) if (notes := getattr(error, "__notes__", ())) else cause
    if not places:
        return Failure(cause, kind, traceback="" if kind == REFUSAL else "".join(shown.format()))
    shown.stack = traceback.StackSummary.from_list(shown.stack[own[0] :] if own else [])
    file, line = places[-1]
    place = f"line {line}" if file == path else f"{_name_of(file, cells)}, line {line}"
    context = _around(linecache.getlines(file), line, LINES_AROUND)
    return Failure(cause, kind, place, line, context, "".join(shown.format())[-LONGEST_TRACEBACK:])


def failure_in_cell(error: dict[str, Any]) -> Failure:
    """From a cell, and the output of the type `error` that it gave."""
    shown, source = TERMINAL_CODES.sub("", "\n".join(error["traceback"])), error["source"]
    place, line = f"cell {error['number']}", None
    if found := re.findall(rf"Cell In\[{error['count']}\], line (\d+)", shown):
        blank = len(source.splitlines()) - len(source.lstrip().splitlines())  # IPython drops these from a cell's top
        if not source.lstrip().startswith("%%"):  # the whole of such a cell runs as one line
            line = int(found[-1]) + blank
            place += f", line {line}"
    cause = f"{error['ename']}: {error['evalue']}" if error["evalue"] else error["ename"]
    context = _around(source.splitlines(), line or 1, LINES_OF_A_CELL)
    return Failure(cause, error["ename"], place, line, context, shown[-LONGEST_TRACEBACK:] + "\n")


def _is_users(file: str) -> bool:
    return not file.startswith("<") and Path(file).is_absolute() and not is_installed(file)


def _name_of(file: str, cells: dict[int, int] | None) -> str:
    if cells and (label := sys.modules["IPython"].get_ipython().compile.format_code_name(file)):
        return f"cell {cells.get(int(label[1].strip('In[]')), '?')}"
    return Path(file).name


def _around(lines: list[str], line: int, reach: int) -> list[tuple[int, str]]:
    return [(at, text.rstrip()[:LONGEST_LINE]) for at, text in enumerate(lines, 1) if abs(at - line) <= reach]
