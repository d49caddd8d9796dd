"""Fixed lists of games to report on. A suite never changes, so that results on it can be compared."""

from typing import Any

from rodeo_env.core import Game
from rodeo_env.utils import one_of

SUITES: dict[str, list[dict[str, Any]]] = {
    "core": [
        *(
            {"corral": name}
            for name in ("two-pens", "small", "classic", "rooms", "maze", "decoy", "spiral", "classic-25")
        ),
        {"corral": "classic", "lethal": True},
        {"corral": "classic", "temper": 0.8},
    ]
}


def suite_games(name: str) -> list[Game]:
    return [Game(**keywords) for keywords in SUITES[one_of("suite", name, SUITES)]]
