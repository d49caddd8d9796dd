"""Rodeo: a Gymnasium environment with a known optimum, and exact scores for any agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rodeo_env.envs import registration as registration

if TYPE_CHECKING:
    from rodeo_env import duel as duel
    from rodeo_env.core.corral import Corral as Corral
    from rodeo_env.core.corral_text import CorralError as CorralError
    from rodeo_env.core.game import Game as Game
    from rodeo_env.envs.single import RodeoEnv as RodeoEnv
    from rodeo_env.envs.vector import RodeoVectorEnv as RodeoVectorEnv
    from rodeo_env.evaluation.limits import time_limit as time_limit
    from rodeo_env.evaluation.regret import RegretWrapper as RegretWrapper
    from rodeo_env.evaluation.report import LevelsReport as LevelsReport
    from rodeo_env.evaluation.report import Report as Report
    from rodeo_env.evaluation.report import capped_score as capped_score
    from rodeo_env.evaluation.report import evaluate as evaluate
    from rodeo_env.evaluation.report import lost_rounds as lost_rounds
    from rodeo_env.evaluation.report import rounds_distribution as rounds_distribution
    from rodeo_env.evaluation.simulation import Simulation as Simulation
    from rodeo_env.evaluation.simulation import simulate as simulate
    from rodeo_env.rules import Action as Action
    from rodeo_env.solver.solution import Solution as Solution
    from rodeo_env.solver.value_iteration import solve as solve
    from rodeo_env.utils.errors import NotExactError as NotExactError
    from rodeo_env.utils.errors import PrecisionError as PrecisionError
    from rodeo_env.utils.errors import TooLargeError as TooLargeError

__version__ = "0.1.0"

# Loaded on first use, so that registering the ids costs neither numba nor scipy.
_HOMES = {
    "Action": "rules",
    "Corral": "core.corral",
    "CorralError": "core.corral_text",
    "Game": "core.game",
    "LevelsReport": "evaluation.report",
    "NotExactError": "utils.errors",
    "Simulation": "evaluation.simulation",
    "simulate": "evaluation.simulation",
    "PrecisionError": "markov.linear",
    "RegretWrapper": "evaluation.regret",
    "Report": "evaluation.report",
    "RodeoEnv": "envs.single",
    "RodeoVectorEnv": "envs.vector",
    "Solution": "solver.solution",
    "TooLargeError": "utils.memory",
    "capped_score": "evaluation.report",
    "evaluate": "evaluation.report",
    "lost_rounds": "evaluation.report",
    "rounds_distribution": "evaluation.report",
    "solve": "solver.value_iteration",
    "time_limit": "evaluation.limits",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "duel":
        return import_module("rodeo_env.duel")
    if name not in _HOMES:
        raise AttributeError(f"module 'rodeo_env' has no attribute {name!r}")
    return getattr(import_module(f"rodeo_env.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
