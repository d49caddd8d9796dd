"""The Gymnasium envs and their kinds of observation."""

from rodeo_env.envs.hooks import ON_READ, Hooks, Log, Round, Setup, StepCounter, clock, seed_new_envs
from rodeo_env.envs.levels import LevelPack, LevelSet
from rodeo_env.envs.observations import KINDS, Features, Grid, Observer, corral_in, make_observer
from rodeo_env.envs.procgen import RodeoProcgenEnv
from rodeo_env.envs.procgen_vector import RodeoProcgenVectorEnv
from rodeo_env.envs.single import RodeoEnv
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
