"""Text. Pillow sets it, since pygame's fonts die when any other env calls `pygame.quit`."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import pygame
from PIL import Image, ImageDraw, ImageFont

from rodeo_env.rendering.drawing.palette import Colour

SMALLEST = 8


@lru_cache(maxsize=64)
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    # Matplotlib ships DejaVu, which has arrows and ∞. Finding the package does not import it.
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name, size)


@lru_cache(maxsize=1024)
def label(words: str, size: int, colour: Colour, bold: bool = False, room: int = 10_000) -> pygame.Surface:
    """One line, made smaller if it would be wider than `room`."""
    while size > SMALLEST and _font(size, bold).getlength(words) > room:
        size -= 1
    font = _font(size, bold)
    image = Image.new("RGBA", (int(font.getlength(words)) + 1, sum(font.getmetrics())), (*colour, 0))
    ImageDraw.Draw(image).text((0, 0), " ".join(words.splitlines()), fill=colour, font=font)
    return pygame.image.frombytes(image.tobytes(), image.size, "RGBA")


def put(surface: pygame.Surface, picture: pygame.Surface, **anchor: tuple[float, float]) -> pygame.Rect:
    """Blit by any of a rectangle's anchors, as in `center=(x, y)`."""
    where = picture.get_rect(**anchor)
    surface.blit(picture, where)
    return where
