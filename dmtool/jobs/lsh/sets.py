"""The shingle sets of chosen items, which are read again from the input for the exact check."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of
from dmtool.errors import require
from dmtool.jobs.lsh.corpus import CorpusBlock
from dmtool.jobs.lsh.kernels.sets import UNSORTED, VACANT, SortedSets, sort_sets
from dmtool.jobs.lsh.ngrams import LARGE_TEXT_BYTES, shingles_of

# The kernel's sort needs a table of 32 bytes a shingle, which is 128 MiB for this many. NumPy sorts a longer item.
LONG_ITEM = 1 << 22


@dataclass(frozen=True)
class StoredSets:
    """A handle to `SortedSets` that lie in scratch. An item that was not chosen has the size 0."""

    hashes: Stored
    starts: Stored
    sizes: Stored

    def __len__(self) -> int:
        return len(self.sizes)

    def load(self) -> SortedSets:
        return SortedSets(self.hashes.load(), self.starts.load(), self.sizes.load())


def read_sets(engine: Engine, blocks: list[CorpusBlock], chosen: Stored) -> StoredSets:
    """Read some items again, and store their shingles as sets.

    Args:
        engine: Runs a task for each block that has a chosen item.
        blocks: The blocks of every side, in the order of their items.
        chosen: A mark for each item, which says whether its set is wanted.
    """
    is_chosen = chosen.load()
    shingle_counts = Stored.load_all([block.mapped.shingle_counts for block in blocks])
    tasks = []
    total = 0
    for block, counts in zip(blocks, shingle_counts, strict=True):
        room = int(counts[is_chosen[block.items]].sum())
        if room:
            tasks.append((block, total))
        total += room

    sets = StoredSets(
        hashes=engine.scratch.allocate((total,), np.uint64),
        starts=engine.scratch.allocate(chosen.shape, np.int64),
        sizes=engine.scratch.allocate(chosen.shape, np.int64),
    )
    engine.run(partial(_fill_sets, engine.scratch, sets, chosen), tasks, "Reading candidates")
    return sets


def _fill_sets(scratch: Scratch, sets: StoredSets, chosen: Stored, task: tuple[CorpusBlock, int]) -> None:
    """Write one block's stretch of the three arrays. The task says where its hashes start."""
    block, first_hash = task
    rows = np.flatnonzero(chosen[block.items].load())
    texts = block.texts(rows)
    starts = np.zeros(len(block), np.int64)
    sizes = np.zeros(len(block), np.int64)
    with scratch.memory_lock(texts.lengths.sum() > LARGE_TEXT_BYTES):
        shingles = shingles_of(texts, block.split.schema, block.settings)
        expected_offsets = offsets_of(block.mapped.shingle_counts.load()[rows])
        require(
            np.array_equal(shingles.offsets, expected_offsets),
            f"{block.split.shards[0].name}: the input changed while it was being read",
        )
        starts[rows] = first_hash + shingles.offsets[:-1]
        sizes[rows] = as_sets(shingles.hashes, shingles.offsets)
        sets.hashes[first_hash:].write(shingles.hashes)
        del shingles  # Their memory must be free before the next worker takes its turn.
    sets.starts[block.items].write(starts)
    sets.sizes[block.items].write(sizes)


def as_sets(hashes: Array, offsets: Array) -> Array:
    """Sort each item's hashes in place, drop the repeats, and return the sizes of the sets."""
    sizes = sort_long_sets(hashes, offsets)
    sort_sets(hashes, offsets, sizes, sort_table_for(offsets))
    return sizes


def sort_long_sets(hashes: Array, offsets: Array) -> Array:
    """Make sets of the items that are too long for the kernel. Return their sizes, and UNSORTED for the others."""
    sizes = np.full(len(offsets) - 1, UNSORTED)
    for item in np.flatnonzero(np.diff(offsets) > LONG_ITEM):
        values = hashes[offsets[item] : offsets[item + 1]]
        values.sort()
        # Repeats are dropped a piece at a time, so that no copy of the whole item is made.
        size = 1
        for start in range(1, len(values), LONG_ITEM):
            piece = values[start : start + LONG_ITEM]
            predecessors = np.append(values[size - 1], piece[:-1])
            distinct = piece[piece != predecessors]
            values[size : size + len(distinct)] = distinct
            size += len(distinct)
        sizes[item] = size
    return sizes


def sort_table_for(offsets: Array) -> Array:
    """Return a vacant table in which the kernel can sort any of these items, apart from the long ones."""
    lengths = np.diff(offsets)
    longest = lengths[lengths <= LONG_ITEM].max(initial=0)
    return np.full(4 * longest + 1, VACANT, np.uint64)
