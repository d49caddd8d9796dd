"""The agents by name. A class is imported only when asked for, since some of them need torch."""

import os
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from rodeo_agents import settings
from rodeo_agents.common import storage
from rodeo_agents.common.storage import SavedAgentError, Snapshot
from rodeo_env.utils import InputError, MissingExtraError, one_of, user_path

if TYPE_CHECKING:
    from rodeo_agents.common.learner import Learner
    from rodeo_env.envs import RodeoVectorEnv

TRAIN_EXTRA = 'run pip install ".[train]" in a Rodeo checkout'


class Entry(NamedTuple):
    """The facts about an agent that are known without importing its class."""

    module: str  # within `rodeo_agents`
    class_name: str
    title: str  # as shown in tables and plots
    settings_class: type[settings.Settings] | None = None  # None for an agent that does not learn

    @property
    def needs_torch(self) -> bool:
        """Whether the agent trains a network."""
        return self.settings_class is not None and issubclass(self.settings_class, settings.NetworkSettings)

    @property
    def is_installed(self) -> bool:
        """Whether the packages that the agent needs are installed."""
        if not self.needs_torch:
            return True
        return all(find_spec(package) for package in ("torch", "stable_baselines3", "sb3_contrib"))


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
    """Raise an error unless `kind` names one of our agents, and the packages that it needs are installed."""
    entry = AGENTS[one_of("agent", kind, AGENTS)]
    if not entry.is_installed:
        raise MissingExtraError(f"{entry.title} needs the train extra: {TRAIN_EXTRA}")


def agent_class(kind: str) -> Any:
    """Import and return the class of the agent that is called `kind`, such as `"ppo"`.

    It raises an error if the name is unknown, or the agent's packages are not installed.
    """
    require_installed(kind)
    entry = AGENTS[kind]
    module = import_module(f"rodeo_agents.{entry.module}")
    return getattr(module, entry.class_name)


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
    folder = user_path(path)
    agent = revive(storage.read(folder), env, str(folder))
    agent.belongs_in(folder)
    return agent


def revive(snapshot: Snapshot, env: Any = None, source: str = "the saved agent") -> "Learner":
    """Rebuild a learner from a snapshot. A damaged snapshot, or an env of another game, is refused.

    Args:
        snapshot: The learner's saved state.
        env: An env of the same game. The agent then reads that env's kind of observation.
        source: The name for the snapshot in an error message.
    """
    from rodeo_agents.common.migrations import saved_settings
    from rodeo_env import TooLargeError
    from rodeo_env.adapters import WrappedEnv

    header = snapshot.header
    try:
        training_env = _env_from_header(header)
        learner_class = agent_class(header["agent"])
        learner_settings = saved_settings(learner_class.settings_class, header["settings"])
        agent = learner_class(training_env, seed=header["seed"], **asdict(learner_settings))
        agent.restore(snapshot)
    except (TooLargeError, MissingExtraError):
        raise
    except InputError as error:
        raise SavedAgentError(f"{source} is damaged: {error}") from None
    if env is not None:
        observer = WrappedEnv(env).setup.observer
        agent.observer_for(observer.game)  # raises if the env is of another game
        if not agent.follows_levels:
            agent.observer = observer
    return agent


def _env_from_header(header: dict[str, Any]) -> "RodeoVectorEnv":
    """Build an env like the one that a saved agent was made for."""
    from rodeo_env import Corral, Game
    from rodeo_env.envs import RodeoProcgenVectorEnv, RodeoVectorEnv

    corral = Corral(header["game"]["corral"], str(header["corral_name"]))
    game_keywords = header["game"] | {"corral": corral}
    game = Game(**game_keywords)
    limit = header["time_limit"] or -1  # -1 is no limit
    if "levels" in header:
        return RodeoProcgenVectorEnv(1, limit, **header["levels"])
    return RodeoVectorEnv(1, limit, corral=game.corral, observation=header["observation"], **game.options)
