"""A user's own agent: how it is named, how its code is run, and how it is built into a policy."""

from rodeo_agents.own.agent import DEFAULT_NAME, DEFAULT_STEPS, FORMS, SUFFIXES, OwnAgent
from rodeo_agents.own.doubts import is_main_guard
from rodeo_agents.own.envs import Envs
from rodeo_agents.own.errors import Failure, explain
from rodeo_agents.own.program import GIVEN, Built, Program
from rodeo_agents.own.sources import python_of

__all__ = [
    "DEFAULT_NAME",
    "DEFAULT_STEPS",
    "FORMS",
    "GIVEN",
    "SUFFIXES",
    "Built",
    "Envs",
    "Failure",
    "OwnAgent",
    "Program",
    "explain",
    "is_main_guard",
    "python_of",
]
