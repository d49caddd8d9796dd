"""Who plays in `rodeo watch`, and for how long."""

import math
from collections.abc import Sequence
from contextlib import suppress

from rodeo_agents.base import Agent
from rodeo_agents.baselines import ValueIterationAgent
from rodeo_agents.registry import AGENTS, agent_class
from rodeo_env.core import Game
from rodeo_env.evaluation import SHORTEST_LIMIT, time_limit
from rodeo_env.heuristics import Estimate
from rodeo_env.solver import Progress, Solution, cached_solution
from rodeo_env.utils import TooLargeError

OPTIMAL = ValueIterationAgent.kind
MOST_STATES_FOR_EXACT_LIMIT = 1_000_000
LIMIT_IN_MEANS = 15  # an exponential tail is below one in a million by then


class Cast:
    def __init__(self, game: Game, chosen: Sequence[Agent | str], names: Sequence[str], seed: int) -> None:
        self._game = game
        self.needs_solution = OPTIMAL in chosen
        self._agents = [
            agent_class(agent)(game, seed=seed + 1) if isinstance(agent, str) and agent != OPTIMAL else agent
            for agent in chosen
        ]
        self.titles = [
            f"{AGENTS[agent.kind].title} ({name})"
            if isinstance(agent, Agent)
            else "The optimal agent" if agent == OPTIMAL else AGENTS[agent].title
            for agent, name in zip(chosen, names, strict=True)
        ]  # fmt: skip

    def agents(self, solution: Solution | None) -> Sequence[Agent] | None:
        """None until they can all play."""
        if solution and OPTIMAL in self._agents:
            optimal = ValueIterationAgent(self._game, solution)
            self._agents = [optimal if agent == OPTIMAL else agent for agent in self._agents]
        ready = [agent for agent in self._agents if isinstance(agent, Agent)]
        return ready if len(ready) == len(self._agents) else None


def episode_limit(game: Game, progress: Progress | None = None) -> int:
    """`time_limit`, or where that is out of quick reach, a generous multiple of the mean."""
    mean = Estimate(game)(game.corral.bull, game.corral.robot)
    with suppress(TooLargeError):
        mean = cached_solution(game, progress).t_star
        if mean < math.inf and game.n_states <= MOST_STATES_FOR_EXACT_LIMIT:
            return time_limit(game)
    return SHORTEST_LIMIT if mean == math.inf else max(SHORTEST_LIMIT, round(LIMIT_IN_MEANS * mean))
