"""A finished search, from which its pairs or its duplicates are read as records."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from dmtool.engine import Array, Engine, Stored, spans
from dmtool.io import TASK_ROWS, Records, Table
from dmtool.jobs.lsh.corpus import Corpus
from dmtool.jobs.lsh.index import SavedIndex
from dmtool.jobs.lsh.many_pairs import warn_if_many, warn_if_tasks_give_many
from dmtool.jobs.lsh.matchers import ListedPairs, Matcher, PairSource, Recall
from dmtool.jobs.lsh.names import ItemNames, names_of
from dmtool.jobs.lsh.settings import MARK_FIELD, Measure, Settings
from dmtool.jobs.lsh.statistics import PairStatistics
from dmtool.pairs.links import link_best_first
from dmtool.pairs.matches import Matches, StoredMatches

if TYPE_CHECKING:
    from dmtool.features.embedding.run import Embedded

# This is the replacement of an item that is kept.
NOT_REPLACED = -1


@dataclass
class Search:
    """A search whose sides have been read. Its results lie in scratch, and can be read while the engine runs.

    Attributes:
        corpus: The input.
        other: The side from --against, or the candidates among an index's documents, or None.
        measure: The measure of similarity.
        matcher: What gives the pairs and the duplicates.
        index: The index of earlier batches, if there is one.
        recall: For vectors, what share of the pairs is found.
        statistics: The statistics of the pairs or the duplicates that have been read so far.
        links: The one-to-one links, if those are what is wanted of the pairs.
        embedded: With --embed, the vectors of all the sides' texts.
    """

    corpus: Corpus
    other: Corpus | None
    measure: Measure
    matcher: Matcher
    index: SavedIndex | None = None
    recall: Recall | None = None
    statistics: PairStatistics = field(default_factory=PairStatistics)
    links: Matches | None = None
    embedded: "Embedded | None" = None

    @property
    def engine(self) -> Engine:
        return self.corpus.scan.engine

    @property
    def settings(self) -> Settings:
        return self.corpus.settings

    @property
    def corpora(self) -> list[Corpus]:
        """The input, and any other side."""
        return [self.corpus] if self.other is None else [self.corpus, self.other]

    @property
    def against(self) -> Corpus | None:
        """The other side, if it came from --against."""
        return self.other if self.index is None else None

    @property
    def names(self) -> list[ItemNames]:
        """The names of the items of each side."""
        return [corpus.names for corpus in self.corpora]

    def narrow_to_links(self) -> None:
        """Give each item at most one partner, the best matches first. From now on, `pairs` gives only those."""
        item_count = max(corpus.items.stop for corpus in self.corpora)
        self.links = link_best_first(
            self.engine, self.matcher.similar_pairs, self.matcher.tasks(), item_count
        )

    def pairs(self, digits: int | None = None) -> Records:
        """Return every pair, in input order, with its similarity rounded to `digits` places if that is given.

        The pairs are found as they are read, so they stream out however many there are.
        """
        source = self.matcher if self.links is None else ListedPairs(self.links.store(self.engine.scratch))
        make_table = partial(_pair_table, source, self.names, self.measure, digits)
        tasks = source.tasks()
        warn_if_tasks_give_many(self.engine, source, tasks)
        return Records(make_table, tasks, "Checking", self._count_pairs)

    def _count_pairs(self, statistics: PairStatistics) -> None:
        self.statistics.add(statistics)
        warn_if_many(self.engine, self.statistics.count)

    @cached_property
    def duplicates(self) -> Matches:
        """A pair for each item that a clean corpus drops, with its keeper first."""
        return self.matcher.duplicates(self.engine)

    def clusters(self) -> Records:
        """Return the name of each dropped item, after that of its keeper."""
        stored = self.duplicates.store(self.engine.scratch)
        return Records(partial(_cluster_table, self.names, stored), stored.tasks())

    def cluster_sizes(self) -> Array:
        """Return the number of items in each group of duplicates, its keeper included."""
        _, dropped_counts = np.unique(self.duplicates.firsts, return_counts=True)
        return dropped_counts + 1

    def replacements(self) -> Stored:
        """Store, for each item up to the input's last, the item that replaces it or else NOT_REPLACED."""
        replacements = np.full(self.corpus.items.stop, NOT_REPLACED, np.int32)
        replacements[self.duplicates.seconds] = self.duplicates.firsts
        return self.engine.scratch.store(replacements)[0]

    def marks(self) -> Records:
        """Return the name of every input item, and that of the one that replaces it."""
        make_table = partial(_mark_table, self.names, self.replacements())
        return Records(make_table, spans(len(self.corpus.items), *TASK_ROWS))

    def name_and_text(self, item: int) -> tuple[str, str]:
        """Return the name and the text of an item of either side."""
        return self.corpus_of(item).name_and_text(item)

    def corpus_of(self, item: int) -> Corpus:
        """Return the side that an item is on."""
        return next(corpus for corpus in self.corpora if item in corpus.items)

    @property
    def compares_pictures(self) -> bool:
        return self.corpus.fields.source is not None


def _pair_table(
    source: PairSource, names: Sequence[ItemNames], measure: Measure, digits: int | None, task: slice
) -> tuple[Table, PairStatistics]:
    matches = source.similar_pairs(task)
    table = {
        "id_a": names_of(names, matches.firsts),
        "id_b": names_of(names, matches.seconds),
        measure: matches.similarities if digits is None else matches.similarities.round(digits),
    }
    return table, PairStatistics.of(matches)


def _cluster_table(names: Sequence[ItemNames], stored: StoredMatches, span: slice) -> tuple[Table, None]:
    duplicates = stored.load(span)
    table = {"kept_id": names_of(names, duplicates.firsts), "member_id": names_of(names, duplicates.seconds)}
    return table, None


def _mark_table(names: Sequence[ItemNames], replacements: Stored, span: slice) -> tuple[Table, None]:
    # NOT_REPLACED is the number of no item, so a kept item gets an empty name.
    marks = names_of(names, replacements[span].load()).tolist()
    table = {
        "id": names_of(names, np.arange(span.start, span.stop)),
        MARK_FIELD: [mark or None for mark in marks],
    }
    return table, None
