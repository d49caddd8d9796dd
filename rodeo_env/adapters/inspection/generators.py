"""Random generators of every kind, behind one face. An agent's are only watched; a borrowed env's are put back."""

import pickle
import random
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]
    is_torch: bool = False


class Watch:
    """It says which of some generators have been drawn from since it was made."""

    def __init__(self, generators: list[Generator]) -> None:
        self._marks = [(each, pickle.dumps(each.get())) for each in generators]

    def moved(self) -> list[Generator]:
        return [each for each, mark in self._marks if pickle.dumps(each.get()) != mark]


def global_sources() -> list[object]:
    """The objects behind `random`, `np.random` and torch."""
    functions: list[Any] = [random.random, np.random.get_state]
    sources = [each.__self__ for each in functions]
    if torch := sys.modules.get("torch"):
        sources.append(torch.default_generator)
    return sources


def generators_among(things: Iterable[object]) -> list[Generator]:
    return list(filter(None, map(_as_generator, things)))


def _as_generator(thing: object) -> Generator | None:
    torch = sys.modules.get("torch")
    if isinstance(thing, np.random.Generator):
        bits = thing.bit_generator
        put = partial(setattr, bits, "state")
        return Generator(lambda: bits.state, put, lambda seed: put(type(bits)(seed).state))
    if isinstance(thing, np.random.RandomState):
        return Generator(partial(thing.get_state, legacy=False), thing.set_state, thing.seed)
    if isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
        return Generator(thing.getstate, thing.setstate, thing.seed)
    if torch and isinstance(thing, torch.Generator):
        return Generator(
            lambda: thing.get_state().numpy(),
            lambda state: thing.set_state(torch.from_numpy(state)),
            thing.manual_seed,
            is_torch=True,
        )
    return None
