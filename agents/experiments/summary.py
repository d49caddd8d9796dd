"""The runs' scores, gathered over seeds, and the table in each of its forms."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rodeo_agents.experiments import aggregate
from rodeo_agents.experiments.plan import Arena, Plan
from rodeo_env.evaluation import REPORT_FIELDS
from rodeo_env.utils import csv_text, percent, rounds

RESAMPLES = 2000
MILESTONES = {"steps_to_10_percent": 0.1, "steps_to_1_percent": 0.01}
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
    "steps to 10%",
    "steps to 1%",
)
LEGEND = (
    "Figures are from the corral's own start, and exact unless the gap is marked ≈, which means that it is sampled. "
    "For a learner they are medians over its seeds, with a bootstrap interval for the gap. The gap is how far the "
    "return is below the best possible, and a crush costs its 1,000. Capped rounds count an episode that does not pen "
    "the bull as the whole time limit. Expected rounds have no limit, so they are ∞ for an agent with any chance of "
    "never finishing. The last columns give the steps after which the gap was first seen to be that small."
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
    title: str
    slug: str
    scores: list[dict[str, Any]]

    @property
    def is_sampled(self) -> bool:
        return any(score.get("sampled") for score in self.scores)

    @property
    def gaps(self) -> np.ndarray:
        return np.array([score["gap"] for score in self.scores])

    @property
    def learns(self) -> bool:
        return bool(self.scores[0]["curve"])

    @property
    def typical(self) -> dict[str, Any]:
        """The run with the median gap."""
        return sorted(self.scores, key=lambda score: score["gap"])[len(self.scores) // 2]

    def curves(self, name: str, against: str) -> tuple[np.ndarray, np.ndarray]:
        """The x of the points that have this figure, and a row for each seed, read off at the first seed's steps."""
        seeds = [[point for point in score["curve"] if name in point] for score in self.scores]
        seeds = [points for points in seeds if points]
        steps = [point["steps"] for point in seeds[0]] if seeds else []

        def along(key: str) -> np.ndarray:
            return np.array([np.interp(steps, [p["steps"] for p in own], [p[key] for p in own]) for own in seeds])

        return (np.median(along(against), axis=0), along(name)) if seeds else (np.empty(0), np.empty((0, 0)))

    @cached_property
    def record(self) -> dict[str, Any]:
        medians = {
            name: None if self.scores[0][name] is None else float(np.median([score[name] for score in self.scores]))
            for name in ("seconds", *REPORT_FIELDS)
        }
        low, high = median_interval(self.gaps).tolist() if len(self.scores) > 1 else (None, None)
        if self.is_sampled:  # each end allows for the sampling as well as for the seeds
            lows, highs = (
                np.array([score.get(end, score["gap"]) for score in self.scores]) for end in ("gap_low", "gap_high")
            )
            low, high = float(median_interval(lows)[0]), float(median_interval(highs)[1])
        reached = [milestones(score) for score in self.scores]
        return {
            "corral": self.arena.label,
            "agent": self.kind,
            "seeds": len(self.scores) if self.learns else None,
            "steps": round(np.median([score["steps"] or 0 for score in self.scores])) if self.learns else None,
            **medians,
            "gap_low": low,
            "gap_high": high,
            "sampled": self.is_sampled,
            **{
                name: float(np.median([each[name] for each in reached])) if self.learns else None for name in MILESTONES
            },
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
            "≈ " * self.is_sampled + percent(record["gap"]),
            " to ".join(interval),
            *(
                "" if not self.learns else "never" if record[name] == math.inf else f"{record[name]:,.0f}"
                for name in MILESTONES
            ),
        ]


def milestones(score: dict[str, Any]) -> dict[str, Any]:
    """The steps at a run's first checkpoint with each of two small gaps: infinite if none, and None with no curve."""
    return {
        name: next((point["steps"] for point in score["curve"] if point.get("gap", math.inf) <= gap), math.inf)
        if score["curve"]
        else None
        for name, gap in MILESTONES.items()
    }


def gather(plan: Plan, scores: list[dict[str, Any]]) -> list[Group]:
    groups = []
    for arena in plan.arenas:
        for kind in plan.agents:
            own = [score for score in scores if (score["corral"], score["agent"]) == (arena.label, kind)]
            if own and not own[0]["curve"] and len({score["gap"] for score in own}) == 1:
                own = own[:1]  # it learns nothing, and its seed changes nothing
            groups += [Group(arena, kind, plan.title(kind), plan.slugs[kind], own)] * bool(own)
    return groups


def complete(plan: Plan, groups: list[Group]) -> dict[str, list[Group]]:
    """With several games, the groups of each agent that has finished a run on every one."""
    by_agent = {kind: [group for group in groups if group.kind == kind] for kind in plan.agents}
    return {kind: own for kind, own in by_agent.items() if len(own) == len(plan.arenas) > 1}


def across_games(plan: Plan, groups: list[Group]) -> list[dict[str, Any]]:
    gaps = {kind: [group.gaps for group in own] for kind, own in complete(plan, groups).items()}
    return [
        {
            "agent": kind,
            "iqm_gap": float(aggregate.interquartile_mean(own)),
            **dict(zip(("iqm_low", "iqm_high"), aggregate.interquartile_interval(own) or (None, None), strict=True)),
            "beats": {other: aggregate.probability_of_improvement(own, gaps[other]) for other in gaps if other != kind},
        }
        for kind, own in gaps.items()
    ]


def across_table(plan: Plan, records: list[dict[str, Any]]) -> list[list[str]]:
    """The header and a row for each agent, best first."""
    ranked = sorted(records, key=lambda record: record["iqm_gap"])
    rivals = [record["agent"] for record in ranked] * (len(ranked) > 1)
    rows = [["agent", "interquartile mean gap", "95% interval", *(f"beats {plan.title(kind)}" for kind in rivals)]]
    for record in ranked:
        interval = " to ".join(percent(record[end]) for end in ("iqm_low", "iqm_high") if record[end] is not None)
        beats = (f"{record['beats'][kind]:.0%}" if kind in record["beats"] else "" for kind in rivals)
        rows.append([plan.title(record["agent"]), percent(record["iqm_gap"]), interval, *beats])
    return rows


def headline(arena: Arena) -> str:
    return f"{arena.game.describe(arena.label)}: T* = {rounds(arena.t_star)}, time limit {arena.limit:,}"


def table(groups: list[Group]) -> list[list[str]]:
    """The header, then the rows, without the columns that are empty."""
    columns = zip(HEADER, *(group.row() for group in groups), strict=True)
    return [list(row) for row in zip(*(column for column in columns if any(column[1:])), strict=True)]


def as_csv(groups: list[Group]) -> str:
    return csv_text(list(groups[0].record), [group.record for group in groups])


def as_markdown(plan: Plan, groups: list[Group], across: list[dict[str, Any]]) -> str:
    overall = [*_markdown_table(across_table(plan, across), 1), ""] if across else []
    games = (f"- {_escaped(headline(arena))}" for arena in plan.arenas)
    return "\n".join([*overall, *games, "", *_markdown_table(table(groups), 2), "", LEGEND, ""])


def _markdown_table(rows: list[list[str]], left: int) -> list[str]:
    header, *body = ([_escaped(cell) for cell in row] for row in rows)
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * left + ["--:"] * (len(header) - left), *body)]


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$#])", r"\\\1", text)
