"""Who plays in `rodeo watch`, and for how long."""

import math
from collections.abc import Sequence
from contextlib import suppress

from rodeo_agents.choice import Chosen
from rodeo_agents.own import OwnAgent
from rodeo_env.adapters import Player
from rodeo_env.core import Game
from rodeo_env.evaluation import SHORTEST_LIMIT, time_limit
from rodeo_env.heuristics import Estimate
from rodeo_env.solver import Progress, Solution, cached_solution
from rodeo_env.utils import TooLargeError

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
        policy, env = chosen.build(self._game, self._limit, self._seed)
        return Player(env, policy, self._limit, self._seed + 1)


def episode_limit(game: Game, progress: Progress | None = None) -> int:
    """`time_limit`, or where that is out of quick reach, a generous multiple of the mean."""
    mean = Estimate(game)(game.corral.bull, game.corral.robot)
    with suppress(TooLargeError):
        mean = cached_solution(game, progress).t_star
        if mean < math.inf and game.n_states <= MOST_STATES_FOR_EXACT_LIMIT:
            return time_limit(game)
    return SHORTEST_LIMIT if mean == math.inf else max(SHORTEST_LIMIT, round(LIMIT_IN_MEANS * mean))
