"""The shuffle: brings together the row numbers that share a hashed key.

Each mapper spills a sorted run; each reducer merges one key range of all the runs. A record is one 64-bit
word, the key's high bits above the row's number, which NumPy sorts with vector instructions. Keys lose
their low bits to that, so once in a long while rows meet whose keys differ. Equal keys always meet.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine, Result
from dmtool.storage import Array, Scratch, Stored, offsets_of

RECORDS_PER_REDUCER = 1 << 20


@dataclass(frozen=True)
class Run:
    records: Stored
    rows: int


def spill(scratch: Scratch, keys: Array, rows: Array, row_count: int) -> Run:
    """Saves a mapper's uniformly spread uint64 `keys`, each for its row of `row_count`."""
    records = keys & ~_low_bits(row_count.bit_length())
    records |= rows.astype(np.uint64)
    records = records.reshape(-1)
    records.sort()
    return Run(scratch.store(records)[0], row_count)


def shuffle(
    engine: Engine, runs: Sequence[Run], reducer: Callable[[Array, Array], Result], phase: str = ""
) -> Iterator[Result]:
    """Calls `reducer(rows, sizes)` for each key range, with its groups of two or more rows end to end.

    Rows are numbered through all the runs, and ascend within a group.
    """
    range_bits = (sum(len(run.records) for run in runs) // RECORDS_PER_REDUCER).bit_length()
    return engine.map(
        partial(_reduce, runs, reducer, range_bits), range(1 << range_bits if runs else 0), phase
    )


def _reduce(
    runs: Sequence[Run], reducer: Callable[[Array, Array], Result], range_bits: int, part: int
) -> Result:
    first_rows = offsets_of([run.rows for run in runs]).tolist()
    row_bits = first_rows[-1].bit_length()
    # The range's own bits are shifted out, to make room for the wider row numbers.
    key_mask = ~_low_bits(max(max(run.rows for run in runs).bit_length() + range_bits, row_bits))
    lowest = np.uint64(part << (64 - range_bits))
    highest = lowest | _low_bits(64 - range_bits)
    pieces = []
    for run, first_row in zip(runs, first_rows, strict=False):
        records = run.records.load()
        records = records[records.searchsorted(lowest) : records.searchsorted(highest, "right")]
        rows = (records & _low_bits(run.rows.bit_length())) + first_row
        pieces.append((records << range_bits) & key_mask | rows)
    records = np.concatenate(pieces)
    records.sort()

    continues = np.zeros(len(records) + 1, bool)
    continues[1:-1] = records[1:] ^ records[:-1] <= _low_bits(row_bits)
    grouped = np.flatnonzero(continues[1:] | continues[:-1])
    sizes = np.diff(np.flatnonzero(~continues[grouped]), append=len(grouped))
    return reducer((records[grouped] & _low_bits(row_bits)).view(np.int64), sizes)


def _low_bits(count: int) -> np.uint64:
    return np.uint64((1 << count) - 1)
