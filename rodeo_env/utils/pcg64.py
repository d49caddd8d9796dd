"""NumPy's PCG64 for compiled code, so that a vector env's member draws what a single env would.

A stream is the state of one generator, as a row of four 64-bit words.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

from rodeo_env.utils.jit import inlined

NO_SPARE = -1  # marks a stream with no half word left over from its last draw

# The two words of PCG64's 128-bit multiplier.
_MULTIPLIER_HIGH = np.uint64(0x2360ED051FC65DA4)
_MULTIPLIER_LOW = np.uint64(0x4385DF649FCCF645)


def seed_streams(seeds: Sequence[int | np.random.SeedSequence | None]) -> np.ndarray:
    """Return a stream for each seed, as a row: the high and low words of the state, then of the increment."""
    rows = []
    for seed in seeds:
        generator_state = np.random.PCG64(seed).state["state"]
        state_words = divmod(generator_state["state"], 2**64)
        increment_words = divmod(generator_state["inc"], 2**64)
        rows.append(state_words + increment_words)
    return np.array(rows, np.uint64).reshape(-1, 4)


@intrinsic
def _native_high_product(context: Any, left: Any, right: Any) -> Any:
    """Return the high word of the 128-bit product of two words, in compiled code."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        factors = [builder.zext(argument, wide) for argument in arguments]
        product = builder.mul(*factors)
        high_word = builder.lshr(product, wide(64))
        return builder.trunc(high_word, ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


def _plain_high_product(left: np.uint64, right: np.uint64) -> np.uint64:
    """Return the high word of the 128-bit product of two words, in plain Python."""
    return np.uint64(int(left) * int(right) >> 64)


_high_product = _plain_high_product if config.DISABLE_JIT else _native_high_product


@inlined
def _next_bits(streams: np.ndarray, row: int) -> np.uint64:
    """Advance one stream, and return its next 64 random bits."""
    old_high = streams[row, 0]
    old_low = streams[row, 1]
    increment_high = streams[row, 2]
    increment_low = streams[row, 3]

    # state = state × multiplier + increment, in 128 bits
    low = old_low * _MULTIPLIER_LOW + increment_low
    carry = np.uint64(low < increment_low)
    high = _high_product(old_low, _MULTIPLIER_LOW) + old_high * _MULTIPLIER_LOW + old_low * _MULTIPLIER_HIGH
    high += increment_high + carry
    streams[row, 0] = high
    streams[row, 1] = low

    # The output is the two words' XOR, rotated right by the state's top six bits.
    mixed = high ^ low
    right_shift = high >> np.uint64(58)
    left_shift = (np.uint64(64) - right_shift) & np.uint64(63)
    return (mixed >> right_shift) | (mixed << left_shift)


@inlined
def uniform(streams: np.ndarray, row: int) -> float:
    """Draw a number in [0, 1) from one stream, as `Generator.random()` would."""
    mantissa = np.int64(_next_bits(streams, row) >> np.uint64(11))
    return mantissa * 2.0**-53


@inlined
def below(streams: np.ndarray, spares: np.ndarray, row: int, count: int) -> int:
    """Draw from one stream as `Generator.integers(count)` would, for a count up to 2³¹, by Lemire's method.

    It takes half a word at a time, and the other half waits in `spares`.
    """
    while count > 1:
        half = spares[row]
        spares[row] = NO_SPARE
        if half == NO_SPARE:
            bits = _next_bits(streams, row)
            half = np.int64(bits & np.uint64(2**32 - 1))
            spares[row] = np.int64(bits >> np.uint64(32))
        scaled = half * count
        rejection_threshold = (2**32 - count) % count
        if scaled % 2**32 >= rejection_threshold:
            return scaled >> 32
    return 0
