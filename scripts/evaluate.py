"""`rodeo evaluate`"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from rodeo_agents.registry import AGENTS, agent_class
from rodeo_env.evaluation import (
    SHORTEST_LIMIT,
    diagnose,
    evaluate,
    mistake_table,
    require_gap,
    require_room,
    time_limit,
)
from rodeo_env.solver import cached_solution
from rodeo_env.utils import InputError, percent, rounds, to_json
from rodeo_scripts.cli import output
from rodeo_scripts.cli.choosing import choose
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import AgentGameOptions, Switch
from rodeo_scripts.cli.progress import bars


@dataclass(frozen=True, kw_only=True)
class Options(AgentGameOptions):
    """Score an agent exactly, from the corral's own start."""

    agent: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="DIR")]
    """A saved agent's folder, or value-iteration, heuristic or random."""
    limit: int | None = None
    """The time limit. By default at least 4 × T*, and one that cuts off best play less than once in a million."""
    sampled: Switch = False
    """Score the distribution that the agent samples from, and not its greedy moves."""
    worst: int = 0
    """List this many of the positions where it loses most rounds."""
    plot: Path | None = None
    """Draw where it loses its rounds into this .png, .pdf or .svg file."""
    diagnose: Switch = False
    """Hold a learner's critic to the truth, too."""
    json: Switch = False
    """Print one JSON document."""


def run(options: Options) -> None:
    output.require_new_file(options.plot, output.PLOT_SUFFIXES)
    if options.worst < 0:
        raise InputError(f"--worst must be a whole number from 0, not {options.worst}")
    game, [agent] = choose([options.agent], options)
    require_room(game)
    with bars() as shown:
        progress = shown.solving(game)
        t_star = cached_solution(game, progress).t_star
        if isinstance(agent, str):
            agent = agent_class(agent)(game)
        assert not isinstance(agent, str)
        limit = options.limit
        if limit is None:
            limit = time_limit(game, progress=progress) if t_star < math.inf else SHORTEST_LIMIT
        require_gap(game, limit)
        diagnosis = diagnose(game, agent, bounded=True).as_dict() if options.diagnose else {}
        report = evaluate(game, agent, limit=limit, deterministic=not options.sampled, progress=progress)
        mistakes = []
        if options.worst or options.plot:
            losses = report.lost_rounds(progress)
            mistakes = losses.worst(options.worst)
            if options.plot:
                losses.plot(options.plot)
        figures = report.as_dict(bounded=True)

    if options.json:
        worst = {"worst": [mistake.as_dict() for mistake in mistakes]} if options.worst else {}
        print(
            to_json(
                figures | {"t_star": t_star, "limit": limit} | worst | ({"diagnosis": diagnosis} if diagnosis else {})
            )
        )
        return
    crushes = [("crushed within it", percent(report.crush_rate))] * game.lethal
    output.print_pairs(
        [
            ("agent", AGENTS[agent.kind].title),
            ("corral", game.describe()),
            ("T*", rounds(t_star)),
            ("expected rounds", rounds(figures["expected_rounds"])),
            ("ever penned", percent(figures["pen_probability"])),
            *[("ever crushed", percent(figures["crush_probability"]))] * game.lethal,
            ("time limit", str(limit)),
            ("penned within it", percent(report.pen_rate)),
            *crushes,
            ("capped rounds", rounds(report.capped_rounds)),
            ("expected return", rounds(report.expected_return)),
            ("best return", rounds(report.best_return)),
            ("gap", percent(report.gap)),
            *((name.replace("_", " "), rounds(figure)) for name, figure in diagnosis.items()),
        ]
    )
    if mistakes:
        print()
        output.print_table(mistake_table(mistake.as_dict() for mistake in mistakes), 4)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("evaluate", Options, run, arguments)


if __name__ == "__main__":
    main()
