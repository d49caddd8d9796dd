"""A study's tables, which the terminal, the page and the Markdown file all show."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.planning.unseen import CURVE_LEVELS, TRAINING_LEVELS_SCORED, TestLevels
from rodeo_agents.studies.reporting import aggregate, legends
from rodeo_agents.studies.reporting.digits import counted, rounded, rounded_percent, rounded_probability
from rodeo_agents.studies.reporting.summary import (
    MAX_RIVALS,
    MILESTONES,
    Group,
    League,
    OverallRecord,
    agents_by_league,
)
from rodeo_env.utils import rounds


class Table(NamedTuple):
    """A table whose cells are formatted already, with a legend that explains them."""

    title: str
    rows: list[list[str]]  # the header first
    legend: list[str]  # in sentences, each of which a report gives only once
    is_matrix: bool = False  # so it means nothing without all of its columns


def game_tables(groups: list[Group]) -> Iterator[Table]:
    """Yield the tables of one game: every agent's results, any by kind of level, and the rankings.

    There is a ranking for each league of several learners.
    """
    task = groups[0].task
    rows = _without_empty_columns([_results_row(group) for group in groups])
    yield Table(_game_title(task), rows, legends.for_results(groups, rows[0]))
    if task.test:
        yield _kinds_table(groups, task.test)
        if task.test.layouts:
            yield _layouts_table(task.test)
    for league in dict.fromkeys(group.league for group in groups if group.budget):
        peers = [group for group in groups if group.league == league]
        if len(peers) > 1:
            yield _game_ranking_table(peers)


def overall_tables(groups: list[Group], records: list[OverallRecord]) -> Iterator[Table]:
    """Yield the table over all games, and a comparison of the agents of each league.

    Without `records` there is nothing to yield, and an unfinished study has no comparisons.
    """
    titles = {group.spec.name: group.title for group in groups}
    rows = [_overall_row(record, titles) for record in records]
    if rows:
        game_count = len({group.task.slug for group in groups})
        cells = _without_empty_columns(rows)
        yield Table(f"Over all {game_count} games", cells, legends.for_all_games(cells[0]))

    by_name = {record["agent"]: record for record in records}
    listed_groups = [group for group in groups if group.spec.name in by_name]
    for league, names in agents_by_league(listed_groups).items():
        peers = [by_name[name] for name in names]
        if len(peers) < 2 or not peers[0]["beats"]:
            continue
        peers.sort(key=lambda record: record["iqm_gap"])
        if any(league.budgets):
            yield _overall_ranking_table(peers, titles, league)
        yield _beats_table(peers[:MAX_RIVALS], titles, league)


def as_markdown(headline: Sequence[str], tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Return `results.md`. The headline's indented lines become a list, and the legends follow the last table."""
    paragraphs = [_markdown_line(line) for line in headline]
    paragraphs += [_escape_markdown(note) for note in notes]
    for table in tables:
        paragraphs.append(f"## {_escape_markdown(table.title)}")
        paragraphs.append(_markdown_table(table.rows))
    if tables:
        paragraphs.append("## How to read the tables")
    explained: set[str] = set()
    paragraphs += filter(None, [new_legend(table, explained) for table in tables])
    return "\n\n".join(paragraphs) + "\n"


def new_legend(table: Table, explained: set[str]) -> str:
    """Return the sentences of a table's legend that are not in `explained` yet, and add them to it."""
    sentences = [sentence for sentence in table.legend if sentence not in explained]
    explained.update(sentences)
    return " ".join(sentences)


def _markdown_line(line: str) -> str:
    """Return a line of the headline. A rank is put in words, since Markdown would number a list by itself."""
    line = re.sub(r"^  (\d+)\. ", r"  Rank \1, ", _escape_markdown(line))
    return re.sub(r"^  ", "- ", line)


def _who_is_in(league: League) -> str:
    """Return a phrase for the agents of a league, such as "learners with a budget of 1,000 steps"."""
    budgets = sorted({budget for budget in league.budgets if budget})
    planning = "planning " if league.plans else ""
    if not budgets:
        return f"{planning}agents that do not learn"
    if len(budgets) == 1:
        return f"{planning}learners with a budget of {counted(budgets[0], 'step')}"
    return f"{planning}learners with budgets from {budgets[0]:,} to {budgets[-1]:,} steps"


def _markdown_table(rows: list[list[str]]) -> str:
    lines = [[_escape_markdown(cell) for cell in row] for row in rows]
    alignments = ["---"] + ["--:"] * (len(rows[0]) - 1)
    lines.insert(1, alignments)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$#])", r"\\\1", text)


def _game_title(task: Task) -> str:
    mean = "mean " if task.test else ""
    return f"{task.game.describe(task.label)}: {mean}T* = {rounds(task.t_star)}, time limit {task.limit:,}"


def _results_row(group: Group) -> dict[str, str]:
    """Return one agent's cells in a game's main table, by heading."""
    record = group.record
    lethal = group.task.game.lethal
    steps = _steps_cell(record)
    if not steps and group.learns:
        steps = "not counted"
    return {
        "agent": group.title,
        "gap": _gap_cell(group),
        **_spread_cells(record["spread"], record["gap_low"], record["gap_high"]),
        "seeds": _count_cell(record["seeds"]),
        "steps": steps,
        "seconds": _seconds_cell(record),
        "expected rounds": "" if group.task.test else rounded(record["expected_rounds"]),
        "capped rounds": rounded(record["capped_rounds"]),
        "penned": rounded_probability(record["pen_rate"]),
        "crushed": rounded_probability(record["crush_rate"]) if lethal else "",
        "return": rounded(record["expected_return"]) if lethal else "",
        **{f"steps to {gap:.0%}": _milestone_cell(record[name]) for name, gap in MILESTONES.items()},
    }


def _kinds_table(groups: list[Group], test: TestLevels) -> Table:
    """Return the table of each agent's gaps on the training levels and on the test levels of each kind."""
    test_heading = "gap on test levels" if test.repeating else "gap on unseen levels"
    rows = []
    for group in groups:
        for kind, _ in test.by_kind:
            gaps = group.gaps_on_kind(kind, "gap")
            spread = aggregate.median_spread(gaps)
            spread_kind = spread.kind if len(gaps) > 1 else None
            row = {
                "agent": group.title,
                "kind": kind,
                "gap on training levels": rounded_percent(group.record[f"training_gap_{kind}"]),
                test_heading: rounded_percent(float(np.median(gaps))),
                **_spread_cells(spread_kind, float(spread.low), float(spread.high)),
            }
            rows.append(row)
    legend = (
        f"Each kind has {counted(test.count, 'test level')}. The gap on training levels is measured on the first "
        f"{counted(min(test.count, TRAINING_LEVELS_SCORED), 'training level')} of each kind, or on all if there are "
        "fewer. The learning curves and their areas are measured on the first "
        f"{counted(min(test.count, CURVE_LEVELS), 'test level')} of each kind."
    )
    if not test.repeating:
        legend += " No test level has the walls of a training level."
    return Table("By kind", _without_empty_columns(rows), [legend])


def _layouts_table(test: TestLevels) -> Table:
    """Return the table of how many test levels of each kind are distinct, and how many mirror a training level."""
    rows = [["kind", "test levels", "distinct layouts", "mirror a training level", "with its pens too"]]
    for (kind, _), layouts in zip(test.by_kind, test.layouts, strict=True):
        counts = [f"{count:,}" for count in (test.count, *layouts)]
        rows.append([kind, *counts])
    legend = (
        "A layout is a level's walls. A test level mirrors a training level if their layouts are the same after a "
        "reflection or a rotation."
    )
    return Table("How new the test levels are", rows, [legend])


def _game_ranking_table(peers: list[Group]) -> Table:
    """Return the ranking of the learners of one league on one game."""
    area_range = peers[0].area_range
    rows = []
    for group in sorted(peers, key=lambda group: group.rank or 0):
        row = {"agent": group.title, "rank": _count_cell(group.rank), "final gap": _gap_cell(group)}
        if area_range:
            heading = f"area from {area_range.first:,} to {area_range.last:,} steps"
            row[heading] = rounded_percent(group.record["area"])
        rows.append(row)
    title = f"Ranking on {peers[0].task.label}: {_who_is_in(peers[0].league)}"
    return Table(title, _without_empty_columns(rows), legends.for_ranking([group.record["area"] for group in peers]))


def _overall_row(record: OverallRecord, titles: dict[str, str]) -> dict[str, str]:
    """Return one agent's cells in the table over all games, by heading."""
    return {
        "agent": titles[record["agent"]],
        "interquartile mean gap": rounded_percent(record["iqm_gap"]),
        **_spread_cells(record["spread"], record["iqm_low"], record["iqm_high"]),
        "steps": _steps_cell(record),
        "seconds": _seconds_cell(record),
    }


def _overall_ranking_table(ranked: list[OverallRecord], titles: dict[str, str], league: League) -> Table:
    """Return the ranking over all games of the learners of one league."""
    rows = []
    for record in ranked:
        area = record["iqm_area"]
        row = {
            "agent": titles[record["agent"]],
            "rank": _count_cell(record["rank"]),
            "final gap": rounded_percent(record["iqm_gap"]),
            "area over each game's range": "" if area is None else rounded_percent(area),
        }
        rows.append(row)
    title = f"Ranking over all games, by the interquartile mean: {_who_is_in(league)}"
    return Table(title, _without_empty_columns(rows), legends.for_ranking([record["iqm_area"] for record in ranked]))


def _beats_table(ranked: list[OverallRecord], titles: dict[str, str], league: League) -> Table:
    """Return the matrix of each agent's chance of beating each other one."""
    # The columns have the rows' numbers for names, so that they are narrow.
    numbers = [str(number) for number in range(1, len(ranked) + 1)]
    rows = [["agent", *numbers]]
    for number, record in zip(numbers, ranked, strict=True):
        cells = [_beats_cell(record, rival["agent"]) for rival in ranked]
        rows.append([f"{number}. {titles[record['agent']]}", *cells])
    title = f"The chance that the row beats the column: {_who_is_in(league)}"
    return Table(title, rows, legends.for_beats(ranked), is_matrix=True)


def _beats_cell(record: OverallRecord, rival: str) -> str:
    if rival == record["agent"]:
        return ""
    text = f"{record['beats'][rival]:.0%}"
    if rival in record["beats_interval"]:
        low, high = record["beats_interval"][rival]
        text += f" ({100 * low:.0f}–{100 * high:.0f})"
    return text


def _gap_cell(group: Group) -> str:
    gap = rounded_percent(group.record["gap"])
    return f"≈ {gap}" if group.is_sampled else gap


def _steps_cell(record: Mapping[str, Any]) -> str:
    steps = _count_cell(record["steps"])
    return f"{steps} (off budget)" if record["is_off_budget"] else steps


def _seconds_cell(record: Mapping[str, Any]) -> str:
    return "" if record["seconds"] is None else rounded(record["seconds"])


def _spread_cells(kind: str | None, low: float | None, high: float | None) -> dict[str, str]:
    """Return the cells under the headings of both kinds of spread. Only that of this kind is filled."""
    cells = {aggregate.RANGE: "", aggregate.INTERVAL: ""}
    if kind is not None and low is not None and high is not None:
        cells[kind] = f"{rounded_percent(low)} to {rounded_percent(high)}"
    return cells


def _milestone_cell(steps: float | None) -> str:
    """Format the steps at a checkpoint with two digits, since the gap was reached somewhere since the one before."""
    return _count_cell(None if steps is None else float(f"{steps:.2g}"))


def _count_cell(number: float | None) -> str:
    """Format a whole number. An infinite number of steps reads "never"."""
    if number is None:
        return ""
    if number == math.inf:
        return "never"
    return f"{number:,.0f}"


def _without_empty_columns(rows: list[dict[str, str]]) -> list[list[str]]:
    """Turn rows that are keyed by heading into a header and rows of cells, leaving out the columns that are empty."""
    header = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    body = [[row[heading] for heading in header] for row in rows]
    return [header, *body]
