"""Experiments as a library that prints nothing: it trains over games and seeds, scores, and writes the report."""

from rodeo_agents.experiments.assessment import COLUMNS, Assessment, Assessor
from rodeo_agents.experiments.experiment import MOST_SEEDS, USUAL_AGENTS, compare, entrants, run_experiment
from rodeo_agents.experiments.grading import grade
from rodeo_agents.experiments.plan import Plan, run_bytes
from rodeo_agents.experiments.pools import SchedulerLost
from rodeo_agents.experiments.results import Results
from rodeo_agents.experiments.suites import suite_games
from rodeo_agents.experiments.summary import across_table, headline, table

__all__ = [
    "COLUMNS",
    "MOST_SEEDS",
    "USUAL_AGENTS",
    "Assessment",
    "Assessor",
    "Plan",
    "Results",
    "SchedulerLost",
    "across_table",
    "compare",
    "entrants",
    "grade",
    "headline",
    "run_bytes",
    "run_experiment",
    "suite_games",
    "table",
]
