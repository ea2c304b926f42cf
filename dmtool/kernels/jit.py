"""The decorators that compile a function with numba, and the casts that compiled code needs.

A kernel can be called from Python, and its machine code is cached on disk. A step, which `inlined` or
`summing_step` makes, can be called only from a kernel or another step, into which it is inlined.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels need these casts often, because numba turns any mix of signed and unsigned 64-bit integers into a float.
u32: Any = np.uint32
u64: Any = np.uint64
i64: Any = np.int64
f32: Any = np.float32
f64: Any = np.float64

# If this environment variable names a file, the first process that has to compile creates it and tells the user.
NOTICE_VARIABLE = "DMTOOL_COMPILE_NOTICE"

# cache.py uses numba's internals, and is tested with these releases. Any other release uses numba's own cache.
PROVEN_RELEASES = ((0, 68),)

# These fast-math flags let sums be reordered and fused. Those that assume away NaN and infinity are left out.
_REORDERED_SUMS = {"reassoc", "contract", "nsz"}

_COMMON_OPTIONS: Any = {
    "error_model": "numpy",  # A division by zero gives infinity or NaN, so it needs no check.
    "no_cfunc_wrapper": True,  # Nothing calls a kernel from C, so that wrapper need not be compiled.
}
_STEP_OPTIONS: Any = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "_nrt": False,  # A step then counts no references to its arrays, but it cannot allocate any either.
}


def kernel(function: Function) -> Function:
    """Compile a function on its first call, or load its machine code from the cache."""
    return _compile_with_cache(function)


def summing_kernel(function: Function) -> Function:
    """Compile a kernel whose float sums may be reordered and fused, so that they vectorise."""
    return _compile_with_cache(function, fastmath=_REORDERED_SUMS)


def inlined(function: Function) -> Function:
    """Compile a small step, which only kernels can call and which allocates no arrays."""
    return numba.njit(**_COMMON_OPTIONS, **_STEP_OPTIONS)(function)


def summing_step(function: Function) -> Function:
    """Compile a step whose float sums may be reordered and fused, so that they vectorise."""
    return numba.njit(fastmath=_REORDERED_SUMS, **_COMMON_OPTIONS, **_STEP_OPTIONS)(function)


def read_only(array: Any) -> Any:
    """Return a read-only view of an array.

    numba compiles a kernel once for writable arrays and again for read-only ones. Arrays that are mapped from a file
    are read-only, so a kernel that may get those should always get read-only ones.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def cache_folder() -> str | None:
    """Return where newly compiled kernels are saved, or None if no such folder can be written to."""
    if numba.version_info.short not in PROVEN_RELEASES:
        return numba.config.CACHE_DIR or "numba's own cache"
    from dmtool.kernels.cache import writable_folder

    folder = writable_folder()
    return None if folder is None else str(folder)


def _compile_with_cache(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, **_COMMON_OPTIONS, **options)(function)
    if numba.version_info.short in PROVEN_RELEASES:
        from dmtool.kernels.cache import attach_cache

        attach_cache(dispatcher, NOTICE_VARIABLE)
    else:
        with suppress(
            RuntimeError
        ):  # numba raises this if no cache folder is writable. Each run then compiles.
            dispatcher.enable_caching()
    return dispatcher
