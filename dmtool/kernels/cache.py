"""The cache of compiled kernels. It uses numba's internals, to improve on numba's own cache in five ways.

- It notices a change in the modules whose code or constants are compiled into a kernel.
- It can be read-only, be moved, and serve any processor with the same instruction set.
- When several processes need a kernel at once, one compiles it while the others wait.
- It never runs damaged machine code.
- It loads a kernel without importing numba's whole compiler.

A kernel has a file for each signature. The first line is the checksum of the rest, the second says in JSON what was
compiled, and the rest is numba's form of the machine code.
"""

import functools
import hashlib
import importlib
import json
import os
import pickle
import re
import sys
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from dmtool import __version__
from dmtool.kernels.processor import instruction_set
from dmtool.kernels.signatures import describe

SUFFIX = ".kernel"

# A process waits this long for another to compile a kernel, and then compiles it too, since the other may have been
# suspended. It is twice as long as the slowest job takes to compile all its kernels.
LOCK_SECONDS = 60
_LOCK_POLL_SECONDS = 0.02

_IMPORT = re.compile(rb"^from (dmtool[\w.]*) import", re.MULTILINE)
_CLEAR_TERMINAL_LINE = "\r\x1b[K"

# These are the kernels that are being compiled. Each but the first is called by the one before it.
_being_compiled: list[Any] = []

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
    # numba would search all the installed packages for extensions, which no kernel uses.
    dispatcher._compilation_chain_init_hook = lambda: None
    load_or_compile = dispatcher.compile

    def compile_and_unlock(signature: Any) -> Any:
        # `load_overload` may take a file lock, which must be released even if compiling fails.
        with global_compiler_lock, cache.held_locks:
            _being_compiled.append(dispatcher)
            try:
                return load_or_compile(signature)
            finally:
                _being_compiled.pop()

    dispatcher.compile = compile_and_unlock


@functools.cache
def cache_folders() -> list[Path]:
    """Return the folders in which kernels are looked for, in order."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "dmtool").absolute()]
    users_cache = AppDirs("dmtool", appauthor=False).user_cache_dir
    return [Path(__file__).parent / "__pycache__" / "compiled", Path(users_cache, "kernels")]


@functools.cache
def writable_folder() -> Path | None:
    """Return the first of the `cache_folders` that this user can write to, if there is any."""
    for folder in cache_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


class _KernelCache(NullCache):  # type: ignore[misc]
    """The cache of one kernel. An overload is numba's word for its machine code for one signature."""

    def __init__(self, function: Any, notice_variable: str) -> None:
        self.held_locks = ExitStack()
        self._function = function
        self._notice_variable = notice_variable

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached machine code, or else None, on which numba compiles it while this holds the lock."""
        name = self._file_name(signature, context.codegen())
        overload = self._load(name, context)
        if overload:
            return overload
        self._wait_for_lock(name)
        overload = self._load(name, context)  # The lock's last holder may have saved it.
        if not overload:
            _announce_compiling(self._notice_variable)
        return overload

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save the machine code, if the disk allows. Code that holds an address of this process cannot be saved."""
        folder = writable_folder()
        if folder is None or compiled.library.has_dynamic_globals:
            return
        about = {
            "kernel": [self._function.__module__, self._function.__qualname__],
            "signature": list(map(describe, signature)),
            "source": module_digest(self._function.__module__),
            "checks_bounds": bool(numba.config.BOUNDSCHECK),
            "is_called_from_python": len(_being_compiled) == 1,
        }
        content = json.dumps(about).encode() + b"\n" + serialize.dumps(compiled._reduce())
        path = folder / self._file_name(signature, compiled.codegen)
        unfinished = path.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            unfinished.write_bytes(_checksum(content) + b"\n" + content)
            os.replace(unfinished, path)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """Return a name that says nothing of where dmtool is installed."""
        variant = [
            list(map(describe, signature)),
            instruction_set(*codegen.magic_tuple()),
            bool(numba.config.BOUNDSCHECK),
            [__version__, numba.__version__, sys.implementation.cache_tag],
        ]
        digest = hashlib.sha256(json.dumps(variant).encode()).hexdigest()[:16]
        return f"{self._function.__module__}.{self._function.__name__.strip('<>')}-{digest}{SUFFIX}"

    def _load(self, name: str, context: Any) -> Any:
        """Return the machine code in the first file of this name that is intact, and is of the present source."""
        for folder in cache_folders():
            with suppress(OSError, ValueError):
                about, code = read_kernel_file(folder / name)
                if about["source"] == module_digest(self._function.__module__):
                    # A type that it names may have been moved since, which only means compiling again.
                    with suppress(AttributeError, ImportError):
                        return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def _wait_for_lock(self, name: str) -> None:
        from filelock import FileLock

        folder = writable_folder()
        if folder is not None:
            with suppress(
                OSError, NotImplementedError
            ):  # Without the lock, several processes compile the same.
                lock = FileLock(folder / f"{name}.lock").acquire(
                    LOCK_SECONDS, poll_interval=_LOCK_POLL_SECONDS
                )
                self.held_locks.enter_context(lock)


def read_kernel_file(path: Path) -> tuple[dict[str, Any], bytes]:
    """Return what a file says of its kernel, and the machine code.

    Raises:
        ValueError: If the file is damaged. Its code would otherwise load, and then crash.
    """
    checksum, content = path.read_bytes().split(b"\n", 1)
    if checksum != _checksum(content):
        raise ValueError(f"{path} is damaged")
    about, code = content.split(b"\n", 1)
    return json.loads(about), code


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


@functools.cache
def module_digest(module: str) -> str:
    """Return a digest of a module's source, and of every module that may be compiled into its kernels."""
    modules = [module]
    for importer in modules:  # The list grows while it is walked.
        for imported in _imports_of(importer):
            if imported not in modules and _may_be_compiled_into(importer, imported):
                modules.append(imported)
    return hashlib.sha256(b"".join(map(_source_of, modules))).hexdigest()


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
