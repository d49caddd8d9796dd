"""Agents for Rodeo. Each is built from an env and has Stable-Baselines3's `predict`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rodeo_agents.common.registry import AGENTS, agent_class, load
from rodeo_agents.common.storage import SavedAgentError

if TYPE_CHECKING:
    from rodeo_agents.dqn import DQNAgent as DQNAgent
    from rodeo_agents.heuristic import HeuristicAgent as HeuristicAgent
    from rodeo_agents.levels_ppo import LevelsPPOAgent as LevelsPPOAgent
    from rodeo_agents.planner import PlannerAgent as PlannerAgent
    from rodeo_agents.ppo import MaskablePPOAgent as MaskablePPOAgent
    from rodeo_agents.ppo import PPOAgent as PPOAgent
    from rodeo_agents.q_learning import QLearningAgent as QLearningAgent
    from rodeo_agents.random_agent import RandomAgent as RandomAgent
    from rodeo_agents.studies import compare as compare
    from rodeo_agents.studies import published as published
    from rodeo_agents.value_iteration import ValueIterationAgent as ValueIterationAgent

_KINDS = {entry.class_name: kind for kind, entry in AGENTS.items()}
__all__ = ["SavedAgentError", "compare", "load", "published"]
__all__ += [name for name, kind in _KINDS.items() if AGENTS[kind].is_installed]


def __getattr__(name: str) -> Any:
    """Import an agent or a study function on first use, since some of them need torch."""
    if name in ("compare", "published"):
        return getattr(import_module("rodeo_agents.studies"), name)
    if name not in _KINDS:
        raise AttributeError(f"module 'rodeo_agents' has no attribute {name!r}")
    return agent_class(_KINDS[name])


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
