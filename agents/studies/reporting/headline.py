"""A study's result in a few lines: T*, and each agent's final gap with what it cost."""

from typing import Any

from rodeo_agents.studies.planning.suites import PUBLISHED_BUDGETS
from rodeo_agents.studies.reporting.digits import rounded, rounded_percent
from rodeo_agents.studies.reporting.summary import Group, agents_by_budget, by_game
from rodeo_env.utils import rounds

MOST_NAMED = 12
WHAT_A_GAP_IS = "A gap of 10% means a tenth more rounds than the best play takes"


def unfinished_notice(finished_runs: int, missing_runs: int) -> str | None:
    """Return the sentence with which the report of an unfinished study begins, or None for a finished study."""
    if not missing_runs:
        return None
    return (
        f"This study is unfinished: only {finished_runs:,} of its {finished_runs + missing_runs:,} runs "
        f"{'has' if finished_runs == 1 else 'have'} a score, so no agent is ranked. "
        "To finish it, run its command again with --resume."
    )


def headline(groups: list[Group], across: list[dict[str, Any]]) -> list[str]:
    """Return the lines that sum a study up. The agents' lines are indented."""
    games = by_game(groups)
    if not games:
        return ["No run has finished."]
    if len(games) > 1 and not across:
        return ["No agent has finished a run on every game."]
    records = {record["agent"]: record for record in across or [group.record for group in groups]}
    agent_lines = []
    for names in agents_by_budget([group for group in groups if group.spec.name in records]).values():
        for name in sorted(names, key=lambda name: records[name]["rank"] or 0):
            own = [group for group in groups if group.spec.name == name]
            agent_lines.append(_agent_line(own, records[name]))
    if len(agent_lines) > MOST_NAMED:
        agent_lines[MOST_NAMED:] = [f"  and {len(agent_lines) - MOST_NAMED} more, which are in the table"]
    return [_opening(groups), *agent_lines, *_on_budgets(groups)]


def _opening(groups: list[Group]) -> str:
    games = by_game(groups)
    if len(games) > 1:
        return f"Over {len(games)} games, these are the interquartile means of the final gaps. {WHAT_A_GAP_IS}."
    task = groups[0].task
    return f"On {task.label}, the best play takes T* = {rounds(task.t_star, 2)} rounds on average. {WHAT_A_GAP_IS}."


def _agent_line(own: list[Group], record: dict[str, Any]) -> str:
    """Describe one agent, from its groups on each game and its row of results."""
    is_across_games = len(own) > 1
    gap = rounded_percent(record["iqm_gap"] if is_across_games else record["gap"])
    if any(group.is_sampled for group in own):
        gap = f"about {gap}"
    place = f"{record['rank']}. " if record["rank"] else ""
    line = f"  {place}{own[0].title}: gap {gap}"
    if not own[0].learns:
        return line
    line += f" after {record['steps']:,.0f} steps" if record["steps"] else " after steps that were not counted"
    if record["seconds"]:
        line += f" and {rounded(record['seconds'])} seconds"
    if is_across_games:
        line += " a game"
    elif record["seeds"] > 1:
        line += f" (median of {record['seeds']} seeds)"
    if record["is_off_budget"]:
        line += ", which is off its budget"
    return line


def _on_budgets(groups: list[Group]) -> list[str]:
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
    return any(len({group.budget for group in on_game}) > 1 for on_game in by_game(learners).values())


def _common_budget(learners: list[Group]) -> int:
    """Return a budget that could be given to all these learners. Published runs cannot be given another."""
    own = [group.budget for group in learners if group.budget and not group.spec.is_published]
    published = [group.budget for group in learners if group.budget and group.spec.is_published]
    if not published:
        return min(own)
    choices = published if learners[0].task.test else PUBLISHED_BUDGETS
    large_enough = [budget for budget in choices if budget >= min(own, default=0)]
    return min(large_enough, default=max(choices))
