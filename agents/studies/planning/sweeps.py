"""Sweeps, which turn one agent into several arms that differ in their settings."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_env.utils import InputError, is_tensor

MOST_ARMS = 1000

Grid = dict[str, list[Any]]  # for each swept setting of one agent, the values to try


def arms_of(agents: list[AgentSpec], sweep: Mapping[str, Sequence[Any]]) -> list[AgentSpec]:
    """Return an arm of each agent for each combination of the swept settings that it has.

    A key such as `width` applies to every agent with that setting, and `ppo.width` to `ppo` alone.
    """
    grids = _grids(agents, sweep)
    arm_count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if arm_count > MOST_ARMS:
        raise InputError(
            f"a study can have at most {MOST_ARMS:,} arms (combinations of swept values); sweep fewer values"
        )
    arms = []
    for agent, grid in zip(agents, grids, strict=True):
        for combination in itertools.product(*grid.values()):
            setting = dict(zip(grid, combination, strict=True))
            arms.append(agent.with_setting(setting))
    return arms


def _grids(agents: list[AgentSpec], sweep: Mapping[str, Sequence[Any]]) -> list[Grid]:
    """Return each agent's part of the sweep."""
    grids: list[Grid] = [{} for _ in agents]
    for key, given_values in sweep.items():
        family, _, name = key.rpartition(".")
        name = name.replace("-", "_")
        values = _distinct_values(key, given_values)
        affected = [
            grid
            for agent, grid in zip(agents, grids, strict=True)
            if agent.can_sweep(name) and family in ("", agent.family)
        ]
        if not affected:
            raise InputError(f"no agent here has a setting or a keyword {key!r} to sweep")
        for grid in affected:
            if name in grid:
                raise InputError(f"{name} is swept twice; give all of its values at once")
            grid[name] = values
    return grids


def _distinct_values(key: str, given: Any) -> list[Any]:
    """Return the values of one swept setting as plain Python values, without repeats, or refuse them."""
    values = []
    if isinstance(given, Iterable) and not isinstance(given, str):
        values = [
            value.item() if isinstance(value, np.generic | np.ndarray) or is_tensor(value) else value for value in given
        ]
    if not values or not all(isinstance(value, int | float | str | None) for value in values):
        raise InputError(f"the sweep of {key} needs a list of numbers or words, not {given!r:.60}")
    return list(dict.fromkeys(values))
