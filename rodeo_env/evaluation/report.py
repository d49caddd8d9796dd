"""The exact score of a policy. No episode is sampled."""

import math
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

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
    from rodeo_env.evaluation.simulation import Simulation

# The metrics that a report works out at once, under its own time limit.
LIMITED = ("gap", "expected_return", "best_return", "capped_rounds", "pen_rate", "crush_rate")
# The metrics that ignore the time limit, and are worked out when they are first read.
LONG_RUN = ("expected_rounds", "pen_probability", "crush_probability")
REPORT_FIELDS = (*LIMITED, "best_capped_rounds", *LONG_RUN)
SCIPY_BYTES = 64 * 2**20  # the memory that importing scipy takes
ROUNDING = 1e-8  # of a gap: ten times the solver's tolerance


class BaseReport:
    """The metrics and the printing that a report of one game and a report of a set of levels share."""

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
        return self._compute("best_capped_rounds", bounded=False)

    @cached_property
    def expected_rounds(self) -> float:
        """The mean number of rounds with no time limit. It is infinite unless the bull is sure to be penned."""
        return self._compute("expected_rounds", bounded=False)

    @cached_property
    def pen_probability(self) -> float:
        """The probability that the bull is ever penned."""
        return self._compute("pen_probability", bounded=False)

    @cached_property
    def crush_probability(self) -> float:
        """The probability that the robot is ever crushed."""
        return self._compute("crush_probability", bounded=False)

    def as_dict(self, bounded: bool = False) -> dict[str, float]:
        """Return every metric by its name.

        Args:
            bounded: Give the metrics with no time limit a few seconds' work at most, and NaN for any left unproved.

        Returns:
            The attributes and the metrics with no time limit.

        Raises:
            PrecisionError: Without `bounded`, a metric with no time limit cannot be proved.
        """
        metrics = {}
        for name in REPORT_FIELDS:
            is_cached = name in vars(self)
            if bounded and name in LONG_RUN and not is_cached:
                metrics[name] = self._compute(name, bounded=True)
            else:
                metrics[name] = getattr(self, name)
        return metrics

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BaseReport):
            return False
        return np.array_equal(self._limited_metrics(), other._limited_metrics(), equal_nan=True)

    def __hash__(self) -> int:
        return hash(self.expected_return)

    def __repr__(self) -> str:
        metrics = ", ".join(f"{name}={getattr(self, name):.6g}" for name in LIMITED)
        return with_conditions(f"{type(self).__name__}({metrics}, limit={self.limit})", self.conditions)

    def _repr_html_(self) -> str:
        within = "with no time limit" if self.limit is None else f"within {self.limit:,} rounds"
        header = [f"Exact score {within}", ""]
        return html_table([header, *score_rows(self)]) + conditions_html(self.conditions)

    def _limited_metrics(self) -> list[float]:
        return [getattr(self, name) for name in LIMITED]

    def _compute(self, name: str, bounded: bool) -> float:
        """Work out `best_capped_rounds` or one of `LONG_RUN`. `bounded` is as for `as_dict`."""
        raise NotImplementedError


class Report(BaseReport):
    """A policy's exact metrics from the env's start.

    The metrics with no time limit are worked out when they are first read, which may take long or raise
    `PrecisionError`. They are NaN for a policy that depends on the rounds left, except that `crush_probability` is
    always 0 in a game that is not lethal.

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
        self.best_return = -best_cost(chain.game, chain.starts, chain.limit, progress=progress)
        if chain.limit is None:
            self.capped_rounds = self.expected_rounds
            self.pen_rate = self.pen_probability
            self.crush_rate = self.crush_probability
            rounds_played = self._long_run(bounded=False).rounds_played
        else:
            penned, crushed, unfinished, _ = chain.endings(progress)
            round_numbers = np.arange(1, len(penned) + 1)
            self.pen_rate = min(1.0, float(penned.sum()))
            self.crush_rate = min(1.0, float(crushed.sum()))
            self.capped_rounds = float(penned @ round_numbers + (self.crush_rate + unfinished) * chain.limit)
            rounds_played = float((penned + crushed) @ round_numbers + unfinished * chain.limit)
        self.expected_return = -rounds_played - CRUSH_COST * self.crush_rate
        self.gap = gap_of(self.expected_return, self.best_return) if self._has_gap() else math.nan

    def rounds_distribution(self) -> np.ndarray:
        """Return the probability that the bull is penned in round t, for each t from 0 to the time limit.

        Raises:
            ValueError: The report has no time limit.
        """
        if self.limit is None:
            raise InputError("the distribution of rounds needs a time limit; pass limit=")
        whole_number("for a distribution of rounds, limit", self.limit, 1, 100 * LONGEST_LIMIT)
        penned = self.chain.endings().penned
        return np.pad(penned, (1, self.limit - len(penned)))

    def lost_rounds(self, progress: Progress | None = None) -> LostRounds:
        """Find where the policy loses its rounds, without asking it again.

        Args:
            progress: As for `evaluate`.

        Returns:
            The same as the function `lost_rounds`, and it raises the same errors.
        """
        return losses_of(self.chain, progress)

    def _has_gap(self) -> bool:
        """Return whether any policy can pen the bull within the limit or, with no limit, is sure to pen it."""
        chain = self.chain
        if chain.limit is None:
            return not is_hopeless(chain.game, chain.starts)
        # The two quick tests spare most reports the search.
        least_cost_without_pen = min(chain.limit, 1 + CRUSH_COST) * (1 - ROUNDING)
        if self.pen_rate > 0 or -self.best_return < least_cost_without_pen:
            return True
        return rounds_to_pen(chain.game, chain.starts, chain.limit) is not None

    def _compute(self, name: str, bounded: bool) -> float:
        chain = self.chain
        if name == "best_capped_rounds":
            return best_cost(chain.game, chain.starts, chain.limit, capped=True)
        if name == "crush_probability" and not chain.game.lethal:
            return 0.0
        if chain.by_round is not None:
            return math.nan  # the policy depends on the rounds left
        if name == "expected_rounds":
            optimal_rounds = cached_solution(chain.game).values[chain.states()]
            if (optimal_rounds == math.inf).any():
                return math.inf  # a hopeless state is within reach, which takes no matrix to see
        try:
            long_run = self._long_run(bounded)
            if name == "expected_rounds":
                return math.inf if long_run.crushed.any() else long_run.rounds_played
            ending = long_run.penned if name == "pen_probability" else long_run.crushed
            return long_run.probability(ending)
        except (PrecisionError, TooLargeError):
            if bounded:
                return math.nan
            raise

    def _long_run(self, bounded: bool) -> "LongRun":
        """Return the chain's matrix, which is built only once, with a new allowance of work for its solves."""
        require_memory(SCIPY_BYTES, "Solving for a policy with no time limit")
        from rodeo_env.markov import Effort

        effort = Effort.bounded() if bounded else Effort()
        if "_matrix" not in vars(self):
            self._matrix = self.chain.long_run(effort)
        self._matrix.effort = effort
        return self._matrix


class LevelsReport(BaseReport):
    """The metrics of `Report`, for an episode on a level drawn uniformly from a set.

    Attributes:
        levels: Each level's own `Report`, by its number.
    """

    def __init__(self, levels: dict[int, Report]) -> None:
        self.levels = levels
        reports = list(levels.values())
        self.limit = reports[0].limit
        self.conditions = reports[0].conditions
        for name in LIMITED:
            by_level = [getattr(report, name) for report in reports]
            setattr(self, name, float(np.mean(by_level)))
        # The set's gap is that of its mean return, and not the mean of its levels' gaps.
        has_gap = not all(math.isnan(report.gap) for report in reports)
        self.gap = gap_of(self.expected_return, self.best_return) if has_gap else math.nan

    def rounds_distribution(self) -> np.ndarray:
        """Return the mean of the levels' `Report.rounds_distribution`."""
        return np.mean([report.rounds_distribution() for report in self.levels.values()], axis=0)

    def _compute(self, name: str, bounded: bool) -> float:
        return float(np.mean([report._compute(name, bounded) for report in self.levels.values()]))


def score_rows(score: "BaseReport | Simulation") -> list[list[str]]:
    """Return the metrics that a report and a simulation share, as the rows of a notebook's table."""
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
    """Return an HTML paragraph that says what was scored, or nothing if that is not known."""
    return f"<p>Scored: {escape(str(conditions))}.</p>" if conditions else ""


def gap_of(expected_return: float, best_return: float) -> float:
    """Return the shortfall from the best return as a share of it. A gap that is only rounding becomes 0.

    Raises `AssertionError` if the return beats the best one by more than rounding.
    """
    gap = expected_return / best_return - 1
    if gap < -ROUNDING:
        raise AssertionError(
            f"a return of {expected_return!r} beats the optimum of {best_return!r}, so the solver and the "
            "evaluator do not play the same game. This is a fault in Rodeo; please report it"
        )
    return gap if gap > 1e-12 else 0.0
