"""How the commands print."""

import math
import sys
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import accumulate
from pathlib import Path

from rodeo_env.solver import Solution
from rodeo_env.utils import InputError, printable, rounds

PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def proved(solution: Solution) -> tuple[str, str, str]:
    """A finite T* to the digits on which its bounds agree, and the bounds, rounded outwards."""
    lower, upper = solution.bounds
    finest = max(0, math.ceil(-math.log10(upper - lower)))
    agreed = [rounds(lower, digits) for digits in range(finest + 1) if rounds(lower, digits) == rounds(upper, digits)]
    place = Decimal(10) ** -finest
    outwards = Decimal(lower).quantize(place, ROUND_FLOOR), Decimal(upper).quantize(place, ROUND_CEILING)
    return agreed[-1] if agreed else f"about {solution.t_star:.0f}", str(outwards[0]), str(outwards[1])


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    listed = list(pairs)
    width = max(len(name) for name, _ in listed)
    print(*(f"{name:<{width}}  {value}" for name, value in listed), sep="\n")


def print_table(rows: Iterable[Sequence[str]], left: int = 1, last_is_text: bool = False) -> None:
    """A header and its rows in aligned columns, the first `left` of them to the left. No figure is cut to fit."""
    lines = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["─" * width for width in widths])
    for line in lines:
        cells = (
            f"{cell:{'<' if at < left or (last_is_text and at == len(line) - 1) else '>'}{widths[at]}}"
            for at, cell in enumerate(line)
        )
        print("  ".join(cells).rstrip())


def columns_within(rows: Sequence[Sequence[str]], width: int) -> int:
    """How many of a table's columns `print_table` can show in this width, but at least two."""
    ends = accumulate(max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    return max(2, sum(end - 2 <= width for end in ends))


def require_new_file(path: Path | None, suffixes: Sequence[str] = ()) -> None:
    """Checked before the work, so that none of it is wasted and no file is lost."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if path.exists():
        raise InputError(f"{path} already exists; remove it or choose another name")
    if not next(parent for parent in path.absolute().parents if parent.exists()).is_dir():
        raise InputError(f"{path}: a file is in the way of its folder")
