"""A page of feedback for each student, and one for the class."""

from html import escape
from urllib.parse import quote

import numpy as np

from rodeo_agents.grading.assessment import Row, gap_in_words
from rodeo_agents.pages import legend, mistakes_drawn, page, table
from rodeo_env.core import Game
from rodeo_env.utils import percent, plain, rounds

GAP = (
    "The gap says how much longer your agent takes than the best possible play. At 0% it is perfect, and at 100% it "
    "takes twice as many rounds."
)
HINT = (
    'The column "calls ours" says when a submission called Rodeo\'s solver or built one of its agents. It is a hint, '
    "and no proof: a student may only have checked their own answer, and a table that the solver made earlier "
    "cannot be seen. Grading is no sandbox, so code that wants to hide can."
)
BANDS = {"within 0.1%": 0.001, "within 1%": 0.01, "within 10%": 0.1, "within 100%": 1.0}


def feedback_page(row: Row, game: Game) -> str:
    what = f"This is about {row['agent']}, on the corral" if row.get("agent") else "The corral is"
    parts = [f"<p>{escape(plain(f'{what} {game.describe()}'))}.</p>"]
    if row["error"]:
        parts.append(f'<p class="verdict failed">Your work could not be scored: {escape(row["error"])}</p>')
        if row.get("error_source"):
            parts.append(f"<pre>{row['error_line']}:  {escape(plain(row['error_source']))}</pre>")
        return page(f"Feedback for {plain(row['student'])}", parts)
    figures = [
        ["", "your agent", "the best play"],
        ["mean return", rounds(row["expected_return"], 2), rounds(row["best_return"], 2)],
        [f"bull penned within {row['limit']:,} rounds", percent(row["pen_rate"]), ""],
        *[["robot crushed", percent(row["crush_rate"]), ""]] * game.lethal,
    ]
    parts += [f"<p class=verdict>Your gap is <b>{escape(gap_in_words(row))}</b>.</p>", legend(GAP)]
    parts.append(f'<div style="max-width: 32rem">{table(figures)}</div>')
    if row.get("why_sampled"):
        parts.append(f"<p>It was scored by playing, so no mistakes can be drawn: {escape(row['why_sampled'])}.</p>")
    elif row["mistakes"]:
        parts += [
            "<h2>The mistakes that cost most</h2>",
            mistakes_drawn((game.corral, each, "") for each in row["mistakes"]),
        ]
    elif row["gap"] < 1e-6:
        parts.append("<p>It makes no mistakes.</p>")
    return page(f"Feedback for {plain(row['student'])}", parts)


def class_page(rows: list[Row], links: list[str], game: Game, students: int) -> str:
    """`links` lead to each row's feedback. There are fewer rows than students if grading was stopped."""
    gaps = np.array([row["gap"] for row in rows if not row["error"]])
    words = f"On {plain(game.describe())}, {len(gaps)} of {students} submissions were scored"
    words += f", with a median gap of {percent(float(np.median(gaps)))}." if len(gaps) else "."
    words += f" Grading was stopped before {students - len(rows)} of them." * (len(rows) < students)
    counts = [[*BANDS, "errors"], [*(str((gaps <= most).sum()) for most in BANDS.values()), str(len(rows) - len(gaps))]]
    lines = ["<tr><th>student<th>gap<th>calls ours<th>worst mistake, or error"]
    for row, link in zip(rows, links, strict=True):
        cells = "" if row["error"] else gap_in_words(row), row.get("calls_ours"), row["error"] or row["worst_mistake"]
        name = f'<a href="{quote(link)}">{escape(plain(row["student"]))}</a>'
        start = "<tr class=failed>" if row["error"] else "<tr>"
        lines.append(f"{start}<td>{name}" + "".join(f"<td>{escape(cell or '')}" for cell in cells))
    return page(
        "Grades",
        [
            f"<p class=verdict>{escape(words)}</p>",
            f'<div style="max-width: 40rem">{table(counts)}</div>',
            f"<div class=scroll><table class=text>{''.join(lines)}</table></div>",
            legend(HINT),
        ],
    )
