"""The `kernel` decorator: numba's njit, with a cache that is quick to load and never stale."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use in kernels, where any mix of signed and unsigned 64-bit integers would become a float.
u32: Any = np.uint32
u64: Any = np.uint64
i64: Any = np.int64
f32: Any = np.float32
f64: Any = np.float64

NOTICE_VARIABLE = "DMTOOL_COMPILE_NOTICE"

rtsys.initialize(cpu_target.target_context)  # Once, before any worker forks.


def kernel(function: Function) -> Function:
    return _compiled(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered and fused, so that they vectorise. NaN stays NaN."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Function) -> Function:
    """A small step that only kernels call."""
    return numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)


def read_only(array: Any) -> Any:
    """Mapped arrays are read-only, and a kernel that also got a writable one would be compiled twice."""
    view = array.view()
    view.flags.writeable = False
    return view


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No cache folder is writable, so each run compiles.
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first imports its whole compiler, which doubles dmtool's start-up.
        self._choose_file(signature, context.codegen())
        with suppress(OSError):
            if loaded := self._load_overload(signature, context):
                return loaded
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._choose_file(signature, compiled.codegen)
        with suppress(OSError):
            self._save_overload(signature, compiled)

    def _choose_file(self, signature: Any, codegen: Any) -> None:
        """A file for each variant: workers that save into one shared index can mix up its entries."""
        variant = f"{signature}{codegen.magic_tuple()}{bool(numba.config.BOUNDSCHECK)}"
        name = f"{self._impl.filename_base}-{hashlib.sha256(variant.encode()).hexdigest()[:12]}"
        self._cache_file = IndexDataCacheFile(
            self._cache_path, name, _source_digest(self._py_func.__module__)
        )


@functools.cache
def _source_digest(module: str) -> bytes:
    """Covers the kernel modules that `module` imports too, since their code is compiled into it."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    imported = re.findall(rb"^from (dmtool\S*\.kernels\S*) import", source, re.MULTILINE)
    return hashlib.sha256(source + b"".join(_source_digest(name.decode()) for name in imported)).digest()


def _announce_compiling() -> None:
    """Speaks once among all the run's processes: only the first can create the file that the CLI named."""
    with suppress(KeyError, OSError):
        Path(os.environ[NOTICE_VARIABLE]).touch(exist_ok=False)
        over_any_bar = "\r\x1b[K" * sys.stderr.isatty()
        print(f"{over_any_bar}Compiling kernels for this processor; later runs reuse them.", file=sys.stderr)
