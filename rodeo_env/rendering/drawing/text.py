"""Text. Pillow sets it, since pygame's fonts die when any other env calls `pygame.quit`."""

from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import pygame
from PIL import Image, ImageDraw, ImageFont

from rodeo_env.rendering import with_fonts
from rodeo_env.rendering.drawing.palette import Colour

SMALLEST_FONT_SIZE = 8


@lru_cache(maxsize=64)
def _font(size: int, bold: bool, file: str | None = None) -> ImageFont.FreeTypeFont:
    # Matplotlib ships DejaVu, which has arrows and ∞. Finding the package does not import it.
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    default_file = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name
    return ImageFont.truetype(file or str(default_file), size)  # Pillow 10.1 takes no Path


@lru_cache(maxsize=1024)
def label(words: str, size: int, colour: Colour, bold: bool = False, room: int = 10_000) -> pygame.Surface:
    """Return a picture of one line of text, made smaller if it would be wider than `room` pixels."""
    runs = _split_by_font(" ".join(words.splitlines()))

    def measure(font_size: int) -> list[float]:
        return [_font(font_size, bold, file).getlength(run) for run, file in runs]

    while size > SMALLEST_FONT_SIZE and sum(measure(size)) > room:
        size -= 1
    widths = measure(size)
    ascent, descent = _font(size, bold).getmetrics()
    image = Image.new("RGBA", (int(sum(widths)) + 1, ascent + descent), (*colour, 0))
    left = 0.0
    for (run, file), width in zip(runs, widths, strict=True):
        ImageDraw.Draw(image).text((left, ascent), run, fill=colour, font=_font(size, bold, file), anchor="ls")
        left += width
    fitted_width = max(1, min(image.width, room + 1))  # the smallest letters may yet be too wide
    image = image.resize((fitted_width, image.height))
    return pygame.image.frombytes(image.tobytes(), image.size, "RGBA")


def _split_by_font(line: str) -> list[tuple[str, str | None]]:
    """Split a line into runs of letters, each with its font's file, or None for the default font."""
    letters = [(letter, font.fname if font else None) for letter, font in with_fonts(line)]
    runs = []
    for file, group in groupby(letters, key=lambda pair: pair[1]):
        run = "".join(letter for letter, _ in group)
        runs.append((run, file))
    return runs


def put(surface: pygame.Surface, picture: pygame.Surface, **anchor: tuple[float, float]) -> pygame.Rect:
    """Blit a picture by any of a rectangle's anchors, as in `center=(x, y)`, and return the area it covers."""
    area = picture.get_rect(**anchor)
    surface.blit(picture, area)
    return area
