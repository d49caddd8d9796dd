"""Print notes, numbers and tables in the terminal, and check the names of output files."""

import math
import sys
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import accumulate
from pathlib import Path

from rodeo_env.solver import Solution
from rodeo_env.utils import InputError, printable, rounds

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
COLUMN_GAP = "  "


def note(message: str) -> None:
    """Print one line to standard error."""
    print(printable(message), file=sys.stderr)


def format_t_star(solution: Solution) -> tuple[str, str, str]:
    """Return a finite T* to the digits on which its bounds agree, and the two bounds rounded outwards.

    If the bounds agree on no digit, T* is written as "about" a whole number.
    """
    lower, upper = solution.bounds
    most_digits = max(0, math.ceil(-math.log10(upper - lower)))
    t_star = f"about {solution.t_star:.0f}"
    for digits in range(most_digits + 1):
        if rounds(lower, digits) == rounds(upper, digits):
            t_star = rounds(lower, digits)
    last_place = Decimal(10) ** -most_digits
    rounded_lower = Decimal(lower).quantize(last_place, ROUND_FLOOR)
    rounded_upper = Decimal(upper).quantize(last_place, ROUND_CEILING)
    return t_star, str(rounded_lower), str(rounded_upper)


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    """Print each name and its value on a line, with the values aligned."""
    pairs = list(pairs)
    width = max(len(name) for name, _ in pairs)
    for name, value in pairs:
        print(f"{name:<{width}}{COLUMN_GAP}{value}")


def print_table(rows: Iterable[Sequence[str]], left: int = 1, last_is_text: bool = False) -> None:
    """Print a table in aligned columns. No cell is cut to fit.

    Args:
        rows: The header, and then the other rows.
        left: The number of leading columns that are aligned to the left. The others are aligned to the right.
        last_is_text: Whether the last column is aligned to the left too.
    """
    lines = [list(map(printable, row)) for row in rows]
    widths = _column_widths(lines)
    lines.insert(1, ["─" * width for width in widths])
    for line in lines:
        cells = []
        for column, (cell, width) in enumerate(zip(line, widths, strict=True)):
            is_text = column < left or (last_is_text and column == len(line) - 1)
            cells.append(cell.ljust(width) if is_text else cell.rjust(width))
        print(COLUMN_GAP.join(cells).rstrip())


def columns_within(rows: Sequence[Sequence[str]], width: int) -> int:
    """Return the number of a table's columns that `print_table` can show in this width, but at least two."""
    gap = len(COLUMN_GAP)
    ends_with_gap = accumulate(column_width + gap for column_width in _column_widths(rows))
    fitting = sum(end - gap <= width for end in ends_with_gap)
    return max(2, fitting)


def require_new_file(path: Path | None, suffixes: Sequence[str] = ()) -> None:
    """Raise `InputError` unless a new file can be made at a path, with one of these suffixes if any are given.

    Commands call this before their work, so that none of it is wasted and no file is lost. None is accepted.
    """
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if path.exists():
        raise InputError(f"{path} already exists; remove it or choose another name")
    nearest_parent = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest_parent.is_dir():
        raise InputError(f"{path}: {nearest_parent} is a file, not a folder; choose another path")


def _column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]
