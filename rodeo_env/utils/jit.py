"""Numba's compiler, set up once for all of our hot loops."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

Kernel = Callable[..., Any]


def compiled(function: Kernel, **options: Any) -> Kernel:
    """Compile on first use, cache on disk where a folder is writable, and release the GIL."""
    # Numba's cache misses edits to a callee in another file, so the callees' digest goes in its key.
    function.__qualname__ += f"_{_shared_kernels_digest()}"
    kernel = numba.njit(**{"nogil": True, "error_model": "numpy"} | options)(function)
    with suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


def brief(function: Kernel) -> Kernel:
    """For a kernel so short that releasing the GIL would take longer than running it."""
    return compiled(function, nogil=False, _nrt=False)


def inlined(function: Kernel) -> Kernel:
    """For small helpers in hot loops. They cannot allocate, so they skip reference counting."""
    return compiled(function, forceinline=True, _nrt=False)


def inlined_without_nan(function: Kernel) -> Kernel:
    """Like `inlined`, for code that meets no NaN: `min` is then one vector instruction."""
    return compiled(function, forceinline=True, _nrt=False, fastmath={"nnan", "nsz"})


@cache
def _shared_kernels_digest() -> str:
    """A digest of the files that hold `inlined` helpers: the only kernels called from other files."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"@inlined" in source)).hexdigest()[:8]
