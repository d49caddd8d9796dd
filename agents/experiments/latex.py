"""A study's final gaps as a LaTeX table of a column's width. It needs no package, and users' names in it stay text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from rodeo_agents.experiments.summary import Group, by_game
from rodeo_env.utils import percent, printable

COLUMNS_IN_A_BLOCK = 3
CAPTION = (
    "The final gap to the optimum: the median over seeds. Below it stands their range or, from six seeds on, a 95% "
    "interval. IQM is the interquartile mean over all games, whose range becomes an interval from ten seeds on."
)
SPELLED = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r'\texttt{"}',
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"{\textasciigrave}",
    "-": "-{}",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "−": "$-$",
    "–": "--",
}
GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON)(\w+)|CAPITAL LETTER (GAMMA|DELTA|THETA|LAMDA|PI|SIGMA|PHI|OMEGA))"
)


def as_latex(groups: list[Group], across: list[dict[str, Any]], notes: Sequence[str]) -> str:
    """A row for each agent. With many games, further blocks of columns stand below the first."""
    columns = [
        (arena.label, {each.entrant.name: _cell(each.record, "gap", "gap_") for each in own})
        for arena, own in by_game(groups).items()
    ]
    if across:
        columns.append(("IQM", {record["agent"]: _cell(record, "iqm_gap", "iqm_") for record in across}))
    blocks = -(-len(columns) // COLUMNS_IN_A_BLOCK)
    width = -(-len(columns) // blocks)
    lines = [f"% {printable(words)}" for words in (CAPTION, *notes)]
    lines += [r"{\footnotesize\setlength{\tabcolsep}{2pt}"]
    lines += [
        rf"\begin{{tabular}}{{@{{}}p{{{0.94 - 0.21 * width:.2f}\linewidth}}*{{{width}}}{{p{{0.21\linewidth}}}}@{{}}}}"
    ]
    for first in range(0, len(columns), width):
        block = columns[first : first + width]
        lines += [r"\hline", _row("agent", [escaped(label) for label, _ in block]), r"\hline"]
        for name in dict.fromkeys(group.entrant.name for group in groups):
            own = [group for group in groups if group.entrant.name == name]
            lines.append(_row(escaped(own[0].title) + _below(_steps(own)), [cells.get(name, "") for _, cells in block]))
    return "\n".join([*lines, r"\hline", r"\end{tabular}}", ""])


def escaped(text: str) -> str:
    return "".join(map(_spelled, printable(text)))


def _spelled(letter: str) -> str:
    if greek := GREEK.fullmatch(unicodedata.name(letter, "")):
        name = greek[1].lower() if greek[1] else greek[2].capitalize()
        return f"$\\{name.replace('amda', 'ambda')}$"
    return SPELLED.get(letter, letter)


def _row(first: str, cells: list[str]) -> str:
    return (
        " & ".join([rf"\raggedright{{}}{first}", *(rf"\raggedleft{{}}{cell}" for cell in cells)]) + r" \tabularnewline"
    )


def _cell(record: dict[str, Any], figure: str, prefix: str) -> str:
    gap = percent(record[figure])
    ends = [percent(record[prefix + end]).removesuffix("%") for end in ("low", "high")] if record["spread"] else []
    return escaped(f"≈{gap}" if record.get("sampled") else gap) + _below("–".join(ends))


def _steps(own: list[Group]) -> str:
    steps = sorted({group.record["steps"] for group in own if group.record["steps"]})
    if not steps:
        return ""
    return f"{steps[0]:,} steps" if len(steps) == 1 else f"{steps[0]:,}–{steps[-1]:,} steps"


def _below(words: str) -> str:
    return rf"\par{{\scriptsize {escaped(words)}}}" if words else ""
