"""Each agent's place in the plots' palettes. It is stored with a redrawn study, so that the agent keeps its colour."""

import itertools
import zlib
from collections.abc import Iterable
from dataclasses import replace

from rodeo_agents.studies.planning.agent_specs import AgentSpec

COLOURS = 8  # in each palette
USUAL_PLACES = {
    "q-learning": 0,
    "ppo": 1,
    "levels-ppo": 1,
    "heuristic": 2,
    "value-iteration": 3,
    "planner": 4,
    "dqn": 5,
    "random": 6,
}
REFERENCE_KINDS = ("heuristic", "random", "value-iteration", "planner")


def is_reference(spec: AgentSpec) -> bool:
    """Tell whether an agent is there for others to be measured against. Those have a palette of their own."""
    return spec.is_published or spec.kind in REFERENCE_KINDS


def placed(specs: Iterable[AgentSpec]) -> dict[str, AgentSpec]:
    """Give each agent, by its name, the place that it wants or else the next that is free."""
    agents = {each.name: each for each in specs}
    taken: dict[bool, set[int]] = {True: set(), False: set()}
    for agent in sorted(agents.values(), key=_turn):
        in_use = taken[is_reference(agent)]
        wanted = _wanted(agent)
        in_palette = ((wanted + step) % COLOURS for step in range(COLOURS))
        choices = itertools.chain([wanted], in_palette, itertools.count(COLOURS))
        place = next(place for place in choices if place not in in_use)
        in_use.add(place)
        agents[agent.name] = replace(agent, palette_place=place)
    return agents


def _turn(agent: AgentSpec) -> tuple[bool, bool, bool, str]:
    """Order the agents so that neither the order of the rows, their new names nor baselines change their places."""
    return agent.palette_place is None, agent.is_published, agent.kind is not None, agent.family + agent.suffix


def _wanted(agent: AgentSpec) -> int:
    if agent.palette_place is not None:
        return agent.palette_place
    by_name = zlib.crc32(ascii(agent.family + agent.suffix).encode()) % COLOURS
    return USUAL_PLACES.get(agent.kind or "", by_name)
