"""Compiles every kernel ahead of its first use, for each signature that the jobs call it with.

`signatures.jsonl` lists those. It is written by `python -m tests.signatures`, from what the tests have compiled.
"""

import importlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from dmtool.engine import Engine
from dmtool.kernels.signatures import type_of

SIGNATURES_FILE = Path(__file__).with_name("signatures.jsonl")


def compile_all(engine: Engine) -> int:
    """Compile what the cache lacks, and return how many variants of kernels there are."""
    entries = [json.loads(line) for line in SIGNATURES_FILE.read_text("utf-8").splitlines()]
    # The kernels of one module share their inlined helpers, which a worker then compiles only once.
    entries_of_module = defaultdict(list)
    for entry in entries:
        entries_of_module[entry[0]].append(entry)
    engine.run(compile_entries, sorted(entries_of_module.values(), key=len, reverse=True), "Compiling")
    return len(entries)


def compile_entries(entries: list[Any]) -> None:
    """Compile some lines of the list, each of which has a module, a kernel's name and the types of its arguments."""
    for module, name, signature in entries:
        kernel = getattr(importlib.import_module(module), name)
        kernel.compile(tuple(map(type_of, signature)))
