"""Vectors from LIBSVM's sparse format. They stay sparse, and keep the file's own indices."""

import math
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.errors import require
from dmtool.formats.columns import Selection
from dmtool.formats.lines import Lines
from dmtool.formats.splits import Split, Text
from dmtool.formats.strings import Strings
from dmtool.formats.vectors.parts import LARGEST_VALUE, PART_BYTES, Part, Plan, dropped_records
from dmtool.kernels.libsvm import MAX_INDEX, parse_pairs
from dmtool.storage import Array, Scratch, Stored, by_owner


@dataclass(frozen=True)
class SparsePart:
    values: Stored
    indices: Stored
    offsets: Stored

    @classmethod
    def of(cls, scratch: Scratch, values: Array, indices: Array, offsets: Array) -> "SparsePart":
        return cls(*scratch.store(values, indices.astype(np.int32), offsets.astype(np.int32)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def load(self) -> Any:
        return _csr(self.values.load(), self.indices.load(), self.offsets.load())


@dataclass(frozen=True)
class SparseMatrix:
    parts: tuple[SparsePart, ...]
    width: int | None = None  # A file does not state it.

    @classmethod
    def of(cls, scratch: Scratch, matrix: Any) -> "SparseMatrix":
        """From any of SciPy's kinds. Indices count from 1, as a table's columns do."""
        rows = matrix.tocsr().astype(np.float64)
        rows.sum_duplicates()
        require((np.abs(rows.data) <= LARGEST_VALUE).all(), "the matrix holds a NaN or an infinity")
        require(
            rows.shape[0] and rows.shape[1] <= MAX_INDEX, "the matrix has no rows, or 2³¹ columns or more"
        )
        step = max(rows.shape[0] * PART_BYTES // (12 * rows.nnz + 1), 1)
        parts = (rows[start : start + step] for start in range(0, rows.shape[0], step))
        return cls(
            tuple(SparsePart.of(scratch, own.data, own.indices + 1, own.indptr) for own in parts),
            rows.shape[1],
        )

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def take(self, rows: Array) -> Any:
        from scipy.sparse import vstack

        groups = list(by_owner([len(part) for part in self.parts], rows))
        stacked = vstack([self.parts[owner].load()[own_rows] for owner, _, own_rows in groups], format="csr")
        return stacked[np.concatenate([places for _, places, _ in groups]).argsort()]


def looks_sparse(text: Text) -> bool:
    lines = Lines(text.first)
    lines.drop_comments()
    pairs = [line.partition("#")[0].split(None, 3)[1:3] for line in lines.sample()]
    votes = [bool(re.fullmatch(r"(\d+|qid):[^:,;]+", word)) for words in pairs for word in words]
    return 2 * sum(votes) > len(votes) or (
        not votes and any(re.fullmatch(r"\s*\d+:\S+\s*", line) for line in lines.sample())
    )


def plan_libsvm(text: Text, needs_labels: bool, scratch: Scratch) -> Plan:
    return Plan(Selection([], None, 0, None), partial(_read, scratch, needs_labels), text.splits())


def _read(scratch: Scratch, needs_labels: bool, split: Split) -> list[Part]:
    lines = Lines(split)
    lines.keep(lines.data[lines.starts] != ord("#"))
    most = len(lines.data) // 2
    indices, values, places = np.empty(most, np.int32), np.empty(most), np.empty(most, np.int32)
    starts, ends, offsets = parse_pairs(lines.data, lines.starts, lines.ends, indices, values, places)
    indices, values = indices[: offsets[-1]], values[: offsets[-1]]

    faults = dict.fromkeys(np.flatnonzero((ends == starts) & needs_labels).tolist(), "the label is missing")
    for pair in np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE)):
        line = int(offsets.searchsorted(pair, "right")) - 1
        word = re.split(rb"[\s#]", lines.data[places[pair] : lines.ends[line]][:2000].tobytes())[0].decode(
            errors="replace"
        )
        indices[pair], values[pair] = _reconsider(word)
        if not abs(values[pair]) <= LARGEST_VALUE:
            faults.setdefault(
                line, f"expected index:value, with a finite value and an index under 2³¹, not {word[:40]!r}"
            )
    rows = _csr(values, indices, offsets)
    rows.sort_indices()
    row_of = np.repeat(np.arange(len(lines)), np.diff(offsets))
    for pair in np.flatnonzero((np.diff(rows.indices) == 0) & (np.diff(row_of) == 0)):
        faults.setdefault(int(row_of[pair]), f"the index {rows.indices[pair]} is repeated")

    is_bad = np.isin(np.arange(len(lines)), list(faults))
    lines.reject(is_bad, faults.__getitem__)
    rows = rows[~is_bad] if faults else rows
    part = SparsePart.of(scratch, rows.data, rows.indices, rows.indptr)
    labels = Strings.from_spans(lines.data, starts[~is_bad], ends[~is_bad]).store(scratch)
    largest = float(np.abs(rows.data).max(initial=0))
    return [Part(part, [labels], largest, dropped_records(lines.numbers, lines.tally), lines.tally)]


def _reconsider(word: str) -> tuple[int, float]:
    match = re.fullmatch(r"([0-9]{1,10}):([-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)", word)
    return (int(match[1]), float(match[2])) if match and int(match[1]) <= MAX_INDEX else (0, math.nan)


def _csr(values: Array, indices: Array, offsets: Array) -> Any:
    from scipy.sparse import csr_array  # Slow to import, and dense input never needs it.

    return csr_array((values, indices, offsets), shape=(len(offsets) - 1, MAX_INDEX + 1))
