"""Between a user's objects and the mathematics. A score is the mean of what `play.play` gives."""

from rodeo_env.adapters.batches import are_same
from rodeo_env.adapters.critics import as_table, diagnose, ground_truth
from rodeo_env.adapters.games import solve, transition_matrices
from rodeo_env.adapters.generators import generators_among, global_sources
from rodeo_env.adapters.objects import copy_of, is_users, reachable
from rodeo_env.adapters.offline import combine_datasets, record_dataset
from rodeo_env.adapters.player import Player
from rodeo_env.adapters.protocol import Critic, ExactAgent
from rodeo_env.adapters.regret import RegretWrapper
from rodeo_env.adapters.sb3_models import critic_of, held_env, held_normaliser, is_model, is_stock, steps_trained
from rodeo_env.adapters.scoring import capped_score, evaluate, lost_rounds, play_episodes, rounds_distribution, simulate
from rodeo_env.adapters.session import Calling, Reset, Supposed
from rodeo_env.adapters.wrapped_env import FROM_ENV, WrappedEnv, is_normaliser, is_vec_normalize

__all__ = [
    "FROM_ENV",
    "Calling",
    "Critic",
    "ExactAgent",
    "Player",
    "RegretWrapper",
    "Reset",
    "Supposed",
    "WrappedEnv",
    "are_same",
    "as_table",
    "capped_score",
    "combine_datasets",
    "copy_of",
    "critic_of",
    "diagnose",
    "evaluate",
    "generators_among",
    "global_sources",
    "ground_truth",
    "held_env",
    "held_normaliser",
    "is_model",
    "is_normaliser",
    "is_stock",
    "is_users",
    "is_vec_normalize",
    "lost_rounds",
    "play_episodes",
    "reachable",
    "record_dataset",
    "rounds_distribution",
    "simulate",
    "solve",
    "steps_trained",
    "transition_matrices",
]
