"""Studies as a library that prints nothing: it trains over games and seeds, scores, and writes the report."""

from rodeo_agents.experiments.arena import Arena, run_bytes
from rodeo_agents.experiments.entrants import Entrant, entrants_of
from rodeo_agents.experiments.experiment import USUAL_AGENTS, USUAL_AGENTS_ON_LEVELS, Request, compare, run_study
from rodeo_agents.experiments.merging import merge
from rodeo_agents.experiments.plan import MOST_SEEDS
from rodeo_agents.experiments.pools import SchedulerLost
from rodeo_agents.experiments.publishing import publish, published
from rodeo_agents.experiments.results import Results
from rodeo_agents.experiments.selection import Selection
from rodeo_agents.experiments.suites import games_of
from rodeo_agents.experiments.unseen import usual_count
from rodeo_agents.experiments.worker import final_score, our_env
