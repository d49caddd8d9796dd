"""The runs' scores, gathered over seeds, and the table in each of its forms."""

import csv
import io
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rodeo_agents.experiments.plan import Arena, Plan
from rodeo_agents.registry import AGENTS
from rodeo_env.evaluation import REPORT_FIELDS
from rodeo_env.utils import percent, rounds

RESAMPLES = 2000
HEADER = (
    "corral",
    "agent",
    "seeds",
    "steps",
    "seconds",
    "expected rounds",
    "capped rounds",
    "penned",
    "crushed",
    "return",
    "gap",
    "95% interval",
)
LEGEND = (
    "Exact figures from the corral's own start; for a learner, the median over its seeds, with a bootstrap "
    "interval for the gap. Capped rounds count an episode that does not pen the bull as the whole time limit. "
    "The gap is how far the return is below the best possible, and a crush costs its 1,000."
)


def median_interval(samples: np.ndarray) -> np.ndarray:
    """The 95% percentile bootstrap interval of the median over the first axis, which is the seeds."""
    picks = np.random.default_rng(0).integers(len(samples), size=(RESAMPLES, len(samples)))
    return np.percentile([np.median(samples[pick], axis=0) for pick in picks], (2.5, 97.5), axis=0)


@dataclass(frozen=True)
class Group:
    """One agent on one corral: a score for each seed that finished."""

    arena: Arena
    kind: str
    scores: list[dict[str, Any]]

    @property
    def title(self) -> str:
        return AGENTS[self.kind].title

    @property
    def learns(self) -> bool:
        return bool(self.scores[0]["curve"])

    @property
    def typical(self) -> dict[str, Any]:
        """The run with the median gap."""
        return sorted(self.scores, key=lambda score: score["gap"])[len(self.scores) // 2]

    def curves(self, name: str) -> np.ndarray:
        return np.array([[point.get(name, np.nan) for point in score["curve"]] for score in self.scores])

    @cached_property
    def record(self) -> dict[str, Any]:
        medians = {
            name: None if self.scores[0][name] is None else float(np.median([score[name] for score in self.scores]))
            for name in ("seconds", *REPORT_FIELDS)
        }
        gaps = np.array([score["gap"] for score in self.scores])
        low, high = median_interval(gaps).tolist() if len(gaps) > 1 else (None, None)
        return {
            "corral": self.arena.label,
            "agent": self.kind,
            "seeds": len(self.scores) if self.learns else None,
            "steps": self.scores[0]["steps"],
            **medians,
            "gap_low": low,
            "gap_high": high,
            "t_star": self.arena.t_star,
            "limit": self.arena.limit,
        }

    def row(self) -> list[str]:
        record = self.record
        training = [f"{record[name]:,.0f}" if self.learns else "" for name in ("seeds", "steps", "seconds")]
        interval = [percent(record[name]) for name in ("gap_low", "gap_high") if record[name] is not None]
        return [
            self.arena.label,
            self.title,
            *training,
            *(rounds(record[name]) for name in ("expected_rounds", "capped_rounds")),
            percent(record["pen_rate"]),
            percent(record["crush_rate"]) if self.arena.game.lethal else "",
            rounds(record["expected_return"]) if self.arena.game.lethal else "",
            percent(record["gap"]),
            " to ".join(interval),
        ]


def gather(plan: Plan, scores: list[dict[str, Any]]) -> list[Group]:
    groups = (
        Group(
            arena,
            kind,
            [score for score in scores if (score["corral"], score["agent"]) == (arena.label, kind)],
        )
        for arena in plan.arenas
        for kind in plan.agents
    )
    return [group for group in groups if group.scores]


def headline(arena: Arena) -> str:
    return f"{arena.game.describe(arena.label)}: T* = {rounds(arena.t_star)}, time limit {arena.limit:,}"


def table(groups: list[Group]) -> list[list[str]]:
    """The header, then the rows, without the columns that are empty."""
    columns = zip(HEADER, *(group.row() for group in groups), strict=True)
    return [list(row) for row in zip(*(column for column in columns if any(column[1:])), strict=True)]


def as_csv(groups: list[Group]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, groups[0].record, lineterminator="\n")
    writer.writeheader()
    for group in groups:
        # A spreadsheet would run a name that begins like a formula.
        writer.writerow(group.record | {"corral": re.sub(r"^(?=\s*[=+\-@])", "'", group.arena.label)})
    return text.getvalue()


def as_markdown(plan: Plan, groups: list[Group]) -> str:
    header, *rows = table(groups)
    rule = ["---"] * 2 + ["--:"] * (len(header) - 2)
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *([_escaped(cell) for cell in row] for row in rows))]
    return "\n".join([*(f"- {_escaped(headline(arena))}" for arena in plan.arenas), "", *lines, "", LEGEND, ""])


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$#])", r"\\\1", text)
