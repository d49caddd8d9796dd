"""Read a corral's rows from text as people type it, or say which line is wrong and why."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path

from rodeo_env.utils import InputError

FLOOR = "."
WALL = "#"
PEN = "X"
BULL = "B"
ROBOT = "C"

MAX_SIDE = 1001  # in cells
MAX_TEXT = 4 * 2**20  # the size of a corral file, in bytes

_TYPED_SYMBOLS = frozenset(".#XBCxbc")
_LEGEND = "a cell is one of . (floor), # (wall), X (pen), B (bull), C (robot)"
_LINE_END = re.compile(r"\r\n?|\n")
_FILLER = re.compile(r'[\s,;"]')  # what may stand between cells
_FOREIGN = re.compile(r'[^.#XBCxbc\s,;"]')  # what is neither a cell nor filler
_FENCE = "```"  # starts or ends a Markdown code block
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


class CorralError(InputError):
    """A corral that cannot be read. The message is one line: where, and why."""


def read_text(path: Path) -> str:
    """Read a corral file as UTF-8 text, or raise a `CorralError` that says why it cannot be read."""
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
    """Find the one grid in `text`, and return its rows in capitals, without separators. Errors start with `source`."""
    _check_length(len(text), source)
    lines = _split_lines(text)
    span = _grid_span(lines, source)
    separator = _separator([lines[index] for index in span if _marks(lines[index])])

    # Empty lines only space the rows out, but a spreadsheet's empty row has cells.
    blanks = " " if separator == "\t" else None  # what `strip` removes; None is all white space
    grid = {index + 1: lines[index].rstrip() for index in span if lines[index].strip(blanks)}  # by line number
    if separator in ("", " "):
        _refuse_foreign_symbols(grid, source)

    indent = min(len(line) - len(line.lstrip()) for line in grid.values() if line)
    cells_by_line = {}
    for number, line in grid.items():
        cells_by_line[number] = _split_cells(line[indent:], separator, f"{source}, line {number}")
    left, right = _filled_columns(cells_by_line)

    has_floor = any(FLOOR in line for line in grid.values())
    if not has_floor:
        # With no floor in sight, what is empty may have been meant as floor.
        suspect_lines = _empty_rows(lines, span)
        suspect_lines += [number for number, cells in cells_by_line.items() if left or len(cells) > right]
        if suspect_lines:
            raise CorralError(
                f"{source}, line {min(suspect_lines)}: empty cells, in a grid that has no floor; "
                "write . in them if they are floor, or else delete them"
            )

    rows = []
    for number, cells in cells_by_line.items():
        rows.append(_join_cells(cells[:right], left, separator, f"{source}, line {number}"))
    return check_rows(rows, source, list(grid))


def check_rows(rows: Sequence[str], source: str, lines: Sequence[int] = ()) -> tuple[str, ...]:
    """Check that rows make a corral, and return them in capitals.

    Errors start with `source`. They give a row's line number from `lines`, or else count the rows from 0.
    """
    if not rows:
        raise CorralError(f"{source}: it has no rows")
    _check_side(len(rows), "rows", source)
    unit = "line" if lines else "row"
    numbers = lines or range(len(rows))
    first = numbers[0]
    last = numbers[-1]

    starts: dict[str, int] = {}  # where the bull and the robot were found
    for number, row in zip(numbers, rows, strict=True):
        where = f"{source}, {unit} {number}"
        if not row:
            raise CorralError(f"{where}: an empty {unit} inside the grid")
        _check_symbols(row, where)
        _check_side(len(row), "columns", where)
        if len(row) != len(rows[0]):
            raise CorralError(f"{where}: ragged rows: {len(row)} cells here, but {len(rows[0])} in {unit} {first}")
        for symbol, player in ((BULL, "bull"), (ROBOT, "robot")):
            for _ in range(row.upper().count(symbol)):
                if symbol in starts:
                    raise CorralError(f"{where}: a second {symbol} ({player}); the first is in {unit} {starts[symbol]}")
                starts[symbol] = number

    clean_rows = tuple(row.upper() for row in rows)
    for symbol, meaning in ((BULL, "the bull's start"), (ROBOT, "the robot's start"), (PEN, "the pen")):
        if not any(symbol in row for row in clean_rows):
            span = f"{first} to {last}" if last > first else first
            raise CorralError(f"{source}, {unit} {span}: no {symbol} ({meaning})")
    return clean_rows


def _check_symbols(row: str, where: str) -> None:
    """Refuse a row that holds anything but the symbols of cells."""
    if _TYPED_SYMBOLS.issuperset(row):
        return
    stray = next(symbol for symbol in row if symbol not in _TYPED_SYMBOLS)
    if stray == " ":
        raise CorralError(f"{where}: a space where a cell should be; write . for floor")
    raise CorralError(f"{where}: stray character {stray!r}; {_LEGEND}")


def _split_lines(text: str) -> list[str]:
    """Split text into lines, with the byte-order mark dropped and Markdown's fences blanked out."""
    lines = _LINE_END.split(text.removeprefix("\ufeff"))
    return ["" if line.lstrip().startswith(_FENCE) else line for line in lines]


def _filled_columns(cells_by_line: dict[int, list[str]]) -> tuple[int, int]:
    """Return the first column that has a filled cell, and the column after the last that has one."""
    filled: set[int] = set()
    for cells in cells_by_line.values():
        filled.update(column for column, cell in enumerate(cells) if cell)
    return min(filled), max(filled) + 1


def _empty_rows(lines: Sequence[str], span: range) -> list[int]:
    """Return the numbers of the empty lines in the grid, and of a spreadsheet's empty rows that touch it."""
    numbers = [index + 1 for index in span if not _marks(lines[index])]
    for index in (span.start - 1, span.stop):
        if 0 <= index < len(lines) and _is_empty_row(lines[index]):
            numbers.append(index + 1)
    return numbers


def _grid_span(lines: Sequence[str], source: str) -> range:
    """Return the indices of the lines from the first row to the last. Above is a title, and below is a note.

    No rows, or too many, raise `CorralError`.
    """
    all_row_indices = (index for index, line in enumerate(lines) if _is_row(line))
    row_indices = list(islice(all_row_indices, MAX_SIDE + 1))
    if len(row_indices) > MAX_SIDE:
        raise CorralError(f"{source}, line {row_indices[-1] + 1}: too large: the limit is {MAX_SIDE:,} rows")
    if not row_indices:
        for number, line in enumerate(lines, 1):
            stray = _FOREIGN.search(line)
            if stray:
                raise CorralError(
                    f"{source}, line {number}: stray character {stray[0]!r}, and no line is a row of cells; {_LEGEND}"
                )
        raise CorralError(f"{source}, line 1: it is empty")

    # A mistyped row next to the grid belongs to it, so that it is refused rather than dropped.
    first = row_indices[0]
    last = row_indices[-1]
    spacing = min((below - above for above, below in pairwise(row_indices)), default=1)
    just_above = range(max(first - spacing, 0), first)
    just_below = range(last + 1, min(last + 1 + spacing, len(lines)))
    mistyped_above = [index for index in just_above if _is_mistyped_row(lines[index], lines[first])]
    mistyped_below = [index for index in just_below if _is_mistyped_row(lines[index], lines[last])]
    return range(min(mistyped_above, default=first), max(mistyped_below, default=last) + 1)


def _refuse_foreign_symbols(grid: dict[int, str], source: str) -> None:
    """Refuse unknown symbols. They come before any other fault, since they show that the map is another game's."""
    for number, line in grid.items():
        stray = _FOREIGN.search(line)
        if not stray:
            continue
        is_first_or_last = number in (min(grid), max(grid))
        has_several_words = re.search(r"\S\s+[^\W_]", line)
        advice = _LEGEND
        if is_first_or_last and has_several_words:
            advice += ". If this line is a title or a note, add words until those symbols are less than half of it"
        raise CorralError(f"{source}, line {number}: stray character {stray[0]!r}; {advice}")


def _marks(line: str) -> str:
    """Return a line without its spaces, separators and quotes."""
    if not line:
        return ""
    # NFKC makes a word processor's "…" count as the floor that was typed, so its row is no title.
    normalized = unicodedata.normalize("NFKC", line)
    return _FILLER.sub("", normalized)


def _is_row(line: str) -> bool:
    """Return whether a line is a row of the grid: at least half of its `_marks` are symbols of cells."""
    marks = _marks(line)
    if not marks:
        return False
    n_symbols = sum(mark in _TYPED_SYMBOLS for mark in marks)
    return 2 * n_symbols >= len(marks)


def _is_empty_row(line: str) -> bool:
    """Return whether a line has separators and nothing between them, as a spreadsheet's empty row does."""
    return bool(line.strip()) and not _marks(line)


def _is_mistyped_row(line: str, row: str) -> bool:
    """Return whether a line, such as `oo.oo` or `-----`, is as wide as `row` and too plain for a title or a note."""
    marks = _marks(line)
    letters = {mark for mark in marks if mark.isalnum()}
    is_as_wide = len(marks) == len(_marks(row))
    has_few_letters = len(letters) < 3 and 2 * len(letters) <= len(marks)
    return is_as_wide and has_few_letters


def _separator(lines: Sequence[str]) -> str:
    """Return what most rows put between their cells, if anything, so that one slip is blamed on its own line."""
    rows = [line.strip() for line in lines]
    for separator in ",;\t":
        n_separated = sum(separator in row for row in rows)
        if 2 * n_separated > len(rows):
            return separator
    n_spaced = sum(set(row[1::2]) == {" "} for row in rows)  # rows in which every second character is a space
    return " " if 2 * n_spaced > len(rows) else ""


def _split_cells(line: str, separator: str, where: str) -> list[str]:
    """Split a line into its cells. With no separator, the whole line comes back as one piece."""
    if not separator:
        return [line]
    try:
        cells = next(csv.reader([line], delimiter=separator, strict=True))
    except csv.Error as error:
        raise CorralError(f"{where}: cannot split this row into cells ({error})") from None
    return [cell.strip() for cell in cells]


def _join_cells(cells: Sequence[str], margin: int, separator: str, where: str) -> str:
    """Join cells into a row, after checking that each holds one symbol. The first `margin` cells are empty."""
    if not any(cells):
        raise CorralError(f"{where}: an empty row inside the grid; write . in its cells if it is floor, or delete it")
    if not separator:
        return "".join(cells)
    for number, cell in enumerate(cells[margin:], margin + 1):
        if not cell:
            fault = "a space" if separator == " " else "empty"
            raise CorralError(f"{where}: cell {number} is {fault}; write . for floor")
        if len(cell) > 1:
            raise CorralError(f"{where}: cell {number} holds {cell[:20]!r}; {_LEGEND}")
    return "".join(cells)


def _check_side(count: int, unit: str, where: str) -> None:
    """Refuse more rows or columns than a corral may have."""
    if count > MAX_SIDE:
        raise CorralError(f"{where}: too large: {count:,} {unit}, and the limit is {MAX_SIDE:,}")


def _check_length(length: int, source: str) -> None:
    """Refuse a text that is longer than a corral file may be."""
    if length > MAX_TEXT:
        raise CorralError(f"{source}: too large: the limit for a corral file is {MAX_TEXT // 2**20} MiB")
