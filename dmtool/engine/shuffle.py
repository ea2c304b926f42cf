"""The shuffle: brings together the row numbers that share a hashed key.

Each mapper spills a sorted run, and each reducer merges one key range of the runs. No task reads more than
FAN_IN runs: where there are more, a round of merges first makes them fewer and narrower. So each round's
messages and reads grow with the records, not with mappers × reducers.

A record is one 64-bit word, the key's high bits above the row's number, which NumPy sorts with vector instructions.
Keys lose their low bits to that, so once in a long while rows meet whose keys differ. Equal keys always meet.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.arrays import Array, offsets_of
from dmtool.engine.base import Engine, Result, batched, task_count
from dmtool.engine.storage import Scratch, Stored, StoredObject

FAN_IN = 256
TASK_RECORDS = 1 << 19, 1 << 20  # The least and the most.


@dataclass(frozen=True)
class SortedRun:
    records: Stored
    rows: int
    row_bits: int  # How many low bits hold no key.


Run = SortedRun  # SHIM


@dataclass(frozen=True)
class _KeyRange:
    """The records of some runs whose keys start with these `bits` bits."""

    runs: StoredObject[Sequence[SortedRun]]
    bits: int
    prefix: int


def spill(scratch: Scratch, keys: Array, rows: Array, row_count: int) -> SortedRun:
    """Saves a mapper's uniformly spread uint64 `keys`, each for its row of `row_count`."""
    records = keys & ~_low_bits(row_count.bit_length())
    records |= rows.astype(np.uint64)
    records = records.reshape(-1)
    records.sort()
    return SortedRun(scratch.store(records)[0], row_count, row_count.bit_length())


def shuffle(
    engine: Engine, runs: Sequence[SortedRun], reducer: Callable[[Array, Array], Result], phase: str = ""
) -> Iterator[Result]:
    """Calls `reducer(rows, sizes)` for each key range, with its groups of two or more rows end to end.

    Rows are numbered through all the runs, and ascend within a group.
    """
    return engine.map(partial(_reduce, reducer), _merged_ranges(engine, runs, phase), phase)


def sort_runs(engine: Engine, runs: Sequence[SortedRun], phase: str = "") -> SortedRun:
    """All the records in one run, with rows numbered through all the runs."""
    tasks, rows = _merged_ranges(engine, runs, phase), sum(run.rows for run in runs)
    row_bits = max([rows.bit_length(), *(run.row_bits for run in runs)])
    restore = partial(_with_prefix, engine.scratch, max(len(tasks) - 1, 0).bit_length(), row_bits)
    parts = list(engine.map(restore, list(enumerate(tasks)), phase))
    return SortedRun(engine.concatenate(parts, np.uint64), rows, row_bits)


def _merged_ranges(engine: Engine, runs: Sequence[SortedRun], phase: str) -> list[_KeyRange]:
    """Even key ranges in their order, each in at most FAN_IN runs."""
    by_range = [runs] if runs else []  # For each key range, the runs that hold it.
    while by_range and len(by_range[0]) > FAN_IN:
        batches = [batched(held, FAN_IN) for held in by_range]
        tasks = _key_ranges(engine.scratch, [batch for of_range in batches for batch in of_range])
        merged = batched(list(engine.map(partial(_merge, engine.scratch), tasks, phase)), 1 << tasks[0].bits)
        by_range = [held for old in batched(merged, len(batches[0])) for held in zip(*old, strict=True)]
    return _key_ranges(engine.scratch, by_range)


def _key_ranges(scratch: Scratch, batches: Sequence[Sequence[SortedRun]]) -> list[_KeyRange]:
    """Cuts each batch of runs into the same number of key ranges."""
    records = sum(len(run.records) for batch in batches for run in batch)
    bits = (max(task_count(records, *TASK_RECORDS) - 1, 0) // max(len(batches), 1)).bit_length()
    return [
        _KeyRange(runs, bits, prefix)
        for runs in map(scratch.store_object, batches)
        for prefix in range(1 << bits)
    ]


def _sorted_records(task: _KeyRange) -> tuple[Array, int, int]:
    """The range's records, its number of rows and its row bits. The prefix is shifted out, to make room for those."""
    runs = task.runs.load()
    first_rows = offsets_of([run.rows for run in runs]).tolist()
    row_bits = max(max(run.row_bits for run in runs) + task.bits, first_rows[-1].bit_length())
    lowest = np.uint64(task.prefix << (64 - task.bits))
    # No record has all its row bits set, so none equals the upper bound.
    bounds = np.array([lowest, lowest | _low_bits(64 - task.bits)])
    pieces = [
        records[slice(*records.searchsorted(bounds).tolist())]
        for records in Stored.load_all([run.records for run in runs])
    ]
    records, sizes = np.concatenate(pieces), list(map(len, pieces))
    rows = records & np.repeat(np.array([_low_bits(run.row_bits) for run in runs]), sizes)
    rows += np.repeat(np.array(first_rows[:-1], np.uint64), sizes)
    records <<= np.uint64(task.bits)
    records &= ~_low_bits(row_bits)
    records |= rows
    records.sort()
    return records, first_rows[-1], row_bits


def _merge(scratch: Scratch, task: _KeyRange) -> SortedRun:
    records, rows, row_bits = _sorted_records(task)
    return SortedRun(scratch.store(records)[0], rows, row_bits)


def _with_prefix(scratch: Scratch, prefix_bits: int, row_bits: int, task: tuple[int, _KeyRange]) -> Stored:
    """Puts back the keys' first bits, which are the range's number."""
    records, _, own_row_bits = _sorted_records(task[1])
    keys = records >> np.uint64(prefix_bits) | np.uint64(task[0] << (64 - prefix_bits))
    return scratch.store(keys & ~_low_bits(row_bits) | records & _low_bits(own_row_bits))[0]


def _reduce(reducer: Callable[[Array, Array], Result], task: _KeyRange) -> Result:
    records, _, row_bits = _sorted_records(task)
    continues = np.zeros(len(records) + 1, bool)
    continues[1:-1] = records[1:] ^ records[:-1] <= _low_bits(row_bits)
    grouped = np.flatnonzero(continues[1:] | continues[:-1])
    sizes = np.diff(np.flatnonzero(~continues[grouped]), append=len(grouped))
    return reducer((records[grouped] & _low_bits(row_bits)).view(np.int64), sizes)


def _low_bits(count: int) -> np.uint64:
    return np.uint64((1 << count) - 1)
