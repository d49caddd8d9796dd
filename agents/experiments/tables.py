"""A study's tables, which the terminal, the page and the Markdown file all show."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.experiments import aggregate
from rodeo_agents.experiments.arena import Arena
from rodeo_agents.experiments.summary import AT_EQUAL_BUDGETS, MILESTONES, MOST_RIVALS, Group
from rodeo_agents.experiments.unseen import CURVE_LEVELS, TRAINING_LEVELS_SCORED, TestLevels
from rodeo_env.utils import percent, rounds

LEGEND = (
    "Figures are from the corral's own start, and exact unless the gap is marked ≈, which means that it is sampled. "
    "For a learner they are medians over its seeds. The range runs from the best seed to the worst, and six seeds "
    "or more give a 95% interval for the median instead. The gap is how far the return is below the best possible, "
    "and a crush costs its 1,000. Capped rounds count an episode that does not pen the bull as the whole time "
    "limit. Expected rounds have no limit, so they are ∞ for an agent with any chance of never finishing. The last "
    "columns give the steps after which the gap was first seen to be that small."
)
ACROSS = (
    "These are of the final gaps, whatever the budgets. The interquartile mean drops the best and the worst quarter of "
    "the runs, and every game weighs the same. Its range runs from each game's best seed to each game's worst, and ten "
    "seeds or more give a 95% bootstrap interval instead."
)
BEATS = (
    "The share of pairs of runs in which the row's final gap is smaller than the column's, averaged over the games. A "
    "tie counts a half. In brackets is its 95% bootstrap interval, which is too narrow with fewer than ten seeds."
)
BETWEEN = "†"
EQUAL = (
    "Final gaps are no fair ranking where budgets differ. Here each learner's curve is read at the most steps, and at "
    f"the most seconds, that all had on the game. A figure with {BETWEEN} was not measured, but read between two "
    "checkpoints. The area under the curve is the mean gap over those steps, along the lines between checkpoints. "
    "A rank is in brackets. A figure is unknown where a curve has no point so early, or was timed on another machine."
)


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the header first
    legend: str
    is_matrix: bool = False  # so it means nothing without all of its columns


def _title(arena: Arena) -> str:
    mean = "mean " if arena.test else ""
    return f"{arena.game.describe(arena.label)}: {mean}T* = {rounds(arena.t_star)}, time limit {arena.limit:,}"


def tables_of(groups: list[Group]) -> Iterator[Table]:
    """For the agents of one game."""
    arena, learners = groups[0].arena, [group for group in groups if group.learns]
    yield Table(_title(arena), _filled([_figures(group) for group in groups]), LEGEND)
    if arena.test:
        yield _by_kind(groups)
    if arena.test and arena.test.layouts:
        yield _layouts(arena.test)
    if learners:
        steps, seconds = learners[0].equal_steps, learners[0].equal_seconds
        names = f"gap at {steps or 0:,.0f} steps", "area under the curve", f"gap at {seconds or 0:.3g} seconds"
        yield Table(
            "At equal budgets, with ranks in brackets",
            _ranked(names, [(each.title, each.record) for each in learners], ""),
            EQUAL,
        )


def tables_across(groups: list[Group], records: list[dict[str, Any]]) -> Iterator[Table]:
    titles = {group.entrant.name: group.title for group in groups}
    ranked = sorted(records, key=lambda record: record["iqm_gap"])
    rows = [
        {"agent": titles[record["agent"]], "interquartile mean gap": percent(record["iqm_gap"])}
        | _spread(record["spread"], record["iqm_low"], record["iqm_high"])
        for record in ranked
    ]
    if rows:
        yield Table(f"Over all {len({group.arena.slug for group in groups})} games", _filled(rows), ACROSS)
    if len(ranked) > 1:
        yield _beats(ranked[:MOST_RIVALS], titles)
    if learners := [(titles[record["agent"]], record) for record in records if record["iqm_area"] is not None]:
        names = "gap at equal steps", "area under the curve", "gap at equal seconds"
        yield Table("At equal budgets, by the interquartile mean", _ranked(names, learners, "iqm_"), EQUAL)


def _beats(ranked: list[dict[str, Any]], titles: dict[str, str]) -> Table:
    """The columns have the rows' numbers for names, so that they are narrow."""
    rows = [["agent", *(str(number) for number in range(1, len(ranked) + 1))]]
    for number, record in enumerate(ranked, 1):
        rows.append([f"{number}. {titles[record['agent']]}"])
        for rival in (each["agent"] for each in ranked):
            if rival == record["agent"]:
                rows[-1].append("")
            else:
                low, high = record["beats_interval"][rival]
                rows[-1].append(f"{record['beats'][rival]:.0%} ({100 * low:.0f}–{100 * high:.0f})")
    return Table("The chance that the row beats the column", rows, BEATS, is_matrix=True)


def as_markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~&$#])", r"\\\1", text)

    parts = []
    for title, rows, *_ in tables:
        header, *body = ([escaped(cell) for cell in row] for row in rows)
        lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] + ["--:"] * (len(header) - 1), *body))
        parts += [f"## {escaped(title)}", "\n".join(lines)]
    return "\n\n".join([*parts, *map(escaped, notes), *dict.fromkeys(table.legend for table in tables)]) + "\n"


def _figures(group: Group) -> dict[str, str]:
    record, lethal = group.record, group.arena.game.lethal
    counts = {name: _count(record[name]) for name in ("seeds", "steps", "seconds")}
    return {
        "agent": group.title,
        "gap": f"≈ {percent(record['gap'])}" if group.is_sampled else percent(record["gap"]),
        **_spread(record["spread"], record["gap_low"], record["gap_high"]),
        **(counts | {"steps": counts["steps"] or "not counted"} if group.learns else counts),
        "expected rounds": "" if group.arena.test else rounds(record["expected_rounds"]),
        "capped rounds": rounds(record["capped_rounds"]),
        "penned": percent(record["pen_rate"]),
        "crushed": percent(record["crush_rate"]) if lethal else "",
        "return": rounds(record["expected_return"]) if lethal else "",
        **{f"steps to {gap:.0%}": _count(record[name]) for name, gap in MILESTONES.items()},
    }


def _by_kind(groups: list[Group]) -> Table:
    test, rows = groups[0].arena.test, []
    assert test
    word = "test" if test.repeating else "unseen"
    for group in groups:
        for kind, _ in test.by_kind:
            gaps = group.on_kind(kind, "gap")
            low, high, spread = aggregate.median_spread(gaps)
            rows.append(
                {"agent": group.title, "kind": kind}
                | {"gap on training levels": percent(group.record[f"training_gap_{kind}"])}
                | {f"gap on {word} levels": percent(float(np.median(gaps)))}
                | _spread(spread if len(gaps) > 1 else None, float(low), float(high))
            )
    legend = (
        f"Each kind has {test.count:,} test levels. The gap on training levels is that on the first "
        f"{min(test.count, TRAINING_LEVELS_SCORED):,} of the kind, or as many as there are. The curves, and so the "
        f"figures at equal budgets, are on the first {min(test.count, CURVE_LEVELS)} test levels of each kind."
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


def _ranked(names: Sequence[str], learners: list[tuple[str, dict[str, Any]]], prefix: str) -> list[list[str]]:
    rows = [{"agent": title} for title, _ in learners]
    for name, key, flag in zip(
        names, AT_EQUAL_BUDGETS, ("steps_are_between", None, "seconds_are_between"), strict=True
    ):
        figures = np.array([record[prefix + key] for _, record in learners])
        if not np.isfinite(figures).any():
            continue
        for row, figure, (_, record) in zip(rows, figures, learners, strict=True):
            row[name] = percent(figure)
            if math.isfinite(figure) and flag and record[flag]:
                row[name] += BETWEEN
            if math.isfinite(figure) and len(rows) > 1:
                row[name] += f" ({1 + (figures < figure - aggregate.TIE).sum()})"
    order = np.argsort([record[prefix + AT_EQUAL_BUDGETS[0]] for _, record in learners], kind="stable")
    return _filled([rows[at] for at in order])


def _spread(kind: str | None, low: float, high: float) -> dict[str, str]:
    return {
        each: f"{percent(low)} to {percent(high)}" if each == kind else ""
        for each in (aggregate.RANGE, aggregate.INTERVAL)
    }


def _count(number: float | None) -> str:
    if number is None:
        return ""
    if number == math.inf:
        return "never"
    return f"{number:.2f}" if number < 1 else f"{number:,.0f}"


def _filled(rows: list[dict[str, str]]) -> list[list[str]]:
    """The header and the rows, without the columns that are empty."""
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return [header, *([row[name] for name in header] for row in rows)]
