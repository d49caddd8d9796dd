"""Read a corral's rows from text as people type it, or say which line is wrong and why."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path

from rodeo_env.utils import InputError

FLOOR, WALL, PEN, BULL, ROBOT = ".", "#", "X", "B", "C"
MAX_SIDE = 1001
MAX_TEXT = 4 * 2**20

_TYPED_SYMBOLS = frozenset(".#XBCxbc")
_LEGEND = "a cell is one of . (floor), # (wall), X (pen), B (bull), C (robot)"
_LINE_END = re.compile(r"\r\n?|\n")
_FILLER = re.compile(r'[\s,;"]')
_FOREIGN = re.compile(r'[^.#XBCxbc\s,;"]')
_FENCE = "```"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


class CorralError(InputError):
    """A corral that cannot be read. The message is one line: where, and why."""


def read_text(path: Path) -> str:
    if path.suffix.lower() in _WORKBOOKS:
        raise CorralError(f"{path}: a workbook cannot be read; save the sheet as CSV, and give that file")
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
    lines = ["" if line.lstrip().startswith(_FENCE) else line for line in _LINE_END.split(text.removeprefix("\ufeff"))]
    span = _grid_span(lines, source)
    separator = _separator([lines[at] for at in span if _marks(lines[at])])
    # Empty lines only space the rows out, but a spreadsheet's empty row has cells.
    blanks = " " if separator == "\t" else None
    grid = {at + 1: lines[at].rstrip() for at in span if lines[at].strip(blanks)}
    if separator in ("", " "):
        _refuse_foreign_symbols(grid, source)
    indent = min(len(line) - len(line.lstrip()) for line in grid.values() if line)
    cells = {number: _split(line[indent:], separator, f"{source}, line {number}") for number, line in grid.items()}
    filled = [column for row in cells.values() for column, cell in enumerate(row) if cell]
    left, right = min(filled), max(filled) + 1
    if not any(FLOOR in line for line in grid.values()):
        # With no floor in sight, what is empty may have been meant as floor.
        empty = [at + 1 for at in span if not _marks(lines[at])]
        empty += [at + 1 for at in (span.start - 1, span.stop) if 0 <= at < len(lines) and _is_empty_row(lines[at])]
        empty += [number for number, row in cells.items() if left or len(row) > right]
        if empty:
            raise CorralError(
                f"{source}, line {min(empty)}: empty cells, in a grid that has no floor; "
                "write . in them if they are floor, or else delete them"
            )
    rows = [_joined(row[:right], left, separator, f"{source}, line {number}") for number, row in cells.items()]
    return check_rows(rows, source, list(grid))


def check_rows(rows: Sequence[str], source: str, lines: Sequence[int] = ()) -> tuple[str, ...]:
    """The rows in capitals, if they make a corral. Errors name the rows' `lines`, or else count rows from 0."""
    if not rows:
        raise CorralError(f"{source}: it has no rows")
    _check_side(len(rows), "rows", source)
    starts: dict[str, int] = {}
    unit, numbers = ("line", lines) if lines else ("row", range(len(rows)))
    first, last = numbers[0], numbers[-1]
    for number, row in zip(numbers, rows, strict=True):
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
            span = f"{first} to {last}" if last > first else first
            raise CorralError(f"{source}, {unit} {span}: no {symbol} ({what})")
    return clean


def _grid_span(lines: Sequence[str], source: str) -> range:
    """From the first row to the last. What lies above is a title, and what lies below is a note."""
    found = list(islice((at for at, line in enumerate(lines) if _is_row(line)), MAX_SIDE + 1))
    if len(found) > MAX_SIDE:
        raise CorralError(f"{source}, line {found[-1] + 1}: too large: the limit is {MAX_SIDE:,} rows")
    if not found:
        for number, line in enumerate(lines, 1):
            if stray := _FOREIGN.search(line):
                raise CorralError(
                    f"{source}, line {number}: stray character {stray[0]!r}, and no line is a row of cells; {_LEGEND}"
                )
        raise CorralError(f"{source}, line 1: it is empty")
    first, last = found[0], found[-1]
    spacing = min((below - above for above, below in pairwise(found)), default=1)
    above = [at for at in range(max(first - spacing, 0), first) if _is_mistyped_row(lines[at], lines[first])]
    below = [at for at in range(len(lines))[last + 1 : last + 1 + spacing] if _is_mistyped_row(lines[at], lines[last])]
    return range(min([first, *above]), max([last, *below]) + 1)


def _refuse_foreign_symbols(grid: dict[int, str], source: str) -> None:
    """These come before any other fault, since they show that the map is another game's."""
    for number, line in grid.items():
        if stray := _FOREIGN.search(line):
            advice = _LEGEND
            if number in (min(grid), max(grid)) and re.search(r"\S\s+[^\W_]", line):
                advice += ". If this line is a title or a note, add words until under half of it is those symbols"
            raise CorralError(f"{source}, line {number}: stray character {stray[0]!r}; {advice}")


def _marks(line: str) -> str:
    # NFKC makes a word processor's "…" count as the floor that was typed, so its row is no title.
    return _FILLER.sub("", unicodedata.normalize("NFKC", line)) if line else ""


def _is_row(line: str) -> bool:
    marks = _marks(line)
    return bool(marks) and 2 * sum(mark in _TYPED_SYMBOLS for mark in marks) >= len(marks)


def _is_empty_row(line: str) -> bool:
    return bool(line.strip()) and not _marks(line)


def _is_mistyped_row(line: str, row: str) -> bool:
    """A line like `oo.oo` or `-----`, as wide as the grid and touching it, is no title and no note."""
    marks = _marks(line)
    letters = {mark for mark in marks if mark.isalnum()}
    return len(marks) == len(_marks(row)) and len(letters) < 3 and len(letters) * 2 <= len(marks)


def _separator(lines: Sequence[str]) -> str:
    """What most rows put between their cells, so that one slip is blamed on its own line."""
    rows = [line.strip() for line in lines]
    for separator in ",;\t":
        if 2 * sum(separator in row for row in rows) > len(rows):
            return separator
    return " " if 2 * sum(set(row[1::2]) == {" "} for row in rows) > len(rows) else ""


def _split(line: str, separator: str, where: str) -> list[str]:
    if not separator:
        return [line]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, strict=True))]
    except csv.Error as error:
        raise CorralError(f"{where}: cannot split this row into cells ({error})") from None


def _joined(cells: Sequence[str], margin: int, separator: str, where: str) -> str:
    """The row, without its first `margin` cells."""
    if not any(cells):
        raise CorralError(f"{where}: an empty row inside the grid; write . in its cells if it is floor, or delete it")
    for number, cell in enumerate(cells[margin:] if separator else (), margin + 1):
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
