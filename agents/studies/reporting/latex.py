"""A study's final gaps as a LaTeX table of a column's width, which needs no package."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.studies.reporting.aggregate import INTERVAL, RANGE
from rodeo_agents.studies.reporting.digits import counted, rounded_percent
from rodeo_agents.studies.reporting.latex_text import DEFINITIONS, escaped
from rodeo_agents.studies.reporting.legends import published_protocol
from rodeo_agents.studies.reporting.summary import Group, OverallRecord, by_game
from rodeo_env.utils import printable

COLUMNS_PER_BLOCK = 3
# Widths, as shares of the line.
SEEDS_WIDTH = 0.09
GAP_WIDTH = 0.2
PADDING = 0.012
OPENING = (
    r"\begingroup\footnotesize\renewcommand{\arraystretch}{1.15}%",
    rf"\setlength{{\parindent}}{{0pt}}\setlength{{\tabcolsep}}{{{PADDING / 2}\linewidth}}%",
    r"\ifdefined\toprule\else\def\toprule{\hline}\def\midrule{\hline}\def\bottomrule{\hline}\fi",
    *DEFINITIONS,
)
BRACKETS = {RANGE: ("(", ")"), INTERVAL: ("[", "]")}
SPREAD_LEGENDS = {
    RANGE: "Parentheses: the range over seeds.",
    INTERVAL: r"Square brackets: a 95\% confidence interval.",
}
SAMPLED_MARK = r"$\approx$"
OFF_BUDGET_MARK = r"$^\ast$"


class Cell(NamedTuple):
    """One agent's gap in one column, with the ends and the kind of its spread if it has one."""

    gap: float
    low: float
    high: float
    spread: str | None
    is_best: bool
    is_sampled: bool
    is_off_budget: bool


class Column(NamedTuple):
    """The results on one game, or the IQM over all games. Its dictionaries are by the agent's name."""

    label: str
    cells: dict[str, Cell]
    groups: dict[str, Group]  # empty for the mean


def as_latex(groups: list[Group], across: list[OverallRecord], notes: Sequence[str], unfinished: str | None) -> str:
    """Return `results.tex`, with a row for each agent. With many games, further blocks of columns follow the first.

    The notes become comments. `unfinished` is a notice that is printed above the table.
    """
    columns = [_game_column(task.label, game_groups) for task, game_groups in by_game(groups).items()]
    if across:
        columns.append(_iqm_column(across, groups))
    titles = {group.spec.name: group.title for group in groups}

    lines = [f"% {printable(note)}" for note in notes]
    lines += OPENING
    if unfinished:
        lines.append(rf"{{\raggedright\bfseries {escaped(unfinished)}\par}}\vspace{{5pt}}")
    block_count = math.ceil(len(columns) / COLUMNS_PER_BLOCK)
    for indices in np.array_split(range(len(columns)), block_count):
        lines += _block([columns[index] for index in indices], titles)
    lines += [
        r"{\raggedright\scriptsize",
        *_legend(columns),
        *map(escaped, published_protocol(groups)),
        r"\par}\endgroup",
        "",
    ]
    return "\n".join(lines)


def _game_column(label: str, groups: list[Group]) -> Column:
    by_name = {group.spec.name: group for group in groups}
    cells = {name: _cell(group.record, "gap", "gap_", [group]) for name, group in by_name.items()}
    return Column(label, cells, by_name)


def _iqm_column(across: list[OverallRecord], groups: list[Group]) -> Column:
    """Return the column of each agent's interquartile mean gap over all games."""
    cells = {}
    for record in across:
        agent_groups = [group for group in groups if group.spec.name == record["agent"]]
        cells[record["agent"]] = _cell(record, "iqm_gap", "iqm_", agent_groups)
    return Column("IQM", cells, {})


def _cell(record: Mapping[str, Any], gap_key: str, spread_prefix: str, groups: list[Group]) -> Cell:
    """Read a cell from a row of results, which sums up these groups."""
    return Cell(
        gap=record[gap_key],
        low=record[f"{spread_prefix}low"],
        high=record[f"{spread_prefix}high"],
        spread=record["spread"],
        is_best=record["rank"] == 1,
        is_sampled=any(group.record["sampled"] for group in groups),
        is_off_budget=any(group.record["is_off_budget"] for group in groups),
    )


def _block(columns: list[Column], titles: dict[str, str]) -> Iterator[str]:
    """Yield the lines of one tabular, which has a section for each budget."""
    labels = [escaped(column.label) for column in columns]
    if len(columns) == 1:
        labels.append("")  # over the spreads
    name_width = 0.999 - (SEEDS_WIDTH + PADDING) - len(labels) * (GAP_WIDTH + PADDING)
    widths = [name_width, SEEDS_WIDTH] + [GAP_WIDTH] * len(labels)
    column_types = "".join(rf"p{{{width:.3f}\linewidth}}" for width in widths)

    yield r"\begin{tabular}{@{}" + column_types + "@{}}"
    yield r"\toprule"
    yield _row("Agent", ["Seeds", *labels])
    for budget, rows in _rows_by_budget(columns, titles).items():
        yield r"\midrule"
        heading = rf"\raggedright\itshape\strut {escaped(budget)}"
        yield rf"\multicolumn{{{len(widths)}}}{{@{{}}p{{0.99\linewidth}}@{{}}}}{{{heading}}} \tabularnewline"
        yield from rows
    yield r"\bottomrule"
    yield r"\end{tabular}\par\vspace{5pt}"


def _rows_by_budget(columns: list[Column], titles: dict[str, str]) -> dict[str, list[str]]:
    """Return the row of each agent that has a result in these columns, under the heading for its budget."""
    sections: dict[str, list[str]] = {}
    for name, title in titles.items():
        if not any(name in column.cells for column in columns):
            continue
        groups = [column.groups[name] for column in columns if name in column.groups]
        texts = [_seed_count(groups)]
        for column in columns:
            gap, spread = _gap_and_spread(column.cells.get(name))
            if len(columns) == 1:  # a lone column has room for its spreads beside the gaps
                texts += [gap, spread]
            elif spread:
                texts.append(rf"{gap}\par{spread}")
            else:
                texts.append(gap)
        sections.setdefault(_budget_heading(groups), []).append(_row(escaped(title), texts))
    return sections


def _row(name: str, cells: list[str]) -> str:
    """Return a line of a tabular, with the name aligned to the left and the cells to the right."""
    aligned = [rf"\raggedright{{}}{name}"]
    aligned += [rf"\raggedleft{{}}{cell}" for cell in cells]
    return " & ".join(aligned) + r" \tabularnewline"


def _gap_and_spread(cell: Cell | None) -> tuple[str, str]:
    """Return the LaTeX of a cell's gap with its marks, and that of its spread, which may be empty."""
    if cell is None:
        return "--", ""
    gap = escaped(rounded_percent(cell.gap))
    if cell.is_best:
        gap = rf"\textbf{{{gap}}}"
    if cell.is_sampled:
        gap = SAMPLED_MARK + gap
    if cell.is_off_budget:
        gap += OFF_BUDGET_MARK
    if not cell.spread:
        return gap, ""
    opening, closing = BRACKETS[cell.spread]
    low = escaped(rounded_percent(cell.low).removesuffix("%"))
    high = escaped(rounded_percent(cell.high).removesuffix("%"))
    return gap, rf"\scriptsize {opening}{low}--\allowbreak {high}{closing}"


def _seed_count(groups: list[Group]) -> str:
    """Return an agent's number of seeds, as a range if it differs between games."""
    counts = sorted({group.record["seeds"] for group in groups} - {None})
    if len(counts) > 1:
        return f"{counts[0]}--{counts[-1]}"
    return str(counts[0]) if counts else ""


def _budget_heading(groups: list[Group]) -> str:
    """Describe an agent's league on these games. Agents with the same description stand together."""
    if not any(group.learns for group in groups):
        return "No training"
    opening = "Plans with a model. Budget" if groups[0].spec.plans else "Budget"
    budgets = {}
    for group in groups:
        steps = group.record["budget"]
        budgets[group.task.label] = counted(steps, "step") if steps else "none"
    distinct_budgets = set(budgets.values())
    if len(distinct_budgets) == 1:
        return f"{opening}: {distinct_budgets.pop()}"
    return f"{opening}: " + ", ".join(f"{budget} on {label}" for label, budget in budgets.items())


def _legend(columns: list[Column]) -> Iterator[str]:
    """Yield a sentence for each mark that the table has."""
    cells: list[Cell] = []
    for column in columns:
        cells += column.cells.values()
    yield "The final gap to the optimum, as the median over seeds; lower is better."
    if not columns[-1].groups:
        yield "IQM: the interquartile mean over all games."
    for kind, sentence in SPREAD_LEGENDS.items():
        if any(cell.spread == kind for cell in cells):
            yield sentence
    if any(cell.is_best for cell in cells):
        yield r"\textbf{Bold}: the best of the learners with the same budget."
        if any(group.spec.plans for group in columns[0].groups.values()):
            yield "Learners that plan with a model are compared only with each other."
    if any(cell.is_sampled for cell in cells):
        yield f"{SAMPLED_MARK}: sampled, not exact."
    if any(cell.is_off_budget for cell in cells):
        yield rf"{OFF_BUDGET_MARK}: a run took over 10\% more or fewer steps than its budget."
