"""Adapters between a user's envs and policies and the mathematics that scores them.

A score is defined by *plain play*: the ordinary loop that resets the env, calls the policy on each observation and
steps the env (`calling/play.py`). `simulate` runs that loop. `evaluate` computes its exact mean, by asking the policy
about each state that it can reach, and then checks the resulting Markov chain against the loop.

The folders are listed below. Each imports only from those after it, and its docstring defines its terms.

- `public` has the functions that users call.
- `checking` builds a policy's Markov chain, and checks it against plain play.
- `calling` calls a policy, whatever form it has.
- `reading` looks through an env's wrappers, borrows the env, and probes it.
- `inspection` finds the objects and random generators that a user's object refers to.

A user's code is called, and is never cloned, patched, seeded or reset unasked. To follow a policy to its score, begin
at `evaluate` in `public/scoring.py`, and read `checking/chains.py`. The policy is called in `ByObservation.call`, in
`calling/policies.py`.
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
    HasCritic,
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
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv, is_env, is_normaliser, is_vec_normalize
from rodeo_env.adapters.saved_policy import SavedPolicy, difference
