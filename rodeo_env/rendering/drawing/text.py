"""Text. Pillow sets it, since pygame's fonts die when any other env calls `pygame.quit`."""

from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import pygame
from PIL import Image, ImageDraw, ImageFont

from rodeo_env.rendering import with_fonts
from rodeo_env.rendering.drawing.palette import Colour

SMALLEST = 8


@lru_cache(maxsize=64)
def _font(size: int, bold: bool, file: str | None = None) -> ImageFont.FreeTypeFont:
    # Matplotlib ships DejaVu, which has arrows and ∞. Finding the package does not import it.
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    usual = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name
    return ImageFont.truetype(file or str(usual), size)  # Pillow 10.1 takes no Path


@lru_cache(maxsize=1024)
def label(words: str, size: int, colour: Colour, bold: bool = False, room: int = 10_000) -> pygame.Surface:
    """One line, made smaller if it would be wider than `room`."""
    letters = with_fonts(" ".join(words.splitlines()))
    runs = [
        ("".join(letter for letter, _ in run), file)
        for file, run in groupby(letters, lambda pair: pair[1] and pair[1].fname)
    ]

    def widths() -> list[float]:
        return [_font(size, bold, file).getlength(run) for run, file in runs]

    while size > SMALLEST and sum(widths()) > room:
        size -= 1
    (ascent, descent), left = _font(size, bold).getmetrics(), 0.0
    image = Image.new("RGBA", (int(sum(widths())) + 1, ascent + descent), (*colour, 0))
    for (run, file), width in zip(runs, widths(), strict=True):
        ImageDraw.Draw(image).text((left, ascent), run, fill=colour, font=_font(size, bold, file), anchor="ls")
        left += width
    image = image.resize((max(1, min(image.width, room + 1)), image.height))  # the smallest letters may yet be too wide
    return pygame.image.frombytes(image.tobytes(), image.size, "RGBA")


def put(surface: pygame.Surface, picture: pygame.Surface, **anchor: tuple[float, float]) -> pygame.Rect:
    """Blit by any of a rectangle's anchors, as in `center=(x, y)`."""
    where = picture.get_rect(**anchor)
    surface.blit(picture, where)
    return where
