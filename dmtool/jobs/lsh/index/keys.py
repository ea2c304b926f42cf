"""Saved tables from band keys to the documents that have them.

A table of under 2^b documents holds the sorted numbers `key << b | document`, with keys cut to 40 bits. The file has
the low 40 bits of each, and then a directory: for each value of the high b bits, where those numbers start.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, spans, take_ragged
from dmtool.engine.shuffle import TASK_RECORDS, Run, sort_runs
from dmtool.io import whole_file
from dmtool.jobs.lsh.kernels.key_tables import ENTRY_BYTES, KEY_BITS, find_keys

MAX_DOCUMENTS = 2 ** (64 - KEY_BITS) - 1  # So that a key and a document fit in one word.
MAX_KEYS = 1 << 30
GROWTH = 2  # A table is merged with the later ones, unless it is more than this many times their size.

_KEY_SHIFT = np.uint64(64 - KEY_BITS)


@dataclass(frozen=True)
class KeyTable:
    file: str
    first: int  # The number of its first document in the index.
    documents: int
    keys: int

    @property
    def row_bits(self) -> int:
        return self.documents.bit_length()

    @property
    def size(self) -> int:
        return self._directory_offset + 4 * (2**self.row_bits + 1)

    @property
    def _directory_offset(self) -> int:
        return (ENTRY_BYTES * self.keys // 8 + 2) * 8  # The last entry too is read as a whole word.

    def load(self, folder: str) -> tuple[Array, Array]:
        """The entries' bytes, and the directory."""
        content = Stored(os.path.join(folder, self.file), 0, np.dtype(np.uint8), (self.size,)).load()
        return content[: self._directory_offset], content[self._directory_offset :].view(np.uint32)


def look_up(engine: Engine, folder: str, tables: Sequence[KeyTable], runs: Sequence[Run]) -> Array:
    """The documents that have any of the runs' keys. Once those are sorted, a task reads one stretch of a table."""
    found = [np.empty(0, int)]
    for group in _fitting_a_table(runs) if tables else ():
        records = sort_runs(engine, group).records
        tasks = [records[span] for span in spans(len(records), *TASK_RECORDS)]
        found += engine.map(partial(_documents_with, folder, tables), tasks, "Looking up")
    return np.unique(np.concatenate(found))


def with_more(
    engine: Engine, folder: str, tables: Sequence[KeyTable], runs: Sequence[Run], first: int, stem: str
) -> list[KeyTable]:
    """The tables once the runs are added, as the documents from `first` on. New files' names start with `stem`.

    Small tables are merged, so that their number grows only with the logarithm of the documents.
    """
    kept, runs = list(tables), list(runs)
    while kept and kept[-1].documents <= GROWTH * _rows(runs) and _fit(kept[-1], runs):
        first, runs = kept[-1].first, [_as_run(engine, folder, kept.pop()), *runs]
    for place, group in enumerate(_fitting_a_table(runs)):
        run = sort_runs(engine, group, "Sorting")
        kept.append(KeyTable(f"{stem}-{place}", first, run.rows, len(run.records)))
        _write(engine, folder, kept[-1], run)
        first += run.rows
    return kept


def _rows(runs: Sequence[Run]) -> int:
    return sum(run.rows for run in runs)


def _fit(table: KeyTable, runs: Sequence[Run]) -> bool:
    keys = table.keys + sum(len(run.records) for run in runs)
    return table.documents + _rows(runs) <= MAX_DOCUMENTS and keys <= MAX_KEYS


def _fitting_a_table(runs: Sequence[Run]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    rows = keys = 0
    for run in filter(lambda run: run.rows, runs):
        rows, keys = rows + run.rows, keys + len(run.records)
        if not groups or rows > MAX_DOCUMENTS or keys > MAX_KEYS:
            groups.append([])
            rows, keys = run.rows, len(run.records)
        groups[-1].append(run)
    return groups


def _words(entries: Array) -> Array:
    """Each entry, under three bytes of the next."""
    return np.ndarray(((len(entries) - 8) // ENTRY_BYTES + 1,), np.uint64, entries, strides=(ENTRY_BYTES,))


def _documents_with(folder: str, tables: Sequence[KeyTable], records: Stored) -> Array:
    keys = records.load() >> _KEY_SHIFT
    keys, found = keys[np.append(True, keys[1:] != keys[:-1])], []
    for table in tables:
        (entries, directory), bounds = table.load(folder), np.empty((2, len(keys)), np.int64)
        find_keys(entries, directory, table.row_bits, keys, bounds)
        places = take_ragged(bounds.T.reshape(-1), 2 * np.flatnonzero(bounds[1] > bounds[0]))[1]
        found.append(table.first + (_words(entries)[places].view(np.int64) & 2**table.row_bits - 1))
    return np.unique(np.concatenate(found)).astype(np.int32)


def _write(engine: Engine, folder: str, table: KeyTable, run: Run) -> None:
    tasks = spans(table.keys, *TASK_RECORDS)
    with whole_file(os.path.join(folder, table.file)) as output:
        sizes = [ENTRY_BYTES * (span.stop - span.start) for span in tasks]
        output.write_sized(engine, partial(_entries, run, table.row_bits), tasks, sizes)
        cells = np.arange(2**table.row_bits, dtype=np.uint64) << np.uint64(64 - table.row_bits)
        directory = np.append(run.records.load().searchsorted(cells), table.keys).astype(np.uint32)
        output.write(bytes(table.size - sum(sizes) - directory.nbytes) + directory.tobytes())
        output.sync()


def _entries(run: Run, row_bits: int, span: slice) -> Array:
    records = run.records[span].load()
    numbers = records >> _KEY_SHIFT << np.uint64(row_bits) | records & np.uint64(2**run.row_bits - 1)
    return numbers.view(np.uint8).reshape(-1, 8)[:, :ENTRY_BYTES].reshape(-1)


def _as_run(engine: Engine, folder: str, table: KeyTable) -> Run:
    parts = list(
        engine.map(partial(_records, engine.scratch, folder, table), spans(table.keys, *TASK_RECORDS))
    )
    return Run(engine.concatenate(parts, np.uint64), table.documents, 64 - KEY_BITS)


def _records(scratch: Scratch, folder: str, table: KeyTable, span: slice) -> Stored:
    (entries, directory), row_bits = table.load(folder), np.uint64(table.row_bits)
    cells = directory.searchsorted(np.arange(span.start, span.stop, dtype=np.uint32), "right") - 1
    numbers = cells.astype(np.uint64) << np.uint64(KEY_BITS) | _words(entries)[span] & np.uint64(
        2**KEY_BITS - 1
    )
    return scratch.store(numbers >> row_bits << _KEY_SHIFT | numbers & np.uint64(2**table.row_bits - 1))[0]
