"""The random generators that play may draw from: which ones it does, and how to seed them."""

import pickle
import random
import sys
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

TRIES = 3
IDLE_SECONDS = 0.02, 0.2  # the shortest and the longest wait to see whether another thread draws


class Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]

    def mark(self) -> bytes:
        return pickle.dumps(self.get())


def global_sources() -> list[Any]:
    """The objects behind `random`, `np.random` and torch. Torch's is last, so that the others' seeds stay the same."""
    torch = sys.modules.get("torch")
    sources: list[Any] = [random.random, np.random.get_state]
    return [each.__self__ for each in sources] + ([torch.default_generator] if torch else [])


def generators_among(things: Iterable[Any]) -> list[Generator]:
    return list(filter(None, map(_as_generator, things)))


def seed_all(generators: list[Generator], seed: np.random.SeedSequence) -> None:
    for generator, number in zip(generators, seed.generate_state(len(generators)), strict=True):
        generator.seed(int(number))


def watch(generators: list[Generator]) -> Callable[[], list[Generator]]:
    """A function that says which of them have been drawn from since now."""
    marks = [each.mark() for each in generators]
    return lambda: [each for each, mark in zip(generators, marks, strict=True) if each.mark() != mark]


def drawn_by(work: Callable[[], Any], suspects: list[Generator]) -> list[Generator]:
    """Those that move whenever the work is done. One that another thread draws from is struck off `suspects`."""
    moved = suspects
    for _ in range(TRIES):
        since, begun = watch(moved), time.monotonic()
        work()
        if not (moved := since()):
            break
        if threading.active_count() > 1:
            since = watch(moved)
            time.sleep(np.clip(time.monotonic() - begun, *IDLE_SECONDS))
            for busy in since():
                suspects.remove(busy)
                moved.remove(busy)
    return moved


def _as_generator(thing: Any) -> Generator | None:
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
            lambda: thing.get_state().numpy(), lambda state: thing.set_state(torch.from_numpy(state)), thing.manual_seed
        )
    return None
