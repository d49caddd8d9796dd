"""`rodeo watch`: show an agent's play in a window, or record it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from rodeo_agents.scoring.choice import choose
from rodeo_env.core import Game
from rodeo_env.solver import cached_solution
from rodeo_env.utils import InputError, TooLargeError, number_between, printable, whole_number
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import AgentGameOptions
from rodeo_scripts.cli.progress import bars
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.players import Players, episode_limit
from rodeo_scripts.window.recording import MOST_EPISODES, play_out, record
from rodeo_scripts.window.screen import Stage, require_display
from rodeo_scripts.window.watching import FASTEST, SLOWEST, Watching


@dataclass(frozen=True, kw_only=True)
class Options(AgentGameOptions):
    """Watch an agent play in a window, or record a GIF. Its mistakes are marked, and the window lists its keys."""

    agent: Annotated[tuple[str, ...], tyro.conf.arg(metavar="AGENT [AGENT]")] = ("value-iteration",)
    """value-iteration, heuristic, random, a saved agent's folder, a file from save_policy, or your own agent as
    file.py, file.py:name, package.module:name or table.npy. Two agents play side by side, with the same seed. Python
    files are run with your permissions."""
    seed: int = 0
    """The seed of the bull's random moves in the first episode."""
    speed: float = 3.0
    """Rounds per second."""
    episodes: int | None = None
    """Stop after this many episodes. By default the window plays until you close it, and a GIF has one episode."""
    record: Path | None = None
    """Record the play in this new .gif file. By default it is shown in a window instead."""


def run(options: Options) -> None:
    """Let the agents play in a window. With --record, write a GIF instead, and print how each episode ended."""
    if len(options.agent) not in (1, 2):
        raise InputError("--agent takes one agent, or two to play side by side")
    whole_number("seed", options.seed, 0, 2**32 - 2)
    number_between("speed", options.speed, SLOWEST, FASTEST)
    if options.episodes is not None:
        whole_number("episodes", options.episodes, 1, MOST_EPISODES if options.record else None)
    output.require_new_file(options.record, (".gif",))
    game, chosen = choose(options.agent, options.rules, options.observation, options.main)
    with ExitStack() as processes:
        players = Players(game, chosen, options.seed, processes)
        if not options.record:
            require_display("use --record FILE.gif to record the game instead")
            Watching(game, players, options.seed, options.speed, options.episodes).run()
            return
        episodes = _record(options.record, game, players, options)
    for matches in episodes:
        for title, match in zip(players.titles, matches, strict=True):
            ending = match.ending or f"out of time after {match.rounds} rounds"
            print(printable(f"{title}: {ending}"))
    print(printable(f"Saved {options.record}"))


def _record(path: Path, game: Game, players: Players, options: Options) -> list[list[Match]]:
    """Play the episodes and write the GIF. Return, for each episode, every agent's match."""
    solution = None
    try:
        with bars() as progress_bars:
            solution = cached_solution(game, progress_bars.solving(game))
    except TooLargeError:
        if players.needs_solution:
            raise
    agents = players.ready(solution)
    limit = episode_limit(game)
    assert agents
    episode_count = options.episodes or 1
    seeds = range(options.seed, options.seed + episode_count)
    episodes = [play_out(game, agents, seed, limit) for seed in seeds]
    stage = Stage(game, players.titles)
    record(path, stage, episodes, solution, options.speed)
    return episodes


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo watch` with these arguments, or else with those of this process."""
    run_command("watch", Options, run, arguments)


if __name__ == "__main__":
    main()
