"""The job, start to end: sign, group into buckets, check exactly."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmtool.engine.base import Engine
from dmtool.formats.inputs import Inputs
from dmtool.jobs.lsh.buckets import find_buckets
from dmtool.jobs.lsh.pairs import similar_pairs
from dmtool.jobs.lsh.sets import read_sets
from dmtool.jobs.lsh.settings import Settings
from dmtool.jobs.lsh.signing import Corpus
from dmtool.storage import Array

SIMILARITY_BINS = 100


@dataclass(frozen=True)
class Pairs:
    id_a: list[str]
    id_b: list[str]
    jaccard: Array


@dataclass(frozen=True)
class Summary:
    items: int
    pairs: int
    empty: int
    skipped: int
    threshold: float
    bands: int
    rows: int
    recall_at_threshold: float


class Search:
    def __init__(self, engine: Engine, inputs: Inputs, settings: Settings) -> None:
        self.engine = engine
        self.settings = settings
        self.corpus = Corpus(engine, inputs, settings)
        runs = [run for block in self.corpus.blocks for run in block.band_runs]
        self.buckets = find_buckets(engine, runs, self.corpus.size)
        self.sets = read_sets(engine, self.corpus, self.buckets.candidates)
        self.histogram = np.zeros(SIMILARITY_BINS + 1, np.int64)  # Pairs found, by whole per cent.

    def pairs(self) -> Iterator[Pairs]:
        ids = self.corpus.ids
        for firsts, seconds, jaccard in similar_pairs(
            self.engine, self.buckets, self.sets, self.settings.threshold
        ):
            bins = (jaccard * SIMILARITY_BINS + 1e-9).astype(int)
            self.histogram += np.bincount(bins, minlength=len(self.histogram))
            yield Pairs(ids.take(firsts), ids.take(seconds), jaccard)

    def summary(self) -> Summary:
        banding = self.settings.banding()
        return Summary(
            items=self.corpus.size,
            pairs=int(self.histogram.sum()),
            empty=sum(block.empty for block in self.corpus.blocks),
            skipped=self.corpus.skipped,
            threshold=self.settings.threshold,
            bands=banding.bands,
            rows=banding.rows,
            recall_at_threshold=banding.recall(self.settings.threshold),
        )
