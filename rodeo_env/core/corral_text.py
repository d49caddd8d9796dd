"""Read a corral's rows from text as people type it, or say which line is wrong and why."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from rodeo_env.utils import InputError

FLOOR, WALL, PEN, BULL, ROBOT = ".", "#", "X", "B", "C"
MAX_SIDE = 1001
MAX_TEXT = 4 * 2**20

_TYPED_SYMBOLS = frozenset(".#XBCxbc")
_LEGEND = "a cell is one of . (floor), # (wall), X (pen), B (bull), C (robot)"
_LINE_END = re.compile(r"\r\n?|\n")
_FILLER = re.compile(r'[\s,;"]')


class CorralError(InputError):
    """A corral that cannot be read. The message is one line: where, and why."""


def read_text(path: Path) -> str:
    if path.is_dir():
        raise CorralError(f"{path}: this is a folder, not a corral file")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT + 1)
    except OSError as error:
        raise CorralError(f"{path}: {error.strerror}") from None
    _check_length(len(data), str(path))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CorralError(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None


def parse_rows(text: str, source: str) -> tuple[str, ...]:
    """The clean rows of the one grid in `text`."""
    _check_length(len(text), source)
    lines = [line.rstrip() for line in _LINE_END.split(text.removeprefix("\ufeff"))]
    first = next((at for at, line in enumerate(lines) if _is_row(line)), None)
    if first is None:
        cause = f"no line is a row of cells; {_LEGEND}" if any(lines) else "it is empty"
        raise CorralError(f"{source}, line 1: {cause}")
    end = next(at for at in range(len(lines), 0, -1) if _marks(lines[at - 1]))
    _check_side(end - first, "rows", f"{source}, line {first + MAX_SIDE + 1}")

    separator = _separator(lines[first:end])
    if first > 0 and _is_mistyped_row(lines[first - 1], lines[first]):
        first -= 1
    if not any(FLOOR in line for line in lines[first:end]):
        # With no floor in sight, an empty spreadsheet row may have been meant as floor.
        for at in (first - 1, end):
            if 0 <= at < len(lines) and lines[at] and not _marks(lines[at]):
                raise CorralError(f"{source}, line {at + 1}: empty cells; write . for floor")

    if not separator and (stray := re.search(r"\s[^\W_xbcXBC]", lines[first].strip())):
        raise CorralError(
            f"{source}, line {first + 1}: stray character {stray[0][1]!r} after a space; if this line is a title, "
            "add a word to it, since half or more of it is cell symbols"
        )
    indent = min(len(line) - len(line.lstrip()) for line in lines[first:end] if line)
    rows = [_cells(lines[at][indent:], separator, f"{source}, line {at + 1}") for at in range(first, end)]
    return check_rows(rows, source, "line", first + 1)


def check_rows(rows: Sequence[str], source: str, unit: str = "row", first: int = 0) -> tuple[str, ...]:
    """The rows in capitals, if they make a corral. Errors count `unit`s from `first`."""
    if not rows:
        raise CorralError(f"{source}: it has no rows")
    _check_side(len(rows), "rows", source)
    starts: dict[str, int] = {}
    for number, row in enumerate(rows, first):
        where = f"{source}, {unit} {number}"
        if not row:
            raise CorralError(f"{where}: an empty {unit} inside the grid")
        if not _TYPED_SYMBOLS.issuperset(row):
            stray = next(symbol for symbol in row if symbol not in _TYPED_SYMBOLS)
            if stray == " ":
                raise CorralError(f"{where}: a space where a cell should be; write . for floor")
            raise CorralError(f"{where}: stray character {stray!r}; {_LEGEND}")
        _check_side(len(row), "columns", where)
        if len(row) != len(rows[0]):
            raise CorralError(f"{where}: ragged rows: {len(row)} cells here, but {len(rows[0])} in {unit} {first}")
        for symbol, who in ((BULL, "bull"), (ROBOT, "robot")):
            for _ in range(row.upper().count(symbol)):
                if symbol in starts:
                    raise CorralError(f"{where}: a second {symbol} ({who}); the first is in {unit} {starts[symbol]}")
                starts[symbol] = number
    clean = tuple(row.upper() for row in rows)
    for symbol, what in ((BULL, "the bull's start"), (ROBOT, "the robot's start"), (PEN, "the pen")):
        if not any(symbol in row for row in clean):
            last = first + len(rows) - 1
            raise CorralError(f"{source}, {unit} {first} to {last}: no {symbol} ({what})")
    return clean


def _marks(line: str) -> str:
    # NFKC makes a word processor's "…" count as the floor that was typed, so its row is no title.
    return _FILLER.sub("", unicodedata.normalize("NFKC", line)) if line else ""


def _is_row(line: str) -> bool:
    marks = _marks(line)
    return bool(marks) and 2 * sum(mark in _TYPED_SYMBOLS for mark in marks) >= len(marks)


def _is_mistyped_row(title: str, first_row: str) -> bool:
    """A line like `oo.oo` or `-----`, as wide as the grid and touching it, is no title."""
    marks = _marks(title)
    letters = {mark for mark in marks if mark.isalnum()}
    return len(marks) == len(_marks(first_row)) and len(letters) < 3 and len(letters) * 2 <= len(marks)


def _separator(lines: Sequence[str]) -> str:
    """What most rows put between their cells, so that one slip is blamed on its own line."""
    rows = [line.strip() for line in lines]
    for separator in ",;\t":
        if 2 * sum(separator in row for row in rows) > len(rows):
            return separator
    return " " if 2 * sum(set(row[1::2]) == {" "} for row in rows) > len(rows) else ""


def _cells(line: str, separator: str, where: str) -> str:
    if not separator or not line:
        return line
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, strict=True))]
    except csv.Error as error:
        raise CorralError(f"{where}: cannot split this row into cells ({error})") from None
    for number, cell in enumerate(cells, 1):
        if not cell:
            what = "a space" if separator == " " else "empty"
            raise CorralError(f"{where}: cell {number} is {what}; write . for floor")
        if len(cell) > 1:
            raise CorralError(f"{where}: cell {number} holds {cell[:20]!r}; {_LEGEND}")
    return "".join(cells)


def _check_side(count: int, what: str, where: str) -> None:
    if count > MAX_SIDE:
        raise CorralError(f"{where}: too large: {count:,} {what}, and the limit is {MAX_SIDE:,}")


def _check_length(length: int, source: str) -> None:
    if length > MAX_TEXT:
        raise CorralError(f"{source}: too large: the limit for a corral file is {MAX_TEXT // 2**20} MiB")
