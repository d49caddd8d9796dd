"""Fonts for users' names in any script, in the plots and in the window alike."""

from contextlib import suppress
from functools import cache
from typing import Any

USUAL = "DejaVu Sans"  # Matplotlib ships it


def with_fonts(words: str) -> list[tuple[str, Any]]:
    """Find a font on this machine for each letter.

    Args:
        words: Any text.

    Returns:
        Each letter with Matplotlib's `FontEntry` for it, or with None where the usual font will do. A letter that no
        font has is written as its escape, which says more than an empty box.
    """
    return [(letter, None) if _is_common(letter) else _found(letter) for letter in words]


def _is_common(letter: str) -> bool:
    """Latin, arrows and mathematics: all of our own text, which therefore never waits for a search."""
    return letter < "\u0250" or "\u2010" <= letter <= "\u2027" or "\u2190" <= letter <= "\u22ff"


@cache
def _found(letter: str) -> tuple[str, Any]:
    from matplotlib.font_manager import get_font

    for entry in _installed():
        with suppress(OSError, RuntimeError):  # Matplotlib's list outlives a font that is removed
            if get_font(entry.fname).get_char_index(ord(letter)):
                return letter, None if entry.name == USUAL else entry
    return ascii(letter)[1:-1], None


@cache
def _installed() -> list[Any]:
    """The upright fonts, those most like the usual one first. "Last Resort" has a box for every letter."""
    from matplotlib.font_manager import fontManager

    return sorted(
        (
            entry
            for entry in fontManager.ttflist
            if entry.style == "normal" and not getattr(entry, "index", 0) and "Resort" not in entry.name
        ),
        key=lambda entry: (entry.weight != 400, entry.name != USUAL, "Sans" not in entry.name, entry.name),
    )
