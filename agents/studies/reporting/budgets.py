"""Compare learners that were given the same budget of steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.studies.records import CurvePoint
from rodeo_agents.studies.reporting.aggregate import TIE

TOLERANCE = 0.1  # of the budget; a learner may stop a rollout short of it, or end its last episode past it
LATEST_START = 0.1  # of the budget; a curve that begins later than this has no area

Curve = Sequence[CurvePoint]


class StepRange(NamedTuple):
    """The steps over which the areas under some learning curves are taken."""

    first: int
    last: int


def points(curve: Sequence[Mapping[str, Any]], against: str, metric: str = "gap") -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of the points of a curve that have `metric`. The x is `against`: "steps" or "seconds".

    A point whose x is 0 or None is left out.
    """
    pairs = [(point[against], point[metric]) for point in curve if metric in point and point[against]]
    x, y = np.array(pairs, float).reshape(-1, 2).T
    return x, y


def is_off_budget(steps: int | None, budget: int | None) -> bool:
    """Return whether a run took over 10% more or fewer steps than its budget. False if either is None or 0."""
    if not steps or not budget:
        return False
    return abs(steps - budget) > TOLERANCE * budget


def shared_range(curves: Sequence[Curve], budget: int) -> StepRange | None:
    """Return the steps that all the curves cover, leaving out those that fail `_has_area`. None if all fail."""
    checkpoints = [points(curve, "steps")[0] for curve in curves if _has_area(curve, budget)]
    if not checkpoints:
        return None
    first = max(steps[0] for steps in checkpoints)
    last = min(steps[-1] for steps in checkpoints)
    return StepRange(int(first), int(last))


def area(curve: Curve, budget: int | None, step_range: StepRange | None) -> float:
    """Return the mean gap over a range of steps, by the trapezoid rule. NaN if no range, or if `_has_area` fails."""
    if budget is None or step_range is None or not _has_area(curve, budget):
        return math.nan
    steps, gaps = points(curve, "steps")
    is_inside = (step_range.first < steps) & (steps < step_range.last)
    first_gap, last_gap = np.interp(step_range, steps, gaps)
    x = [step_range.first, *steps[is_inside], step_range.last]
    y = [first_gap, *gaps[is_inside], last_gap]
    return float(np.trapezoid(y, x) / (step_range.last - step_range.first))


def rank_among(gap: float, gaps: Sequence[float]) -> int | None:
    """Return the rank of one of these gaps, where 1 is the smallest and ties share a rank. A lone gap has none."""
    if len(gaps) < 2:
        return None
    return 1 + sum(other < gap - TIE for other in gaps)


def _has_area(curve: Curve, budget: int) -> bool:
    """Return whether the curve begins within the first tenth of the budget, and goes on past that tenth."""
    steps, _ = points(curve, "steps")
    return bool(len(steps) and steps[0] <= LATEST_START * budget < steps[-1])
