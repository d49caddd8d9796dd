"""The board: walls, pens and the two starts."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rodeo_env.core.corral_text import (
    BULL,
    FLOOR,
    MAX_SIDE,
    PEN,
    ROBOT,
    WALL,
    CorralError,
    check_rows,
    parse_rows,
    read_text,
)
from rodeo_env.utils import user_path

Cell: TypeAlias = tuple[int, int]
CorralLike: TypeAlias = "Corral | str | os.PathLike[str] | Sequence[str] | dict[str, Any]"

_SHIPPED_FOLDER = Path(__file__).parent / "corrals"
_CLASSIC_SIZES = {"classic": 13, "small": 7}


@dataclass(frozen=True, repr=False)
class Corral:
    """A rectangular board. Two corrals are equal when their rows are; `name` is only a label.

    Args:
        rows: A string for each row: `.` floor, `#` wall, `X` pen, `B` bull and `C` robot.
        name: The label that plots and reports show.

    Raises:
        CorralError: The rows are no rectangle of those symbols with one `B`, one `C` and at least one `X`.
    """

    rows: tuple[str, ...]
    name: str = field(default="custom", compare=False)

    def __post_init__(self) -> None:
        is_list_of_rows = isinstance(self.rows, list | tuple) and all(isinstance(row, str) for row in self.rows)
        if not is_list_of_rows:
            raise CorralError(f"corral must be a name, a path, a list of rows or a Corral, not {self.rows!r:.60}")
        object.__setattr__(self, "rows", check_rows(self.rows, "corral"))

    @classmethod
    def parse(cls, text: str) -> "Corral":
        """Read a corral from the text of a corral file.

        Args:
            text: The grid, a row to a line. It may have a title, a note, and separators between its cells.

        Returns:
            The corral, named "custom".

        Raises:
            CorralError: The text is no corral. The message gives the line and the cause.
        """
        return cls(parse_rows(text, "corral"))

    @classmethod
    def load(cls, source: CorralLike) -> "Corral":
        """Load a corral from a built-in name, a file's path or a list of rows.

        Args:
            source: One of those, or a `Corral`, which is returned as it is. A name wins over a file of that name.

        Returns:
            The corral. One from a file is named after the file.

        Raises:
            CorralError: There is no such name or file, or it holds no corral.
        """
        if isinstance(source, Corral):
            return source
        if isinstance(source, dict) and source.keys() == {"rows", "name"}:  # as `EnvSpec.to_json` writes a corral
            return cls(source["rows"], str(source["name"]))
        if not isinstance(source, str | os.PathLike):
            return cls(source)  # type: ignore[arg-type]
        if isinstance(source, str):
            if source in _CLASSIC_SIZES:
                return cls(_classic_rows(_CLASSIC_SIZES[source]), source)
            classic_match = re.fullmatch(r"classic-([0-9]{1,18})", source)
            if classic_match:
                size = int(classic_match[1])
                return cls(_classic_rows(size), source)
            if source in cls.names():
                source = _SHIPPED_FOLDER / f"{source}.txt"
            elif "\n" in source:
                raise CorralError("corral must be a name or a path here; use Corral.parse for a corral's text")
            elif not source or not os.path.lexists(user_path(source)):
                raise CorralError(
                    f"{source or repr(source)}: no such corral file or name; the built-in corrals are "
                    f"{', '.join(cls.names())} and classic-N for odd N"
                )
        path = user_path(source)
        rows = parse_rows(read_text(path), str(path))
        return cls(rows, path.stem)

    @staticmethod
    def generate(
        size: int | Cell = 13, seed: int = 0, kind: str = "open", density: float | None = None, **rules: Any
    ) -> "Corral":
        """Generate a random corral with a finite T*. The same arguments always give the same corral.

        Args:
            size: The side, or `(rows, columns)`, each from 4 to 101.
            seed: Picks the corral.
            kind: "open", "rooms" or "maze".
            density: The share of cells that are wall, up to 0.6. By default, the kind's own.
            **rules: The keywords of `Game` under which T* must be finite.

        Returns:
            A corral whose floor is connected.

        Raises:
            InputError: An argument is out of range, or no such corral was found.
        """
        # Imported late, since the generator depends on `core`: only the solver's graph search can prove a finite T*.
        from rodeo_env.generator import generate

        return generate(size, seed, kind, density, **rules)

    @staticmethod
    def names() -> list[str]:
        """List the built-in corrals, apart from `classic-N`.

        Returns:
            Their names, in alphabetical order.
        """
        shipped_names = [path.stem for path in _SHIPPED_FOLDER.glob("*.txt")]
        return sorted([*_CLASSIC_SIZES, *shipped_names])

    @property
    def shape(self) -> Cell:
        """The numbers of rows and of columns."""
        return len(self.rows), len(self.rows[0])

    @cached_property
    def bull(self) -> Cell:
        """The bull's start, as `(row, column)`."""
        return self._find(BULL)

    @cached_property
    def robot(self) -> Cell:
        """The robot's start, as `(row, column)`."""
        return self._find(ROBOT)

    @property
    def walls(self) -> np.ndarray:
        """A boolean grid that is true on the walls."""
        return self._plane(WALL)

    @property
    def pens(self) -> np.ndarray:
        """A boolean grid that is true on the pens."""
        return self._plane(PEN)

    def __str__(self) -> str:
        return "\n".join(self.rows)

    def __repr__(self) -> str:
        pens = "".join(self.rows).count(PEN)
        return f"Corral({self.name!r}, shape={self.shape}, bull={self.bull}, robot={self.robot}, pens={pens})"

    def _find(self, symbol: str) -> Cell:
        """Return the first cell that holds a symbol."""
        index = "".join(self.rows).index(symbol)
        return divmod(index, self.shape[1])

    def _plane(self, symbol: str) -> np.ndarray:
        """Return a boolean grid that is true on the cells that hold a symbol."""
        codes = np.frombuffer("".join(self.rows).encode(), np.uint8)
        return codes.reshape(self.shape) == ord(symbol)


def _classic_rows(size: int) -> tuple[str, ...]:
    """Return the rows of a classic corral: a square with a walled pen in the middle, open to the north."""
    if size % 2 == 0 or not 5 <= size <= MAX_SIDE:
        raise CorralError(f"corral classic-{size}: the size must be odd, from 5 to the limit of {MAX_SIDE:,}")
    margin = FLOOR * (size // 2 - 1)
    field_rows = [FLOOR * size] * len(margin)
    pen_rows = [margin + WALL + middle + WALL + margin for middle in (FLOOR, PEN, WALL)]
    rows = [*field_rows, *pen_rows, *field_rows]
    rows[0] = BULL + rows[0][1:]
    rows[-1] = rows[-1][:-1] + ROBOT
    return tuple(rows)
