"""The levels on which an agent is tested after training on a set, and its score there."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.scoring.scores import Evaluation, score_policy
from rodeo_agents.user_code import BoundPolicy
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


class Layouts(NamedTuple):
    """Counts among the test levels of one kind."""

    distinct: int  # by their walls
    mirrored: int  # that have the walls of a training level, as they are or mirrored or turned
    mirrored_with_pens: int


@dataclass(frozen=True)
class TestLevels:
    training: LevelSet
    count: int  # of each kind
    by_kind: tuple[tuple[str, tuple[int, ...]], ...]
    repeating: tuple[str, ...]  # the kinds whose test levels may have the walls of a training level
    layouts: tuple[Layouts, ...] = ()  # for each kind of generated level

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
    seen, by_kind, repeating = _boards(levels), [], []
    for kind in dict.fromkeys(levels.kinds):
        fresh: list[int] = []
        for tried, level in enumerate(_of_kind(levels, kind, itertools.count(levels.first_unseen))):
            if _board(levels, level)[0].tobytes() not in seen:
                fresh.append(level)
            if len(fresh) == count or tried > CANDIDATES_PER_LEVEL * (len(fresh) + 10):
                break
        if len(fresh) < count:
            repeating.append(kind)
            fresh = list(itertools.islice(_of_kind(levels, kind, itertools.count(levels.first_unseen)), count))
        by_kind.append((kind, tuple(fresh)))
    return TestLevels(
        levels, count, tuple(by_kind), tuple(repeating), tuple(_layouts(levels, own) for _, own in by_kind)
    )


def score_on_levels(built: BoundPolicy, numbers: Sequence[int], limit: int, **keywords: Any) -> Evaluation:
    """Through the wrappers that it was trained under, with other levels inside them."""
    with ExitStack() as undo:
        for base in WrappedEnv(built.env).bases:
            undo.callback(setattr, base, "level_set", base.level_set)
            base.level_set = replace(base.level_set, numbers=tuple(numbers))
        return score_policy(built, None, limit, **keywords)


def by_kind(test: TestLevels, whole: Evaluation, score: Callable[[Sequence[int]], Evaluation]) -> dict[str, Any]:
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


def on_first_levels(score: dict[str, Any], test: TestLevels) -> dict[str, Any]:
    """A score that was taken on more test levels of each kind, as it is on these."""
    first = {
        name: np.reshape(each, (len(test.by_kind), -1))[:, : test.count] for name, each in score["by_level"].items()
    }
    gaps = first["expected_return"].sum(axis=1) / first["best_return"].sum(axis=1) - 1
    kinds = {
        kind: score["kinds"][kind] | {"gap": max(0.0, gap)}
        for (kind, _), gap in zip(test.by_kind, gaps.tolist(), strict=True)
    }
    means = {name: float(each.mean()) for name, each in first.items()}
    worst = [each for each in score["worst_levels"] if each["level"] in test.numbers]
    return (
        score
        | means
        | {"gap": max(0.0, means["expected_return"] / means["best_return"] - 1), "kinds": kinds, "worst_levels": worst}
    )


def _of_kind(levels: LevelSet, kind: str, numbers: Any) -> Iterator[int]:
    return (level for level in numbers if levels.corrals or levels.kinds[level % len(levels.kinds)] == kind)


def _layouts(levels: LevelSet, numbers: Sequence[int]) -> Layouts:
    boards, seen, mirrored, with_pens = [_board(levels, level) for level in numbers], _boards(levels), 0, 0
    for board in boards:
        turns = [np.rot90(each, turn, (1, 2)) for each in (board, board[:, ::-1]) for turn in range(4)]
        images = [each for each in turns if each.shape == board.shape]
        mirrored += any(image[0].tobytes() in seen for image in images)
        with_pens += any(image[1].tobytes() in seen.get(image[0].tobytes(), ()) for image in images)
    return Layouts(len({board[0].tobytes() for board in boards}), mirrored, with_pens)


def _board(levels: LevelSet, level: int) -> np.ndarray:
    corral = levels.game_at(level).corral
    return np.stack([corral.walls, corral.pens])


@lru_cache(maxsize=1)
def _boards(levels: LevelSet) -> dict[bytes, set[bytes]]:
    """By the walls of each training level, the pens that go with them."""
    boards: dict[bytes, set[bytes]] = {}
    for walls, pens in (_board(levels, level) for level in levels.numbers):
        boards.setdefault(walls.tobytes(), set()).add(pens.tobytes())
    return boards
