"""A study's tables, which the terminal, the page and the Markdown file all show."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.planning.unseen import CURVE_LEVELS, TRAINING_LEVELS_SCORED, TestLevels
from rodeo_agents.studies.reporting import aggregate
from rodeo_agents.studies.reporting.digits import rounded, rounded_percent, rounded_probability
from rodeo_agents.studies.reporting.summary import MILESTONES, MOST_RIVALS, Group, agents_by_budget
from rodeo_env.utils import rounds

LEGEND = (
    "Results are from the corral's own start, and exact unless the gap is marked ≈, which means that it is sampled. "
    "For a learner they are medians over its seeds. The range runs from the best seed to the worst, and six seeds "
    "or more give a 95% interval for the median instead. The gap is how far the return is below the best possible, "
    "and a crush costs its 1,000. Capped rounds count an episode that does not pen the bull as the whole time "
    "limit. Expected rounds have no limit, so they are ∞ for an agent with any chance of never finishing. The last "
    "columns give the steps after which the gap was first seen to be that small."
)
ACROSS = (
    "The interquartile mean of the final gaps drops the best and the worst quarter of the runs, and every game weighs "
    "the same. Its range runs from each game's best seed to each game's worst, and ten seeds or more give a 95% "
    "bootstrap interval instead. Steps and seconds are means over the games."
)
BEATS = (
    "The share of pairs of runs in which the row's final gap is smaller than the column's, averaged over the games. A "
    "tie counts a half. In brackets is its 95% bootstrap interval. That is left out where it would not hold: with "
    "fewer than ten seeds, or where it would reach 0% or 100%."
)
RANKING = (
    "Only learners that were given the same budget are ranked, by their final gaps. The area under a learning curve "
    "is the mean gap over the steps that all of their curves cover. It is unknown for a curve that begins after a "
    "tenth of the budget."
)
OFF_BUDGET = " (off budget)"


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the header first
    legend: str
    is_matrix: bool = False  # so it means nothing without all of its columns


def _title(task: Task) -> str:
    mean = "mean " if task.test else ""
    return f"{task.game.describe(task.label)}: {mean}T* = {rounds(task.t_star)}, time limit {task.limit:,}"


def tables_of(groups: list[Group]) -> Iterator[Table]:
    """For the agents of one game."""
    task = groups[0].task
    yield Table(_title(task), _filled([_results_row(group) for group in groups]), LEGEND)
    if task.test:
        yield _by_kind(groups)
    if task.test and task.test.layouts:
        yield _layouts(task.test)
    for budget in dict.fromkeys(group.budget for group in groups if group.budget):
        peers = [group for group in groups if group.budget == budget]
        if len(peers) > 1:
            yield _ranking_on_game(peers)


def _ranking_on_game(peers: list[Group]) -> Table:
    """Return the table of the learners that were given one budget."""
    area_range = peers[0].area_range
    rows = []
    for group in sorted(peers, key=lambda group: group.rank or 0):
        row = {"agent": group.title, "rank": _count(group.rank), "final gap": _gap(group)}
        if area_range:
            heading = f"area from {area_range.first:,} to {area_range.last:,} steps"
            row[heading] = rounded_percent(group.record["area"])
        rows.append(row)
    return Table(f"Learners with a budget of {peers[0].budget:,} steps", _filled(rows), RANKING)


def tables_across(groups: list[Group], records: list[dict[str, Any]]) -> Iterator[Table]:
    """Yield the table over all games, and a comparison of each set of agents that were given the same budgets."""
    titles = {group.spec.name: group.title for group in groups}
    by_name = {record["agent"]: record for record in records}
    rows = [
        {"agent": titles[record["agent"]], "interquartile mean gap": rounded_percent(record["iqm_gap"])}
        | _spread(record["spread"], record["iqm_low"], record["iqm_high"])
        | {"steps": _steps(record), "seconds": _seconds(record)}
        for record in records
    ]
    if rows:
        yield Table(f"Over all {len({group.task.slug for group in groups})} games", _filled(rows), ACROSS)
    complete = [group for group in groups if group.spec.name in by_name]
    for budgets, names in agents_by_budget(complete).items():
        peers = [by_name[name] for name in names]
        if len(peers) < 2 or not peers[0]["beats"]:
            continue
        peers.sort(key=lambda record: record["iqm_gap"])
        if any(budgets):
            yield _ranking_across(peers, titles)
        yield _beats(peers[:MOST_RIVALS], titles)


def _ranking_across(ranked: list[dict[str, Any]], titles: dict[str, str]) -> Table:
    rows = [
        {
            "agent": titles[record["agent"]],
            "rank": _count(record["rank"]),
            "final gap": rounded_percent(record["iqm_gap"]),
            "area over each game's range": "" if record["iqm_area"] is None else rounded_percent(record["iqm_area"]),
        }
        for record in ranked
    ]
    budget = ranked[0]["budget"]
    given = f"a budget of {budget:,} steps" if budget else "the same budget on each game"
    return Table(f"Learners with {given}, by the interquartile mean", _filled(rows), RANKING)


def _beats(ranked: list[dict[str, Any]], titles: dict[str, str]) -> Table:
    """The columns have the rows' numbers for names, so that they are narrow."""
    rows = [["agent", *(str(number) for number in range(1, len(ranked) + 1))]]
    for number, record in enumerate(ranked, 1):
        cells = [_chance_of_beating(record, rival["agent"]) for rival in ranked]
        rows.append([f"{number}. {titles[record['agent']]}", *cells])
    return Table("The chance that the row beats the column", rows, BEATS, is_matrix=True)


def _chance_of_beating(record: dict[str, Any], rival: str) -> str:
    if rival == record["agent"]:
        return ""
    text = f"{record['beats'][rival]:.0%}"
    if rival in record["beats_interval"]:
        low, high = record["beats_interval"][rival]
        text += f" ({100 * low:.0f}–{100 * high:.0f})"
    return text


def as_markdown(headline: Sequence[str], tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Return `results.md`. The headline's indented lines become a list."""

    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~&$#])", r"\\\1", text)

    parts = [re.sub(r"^  ", "- ", escaped(line)) for line in headline]
    for title, rows, *_ in tables:
        header, *body = ([escaped(cell) for cell in row] for row in rows)
        lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] + ["--:"] * (len(header) - 1), *body))
        parts += [f"## {escaped(title)}", "\n".join(lines)]
    return "\n\n".join([*parts, *map(escaped, notes), *dict.fromkeys(table.legend for table in tables)]) + "\n"


def _results_row(group: Group) -> dict[str, str]:
    record = group.record
    lethal = group.task.game.lethal
    return {
        "agent": group.title,
        "gap": _gap(group),
        **_spread(record["spread"], record["gap_low"], record["gap_high"]),
        "seeds": _count(record["seeds"]),
        "steps": _steps(record) or ("not counted" if group.learns else ""),
        "seconds": _seconds(record),
        "expected rounds": "" if group.task.test else rounded(record["expected_rounds"]),
        "capped rounds": rounded(record["capped_rounds"]),
        "penned": rounded_probability(record["pen_rate"]),
        "crushed": rounded_probability(record["crush_rate"]) if lethal else "",
        "return": rounded(record["expected_return"]) if lethal else "",
        **{f"steps to {gap:.0%}": _count(record[name]) for name, gap in MILESTONES.items()},
    }


def _gap(group: Group) -> str:
    gap = rounded_percent(group.record["gap"])
    return f"≈ {gap}" if group.is_sampled else gap


def _steps(record: dict[str, Any]) -> str:
    return _count(record["steps"]) + (OFF_BUDGET if record["is_off_budget"] else "")


def _seconds(record: dict[str, Any]) -> str:
    return "" if record["seconds"] is None else rounded(record["seconds"])


def _by_kind(groups: list[Group]) -> Table:
    test, rows = groups[0].task.test, []
    assert test
    word = "test" if test.repeating else "unseen"
    for group in groups:
        for kind, _ in test.by_kind:
            gaps = group.on_kind(kind, "gap")
            low, high, spread = aggregate.median_spread(gaps)
            rows.append(
                {"agent": group.title, "kind": kind}
                | {"gap on training levels": rounded_percent(group.record[f"training_gap_{kind}"])}
                | {f"gap on {word} levels": rounded_percent(float(np.median(gaps)))}
                | _spread(spread if len(gaps) > 1 else None, float(low), float(high))
            )
    legend = (
        f"Each kind has {test.count:,} test levels. The gap on training levels is that on the first "
        f"{min(test.count, TRAINING_LEVELS_SCORED):,} of the kind, or as many as there are. The curves, and so the "
        f"areas under them, are on the first {min(test.count, CURVE_LEVELS)} test levels of each kind."
    )
    if not test.repeating:
        legend += " No test level has the walls of a training level."
    return Table("By kind", _filled(rows), legend)


def _layouts(test: TestLevels) -> Table:
    rows = [["kind", "test levels", "distinct layouts", "mirror a training level", "with its pens too"]]
    for (kind, _), layouts in zip(test.by_kind, test.layouts, strict=True):
        rows.append([kind, *(f"{count:,}" for count in (test.count, *layouts))])
    legend = "A layout is a level's walls. It mirrors a training level's if it is the same when mirrored or turned."
    return Table("How new the test levels are", rows, legend)


def _spread(kind: str | None, low: float, high: float) -> dict[str, str]:
    return {
        each: f"{rounded_percent(low)} to {rounded_percent(high)}" if each == kind else ""
        for each in (aggregate.RANGE, aggregate.INTERVAL)
    }


def _count(number: float | None) -> str:
    if number is None:
        return ""
    if number == math.inf:
        return "never"
    return f"{number:,.0f}"


def _filled(rows: list[dict[str, str]]) -> list[list[str]]:
    """The header and the rows, without the columns that are empty."""
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return [header, *([row[name] for name in header] for row in rows)]
