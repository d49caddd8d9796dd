"""A study's final gaps as a LaTeX table of a column's width, which needs no package."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.studies.reporting.aggregate import INTERVAL, RANGE
from rodeo_agents.studies.reporting.digits import rounded_percent
from rodeo_agents.studies.reporting.latex_text import DEFINITIONS, escaped
from rodeo_agents.studies.reporting.summary import Group, by_game
from rodeo_env.utils import printable

COLUMNS_IN_A_BLOCK = 3
SEEDS_WIDTH, GAP_WIDTH, PADDING = 0.09, 0.2, 0.012  # shares of the line
OPENING = (
    r"\begingroup\footnotesize\renewcommand{\arraystretch}{1.15}%",
    rf"\setlength{{\parindent}}{{0pt}}\setlength{{\tabcolsep}}{{{PADDING / 2}\linewidth}}%",
    r"\ifdefined\toprule\else\def\toprule{\hline}\def\midrule{\hline}\def\bottomrule{\hline}\fi",
    *DEFINITIONS,
)
BRACKETS = {RANGE: ("(", ")"), INTERVAL: ("[", "]")}
SPREADS = {RANGE: "Parentheses: the range over seeds.", INTERVAL: r"Square brackets: a 95\% confidence interval."}
SAMPLED, OFF_BUDGET = r"$\approx$", r"$^\ast$"


class Cell(NamedTuple):
    gap: float
    low: float
    high: float
    spread: str | None
    is_best: bool
    is_sampled: bool
    is_off_budget: bool


class Column(NamedTuple):
    """A game, or the mean over all of them. Its dictionaries are by the agent's name."""

    label: str
    cells: dict[str, Cell]
    groups: dict[str, Group]  # empty for the mean


def as_latex(groups: list[Group], across: list[dict[str, Any]], notes: Sequence[str], unfinished: str | None) -> str:
    """Write a row for each agent. With many games, further blocks of columns stand below the first."""
    columns = [_game_column(task.label, own) for task, own in by_game(groups).items()]
    if across:
        columns.append(_mean_column(across, groups))
    titles = {group.spec.name: group.title for group in groups}
    lines = [f"% {printable(note)}" for note in notes]
    lines += OPENING
    if unfinished:
        lines.append(rf"{{\raggedright\bfseries {escaped(unfinished)}\par}}\vspace{{5pt}}")
    for places in np.array_split(range(len(columns)), math.ceil(len(columns) / COLUMNS_IN_A_BLOCK)):
        lines += _block([columns[place] for place in places], titles)
    lines += [r"{\raggedright\scriptsize", *_key(columns), r"\par}\endgroup", ""]
    return "\n".join(lines)


def _game_column(label: str, groups: list[Group]) -> Column:
    cells = {group.spec.name: _cell(group.record, "gap", "gap_", [group]) for group in groups}
    return Column(label, cells, {group.spec.name: group for group in groups})


def _mean_column(across: list[dict[str, Any]], groups: list[Group]) -> Column:
    cells = {}
    for record in across:
        own = [group for group in groups if group.spec.name == record["agent"]]
        cells[record["agent"]] = _cell(record, "iqm_gap", "iqm_", own)
    return Column("IQM", cells, {})


def _cell(record: dict[str, Any], metric: str, prefix: str, groups: list[Group]) -> Cell:
    return Cell(
        gap=record[metric],
        low=record[f"{prefix}low"],
        high=record[f"{prefix}high"],
        spread=record["spread"],
        is_best=record["rank"] == 1,
        is_sampled=any(group.record["sampled"] for group in groups),
        is_off_budget=any(group.record["is_off_budget"] for group in groups),
    )


def _block(columns: list[Column], titles: dict[str, str]) -> Iterator[str]:
    """Yield the lines of one tabular. A lone column has room for its spreads beside the gaps."""
    is_lone = len(columns) == 1
    labels = [escaped(column.label) for column in columns] + [""] * is_lone
    name_width = 0.999 - (SEEDS_WIDTH + PADDING) - len(labels) * (GAP_WIDTH + PADDING)
    widths = [name_width, SEEDS_WIDTH] + [GAP_WIDTH] * len(labels)
    yield r"\begin{tabular}{@{}" + "".join(rf"p{{{width:.3f}\linewidth}}" for width in widths) + "@{}}"
    yield r"\toprule"
    yield _row("Agent", ["Seeds", *labels])
    sections: dict[str, list[str]] = {}
    for name, title in titles.items():
        groups = [column.groups[name] for column in columns if name in column.groups]
        if not any(name in column.cells for column in columns):
            continue
        cells = [_gap_and_spread(column.cells.get(name)) for column in columns]
        texts = list(cells[0]) if is_lone else [r"\par".join(filter(None, cell)) for cell in cells]
        sections.setdefault(_budget(groups), []).append(_row(escaped(title), [_seeds(groups), *texts]))
    for budget, rows in sections.items():
        yield r"\midrule"
        heading = rf"\raggedright\itshape\strut {escaped(budget)}"
        yield rf"\multicolumn{{{len(widths)}}}{{@{{}}p{{0.99\linewidth}}@{{}}}}{{{heading}}} \tabularnewline"
        yield from rows
    yield r"\bottomrule"
    yield r"\end{tabular}\par\vspace{5pt}"


def _row(first: str, cells: list[str]) -> str:
    aligned = [rf"\raggedright{{}}{first}", *(rf"\raggedleft{{}}{cell}" for cell in cells)]
    return " & ".join(aligned) + r" \tabularnewline"


def _gap_and_spread(cell: Cell | None) -> tuple[str, str]:
    if cell is None:
        return "--", ""
    gap = escaped(rounded_percent(cell.gap))
    if cell.is_best:
        gap = rf"\textbf{{{gap}}}"
    if cell.is_sampled:
        gap = SAMPLED + gap
    if cell.is_off_budget:
        gap += OFF_BUDGET
    if not cell.spread:
        return gap, ""
    opening, closing = BRACKETS[cell.spread]
    low, high = (escaped(rounded_percent(end).removesuffix("%")) for end in (cell.low, cell.high))
    return gap, rf"\scriptsize {opening}{low}--\allowbreak {high}{closing}"


def _seeds(groups: list[Group]) -> str:
    counts = sorted({group.record["seeds"] for group in groups} - {None})
    if len(counts) > 1:
        return f"{counts[0]}--{counts[-1]}"
    return str(counts[0]) if counts else ""


def _budget(groups: list[Group]) -> str:
    """Say what an agent was given on these games. The agents of which the same is said stand together."""
    if not any(group.learns for group in groups):
        return "No training"
    budgets = {group.task.label: group.record["budget"] for group in groups}
    words = {label: f"{budget:,} steps" if budget else "none" for label, budget in budgets.items()}
    if len(set(words.values())) == 1:
        return f"Budget: {words.popitem()[1]}"
    return "Budget: " + ", ".join(f"{given} on {label}" for label, given in words.items())


def _key(columns: list[Column]) -> Iterator[str]:
    """Yield a sentence for each mark that the table has."""
    cells = [cell for column in columns for cell in column.cells.values()]
    yield "The final gap to the optimum, as the median over seeds; lower is better."
    if not columns[-1].groups:
        yield "IQM: the interquartile mean over all games."
    yield from (words for kind, words in SPREADS.items() if any(cell.spread == kind for cell in cells))
    if any(cell.is_best for cell in cells):
        yield r"\textbf{Bold}: the best of the learners with the same budget."
    if any(cell.is_sampled for cell in cells):
        yield f"{SAMPLED}: sampled, not exact."
    if any(cell.is_off_budget for cell in cells):
        yield rf"{OFF_BUDGET}: a run took over 10\% more or fewer steps than its budget."
