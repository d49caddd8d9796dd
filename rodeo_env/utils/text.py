"""How the commands write figures, tables and JSON."""

import itertools
import json
import math
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rodeo_env.core.game import Game
from rodeo_env.solver.solution import Solution
from rodeo_env.utils.files import is_partial

if TYPE_CHECKING:
    from rodeo_env.evaluation.losses import Mistake

UNKNOWN = "unknown"
PLOT_SUFFIXES = (".png", ".pdf", ".svg")
MISTAKE_HEADER = ("bull", "robot", "move", "best move", "visits", "cost", "rounds lost")


def plain(text: str) -> str:
    """Users' text as one line, with nothing in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def note(message: str) -> None:
    print(plain(message), file=sys.stderr)


def to_json(document: Any, indent: int | None = 2) -> str:
    """Strict JSON, with null for infinity and "unknown" for a figure that was not proved."""
    return json.dumps(_finite(document), indent=indent, allow_nan=False)


def rounds(value: float, digits: int = 4) -> str:
    return UNKNOWN if math.isnan(value) else f"{value:.{digits}f}".replace("inf", "∞")


def percent(share: float) -> str:
    """Three decimals, but never rounded to nothing or to a certainty."""
    if not math.isfinite(share):
        return rounds(share)
    if 1e-12 < share < 5e-6:
        return "<0.001%"
    return ">99.999%" if 1e-12 < 1 - share < 5e-6 else f"{share:.{3 if share <= 1 else 1}%}"


def proved(solution: Solution) -> tuple[str, str, str]:
    """A finite T* to the digits on which its bounds agree, and the bounds, rounded outwards."""
    lower, upper = solution.bounds
    finest = max(0, math.ceil(-math.log10(upper - lower)))
    agreed = [rounds(lower, digits) for digits in range(finest + 1) if rounds(lower, digits) == rounds(upper, digits)]
    place = Decimal(10) ** -finest
    outwards = Decimal(lower).quantize(place, ROUND_FLOOR), Decimal(upper).quantize(place, ROUND_CEILING)
    return agreed[-1] if agreed else f"about {solution.t_star:.0f}", str(outwards[0]), str(outwards[1])


def mistake_record(mistake: "Mistake") -> dict[str, Any]:
    return mistake._asdict() | {"move": mistake.move.name, "best_move": mistake.best_move.name}


def mistake_row(record: dict[str, Any]) -> list[str]:
    cells = [str(tuple(record[who])) for who in ("bull", "robot")]
    figures = (math.inf if record[name] is None else record[name] for name in ("visits", "cost", "lost"))
    return [
        *cells,
        record["move"],
        record["best_move"],
        *(f"{figure:.3g}".replace("inf", "∞") for figure in figures),
    ]


def describe(game: Game, name: str | None = None) -> str:
    options = [f"sight {game.sight}"] + ["can wait"] * game.can_wait
    options += ["no cut corners"] * (not game.cut_corners) + ["lethal"] * game.lethal
    height, width = game.corral.shape
    return f"{plain(name or game.corral.name)} ({height} × {width}, {', '.join(options)})"


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    listed = list(pairs)
    width = max(len(name) for name, _ in listed)
    print(*(f"{name:<{width}}  {value}" for name, value in listed), sep="\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """Aligned columns, the first `left` of them to the left. No figure is ever cut to fit."""
    lines = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["─" * width for width in widths])
    for line in lines:
        cells = (f"{cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(line))
        print("  ".join(cells).rstrip())


def require_new_file(path: Path | None, suffixes: Sequence[str] = ()) -> None:
    """Checked before the work, so that none of it is wasted and no file is lost."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if path.exists():
        raise ValueError(f"{path} already exists; remove it or choose another name")
    if not next(parent for parent in path.absolute().parents if parent.exists()).is_dir():
        raise ValueError(f"{path}: a file is in the way of its folder")


def require_empty_folder(folder: Path, advice: str = "") -> None:
    if folder.exists() and not all(map(is_partial, folder.iterdir())):
        raise ValueError(f"{folder} is not empty, and nothing is overwritten; choose another folder{advice}")


def fresh_folder(job: str) -> Path:
    stamp = f"{job}-{datetime.now():%Y%m%d-%H%M%S}"
    names = (Path("runs", f"{stamp}-{number}" if number > 1 else stamp) for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return UNKNOWN if math.isnan(value) else None
    return value
