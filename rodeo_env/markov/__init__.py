"""Graph searches and checked linear solves on Markov chains. They know no bulls."""

from rodeo_env.markov.fixed_point import fixed_point
from rodeo_env.markov.linear import Effort, LeakyChain, can_reach, steps_towards
