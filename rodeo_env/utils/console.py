"""Printing to an output whose encoding lacks some characters, as a redirected one on Windows does."""

import codecs
import sys
from typing import Any

ASCII_FALLBACK = "rodeo_ascii"  # the name of the error handler, for `errors=`

# Replacements for the signs that we print, in an output whose encoding lacks them.
_ASCII_REPLACEMENTS = {
    "∞": "inf",
    "≈": "~",
    "≤": "<=",
    "→": "->",
    "…": "...",
    "−": "-",
    "–": "-",
    "′": "'",
    "×": "x",
    "─": "-",
    "│": "|",
    "╭": "+",
    "╮": "+",
    "╰": "+",
    "╯": "+",
}


def print_safely(text: str) -> None:
    """Print text, and write in ASCII any character that standard output's encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, ASCII_FALLBACK).decode(encoding))


def _replace_with_ascii(error: Any) -> tuple[str, int]:
    """Handle an encoding error: write each missing character as its replacement, or else as an escape."""
    missing = error.object[error.start : error.end]
    replacements = [_ASCII_REPLACEMENTS.get(character) or ascii(character)[1:-1] for character in missing]
    return "".join(replacements), error.end


codecs.register_error(ASCII_FALLBACK, _replace_with_ascii)
