"""Each agent's place in the plots' palettes. `rodeo report` stores it, so that the agent keeps its colour.

`styles` turns a place into a colour and a marker. It loads Matplotlib, which this module must not.
"""

import itertools
import zlib
from collections.abc import Iterable
from dataclasses import replace

from rodeo_agents.studies.planning.agent_specs import AgentSpec

PALETTE_SIZE = 8
# The place that each built-in agent has unless it is taken.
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
    """Return the specs by name, each with a `palette_place`: its preferred one, or else the next that is free."""
    by_name = {spec.name: spec for spec in specs}
    reference_places: set[int] = set()
    other_places: set[int] = set()
    for spec in sorted(by_name.values(), key=_choosing_order):
        taken = reference_places if is_reference(spec) else other_places
        place = _first_free_place(_preferred_place(spec), taken)
        taken.add(place)
        by_name[spec.name] = replace(spec, palette_place=place)
    return by_name


def _choosing_order(spec: AgentSpec) -> tuple[bool, bool, bool, str]:
    """Return a sort key under which neither the order of the rows, new names nor baselines change agents' places."""
    # False sorts first: agents with a stored place choose first, then unpublished ones, then a user's before ours.
    return spec.palette_place is None, spec.is_published, spec.kind is not None, spec.family + spec.suffix


def _preferred_place(spec: AgentSpec) -> int:
    """Return an agent's stored place, or else the usual one for its kind, or else one made from its name."""
    if spec.palette_place is not None:
        return spec.palette_place
    if spec.kind in USUAL_PLACES:
        return USUAL_PLACES[spec.kind]
    name_hash = zlib.crc32(ascii(spec.family + spec.suffix).encode())
    return name_hash % PALETTE_SIZE


def _first_free_place(preferred: int, taken: set[int]) -> int:
    """Try the preferred place, then the rest of the palette from there on, and then the places past its end."""
    in_palette = [(preferred + step) % PALETTE_SIZE for step in range(PALETTE_SIZE)]
    candidates = itertools.chain([preferred], in_palette, itertools.count(PALETTE_SIZE))
    return next(place for place in candidates if place not in taken)
