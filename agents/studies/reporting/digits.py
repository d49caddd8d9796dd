"""Write a study's results with two or three significant digits, which is all that a few seeds support."""

import math

from rodeo_env.utils import rounds

SMALLEST_SHOWN = 1e-5  # a smaller share is written as less than this
ROUNDING_ERROR = 1e-12  # a share this close to 0 or 1 is taken as exactly that


def rounded(number: float) -> str:
    """Return a number with three significant digits, or with two if it is less than 1."""
    if not math.isfinite(number):
        return rounds(number)
    if number == 0:
        return "0"
    digits = 3 if abs(number) >= 1 else 2
    scientific = f"{number:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    decimals = max(0, digits - 1 - exponent)
    return f"{float(scientific):,.{decimals}f}"


def rounded_percent(share: float) -> str:
    """Return a share as a percentage, such as "40.5%" or "0.73%". A tiny share is not rounded to zero."""
    if not math.isfinite(share):
        return rounds(share)
    if abs(share) <= ROUNDING_ERROR:
        return "0%"
    if 0 < share < SMALLEST_SHOWN:
        return f"<{100 * SMALLEST_SHOWN:g}%"
    return f"{rounded(100 * share)}%"


def rounded_probability(probability: float) -> str:
    """Return a probability as `rounded_percent` does, but do not round it up to a certainty."""
    text = rounded_percent(probability)
    if text == "100%" and 1 - probability > ROUNDING_ERROR:
        return ">99.9%"
    return text


def counted(number: float, noun: str) -> str:
    """Return a number, rounded to a whole one, with its noun, such as "1 step" or "2,000 steps"."""
    digits = f"{number:,.0f}"
    return f"{digits} {noun}" if digits == "1" else f"{digits} {noun}s"
