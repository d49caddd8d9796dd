"""Experiments as a library that prints nothing: it trains over games and seeds, scores, and writes the report."""

from rodeo_agents.experiments.experiment import run_experiment
from rodeo_agents.experiments.plan import Plan
from rodeo_agents.experiments.results import Results
from rodeo_agents.experiments.suites import suite_games
from rodeo_agents.experiments.summary import headline, table

__all__ = ["Plan", "Results", "headline", "run_experiment", "suite_games", "table"]
