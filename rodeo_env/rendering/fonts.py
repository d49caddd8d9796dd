"""Fonts for users' names in any script, in the plots and in the window alike."""

from contextlib import suppress
from functools import cache
from typing import Any

DEFAULT_FONT = "DejaVu Sans"  # Matplotlib ships it


def with_fonts(words: str) -> list[tuple[str, Any]]:
    """Find a font on this machine for each letter.

    Args:
        words: Any text.

    Returns:
        Each letter with Matplotlib's `FontEntry` for it, or with None where the usual font will do. A letter that no
        font has is written as its escape, which says more than an empty box.
    """
    return [(letter, None) if _is_common(letter) else _find_font(letter) for letter in words]


def _is_common(letter: str) -> bool:
    """Return whether a letter is Latin, an arrow or a mathematical symbol.

    These cover all of our own text, which therefore never waits for a search of the fonts.
    """
    return letter < "\u0250" or "\u2010" <= letter <= "\u2027" or "\u2190" <= letter <= "\u22ff"


@cache
def _find_font(letter: str) -> tuple[str, Any]:
    """Return a letter and its font, or its escape if no font has it. None stands for the default font."""
    from matplotlib.font_manager import get_font

    for entry in _installed_fonts():
        with suppress(OSError, RuntimeError):  # Matplotlib's list outlives a font that is removed
            if get_font(entry.fname).get_char_index(ord(letter)):
                font = None if entry.name == DEFAULT_FONT else entry
                return letter, font
    escape = ascii(letter)[1:-1]
    return escape, None


@cache
def _installed_fonts() -> list[Any]:
    """Return the upright fonts on this machine, with those most like the default font first."""
    from matplotlib.font_manager import fontManager

    fonts = []
    for entry in fontManager.ttflist:
        is_first_in_file = not getattr(entry, "index", 0)
        is_placeholder = "Resort" in entry.name  # "Last Resort" has a box for every letter
        if entry.style == "normal" and is_first_in_file and not is_placeholder:
            fonts.append(entry)
    # False sorts first, and 400 is the regular weight.
    fonts.sort(
        key=lambda entry: (entry.weight != 400, entry.name != DEFAULT_FONT, "Sans" not in entry.name, entry.name)
    )
    return fonts
