"""The job, start to end: sign, group into buckets, check exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.corpora.documents import Fields
from dmtool.formats.inputs import Inputs
from dmtool.jobs.lsh import checks
from dmtool.jobs.lsh.buckets import Sides, band_buckets, linked, prefix_buckets
from dmtool.jobs.lsh.crowds import merge_large_buckets, sketch_crowds
from dmtool.jobs.lsh.prefixes import prefix_runs
from dmtool.jobs.lsh.sets import read_sets
from dmtool.jobs.lsh.settings import DEFAULT_NGRAM, Settings
from dmtool.jobs.lsh.signing import Corpus
from dmtool.storage import Array

MAX_ITEMS = 2**30 - 1
SIMILARITY_BINS = 100
SAMPLE_PAIRS = 8
BATCH = 1 << 16


@dataclass(frozen=True)
class Pairs:
    id_a: list[str]
    id_b: list[str]
    jaccard: Array


@dataclass(frozen=True)
class Summary:
    items: int
    against_items: int | None
    pairs: int
    empty: int
    skipped: int
    threshold: float
    bands: int | None
    rows: int | None
    recall_at_threshold: float
    format: str
    unit: str | None
    ngram: int | None


@dataclass(frozen=True)
class Cleaning:
    kept: int
    dropped: int
    clusters: int


class Search:
    """Items are numbered through the input, and then through the collection that it is held against."""

    def __init__(
        self,
        engine: Engine,
        inputs: Inputs,
        settings: Settings,
        against: Inputs | None = None,
        for_pairs: bool = True,
    ) -> None:
        require(not (against and settings.transitive), "--transitive cannot be used with --against")
        self.engine, self.settings = engine, settings
        fields = Fields(settings.text_field, settings.id_field)
        self.corpus = Corpus(engine, inputs, fields, settings)
        self.other = Corpus(engine, against, fields, settings) if against else None
        self.sides = [self.corpus, *filter(None, [self.other])]
        self._check_kinds()
        self.histogram = np.zeros(SIMILARITY_BINS + 1, np.int64)  # Pairs found, by whole per cent.
        self.samples: list[tuple[int, int, float]] = []

        blocks, size = (
            [block for side in self.sides for block in side.blocks],
            sum(side.size for side in self.sides),
        )
        require(size <= MAX_ITEMS, f"the input has more than the limit of {MAX_ITEMS:,} items")
        own = range(self.corpus.size)
        other = range(len(own), size) if against else own
        sides = Sides(own, other) if for_pairs else Sides(other, own)
        parts, involved, crowded = band_buckets(
            engine, [run for block in blocks for run in block.band_runs], sides, size
        )
        if settings.exact:
            (involved,) = (crowded,) = engine.scratch.store(np.ones(size, bool))
        sets = read_sets(engine, blocks, involved)
        by_prefix = prefix_buckets(engine, prefix_runs(engine, sets, crowded, settings.threshold), sides)
        merged = [
            part
            for own in engine.map(partial(merge_large_buckets, engine.scratch, size), by_prefix)
            for part in own
        ]
        (sketches,) = engine.map(partial(sketch_crowds, engine.scratch, sets, settings.threshold), [merged])
        parts += merged
        self.checker = checks.Checker(linked(engine, parts, size), sets, sketches, settings.threshold)
        self._first_keeper = sides.looking.start

    def refuse_repeated_ids(self) -> None:
        for side in self.sides:
            side.refuse_repeated_ids()

    def pairs(self) -> Iterator[Pairs]:
        for matches in self.checker.similar_pairs(self.engine):
            self._count(*matches)
            yield from self._named(*matches)

    @cached_property
    def duplicates(self) -> checks.Matches:
        """Kept items, the ones that they replace, and their similarities."""
        return self.checker.duplicates(self.engine, self.settings.transitive, self._first_keeper)

    def clean(self) -> Cleaning:
        """Counts the duplicates as the run's pairs."""
        self._count(*self.duplicates)
        dropped = len(self.duplicates[1])
        return Cleaning(self.corpus.size - dropped, dropped, len(self.cluster_sizes()))

    def clusters(self) -> Iterator[Pairs]:
        return self._named(*self.duplicates)

    def cluster_sizes(self) -> Array:
        return np.unique(self.duplicates[0], return_counts=True)[1] + 1

    def describe(self, item: int) -> tuple[str, str]:
        """Its id and its text."""
        side, own = (
            (self.other, item - self.corpus.size)
            if self.other and item >= self.corpus.size
            else (self.corpus, item)
        )
        return side.names(np.array([own]))[0], side.text(own)

    def summary(self) -> Summary:
        settings, banding, kind = self.settings, self.settings.banding(), self.corpus.collections[0].kind
        return Summary(
            items=self.corpus.size,
            against_items=self.other.size if self.other else None,
            pairs=int(self.histogram.sum()),
            empty=sum(block.empty for block in self.corpus.blocks),
            skipped=sum(side.skipped for side in self.sides),
            threshold=settings.threshold,
            bands=None if settings.exact else banding.bands,
            rows=None if settings.exact else banding.rows,
            recall_at_threshold=1.0 if settings.exact else banding.recall(settings.threshold),
            format=kind,
            unit=None if kind == "shingles" else settings.unit or "word",
            ngram=None if kind == "shingles" else settings.ngram or DEFAULT_NGRAM,
        )

    def _check_kinds(self) -> None:
        lists = {
            block.collection.kind == "shingles": block.collection.name
            for side in self.sides
            for block in side.blocks
            if len(block)
        }
        if True in lists:
            is_alone = len(lists) == 1 and not (self.settings.ngram or self.settings.unit)
            require(
                is_alone,
                f"{lists[True]} reads as lists of shingles; if it holds documents, give --format text or lines",
            )

    def _count(self, firsts: Array, seconds: Array, similarities: Array) -> None:
        self.histogram += np.bincount(
            (similarities * SIMILARITY_BINS + 1e-9).astype(int), minlength=len(self.histogram)
        )
        # The least alike of the first few show best where the threshold lies.
        if len(self.samples) < SAMPLE_PAIRS:
            places = np.unique(firsts[:BATCH], return_index=True)[1]
            places = places[similarities[places].argsort(kind="stable")[: SAMPLE_PAIRS - len(self.samples)]]
            self.samples += zip(
                firsts[places].tolist(), seconds[places].tolist(), similarities[places].tolist(), strict=True
            )

    def _named(self, firsts: Array, seconds: Array, similarities: Array) -> Iterator[Pairs]:
        for span in (slice(start, start + BATCH) for start in range(0, len(firsts), BATCH)):
            yield Pairs(self._names(firsts[span]), self._names(seconds[span]), similarities[span])

    def _names(self, items: Array) -> list[str]:
        """All are on one side."""
        if self.other and items[0] >= self.corpus.size:
            return self.other.names(items - self.corpus.size)
        return self.corpus.names(items)
