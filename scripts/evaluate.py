"""`rodeo evaluate`"""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import tyro

from rodeo_agents.assessment import COLUMNS, Assessment, Assessor, Outcome, Runner, gap_in_words
from rodeo_agents.scoring.choice import choose, game_with, user_table_in
from rodeo_agents.user_code import Failure, UserAgent
from rodeo_env.core import Game
from rodeo_env.envs import KINDS
from rodeo_env.evaluation import mistake_table
from rodeo_env.policy_file import is_policy_file
from rodeo_env.utils import (
    InputError,
    csv_text,
    number_between,
    one_of,
    percent,
    printable,
    rounds,
    to_json,
    whole_number,
    write_atomically,
)
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import CommandFailed, run_command
from rodeo_scripts.cli.failures import as_error
from rodeo_scripts.cli.options import USUAL_TIMEOUT, AgentGameOptions, Switch
from rodeo_scripts.cli.progress import bars


@dataclass(frozen=True, kw_only=True)
class Options(AgentGameOptions):
    """Score agents from the corral's own start: exactly, or else by playing them.

    Python files are run with your own rights, and can do whatever you can. Run those of others in a container or a
    spare account. A policy file, a saved agent's folder and a table run no code.
    """

    agents: Annotated[tuple[str, ...], tyro.conf.Positional, tyro.conf.arg(metavar="AGENT")]
    """One or more of: value-iteration, heuristic, random, the folder of a saved agent or a run, a file from
    save_policy, file.py, file.py:name, package.module:name and table.npy."""
    limit: int | None = None
    """The time limit. By default at least 4 × T*, and one that cuts off best play less than once in a million."""
    sampled: Switch = False
    """Score the distribution that the agent samples from, and not its greedy moves."""
    worst: int = 0
    """List this many of the positions where it loses most rounds."""
    plot: Path | None = None
    """Draw where it loses its rounds into this .png, .pdf or .svg file."""
    diagnose: Switch = False
    """Compare a learner's critic with the truth, too."""
    csv: Path | None = None
    """Write a row for each agent to this new file."""
    timeout: float | None = None
    """The seconds on the wall that each agent may take. With several agents, 300 by default."""
    json: Switch = False
    """Print one JSON document."""


def run(options: Options) -> None:
    output.require_new_file(options.plot, output.PLOT_SUFFIXES)
    output.require_new_file(options.csv)
    names = [found for name in options.agents for found in _matches(name)]
    if not names:
        raise InputError("give at least one agent, such as heuristic, a saved agent's folder or file.py")
    in_rows = len(names) > 1 or options.csv is not None or options.timeout is not None
    if in_rows and options.plot:
        raise InputError("--plot is for one agent, without --csv or --timeout")
    assessor = Assessor(
        options.rules,
        options.observation and one_of("--observation", options.observation, KINDS),
        options.main,
        options.limit,
        False if options.sampled else None,
        whole_number("--worst", options.worst),
        bool(in_rows or options.worst or options.plot),
        options.diagnose,
        options.plot and options.plot.absolute(),
    )
    if in_rows:
        _print_rows(names, assessor, options)
        return
    found = _assess(names[0], assessor)
    if found.why_sampled:
        output.note(f"These scores are sampled, and no mistakes can be listed, since {found.why_sampled}.")
    if options.plot and found.mistakes is None:
        output.note("No plot is drawn: the lost rounds need an exact score, and room in memory.")
    if options.json:
        print(to_json(found.figures))
    else:
        _print_one(found)


def _matches(name: str) -> list[str]:
    """A Windows shell leaves patterns to the program."""
    pattern, attribute = re.fullmatch(r"(.*?)(:\w+)?", name, re.DOTALL).groups("")  # type: ignore[union-attr]
    found = [] if Path(name).exists() or Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
    return [each + attribute for each in found] or [name]


def _with_stored_game(name: str, assessor: Assessor) -> tuple[str, Assessor]:
    """Turn the folder of a user's own run into its table, on the game and with the limit that it was scored on."""
    stored = user_table_in(Path(name))
    if stored is None:
        return name, assessor
    game = game_with(stored.game, assessor.rules)
    stored.game.require_same(game)
    limit = assessor.limit
    if limit is None and game == stored.game:
        limit = stored.limit
    return str(stored.path), replace(assessor, rules={"corral": game.corral, **game.options}, limit=limit)


def _run_one(runner: Runner, name: str) -> Outcome:
    try:
        agent, assessor = _with_stored_game(name, runner.assessor)
    except InputError as error:
        return Outcome(name, Failure(str(error)))
    return replace(runner, assessor=assessor).run(agent)._replace(agent=name)


def _has_own_game(name: str) -> bool:
    path = Path(name)
    return path.is_dir() or is_policy_file(path)


def _assess(name: str, assessor: Assessor) -> Assessment:
    name, assessor = _with_stored_game(name, assessor)
    game, [chosen] = choose([name], assessor.rules, assessor.observation)
    with bars() as shown:
        if not isinstance(chosen.agent, UserAgent):
            return assessor.assess(game, chosen, progress=shown.solving(game))
        result = Runner(assessor).run(name, shown.solving(game)).result
    if isinstance(result, Failure):
        raise as_error(name, result)
    return result


def _print_one(found: Assessment) -> None:
    figures = found.figures
    lines = {"agent": printable(found.title), "corral": found.game.describe(found.label)}
    lines["scored"] = figures["conditions"]
    lines["T*"] = rounds(figures["t_star"])
    if "sampled" in figures:
        lines["episodes sampled"] = f"{figures['episodes']:,}"
    else:
        lines["expected rounds"] = rounds(figures["expected_rounds"])
        lines["ever penned"] = percent(figures["pen_probability"])
        if found.game.lethal:
            lines["ever crushed"] = percent(figures["crush_probability"])
    lines |= {"time limit": str(figures["limit"]), "penned within it": percent(figures["pen_rate"])}
    if found.game.lethal:
        lines["crushed within it"] = percent(figures["crush_rate"])
    for name in ("capped_rounds", "expected_return", "best_return"):
        lines[name.replace("_", " ")] = rounds(figures[name])
    lines["gap"] = gap_in_words(figures)
    for name, figure in figures.get("diagnosis", {}).items():
        lines[name.replace("_", " ")] = rounds(figure)
    output.print_pairs(lines.items())
    if figures.get("worst"):
        print()
        output.print_table(mistake_table(figures["worst"]), 4)


def _print_rows(names: list[str], assessor: Assessor, options: Options) -> None:
    timeout = USUAL_TIMEOUT if options.timeout is None else number_between("--timeout", options.timeout, 0.001, 1e9)
    game = game_with(Game(), assessor.rules)
    found: dict[int, Any] = {}
    with bars() as shown:
        if not all(map(_has_own_game, names)):  # a bad game is refused once, and not in every row
            assessor.limit_on(game, shown.solving(game))
        if options.csv:
            options.csv.parent.mkdir(parents=True, exist_ok=True)
            options.csv.touch(exist_ok=False)  # so that no other command takes the name
        runner = Runner(assessor, timeout if len(names) > 1 or options.timeout else None)
        for number, outcome in runner.each(_run_one, names):
            found[number] = outcome.row()
            rows = [found[each] for each in sorted(found)]
            if options.csv:  # now, so that stopping loses no row
                diagnosed = dict.fromkeys(name for row in rows for name in row.get("diagnosis", ()))
                cells = (row | row.get("diagnosis", {}) for row in rows)
                write_atomically(options.csv, csv_text([*COLUMNS, *diagnosed], cells))
            shown.show("scoring", len(found), len(names), printable(names[number]))
    if options.json:
        print(to_json(rows if len(rows) > 1 else rows[0]))
    else:
        games_differ = len({row["game"] for row in rows if not row["error"]}) > 1  # a saved agent has its own
        lines = [
            [
                f"{row['agent']}, on {row['game']}" if games_differ and not row["error"] else row["agent"],
                *(("", "") if row["error"] else (gap_in_words(row), percent(row["pen_rate"]))),
                row["error"] or row["note"] or row["worst_mistake"] or "",
            ]
            for row in rows
        ]
        output.print_table([["agent", "gap", "penned", "worst mistake, or error"], *lines], last_is_text=True)
        _print_conditions(rows)
    if failed := [row["agent"] for row in rows if row["error"]]:
        raise CommandFailed(f"{len(failed)} of {len(rows)} agents could not be scored: {', '.join(failed)}")


def _print_conditions(rows: list[dict[str, Any]]) -> None:
    """Say what was scored, in one line for the agents that were scored alike."""
    agents: dict[str, list[str]] = {}
    for row in rows:
        if not row["error"]:
            agents.setdefault(row["conditions"], []).append(row["agent"])
    for conditions, names in agents.items():
        subject = f" ({', '.join(names)})" if len(agents) > 1 else ""
        print(printable(f"Scored{subject}: {conditions}."))


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("evaluate", Options, run, arguments)


if __name__ == "__main__":
    main()
