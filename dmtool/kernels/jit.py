"""The `kernel` decorator: numba's njit, with a cache."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use in kernels, where any mix of signed and unsigned 64-bit integers would become a float.
u32: Any = np.uint32
u64: Any = np.uint64
i64: Any = np.int64
f32: Any = np.float32
f64: Any = np.float64

NOTICE_VARIABLE = "DMTOOL_COMPILE_NOTICE"

PROVEN_RELEASES = ((0, 68),)  # Those of numba whose internals cache.py and steps.py are tested with.
_REORDERED_SUMS = {"reassoc", "contract", "nsz"}
_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    return _compiled(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered and fused, so that they vectorise. NaN stays NaN."""
    return _compiled(function, fastmath=_REORDERED_SUMS)


def inlined(function: Function) -> Function:
    """A small step that only kernels call."""
    return _step(function)


def summing_step(function: Function) -> Function:
    return _step(function, fastmath=_REORDERED_SUMS)


def _step(function: Function, **options: Any) -> Function:
    step = numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS, **options)(function)
    if _is_proven():
        from dmtool.kernels.steps import ignore_constants

        ignore_constants(step)
    return step


def read_only(array: Any) -> Any:
    """Mapped arrays are read-only, and a kernel that also got a writable one would be compiled twice."""
    view = array.view()
    view.flags.writeable = False
    return view


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No cache folder is writable, so each run compiles.
        if _is_proven():
            from dmtool.kernels.cache import attach_cache

            attach_cache(dispatcher, NOTICE_VARIABLE)
        else:
            dispatcher.enable_caching()
    return dispatcher


def _is_proven() -> bool:
    return numba.version_info.short in PROVEN_RELEASES
