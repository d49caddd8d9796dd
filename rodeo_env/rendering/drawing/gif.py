"""Frames as a GIF."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from PIL import Image

from rodeo_env.rendering.drawing import palette

MOST_FRAMES = 600  # Pillow holds them all in memory
FIRST_PAUSE = 800  # milliseconds, at an episode's start
LAST_PAUSE = 2000  # milliseconds, at its end

Moment = TypeVar("Moment")


def as_gif(
    moments: Sequence[Moment], frames: Callable[[Sequence[Moment]], Iterator[Image.Image]], durations: list[int]
) -> bytes:
    """Return the bytes of a looping GIF.

    Args:
        moments: One item for each frame, saying what to draw.
        frames: A function that yields an image for each of the moments that it is given.
        durations: How long each frame is shown, in milliseconds.
    """
    # One palette for all frames keeps still parts still, and so the file small.
    stride = math.ceil(len(moments) / 8)
    samples = list(frames([*moments[::stride], moments[-1]]))
    shared_palette = _fit_palette(samples)
    images = (frame.quantize(palette=shared_palette, dither=Image.Dither.NONE) for frame in frames(moments))
    first_image = next(images)
    file = io.BytesIO()
    first_image.save(file, "GIF", save_all=True, append_images=images, duration=durations, loop=0)
    return file.getvalue()


def _fit_palette(samples: list[Image.Image]) -> Image.Image:
    """Return an image whose palette suits all of the sample frames."""
    width, height = samples[0].size
    # The last 16 rows stay red, so that the palette has the colour of mistakes even if no sample shows one.
    sheet = Image.new("RGB", (width, height * len(samples) + 16), palette.ALARM)
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, index * height))
    return sheet.quantize(192, Image.Quantize.MAXCOVERAGE, kmeans=2)
