"""The agents by name. A class is imported only when asked for, since some of them need torch."""

import os
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rodeo_agents import settings
from rodeo_agents.common import storage
from rodeo_agents.common.storage import SavedAgentError, Snapshot
from rodeo_env.utils import InputError, MissingExtraError, one_of

if TYPE_CHECKING:
    from rodeo_agents.common.learner import Learner

TRAIN_EXTRA = 'run pip install ".[train]" in a Rodeo checkout'


class Entry(NamedTuple):
    module: str
    class_name: str
    title: str
    settings_class: type[settings.Settings] | None = None  # None for an agent that does not learn

    @property
    def needs_torch(self) -> bool:
        return self.settings_class is not None and issubclass(self.settings_class, settings.NetworkSettings)

    @property
    def is_installed(self) -> bool:
        return not self.needs_torch or all(map(find_spec, ("torch", "stable_baselines3", "sb3_contrib")))


AGENTS = {
    "value-iteration": Entry("value_iteration", "ValueIterationAgent", "Value iteration"),
    "q-learning": Entry("q_learning", "QLearningAgent", "Q-learning", settings.QLearningSettings),
    "ppo": Entry("ppo", "PPOAgent", "PPO", settings.PPOSettings),
    "maskable-ppo": Entry("ppo", "MaskablePPOAgent", "MaskablePPO", settings.MaskablePPOSettings),
    "levels-ppo": Entry("levels_ppo", "LevelsPPOAgent", "PPO on levels", settings.LevelsPPOSettings),
    "dqn": Entry("dqn", "DQNAgent", "DQN", settings.DQNSettings),
    "planner": Entry("planner", "PlannerAgent", "Planner", settings.PlannerSettings),
    "heuristic": Entry("heuristic", "HeuristicAgent", "Heuristic"),
    "random": Entry("random_agent", "RandomAgent", "Random"),
}


def require_installed(kind: str) -> None:
    if not AGENTS[one_of("agent", kind, AGENTS)].is_installed:
        raise MissingExtraError(f"{AGENTS[kind].title} needs the train extra: {TRAIN_EXTRA}")


def agent_class(kind: str) -> Any:
    require_installed(kind)
    return getattr(import_module(f"rodeo_agents.{AGENTS[kind].module}"), AGENTS[kind].class_name)


def load(path: str | os.PathLike[str], env: Any = None) -> "Learner":
    """Open a saved agent. It runs no code from the folder.

    Args:
        path: The folder that `save` or a command wrote.
        env: An env of the same game. The agent then reads that env's kind of observation.

    Returns:
        The learner, ready to play or to go on learning.

    Raises:
        SavedAgentError: The folder holds no agent, a damaged one, or one in a newer format.
        ValueError: The env is of another game.
    """
    folder = Path(path)
    agent = revive(storage.read(folder), env, str(folder))
    agent.belongs_in(folder)
    return agent


def revive(snapshot: Snapshot, env: Any = None, source: str = "the saved agent") -> "Learner":
    from rodeo_agents.common.migrations import saved_settings
    from rodeo_env import Corral, Game, TooLargeError
    from rodeo_env.adapters import WrappedEnv
    from rodeo_env.envs import RodeoProcgenVectorEnv, RodeoVectorEnv

    header = snapshot.header
    try:
        game = Game(**header["game"] | {"corral": Corral(header["game"]["corral"], str(header["corral_name"]))})
        limit = header["time_limit"] or -1
        if "levels" in header:
            own_env: RodeoVectorEnv = RodeoProcgenVectorEnv(1, limit, **header["levels"])
        else:
            own_env = RodeoVectorEnv(1, limit, corral=game.corral, observation=header["observation"], **game.options)
        build = agent_class(header["agent"])
        agent = build(own_env, seed=header["seed"], **asdict(saved_settings(build.settings_class, header["settings"])))
        agent.restore(snapshot)
    except (TooLargeError, MissingExtraError):
        raise
    except InputError as error:
        raise SavedAgentError(f"{source} is damaged: {error}") from None
    if env is not None:
        observer = WrappedEnv(env).setup.observer
        agent.observer_for(observer.game)
        agent.observer = agent.observer if agent.follows_levels else observer
    return agent
