"""The levels on which an agent is tested after training on a set, and its score there."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

import numpy as np

from rodeo_agents.scoring.scores import Evaluation, score_policy
from rodeo_agents.studies.records import KindGaps, Score, WorstLevel
from rodeo_agents.user_code import BoundPolicy
from rodeo_env.adapters import WrappedEnv
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import LevelsReport, Report
from rodeo_env.utils import InputError

# These count the levels of each kind.
TEST_LEVELS = 1000
FEWEST_TEST_LEVELS = 10
TRAINING_LEVELS_SCORED = 300
CURVE_LEVELS = 15  # on which each point of a learning curve is scored

STEPS_PER_TEST_LEVEL = 1000  # of the budget
MOST_TRAINING_LEVELS = 1_000_000
CANDIDATES_PER_LEVEL = 20  # a kind whose new layouts are rarer than one in this many has too few
WORST_LEVELS = 6  # how many a score lists
METRICS_BY_LEVEL = ("expected_return", "best_return", "capped_rounds", "pen_rate")  # kept for each test level, in order


class Layouts(NamedTuple):
    """Counts of the layouts among the test levels of one kind."""

    distinct: int  # by their walls
    mirrored: int  # that have the walls of a training level, as they are or mirrored or turned
    mirrored_with_pens: int  # that have its pens too


class LevelDetails(TypedDict):
    """The part of a `Score` that only a run on a set of levels has."""

    kinds: dict[str, KindGaps]
    worst_levels: list[WorstLevel]
    by_level: dict[str, list[float]]


@dataclass(frozen=True)
class TestLevels:
    """The test levels that go with a set of training levels."""

    training: LevelSet
    count: int  # of each kind
    by_kind: tuple[tuple[str, tuple[int, ...]], ...]  # each kind, with the numbers of its test levels
    repeating: tuple[str, ...]  # the kinds whose test levels may have the walls of a training level
    layouts: tuple[Layouts, ...] = ()  # for each kind of generated level

    @property
    def numbers(self) -> tuple[int, ...]:
        """The numbers of all the test levels, kind by kind."""
        return self.first(self.count)

    def first(self, count: int) -> tuple[int, ...]:
        """Return the numbers of the first `count` test levels of each kind."""
        numbers: list[int] = []
        for _, levels in self.by_kind:
            numbers += levels[:count]
        return tuple(numbers)


def usual_count(steps: int | None) -> int:
    """Return the default number of test levels of each kind for a budget.

    A trial with a small budget is scored on fewer, since the scoring would take far longer than the training.
    """
    if steps is None:
        return TEST_LEVELS
    return max(FEWEST_TEST_LEVELS, min(TEST_LEVELS, steps // STEPS_PER_TEST_LEVEL))


def choose_test_levels(levels: LevelSet, count: int) -> TestLevels:
    """Choose, for each kind, the first `count` levels from `first_unseen` whose walls no training level has.

    A kind with too few new layouts gets its first levels whatever their walls. Given corrals are their own test.
    """
    if levels.corrals:
        return TestLevels(levels, len(levels.numbers), (("given", tuple(levels.numbers)),), ("given",))
    if len(levels.numbers) > MOST_TRAINING_LEVELS:
        raise InputError(f"a study can have at most {MOST_TRAINING_LEVELS:,} training levels; give a smaller --levels")
    by_kind = []
    repeating = []
    for kind in dict.fromkeys(levels.kinds):
        chosen = _levels_with_new_walls(levels, kind, count)
        if len(chosen) < count:
            repeating.append(kind)
            chosen = list(itertools.islice(_candidates(levels, kind), count))
        by_kind.append((kind, tuple(chosen)))
    layouts = tuple(_count_layouts(levels, numbers) for _, numbers in by_kind)
    return TestLevels(levels, count, tuple(by_kind), tuple(repeating), layouts)


def score_on_levels(policy: BoundPolicy, numbers: Sequence[int], limit: int, **keywords: Any) -> Evaluation:
    """Score a policy on these levels, inside the wrappers that it was trained under.

    The levels of the policy's env are swapped for these, and put back afterwards.
    """
    with ExitStack() as undo:
        for base in WrappedEnv(policy.env).bases:
            undo.callback(setattr, base, "level_set", base.level_set)
            base.level_set = replace(base.level_set, numbers=tuple(numbers))
        return score_policy(policy, None, limit, **keywords)


def level_details(
    test: TestLevels, evaluation: Evaluation, score_on: Callable[[Sequence[int]], Evaluation]
) -> LevelDetails:
    """Return a policy's gaps on the test and training levels of each kind, and its results level by level.

    Args:
        test: The test levels.
        evaluation: The policy's score on all of them.
        score_on: A function that scores the policy on the levels with the given numbers.
    """
    # A sampled score has no report for each level.
    reports = evaluation.result.levels if isinstance(evaluation.result, LevelsReport) else {}
    training_count = min(test.count, TRAINING_LEVELS_SCORED)
    kinds = {}
    for kind, numbers in test.by_kind:
        training_levels = list(itertools.islice(_of_kind(test.training, kind, test.training.numbers), training_count))
        on_test = LevelsReport({level: reports[level] for level in numbers}) if reports else score_on(numbers).result
        gap = on_test.gap
        training_gap = score_on(training_levels).result.gap if training_levels else math.nan
        kinds[kind] = KindGaps(gap=gap, training_gap=training_gap)
    worst_levels = _worst_levels(reports)
    by_level = {}
    for metric in METRICS_BY_LEVEL:
        by_level[metric] = [round(getattr(report, metric), 9) for report in reports.values()]
    return {"kinds": kinds, "worst_levels": worst_levels, "by_level": by_level}


def on_first_levels(score: Score, test: TestLevels) -> Score:
    """Return a score that was taken on more test levels, cut down to the first `test.count` of each kind.

    Only the test gaps, `METRICS_BY_LEVEL` and the worst levels change.
    """
    tables = {}  # for each metric, a row for each kind and a column for each level
    for metric, values in score["by_level"].items():
        tables[metric] = np.reshape(values, (len(test.by_kind), -1))[:, : test.count]
    # Returns are negative, so the ratio is above 1 for a policy that is worse than the best.
    gaps = tables["expected_return"].sum(axis=1) / tables["best_return"].sum(axis=1) - 1
    kinds = {}
    for (kind, _), gap in zip(test.by_kind, gaps.tolist(), strict=True):
        kinds[kind] = score["kinds"][kind] | {"gap": max(0.0, gap)}
    means: Any = {metric: float(table.mean()) for metric, table in tables.items()}

    restricted = score.copy()
    restricted.update(means)
    restricted["gap"] = max(0.0, means["expected_return"] / means["best_return"] - 1)
    restricted["kinds"] = kinds
    restricted["worst_levels"] = [worst for worst in score["worst_levels"] if worst["level"] in test.numbers]
    return restricted


def _worst_levels(reports: dict[int, Report]) -> list[WorstLevel]:
    """List the levels on which the most return is lost, each with its costliest mistake."""
    ranked = sorted(reports, key=lambda level: reports[level].expected_return - reports[level].best_return)
    worst = []
    for level in ranked[:WORST_LEVELS]:
        for mistake in reports[level].lost_rounds().worst(1):
            worst.append(WorstLevel(level=level, gap=reports[level].gap, mistake=mistake.as_dict()))
    return worst


def _levels_with_new_walls(levels: LevelSet, kind: str, count: int) -> list[int]:
    """Find `count` levels whose walls no training level has, or fewer if such levels are too rare."""
    training_boards = _boards(levels)
    chosen: list[int] = []
    for tried, level in enumerate(_candidates(levels, kind)):
        walls, _ = _board(levels, level)
        if walls.tobytes() not in training_boards:
            chosen.append(level)
        if len(chosen) == count or tried > CANDIDATES_PER_LEVEL * (len(chosen) + 10):
            break
    return chosen


def _candidates(levels: LevelSet, kind: str) -> Iterator[int]:
    """Yield, without end, the numbers of the levels of a kind that lie beyond the training levels."""
    return _of_kind(levels, kind, itertools.count(levels.first_unseen))


def _of_kind(levels: LevelSet, kind: str, numbers: Iterable[int]) -> Iterator[int]:
    """Yield the numbers of the levels of this kind or, for a set of given corrals, all the numbers."""
    return (level for level in numbers if levels.corrals or levels.kinds[level % len(levels.kinds)] == kind)


def _count_layouts(levels: LevelSet, numbers: Sequence[int]) -> Layouts:
    boards = [_board(levels, level) for level in numbers]
    training_boards = _boards(levels)
    mirrored = 0
    mirrored_with_pens = 0
    for board in boards:
        images = [(walls.tobytes(), pens.tobytes()) for walls, pens in _symmetries(board)]
        mirrored += any(walls in training_boards for walls, _ in images)
        mirrored_with_pens += any(pens in training_boards.get(walls, ()) for walls, pens in images)
    distinct_walls = {walls.tobytes() for walls, _ in boards}
    return Layouts(len(distinct_walls), mirrored, mirrored_with_pens)


def _symmetries(board: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the board in each rotation and reflection that keeps its shape."""
    for side in (board, board[:, ::-1]):
        for quarter_turns in range(4):
            image = np.rot90(side, quarter_turns, axes=(1, 2))
            if image.shape == board.shape:
                yield image


def _board(levels: LevelSet, level: int) -> np.ndarray:
    """Return a level's grid of walls and its grid of pens, stacked in that order."""
    corral = levels.game_at(level).corral
    return np.stack([corral.walls, corral.pens])


@lru_cache(maxsize=1)
def _boards(levels: LevelSet) -> dict[bytes, set[bytes]]:
    """Map the walls of each training level to the pens that go with them."""
    boards: dict[bytes, set[bytes]] = {}
    for level in levels.numbers:
        walls, pens = _board(levels, level)
        boards.setdefault(walls.tobytes(), set()).add(pens.tobytes())
    return boards
