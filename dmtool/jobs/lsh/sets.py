"""The candidates' shingle sets, read again from the input for the exact check."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, offsets_of
from dmtool.errors import require
from dmtool.jobs.lsh.kernels.sets import sort_sets
from dmtool.jobs.lsh.ngrams import shingles_of
from dmtool.jobs.lsh.settings import Settings
from dmtool.jobs.lsh.signing import Block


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
    engine.run(partial(_fill, settings, sets, chosen), tasks, "Reading candidates")
    return sets


def _fill(settings: Settings, sets: Sets, chosen: Stored, task: tuple[Block, int]) -> None:
    block, offset = task
    rows, schema = np.flatnonzero(chosen[block.items].load()), block.split.schema
    shingles, offsets = shingles_of(block.texts(settings, rows), schema, settings)
    is_unchanged = np.array_equal(offsets, offsets_of(block.signed.shingle_counts.load()[rows]))
    require(is_unchanged, f"{block.split.shards[0].name}: the file changed while it was being read")
    starts, sizes = np.zeros((2, len(block.signed)), np.int64)
    starts[rows], sizes[rows] = offset + offsets[:-1], sort_sets(shingles, offsets)
    sets.hashes[offset:].write(shingles)
    sets.starts[block.items].write(starts)
    sets.sizes[block.items].write(sizes)
