"""Who plays in `rodeo watch`, and for how long."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rodeo_agents.scoring.choice import Chosen
from rodeo_agents.scoring.scores import require_watchable
from rodeo_agents.user_code import RESULT, Child, Job, Program, RunFailed, Supervisor, UserAgent
from rodeo_env.adapters import CallOptions, Player
from rodeo_env.core import Game
from rodeo_env.envs import Round
from rodeo_env.evaluation import SHORTEST_LIMIT, time_limit
from rodeo_env.heuristics import Estimate
from rodeo_env.solver import Progress, Solution, cached_solution
from rodeo_env.utils import TooLargeError
from rodeo_scripts.cli.failures import as_error

OPTIMAL = "value-iteration"
MOST_STATES_FOR_EXACT_LIMIT = 1_000_000
LIMIT_IN_MEANS = 15  # an exponential tail is below one in a million by then


class UserPlayer:
    """A `Player` that lives in the process of a user's file."""

    def __init__(self, agent: UserAgent, game: Game, limit: int, seed: int, supervisor: Supervisor) -> None:
        self._name, self._supervisor = agent.name, supervisor
        supervisor.begin(Job(agent, partial(_serve, game, limit), seed))
        self._call()

    def begin(self, seed: int) -> None:
        self._call("begin", seed)

    def next_round(self) -> Round | None:
        return self._call("next_round")

    def preview(self, states: np.ndarray, rounds_done: int) -> np.ndarray | None:
        return self._call("preview", states, rounds_done)

    def _call(self, method: str | None = None, *arguments: object) -> Any:
        """With no method, it waits until the player is ready."""
        try:
            return self._supervisor.ask((method, arguments)) if method else self._supervisor.result()
        except RunFailed as failed:
            raise as_error(self._name, failed.failure) from None


AnyPlayer: TypeAlias = Player | UserPlayer


class Players:
    """The processes of users' files end when `processes` is closed."""

    def __init__(self, game: Game, chosen: Sequence[Chosen], seed: int, processes: ExitStack) -> None:
        self._game, self._seed, self._processes = game, seed, processes
        self.needs_solution = any(each.agent == OPTIMAL for each in chosen)
        self.titles = ["The optimal agent" if each.agent == OPTIMAL else each.title for each in chosen]
        # An agent of the user's is built now, so that its errors come before any window. It may need the limit.
        is_own = any(isinstance(each.agent, UserAgent) for each in chosen)
        self._limit = episode_limit(game) if is_own else SHORTEST_LIMIT
        self._players = [None if each.agent == OPTIMAL else self._player(each) for each in chosen]

    def ready(self, solution: Solution | None) -> Sequence[AnyPlayer] | None:
        """None until they can all play."""
        if solution and None in self._players:
            self._players = [player or Player(self._game, solution, self._limit) for player in self._players]
        players = [player for player in self._players if player]
        return players if len(players) == len(self._players) else None

    def _player(self, chosen: Chosen) -> AnyPlayer:
        if isinstance(chosen.agent, UserAgent):
            supervisor = self._processes.enter_context(Supervisor())
            return UserPlayer(chosen.agent, self._game, self._limit, self._seed, supervisor)
        return Player(self._game, chosen.ours(self._game, self._seed).policy, self._limit, self._seed + 1)


def _serve(game: Game, limit: int, program: Program, child: Child) -> None:
    """In the agent's own process: call a `Player`'s methods as the window asks for them, until that closes."""
    built = program.build(game, limit)
    require_watchable(built, game.start, limit)
    player = Player(built.env, built.policy, limit, program.seed + 1, CallOptions(**built.keywords))
    answer = None
    while True:
        child.tell(RESULT, answer)
        try:
            method, arguments = child.link.recv()
        except (EOFError, OSError):
            return
        answer = getattr(player, method)(*arguments)


def episode_limit(game: Game, progress: Progress | None = None) -> int:
    """`time_limit`, or where that is out of quick reach, a generous multiple of the mean."""
    mean = Estimate(game)(game.corral.bull, game.corral.robot)
    with suppress(TooLargeError):
        mean = cached_solution(game, progress).t_star
        if mean < math.inf and game.n_states <= MOST_STATES_FOR_EXACT_LIMIT:
            return time_limit(game)
    return SHORTEST_LIMIT if mean == math.inf else max(SHORTEST_LIMIT, round(LIMIT_IN_MEANS * mean))
