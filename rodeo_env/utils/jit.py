"""Numba's compiler, set up once for all of our hot loops."""

import hashlib
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

Kernel = Callable[..., Any]

_thread = threading.local()


def compiled(function: Kernel, **options: Any) -> Kernel:
    """Compile on first use, cache on disk where a folder is writable, and release the GIL."""
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    # Numba's cache misses edits to a callee in another file, so the callees' digest goes in its key.
    function.__qualname__ += f"_{_shared_kernels_digest()}"
    kernel = numba.njit(**{"nogil": True, "error_model": "numpy"} | options)(function)
    with suppress(RuntimeError):
        kernel._cache = _MendingCache(function)
    return kernel


def compiled_with_gil(function: Kernel) -> Kernel:
    """For a kernel so short that releasing the GIL would take longer than running it."""
    return compiled(function, nogil=False, _nrt=False)


def inlined(function: Kernel) -> Kernel:
    """For small helpers in hot loops. They cannot allocate, so they skip reference counting."""
    return compiled(function, forceinline=True, _nrt=False)


def inlined_without_nan(function: Kernel) -> Kernel:
    """Like `inlined`, for code that meets no NaN: `min` is then one vector instruction."""
    return compiled(function, forceinline=True, _nrt=False, fastmath={"nnan", "nsz"})


class _MendingCache(FunctionCache):
    """A crash or a full disk can leave a cache file cut short, and numba would then fail on every run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):
            self.flush()
            return None


def _interpreted(function: Kernel) -> Kernel:
    """For NUMBA_DISABLE_JIT. As in compiled code, integers have 64 bits, overflow is silent, and Python gets its own
    numbers back."""

    @wraps(function)
    def kernel(*arguments: Any) -> Any:
        if getattr(_thread, "is_in_kernel", False):
            return _widened(function(*_widened(arguments)))
        _thread.is_in_kernel = True
        try:
            with np.errstate(all="ignore"):
                return _unboxed(function(*_widened(arguments)))
        finally:
            _thread.is_in_kernel = False

    return kernel


def _widened(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_widened, value))
    return np.int64(value) if isinstance(value, int | np.signedinteger) and not isinstance(value, bool) else value


def _unboxed(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_unboxed, value))
    return value.item() if isinstance(value, np.generic) else value


@cache
def _shared_kernels_digest() -> str:
    """A digest of the files that hold `inlined` helpers: the only kernels called from other files."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"@inlined" in source)).hexdigest()[:8]
