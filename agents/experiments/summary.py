"""The runs' scores, gathered over seeds and over games."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from rodeo_agents.experiments import aggregate, budgets
from rodeo_agents.experiments.arena import Arena
from rodeo_agents.experiments.entrants import Entrant
from rodeo_agents.experiments.plan import Scored
from rodeo_env.evaluation import REPORT_FIELDS

MILESTONES = {"steps_to_10_percent": 0.1, "steps_to_1_percent": 0.01}
AT_EQUAL_BUDGETS = ("gap_at_equal_steps", "area", "gap_at_equal_seconds")
LIKE_BUDGETS = 1.1  # times; a learner may stop a rollout short of its budget, or end its last episode past it
MOST_RIVALS = 12  # the best so many agents have an interval for beating each other


@dataclass(frozen=True)
class Group:
    """One agent on one game: a score for each seed that finished."""

    arena: Arena
    entrant: Entrant
    slug: str
    scores: list[dict[str, Any]]
    equal_steps: float | None  # what every learner on this game had
    equal_seconds: float | None

    @property
    def title(self) -> str:
        return self.entrant.title

    @property
    def is_sampled(self) -> bool:
        return any(score.get("sampled") for score in self.scores)

    @property
    def learns(self) -> bool:
        return bool(self.scores[0]["curve"])

    @property
    def typical(self) -> dict[str, Any]:
        """The run with the median gap."""
        return sorted(self.scores, key=lambda score: score["gap"])[len(self.scores) // 2]

    @property
    def typical_title(self) -> str:
        return f"{self.title}, seed {self.typical['seed']}" if self.learns else self.title

    @cached_property
    def by_seed(self) -> dict[str, np.ndarray]:
        """Each run's gap, and its figures at equal budgets."""
        rows = [
            (
                score["gap"],
                budgets.gap_at(score["curve"], "steps", self.equal_steps),
                budgets.area(score["curve"], self.equal_steps),
                budgets.gap_at(score["curve"], "seconds", self.equal_seconds),
            )
            for score in self.scores
        ]
        return dict(zip(("gap", *AT_EQUAL_BUDGETS), np.array(rows).T, strict=True))

    def curves(self, name: str, against: str) -> tuple[np.ndarray, np.ndarray]:
        """The x of the points that have this figure, and a row for each seed, read off at the first seed's points."""
        along = "steps" if self.record["steps"] else "seconds"
        seeds = [[budgets.points(score["curve"], along, each) for each in (against, name)] for score in self.scores]
        seeds = [seed for seed in seeds if len(seed[1][0]) and np.isfinite(seed[0][1]).all()]
        if not seeds:
            return np.empty(0), np.empty((0, 0))
        x, y = np.array([[np.interp(seeds[0][1][0], *line) for line in seed] for seed in seeds]).transpose(1, 0, 2)
        return np.median(x, axis=0), y

    @cached_property
    def record(self) -> dict[str, Any]:
        scores, steps = self.scores, _median([score["steps"] or None for score in self.scores])
        # Each end allows for any sampling as well as for the seeds.
        low, high = (
            aggregate.median_spread(np.array([score.get(end, score["gap"]) for score in scores]))
            for end in ("gap_low", "gap_high")
        )
        has_spread = self.is_sampled or (len(scores) > 1 and (self.learns or high.high > low.low))
        spread = low.kind if len(scores) > 1 else aggregate.INTERVAL
        return {
            "corral": self.arena.label,
            "agent": self.entrant.name,
            "seeds": len(scores) if self.learns else None,
            "steps": steps and round(steps),
            **{name: _median([score[name] for score in scores]) for name in ("seconds", *REPORT_FIELDS)},
            "gap_low": float(low.low) if has_spread else None,
            "gap_high": float(high.high) if has_spread else None,
            "spread": spread if has_spread else None,
            "sampled": self.is_sampled,
            **{name: _median([milestones(score)[name] for score in scores]) for name in MILESTONES},
            "t_star": self.arena.t_star,
            "limit": self.arena.limit,
            "equal_steps": self.equal_steps if self.learns else None,
            "equal_seconds": self.equal_seconds if self.learns else None,
            **{name: float(np.median(self.by_seed[name])) if self.learns else None for name in AT_EQUAL_BUDGETS},
            "steps_are_between": any(budgets.is_between(each["curve"], "steps", self.equal_steps) for each in scores),
            "seconds_are_between": any(
                budgets.is_between(each["curve"], "seconds", self.equal_seconds) for each in scores
            ),
            "plans": self.entrant.plans,
            "published": self.entrant.is_published,
            **{f"swept_{name}": value for name, value in self.entrant.setting.items()},
            **{
                f"{figure}_{kind}": float(np.median(self.on_kind(kind, figure)))
                for kind in scores[0].get("kinds", ())
                for figure in ("gap", "training_gap")
            },
        }

    def on_kind(self, kind: str, figure: str) -> np.ndarray:
        figures = (score["kinds"][kind][figure] for score in self.scores)
        return np.array([each if isinstance(each, float) else math.nan for each in figures])


def _median(values: Sequence[float | None]) -> float | None:
    return None if None in values else float(np.median(np.array(values)))


def milestones(score: dict[str, Any]) -> dict[str, Any]:
    """The steps at a run's first checkpoint with each of two small gaps: infinite if none, and None with no steps."""
    steps, gaps = budgets.points(score["curve"], "steps")
    return {
        name: next(map(int, steps[gaps <= gap]), math.inf) if score["steps"] else None
        for name, gap in MILESTONES.items()
    }


def machines(scored: Sequence[Scored]) -> list[str]:
    """Those on which the timed runs were made. Seconds can be compared only if there is one."""
    return sorted({score.get("machine", "one that was not recorded") for _, score in scored if score["seconds"]})


def gather(arenas: list[Arena], agents: list[Entrant], scored: Sequence[Scored]) -> list[Group]:
    groups, is_timed = [], len(machines(scored)) <= 1
    for arena in arenas:
        here = sorted((each for each in scored if each[0].arena.slug == arena.slug), key=lambda each: each[0].seed or 0)
        # A published run that is far shorter than the user's own must not cut the comparison short.
        fewest = min(
            (score["steps"] for run, score in here if score["steps"] and not run.entrant.is_published), default=0
        )
        curves = [score["curve"] for _, score in here if not score["steps"] or LIKE_BUDGETS * score["steps"] >= fewest]
        equal = budgets.shared_budget(curves, "steps"), budgets.shared_seconds(curves) if is_timed else None
        for entrant in agents:
            if own := [(run, score) for run, score in here if run.entrant.name == entrant.name]:
                groups.append(Group(arena, entrant, own[0][0].slug, [score for _, score in own], *equal))
    return groups


def by_game(groups: list[Group]) -> dict[Arena, list[Group]]:
    games: dict[Arena, list[Group]] = {}
    for group in groups:
        games.setdefault(group.arena, []).append(group)
    return games


def complete(groups: list[Group]) -> dict[str, list[Group]]:
    """With several games, the groups of each agent that has finished a run on every one."""
    games = len({group.arena.slug for group in groups})
    by_agent = {group.entrant.name: [each for each in groups if each.entrant is group.entrant] for group in groups}
    return {name: own for name, own in by_agent.items() if len(own) == games > 1}


def gap_tables(by_agent: dict[str, list[Group]]) -> dict[str, list[np.ndarray]]:
    return {name: [group.by_seed["gap"] for group in own] for name, own in by_agent.items()}


def across_games(groups: list[Group]) -> list[dict[str, Any]]:
    by_agent, records = complete(groups), []
    gaps = gap_tables(by_agent)
    for name, own in by_agent.items():
        spread = aggregate.interquartile_spread(gaps[name])
        record: dict[str, Any] = {
            "agent": name,
            "iqm_gap": float(aggregate.interquartile_mean(gaps[name])),
            "iqm_low": spread and float(spread.low),
            "iqm_high": spread and float(spread.high),
            "spread": spread and spread.kind,
            "beats": {
                rival: aggregate.probability_of_improvement(gaps[name], gaps[rival]) for rival in gaps if rival != name
            },
            "beats_interval": {},
            **{name: any(group.record[name] for group in own) for name in ("steps_are_between", "seconds_are_between")},
        }
        for figure in AT_EQUAL_BUDGETS:
            runs = [group.by_seed[figure] for group in own]
            mean = float(aggregate.interquartile_mean(runs)) if np.isfinite(np.concatenate(runs)).all() else math.nan
            record[f"iqm_{figure}"] = mean if own[0].learns else None
        records.append(record)
    best = sorted(records, key=lambda record: record["iqm_gap"])[:MOST_RIVALS]
    for one, other in combinations(best, 2):
        low, high = aggregate.improvement_interval(gaps[one["agent"]], gaps[other["agent"]])
        one["beats_interval"][other["agent"]], other["beats_interval"][one["agent"]] = [low, high], [1 - high, 1 - low]
    return records
