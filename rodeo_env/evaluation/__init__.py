"""The mathematics of scoring, on a `Chain` or on played episodes. It never calls a user's env or policy itself."""

from rodeo_env.evaluation.chain import Chain, as_probabilities, moves_of, require_room
from rodeo_env.evaluation.conditions import Actions, Conditions
from rodeo_env.evaluation.diagnosis import Diagnosis, Gradient, diagnosis_of
from rodeo_env.evaluation.limits import (
    LIMIT_IN_OPTIMA,
    SHORTEST_LIMIT,
    optimal_survival,
    require_gap,
    safe_limit,
    time_limit,
    usual_limit,
)
from rodeo_env.evaluation.losses import LONGEST_LIMIT, SMALLEST_TOTAL, LostRounds, losses_of, mistake_table
from rodeo_env.evaluation.report import REPORT_FIELDS, LevelsReport, Report
from rodeo_env.evaluation.simulation import RESEED_COPY, Episode, Simulation, estimate
from rodeo_env.evaluation.truth import GroundTruth
