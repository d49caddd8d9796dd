"""Where episodes begin."""

from functools import lru_cache
from typing import Any

import numpy as np

from rodeo_env.core import Game
from rodeo_env.solver import hopeless_states
from rodeo_env.utils import InputError, flag, require_memory


class Starts:
    """The corral's own start or, if `random`, every unfinished state that is not hopeless.

    A `random_share` below 1 repeats the corral's own start among those, to make up the rest.
    """

    def __init__(self, game: Game, random: bool, random_share: float = 1.0) -> None:
        self.game, self.random, self._random_share = game, flag("random_start", random), random_share
        self.states = _hopeful_states(game) if random else np.array([game.start])
        if not len(self.states):
            raise InputError("random_start needs a state that is not hopeless, and this game has none")
        if random and random_share < 1:
            repeats = round(len(self.states) * (1 - random_share) / random_share)
            self.states = np.append(self.states, np.full(repeats, game.start))

    def choose(self, options: dict[str, Any] | None) -> np.ndarray:
        """The states that a reset with these options picks among, uniformly."""
        if options is not None and not isinstance(options, dict):
            raise InputError(f"options must be a dict, not {options!r}")
        if not options:
            return self.states
        if unknown := [key for key in options if key not in ("bull", "robot")]:
            raise InputError(f"unknown reset option {unknown[0]!r}; the options are 'bull' and 'robot'")
        game = self.game
        bull, robot = options.get("bull", game.corral.bull), options.get("robot", game.corral.robot)
        if not self.random or len(options) == 2:
            game.locate_start(bull, robot)
            return np.array([game.encode(bull, robot)])
        [(who, cell)] = options.items()
        cells = game.split(self.states)[who == "robot"]
        matching = self.states[cells == game.cell_number(cell, who)]
        if not len(matching):
            raise InputError(f"no random start has the {who} on {cell!r}; give both cells")
        return matching

    def __reduce__(self) -> tuple[Any, ...]:
        return Starts, (self.game, self.random, self._random_share)


@lru_cache(maxsize=4)
def _hopeful_states(game: Game) -> np.ndarray:
    require_memory(10 * game.n_states, f"random_start over {game.n_states:,} states")
    hopeful = ~hopeless_states(game).reshape(game.n_cells, -1)
    hopeful[game.pens] = False
    return np.flatnonzero(hopeful)
