"""`python -m tests.signatures` lists for `dmtool --precompile` the kernels that a cache holds.

After a change to a kernel's arguments, or to the types that a job passes it:

    export NUMBA_CACHE_DIR=$(mktemp -d)
    pytest -n auto tests/test_docs.py        # or any other tests that reach the change
    python -m tests.signatures

The list keeps those of its lines that still compile. Kernels with bounds checks are left out, since tests call those
directly, with types that no job uses.
"""

import importlib
import json
from contextlib import suppress

from dmtool.kernels.cache import SUFFIX, module_digest, read_kernel_file, writable_folder
from dmtool.kernels.precompile import SIGNATURES_FILE, compile_entries


def cached_entries():
    for path in writable_folder().glob(f"dmtool.*{SUFFIX}"):
        about, _ = read_kernel_file(path)
        module, name = about["kernel"]
        try:
            importlib.import_module(module)
        except ImportError:  # A test has made it, or it has been moved.
            continue
        if (
            about["is_called_from_python"]
            and not about["checks_bounds"]
            and about["source"] == module_digest(module)
        ):
            yield [module, name, about["signature"]]


def entries_that_still_compile():
    for line in SIGNATURES_FILE.read_text("utf-8").splitlines():
        with suppress(Exception):
            compile_entries([json.loads(line)])
            yield json.loads(line)


if __name__ == "__main__":
    lines = {
        json.dumps(entry, separators=(",", ":")) + "\n"
        for entry in [*cached_entries(), *entries_that_still_compile()]
    }
    SIGNATURES_FILE.write_text("".join(sorted(lines)), "utf-8")
