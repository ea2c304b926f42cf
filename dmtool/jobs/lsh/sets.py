"""The candidates' shingle sets, read again from the input for the exact check."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of
from dmtool.errors import require
from dmtool.jobs.lsh.corpus import Block
from dmtool.jobs.lsh.kernels.sets import VACANT, sort_sets
from dmtool.jobs.lsh.ngrams import LARGE_BYTES, shingles_of

LONG_ITEM = 1 << 22  # In shingles.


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
    is_chosen, counts = chosen.load(), Stored.load_all([block.mapped.shingle_counts for block in blocks])
    rooms = [int(count[is_chosen[block.items]].sum()) for block, count in zip(blocks, counts, strict=True)]
    offsets, allocate = offsets_of(rooms).tolist(), engine.scratch.allocate
    sets = Sets(
        allocate((offsets[-1],), np.uint64),
        allocate(chosen.shape, np.int64),
        allocate(chosen.shape, np.int64),
    )
    tasks = [(block, offset) for block, offset, room in zip(blocks, offsets, rooms, strict=False) if room]
    engine.run(partial(_fill, engine.scratch, sets, chosen), tasks, "Reading candidates")
    return sets


def _fill(scratch: Scratch, sets: Sets, chosen: Stored, task: tuple[Block, int]) -> None:
    block, offset = task
    rows, schema = np.flatnonzero(chosen[block.items].load()), block.split.schema
    texts, (starts, sizes) = block.texts(rows), np.zeros((2, len(block.mapped)), np.int64)
    with scratch.alone(texts.lengths.sum() > LARGE_BYTES):
        shingles, offsets, _ = shingles_of(texts, schema, block.settings)
        is_unchanged = np.array_equal(offsets, offsets_of(block.mapped.shingle_counts.load()[rows]))
        require(is_unchanged, f"{block.split.shards[0].name}: the input changed while it was being read")
        starts[rows], sizes[rows] = offset + offsets[:-1], as_sets(shingles, offsets)
        sets.hashes[offset:].write(shingles)
        del shingles
    sets.starts[block.items].write(starts)
    sets.sizes[block.items].write(sizes)


def as_sets(hashes: Array, offsets: Array) -> Array:
    """Sorts each item's hashes in place, repeats dropped, and gives the sets' sizes."""
    sizes = sort_long_sets(hashes, offsets)
    sort_sets(hashes, offsets, sizes, vacant_table(offsets))
    return sizes


def sort_long_sets(hashes: Array, offsets: Array) -> Array:
    """Only those for which the kernel's table would take too much memory. The others get the size -1."""
    sizes = np.full(len(offsets) - 1, -1)
    for item in np.flatnonzero(np.diff(offsets) > LONG_ITEM):
        values, size = hashes[offsets[item] : offsets[item + 1]], 1
        values.sort()
        for start in range(1, len(values), LONG_ITEM):
            more = values[start : start + LONG_ITEM]
            new = more[more != np.append(values[size - 1], more[:-1])]
            values[size : size + len(new)], size = new, size + len(new)
        sizes[item] = size
    return sizes


def vacant_table(offsets: Array) -> Array:
    lengths = np.diff(offsets)
    return np.full(4 * lengths[lengths <= LONG_ITEM].max(initial=0) + 1, VACANT, np.uint64)
