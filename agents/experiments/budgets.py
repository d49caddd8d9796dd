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


def gap_at(curve: Curve, against: str, budget: float | None) -> float:
    """Between two checkpoints it is read off the line that joins them on a logarithmic axis. NaN outside them."""
    x, gaps = points(curve, against)
    return float(np.interp(np.log(budget), np.log(x), gaps, math.nan, math.nan)) if budget and len(x) else math.nan


def area(curve: Curve, steps: float | None) -> float:
    """The area under the gap up to these steps, divided by them: the mean gap during that training."""
    x, gaps = points(curve, "steps")
    if not steps or not len(x) or x[0] > LATEST_START * steps:
        return math.nan
    heights = [gaps[0], *gaps[x < steps], gap_at(curve, "steps", steps)]
    return float(np.trapezoid(heights, [0, *x[x < steps], steps]) / steps)
