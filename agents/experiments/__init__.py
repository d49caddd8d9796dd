"""Studies as a library that prints nothing: it trains over games and seeds, scores, and writes the report."""

from rodeo_agents.experiments.arena import Arena, run_bytes
from rodeo_agents.experiments.entrants import entrants_of
from rodeo_agents.experiments.experiment import (
    USUAL_AGENTS,
    USUAL_AGENTS_ON_LEVELS,
    compare,
    plan_of,
    run_experiment,
    study_folder,
)
from rodeo_agents.experiments.merging import merge
from rodeo_agents.experiments.plan import MOST_SEEDS, Plan
from rodeo_agents.experiments.pools import SchedulerLost
from rodeo_agents.experiments.publishing import publish, published
from rodeo_agents.experiments.results import Results
from rodeo_agents.experiments.suites import games_of
from rodeo_agents.experiments.unseen import usual_count
from rodeo_agents.experiments.worker import final_score, our_env

__all__ = [
    "MOST_SEEDS",
    "USUAL_AGENTS",
    "USUAL_AGENTS_ON_LEVELS",
    "Arena",
    "Plan",
    "Results",
    "SchedulerLost",
    "compare",
    "entrants_of",
    "final_score",
    "games_of",
    "merge",
    "our_env",
    "plan_of",
    "publish",
    "published",
    "run_bytes",
    "run_experiment",
    "study_folder",
    "usual_count",
]
