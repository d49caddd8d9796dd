"""One interface to the random generators of Python, NumPy and torch.

An agent's generators are only watched, to see whether it draws from them. A borrowed env's are saved and restored.
"""

import pickle
import random
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class Generator(NamedTuple):
    """A handle on one random generator, of any library.

    Attributes:
        get: Returns the generator's state.
        set: Restores a state that `get` returned.
        seed: Seeds the generator in place.
        is_torch: Whether the generator is torch's.
    """

    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]
    is_torch: bool = False


class DrawWatcher:
    """A record of some generators' states, which shows later whether anything has drawn from them."""

    def __init__(self, generators: list[Generator]) -> None:
        self._snapshots = [(generator, pickle.dumps(generator.get())) for generator in generators]

    def drawn_from(self) -> list[Generator]:
        """Return the generators whose state has changed since this watcher was made."""
        return [generator for generator, snapshot in self._snapshots if pickle.dumps(generator.get()) != snapshot]


def global_sources() -> list[object]:
    """Return the global random generators of `random`, of `np.random` and, if it has been imported, of torch."""
    # These functions are bound methods of the generators, which have no public names.
    bound_methods: list[Any] = [random.random, np.random.get_state]
    sources = [method.__self__ for method in bound_methods]
    torch = sys.modules.get("torch")
    if torch:
        sources.append(torch.default_generator)
    return sources


def generators_among(objects: Iterable[object]) -> list[Generator]:
    """Return a handle on each of these objects that is a random generator with a state."""
    handles = map(_as_generator, objects)
    return [handle for handle in handles if handle is not None]


def _as_generator(candidate: object) -> Generator | None:
    """Return a handle on the object if it is a random generator with a state, and otherwise None."""
    if isinstance(candidate, np.random.Generator):
        return _from_bit_generator(candidate.bit_generator)
    if isinstance(candidate, np.random.RandomState):
        return Generator(partial(candidate.get_state, legacy=False), candidate.set_state, candidate.seed)
    if isinstance(candidate, random.Random) and not isinstance(candidate, random.SystemRandom):
        return Generator(candidate.getstate, candidate.setstate, candidate.seed)
    torch = sys.modules.get("torch")
    if torch and isinstance(candidate, torch.Generator):
        return Generator(
            get=lambda: candidate.get_state().numpy(),
            set=lambda state: candidate.set_state(torch.from_numpy(state)),
            seed=candidate.manual_seed,
            is_torch=True,
        )
    return None


def _from_bit_generator(bit_generator: np.random.BitGenerator) -> Generator:
    def get_state() -> Any:
        return bit_generator.state

    def set_state(state: Any) -> None:
        bit_generator.state = state

    def seed(number: int) -> None:
        bit_generator.state = type(bit_generator)(number).state

    return Generator(get_state, set_state, seed)
