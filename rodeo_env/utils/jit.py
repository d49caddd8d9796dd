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
    """Compile a function on first use, cache it on disk where a folder is writable, and release the GIL in it.

    A function that Python calls may return numbers or one array, but no named tuple and no tuple of arrays. If Ctrl-C
    falls while numba builds one of those, it crashes or raises `SystemError`. Fill the caller's arrays instead.
    """
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    # Numba's cache misses edits to a callee in another file, so the callees' digest goes in its key.
    function.__qualname__ += f"_{_shared_kernels_digest()}"
    options = {"nogil": True, "error_model": "numpy"} | options
    kernel = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable
        kernel._cache = _MendingCache(function)
    return kernel


def compiled_with_gil(function: Kernel) -> Kernel:
    """Compile a kernel so short that releasing the GIL would take longer than running it."""
    return compiled(function, nogil=False, _nrt=False)


def inlined(function: Kernel) -> Kernel:
    """Compile a small helper of hot loops into its callers. It cannot allocate, so it skips reference counting."""
    return compiled(function, forceinline=True, _nrt=False)


def inlined_without_nan(function: Kernel) -> Kernel:
    """Compile as `inlined` does, for code that meets no NaN: `min` is then one vector instruction."""
    return compiled(function, forceinline=True, _nrt=False, fastmath={"nnan", "nsz"})


class _MendingCache(FunctionCache):
    """A cache of compiled code that discards damaged files.

    A crash or a full disk can leave a cache file cut short, and numba would then fail on every run.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached code for a signature, or None if it must be compiled."""
        try:
            return super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):
            self.flush()
            return None


def _interpreted(function: Kernel) -> Kernel:
    """Wrap a kernel to run as plain Python, under NUMBA_DISABLE_JIT.

    As in compiled code, integers have 64 bits, overflow is silent, and Python gets its own numbers back.
    """

    @wraps(function)
    def kernel(*arguments: Any) -> Any:
        arguments = _widened(arguments)
        if getattr(_thread, "is_in_kernel", False):
            return _widened(function(*arguments))
        _thread.is_in_kernel = True
        try:
            with np.errstate(all="ignore"):
                return _unboxed(function(*arguments))
        finally:
            _thread.is_in_kernel = False

    return kernel


def _widened(value: Any) -> Any:
    """Convert a signed integer, or each one in a tuple, to `np.int64`."""
    if type(value) is tuple:
        return tuple(map(_widened, value))
    if isinstance(value, int | np.signedinteger) and not isinstance(value, bool):
        return np.int64(value)
    return value


def _unboxed(value: Any) -> Any:
    """Convert a NumPy scalar, or each one in a tuple, to a Python number."""
    if type(value) is tuple:
        return tuple(map(_unboxed, value))
    return value.item() if isinstance(value, np.generic) else value


@cache
def _shared_kernels_digest() -> str:
    """Return a digest of the files that hold `inlined` helpers: the only kernels called from other files."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"@inlined" in source:
            digest.update(source)
    return digest.hexdigest()[:8]
