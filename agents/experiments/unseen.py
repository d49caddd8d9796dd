"""The levels on which an agent is tested after training on a set, and its score there."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from rodeo_agents.own import Built
from rodeo_agents.scoring import Score, score_policy
from rodeo_env.adapters import WrappedEnv
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import LevelsReport
from rodeo_env.utils import InputError

TEST_LEVELS, FEWEST_TEST_LEVELS, STEPS_PER_TEST_LEVEL = 1000, 10, 1000  # of each kind
TRAINING_LEVELS_SCORED, CURVE_LEVELS = 300, 15  # of each kind
MOST_TRAINING_LEVELS = 1_000_000
CANDIDATES_PER_LEVEL = 20  # a kind whose new layouts are rarer than one in this many has too few
WORST_LEVELS = 6
BY_LEVEL = ("expected_return", "best_return", "capped_rounds", "pen_rate")  # kept for each test level, in their order


@dataclass(frozen=True)
class TestLevels:
    training: LevelSet
    count: int  # of each kind
    by_kind: tuple[tuple[str, tuple[int, ...]], ...]
    repeating: tuple[str, ...]  # the kinds whose test levels may have the walls of a training level

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.first(self.count)

    def first(self, count: int) -> tuple[int, ...]:
        return tuple(level for _, levels in self.by_kind for level in levels[:count])


def usual_count(steps: int | None) -> int:
    """A trial with a small budget is scored on fewer levels, since the scoring would take far longer than it does."""
    return TEST_LEVELS if steps is None else max(FEWEST_TEST_LEVELS, min(TEST_LEVELS, steps // STEPS_PER_TEST_LEVEL))


def choose_test_levels(levels: LevelSet, count: int) -> TestLevels:
    """For each kind, the first levels from `first_unseen` whose walls no training level has."""
    if levels.corrals:
        return TestLevels(levels, len(levels.numbers), (("given", tuple(levels.numbers)),), ("given",))
    if len(levels.numbers) > MOST_TRAINING_LEVELS:
        raise InputError(f"test levels can be told from at most {MOST_TRAINING_LEVELS:,} training levels")
    seen, by_kind, repeating = _layouts(levels), [], []
    for kind in dict.fromkeys(levels.kinds):
        fresh: list[int] = []
        for tried, level in enumerate(_of_kind(levels, kind, itertools.count(levels.first_unseen))):
            fresh += [level] * (_walls(levels, level) not in seen)
            if len(fresh) == count or tried > CANDIDATES_PER_LEVEL * (len(fresh) + 10):
                break
        if len(fresh) < count:
            repeating.append(kind)
            fresh = list(itertools.islice(_of_kind(levels, kind, itertools.count(levels.first_unseen)), count))
        by_kind.append((kind, tuple(fresh)))
    return TestLevels(levels, count, tuple(by_kind), tuple(repeating))


def score_on_levels(built: Built, numbers: Sequence[int], limit: int, **keywords: Any) -> Score:
    """Through the wrappers that it was trained under, with other levels inside them."""
    with ExitStack() as undo:
        for base in WrappedEnv(built.env).bases:
            undo.callback(setattr, base, "level_set", base.level_set)
            base.level_set = replace(base.level_set, numbers=tuple(numbers))
        return score_policy(built, None, limit, **keywords)


def by_kind(test: TestLevels, whole: Score, score: Callable[[Sequence[int]], Score]) -> dict[str, Any]:
    """The gaps on the test levels and on training levels of each kind, and the worst test levels."""
    reports, kinds = whole.result.levels if isinstance(whole.result, LevelsReport) else {}, {}
    for kind, numbers in test.by_kind:
        most = min(test.count, TRAINING_LEVELS_SCORED)
        trained = list(itertools.islice(_of_kind(test.training, kind, test.training.numbers), most))
        tested = LevelsReport({level: reports[level] for level in numbers}) if reports else score(numbers).result
        kinds[kind] = {"gap": tested.gap, "training_gap": score(trained).result.gap if trained else math.nan}
    worst = sorted(reports, key=lambda level: reports[level].expected_return - reports[level].best_return)
    levels = [
        {"level": level, "gap": reports[level].gap, "mistake": mistake.as_dict()}
        for level in worst[:WORST_LEVELS]
        for mistake in reports[level].lost_rounds().worst(1)
    ]
    by_level = {name: [round(getattr(each, name), 9) for each in reports.values()] for name in BY_LEVEL}
    return {"kinds": kinds, "worst_levels": levels, "by_level": by_level}


def _of_kind(levels: LevelSet, kind: str, numbers: Any) -> Iterator[int]:
    return (level for level in numbers if levels.corrals or levels.kinds[level % len(levels.kinds)] == kind)


def _walls(levels: LevelSet, level: int) -> bytes:
    return levels.game_at(level).corral.walls.tobytes()


@lru_cache(maxsize=1)
def _layouts(levels: LevelSet) -> frozenset[bytes]:
    return frozenset(_walls(levels, level) for level in levels.numbers)
