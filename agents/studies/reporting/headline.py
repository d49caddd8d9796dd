"""A study's result in a few lines: T*, and each agent's final gap with what it cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from rodeo_agents.studies.planning.suites import PUBLISHED_BUDGETS
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.reporting.digits import counted, rounded, rounded_percent
from rodeo_agents.studies.reporting.summary import Group, OverallRecord, agents_by_league, by_game
from rodeo_env.utils import rounds

MAX_AGENT_LINES = 12
MAX_OPTIMA_LISTED = 4  # with more games, only the least and the greatest T* are given
GAP_EXPLANATION = "A gap of 10% means a tenth more rounds than the best play takes"


def unfinished_notice(finished_runs: int, missing_runs: int) -> str | None:
    """Return the sentence with which the report of an unfinished study begins, or None for a finished study."""
    if not missing_runs:
        return None
    planned_runs = finished_runs + missing_runs
    verb = "has" if finished_runs == 1 else "have"
    return (
        f"This study is unfinished: only {finished_runs:,} of its {planned_runs:,} runs "
        f"{verb} a score, so no agent is ranked. "
        "To finish it, run its command again with --resume."
    )


def headline(groups: list[Group], across: list[OverallRecord]) -> list[str]:
    """Return the lines that sum a study up. The agents' lines are indented."""
    games = by_game(groups)
    if not games:
        return ["No run has finished."]
    if len(games) > 1 and not across:
        return ["No agent has finished a run on every game."]

    rows: Sequence[Mapping[str, Any]] = across or [group.record for group in groups]
    records = {record["agent"]: record for record in rows}
    listed_groups = [group for group in groups if group.spec.name in records]
    agent_lines = []
    for names in agents_by_league(listed_groups).values():
        for name in sorted(names, key=lambda name: records[name]["rank"] or 0):
            agent_groups = [group for group in groups if group.spec.name == name]
            agent_lines.append(_agent_line(agent_groups, records[name]))
    left_out = len(agent_lines) - MAX_AGENT_LINES
    if left_out > 0:
        agent_lines[MAX_AGENT_LINES:] = [f"  and {left_out} more, which are in the table"]
    return [_opening_line(groups), *agent_lines, *_planning_remark(listed_groups), *_budget_advice(groups)]


def _opening_line(groups: list[Group]) -> str:
    games = by_game(groups)
    if len(games) > 1:
        return (
            f"On average, the best play takes {_optima(list(games))}. These are the interquartile means of the final "
            f"gaps over the {len(games)} games. {GAP_EXPLANATION}."
        )
    task = groups[0].task
    return f"On {task.label}, the best play takes T* = {rounds(task.t_star, 2)} rounds on average. {GAP_EXPLANATION}."


def _optima(tasks: list[Task]) -> str:
    """Return a phrase with the T* of each of several games."""
    is_listed = len(tasks) <= MAX_OPTIMA_LISTED
    if not is_listed:
        by_t_star = sorted(tasks, key=lambda task: task.t_star)
        tasks = [by_t_star[0], by_t_star[-1]]
    *earlier, last = [f"{rounds(task.t_star, 2)} rounds on {task.label}" for task in tasks]
    return f"T* = {', '.join(earlier)} and {last}" if is_listed else f"from T* = {earlier[0]} to {last}"


def _agent_line(agent_groups: list[Group], record: Mapping[str, Any]) -> str:
    """Describe one agent, from its group on each game and its row of results on the one game or over all."""
    is_across_games = len(agent_groups) > 1
    gap = rounded_percent(record["iqm_gap"] if is_across_games else record["gap"])
    if any(group.is_sampled for group in agent_groups):
        gap = f"about {gap}"
    rank = f"{record['rank']}. " if record["rank"] else ""
    line = f"  {rank}{agent_groups[0].title}: gap {gap}"
    if not agent_groups[0].learns:
        return line
    if record["steps"]:
        line += f" after {counted(record['steps'], 'step')}"
    else:
        line += " after an unknown number of steps"
    if record["seconds"]:
        line += f" and {rounded(record['seconds'])} seconds"
    if is_across_games:
        line += " per game"
    elif record["seeds"] > 1:
        line += f" (median of {record['seeds']} seeds)"
    if record["is_off_budget"]:
        line += ", which is off its budget"
    return line


def _planning_remark(groups: list[Group]) -> list[str]:
    """Say that an agent that plans is not ranked against the other learners, if the study has both kinds."""
    planners = dict.fromkeys(group.title for group in groups if group.budget and group.spec.plans)
    if not planners or all(group.spec.plans for group in groups if group.budget):
        return []
    return [f"A learner that plans with a model of the game is not ranked against the others: {'; '.join(planners)}."]


def _budget_advice(groups: list[Group]) -> list[str]:
    """Say that learners with different budgets are not ranked and, unless a sweep set them, how to rank them."""
    learners = [group for group in groups if group.budget]
    if not _budgets_differ(learners):
        return []
    line = "Learners that were given different budgets are not ranked against each other."
    unswept = [group for group in learners if "steps" not in group.spec.setting]
    if _budgets_differ(unswept):
        line += f" To rank them, run a new study that gives all of them --steps {_common_budget(unswept)}."
    return [line]


def _budgets_differ(learners: list[Group]) -> bool:
    """Return whether different budgets are all that keeps two of these learners on one game from being ranked."""
    budgets = defaultdict(set)
    for group in learners:
        budgets[group.task, group.spec.plans].add(group.budget)
    return any(len(distinct) > 1 for distinct in budgets.values())


def _common_budget(learners: list[Group]) -> int:
    """Return a budget that could be given to all these learners: the smallest of the user's.

    Published runs cannot be given another, so beside them it is the next published budget up, or else the largest.
    """
    user_budgets = [group.budget for group in learners if group.budget and not group.spec.is_published]
    published_budgets = [group.budget for group in learners if group.budget and group.spec.is_published]
    if not published_budgets:
        return min(user_budgets)
    choices = published_budgets if learners[0].task.test else PUBLISHED_BUDGETS
    smallest_user_budget = min(user_budgets, default=0)
    large_enough = [budget for budget in choices if budget >= smallest_user_budget]
    return min(large_enough, default=max(choices))
