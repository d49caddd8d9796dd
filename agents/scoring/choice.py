"""Turn the names that a user types into agents, and find the game that those agents play."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.common.base import Agent
from rodeo_agents.common.learner import Learner
from rodeo_agents.common.registry import AGENTS, agent_class, load
from rodeo_agents.common.storage import holds_agent
from rodeo_agents.user_code import FORMS, BoundPolicy, UserAgent
from rodeo_env.core import Corral, Game
from rodeo_env.policy_file import SavedPolicy, is_policy_file, load_policy
from rodeo_env.utils import InputError, user_path

# Our agents that need no training, so that their name is enough.
NAMES = [kind for kind, entry in AGENTS.items() if entry.settings_class is None]


class Chosen(NamedTuple):
    """An agent that a command has named.

    Attributes:
        name: The name as it was typed.
        agent: The agent, or one of `NAMES`. Such an agent is not built until it is needed, since that may mean a solve.
    """

    name: str
    agent: Agent | SavedPolicy | UserAgent | str

    @property
    def title(self) -> str:
        """The agent's name for display."""
        if isinstance(self.agent, str):
            return AGENTS[self.agent].title
        if not isinstance(self.agent, Agent):
            return self.name
        title = f"{AGENTS[self.agent.kind].title} ({self.name})"
        also_plans = isinstance(self.agent, Learner) and self.agent.settings.plans and self.agent.kind != "planner"
        return f"{title}, which plans" if also_plans else title

    def ours(self, game: Game, seed: int = 0) -> BoundPolicy:
        """Return the policy of one of our agents, or of a policy file, on a game. A `UserAgent` needs a `Program`."""
        assert not isinstance(self.agent, UserAgent)
        if isinstance(self.agent, str):
            agent = agent_class(self.agent)(game, seed=seed)
            return BoundPolicy(agent, game)
        return BoundPolicy(self.agent, game)


def choose(
    names: Sequence[str], rules: dict[str, Any], observation: str | None = None, main: bool | None = None
) -> tuple[Game, list[Chosen]]:
    """Open the named agents, and return the one game that they are all to play, and the agents.

    Args:
        names: The agents, as they were typed.
        rules: Keywords of `Game`. Those left out come from the first policy file, or else the first saved agent.
        observation: The kind of observation for a user's agent whose file states none.
        main: Whether a user's script has its main block run.

    Raises:
        InputError: A name is no agent, or an agent cannot play that game.
    """
    chosen = [Chosen(name, open_agent(name, observation, main)) for name in names]
    file_games = {name: agent.game for name, agent in chosen if isinstance(agent, SavedPolicy)}
    saved_agents = [agent for _, agent in chosen if isinstance(agent, Agent)]
    stored_games = [*file_games.values(), *(agent.game for agent in saved_agents)]
    base_game = stored_games[0] if stored_games else Game()
    game = game_with(base_game, rules)
    for name, file_game in file_games.items():
        if file_game != game:
            raise InputError(
                f"{name} holds a policy for another game ({file_game.describe()}), not this one ({game.describe()}); "
                "give it by itself, and leave out the game's options"
            )
    for agent in saved_agents:
        agent.observer_for(game)  # which refuses a game that the agent cannot read
        # An agent plays against another bull than the one it trained with only if the user's rules ask for that bull.
        requested_game = game_with(agent.game, rules | {"corral": game.corral})
        requested_game.require_same(game, bull_too=True)
    return game, chosen


def game_with(game: Game, rules: dict[str, Any]) -> Game:
    """Return a copy of a game in which these keywords of `Game` are changed."""
    keywords = {"corral": game.corral, **game.options, **rules}
    return Game(**keywords)


def open_agent(
    name: str, observation: str | None = None, main: bool | None = None
) -> Agent | SavedPolicy | UserAgent | str:
    """Return the agent that a name stands for. One of our `NAMES` is returned as a string, and is not built yet.

    A policy file is known by its content, whatever it is called. A name that stands for no agent raises `InputError`.
    """
    if name == "optimal":
        name = "value-iteration"
    if name in NAMES:
        return name
    path = user_path(name)
    if is_policy_file(path):
        return load_policy(path)
    if path.is_dir():
        table = path / "policy.npy"
        if not holds_agent(path) and table.exists():
            raise InputError(f"{name} holds the run of an agent of your own; give {table}, and its game's options")
        return load(name)
    user_agent = UserAgent.named(name, observation, main)
    if user_agent:
        return user_agent
    if _is_sb3_file(path):
        raise InputError(
            f"{name} is a Stable-Baselines3 model, and loading one runs code. Beside it, write a Python file with the "
            f"lines `from stable_baselines3 import PPO`, `policy = PPO.load({path.name!r})` and "
            '`observation = "cells"`, with your own algorithm and observation, and give that file'
        )
    advice = f"; train one with `rodeo train {name} --out DIR`" if name in AGENTS else ""
    raise InputError(
        f"{name}: an agent is {', '.join(NAMES)}, a saved agent's folder, a file from `save_policy`, {FORMS}{advice}"
    )


def _is_sb3_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "_stable_baselines3_version" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


class UserTable(NamedTuple):
    """The policy that a user's run learned, with the game and the time limit on which it was scored."""

    path: Path
    game: Game
    limit: int


def user_table_in(folder: Path) -> UserTable | None:
    """Find the table in the folder of a user's own run. Return None for any other path.

    A run that has no table, or a damaged `run.json`, raises `InputError`.
    """
    record_file = folder / "run.json"
    if not record_file.is_file() or holds_agent(folder):
        return None
    table = folder / "policy.npy"
    if not table.is_file():
        raise InputError(f"{folder} holds a run that saved no agent and no table; its score is in score.json there")
    try:
        record = json.loads(record_file.read_bytes())
        keywords = record["identity"]["game"]
        limit = keywords.pop("limit")
        corral = Corral(keywords.pop("corral"), record["corral_name"])
        return UserTable(table, Game(corral, **keywords), limit)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{record_file} is damaged; give {table}, and its game's options") from None
