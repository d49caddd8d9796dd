"""NumPy's PCG64 for compiled code, so that a vector env's member draws what a single env would."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

from rodeo_env.utils.jit import inlined

NO_SPARE = -1
_MULTIPLIER_HIGH, _MULTIPLIER_LOW = map(np.uint64, divmod(0x2360ED051FC65DA44385DF649FCCF645, 2**64))


def seed_streams(seeds: Sequence[int | np.random.SeedSequence | None]) -> np.ndarray:
    """A row for each seed: the high and low words of the state, then of the increment."""
    states = (np.random.PCG64(seed).state["state"] for seed in seeds)
    words = [(*divmod(state["state"], 2**64), *divmod(state["inc"], 2**64)) for state in states]
    return np.array(words, np.uint64).reshape(-1, 4)


@intrinsic
def _native_high_product(context: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


def _plain_high_product(left: np.uint64, right: np.uint64) -> np.uint64:
    return np.uint64(int(left) * int(right) >> 64)


_high_product = _plain_high_product if config.DISABLE_JIT else _native_high_product


@inlined
def _next_bits(streams: np.ndarray, row: int) -> np.uint64:
    old_high, old_low = streams[row, 0], streams[row, 1]
    low = old_low * _MULTIPLIER_LOW + streams[row, 3]
    high = _high_product(old_low, _MULTIPLIER_LOW) + old_high * _MULTIPLIER_LOW + old_low * _MULTIPLIER_HIGH
    high += streams[row, 2] + np.uint64(low < streams[row, 3])
    streams[row, 0], streams[row, 1] = high, low
    mixed, turn = high ^ low, high >> np.uint64(58)
    return mixed >> turn | mixed << (np.uint64(64) - turn & np.uint64(63))


@inlined
def uniform(streams: np.ndarray, row: int) -> float:
    """The next `Generator.random()` of one stream."""
    return np.int64(_next_bits(streams, row) >> np.uint64(11)) * 2.0**-53


@inlined
def below(streams: np.ndarray, spares: np.ndarray, row: int, count: int) -> int:
    """The next `Generator.integers(count)`, for a count up to 2³¹, by Lemire's method.

    It takes half a word at a time, and the other half waits in `spares`.
    """
    while count > 1:
        half = spares[row]
        spares[row] = NO_SPARE
        if half == NO_SPARE:
            bits = _next_bits(streams, row)
            half, spares[row] = np.int64(bits & np.uint64(2**32 - 1)), np.int64(bits >> np.uint64(32))
        if half * count % 2**32 >= (2**32 - count) % count:
            return half * count >> 32
    return 0
