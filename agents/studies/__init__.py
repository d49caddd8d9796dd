"""Studies as a library that prints nothing: it trains over games and seeds, scores, and writes the report."""

from rodeo_agents.studies.merging import merge
from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.planning.plan import MOST_SEEDS
from rodeo_agents.studies.planning.requested_agents import agent_specs_of
from rodeo_agents.studies.planning.selection import Selection
from rodeo_agents.studies.planning.suites import games_of
from rodeo_agents.studies.planning.tasks import Task, run_bytes
from rodeo_agents.studies.planning.unseen import usual_count
from rodeo_agents.studies.publishing import publish, published
from rodeo_agents.studies.reporting.digits import counted
from rodeo_agents.studies.reporting.results import Results
from rodeo_agents.studies.request import Request
from rodeo_agents.studies.running.pools import SchedulerLost
from rodeo_agents.studies.running.worker import final_score, our_env
from rodeo_agents.studies.study import USUAL_AGENTS, USUAL_AGENTS_ON_LEVELS, compare, run_study
