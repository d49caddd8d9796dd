"""Frames as a GIF."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from PIL import Image

from rodeo_env.rendering.drawing import palette as p

MOST_FRAMES = 600  # Pillow holds them all in memory
FIRST_PAUSE, LAST_PAUSE = 800, 2000  # milliseconds, at an episode's start and its end

Moment = TypeVar("Moment")


def as_gif(
    moments: Sequence[Moment], frames: Callable[[Sequence[Moment]], Iterator[Image.Image]], durations: list[int]
) -> bytes:
    """`frames` draws some of the moments, and the durations are in milliseconds."""
    # One palette for all frames keeps still parts still, and so the file small.
    samples = list(frames([*moments[:: math.ceil(len(moments) / 8)], moments[-1]]))
    width, height = samples[0].size
    sheet = Image.new("RGB", (width, height * len(samples) + 16), p.ALARM)  # the samples may miss every mistake
    for at, sample in enumerate(samples):
        sheet.paste(sample, (0, at * height))
    palette = sheet.quantize(192, Image.Quantize.MAXCOVERAGE, kmeans=2)
    images = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames(moments))
    file = io.BytesIO()
    next(images).save(file, "GIF", save_all=True, append_images=images, duration=durations, loop=0)
    return file.getvalue()
