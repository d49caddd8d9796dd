"""The two spaces that the env needs, with the methods of gymnax's, for when gymnax is not installed."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp


@dataclass(frozen=True)
class Discrete:
    """The whole numbers from 0 to `n` − 1."""

    n: int
    shape: tuple[int, ...] = ()
    dtype: Any = jnp.int32

    def sample(self, key: jax.Array) -> jax.Array:
        """Draw a member of the space uniformly."""
        return jax.random.randint(key, self.shape, 0, self.n, self.dtype)

    def contains(self, value: Any) -> jax.Array:
        """Return whether the value lies within the space's bounds."""
        return jnp.logical_and(value >= 0, value < self.n)


@dataclass(frozen=True)
class Box:
    """Arrays of one shape, whose entries lie from `low` to `high`, both included."""

    low: float
    high: float
    shape: tuple[int, ...]
    dtype: Any

    def sample(self, key: jax.Array) -> jax.Array:
        """Draw a member of the space uniformly."""
        if jnp.issubdtype(self.dtype, jnp.integer):
            return jax.random.randint(key, self.shape, self.low, self.high + 1, self.dtype)
        return jax.random.uniform(key, self.shape, self.dtype, self.low, self.high)

    def contains(self, value: Any) -> jax.Array:
        """Return whether the value lies within the space's bounds."""
        return jnp.logical_and(value >= self.low, value <= self.high).all()
