"""The candidates' shingle sets, read again from the input for the exact check."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.jobs.lsh.signing import Block, Corpus
from dmtool.kernels.sets import sort_sets
from dmtool.storage import Array, Stored, offsets_of

Selection = Callable[[int, int], Array]


@dataclass(frozen=True)
class Sets:
    """Item i's sorted hashes are hashes[starts[i]:][:sizes[i]]."""

    hashes: Stored
    starts: Stored
    sizes: Stored

    def load(self) -> tuple[Array, Array, Array]:
        return self.hashes.load(), self.starts.load(), self.sizes.load()


def read_sets(engine: Engine, corpus: Corpus, select: Selection) -> Sets:
    """Each task fills its own stretch of the three arrays. `select(start, stop)` picks a block's items."""
    tasks, total = [], 0
    for block, first in zip(corpus.blocks, corpus.first_items.tolist(), strict=False):
        if room := int(block.shingle_counts.load()[select(first, first + len(block.numbers))].sum()):
            tasks.append((block, first, total))
            total += room
    allocate = engine.scratch.allocate
    sets = Sets(
        allocate((total,), np.uint64), allocate((corpus.size,), np.int64), allocate((corpus.size,), np.int64)
    )
    for _ in engine.map(partial(_fill, sets, select), tasks, "Reading candidates"):
        pass
    return sets


def _fill(sets: Sets, select: Selection, task: tuple[Block, int, int]) -> None:
    block, first, offset = task
    count = len(block.numbers)
    chosen = select(first, first + count)
    items = block.reader.read(block.split, block.numbers.load()[chosen])
    unchanged = np.array_equal(items.offsets, offsets_of(block.shingle_counts.load()[chosen]))
    require(unchanged, f"{block.tally.name}: the file changed while it was being read")
    starts, sizes = np.zeros((2, count), np.int64)
    starts[chosen] = offset + items.offsets[:-1]
    sizes[chosen] = sort_sets(items.shingles, items.offsets)
    sets.hashes[offset:].write(items.shingles)
    sets.starts[first:].write(starts)
    sets.sizes[first:].write(sizes)
