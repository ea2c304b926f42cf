"""Threads, for a step between passes that would else leave all other cores idle."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import cast

from dmtool.engine.base import Map
from dmtool.engine.cpus import usable_cpus


@contextmanager
def thread_map(threads: int) -> Iterator[Map]:
    """As with an engine, the tasks must not depend on how many run at once."""
    with ThreadPoolExecutor(min(threads, usable_cpus())) as helpers:
        yield cast(Map, helpers.map if threads > 1 else map)
