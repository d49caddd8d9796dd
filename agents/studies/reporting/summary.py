"""The scores of a study's runs, gathered over seeds and over games."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.planning.plan import Scored
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.records import Score
from rodeo_agents.studies.reporting import aggregate, budgets
from rodeo_env.evaluation import REPORT_FIELDS

# For each of these results, the gap that a run has to reach.
MILESTONES = {"steps_to_10_percent": 0.1, "steps_to_1_percent": 0.01}
MAX_RIVALS = 12  # how many of the best agents of one league are compared pair by pair in the report

GameRecord = dict[str, Any]  # a row of `results.csv`, whose columns depend on the sweeps and the kinds of level


class League(NamedTuple):
    """What two agents must have in common to be compared."""

    budgets: tuple[int | None, ...]  # on each game; None stands for no learning
    plans: bool  # with a model of the game, which makes an agent no fair rival for a model-free one


class OverallRecord(TypedDict):
    """One agent's results over all games. "iqm" is the interquartile mean."""

    agent: str
    iqm_gap: float
    iqm_low: float | None
    iqm_high: float | None
    spread: str | None  # whether the two ends are a range or an interval
    iqm_area: float | None
    steps: float | None  # the mean over the games, as are the seconds
    seconds: float | None
    budget: int | None  # None if it differs between games
    is_off_budget: bool
    rank: int | None
    beats: dict[str, float]  # the probability of improvement over each agent of the same league
    beats_interval: dict[str, list[float]]


@dataclass(frozen=True)
class Group:
    """The runs of one agent on one game.

    Attributes:
        slug: The agent's name as it is spelled in the names of files.
        scores: A score for each seed that finished, in the order of the seeds.
        budget: The steps that the agent was given, or None if it does not learn.
        area_range: The steps that the curves of all the learners in its `League` cover.
        rank: The agent's place among those learners, by the median final gap. None if it has no budget or no such
            rival, or if the study is unfinished.
    """

    task: Task
    spec: AgentSpec
    slug: str
    scores: list[Score]
    budget: int | None = None
    area_range: budgets.StepRange | None = None
    rank: int | None = None

    @property
    def title(self) -> str:
        """The agent's name as a report shows it."""
        return self.spec.title

    @property
    def league(self) -> League:
        """What another agent on this game must share with this one to be compared with it."""
        return League((self.budget,), self.spec.plans)

    @property
    def is_sampled(self) -> bool:
        """Whether any score is an estimate from episodes, and not exact."""
        return any(score.get("sampled") for score in self.scores)

    @property
    def learns(self) -> bool:
        """Whether the agent was trained, and so has a learning curve."""
        return bool(self.scores[0]["curve"])

    @property
    def median_gap(self) -> float:
        """The median of the runs' final gaps."""
        return float(np.median(self.gaps))

    @property
    def median_run(self) -> Score:
        """The score of the run with the median gap, or of the worse of the two in the middle."""
        by_gap = sorted(self.scores, key=lambda score: score["gap"])
        return by_gap[len(by_gap) // 2]

    @property
    def median_run_title(self) -> str:
        """The agent's title, with the seed of `median_run` if it learns."""
        if self.learns:
            return f"{self.title}, seed {self.median_run['seed']}"
        return self.title

    @property
    def off_budget_scores(self) -> list[Score]:
        """The scores of the runs that took over 10% more or fewer steps than the budget."""
        return [score for score in self.scores if budgets.is_off_budget(score["steps"], self.budget)]

    @cached_property
    def gaps(self) -> np.ndarray:
        """Each run's final gap."""
        return np.array([score["gap"] for score in self.scores])

    @cached_property
    def areas(self) -> np.ndarray:
        """Each run's mean gap over `area_range`, which reports call the area under its curve. NaN where unknown."""
        return np.array([budgets.area(score["curve"], self.budget, self.area_range) for score in self.scores])

    def curves(self, metric: str, against: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the runs' learning curves of one metric, interpolated at the first run's checkpoints.

        Args:
            metric: A key of the curves' points. A run whose curve lacks it is left out.
            against: "steps" or "seconds". A run for which these are unknown is left out.

        Returns:
            The median steps or seconds at each checkpoint, and the metric's values with a row for each run. Both are
            empty if no run is left.
        """
        progress = "steps" if self.record["steps"] else "seconds"  # what the runs are aligned by
        checkpoints = None
        x_rows = []
        y_rows = []
        for score in self.scores:
            x_progress, x = budgets.points(score["curve"], progress, against)
            y_progress, y = budgets.points(score["curve"], progress, metric)
            if len(y) == 0 or not np.isfinite(x).all():
                continue
            if checkpoints is None:
                checkpoints = y_progress
            x_rows.append(np.interp(checkpoints, x_progress, x))
            y_rows.append(np.interp(checkpoints, y_progress, y))
        if checkpoints is None:
            return np.empty(0), np.empty((0, 0))
        return np.median(x_rows, axis=0), np.array(y_rows)

    @cached_property
    def record(self) -> GameRecord:
        """The group's row of `results.csv`, with the medians over its seeds."""
        scores: Sequence[Mapping[str, Any]] = self.scores
        steps = _median([score["steps"] or None for score in scores])
        reached = [milestones(score) for score in self.scores]
        gap_low, gap_high, spread = self._gap_spread()
        record = {
            "corral": self.task.label,
            "agent": self.spec.name,
            "seeds": len(scores) if self.learns else None,
            "steps": round(steps) if steps else None,
            **{name: _median([score[name] for score in scores]) for name in ("seconds", *REPORT_FIELDS)},
            "gap_low": gap_low,
            "gap_high": gap_high,
            "spread": spread,
            "sampled": self.is_sampled,
            **{name: _median([steps_to[name] for steps_to in reached]) for name in MILESTONES},
            "t_star": self.task.t_star,
            "limit": self.task.limit,
            "budget": self.budget,
            "is_off_budget": bool(self.off_budget_scores),
            "rank": self.rank,
            "area": float(np.median(self.areas)) if self.learns else None,
            "area_from": self.area_range.first if self.area_range else None,
            "area_to": self.area_range.last if self.area_range else None,
            "plans": self.spec.plans,
            "published": self.spec.is_published,
        }
        for name, value in self.spec.setting.items():
            record[f"swept_{name}"] = value
        for kind in scores[0].get("kinds", ()):
            for metric in ("gap", "training_gap"):
                record[f"{metric}_{kind}"] = float(np.median(self.gaps_on_kind(kind, metric)))
        return record

    def gaps_on_kind(self, kind: str, metric: Literal["gap", "training_gap"]) -> np.ndarray:
        """Return each run's gap on the test levels or on the training levels of one kind. An unknown gap is NaN."""
        gaps = [score["kinds"][kind][metric] for score in self.scores]
        return np.array([gap if isinstance(gap, float) else math.nan for gap in gaps])

    def _gap_spread(self) -> tuple[float | None, float | None, str | None]:
        """Return the low end, the high end and the kind of the final gap's spread, or three Nones if it has none."""
        # Each end allows for any sampling as well as for the seeds.
        lows = np.array([score.get("gap_low", score["gap"]) for score in self.scores])
        highs = np.array([score.get("gap_high", score["gap"]) for score in self.scores])
        low, _, kind = aggregate.median_spread(lows)
        high = aggregate.median_spread(highs).high

        has_several_runs = len(self.scores) > 1
        varies_by_seed = has_several_runs and (self.learns or high > low)
        if not self.is_sampled and not varies_by_seed:
            return None, None, None
        if not has_several_runs:
            kind = aggregate.INTERVAL  # that of the sampling alone
        return float(low), float(high), kind


def milestones(score: Score) -> dict[str, float | None]:
    """Return the steps at a run's first checkpoint within each gap of `MILESTONES`.

    They are infinite if the run never got there, and None if its steps were not counted.
    """
    steps, gaps = budgets.points(score["curve"], "steps")
    steps_to: dict[str, float | None] = {}
    for name, target_gap in MILESTONES.items():
        steps_within_target = steps[gaps <= target_gap]
        if not score["steps"]:
            steps_to[name] = None
        elif len(steps_within_target):
            steps_to[name] = int(steps_within_target[0])
        else:
            steps_to[name] = math.inf
    return steps_to


def machines(scored: Sequence[Scored]) -> list[str]:
    """Return the machines on which the timed runs were made. Seconds can be compared only if there is one."""
    return sorted({score.get("machine", "an unrecorded machine") for _, score in scored if score["seconds"]})


def group_scores(tasks: list[Task], specs: list[AgentSpec], scored: Sequence[Scored], is_finished: bool) -> list[Group]:
    """Group the scores by game and agent. Learners are ranked only if the study is finished."""
    groups = []
    for task in tasks:
        game_runs = [(run, score) for run, score in scored if run.task.slug == task.slug]
        game_runs.sort(key=lambda pair: pair[0].seed or 0)
        unranked = []
        for spec in specs:
            agent_runs = [(run, score) for run, score in game_runs if run.spec.name == spec.name]
            if not agent_runs:
                continue
            first_run, first_score = agent_runs[0]
            budget = first_run.identity["agent"].get("steps") if first_score["curve"] else None
            scores = [score for _, score in agent_runs]
            unranked.append(Group(task, spec, first_run.slug, scores, budget))
        groups += [_compare_with_peers(group, unranked, is_finished) for group in unranked]
    return groups


def _compare_with_peers(group: Group, game_groups: list[Group], is_finished: bool) -> Group:
    """Return the group with its rank and the range of its area, among the learners of its league."""
    if group.budget is None:
        return group
    peers = [other for other in game_groups if other.league == group.league]
    curves = []
    for peer in peers:
        curves += [score["curve"] for score in peer.scores]
    area_range = budgets.shared_range(curves, group.budget)
    rank = budgets.rank_among(group.median_gap, [peer.median_gap for peer in peers])
    return replace(group, area_range=area_range, rank=rank if is_finished else None)


def by_game(groups: list[Group]) -> dict[Task, list[Group]]:
    """Return the groups of each game."""
    games: dict[Task, list[Group]] = {}
    for group in groups:
        games.setdefault(group.task, []).append(group)
    return games


def agents_on_every_game(groups: list[Group]) -> dict[str, list[Group]]:
    """Return the groups of each agent that has finished a run on every game. With only one game, return none."""
    game_count = len({group.task.slug for group in groups})
    if game_count < 2:
        return {}
    by_agent = {}
    for group in groups:
        by_agent[group.spec.name] = [other for other in groups if other.spec is group.spec]
    return {name: agent_groups for name, agent_groups in by_agent.items() if len(agent_groups) == game_count}


def gaps_by_agent(by_agent: dict[str, list[Group]]) -> dict[str, aggregate.Gaps]:
    """Return each agent's final gaps, as an array of runs for each game."""
    return {name: [group.gaps for group in agent_groups] for name, agent_groups in by_agent.items()}


def agents_by_league(groups: Iterable[Group]) -> dict[League, list[str]]:
    """Group the agents' names by their leagues over these games."""
    groups_by_agent: dict[str, list[Group]] = {}
    for group in groups:
        groups_by_agent.setdefault(group.spec.name, []).append(group)
    agents: dict[League, list[str]] = {}
    for name, agent_groups in groups_by_agent.items():
        league = League(tuple(group.budget for group in agent_groups), agent_groups[0].spec.plans)
        agents.setdefault(league, []).append(name)
    return agents


def across_games(groups: list[Group], is_finished: bool) -> list[OverallRecord]:
    """Return a row of results over all games for each agent that has a run on every game.

    With one game there are no rows. Agents are ranked and compared only if the study is finished.
    """
    by_agent = agents_on_every_game(groups)
    records = {name: _overall_record(agent_groups) for name, agent_groups in by_agent.items()}
    if is_finished:
        for names in agents_by_league(chain.from_iterable(by_agent.values())).values():
            peers = [records[name] for name in names]
            _compare_across_games(peers, by_agent)
    return list(records.values())


def _overall_record(agent_groups: list[Group]) -> OverallRecord:
    """Return one agent's row over all games, apart from what depends on the other agents."""
    gaps = [group.gaps for group in agent_groups]
    spread = aggregate.interquartile_spread(gaps)
    areas = [group.areas for group in agent_groups]
    has_every_area = np.isfinite(np.concatenate(areas)).all()
    area = float(aggregate.interquartile_mean(areas)) if has_every_area else math.nan
    distinct_budgets = {group.budget for group in agent_groups}
    return {
        "agent": agent_groups[0].spec.name,
        "iqm_gap": float(aggregate.interquartile_mean(gaps)),
        "iqm_low": float(spread.low) if spread else None,
        "iqm_high": float(spread.high) if spread else None,
        "spread": spread.kind if spread else None,
        "iqm_area": area if agent_groups[0].learns else None,
        "steps": _mean([group.record["steps"] for group in agent_groups]),
        "seconds": _mean([group.record["seconds"] for group in agent_groups]),
        "budget": distinct_budgets.pop() if len(distinct_budgets) == 1 else None,
        "is_off_budget": any(group.off_budget_scores for group in agent_groups),
        "rank": None,
        "beats": {},
        "beats_interval": {},
    }


def _compare_across_games(records: list[OverallRecord], by_agent: dict[str, list[Group]]) -> None:
    """Fill in the ranks of the agents of one league, and their chances of beating each other.

    Only learners get ranks, and only the best `MAX_RIVALS` get intervals.
    """
    gaps = gaps_by_agent(by_agent)
    for record in records:
        name = record["agent"]
        if by_agent[name][0].learns:
            record["rank"] = budgets.rank_among(record["iqm_gap"], [other["iqm_gap"] for other in records])
        rivals = [other["agent"] for other in records if other is not record]
        record["beats"] = {rival: aggregate.probability_of_improvement(gaps[name], gaps[rival]) for rival in rivals}

    best = sorted(records, key=lambda record: record["iqm_gap"])[:MAX_RIVALS]
    for first, second in combinations(best, 2):
        interval = aggregate.improvement_interval(gaps[first["agent"]], gaps[second["agent"]])
        if interval:
            low, high = interval
            first["beats_interval"][second["agent"]] = [low, high]
            second["beats_interval"][first["agent"]] = [1 - high, 1 - low]


def _median(values: Sequence[float | None]) -> float | None:
    """Return the median, or None if any value is None."""
    if None in values:
        return None
    return float(np.median(np.array(values)))


def _mean(values: Sequence[float | None]) -> float | None:
    """Return the mean, or None if any value is None."""
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None
