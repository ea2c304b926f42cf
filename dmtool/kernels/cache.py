"""A cache of compiled kernels that is quick to load, never stale, and filled once. It extends numba's internals."""

import functools
import hashlib
import os
import re
import sys
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from dmtool.kernels.steps import steps_left_to_the_kernel

LOCK_SECONDS = 60  # Then the holder may be stopped, and this process compiles for itself.

rtsys.initialize(cpu_target.target_context)  # Once, before any worker forks.


def attach_cache(dispatcher: Any, notice_variable: str) -> None:
    dispatcher._cache = cache = _Cache(dispatcher.py_func, notice_variable)
    plain_compile = dispatcher.compile

    def compile(signature: Any) -> Any:
        with global_compiler_lock, cache.locks, steps_left_to_the_kernel():
            return plain_compile(signature)

    dispatcher.compile = compile


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any, notice_variable: str) -> None:
        super().__init__(function)
        self.locks, self._notice_variable = ExitStack(), notice_variable

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Of the processes that miss, one compiles while the others wait for its result."""
        stem = self._choose_file(signature, context.codegen())
        if loaded := self._loaded(stem, signature, context):
            return loaded
        from filelock import FileLock

        with suppress(OSError, NotImplementedError):
            os.makedirs(self._cache_path, exist_ok=True)
            self.locks.enter_context(FileLock(f"{stem}.lock").acquire(LOCK_SECONDS, poll_interval=0.02))
        if not (loaded := self._loaded(stem, signature, context)):
            _announce_compiling(self._notice_variable)
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        stem = self._choose_file(signature, compiled.codegen)
        with suppress(OSError):
            self._cache_file.flush()  # Saving would read the old index, which may be damaged.
            self._save_overload(signature, compiled)
            Path(f"{stem}.crc").write_text(_checksum(stem))

    def _loaded(self, stem: str, signature: Any, context: Any) -> Any:
        """numba's own method first imports its whole compiler, which doubles dmtool's start-up."""
        load = self._load_overload
        with suppress(Exception):  # A damaged file may raise anything, and only means compiling again.
            if Path(f"{stem}.crc").read_text() == _checksum(stem):
                return load(signature, context)
        return None

    def _choose_file(self, signature: Any, codegen: Any) -> str:
        """A file for each variant: workers that save into one shared index can mix up its entries."""
        variant = f"{signature}{codegen.magic_tuple()}{bool(numba.config.BOUNDSCHECK)}"
        name = f"{self._impl.filename_base}-{hashlib.sha256(variant.encode()).hexdigest()[:12]}"
        self._cache_file = IndexDataCacheFile(
            self._cache_path, name, _source_digest(self._py_func.__module__)
        )
        return os.path.join(self._cache_path, name)


def _checksum(stem: str) -> str:
    """Damaged machine code would load, and then crash."""
    return str(zlib.crc32(Path(f"{stem}.1.nbc").read_bytes()))


@functools.cache
def _source_digest(module: str) -> bytes:
    """Covers the kernel modules that `module` imports too, since their code is compiled into it."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    imported = re.findall(rb"^from (dmtool\S*\.kernels\S*) import", source, re.MULTILINE)
    return hashlib.sha256(source + b"".join(_source_digest(name.decode()) for name in imported)).digest()


def _announce_compiling(variable: str) -> None:
    """Speaks once among all the run's processes: only the first can create the file that the CLI named."""
    with suppress(KeyError, OSError):
        Path(os.environ[variable]).touch(exist_ok=False)
        over_any_bar = "\r\x1b[K" * sys.stderr.isatty()
        print(f"{over_any_bar}Compiling kernels for this processor; later runs reuse them.", file=sys.stderr)
