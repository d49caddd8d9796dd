"""`rodeo evaluate`"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from rodeo_agents.catalogue import AGENTS, agent_class
from rodeo_env.exact.chain import require_room
from rodeo_env.exact.evaluation import evaluate
from rodeo_env.exact.losses import counting_limit, lost_rounds
from rodeo_env.exact.optimum import SHORTEST_LIMIT, optimum, time_limit
from rodeo_scripts.support import output
from rodeo_scripts.support.choosing import choose
from rodeo_scripts.support.command import run_command
from rodeo_scripts.support.options import AgentGameOptions, Switch
from rodeo_scripts.support.progress import bars


@dataclass(frozen=True, kw_only=True)
class Options(AgentGameOptions):
    """Score an agent exactly, from the corral's own start."""

    agent: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="DIR")]
    """A saved agent's folder, or value-iteration, heuristic or random."""
    limit: int | None = None
    """The time limit. By default, one that cuts off the optimum less than once in a million episodes."""
    sampled: Switch = False
    """Score the distribution that the agent samples from, and not its greedy moves."""
    worst: int = 0
    """List this many of the positions where it loses most rounds."""
    plot: Path | None = None
    """Draw where it loses its rounds into this .png, .pdf or .svg file."""
    json: Switch = False
    """Print one JSON document."""


def run(options: Options) -> None:
    output.require_new_file(options.plot, output.PLOT_SUFFIXES)
    if options.worst < 0:
        raise ValueError(f"--worst must be a whole number from 0, not {options.worst}")
    game, [agent] = choose([options.agent], options)
    require_room(game, 1)
    with bars() as shown:
        t_star = optimum(game, shown.solving(game)).t_star
    if isinstance(agent, str):
        agent = agent_class(agent)(game)
    assert not isinstance(agent, str)
    limit = options.limit
    if limit is None:
        limit = time_limit(game) if t_star < math.inf else SHORTEST_LIMIT
    report = evaluate(game, agent, limit=limit, deterministic=not options.sampled)

    mistakes = []
    if options.worst or options.plot:
        within = counting_limit(report.expected_rounds, limit)
        losses = lost_rounds(game, agent, limit=within, deterministic=not options.sampled)
        mistakes = losses.worst(options.worst)
        if options.plot:
            losses.plot(options.plot)
        if within:
            output.note(f"This agent may practically never finish, so its visits are counted within {limit} rounds.")

    if options.json:
        worst = {"worst": [output.mistake_record(mistake) for mistake in mistakes]} if options.worst else {}
        print(output.to_json(report.as_dict() | {"t_star": t_star, "limit": limit} | worst))
        return
    output.print_pairs(
        [
            ("agent", AGENTS[agent.kind].title),
            ("corral", output.describe(game)),
            ("T*", output.rounds(t_star)),
            ("expected rounds", output.rounds(report.expected_rounds)),
            ("ever penned", output.percent(report.pen_probability)),
            ("ever crushed", output.percent(report.crush_probability)),
            ("time limit", str(limit)),
            ("penned within it", output.percent(report.pen_rate)),
            ("capped rounds", output.rounds(report.capped_rounds)),
            ("best capped rounds", output.rounds(report.best_capped_rounds)),
            ("gap", output.percent(report.gap)),
        ]
    )
    if mistakes:
        print()
        output.print_table(output.MISTAKE_HEADER, (output.mistake_row(output.mistake_record(m)) for m in mistakes), 4)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("evaluate", Options, run, arguments)


if __name__ == "__main__":
    main()
