"""The states in which episodes begin. A state is hopeless if its T* is infinite."""

from functools import lru_cache
from typing import Any

import numpy as np

from rodeo_env.core import Game
from rodeo_env.solver import hopeless_states
from rodeo_env.utils import InputError, flag, require_memory


class Starts:
    """A game's start states: the corral's own or, if `random`, every unfinished state that is not hopeless.

    With a `random_share` below 1, `states` also repeats the corral's own start, to fill the rest of the share.
    """

    def __init__(self, game: Game, random: bool, random_share: float = 1.0) -> None:
        self.game = game
        self.random = flag("random_start", random)
        self._random_share = random_share
        self.states = _hopeful_states(game) if random else np.array([game.start])
        if not len(self.states):
            raise InputError("random_start needs a state that is not hopeless, and this game has none")
        if random and random_share < 1:
            repeats = round(len(self.states) * (1 - random_share) / random_share)
            self.states = np.append(self.states, np.full(repeats, game.start))

    def choose(self, options: dict[str, Any] | None) -> np.ndarray:
        """Return the states that a reset with these options picks among, uniformly. Bad options raise `InputError`."""
        if options is not None and not isinstance(options, dict):
            raise InputError(f"options must be a dict, not {options!r}")
        if not options:
            return self.states
        for key in options:
            if key not in ("bull", "robot"):
                raise InputError(f"unknown reset option {key!r}; the options are 'bull' and 'robot'")

        game = self.game
        if not self.random or len(options) == 2:
            bull = options.get("bull", game.corral.bull)
            robot = options.get("robot", game.corral.robot)
            game.locate_start(bull, robot)  # raises if no episode may start there
            return np.array([game.encode(bull, robot)])

        # One player is placed, and the other starts at random.
        [(player, cell)] = options.items()
        bulls, robots = game.split(self.states)
        player_cells = robots if player == "robot" else bulls
        matching = self.states[player_cells == game.cell_number(cell, player)]
        if not len(matching):
            raise InputError(f"no random start has the {player} on {cell!r}; give both the 'bull' and 'robot' options")
        return matching

    def __reduce__(self) -> tuple[Any, ...]:
        return Starts, (self.game, self.random, self._random_share)


@lru_cache(maxsize=4)
def _hopeful_states(game: Game) -> np.ndarray:
    """Return the numbers of the states that are neither finished nor hopeless."""
    require_memory(10 * game.n_states, f"random_start over {game.n_states:,} states")
    is_hopeful = ~hopeless_states(game).reshape(game.n_cells, -1)  # a row for each bull cell
    is_hopeful[game.pens] = False
    return np.flatnonzero(is_hopeful)
