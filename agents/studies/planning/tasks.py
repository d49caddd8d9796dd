"""Tasks, on which the agents of a study are trained and scored. Each is a game, or a set of levels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from rodeo_agents.studies.planning.listener import Listener
from rodeo_agents.studies.planning.unseen import TestLevels, choose_test_levels
from rodeo_agents.studies.records import GameIdentity
from rodeo_env.core import Corral, Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import LIMIT_IN_OPTIMA, SHORTEST_LIMIT, require_room, time_limit
from rodeo_env.rules import OPTIONS
from rodeo_env.solver import cached_solution
from rodeo_env.utils import InputError, printable

WORKER_BYTES = 800 * 2**20  # of memory, whatever the game
BYTES_PER_STATE = 1000
LONGEST_SLUG = 60


@dataclass(frozen=True)
class Task:
    """A game or a set of levels, with its names in a study and the time limit under which it is scored."""

    game: Game  # for a set of levels, the first training level
    label: str  # unique in its study
    slug: str  # safe in a file's name
    t_star: float  # the expected rounds of the best play; for a set of levels, the mean over the test levels
    limit: int
    test: TestLevels | None = None  # only for a set of levels

    @classmethod
    def of_levels(cls, levels: LevelSet, count: int) -> "Task":
        """Make the task of training on a set of levels, choosing and solving `count` test levels of each kind."""
        test = choose_test_levels(levels, count)
        t_star = fmean(cached_solution(levels.game_at(level)).t_star for level in test.numbers)
        limit = max(SHORTEST_LIMIT, math.ceil(LIMIT_IN_OPTIMA * min(t_star, 1e6)))
        adjective = "test" if test.repeating else "unseen"
        return cls(
            game=levels.game_at(levels.numbers[0]),
            label=f"{len(test.numbers):,} {adjective} levels",
            slug=f"{adjective}-levels",
            t_star=t_star,
            limit=limit,
            test=test,
        )

    @property
    def source(self) -> Game | LevelSet:
        """The game or the set of levels that agents train on."""
        return self.test.training if self.test else self.game

    @cached_property
    def identity(self) -> GameIdentity:
        """Everything about the task that could change a run's result."""
        identity = dict(self.source.keywords)
        if self.test:
            identity["test_levels"] = self.test.count
        identity["limit"] = self.limit
        return identity


def tasks_of(games: Sequence[Game], listener: Listener) -> list[Task]:
    """Solve each game and return its task, refusing one that is hopeless or too large before any training."""
    if len(set(games)) < len(games):
        raise InputError("the same corral is given twice")
    for game in games:
        require_room(game)
    tasks: list[Task] = []
    for number, game in enumerate(games, 1):
        progress = listener.solving(game)
        t_star = cached_solution(game, progress).t_star
        label = _label(game, games)
        slug = slug_of(label) or "corral"
        while slug in [task.slug for task in tasks]:
            label = f"{label} ({number})"
            slug = f"{slug}-{number}"
        tasks.append(Task(game, label, slug, t_star, time_limit(game, progress=progress)))
    return tasks


def _label(game: Game, games: Sequence[Game]) -> str:
    """Name a game by its corral, and by the rules in which it differs from the first game on that corral."""
    first = next(other for other in games if other.corral == game.corral)
    changes = [game.describe_option(name) for name in OPTIONS if getattr(game, name) != getattr(first, name)]
    label = printable(game.corral.name)
    if changes:
        label += f" ({', '.join(changes)})"
    return label


def source_in(identity: GameIdentity, corral_name: str) -> Game | LevelSet:
    """Return the game or the set of levels that a task's stored identity describes."""
    keywords = {name: value for name, value in identity.items() if name not in ("limit", "test_levels")}
    if "num_levels" in keywords:
        return LevelSet.of(**keywords)
    keywords["corral"] = Corral(keywords["corral"], corral_name)
    return Game(**keywords)


def run_bytes(game: Game) -> int:
    """Estimate the most memory that one run on this game takes."""
    return WORKER_BYTES + BYTES_PER_STATE * game.n_states


def slug_of(label: str) -> str:
    """Return a label in lower-case letters, digits and hyphens, which is safe in a file's name and may be empty."""
    return re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:LONGEST_SLUG]
