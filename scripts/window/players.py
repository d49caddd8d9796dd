"""The agents that play in `rodeo watch`, and the limit on an episode's length."""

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
    """A proxy for a `Player` that lives in the process of a user's file."""

    def __init__(self, agent: UserAgent, game: Game, limit: int, seed: int, supervisor: Supervisor) -> None:
        self._name = agent.name
        self._supervisor = supervisor
        supervisor.begin(Job(agent, partial(_serve, game, limit), seed))
        self._call()

    def begin(self, seed: int) -> None:
        """Start an episode with this seed."""
        self._call("begin", seed)

    def next_round(self) -> Round | None:
        """Play one round and return it, or return None if the env has cut the episode off."""
        return self._call("next_round")

    def preview(self, states: np.ndarray, rounds_done: int) -> np.ndarray | None:
        """Return the agent's action probabilities in these states, or None if it has memory or samples."""
        return self._call("preview", states, rounds_done)

    def _call(self, method: str | None = None, *arguments: object) -> Any:
        """Call a method of the remote player and return its result. With no method, wait until it is ready."""
        try:
            if method is None:
                return self._supervisor.result()
            return self._supervisor.ask((method, arguments))
        except RunFailed as failed:
            raise as_error(self._name, failed.failure) from None


AnyPlayer: TypeAlias = Player | UserPlayer


class Players:
    """A player for each chosen agent. The processes of users' files end when `processes` is closed."""

    def __init__(self, game: Game, chosen: Sequence[Chosen], seed: int, processes: ExitStack) -> None:
        self._game = game
        self._seed = seed
        self._processes = processes
        self.needs_solution = any(choice.agent == OPTIMAL for choice in chosen)
        self.titles = ["The optimal agent" if choice.agent == OPTIMAL else choice.title for choice in chosen]
        # An agent of the user's is built now, so that its errors come before any window. It may need the limit.
        has_user_agent = any(isinstance(choice.agent, UserAgent) for choice in chosen)
        self._limit = episode_limit(game) if has_user_agent else SHORTEST_LIMIT
        self._players = [None if choice.agent == OPTIMAL else self._make_player(choice) for choice in chosen]

    def ready(self, solution: Solution | None) -> Sequence[AnyPlayer] | None:
        """Return the players, or None while the optimal agent still waits for the solution.

        The first call with a solution makes the optimal agent's player.
        """
        if solution and None in self._players:
            self._players = [player or Player(self._game, solution, self._limit) for player in self._players]
        players = [player for player in self._players if player]
        return players if len(players) == len(self._players) else None

    def _make_player(self, chosen: Chosen) -> AnyPlayer:
        if isinstance(chosen.agent, UserAgent):
            supervisor = self._processes.enter_context(Supervisor())
            return UserPlayer(chosen.agent, self._game, self._limit, self._seed, supervisor)
        policy = chosen.ours(self._game, self._seed).policy
        return Player(self._game, policy, self._limit, self._seed + 1)


def _serve(game: Game, limit: int, program: Program, child: Child) -> None:
    """Call a `Player`'s methods as the window asks for them, until it closes. This runs in the agent's process."""
    bound = program.build(game, limit)
    require_watchable(bound, game.start, limit)
    player = Player(bound.env, bound.policy, limit, program.seed + 1, CallOptions(**bound.keywords))
    answer = None
    while True:
        child.tell(RESULT, answer)
        try:
            method, arguments = child.link.recv()
        except (EOFError, OSError):
            return
        answer = getattr(player, method)(*arguments)


def episode_limit(game: Game, progress: Progress | None = None) -> int:
    """Return the game's `time_limit` or, for a large game, a generous multiple of T* or of its estimate.

    This solves the game if it can. A hopeless start gets `SHORTEST_LIMIT`.
    """
    mean = Estimate(game)(game.corral.bull, game.corral.robot)
    with suppress(TooLargeError):
        mean = cached_solution(game, progress).t_star
        if mean < math.inf and game.n_states <= MOST_STATES_FOR_EXACT_LIMIT:
            return time_limit(game)
    if mean == math.inf:
        return SHORTEST_LIMIT
    return max(SHORTEST_LIMIT, round(LIMIT_IN_MEANS * mean))
