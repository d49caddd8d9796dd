"""A score from played episodes, with the bull's luck taken out.

Let V be the least expected cost from a state with the rounds that are left. Whatever the agent remembers, V after
the bull's move has a known mean, given the robot's move. So each round's surprise in V has the mean zero, and taking
the surprises off an episode's cost leaves its mean as it was. What is left is the optimum plus the agent's regrets,
which varies far less.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import Round
from rodeo_env.evaluation.chain import rounds_to_pen
from rodeo_env.evaluation.conditions import Conditions
from rodeo_env.evaluation.report import ROUNDING, conditions_html, score_rows, with_conditions
from rodeo_env.rules import CRUSH_COST, CRUSHED, PENNED, PLAYING, reply_probabilities, state_number
from rodeo_env.solver import horizon_optimum
from rodeo_env.utils import InputError, html_table, percent

RESAMPLES = 2000  # of the bootstrap
# The advice for an agent that plans on copies of the env.
RESEED_COPY = "give each copy its own random generator, with `copied.np_random = np.random.default_rng()`"


@dataclass(frozen=True, repr=False)
class Simulation:
    """A score from sampled episodes.

    Attributes:
        gap: The estimate of `expected_return / best_return − 1`; NaN where no policy can pen the bull in time.
        standard_error: The standard error of the gap.
        interval: The gap's 95% interval, as `(low, high)`. It allows for a rare disaster that no episode showed.
        expected_return: The estimate of the mean return under the limit, in the game's own rewards.
        best_return: The best mean return of any policy, from the starts that the episodes had.
        capped_rounds: The plain mean of the rounds, where an episode that does not pen the bull counts as the limit.
        pen_rate: The share of the episodes that penned the bull.
        crush_rate: The share that ended in a crush.
        episodes: How many were played.
        limit: The time limit.
        penned_in_round: Entry t is the share of the episodes that penned the bull in round t.
        conditions: What was scored, such as greedy or sampled actions. It is shown with the result.
    """

    gap: float
    standard_error: float
    interval: tuple[float, float]
    expected_return: float
    best_return: float
    capped_rounds: float
    pen_rate: float
    crush_rate: float
    episodes: int
    limit: int
    penned_in_round: tuple[float, ...] = field(repr=False)
    conditions: Conditions = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """Return every metric by its name, apart from `penned_in_round` and `conditions`."""
        return {metric.name: getattr(self, metric.name) for metric in fields(self) if metric.repr}

    def __repr__(self) -> str:
        metrics = ", ".join(f"{name}={value!r}" for name, value in self.as_dict().items())
        return with_conditions(f"Simulation({metrics})", self.conditions)

    def _repr_html_(self) -> str:
        low, high = map(percent, self.interval)
        rows = [
            [f"{self.episodes:,} episodes, of at most {self.limit:,} rounds", ""],
            ["gap", f"≈ {percent(self.gap)}"],
            ["its 95% interval", f"{low} to {high}"],
            *score_rows(self)[1:],  # without its row for the gap
        ]
        return html_table(rows) + conditions_html(self.conditions)


@dataclass
class Episode:
    """The record of one played episode, in the game's own terms."""

    game: Game
    start: int
    steps: list[Round] = field(default_factory=list)
    times: list[int] = field(default_factory=list)  # the rounds done before each; a step may cost one and play none
    rounds: int = 0
    outcome: int = PLAYING
    is_over: bool = False
    may_be_foreseen: bool = False  # the policy copied the env, and so perhaps the bull's generator

    def state_before(self, step: int) -> int:
        """Return the number of the state in which the step with this index began."""
        played = self.steps[step]
        return state_number(self.game.n_cells, played.bull, played.robot)

    def states(self) -> list[int]:
        """Return the number of the state in which each step began."""
        return [self.state_before(step) for step in range(len(self.steps))]


class _Luck(NamedTuple):
    """The surprises in the bull's moves, over some episodes."""

    by_episode: np.ndarray  # how much more the bull's moves turned out to cost than their means
    variance: float  # that the rules give to the sum over all the episodes
    largest: float  # the largest single surprise that was possible

    def is_fair(self) -> bool:
        """Return whether the total is small enough to have come by chance.

        It may be larger where the agent foresees the bull's draws, or a wrapper repeats them.
        """
        # By Freedman's inequality, fair luck adds up to more than this less than once in a million times.
        bound = math.sqrt(30 * self.variance) + 10 * self.largest + 1e-6
        return bool(abs(self.by_episode.sum()) <= bound)


def estimate(episodes: list[Episode], conditions: Conditions) -> Simulation:
    """Estimate an agent's score from its episodes, which were played under the time limit in `conditions`.

    The bull's luck is taken out, unless it is too large for chance or the agent may have foreseen it.

    Raises:
        InputError: The agent beats the optimum by more than chance allows.
    """
    limit = conditions.limit
    assert limit is not None
    count = len(episodes)
    rounds = np.array([episode.rounds for episode in episodes])
    outcomes = np.array([episode.outcome for episode in episodes])
    penned = outcomes == PENNED
    crushed = outcomes == CRUSHED
    costs = np.where(penned | crushed, rounds, limit) + CRUSH_COST * crushed
    best_costs, luck, can_pen = _compare_with_optimum(episodes, limit)

    may_be_foreseen = any(episode.may_be_foreseen for episode in episodes)
    if luck.is_fair() and not may_be_foreseen:  # otherwise the luck is part of the score, and must stay in
        costs = costs - luck.by_episode
    excess = costs - best_costs
    gap = float(excess.mean() / best_costs.mean())
    residuals = excess - gap * best_costs
    standard_error = float(residuals.std(ddof=1) / best_costs.mean() / math.sqrt(count))

    worst_excess = limit - best_costs.min()
    if any(episode.game.lethal for episode in episodes):
        worst_excess += CRUSH_COST
    low, high = _gap_interval(excess, best_costs, worst_excess)

    expected_return = float(-costs.mean())
    best_return = float(-best_costs.mean())
    if gap < -ROUNDING - 4 * standard_error:
        beats = f"the agent's return of {expected_return:.4g} beats the game's optimum of {best_return:.4g}"
        if may_be_foreseen:
            raise InputError(f"{beats}, since its copy of the env foresees the bull's moves; {RESEED_COPY}")
        raise InputError(f"{beats}, so this env's wrappers make the game easier, and a gap would mean nothing")
    if not can_pen:
        gap = standard_error = low = high = math.nan

    penned_in_round = np.bincount(rounds[penned], minlength=limit + 1) / count
    return Simulation(
        gap=_zero_if_tiny(gap),
        standard_error=standard_error,
        interval=(_zero_if_tiny(low), high),
        expected_return=expected_return,
        best_return=best_return,
        capped_rounds=float(np.where(penned, rounds, limit).mean()),
        pen_rate=float(penned.mean()),
        crush_rate=float(crushed.mean()),
        episodes=count,
        limit=limit,
        penned_in_round=tuple(penned_in_round.tolist()),
        conditions=conditions,
    )


def _compare_with_optimum(episodes: list[Episode], limit: int) -> tuple[np.ndarray, _Luck, bool]:
    """Return the optimal cost from each episode's start, the bull's luck, and whether any policy can pen in time.

    The episodes may be of several games. Each game is dealt with in one go, so that it is solved only once.
    """
    indices_by_game = defaultdict(list)
    for index, episode in enumerate(episodes):
        indices_by_game[episode.game].append(index)

    best_costs = np.empty(len(episodes))
    luck_by_episode = np.empty(len(episodes))
    variance = 0.0
    largest = 0.0
    can_pen = any(episode.outcome == PENNED for episode in episodes)
    for game, indices in indices_by_game.items():
        game_episodes = [episodes[index] for index in indices]
        starts = np.array([episode.start for episode in game_episodes])
        best_costs[indices] = horizon_optimum(game, limit).costs(starts, limit).min(axis=1)
        luck = _measure_luck(game, limit, game_episodes)
        luck_by_episode[indices] = luck.by_episode
        variance += luck.variance
        largest = max(largest, luck.largest)
        if not can_pen:
            can_pen = rounds_to_pen(game, np.unique(starts), limit) is not None
    return best_costs, _Luck(luck_by_episode, variance, largest), can_pen


def _measure_luck(game: Game, limit: int, episodes: list[Episode]) -> _Luck:
    """Add up the surprises in the bull's moves, for episodes of one game."""
    optimum = horizon_optimum(game, limit)
    steps_by_round = defaultdict(list)
    for index, episode in enumerate(episodes):
        for rounds_done, step in zip(episode.times, episode.steps, strict=True):
            steps_by_round[rounds_done].append((index, step.bull, step.moved, step.reply))

    by_episode = np.zeros(len(episodes))
    variance = 0.0
    largest = 0.0
    for rounds_done, steps in sorted(steps_by_round.items()):
        indices, bulls, robots, actual_replies = np.array(steps, np.int64).T.copy()
        rounds_left = limit - rounds_done
        mean_costs = optimum.table(rounds_left)[robots, bulls]
        probabilities = reply_probabilities(game.rules, bulls, robots)

        # From here on there is an entry for each reply that was possible, and `rows` says in which step.
        rows, moves = np.nonzero(probabilities)
        replies = game.rules.cells["next"][bulls[rows], moves].astype(np.int64)
        next_states = game.join(replies, robots[rows])
        costs = optimum.costs(next_states, rounds_left - 1).min(axis=1)
        is_crush = replies == robots[rows]
        surprises = costs + CRUSH_COST * is_crush - mean_costs[rows]
        happened = replies == actual_replies[rows]

        by_episode[indices] += np.bincount(rows, surprises * happened, len(steps))
        variance += float(probabilities[rows, moves] @ surprises**2)
        largest = max(largest, float(np.abs(surprises).max()))
    return _Luck(by_episode, variance, largest)


def _gap_interval(excess: np.ndarray, best_costs: np.ndarray, worst_excess: float) -> tuple[float, float]:
    """Return the gap's 95% interval, from each episode's optimal cost and its excess over that.

    This is Gaffke's interval for a bounded mean: a Bayesian bootstrap with one more episode, at the bound on that side.
    A normal interval would be far too narrow where a rare disaster makes up much of the gap and did not occur.
    """
    rng = np.random.default_rng(0)
    lower_bound = min(0.0, excess.min())
    upper_bound = max(worst_excess, excess.max())
    batch_size = max(1, min(RESAMPLES, 2**22 // len(excess)))
    lows = []
    highs = []
    for _ in range(0, RESAMPLES, batch_size):
        weights = rng.standard_exponential((batch_size, len(excess)))
        extra_weights = rng.standard_exponential(batch_size)
        total_excess = weights @ excess
        total_best = weights @ best_costs + extra_weights * best_costs.mean()
        lows.append((total_excess + extra_weights * lower_bound) / total_best)
        highs.append((total_excess + extra_weights * upper_bound) / total_best)
    low = np.percentile(np.concatenate(lows), 2.5)
    high = np.percentile(np.concatenate(highs), 97.5)
    return float(low), float(high)


def _zero_if_tiny(value: float) -> float:
    return 0.0 if abs(value) < 1e-12 else value
