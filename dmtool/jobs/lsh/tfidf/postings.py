"""Indexes the items of a line-up, a segment at a time, and finds the matches of queries there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, spans_by_work
from dmtool.jobs.lsh.tfidf.kernels import (
    MEMBER_BITS,
    POSTING_BITS,
    FoundPairs,
    Postings,
    list_matches,
    list_postings,
)
from dmtool.jobs.lsh.tfidf.vectors import StoredVectors
from dmtool.kernels.jit import read_only
from dmtool.pairs.matches import Matches

# Work is counted in grams, and each item counts for this many more.
ITEM_WORK = 40
# These are the least and the most work in a segment. The most keeps its sums and its postings in the processor's
# cache. With ITEM_WORK, it also keeps the members fewer than a posting's 16 bits can number.
SEGMENT_WORK = 1 << 20, 1 << 21
# These are the least and the most work in one task's queries.
QUERY_WORK = 1 << 17, 1 << 19
# A segment's directory has at most this many buckets, however many n-grams a script such as Chinese has.
MAX_BUCKETS = 1 << 18
# The kernel returns after about this many pairs, since their number is not known beforehand. They take 6 MiB.
PAIRS_AT_ONCE = 1 << 18

_NOT_CHOOSING = np.zeros(0, bool)


class Segment(NamedTuple):
    """A range of places, and its index in scratch."""

    places: range
    postings: StoredObject[Postings]


@dataclass(frozen=True)
class IndexedLineUp:
    """Items in the order in which they look for each other, with an index of those that can be found.

    Attributes:
        vectors: The vectors of all the items.
        items: The item at each place.
        segments: The segments of the places that can be found, in order.
        threshold: The least cosine of a pair.
    """

    vectors: StoredVectors
    items: Stored
    segments: list[Segment]
    threshold: float

    @classmethod
    def build(
        cls, engine: Engine, vectors: StoredVectors, items: Array, threshold: float, first_findable: int = 0
    ) -> "IndexedLineUp":
        """Line up these items, and index them from the place `first_findable` on."""
        (stored_items,) = engine.scratch.store(items.astype(np.int64))
        work = vectors.sizes()[items[first_findable:]] + ITEM_WORK
        ranges = [
            range(first_findable + span.start, first_findable + span.stop)
            for span in spans_by_work(work, *SEGMENT_WORK)
        ]
        index = partial(_index_segment, engine.scratch, vectors, stored_items, threshold)
        return cls(vectors, stored_items, list(engine.map(index, ranges, "Indexing")), threshold)

    def query_tasks(self, places: Array) -> list[Array]:
        """Cut the ascending places of some queries into tasks."""
        items = self.items.load()[places]
        offsets = self.vectors.offsets.load()
        work = offsets[items + 1] - offsets[items] + ITEM_WORK
        return [places[span] for span in spans_by_work(work, *QUERY_WORK)]

    def matches(self, queries: Array, segments: Sequence[Segment] | None = None) -> Iterator[Matches]:
        """Yield in batches the matches of some queries, in these segments or else in all. Both are given by place."""
        for segment in self.segments if segments is None else segments:
            earlier_queries = queries[: queries.searchsorted(segment.places.stop - 1)]
            yield from self._matches_in(segment, earlier_queries, _NOT_CHOOSING)

    def matches_of_keepers(self, segment: Segment, is_dropped: Array) -> Iterator[Matches]:
        """Keep each member of a segment in turn, unless it is marked as dropped or matches one that was kept.

        It yields, by place, the matches that the kept ones have within the segment.
        """
        members = np.arange(segment.places.start, segment.places.stop)
        return self._matches_in(segment, members, is_dropped.copy())

    def as_items(self, matches: Matches) -> Matches:
        """Turn pairs of places into pairs of items."""
        items = self.items.load()
        return Matches(items[matches.firsts], items[matches.seconds], matches.similarities)

    def _matches_in(self, segment: Segment, queries: Array, is_dropped: Array) -> Iterator[Matches]:
        if not len(queries):
            return
        vectors = self.vectors.load()
        items = self.items.load()
        postings = segment.postings.load()
        factors = np.zeros(len(vectors.rarities))
        room = PAIRS_AT_ONCE + len(segment.places)
        while len(queries):
            found = FoundPairs(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
            done, count = list_matches(
                vectors, items, read_only(queries), postings, self.threshold, is_dropped, factors, found
            )
            yield Matches(*(column[:count].copy() for column in found))
            queries = queries[done:]


def _index_segment(
    scratch: Scratch, vectors: StoredVectors, line_up: Stored, threshold: float, places: range
) -> Segment:
    assert len(places) <= 1 << MEMBER_BITS
    loaded = vectors.load()
    items = line_up.load()[places.start : places.stop]
    bucket_count = min(1 << len(loaded.rarities).bit_length(), MAX_BUCKETS)
    entries = np.empty((loaded.offsets[items + 1] - loaded.offsets[items]).sum(), np.int64)
    entries = entries[: list_postings(loaded, items, threshold, bucket_count, entries)]
    entries.sort()
    directory = entries.searchsorted(np.arange(bucket_count + 1) << POSTING_BITS).astype(np.int32)
    postings = Postings(places.start, items, directory, entries.astype(np.uint32))
    return Segment(places, scratch.store_object(postings))
