"""The exact score of a policy. No episode is sampled."""

import math
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.evaluation.chain import Chain, rounds_to_pen
from rodeo_env.evaluation.conditions import Conditions
from rodeo_env.evaluation.losses import LONGEST_LIMIT, LostRounds, losses_of
from rodeo_env.rules import CRUSH_COST
from rodeo_env.solver import Progress, best_cost, cached_solution, is_hopeless
from rodeo_env.utils import (
    InputError,
    PrecisionError,
    TooLargeError,
    html_table,
    percent,
    require_memory,
    rounds,
    whole_number,
)

if TYPE_CHECKING:
    from rodeo_env.evaluation.long_run import LongRun

LIMITED = ("gap", "expected_return", "best_return", "capped_rounds", "pen_rate", "crush_rate")
LONG_RUN = ("expected_rounds", "pen_probability", "crush_probability")
REPORT_FIELDS = (*LIMITED, "best_capped_rounds", *LONG_RUN)
SCIPY_BYTES = 64 * 2**20  # to load it
ROUNDING = 1e-8  # of a gap: ten times the solver's tolerance


class Figures:
    """What a report of one game and a report of a set of levels both have."""

    limit: int | None
    conditions: Conditions | None
    gap: float
    expected_return: float
    best_return: float
    capped_rounds: float
    pen_rate: float
    crush_rate: float

    @cached_property
    def best_capped_rounds(self) -> float:
        """The least `capped_rounds` of any policy."""
        return self._figure("best_capped_rounds", False)

    @cached_property
    def expected_rounds(self) -> float:
        """The mean with no time limit. It is infinite unless the bull is sure to be penned."""
        return self._figure("expected_rounds", False)

    @cached_property
    def pen_probability(self) -> float:
        """The probability that the bull is ever penned."""
        return self._figure("pen_probability", False)

    @cached_property
    def crush_probability(self) -> float:
        """The probability that the robot is ever crushed."""
        return self._figure("crush_probability", False)

    def as_dict(self, bounded: bool = False) -> dict[str, Any]:
        """Every figure by its name.

        Args:
            bounded: Give the figures with no time limit a few seconds' work at most, and NaN where that proves none.

        Returns:
            The attributes and the figures with no time limit.

        Raises:
            PrecisionError: Without `bounded`, a figure with no time limit cannot be proved.
        """
        slow = [name for name in LONG_RUN if bounded and name not in vars(self)]
        return {name: self._figure(name, True) if name in slow else getattr(self, name) for name in REPORT_FIELDS}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Figures) and np.array_equal(self._limited(), other._limited(), equal_nan=True)

    def __hash__(self) -> int:
        return hash(self.expected_return)

    def __repr__(self) -> str:
        figures = ", ".join(f"{name}={getattr(self, name):.6g}" for name in LIMITED)
        return with_conditions(f"{type(self).__name__}({figures}, limit={self.limit})", self.conditions)

    def _repr_html_(self) -> str:
        within = "with no time limit" if self.limit is None else f"within {self.limit:,} rounds"
        return html_table([[f"Exact score {within}", ""], *score_rows(self)]) + conditions_html(self.conditions)

    def _limited(self) -> list[float]:
        return [getattr(self, name) for name in LIMITED]

    def _figure(self, name: str, bounded: bool) -> float:
        raise NotImplementedError


class Report(Figures):
    """A policy's exact figures from the env's start.

    The figures with no time limit are worked out when they are first read, which may take long or raise
    `PrecisionError`. They are NaN for a policy that depends on the rounds left.

    Attributes:
        gap: `expected_return / best_return − 1`. It is NaN where no policy can pen the bull within the limit, or
            where there is no limit and the start is hopeless.
        expected_return: The mean return under the limit, in the game's own rewards.
        best_return: The best `expected_return` of any policy.
        capped_rounds: The mean rounds, where an episode that does not pen the bull counts as the whole limit.
        pen_rate: The probability of penning the bull within the limit.
        crush_rate: The probability of a crush within the limit.
        limit: The time limit, or None.
        conditions: What was scored, such as greedy or sampled actions. It is shown with the report.
    """

    def __init__(self, chain: Chain, progress: Progress | None = None, conditions: Conditions | None = None) -> None:
        self.chain = chain
        self.limit = chain.limit
        self.conditions = conditions
        game, starts, limit = chain.game, chain.starts, chain.limit
        self.best_return = -best_cost(game, starts, limit, progress=progress)
        if limit is None:
            self.capped_rounds, self.pen_rate = self.expected_rounds, self.pen_probability
            self.crush_rate, played = self.crush_probability, self._long_run(False).rounds_played
            can_pen = not is_hopeless(game, starts)
        else:
            penned, crushed, unfinished, _ = chain.endings(progress)
            times = np.arange(1, len(penned) + 1)
            self.pen_rate, self.crush_rate = min(1.0, float(penned.sum())), min(1.0, float(crushed.sum()))
            self.capped_rounds = float(penned @ times + (self.crush_rate + unfinished) * limit)
            played = float((penned + crushed) @ times + unfinished * limit)
            never = min(limit, 1 + CRUSH_COST) * (1 - ROUNDING)  # the least cost of an episode that does not pen
            can_pen = self.pen_rate > 0 or -self.best_return < never or rounds_to_pen(game, starts, limit) is not None
        self.expected_return = -played - CRUSH_COST * self.crush_rate
        self.gap = gap_of(self.expected_return, self.best_return) if can_pen else math.nan

    def rounds_distribution(self) -> np.ndarray:
        """Entry t is the probability that the bull is penned in round t, from 0 to the time limit.

        Raises:
            ValueError: The report has no time limit.
        """
        if self.limit is None:
            raise InputError("the distribution of rounds needs a time limit; pass limit=")
        whole_number("for a distribution of rounds, limit", self.limit, 1, 100 * LONGEST_LIMIT)
        penned = self.chain.endings().penned
        return np.pad(penned, (1, self.limit - len(penned)))

    def lost_rounds(self, progress: Progress | None = None) -> LostRounds:
        """Where the policy loses its rounds, without asking it again.

        Args:
            progress: As for `evaluate`.

        Returns:
            What the function `lost_rounds` returns, with its errors too.
        """
        return losses_of(self.chain, progress)

    def _figure(self, name: str, bounded: bool) -> float:
        chain = self.chain
        if name == "best_capped_rounds":
            return best_cost(chain.game, chain.starts, chain.limit, capped=True)
        if name == "crush_probability" and not chain.game.lethal:
            return 0.0
        if chain.by_round is not None:
            return math.nan
        if name == "expected_rounds" and (cached_solution(chain.game).values[chain.states()] == math.inf).any():
            return math.inf  # a hopeless state is within reach, which takes no matrix to see
        try:
            run = self._long_run(bounded)
            if name == "expected_rounds":
                return math.inf if run.crushed.any() else run.rounds_played
            return run.probability(run.penned if name == "pen_probability" else run.crushed)
        except (PrecisionError, TooLargeError):
            if bounded:
                return math.nan
            raise

    def _long_run(self, bounded: bool) -> "LongRun":
        require_memory(SCIPY_BYTES, "Solving for a policy with no time limit")
        from rodeo_env.markov import Effort

        effort = Effort.bounded() if bounded else Effort()
        if "_matrix" not in vars(self):
            self._matrix = self.chain.long_run(effort)
        self._matrix.effort = effort
        return self._matrix


class LevelsReport(Figures):
    """The figures of `Report`, for an episode on a level drawn uniformly from a set.

    Attributes:
        levels: Each level's own `Report`, by its number.
    """

    def __init__(self, levels: dict[int, Report]) -> None:
        self.levels, reports = levels, list(levels.values())
        self.limit = reports[0].limit
        self.conditions = reports[0].conditions
        vars(self).update({name: float(np.mean([getattr(each, name) for each in reports])) for name in LIMITED})
        can_pen = not all(math.isnan(each.gap) for each in reports)
        self.gap = gap_of(self.expected_return, self.best_return) if can_pen else math.nan

    def rounds_distribution(self) -> np.ndarray:
        """As `Report.rounds_distribution`."""
        return np.mean([report.rounds_distribution() for report in self.levels.values()], axis=0)

    def _figure(self, name: str, bounded: bool) -> float:
        return float(np.mean([report._figure(name, bounded) for report in self.levels.values()]))


def score_rows(score: Any) -> list[list[str]]:
    """The figures that a report and a simulation share, as a notebook shows them."""
    rows = [
        ["gap", percent(score.gap)],
        ["expected return", rounds(score.expected_return)],
        ["best return", rounds(score.best_return)],
        ["capped rounds", rounds(score.capped_rounds)],
        ["penned", percent(score.pen_rate)],
    ]
    if score.crush_rate > 0:
        rows.append(["crushed", percent(score.crush_rate)])
    return rows


def with_conditions(text: str, conditions: Conditions | None) -> str:
    """Return the printed form of a score, followed by a line that says what was scored."""
    return f"{text}\nScored: {conditions}." if conditions else text


def conditions_html(conditions: Conditions | None) -> str:
    return f"<p>Scored: {escape(str(conditions))}.</p>" if conditions else ""


def gap_of(expected_return: float, best_return: float) -> float:
    gap = expected_return / best_return - 1
    if gap < -ROUNDING:
        raise AssertionError(
            f"a return of {expected_return!r} beats the optimum of {best_return!r}, so the solver and the "
            "evaluator do not play the same game. This is a fault in Rodeo; please report it"
        )
    return gap if gap > 1e-12 else 0.0
