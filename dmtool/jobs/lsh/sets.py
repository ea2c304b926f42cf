"""The candidates' shingle sets, read again from the input for the exact check."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of
from dmtool.errors import require
from dmtool.jobs.lsh.kernels.sets import sort_sets
from dmtool.jobs.lsh.ngrams import LARGE_BYTES, shingles_of
from dmtool.jobs.lsh.settings import Settings
from dmtool.jobs.lsh.signing import Block

LONG_ITEM = 1 << 22  # In shingles.


@dataclass(frozen=True)
class Sets:
    """Item i's sorted hashes are hashes[starts[i]:][:sizes[i]]."""

    hashes: Stored
    starts: Stored
    sizes: Stored

    def load(self) -> tuple[Array, Array, Array]:
        return self.hashes.load(), self.starts.load(), self.sizes.load()


def read_sets(engine: Engine, blocks: list[Block], chosen: Stored, settings: Settings) -> Sets:
    """Each task fills its own stretch of the three arrays, for the items that `chosen` marks."""
    is_chosen, counts = chosen.load(), Stored.load_all([block.signed.shingle_counts for block in blocks])
    rooms = [int(count[is_chosen[block.items]].sum()) for block, count in zip(blocks, counts, strict=True)]
    offsets, allocate = offsets_of(rooms).tolist(), engine.scratch.allocate
    sets = Sets(
        allocate((offsets[-1],), np.uint64),
        allocate(chosen.shape, np.int64),
        allocate(chosen.shape, np.int64),
    )
    tasks = [(block, offset) for block, offset, room in zip(blocks, offsets, rooms, strict=False) if room]
    engine.run(partial(_fill, engine.scratch, settings, sets, chosen), tasks, "Reading candidates")
    return sets


def _fill(scratch: Scratch, settings: Settings, sets: Sets, chosen: Stored, task: tuple[Block, int]) -> None:
    block, offset = task
    rows, schema = np.flatnonzero(chosen[block.items].load()), block.split.schema
    texts, (starts, sizes) = block.texts(settings, rows), np.zeros((2, len(block.signed)), np.int64)
    with scratch.alone(texts.lengths.sum() > LARGE_BYTES):
        shingles, offsets = shingles_of(texts, schema, settings)
        is_unchanged = np.array_equal(offsets, offsets_of(block.signed.shingle_counts.load()[rows]))
        require(is_unchanged, f"{block.split.shards[0].name}: the input changed while it was being read")
        starts[rows], sizes[rows] = offset + offsets[:-1], as_sets(shingles, offsets)
        sets.hashes[offset:].write(shingles)
        del shingles
    sets.starts[block.items].write(starts)
    sets.sizes[block.items].write(sizes)


def as_sets(hashes: Array, offsets: Array, long: int = LONG_ITEM) -> Array:
    """Sorts each item's hashes in place, repeats dropped, and gives the sets' sizes."""
    sizes = sort_sets(hashes, offsets, long)
    for item in np.flatnonzero(np.diff(offsets) > long):
        values = hashes[offsets[item] : offsets[item + 1]]
        values.sort()
        for start in range(0, len(values), long):
            new = np.unique(values[start : start + long])
            new = new[new > values[sizes[item] - 1]] if sizes[item] else new
            values[sizes[item] :][: len(new)] = new
            sizes[item] += len(new)
    return sizes
