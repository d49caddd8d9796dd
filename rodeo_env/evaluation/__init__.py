"""The score of any policy: exact where that can be, and sampled where it cannot."""

from rodeo_env.evaluation.chain import Chain, require_room
from rodeo_env.evaluation.critics import Critic, sb3_critic
from rodeo_env.evaluation.diagnosis import Diagnosis, diagnose
from rodeo_env.evaluation.limits import (
    LIMIT_IN_OPTIMA,
    SHORTEST_LIMIT,
    optimal_survival,
    require_gap,
    safe_limit,
    time_limit,
)
from rodeo_env.evaluation.losses import LossMap, LostRounds, mistake_table
from rodeo_env.evaluation.offline import record_dataset
from rodeo_env.evaluation.player import Player
from rodeo_env.evaluation.protocol import ExactAgent
from rodeo_env.evaluation.regret import RegretWrapper
from rodeo_env.evaluation.report import (
    REPORT_FIELDS,
    LevelsReport,
    Report,
    capped_score,
    evaluate,
    lost_rounds,
    rounds_distribution,
)
from rodeo_env.evaluation.session import FROM_ENV
from rodeo_env.evaluation.simulation import Simulation, play_episodes, simulate
from rodeo_env.evaluation.truth import GroundTruth, as_table, ground_truth

__all__ = [
    "FROM_ENV",
    "LIMIT_IN_OPTIMA",
    "REPORT_FIELDS",
    "SHORTEST_LIMIT",
    "Chain",
    "Critic",
    "Diagnosis",
    "ExactAgent",
    "GroundTruth",
    "LevelsReport",
    "LossMap",
    "LostRounds",
    "Player",
    "RegretWrapper",
    "Report",
    "Simulation",
    "as_table",
    "capped_score",
    "diagnose",
    "evaluate",
    "ground_truth",
    "lost_rounds",
    "mistake_table",
    "optimal_survival",
    "play_episodes",
    "record_dataset",
    "require_gap",
    "require_room",
    "rounds_distribution",
    "safe_limit",
    "sb3_critic",
    "simulate",
    "time_limit",
]
