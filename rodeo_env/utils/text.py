"""Formatting of numbers and of users' text, for terminals, JSON, CSV and HTML."""

import base64
import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

UNKNOWN = "unknown"  # stands for NaN, which marks a result that was not proved


def printable(text: str) -> str:
    """Return users' text as one line, with anything that a terminal would obey escaped."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def to_json(document: Any, indent: int | None = 2) -> str:
    """Return a document as strict JSON, with null for infinity and "unknown" for NaN."""
    return json.dumps(_replace_non_finite(document), indent=indent, allow_nan=False)


def csv_text(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> str:
    """Return rows as CSV for a spreadsheet, with a header. A missing value is an empty cell.

    Excel reads UTF-8 only after a byte-order mark, so text that is not ASCII gets one.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        writer.writerow([_csv_cell(row.get(name)) for name in columns])
    content = buffer.getvalue()
    return content if content.isascii() else f"\ufeff{content}"


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """Return an HTML table of escaped text. The first row is the header."""
    header = _html_row(rows[0], "th")
    body = "".join(_html_row(row, "td") for row in rows[1:])
    return f"<table>{header}{body}</table>"


def html_image(picture: bytes, alt_text: str, image_format: str = "png") -> str:
    """Return an HTML image that holds the picture itself, and so needs no other file."""
    data = base64.b64encode(picture).decode()
    return f'<img alt="{escape(alt_text)}" src="data:image/{image_format};base64,{data}">'


def rounds(value: float, digits: int = 4) -> str:
    """Format a number of rounds, with "∞" for infinity and "unknown" for NaN."""
    if math.isnan(value):
        return UNKNOWN
    return f"{value:.{digits}f}".replace("inf", "∞")


def percent(share: float) -> str:
    """Format a share as a percentage: with three decimals, or with one decimal if it is above 100%.

    A share between 0 and 1 shows as 0% or 100% only if it is within 1e-12 of that. Infinity and NaN are as in `rounds`.
    """
    if not math.isfinite(share):
        return rounds(share)
    if 1e-12 < share < 5e-6:
        return "<0.001%"
    if 1e-12 < 1 - share < 5e-6:
        return ">99.999%"
    digits = 3 if share <= 1 else 1
    return f"{share:.{digits}%}"


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run a text that begins like a formula, unless an apostrophe comes first.
        return re.sub(r"^(?=\s*[=+\-@])", "'", printable(value))
    if isinstance(value, float) and math.isnan(value):
        return UNKNOWN
    return value


def _html_row(row: Sequence[str], tag: str) -> str:
    cells = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
    return f"<tr>{cells}</tr>"


def _replace_non_finite(value: Any) -> Any:
    """Return plain data with each infinity replaced by None, and each NaN by "unknown"."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return UNKNOWN if math.isnan(value) else None
    return value
