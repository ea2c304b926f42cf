"""The candidates' shingle sets, read again from the input for the exact check."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.jobs.lsh.signing import Block
from dmtool.kernels.sets import sort_sets
from dmtool.storage import Array, Stored, offsets_of


@dataclass(frozen=True)
class Sets:
    """Item i's sorted hashes are hashes[starts[i]:][:sizes[i]]."""

    hashes: Stored
    starts: Stored
    sizes: Stored

    def load(self) -> tuple[Array, Array, Array]:
        return self.hashes.load(), self.starts.load(), self.sizes.load()


def read_sets(engine: Engine, blocks: list[Block], chosen: Stored) -> Sets:
    """Each task fills its own stretch of the three arrays, for the items that `chosen` marks."""
    tasks, first, total = [], 0, 0
    for block in blocks:
        if room := int(block.shingle_counts.load() @ chosen[first : first + len(block)].load().astype(int)):
            tasks.append((block, first, total))
        first, total = first + len(block), total + room
    allocate = engine.scratch.allocate
    sets = Sets(allocate((total,), np.uint64), allocate((first,), np.int64), allocate((first,), np.int64))
    for _ in engine.map(partial(_fill, sets, chosen), tasks, "Reading candidates"):
        pass
    return sets


def _fill(sets: Sets, chosen: Stored, task: tuple[Block, int, int]) -> None:
    block, first, offset = task
    own = np.flatnonzero(chosen[first : first + len(block)].load())
    shingles, offsets = block.shingle(block.documents(own).texts)
    unchanged = np.array_equal(offsets, offsets_of(block.shingle_counts.load()[own]))
    require(unchanged, f"{block.tally.name}: the file changed while it was being read")
    starts, sizes = np.zeros((2, len(block)), np.int64)
    starts[own], sizes[own] = offset + offsets[:-1], sort_sets(shingles, offsets)
    sets.hashes[offset:].write(shingles)
    sets.starts[first:].write(starts)
    sets.sizes[first:].write(sizes)
