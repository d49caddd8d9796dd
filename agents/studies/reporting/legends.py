"""The sentences that explain a study's tables. A table gets only those that apply to it."""

import math
from collections.abc import Sequence

from rodeo_agents.studies.reporting.aggregate import INTERVAL, RANGE
from rodeo_agents.studies.reporting.summary import Group, OverallRecord


def for_results(groups: Sequence[Group], columns: Sequence[str]) -> list[str]:
    """Return the legend of one game's main table, which has these columns."""
    is_sampled = any(group.is_sampled for group in groups)
    has_seeds = any(len(group.scores) > 1 for group in groups)
    has_milestones = any(column.startswith("steps to") for column in columns)
    return _applicable(
        {
            "Results are exact, and from the corral's own start.": True,
            "The exception is a result whose gap is marked ≈. That is sampled, and its range or interval allows for "
            "the sampling error.": is_sampled,
            "A learner's results are medians over its seeds.": has_seeds,
            "The range runs from the best seed to the worst.": RANGE in columns,
            "The 95% interval is for the median over seeds.": INTERVAL in columns and has_seeds,
            "The gap is how far the return is below the best possible return, as a share of the best.": True,
            "A crush costs 1,000.": "crushed" in columns,
            "Capped rounds count an episode that does not pen the bull as the whole time limit.": True,
            "Expected rounds have no limit, so they are ∞ for an agent with any chance of never finishing.": (
                "expected rounds" in columns
            ),
            "Each 'steps to' column gives the training steps, to two digits, at the first checkpoint with that gap or "
            "less.": has_milestones,
        }
    )


def for_all_games(columns: Sequence[str]) -> list[str]:
    """Return the legend of the table over all games, which has these columns."""
    return _applicable(
        {
            "The interquartile mean of the final gaps drops the best and the worst quarter of the runs, and every "
            "game weighs the same.": True,
            "Its range runs from each game's best seed to each game's worst.": RANGE in columns,
            "Its 95% interval comes from a bootstrap.": INTERVAL in columns,
            "Its steps are means over the games.": "steps" in columns and "seconds" not in columns,
            "Its steps and seconds are means over the games.": "seconds" in columns,
        }
    )


def for_ranking(areas: Sequence[float | None]) -> list[str]:
    """Return the legend of a ranking of learners that have these areas under their curves."""
    return _applicable(
        {
            "Only learners that were given the same budget are ranked against each other, by their final gaps.": True,
            "The area under a learning curve is the mean gap over the steps that all of the ranked curves cover.": True,
            "An area is unknown for a curve that begins after a tenth of the budget.": any(
                area is None or math.isnan(area) for area in areas
            ),
        }
    )


def for_beats(records: Sequence[OverallRecord]) -> list[str]:
    """Return the legend of the matrix of these agents' chances of beating each other."""
    has_intervals = any(record["beats_interval"] for record in records)
    return _applicable(
        {
            "The chance that a row beats a column is the share of pairs of runs in which the row's final gap is "
            "smaller, averaged over the games. A tie counts as half.": True,
            "Its 95% bootstrap interval is in brackets, unless there are fewer than ten seeds or it would reach 0% or "
            "100%.": has_intervals,
        }
    )


def published_protocol(groups: Sequence[Group]) -> list[str]:
    """Return a sentence on the advantages that the published learners had, if any of them is among these groups."""
    published = [group for group in groups if group.spec.is_published and group.learns]
    if not published:
        return []
    if published[0].task.test:  # every level has its own start
        return ["The published learners were tuned, at no cost to their budgets."]
    return ["The published learners were tuned, and began many of their training episodes from random starts."]


def _applicable(sentences: dict[str, bool]) -> list[str]:
    return [sentence for sentence, applies in sentences.items() if applies]
