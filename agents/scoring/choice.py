"""From what a user types for an agent to that agent, and to the game that it plays."""

import json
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
from rodeo_env.utils import InputError

NAMES = [kind for kind, entry in AGENTS.items() if entry.settings_class is None]


class Chosen(NamedTuple):
    name: str
    agent: Agent | SavedPolicy | UserAgent | str  # a kind is not built until it is needed, since that may mean a solve

    @property
    def title(self) -> str:
        if isinstance(self.agent, Agent):
            title = f"{AGENTS[self.agent.kind].title} ({self.name})"
            is_aided = isinstance(self.agent, Learner) and self.agent.settings.plans and self.agent.kind != "planner"
            return f"{title}, which plans" if is_aided else title
        return AGENTS[self.agent].title if isinstance(self.agent, str) else self.name

    def ours(self, game: Game, seed: int = 0) -> BoundPolicy:
        """Put any agent but an `UserAgent` on a game."""
        assert not isinstance(self.agent, UserAgent)
        return BoundPolicy(
            agent_class(self.agent)(game, seed=seed) if isinstance(self.agent, str) else self.agent, game
        )


def choose(
    names: Sequence[str], rules: dict[str, Any], observation: str | None = None, main: bool | None = None
) -> tuple[Game, list[Chosen]]:
    """Return the game and the agents.

    `rules` are keywords of `Game`. Those left out come from the first policy file, or else the first saved agent.
    """
    chosen = [Chosen(name, open_agent(name, observation, main)) for name in names]
    file_games = {each.name: each.agent.game for each in chosen if isinstance(each.agent, SavedPolicy)}
    saved = [each.agent for each in chosen if isinstance(each.agent, Agent)]
    own_games = [*file_games.values(), *(agent.game for agent in saved)]
    game = game_with(own_games[0] if own_games else Game(), rules)
    for name, file_game in file_games.items():
        if file_game != game:
            raise InputError(
                f"{name} holds a policy for another game ({file_game.describe()}) than this one ({game.describe()}); "
                "give it by itself, and leave out the game's options"
            )
    for agent in saved:
        agent.observer_for(game)
        # It meets another bull than its own only where the user asked for that one.
        game_with(agent.game, rules | {"corral": game.corral}).require_same(game, bull_too=True)
    return game, chosen


def game_with(game: Game, rules: dict[str, Any]) -> Game:
    return Game(**{"corral": game.corral, **game.options} | rules)


def open_agent(
    name: str, observation: str | None = None, main: bool | None = None
) -> Agent | SavedPolicy | UserAgent | str:
    """Return the agent that a name stands for. A policy file is known by its content, whatever it is called."""
    name = "value-iteration" if name == "optimal" else name
    if name in NAMES:
        return name
    path = Path(name)
    if is_policy_file(path):
        return load_policy(path)
    if not path.is_dir() and (own := UserAgent.named(name, observation, main)):
        return own
    if not path.is_dir():
        trained = f"; train one with `rodeo train {name} --out DIR`" if name in AGENTS else ""
        raise InputError(
            f"{name}: an agent is {', '.join(NAMES)}, a saved agent's folder, a file from `save_policy`, "
            f"{FORMS}{trained}"
        )
    if not holds_agent(path) and (table := path / "policy.npy").exists():
        raise InputError(f"{name} holds the run of an agent of your own; give {table}, and its game's options")
    return load(name)


class UserTable(NamedTuple):
    """The policy that a user's run learned, with the game and the time limit on which it was scored."""

    path: Path
    game: Game
    limit: int


def user_table_in(folder: Path) -> UserTable | None:
    """Find the table in the folder of a user's own run. Return None for any other path."""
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
