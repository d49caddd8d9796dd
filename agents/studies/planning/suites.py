"""The games or levels that a study is made on. A suite never changes, so that results on it can be compared."""

from collections.abc import Sequence
from typing import Any

from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, one_of, whole_number

SUITE_NAMES = ("core", "unseen")
CORE: list[dict[str, Any]] = [
    *({"corral": name} for name in ("two-pens", "small", "classic", "rooms", "maze", "decoy", "spiral", "classic-25")),
    {"corral": "classic", "lethal": True},
    {"corral": "classic", "temper": 0.8},
]
PUBLISHED_BUDGETS = (100_000, 1_000_000)  # on the core suite, beside each learner's default
UNSEEN: dict[str, Any] = {"num_levels": 20_000, "size": 11, "kind": ("open", "rooms", "maze")}


def games_of(
    corrals: Sequence[Any] | None,
    rules: dict[str, Any],
    suite: str | None,
    levels: int | None = None,
    **level_options: Any,
) -> list[Game] | LevelSet:
    """Return the games or the set of levels that the options of `compare` ask for, or refuse options that conflict.

    `level_options` are `size` and `kind`, where None means that the option was left out.
    """
    level_options = {name: value for name, value in level_options.items() if value is not None}
    if suite is not None:
        if corrals is not None or Game(**rules) != Game() or levels is not None or level_options:
            raise InputError("--suite sets the corrals and the rules, so leave those out")
        if one_of("suite", suite, SUITE_NAMES) == "core":
            return [Game(**keywords) for keywords in CORE]
        return LevelSet.of(**UNSEEN)
    if levels is not None:
        if corrals is not None:
            raise InputError("--levels trains on generated corrals, so it takes no --corral; use --size and --kind")
        return LevelSet.of(whole_number("--levels", levels, 1), 0, **level_options, **rules)
    if level_options:
        raise InputError("--size and --kind describe generated corrals, so they need --levels")
    if corrals is None:
        corrals = ["classic"]
    return [corral if isinstance(corral, Game) else Game(corral, **rules) for corral in corrals]
