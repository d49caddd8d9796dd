"""Who plays in `rodeo watch`, and for how long."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from rodeo_agents.choice import Chosen
from rodeo_agents.own import OwnAgent, Program
from rodeo_env.adapters import Calling, Player
from rodeo_env.core import Game
from rodeo_env.envs import Round
from rodeo_env.evaluation import SHORTEST_LIMIT, time_limit
from rodeo_env.heuristics import Estimate
from rodeo_env.solver import Progress, Solution, cached_solution
from rodeo_env.utils import TooLargeError
from rodeo_scripts.cli.own import running

OPTIMAL = "value-iteration"
MOST_STATES_FOR_EXACT_LIMIT = 1_000_000
LIMIT_IN_MEANS = 15  # an exponential tail is below one in a million by then


class Players:
    def __init__(self, game: Game, chosen: Sequence[Chosen], seed: int) -> None:
        self._game, self._chosen, self._seed = game, chosen, seed
        self.needs_solution = any(each.agent == OPTIMAL for each in chosen)
        self.titles = ["The optimal agent" if each.agent == OPTIMAL else each.title for each in chosen]
        # An agent of the user's is built now, so that its errors come before any window. It may need the limit.
        is_own = any(isinstance(each.agent, OwnAgent) for each in chosen)
        self._limit = episode_limit(game) if is_own else SHORTEST_LIMIT
        self._players = [None if each.agent == OPTIMAL else self._player(each) for each in chosen]

    def ready(self, solution: Solution | None) -> Sequence[Player] | None:
        """None until they can all play."""
        if solution and None in self._players:
            self._players = [player or Player(self._game, solution, self._limit) for player in self._players]
        players = [player for player in self._players if player]
        return players if len(players) == len(self._players) else None

    def _player(self, chosen: Chosen) -> Player:
        if isinstance(chosen.agent, OwnAgent):
            return _OwnPlayer(Program(chosen.agent, self._seed), self._game, self._limit)
        return Player(self._game, chosen.ours(self._game, self._seed).policy, self._limit, self._seed + 1)


class _OwnPlayer(Player):
    """Two users' files take turns in one window, each in its own room."""

    def __init__(self, program: Program, game: Game, limit: int) -> None:
        self._running = partial(running, program)
        with self._running():
            built = program.build(game, limit)
            super().__init__(built.env, built.policy, limit, program.seed + 1, Calling(**built.keywords))

    def next_round(self) -> Round | None:
        with self._running():
            return super().next_round()

    def preview(self, states: np.ndarray, rounds_done: int) -> np.ndarray | None:
        with self._running():
            return super().preview(states, rounds_done)


def episode_limit(game: Game, progress: Progress | None = None) -> int:
    """`time_limit`, or where that is out of quick reach, a generous multiple of the mean."""
    mean = Estimate(game)(game.corral.bull, game.corral.robot)
    with suppress(TooLargeError):
        mean = cached_solution(game, progress).t_star
        if mean < math.inf and game.n_states <= MOST_STATES_FOR_EXACT_LIMIT:
            return time_limit(game)
    return SHORTEST_LIMIT if mean == math.inf else max(SHORTEST_LIMIT, round(LIMIT_IN_MEANS * mean))
