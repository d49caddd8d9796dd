"""Rodeo: a Gymnasium environment with a known optimum, and exact scores for any agent."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium as gym

if TYPE_CHECKING:
    from rodeo_env import duel as duel
    from rodeo_env.adapters import ExactAgent as ExactAgent
    from rodeo_env.adapters import RegretWrapper as RegretWrapper
    from rodeo_env.adapters import capped_score as capped_score
    from rodeo_env.adapters import combine_datasets as combine_datasets
    from rodeo_env.adapters import diagnose as diagnose
    from rodeo_env.adapters import evaluate as evaluate
    from rodeo_env.adapters import ground_truth as ground_truth
    from rodeo_env.adapters import lost_rounds as lost_rounds
    from rodeo_env.adapters import record_dataset as record_dataset
    from rodeo_env.adapters import rounds_distribution as rounds_distribution
    from rodeo_env.adapters import simulate as simulate
    from rodeo_env.adapters import solve as solve
    from rodeo_env.adapters import transition_matrices as transition_matrices
    from rodeo_env.core import Corral as Corral
    from rodeo_env.core import CorralError as CorralError
    from rodeo_env.core import Game as Game
    from rodeo_env.envs import RodeoEnv as RodeoEnv
    from rodeo_env.envs import RodeoProcgenEnv as RodeoProcgenEnv
    from rodeo_env.envs import RodeoProcgenVectorEnv as RodeoProcgenVectorEnv
    from rodeo_env.envs import RodeoVectorEnv as RodeoVectorEnv
    from rodeo_env.evaluation import Diagnosis as Diagnosis
    from rodeo_env.evaluation import GroundTruth as GroundTruth
    from rodeo_env.evaluation import LevelsReport as LevelsReport
    from rodeo_env.evaluation import LostRounds as LostRounds
    from rodeo_env.evaluation import Report as Report
    from rodeo_env.evaluation import Simulation as Simulation
    from rodeo_env.evaluation import time_limit as time_limit
    from rodeo_env.notebook import Replay as Replay
    from rodeo_env.notebook import replay as replay
    from rodeo_env.policy_file import load_policy as load_policy
    from rodeo_env.policy_file import save_policy as save_policy
    from rodeo_env.rules import Action as Action
    from rodeo_env.solver import Solution as Solution
    from rodeo_env.utils import InputError as InputError
    from rodeo_env.utils import NotExactError as NotExactError
    from rodeo_env.utils import PrecisionError as PrecisionError
    from rodeo_env.utils import TooLargeError as TooLargeError

__version__ = "0.6.0"

# Each name is loaded from its module on first use, so that registering the ids costs neither numba nor scipy.
_NAMES_BY_MODULE = {
    "adapters": [
        "ExactAgent",
        "RegretWrapper",
        "combine_datasets",
        "capped_score",
        "diagnose",
        "evaluate",
        "ground_truth",
        "lost_rounds",
        "record_dataset",
        "rounds_distribution",
        "simulate",
        "solve",
        "transition_matrices",
    ],
    "core": ["Corral", "CorralError", "Game"],
    "envs": ["RodeoEnv", "RodeoProcgenEnv", "RodeoProcgenVectorEnv", "RodeoVectorEnv"],
    "evaluation": [
        "Diagnosis",
        "GroundTruth",
        "LevelsReport",
        "LostRounds",
        "Report",
        "Simulation",
        "time_limit",
    ],
    "notebook": ["Replay", "replay"],
    "policy_file": ["load_policy", "save_policy"],
    "rules": ["Action"],
    "solver": ["Solution"],
    "utils": ["InputError", "NotExactError", "PrecisionError", "TooLargeError"],
}
_MODULE_BY_NAME: dict[str, str] = {}
for _module, _names in _NAMES_BY_MODULE.items():
    _MODULE_BY_NAME.update(dict.fromkeys(_names, _module))
__all__ = list(_MODULE_BY_NAME)

# Each id's keywords, time limit and reward threshold.
# Tests hold the limit to `time_limit`, and the threshold to about 5% over T*.
IDS: dict[str, tuple[dict[str, Any], int, float]] = {
    "Rodeo-v0": ({}, 200, -25.0),
    "RodeoSmall-v0": ({"corral": "small"}, 200, -16.0),
    "RodeoFeatures-v0": ({"observation": "features"}, 200, -25.0),
    "RodeoSmallFeatures-v0": ({"corral": "small", "observation": "features"}, 200, -16.0),
    "RodeoLarge-v0": ({"corral": "classic-25"}, 200, -47.5),
    "RodeoKiller-v0": ({"lethal": True}, 200, -29.5),
}

for _name, (_keywords, _limit, _threshold) in IDS.items():
    gym.register(
        _name,
        entry_point="rodeo_env:RodeoEnv",
        vector_entry_point="rodeo_env:RodeoVectorEnv",
        kwargs=_keywords,
        max_episode_steps=_limit,
        reward_threshold=_threshold,
        # The env checks the order of calls itself, and our tests run the full checker; each wrapper slows a step.
        order_enforce=False,
        disable_env_checker=True,
    )

gym.register(
    "RodeoProcgen-v0",
    entry_point="rodeo_env:RodeoProcgenEnv",
    vector_entry_point="rodeo_env:RodeoProcgenVectorEnv",
    max_episode_steps=600,
)


def _register_notebook_pictures() -> None:
    """Tell a running IPython how to draw a corral and a game, so that `core` need not know how to draw."""
    if "IPython" not in sys.modules:
        return
    shell = sys.modules["IPython"].get_ipython()
    if not shell:
        return

    def draw(subject: "Corral | Game") -> bytes | str:
        return import_module("rodeo_env.notebook").picture_of(subject)

    formatters = shell.display_formatter.formatters
    formatters["image/png"].for_type_by_name("rodeo_env.core.corral", "Corral", draw)
    formatters["text/html"].for_type_by_name("rodeo_env.core.game", "Game", draw)


_register_notebook_pictures()


def __getattr__(name: str) -> Any:
    """Load a public name from its module on first use."""
    if name == "duel":
        return import_module("rodeo_env.duel")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'rodeo_env' has no attribute {name!r}")
    module = import_module(f"rodeo_env.{_MODULE_BY_NAME[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULE_BY_NAME]
