"""A study's result in a sentence or two."""

import math
from typing import Any

from rodeo_agents.experiments.summary import LIKE_BUDGETS, Group, by_game
from rodeo_env.utils import percent

MOST_NAMED = 6


def headline(groups: list[Group], across: list[dict[str, Any]]) -> str:
    games = by_game(groups)
    if len(games) != 1 and not across:
        return "No agent has finished a run on every game."
    at_equal_steps = any(map(budgets_differ, games.values()))
    gaps = {}
    for group in groups:
        record = (
            next((each for each in across if each["agent"] == group.entrant.name), None) if across else group.record
        )
        if record and (group.entrant.kind != "value-iteration" or len(groups) == len(games)):
            figure = "gap_at_equal_steps" if at_equal_steps and group.learns else "gap"
            is_rough = group.is_sampled or (figure != "gap" and record["steps_are_between"])
            gaps[group.title] = record[f"iqm_{figure}" if across else figure], is_rough
    where = f"Over {len(games)} games, by the interquartile mean" if across else f"On {groups[0].arena.label}"
    words = f"{where}, "
    if at_equal_steps:
        steps = {own[0].equal_steps for own in games.values()}
        count = f"{steps.pop():,.0f}" if len(steps) == 1 else "the most that all had on each game"
        words = f"The learners' budgets differ, so they are ranked at equal steps ({count}). {words}"
    ranked = sorted((title for title in gaps if not math.isnan(gaps[title][0])), key=gaps.__getitem__)
    named = [f"{title} at {'about ' if gaps[title][1] else ''}{percent(gaps[title][0])}" for title in ranked]
    words += f"the nearest to the optimum is {named[0]}." if named else "no agent can be ranked."
    if len(named) > 1:
        more = f", and {len(named) - MOST_NAMED} more" if len(named) > MOST_NAMED else ""
        words += f" Then come {', '.join(named[1:MOST_NAMED])}{more}."
    if unranked := [title for title in gaps if title not in ranked]:
        words += f" These have no figure at those steps: {', '.join(unranked)}."
    return words


def budgets_differ(groups: list[Group]) -> bool:
    """Among the learners on one game."""
    steps = [group.record["steps"] for group in groups if group.record["steps"]]
    return bool(steps) and max(steps) > LIKE_BUDGETS * min(steps)
