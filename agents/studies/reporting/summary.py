"""The runs' scores, gathered over seeds and over games."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.planning.plan import Scored
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.reporting import aggregate, budgets
from rodeo_env.evaluation import REPORT_FIELDS

MILESTONES = {"steps_to_10_percent": 0.1, "steps_to_1_percent": 0.01}
MOST_RIVALS = 12  # of the agents with one budget, the best so many are compared pair by pair in the report

Budgets = tuple[int | None, ...]  # an agent's budget on each game


@dataclass(frozen=True)
class Group:
    """One agent on one game: a score for each seed that finished.

    Attributes:
        budget: The steps that the agent was given, or None if it does not learn.
        area_range: The steps that the curves of all the learners with this budget cover.
        rank: Its place among the learners with this budget, by the median final gap.
    """

    task: Task
    spec: AgentSpec
    slug: str
    scores: list[dict[str, Any]]
    budget: int | None = None
    area_range: budgets.StepRange | None = None
    rank: int | None = None

    @property
    def title(self) -> str:
        return self.spec.title

    @property
    def is_sampled(self) -> bool:
        return any(score.get("sampled") for score in self.scores)

    @property
    def learns(self) -> bool:
        return bool(self.scores[0]["curve"])

    @property
    def median_gap(self) -> float:
        return float(np.median(self.by_seed["gap"]))

    @property
    def typical(self) -> dict[str, Any]:
        """The run with the median gap."""
        return sorted(self.scores, key=lambda score: score["gap"])[len(self.scores) // 2]

    @property
    def typical_title(self) -> str:
        return f"{self.title}, seed {self.typical['seed']}" if self.learns else self.title

    @property
    def off_budget_scores(self) -> list[dict[str, Any]]:
        """The runs that took over 10% more or fewer steps than the budget."""
        return [score for score in self.scores if budgets.is_off_budget(score["steps"], self.budget)]

    @cached_property
    def by_seed(self) -> dict[str, np.ndarray]:
        """Each run's final gap, and the area under its curve."""
        gaps = [score["gap"] for score in self.scores]
        areas = [budgets.area(score["curve"], self.budget, self.area_range) for score in self.scores]
        return {"gap": np.array(gaps), "area": np.array(areas)}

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
        """The row of `results.csv`."""
        scores = self.scores
        steps = _median([score["steps"] or None for score in scores])
        # Each end allows for any sampling as well as for the seeds.
        low, high = (
            aggregate.median_spread(np.array([score.get(end, score["gap"]) for score in scores]))
            for end in ("gap_low", "gap_high")
        )
        has_spread = self.is_sampled or (len(scores) > 1 and (self.learns or high.high > low.low))
        spread = low.kind if len(scores) > 1 else aggregate.INTERVAL
        return {
            "corral": self.task.label,
            "agent": self.spec.name,
            "seeds": len(scores) if self.learns else None,
            "steps": steps and round(steps),
            **{name: _median([score[name] for score in scores]) for name in ("seconds", *REPORT_FIELDS)},
            "gap_low": float(low.low) if has_spread else None,
            "gap_high": float(high.high) if has_spread else None,
            "spread": spread if has_spread else None,
            "sampled": self.is_sampled,
            **{name: _median([milestones(score)[name] for score in scores]) for name in MILESTONES},
            "t_star": self.task.t_star,
            "limit": self.task.limit,
            "budget": self.budget,
            "is_off_budget": bool(self.off_budget_scores),
            "rank": self.rank,
            "area": float(np.median(self.by_seed["area"])) if self.learns else None,
            "area_from": self.area_range and self.area_range.first,
            "area_to": self.area_range and self.area_range.last,
            "plans": self.spec.plans,
            "published": self.spec.is_published,
            **{f"swept_{name}": value for name, value in self.spec.setting.items()},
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


def gather(tasks: list[Task], agents: list[AgentSpec], scored: Sequence[Scored], is_finished: bool) -> list[Group]:
    """Gather the scores by game and agent. Learners are ranked only if the study is finished."""
    groups = []
    for task in tasks:
        on_game = [(run, score) for run, score in scored if run.task.slug == task.slug]
        on_game.sort(key=lambda pair: pair[0].seed or 0)
        unranked = []
        for spec in agents:
            own = [(run, score) for run, score in on_game if run.spec.name == spec.name]
            if own:
                first_run, first_score = own[0]
                budget = first_run.identity["agent"].get("steps") if first_score["curve"] else None
                unranked.append(Group(task, spec, first_run.slug, [score for _, score in own], budget))
        groups += [_compared(group, unranked, is_finished) for group in unranked]
    return groups


def _compared(group: Group, on_game: list[Group], is_finished: bool) -> Group:
    """Return the group with its rank and the range of its area, among the learners that had the same budget."""
    if group.budget is None:
        return group
    peers = [other for other in on_game if other.budget == group.budget]
    curves = [score["curve"] for peer in peers for score in peer.scores]
    rank = budgets.rank_among(group.median_gap, [peer.median_gap for peer in peers])
    return replace(group, area_range=budgets.shared_range(curves, group.budget), rank=rank if is_finished else None)


def by_game(groups: list[Group]) -> dict[Task, list[Group]]:
    games: dict[Task, list[Group]] = {}
    for group in groups:
        games.setdefault(group.task, []).append(group)
    return games


def complete(groups: list[Group]) -> dict[str, list[Group]]:
    """With several games, the groups of each agent that has finished a run on every one."""
    games = len({group.task.slug for group in groups})
    by_agent = {group.spec.name: [each for each in groups if each.spec is group.spec] for group in groups}
    return {name: own for name, own in by_agent.items() if len(own) == games > 1}


def gap_tables(by_agent: dict[str, list[Group]]) -> dict[str, list[np.ndarray]]:
    return {name: [group.by_seed["gap"] for group in own] for name, own in by_agent.items()}


def agents_by_budget(groups: list[Group]) -> dict[Budgets, list[str]]:
    """Return the names of the agents that were given the same budget on every game. None stands for no learning."""
    budgets_of: dict[str, list[int | None]] = {}
    for group in groups:
        budgets_of.setdefault(group.spec.name, []).append(group.budget)
    agents: dict[Budgets, list[str]] = {}
    for name, own in budgets_of.items():
        agents.setdefault(tuple(own), []).append(name)
    return agents


def across_games(groups: list[Group], is_finished: bool) -> list[dict[str, Any]]:
    """Return a row of results over all games for each agent that has a run on every one."""
    by_agent = complete(groups)
    records = {name: _over_all_games(own) for name, own in by_agent.items()}
    if is_finished:
        complete_groups = [group for own in by_agent.values() for group in own]
        for names in agents_by_budget(complete_groups).values():
            _compare_across_games([records[name] for name in names], by_agent)
    return list(records.values())


def _over_all_games(own: list[Group]) -> dict[str, Any]:
    """Return one agent's row, apart from what depends on the other agents."""
    gaps = [group.by_seed["gap"] for group in own]
    areas = [group.by_seed["area"] for group in own]
    spread = aggregate.interquartile_spread(gaps)
    area = float(aggregate.interquartile_mean(areas)) if np.isfinite(np.concatenate(areas)).all() else math.nan
    given = {group.budget for group in own}
    return {
        "agent": own[0].spec.name,
        "iqm_gap": float(aggregate.interquartile_mean(gaps)),
        "iqm_low": spread and float(spread.low),
        "iqm_high": spread and float(spread.high),
        "spread": spread and spread.kind,
        "iqm_area": area if own[0].learns else None,
        "steps": _mean([group.record["steps"] for group in own]),
        "seconds": _mean([group.record["seconds"] for group in own]),
        "budget": given.pop() if len(given) == 1 else None,
        "is_off_budget": any(group.off_budget_scores for group in own),
        "rank": None,
        "beats": {},
        "beats_interval": {},
    }


def _compare_across_games(records: list[dict[str, Any]], by_agent: dict[str, list[Group]]) -> None:
    """Fill in the ranks of agents that were given the same budgets, and their chances of beating each other."""
    gaps = gap_tables(by_agent)
    for record in records:
        name = record["agent"]
        if by_agent[name][0].learns:
            record["rank"] = budgets.rank_among(record["iqm_gap"], [other["iqm_gap"] for other in records])
        rivals = [other["agent"] for other in records if other is not record]
        record["beats"] = {rival: aggregate.probability_of_improvement(gaps[name], gaps[rival]) for rival in rivals}
    best = sorted(records, key=lambda record: record["iqm_gap"])[:MOST_RIVALS]
    for one, other in combinations(best, 2):
        interval = aggregate.improvement_interval(gaps[one["agent"]], gaps[other["agent"]])
        if interval:
            low, high = interval
            one["beats_interval"][other["agent"]] = [low, high]
            other["beats_interval"][one["agent"]] = [1 - high, 1 - low]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None
