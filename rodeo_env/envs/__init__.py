"""The Gymnasium envs and their kinds of observation, and the code that looks through wrappers round them."""

from rodeo_env.envs.hooks import StepCounter
from rodeo_env.envs.levels import LevelSet, unseen_levels
from rodeo_env.envs.observations import KINDS, Features, Grid, Observer, corral_in, make_observer
from rodeo_env.envs.probe import LONGEST_REPLAY, Probe, before_reset, borrowed, saved_state
from rodeo_env.envs.procgen import RodeoProcgenEnv
from rodeo_env.envs.procgen_vector import RodeoProcgenVectorEnv
from rodeo_env.envs.single import RodeoEnv
from rodeo_env.envs.stack import Stack, changes_nothing, each_part, is_normaliser, member
from rodeo_env.envs.starts import Starts
from rodeo_env.envs.vector import (
    BLOCKED,
    BULLS,
    CRUSHES,
    ENDED,
    ROBOTS,
    ROUNDS,
    STEP_KEYS,
    SUCCESSES,
    TERMINATED,
    TRUNCATED,
    RodeoVectorEnv,
)

__all__ = [
    "BLOCKED",
    "BULLS",
    "CRUSHES",
    "ENDED",
    "KINDS",
    "LONGEST_REPLAY",
    "ROBOTS",
    "ROUNDS",
    "STEP_KEYS",
    "SUCCESSES",
    "TERMINATED",
    "TRUNCATED",
    "Features",
    "Grid",
    "LevelSet",
    "Observer",
    "Probe",
    "RodeoEnv",
    "RodeoProcgenEnv",
    "RodeoProcgenVectorEnv",
    "RodeoVectorEnv",
    "Stack",
    "Starts",
    "StepCounter",
    "before_reset",
    "borrowed",
    "changes_nothing",
    "corral_in",
    "each_part",
    "is_normaliser",
    "make_observer",
    "member",
    "saved_state",
    "unseen_levels",
]
