"""How figures and users' text are written."""

import base64
import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

UNKNOWN = "unknown"


def printable(text: str) -> str:
    """Users' text as one line, with nothing in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def to_json(document: Any, indent: int | None = 2) -> str:
    """Strict JSON, with null for infinity and "unknown" for a figure that was not proved."""
    return json.dumps(_finite(document), indent=indent, allow_nan=False)


def csv_text(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> str:
    """For a spreadsheet, which would run a text that begins like a formula. A missing value is an empty cell.

    Excel reads UTF-8 only after a byte-order mark, so text that is not ASCII gets one.
    """

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(r"^(?=\s*[=+\-@])", "'", printable(value))
        return UNKNOWN if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [columns, *([cell(row.get(name)) for name in columns] for row in rows)]
    )
    content = text.getvalue()
    return content if content.isascii() else f"\ufeff{content}"


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""

    def line(row: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"


def html_image(picture: bytes, words: str, kind: str = "png") -> str:
    return f'<img alt="{escape(words)}" src="data:image/{kind};base64,{base64.b64encode(picture).decode()}">'


def rounds(value: float, digits: int = 4) -> str:
    return UNKNOWN if math.isnan(value) else f"{value:.{digits}f}".replace("inf", "∞")


def percent(share: float) -> str:
    """Three decimals, but never rounded to nothing or to a certainty."""
    if not math.isfinite(share):
        return rounds(share)
    if 1e-12 < share < 5e-6:
        return "<0.001%"
    return ">99.999%" if 1e-12 < 1 - share < 5e-6 else f"{share:.{3 if share <= 1 else 1}%}"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return UNKNOWN if math.isnan(value) else None
    return value
