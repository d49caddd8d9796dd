"""The game as pure JAX functions, with an exact score that can be differentiated. It needs the extra `jax`."""

from importlib.util import find_spec

from rodeo_env.utils import MissingExtraError

if not find_spec("jax"):
    raise MissingExtraError('rodeo_env.jax needs JAX: run pip install ".[jax]" in a Rodeo checkout')

from rodeo_env.jax.env import JaxEnv, State, make
from rodeo_env.jax.tables import Params

__all__ = ["JaxEnv", "Params", "State", "make"]
