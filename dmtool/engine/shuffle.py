"""The shuffle, which brings together the numbers of the rows that share a hashed key.

Each mapper spills a sorted run, and each reducer merges one key range of all the runs. No task reads more than
FAN_IN runs: where there are more, a round of merges first makes them fewer and narrower. So each round's messages and
reads grow with the number of records, and not with mappers × reducers.

A record is one 64-bit word, with the high bits of its key above the number of its row. NumPy sorts such words with
vector instructions. Keys lose their low bits to the row, so once in a long while rows meet whose keys differ. Rows
with equal keys always meet.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine.arrays import Array, offsets_of
from dmtool.engine.base import Engine, Result, batched, task_count
from dmtool.engine.storage import Scratch, Stored, StoredObject

# A task searches each of its runs for its key range. More runs a task mean more such searches, and fewer mean more
# rounds of merging. It is a rule of thumb.
FAN_IN = 256

# These are the least and the most records for a reducer. They too are a rule of thumb: a few megabytes are enough to
# repay a task, and they still sort quickly.
TASK_RECORDS = 1 << 19, 1 << 20


@dataclass(frozen=True)
class SortedRun:
    """Sorted records in scratch.

    Attributes:
        records: The uint64 records, in ascending order.
        rows: How many rows they come from. A row may have any number of records.
        row_bits: How many low bits of a record are set aside for its row.
    """

    records: Stored
    rows: int
    row_bits: int


@dataclass(frozen=True)
class _KeyRange:
    """A task: those records of some runs whose first `prefix_bits` bits equal `prefix`."""

    runs: StoredObject[Sequence[SortedRun]]
    prefix_bits: int
    prefix: int


class _MergedRange(NamedTuple):
    """The sorted records of one key range, in memory. Their common prefix has been shifted out."""

    records: Array
    rows: int
    row_bits: int


def spill(scratch: Scratch, keys: Array, rows: Array, row_count: int) -> SortedRun:
    """Sort a mapper's records, and save them as a run.

    Args:
        scratch: Where to save them.
        keys: Evenly spread uint64 keys, such as hashes, in an array of any shape.
        rows: The row of each key, counted from 0 within this run. It is broadcast against `keys`.
        row_count: How many rows the mapper had, including those without a key.
    """
    row_bits = row_count.bit_length()
    records = keys & ~_low_bits(row_bits)
    records |= rows.astype(np.uint64)
    records = records.reshape(-1)
    records.sort()
    (stored,) = scratch.store(records)
    return SortedRun(stored, row_count, row_bits)


def shuffle(
    engine: Engine, runs: Sequence[SortedRun], reducer: Callable[[Array, Array], Result], phase: str = ""
) -> Iterator[Result]:
    """Group the rows of the runs by key, and yield the reducer's result for each key range.

    Args:
        engine: Runs the merges and the reducers.
        runs: What the mappers spilled. Rows are numbered through all of them, in this order.
        reducer: Is called as `reducer(rows, sizes)`. `rows` has the range's groups end to end, and `sizes` has their
            sizes. Rows ascend within a group. A key with only one record makes no group.
        phase: The name under which progress is shown.
    """
    return engine.map(partial(_reduce, reducer), _final_key_ranges(engine, runs, phase), phase)


def sort_runs(engine: Engine, runs: Sequence[SortedRun], phase: str = "") -> SortedRun:
    """Merge runs into a single one, in which rows are numbered through all of them."""
    key_ranges = _final_key_ranges(engine, runs, phase)
    rows = sum(run.rows for run in runs)
    row_bits = max([rows.bit_length(), *(run.row_bits for run in runs)])
    # The number of ranges is a power of two, and a range's number is the prefix that its keys had at the start.
    prefix_bits = max(len(key_ranges) - 1, 0).bit_length()
    merge = partial(_merge_with_prefix, engine.scratch, prefix_bits, row_bits)
    parts = list(engine.map(merge, list(enumerate(key_ranges)), phase))
    return SortedRun(engine.concatenate(parts, np.uint64), rows, row_bits)


def _final_key_ranges(engine: Engine, runs: Sequence[SortedRun], phase: str) -> list[_KeyRange]:
    """Merge in rounds until no key range lies in more than FAN_IN runs, and return the ranges in ascending order."""
    runs_by_range = [runs] if runs else []
    while runs_by_range and len(runs_by_range[0]) > FAN_IN:
        runs_by_range = _merge_round(engine, runs_by_range, phase)
    return _cut_into_key_ranges(engine.scratch, runs_by_range)


def _merge_round(
    engine: Engine, runs_by_range: Sequence[Sequence[SortedRun]], phase: str
) -> list[Sequence[SortedRun]]:
    """Merge the runs of each key range in batches of FAN_IN, and return the fewer runs of each narrower range."""
    batches = [batch for runs in runs_by_range for batch in batched(runs, FAN_IN)]
    tasks = _cut_into_key_ranges(engine.scratch, batches)
    merged = list(engine.map(partial(_merge, engine.scratch), tasks, phase))

    # The results are ordered by old range, then by batch, and then by new range. Swap the last two.
    merged_by_batch = batched(merged, len(tasks) // len(batches))
    batches_per_range = len(batches) // len(runs_by_range)
    runs_by_new_range: list[Sequence[SortedRun]] = []
    for batches_of_old_range in batched(merged_by_batch, batches_per_range):
        runs_by_new_range.extend(zip(*batches_of_old_range, strict=True))
    return runs_by_new_range


def _cut_into_key_ranges(scratch: Scratch, batches: Sequence[Sequence[SortedRun]]) -> list[_KeyRange]:
    """Cut each batch of runs into the same number of key ranges, which is a power of two."""
    records = sum(len(run.records) for batch in batches for run in batch)
    wanted_tasks = task_count(records, *TASK_RECORDS)
    # Take the fewest bits that give at least that many tasks over all the batches.
    highest_prefix = max(wanted_tasks - 1, 0) // max(len(batches), 1)
    prefix_bits = highest_prefix.bit_length()
    key_ranges = []
    for batch in batches:
        stored_runs = scratch.store_object(batch)  # All of a batch's tasks share its list of runs.
        key_ranges += [_KeyRange(stored_runs, prefix_bits, prefix) for prefix in range(1 << prefix_bits)]
    return key_ranges


def _merge_in_memory(key_range: _KeyRange) -> _MergedRange:
    """Gather a range's records from its runs, number their rows through all those runs, and sort them."""
    runs = key_range.runs.load()
    suffix_bits = 64 - key_range.prefix_bits
    lowest = np.uint64(key_range.prefix << suffix_bits)
    # The search leaves out the upper bound itself. No record equals it, since that would need all its row bits set,
    # and those bits have room for the number of rows, which is one more than the last row.
    bounds = np.array([lowest, lowest | _low_bits(suffix_bits)])
    pieces = []
    for run_records in Stored.load_all([run.records for run in runs]):
        start, stop = run_records.searchsorted(bounds).tolist()
        pieces.append(run_records[start:stop])
    records = np.concatenate(pieces)
    sizes = [len(piece) for piece in pieces]

    first_rows = offsets_of([run.rows for run in runs]).tolist()
    row_count = first_rows.pop()
    rows = records & np.repeat(np.array([_low_bits(run.row_bits) for run in runs]), sizes)
    rows += np.repeat(np.array(first_rows, np.uint64), sizes)

    # Shifting the common prefix out makes room for the larger row numbers, so that keys lose few further bits.
    row_bits = max(max(run.row_bits for run in runs) + key_range.prefix_bits, row_count.bit_length())
    records <<= np.uint64(key_range.prefix_bits)
    records &= ~_low_bits(row_bits)
    records |= rows
    records.sort()
    return _MergedRange(records, row_count, row_bits)


def _merge(scratch: Scratch, key_range: _KeyRange) -> SortedRun:
    merged = _merge_in_memory(key_range)
    (stored,) = scratch.store(merged.records)
    return SortedRun(stored, merged.rows, merged.row_bits)


def _merge_with_prefix(
    scratch: Scratch, prefix_bits: int, row_bits: int, task: tuple[int, _KeyRange]
) -> Stored:
    """Merge a final key range, and put back the first bits of its keys, which are the range's number."""
    prefix, key_range = task
    merged = _merge_in_memory(key_range)
    keys = (merged.records >> np.uint64(prefix_bits)) | np.uint64(prefix << (64 - prefix_bits))
    keys &= ~_low_bits(row_bits)
    (stored,) = scratch.store(keys | (merged.records & _low_bits(merged.row_bits)))
    return stored


def _reduce(reducer: Callable[[Array, Array], Result], key_range: _KeyRange) -> Result:
    """Merge a key range, and give the reducer its groups of two or more records with one key."""
    records, _, row_bits = _merge_in_memory(key_range)
    row_mask = _low_bits(row_bits)
    # Two neighbours share a key if they differ only in their row bits. The spare entry at the end stays false.
    repeats_previous_key = np.zeros(len(records) + 1, bool)
    repeats_previous_key[1:-1] = (records[1:] ^ records[:-1]) <= row_mask
    in_a_group = np.flatnonzero(repeats_previous_key[1:] | repeats_previous_key[:-1])
    group_starts = np.flatnonzero(~repeats_previous_key[in_a_group])
    sizes = np.diff(group_starts, append=len(in_a_group))
    return reducer((records[in_a_group] & row_mask).view(np.int64), sizes)


def _low_bits(count: int) -> np.uint64:
    return np.uint64((1 << count) - 1)
