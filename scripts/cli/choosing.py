"""Turn NAME_OR_DIR on the command line into an agent and its game."""

from collections.abc import Sequence
from pathlib import Path

from rodeo_agents.base import Agent
from rodeo_agents.registry import AGENTS, load
from rodeo_env.core import Game
from rodeo_env.utils import InputError
from rodeo_scripts.cli.options import AgentGameOptions

NAMES = [kind for kind, entry in AGENTS.items() if entry.settings_class is None]


def choose(names: Sequence[str], options: AgentGameOptions) -> tuple[Game, list[Agent | str]]:
    """The game, and each agent: loaded if saved, or else its kind, since building it may mean a solve."""
    chosen = [_open(name) for name in names]
    saved = [agent for agent in chosen if isinstance(agent, Agent)]
    game = options.game(saved[0].game if saved else Game())
    for agent in saved:
        agent.game.require_same(game)
        options.game(agent.game).require_same(game, bull_too=True)  # another bull only where the user asked for it
    return game, chosen


def _open(name: str) -> Agent | str:
    name = "value-iteration" if name == "optimal" else name
    if name in NAMES:
        return name
    if not Path(name).exists():
        trained = f"; train one with `rodeo train {name} --out DIR`" if name in AGENTS else ""
        raise InputError(f"{name}: an agent is {', '.join(NAMES)} or a saved agent's folder{trained}")
    return load(name)
