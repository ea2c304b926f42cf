"""Turns records into sparse tf-idf vectors of length 1.

An n-gram's weight is how often the record has it, times ln((1 + n) / (1 + d)) + 1, where d of the n records of all
the sides have it. These are the default weights of scikit-learn's TfidfVectorizer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of, row_of_each_value
from dmtool.io import Strings
from dmtool.io.scan import Scan
from dmtool.jobs.lsh.corpus import CorpusBlock
from dmtool.jobs.lsh.mapping import MappedBatch, map_shingles
from dmtool.jobs.lsh.sides import Side, readable_twice
from dmtool.jobs.lsh.tfidf.kernels import TfidfVectors
from dmtool.kernels.hashing import combine, factorise
from dmtool.pairs.packing import is_run_start, pack, unpack
from dmtool.text.ngrams import Shingles


class _Vocabulary(NamedTuple):
    """The distinct hashes of some records' n-grams, and how many of the records have each."""

    hashes: Array
    record_counts: Array


class _BatchGrams(NamedTuple):
    """The n-grams of a batch's records.

    Attributes:
        vocabulary: Its n-grams.
        codes: Every record's n-grams end to end, with their repeats, as places in the vocabulary.
        offsets: Where each record's codes start, and where the last one's end.
    """

    vocabulary: _Vocabulary
    codes: Array
    offsets: Array


class _CountedBatch(NamedTuple):
    """A batch's n-grams in scratch, and the sum of each record's number of distinct ones."""

    grams: StoredObject[_BatchGrams]
    value_count: int


@dataclass(frozen=True)
class StoredVectors:
    """A handle to the `TfidfVectors` of all the items.

    Items that have the same n-grams, each as often, have equal `fingerprints`.
    """

    offsets: Stored
    grams: Stored
    counts: Stored
    scales: Stored
    rarities: Stored
    fingerprints: Stored

    def load(self) -> TfidfVectors:
        arrays = [self.offsets, self.grams, self.counts, self.scales, self.rarities]
        return TfidfVectors(*Stored.load_all(arrays))

    def sizes(self) -> Array:
        """Return the number of distinct n-grams of each item."""
        return np.diff(self.offsets.load())


def count_grams(engine: Engine, side: Side) -> Scan[MappedBatch]:
    """Read a side, and keep the n-grams of each batch for `weigh_grams`."""
    return map_shingles(
        engine, readable_twice(engine, side), partial(_count_batch, engine.scratch), "Reading"
    )


def _count_batch(scratch: Scratch, _texts: Strings, shingles: Shingles) -> _CountedBatch:
    first_places, codes = factorise(shingles.hashes)
    _, distinct_codes, _ = _count_by_record(shingles.offsets, codes)
    vocabulary = _Vocabulary(shingles.hashes[first_places], np.bincount(distinct_codes))
    grams = _BatchGrams(vocabulary, codes.astype(np.int32), shingles.offsets)
    return _CountedBatch(scratch.store_object(grams), len(distinct_codes))


def _count_by_record(offsets: Array, values: Array) -> tuple[Array, Array, Array]:
    """Return the record, the value and the count of each value that a record has, sorted by record and value."""
    pairs = pack(row_of_each_value(offsets), values)
    pairs.sort()
    starts = np.flatnonzero(is_run_start(pairs))
    return *unpack(pairs[starts]), np.diff(starts, append=len(pairs))


def weigh_grams(engine: Engine, blocks: Sequence[CorpusBlock]) -> StoredVectors:
    """Make the vectors of these blocks, which are those of every side, in the order of their items."""
    scratch = engine.scratch
    batches: list[_CountedBatch] = [block.mapped.result for block in blocks]
    item_count = blocks[-1].items.stop
    vocabulary = engine.reduce(_vocabulary_of, _merge_vocabularies, batches, "Counting")

    # The grams are numbered from the rarest. Equally rare ones go by their hashes, so no split can change the order.
    by_rarity = np.lexsort((vocabulary.hashes, vocabulary.record_counts))
    rarities = np.log((1 + item_count) / (1 + vocabulary.record_counts[by_rarity])) + 1
    by_hash = vocabulary.hashes[by_rarity].argsort()
    sorted_hashes = vocabulary.hashes[by_rarity][by_hash]

    first_values = offsets_of([batch.value_count for batch in batches]).tolist()
    vectors = StoredVectors(
        offsets=scratch.allocate((item_count + 1,), np.int64),
        grams=scratch.allocate((first_values[-1],), np.int32),
        counts=scratch.allocate((first_values[-1],), np.float32),
        scales=scratch.allocate((item_count,), np.float64),
        rarities=scratch.store(rarities)[0],
        fingerprints=scratch.allocate((item_count,), np.uint64),
    )
    tasks = [
        (batch, block.items.start, first_value)
        for batch, block, first_value in zip(batches, blocks, first_values, strict=False)
    ]
    engine.run(partial(_fill_vectors, vectors, sorted_hashes, by_hash), tasks, "Weighting")
    for batch in batches:
        batch.grams.discard()
    return vectors


def _vocabulary_of(batch: _CountedBatch) -> _Vocabulary:
    return batch.grams.load().vocabulary


def _merge_vocabularies(first: _Vocabulary, second: _Vocabulary) -> _Vocabulary:
    hashes = np.concatenate([first.hashes, second.hashes])
    first_places, codes = factorise(hashes)
    counts = np.bincount(codes, np.concatenate([first.record_counts, second.record_counts]))
    return _Vocabulary(hashes[first_places], counts.astype(np.int64))


def _fill_vectors(
    vectors: StoredVectors, sorted_hashes: Array, gram_of_hash: Array, task: tuple[_CountedBatch, int, int]
) -> None:
    """Write one batch's stretch of each array. The task says at which item and at which value that starts."""
    batch, first_item, first_value = task
    vocabulary, codes, offsets = batch.grams.load()
    record_count = len(offsets) - 1
    gram_of_code = gram_of_hash[sorted_hashes.searchsorted(vocabulary.hashes)]
    records, grams, counts = _count_by_record(offsets, gram_of_code[codes])

    weights = counts * vectors.rarities.load()[grams]
    lengths = np.sqrt(np.bincount(records, weights**2, record_count))
    # A record that has no n-gram has no length. Its scale is never used, and every other length is at least 1.
    vectors.scales[first_item:].write(1 / np.maximum(lengths, 1))
    vectors.grams[first_value:].write(grams)
    vectors.counts[first_value:].write(counts)
    vectors.offsets[first_item + 1 :].write(
        first_value + np.bincount(records, minlength=record_count).cumsum()
    )

    # A sum of hashes ignores their order, as a vector does. They are mixed first, since an n-gram's own hash is a
    # weighted sum of its characters' hashes, and so all anagrams would have one fingerprint.
    mixed_hashes = vocabulary.hashes.copy()
    combine(mixed_hashes, vocabulary.hashes)
    hash_sums = np.append(np.uint64(0), mixed_hashes[codes].cumsum())
    vectors.fingerprints[first_item:].write(np.diff(hash_sums[offsets]))
