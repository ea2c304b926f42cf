"""Counts in how many rows each term of a column occurs. Mappers count stretches of text, and reducers merge those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, StoredObject, offsets_of
from dmtool.features.terms import are_commonest
from dmtool.features.text import kernels
from dmtool.io import Strings, StringTable

# A reducer keeps at most this many terms, the commonest, so that memory does not grow with the input. It is several
# times what a vocabulary keeps, since a term that is rare in some stretches may yet be common in the whole.
MAX_COUNTED_TERMS = 1 << 22


@dataclass(frozen=True)
class TermCounts:
    """Distinct terms, and how many rows have each.

    Attributes:
        keys: The uint64 hashes of units, or the keys of n-grams, in ascending order.
        frequencies: The number of rows that have each term, which is its document frequency.
        samples: For units, a little text from which each can be named. N-grams need none.
    """

    keys: Array
    frequencies: Array
    samples: Strings | None = None

    @classmethod
    def of(
        cls, keys: Array, offsets: Array, samples_at: Callable[[Array], Strings] | None = None
    ) -> "TermCounts":
        """Count the terms of some rows, given the offsets of each row's keys.

        `samples_at` returns the samples for some ascending places among the keys.
        """
        firsts, frequencies = kernels.count_rows(keys, offsets)
        distinct = keys[firsts]
        samples = samples_at(firsts) if samples_at else None
        unsorted = cls(distinct, frequencies, samples)
        return unsorted[distinct.argsort()]

    def __getitem__(self, which: Array) -> "TermCounts":
        samples = None if self.samples is None else self.samples[which].packed()
        return TermCounts(self.keys[which], self.frequencies[which], samples)

    def commonest(self, count: int) -> "TermCounts":
        """Return the `count` commonest terms, in their order. Among equally common ones, the lower keys stay."""
        if len(self.keys) <= count:
            return self
        return self[are_commonest(self.frequencies, count)]

    def merged(self, later: "TermCounts") -> "TermCounts":
        """Return the counts of these rows and some later ones together."""
        keys = np.concatenate([self.keys, later.keys])
        frequencies = np.concatenate([self.frequencies, later.frequencies])
        places, sums = kernels.merge_counts(keys, frequencies, len(self.keys))
        samples = None
        if self.samples is not None and later.samples is not None:
            samples = _chained([self.samples, later.samples])[places].packed()
        return TermCounts(keys[places], sums, samples).commonest(MAX_COUNTED_TERMS)


@dataclass(frozen=True)
class StoredTexts:
    """Some of the texts that one batch has stored.

    Attributes:
        cells: All the batch's texts.
        rows: The places of those that are meant.
    """

    cells: StoredObject[Strings] | StringTable
    rows: Array

    def load(self) -> Strings:
        return self.cells.load()[self.rows]


def joined_texts(scratch: Scratch, batches: Sequence[StoredTexts]) -> StoredTexts:
    """Copy a few texts of each of many batches into one batch."""
    texts = _chained([batch.load().packed() for batch in batches])
    return StoredTexts(scratch.store_object(texts), np.arange(len(texts)))


def count_terms(
    engine: Engine, batches: Sequence[StoredTexts], count: Callable[[Strings], TermCounts], task_bytes: int
) -> TermCounts:
    """Apply `count` to stretches of about `task_bytes` of the texts, and add up its results."""
    tasks = [
        StoredTexts(batch.cells, batch.rows[span])
        for batch in batches
        for span in spans_of_text(batch.load(), task_bytes)
    ]
    return engine.reduce(partial(_count_stored, count), TermCounts.merged, tasks, "Counting terms")


def spans_of_text(texts: Strings, byte_count: int) -> list[slice]:
    """Cut texts into runs of about so many bytes, of which there is at least one."""
    stretch_numbers = offsets_of(texts.lengths)[:-1] // byte_count
    cuts = (np.flatnonzero(np.diff(stretch_numbers)) + 1).tolist()
    return [slice(start, stop) for start, stop in zip([0, *cuts], [*cuts, len(texts)], strict=True)]


def _count_stored(count: Callable[[Strings], TermCounts], task: StoredTexts) -> TermCounts:
    return count(task.load())


def _chained(parts: Sequence[Strings]) -> Strings:
    """Return one sequence of strings after another."""
    shifts = offsets_of([len(part.data) for part in parts])[:-1]
    return Strings(
        np.concatenate([part.data for part in parts]),
        np.concatenate([part.starts + shift for part, shift in zip(parts, shifts, strict=True)]),
        np.concatenate([part.ends + shift for part, shift in zip(parts, shifts, strict=True)]),
    )
