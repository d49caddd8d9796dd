"""Learners at equal steps and at equal seconds, read off their exact curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

LATEST_START = 0.1  # of the steps; a curve that begins later than this has no area

Curve = Sequence[dict[str, Any]]


def points(curve: Curve, against: str, name: str = "gap") -> tuple[np.ndarray, np.ndarray]:
    known = [(point[against], point[name]) for point in curve if name in point and point[against]]
    x, y = np.array(known, float).reshape(-1, 2).T
    return x, y


def shared_budget(curves: Sequence[Curve], against: str) -> float | None:
    """The most that every run with such a curve had. A lone point from before the others begin does not count."""
    lines = [x for x, _ in (points(curve, against) for curve in curves) if len(x)]
    begun = max((x[0] for x in lines if len(x) > 1), default=0)
    return min((float(x[-1]) for x in lines if len(x) > 1 or x[0] >= begun), default=None)


def shared_seconds(curves: Sequence[Curve]) -> float | None:
    """As `shared_budget`, but a run that has ended before another's first checkpoint does not set it."""
    lines = [x for x, _ in (points(curve, "seconds") for curve in curves) if len(x)]
    begun = max((x[0] for x in lines if len(x) > 1), default=0)
    return min((float(x[-1]) for x in lines if x[-1] >= begun), default=None)


def gap_at(curve: Curve, against: str, budget: float | None) -> float:
    """Between two checkpoints it is read off the line that joins them on a logarithmic axis. NaN before them.

    A run that has ended keeps its last gap as the seconds go on, and has none for more steps.
    """
    x, gaps = points(curve, against)
    if not budget or not len(x):
        return math.nan
    return float(np.interp(np.log(budget), np.log(x), gaps, math.nan, gaps[-1] if against == "seconds" else math.nan))


def is_between(curve: Curve, against: str, budget: float | None) -> bool:
    """Whether `gap_at` was read off a line, and not measured."""
    x, _ = points(curve, against)
    return bool(budget and len(x) and x[0] < budget < x[-1] and budget not in x)


def area(curve: Curve, steps: float | None) -> float:
    """The area under the gap up to these steps, divided by them: the mean gap during that training."""
    x, gaps = points(curve, "steps")
    if not steps or not len(x) or x[0] > LATEST_START * steps:
        return math.nan
    heights = [gaps[0], *gaps[x < steps], gap_at(curve, "steps", steps)]
    return float(np.trapezoid(heights, [0, *x[x < steps], steps]) / steps)
