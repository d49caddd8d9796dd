"""Between a user's objects and the mathematics. A score is the mean of what `play.play` gives.

A user's code is called, and is never cloned, patched, seeded or reset unasked. To follow a policy to its figure, begin
at `scoring.evaluate`, and read `chains`, which has the three steps. The call is in `policies.ByObservation.call`.
"""

from rodeo_env.adapters.calling.normalisers import frozen_normalisers
from rodeo_env.adapters.calling.policies import acting_method, is_table
from rodeo_env.adapters.calling.resets import require_reset_stated
from rodeo_env.adapters.calling.sb3_models import critic_of, held_normaliser, is_model, is_stock, steps_trained
from rodeo_env.adapters.inspection.generators import generators_among, global_sources
from rodeo_env.adapters.inspection.references import globals_named, held_by_code, reachable
from rodeo_env.adapters.protocol import (
    FROM_ENV,
    CallOptions,
    Critic,
    EnvLike,
    ExactAgent,
    Limit,
    PolicyLike,
    Reset,
    Start,
)
from rodeo_env.adapters.public.critics import as_table, diagnose, ground_truth
from rodeo_env.adapters.public.episode_player import Player
from rodeo_env.adapters.public.offline import combine_datasets, record_dataset
from rodeo_env.adapters.public.regret import RegretWrapper
from rodeo_env.adapters.public.scoring import (
    capped_score,
    evaluate,
    lost_rounds,
    play_episodes,
    rounds_distribution,
    simulate,
)
from rodeo_env.adapters.public.solving import solve, transition_matrices
from rodeo_env.adapters.public.tabulation import score_from_start, tabulate
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv, is_normaliser, is_vec_normalize
from rodeo_env.adapters.saved_policy import SavedPolicy, difference
