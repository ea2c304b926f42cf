"""The cache of compiled kernels. It extends numba's internals, to improve on numba's own cache in four ways.

- It notices a change in the modules whose code or constants are compiled into a kernel.
- When several processes need a kernel at once, one compiles it while the others wait.
- It never runs damaged machine code.
- It loads a kernel without importing numba's whole compiler.
"""

import functools
import hashlib
import importlib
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

# A process waits this long for another to compile a kernel, and then compiles it too, since the other may have been
# suspended. It is twice the longest time that a whole job is documented to compile for.
LOCK_SECONDS = 60
_LOCK_POLL_SECONDS = 0.02

_IMPORT = re.compile(rb"^from (dmtool[\w.]*) import", re.MULTILINE)
_CLEAR_TERMINAL_LINE = "\r\x1b[K"

# Loaded machine code needs numba's runtime, and the first call of a kernel on arrays imports these two modules. Doing
# both here does so once, before any worker is forked.
rtsys.initialize(cpu_target.target_context)
importlib.import_module("numba.np.arrayobj")
importlib.import_module("numpy.ma")


def attach_cache(dispatcher: Any, notice_variable: str) -> None:
    """Give a numba function this cache.

    Args:
        dispatcher: What `numba.njit` made of the function.
        notice_variable: The environment variable that asks for the user to be told about compiling.
    """
    cache = _KernelCache(dispatcher.py_func, notice_variable)
    dispatcher._cache = cache
    load_or_compile = dispatcher.compile

    def compile_and_unlock(signature: Any) -> Any:
        # `load_overload` may take a file lock, which must be released even if compiling fails.
        with global_compiler_lock, cache.held_locks:
            return load_or_compile(signature)

    dispatcher.compile = compile_and_unlock


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. An overload is numba's word for its machine code for one signature."""

    def __init__(self, function: Any, notice_variable: str) -> None:
        super().__init__(function)
        self.held_locks = ExitStack()
        self._notice_variable = notice_variable

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached machine code, or else None, on which numba compiles it while this holds the lock."""
        stem = self._choose_files(signature, context.codegen())
        overload = self._load_if_intact(stem, signature, context)
        if overload:
            return overload
        self._wait_for_lock(stem)
        overload = self._load_if_intact(stem, signature, context)  # The lock's last holder may have saved it.
        if not overload:
            _announce_compiling(self._notice_variable)
        return overload

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save the machine code with its checksum, if the disk allows."""
        stem = self._choose_files(signature, compiled.codegen)
        with suppress(OSError):
            self._cache_file.flush()  # This empties the index. Saving would read the old one, which may be damaged.
            self._save_overload(signature, compiled)
            Path(f"{stem}.crc").write_text(_checksum(stem))

    def _wait_for_lock(self, stem: str) -> None:
        from filelock import FileLock

        with suppress(OSError, NotImplementedError):  # Without the lock, several processes compile the same.
            os.makedirs(self._cache_path, exist_ok=True)
            lock = FileLock(f"{stem}.lock").acquire(LOCK_SECONDS, poll_interval=_LOCK_POLL_SECONDS)
            self.held_locks.enter_context(lock)

    def _load_if_intact(self, stem: str, signature: Any, context: Any) -> Any:
        # numba's public method first imports its whole compiler, which doubles dmtool's start-up time.
        # The private one is looked up outside the block below, so that its absence would not go unnoticed.
        load = self._load_overload
        with suppress(Exception):  # A damaged file may raise anything, and only means compiling again.
            if Path(f"{stem}.crc").read_text() == _checksum(stem):
                return load(signature, context)
        return None

    def _choose_files(self, signature: Any, codegen: Any) -> str:
        """Point numba at the files of one signature on this processor, and return their path without a suffix.

        numba would keep all variants in one index, whose entries get mixed up when workers save at the same time.
        """
        variant = f"{signature}{codegen.magic_tuple()}{bool(numba.config.BOUNDSCHECK)}"
        name = f"{self._impl.filename_base}-{hashlib.sha256(variant.encode()).hexdigest()[:12]}"
        source_stamp = _source_digest(self._py_func.__module__)
        self._cache_file = IndexDataCacheFile(self._cache_path, name, source_stamp)
        return os.path.join(self._cache_path, name)


def _checksum(stem: str) -> str:
    """Return the checksum of the saved machine code. If that were damaged, it would load and then crash."""
    # numba numbers the files of an index from 1, and each index here has only one.
    return str(zlib.crc32(Path(f"{stem}.1.nbc").read_bytes()))


@functools.cache
def _source_digest(module: str) -> bytes:
    """Return a digest of a module's source, and of every module that may be compiled into its kernels."""
    modules = [module]
    for importer in modules:  # The list grows while it is walked.
        for imported in _imports_of(importer):
            if imported not in modules and _may_be_compiled_into(importer, imported):
                modules.append(imported)
    return hashlib.sha256(b"".join(map(_source_of, modules))).digest()


def _may_be_compiled_into(importer: str, imported: str) -> bool:
    """Return whether an imported module may hold steps or constants for the importer's kernels."""
    is_sibling = imported.rpartition(".")[0] == importer.rpartition(".")[0]
    return is_sibling or ".kernels" in imported or "dmtool.kernels.jit" in _imports_of(imported)


@functools.cache
def _imports_of(module: str) -> list[str]:
    """Return the modules of dmtool that a module imports at its top level, as `from dmtool... import`."""
    names = [name.decode() for name in _IMPORT.findall(_source_of(module))]
    return [name for name in names if name in sys.modules]


@functools.cache
def _source_of(module: str) -> bytes:
    return Path(sys.modules[module].__file__ or "").read_bytes()


def _announce_compiling(variable: str) -> None:
    """Tell the user once among all the run's processes. Only the first can create the file that `variable` names."""
    with suppress(KeyError, OSError):
        Path(os.environ[variable]).touch(exist_ok=False)
        notice = "Compiling kernels for this processor; later runs reuse them."
        if sys.stderr.isatty():
            notice = _CLEAR_TERMINAL_LINE + notice  # A progress bar may be showing there.
        print(notice, file=sys.stderr)
