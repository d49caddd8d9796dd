"""Graph searches and checked linear solves on Markov chains. Nothing here is particular to the game."""

from rodeo_env.markov.fixed_point import fixed_point
from rodeo_env.markov.linear import Effort, LeakyChain, can_reach, steps_towards
