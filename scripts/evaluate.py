"""`rodeo evaluate`: print the full score of one agent, or a row for each of several."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import tyro

from rodeo_agents.assessment import COLUMNS, Assessment, Assessor, Outcome, Row, Runner, gap_in_words
from rodeo_agents.scoring.choice import choose, game_with, user_table_in
from rodeo_agents.user_code import Failure, UserAgent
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
    user_path,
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
    """Score agents from the corral's start: exactly where possible, and otherwise by sampling episodes.

    The main score is the gap: how much worse an agent's expected return is than the best one, as a share of the best.

    Python files are run with your permissions, so run other people's in a container or a spare account. A policy file,
    a saved agent's folder and a table run no code.
    """

    agents: Annotated[tuple[str, ...], tyro.conf.Positional, tyro.conf.arg(metavar="AGENT")]
    """One or more of: value-iteration, heuristic, random, the folder of a saved agent or a run, a file from
    save_policy, file.py, file.py:name, package.module:name and table.npy."""
    limit: int | None = None
    """The time limit in rounds. By default it is at least 200 and 4 × T*, and cuts off optimal play in under one
    episode in a million."""
    sampled: Switch = False
    """Score the distribution that the agent samples its moves from, instead of its greedy moves."""
    worst: int = 0
    """List this many of the positions where the agent loses most rounds."""
    plot: Path | None = None
    """Plot where the agent loses rounds, in this new .png, .pdf or .svg file. By default there is no plot."""
    diagnose: Switch = False
    """Also compare a learner's value estimates (its critic) with the exact values."""
    csv: Path | None = None
    """Write a row for each agent to this new CSV file. By default no file is written."""
    timeout: float | None = None
    """The time allowed for each agent, in seconds. By default 300 with several agents, and no limit with one."""
    json: Switch = False
    """Print the result as JSON."""


def run(options: Options) -> None:
    """Score the agents and print the results. Several agents, --csv and --timeout each ask for a table of rows."""
    output.require_new_file(options.plot, output.PLOT_SUFFIXES)
    output.require_new_file(options.csv)
    names = []
    for name in options.agents:
        names += _expand_wildcards(name)
    if not names:
        raise InputError("give at least one agent, such as heuristic, a saved agent's folder or file.py")
    in_rows = len(names) > 1 or options.csv is not None or options.timeout is not None
    if in_rows and options.plot:
        raise InputError("--plot is for one agent, without --csv or --timeout")
    if options.observation:
        one_of("--observation", options.observation, KINDS)
    assessor = Assessor(
        rules=options.rules,
        observation=options.observation,
        main=options.main,
        limit=options.limit,
        deterministic=False if options.sampled else None,
        worst=whole_number("--worst", options.worst),
        wants_losses=bool(in_rows or options.worst or options.plot),
        wants_diagnosis=options.diagnose,
        plot=options.plot.absolute() if options.plot else None,
    )
    if in_rows:
        _run_for_rows(names, assessor, options)
    else:
        _run_for_one(names[0], assessor, options)


def _run_for_one(name: str, assessor: Assessor, options: Options) -> None:
    """Score one agent, and print all of its metrics."""
    assessment = _assess(name, assessor)
    if assessment.why_sampled:
        output.note(f"These scores are sampled, and no mistakes can be listed, since {assessment.why_sampled}.")
    if options.plot and assessment.mistakes is None:
        output.note("No plot is drawn: it needs an exact score, and enough memory to find the lost rounds.")
    if options.json:
        print(to_json(assessment.metrics))
    else:
        _print_assessment(assessment)


def _run_for_rows(names: list[str], assessor: Assessor, options: Options) -> None:
    """Score each agent and print a row for it. Afterwards, raise `CommandFailed` if any could not be scored."""
    timeout = None
    if options.timeout is not None:
        timeout = number_between("--timeout", options.timeout, 0.001, 1e9)
    elif len(names) > 1:
        timeout = USUAL_TIMEOUT
    rows = _score_rows(names, Runner(assessor, timeout), options.csv)
    if options.json:
        document = rows if len(rows) > 1 else rows[0]
        print(to_json(document))
    else:
        _print_rows(rows)
        _print_conditions(rows)
    failed = [row["agent"] for row in rows if row["error"]]
    if failed:
        raise CommandFailed(f"{len(failed)} of {len(rows)} agents could not be scored: {', '.join(failed)}")


def _expand_wildcards(name: str) -> list[str]:
    """Return the agents that a pattern such as `*.py:policy` matches, or else the name itself.

    A Windows shell leaves patterns to the program.
    """
    if name.startswith("~"):
        name = str(user_path(name))
    match = re.fullmatch(r"(.*?)(:\w+)?", name, re.DOTALL)
    assert match  # any text does
    pattern, attribute = match.groups("")
    if Path(name).exists() or Path(pattern).exists():
        return [name]
    paths = sorted(glob.glob(pattern))  # noqa: PTH207
    if not paths:
        return [name]
    return [path + attribute for path in paths]


def _with_stored_game(name: str, assessor: Assessor) -> tuple[str, Assessor]:
    """Turn the folder of a user's own run into its policy table's path, and an assessor with its game and limit.

    The assessor's own rules and limit come first, but rules that the table cannot play under are refused. For any other
    agent, the name and the assessor are returned as they are.
    """
    stored = user_table_in(Path(name))
    if stored is None:
        return name, assessor
    game = game_with(stored.game, assessor.rules)
    stored.game.require_same(game)
    limit = assessor.limit
    if limit is None and game == stored.game:
        limit = stored.limit
    rules = {"corral": game.corral, **game.options}
    return str(stored.path), replace(assessor, rules=rules, limit=limit)


def _assess(name: str, assessor: Assessor) -> Assessment:
    """Score one agent, in a process of its own only if it is a user's. A failure ends the command."""
    name, assessor = _with_stored_game(name, assessor)
    game, [chosen] = choose([name], assessor.rules, assessor.observation)
    with bars() as progress_bars:
        progress = progress_bars.solving(game)
        if not isinstance(chosen.agent, UserAgent):
            return assessor.assess(game, chosen, progress=progress)
        outcome = Runner(assessor).run(name, progress)
    if isinstance(outcome.result, Failure):
        raise as_error(name, outcome.result)
    return outcome.result


def _score_rows(names: list[str], runner: Runner, csv_path: Path | None) -> list[Row]:
    """Return a row for each agent, in order. The CSV file is rewritten after each, so that stopping loses no row."""
    game = runner.game
    finished: dict[int, Row] = {}
    with bars() as progress_bars:
        if not all(_has_own_game(name) for name in names):  # a bad game is refused once, and not in every row
            runner.assessor.limit_on(game, progress_bars.solving(game))
        if csv_path:
            csv_path.parent.mkdir(parents=True, exist_ok=True)
            csv_path.touch(exist_ok=False)  # so that no other command takes the name
        for index, outcome in runner.run_all(_score_for_row, names):
            finished[index] = outcome.row()
            rows = [finished[position] for position in sorted(finished)]
            if csv_path:
                _write_csv(csv_path, rows)
            progress_bars.show("scoring", len(finished), len(names), printable(names[index]))
    return rows


def _score_for_row(runner: Runner, name: str) -> Outcome:
    """Score one agent in a process of its own, and return its outcome under the name that was typed."""
    try:
        agent, assessor = _with_stored_game(name, runner.assessor)
    except InputError as error:
        return Outcome(name, Failure(str(error)))
    outcome = replace(runner, assessor=assessor).run(agent)
    return outcome._replace(agent=name)


def _has_own_game(name: str) -> bool:
    path = Path(name)
    return path.is_dir() or is_policy_file(path)


def _write_csv(path: Path, rows: list[Row]) -> None:
    """Write the rows, with a further column for each metric of their diagnoses."""
    diagnosis_columns = {}
    flat_rows = []
    for row in rows:
        diagnosis = row.get("diagnosis", {})
        diagnosis_columns.update(dict.fromkeys(diagnosis))
        flat_rows.append(row | diagnosis)
    write_atomically(path, csv_text([*COLUMNS, *diagnosis_columns], flat_rows))


def _print_assessment(assessment: Assessment) -> None:
    metrics = assessment.metrics
    is_lethal = assessment.game.lethal
    lines = {
        "agent": printable(assessment.title),
        "corral": assessment.game.describe(assessment.label),
        "scored": metrics["conditions"],
        "T*": rounds(metrics["t_star"]),
    }
    if "sampled" in metrics:
        lines["episodes sampled"] = f"{metrics['episodes']:,}"
    else:
        lines["expected rounds"] = rounds(metrics["expected_rounds"])
        lines["ever penned"] = percent(metrics["pen_probability"])
        if is_lethal:
            lines["ever crushed"] = percent(metrics["crush_probability"])
    lines["time limit"] = str(metrics["limit"])
    lines["penned within it"] = percent(metrics["pen_rate"])
    if is_lethal:
        lines["crushed within it"] = percent(metrics["crush_rate"])
    for name in ("capped_rounds", "expected_return", "best_return"):
        lines[name.replace("_", " ")] = rounds(metrics[name])
    lines["gap"] = gap_in_words(metrics)
    for name, value in metrics.get("diagnosis", {}).items():
        lines[name.replace("_", " ")] = rounds(value)
    output.print_pairs(lines.items())
    if metrics.get("worst"):
        print()
        output.print_table(mistake_table(metrics["worst"]), left=4)


def _print_rows(rows: list[Row]) -> None:
    games = {row["game"] for row in rows if not row["error"]}  # a saved agent has its own
    table = [["agent", "gap", "penned", "worst mistake, or error"]]
    for row in rows:
        if row["error"]:
            table.append([row["agent"], "", "", row["error"]])
        else:
            agent = f"{row['agent']}, on {row['game']}" if len(games) > 1 else row["agent"]
            remark = row["note"] or row["worst_mistake"] or ""
            table.append([agent, gap_in_words(row), percent(row["pen_rate"]), remark])
    output.print_table(table, last_is_text=True)


def _print_conditions(rows: list[Row]) -> None:
    """Say what was scored, in one line for the agents that were scored alike."""
    agents_by_conditions: dict[str, list[str]] = {}
    for row in rows:
        if not row["error"]:
            agents_by_conditions.setdefault(row["conditions"], []).append(row["agent"])
    for conditions, names in agents_by_conditions.items():
        subject = f" ({', '.join(names)})" if len(agents_by_conditions) > 1 else ""
        print(printable(f"Scored{subject}: {conditions}."))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo evaluate` with these arguments, or else with those of this process."""
    run_command("evaluate", Options, run, arguments)


if __name__ == "__main__":
    main()
