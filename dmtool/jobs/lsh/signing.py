"""The map: each split's items become band keys, spilled for the shuffle."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.engine.shuffle import Run, shuffle, spill
from dmtool.errors import InputError, require
from dmtool.formats.inputs import Inputs
from dmtool.formats.lines import Ledger, Lines, Tally
from dmtool.formats.shingles import ShingleReader
from dmtool.formats.source import open_source
from dmtool.formats.splits import Split, Text
from dmtool.formats.strings import StoredStrings, Strings
from dmtool.jobs.lsh.settings import Settings
from dmtool.kernels.minhash import band_keys
from dmtool.storage import Array, Scratch, Stored, offsets_of

MAX_ITEMS = 2**31 - 1
KEYS_PER_RUN = 1 << 22


@dataclass(frozen=True)
class Block:
    """What the map leaves of one split. Shingles are not kept: the few candidates are read again."""

    reader: ShingleReader
    split: Split
    tally: Tally
    band_runs: list[Run]
    id_run: Run
    ids: StoredStrings
    numbers: Stored
    shingle_counts: Stored
    empty: int


class Corpus:
    """All the items, signed and numbered in input order."""

    def __init__(self, engine: Engine, inputs: Inputs, settings: Settings) -> None:
        self.blocks: list[Block] = []
        self._first_lines: list[int] = []
        ledger = Ledger(inputs.skip_bad)
        for path in inputs.paths:
            with open_source(path) as source:
                text = Text(source, inputs, engine.scratch)
                reader = ShingleReader() if inputs.format else ShingleReader.for_lines(Lines(text.first))
                sign = partial(_sign, engine.scratch, settings, reader)
                for block in engine.map(sign, text.splits(), f"Signing {source.name}"):
                    self._first_lines.append(ledger.add(block.tally))
                    self.blocks.append(block)
        self.first_items = offsets_of([len(block.numbers) for block in self.blocks])
        self.size = int(self.first_items[-1])
        self.skipped = ledger.skipped
        ledger.close(self.size)
        require(self.size <= MAX_ITEMS, f"the input has more than the limit of {MAX_ITEMS:,} items")

        self.ids = Strings.joined(engine.scratch, [block.ids for block in self.blocks])
        self._refuse_repeated_ids(engine)

    def _refuse_repeated_ids(self, engine: Engine) -> None:
        groups = shuffle(engine, [block.id_run for block in self.blocks], _keep_rows)
        suspects = np.sort(np.concatenate(list(groups)))
        first_use: dict[str, int] = {}
        for batch in np.split(suspects, range(10_000, len(suspects), 10_000)):
            for item, name in zip(batch.tolist(), self.ids.take(batch), strict=True):
                if first_use.setdefault(name, item) != item:
                    raise InputError(
                        f"the id {name!r} is repeated: {self._place(first_use[name])} and {self._place(item)}"
                    )

    def _place(self, item: int) -> str:
        index = int(self.first_items.searchsorted(item, "right")) - 1
        block = self.blocks[index]
        number = self._first_lines[index] + block.numbers.load()[item - self.first_items[index]]
        return f"{block.tally.name}, {block.tally.unit} {number}"


def _sign(scratch: Scratch, settings: Settings, reader: ShingleReader, split: Split) -> Block:
    items = reader.read(split)
    banding, count, counts = settings.banding(), len(items.ids), np.diff(items.offsets)
    band_runs = []
    step = KEYS_PER_RUN // banding.bands
    for first in range(0, count, step):
        rows = np.flatnonzero(counts[first : first + step])
        starts, ends = items.offsets[first + rows], items.offsets[first + rows + 1]
        keys = band_keys(items.shingles, starts, ends, banding.bands, banding.rows, settings.seed)
        band_runs.append(spill(scratch, keys, rows[:, None], min(step, count - first)))
    id_run = spill(scratch, items.ids.hashes(), np.arange(count), count)
    numbers, shingle_counts = scratch.store(items.numbers.astype(np.int32), counts.astype(np.int32))
    ids, empty = items.ids.store(scratch), count - int(np.count_nonzero(counts))
    return Block(reader, split, items.tally, band_runs, id_run, ids, numbers, shingle_counts, empty)


def _keep_rows(rows: Array, sizes: Array) -> Array:
    return rows
