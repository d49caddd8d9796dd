"""What the agents of a study are trained and scored on: a game, or a set of levels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from rodeo_agents.studies.planning.listener import Listener
from rodeo_agents.studies.planning.unseen import TestLevels, choose_test_levels
from rodeo_env.core import Corral, Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import LIMIT_IN_OPTIMA, SHORTEST_LIMIT, require_room, time_limit
from rodeo_env.rules import OPTIONS
from rodeo_env.solver import cached_solution
from rodeo_env.utils import InputError, printable

WORKER_BYTES, BYTES_PER_STATE = 800 * 2**20, 1000


@dataclass(frozen=True)
class Task:
    """`label` is unique in its study, and `slug` is safe in a file's name."""

    game: Game  # for a set of levels, the first
    label: str
    slug: str
    t_star: float
    limit: int
    test: TestLevels | None = None

    @classmethod
    def of_levels(cls, levels: LevelSet, count: int) -> "Task":
        """`count` is of the test levels of each kind."""
        test = choose_test_levels(levels, count)
        t_star = fmean(cached_solution(levels.game_at(level)).t_star for level in test.numbers)
        limit = max(SHORTEST_LIMIT, math.ceil(LIMIT_IN_OPTIMA * min(t_star, 1e6)))
        word = "unseen" if not test.repeating else "test"
        return cls(
            levels.game_at(levels.numbers[0]),
            f"{len(test.numbers):,} {word} levels",
            f"{word}-levels",
            t_star,
            limit,
            test,
        )

    @property
    def source(self) -> Game | LevelSet:
        """What is trained on."""
        return self.test.training if self.test else self.game

    @cached_property
    def identity(self) -> dict[str, Any]:
        return self.source.keywords | ({"test_levels": self.test.count} if self.test else {}) | {"limit": self.limit}


def tasks_of(games: Sequence[Game], listener: Listener) -> list[Task]:
    """Solve each game, refusing one that is hopeless or too large before any training."""
    if len(set(games)) < len(games):
        raise InputError("the same corral is given twice")
    for game in games:
        require_room(game)
    tasks: list[Task] = []
    for number, game in enumerate(games, 1):
        progress = listener.solving(game)
        t_star = cached_solution(game, progress).t_star
        # Games on one corral are told apart by the rules in which they differ from the first.
        first = next(other for other in games if other.corral == game.corral)
        changes = [game.describe_option(name) for name in OPTIONS if getattr(game, name) != getattr(first, name)]
        label = printable(game.corral.name)
        if changes:
            label += f" ({', '.join(changes)})"
        slug = slug_of(label) or "corral"
        while slug in [task.slug for task in tasks]:
            label, slug = f"{label} ({number})", f"{slug}-{number}"
        tasks.append(Task(game, label, slug, t_star, time_limit(game, progress=progress)))
    return tasks


def source_in(identity: dict[str, Any], corral_name: str) -> Game | LevelSet:
    keywords = {name: value for name, value in identity.items() if name not in ("limit", "test_levels")}
    if "num_levels" in keywords:
        return LevelSet.of(**keywords)
    return Game(**keywords | {"corral": Corral(keywords["corral"], corral_name)})


def run_bytes(game: Game) -> int:
    """About the most memory that one run takes."""
    return WORKER_BYTES + BYTES_PER_STATE * game.n_states


def slug_of(label: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:60]
