"""What a search found: its pairs and duplicates as records, and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, spans
from dmtool.io import TASK_ROWS, Reading, Records, Table
from dmtool.jobs.lsh.checks import Matcher, Matches, Recall
from dmtool.jobs.lsh.containment import Inclusions
from dmtool.jobs.lsh.corpus import Corpus, Names, names_of
from dmtool.jobs.lsh.documents import roles_in
from dmtool.jobs.lsh.index import Index
from dmtool.jobs.lsh.records import KEPT, Verdicts
from dmtool.jobs.lsh.settings import COSINE_RECALL, MARK, TARGET_RECALL, Measure, Settings

SIMILARITY_BINS = 100
SAMPLE_PAIRS = 8
LONGER = 1.5

Sample = tuple[int, int, float]


@dataclass(frozen=True)
class Summary:
    items: int
    against_items: int | None
    indexed_items: int | None
    rerun: bool | None
    pairs: int
    empty: int
    skipped: int
    measure: str
    threshold: float
    bands: int | None
    rows: int | None
    recall_at_threshold: float
    measured_recall: float | None
    sampled_pairs: int | None
    format: str
    unit: str | None
    ngram: int | None
    preset: str | None


@dataclass(frozen=True)
class Cleaning:
    kept: int
    dropped: int
    clusters: int


@dataclass(frozen=True)
class Update:
    added: int


@dataclass
class Findings:
    """How many pairs there are of each whole per cent, and a few of them."""

    histogram: Array = field(default_factory=lambda: np.zeros(SIMILARITY_BINS + 1, np.int64))
    samples: list[Sample] = field(default_factory=list)

    @classmethod
    def of(cls, matches: Matches) -> "Findings":
        """The least alike of the first few show best where the threshold lies."""
        bins = (matches.similarities * SIMILARITY_BINS + 1e-9).astype(int)
        places = np.unique(matches.firsts[:1000], return_index=True)[1]
        places = places[matches.similarities[places].argsort(kind="stable")[:SAMPLE_PAIRS]]
        samples = list(zip(*(column[places].tolist() for column in matches), strict=True))
        return cls(np.bincount(bins, minlength=SIMILARITY_BINS + 1), samples)

    def add(self, more: "Findings") -> None:
        self.histogram += more.histogram
        self.samples = (self.samples + more.samples)[:SAMPLE_PAIRS]


@dataclass
class Search:
    """Its findings grow as its pairs are read."""

    corpus: Corpus
    other: Corpus | None  # What it is held against, or the candidates from an index.
    measure: Measure
    matcher: Matcher
    index: Index | None = None
    recall: Recall | None = None  # For vectors.
    findings: Findings = field(default_factory=Findings)

    @property
    def engine(self) -> Engine:
        return self.corpus.scan.engine

    @property
    def settings(self) -> Settings:
        return self.corpus.settings

    @property
    def sides(self) -> list[Corpus]:
        return [self.corpus] if self.other is None else [self.corpus, self.other]

    @property
    def names(self) -> list[Names]:
        return [side.names for side in self.sides]

    @property
    def against(self) -> Corpus | None:
        return self.other if self.index is None else None

    def pairs(self, digits: int | None = None) -> Records:
        """In input order, and in tasks of about equal work, so that pairs stream out however many there are."""
        check = partial(_pairs, self.matcher, self.names, self.measure, digits)
        return Records(check, self.matcher.tasks(), "Checking", self.findings.add)

    @cached_property
    def duplicates(self) -> Matches:
        """Kept items, the ones that they replace, and their similarities."""
        return self.matcher.duplicates(self.engine)

    def clean(self) -> Cleaning:
        """Counts the duplicates as the run's pairs."""
        self.findings = Findings.of(self.duplicates)
        dropped = len(self.duplicates.seconds)
        return Cleaning(len(self.corpus.items) - dropped, dropped, len(self.cluster_sizes()))

    def clusters(self) -> Records:
        kept, members = self.engine.scratch.store(*self.duplicates[:2])
        return Records(partial(_clusters, self.names, kept, members), spans(len(kept), *TASK_ROWS))

    def marks(self) -> Records:
        """Each item's id, and that of the one that replaces it."""
        return Records(partial(_marks, self.names, self.keepers()), spans(len(self.corpus.items), *TASK_ROWS))

    def keepers(self) -> Stored:
        """For each item, the one that replaces it, or KEPT."""
        keepers = np.full(self.corpus.items.stop, KEPT, np.int32)
        keepers[self.duplicates.seconds] = self.duplicates.firsts
        return self.engine.scratch.store(keepers)[0]

    def cluster_sizes(self) -> Array:
        return np.unique(self.duplicates.firsts, return_counts=True)[1] + 1

    def update_index(self, keeps_duplicates: bool) -> Update | None:
        """Ready for the index's `commit`."""
        if self.index is None or not self.index.is_updated:
            return None
        return Update(self.index.add(self.corpus, self.duplicates.seconds, keeps_duplicates))

    def samples(self) -> list[Sample]:
        return (
            Findings.of(self.matcher.shown) if isinstance(self.matcher, Inclusions) else self.findings
        ).samples

    def describe(self, item: int) -> tuple[str, str]:
        """Its id and its text."""
        return next(side for side in self.sides if item in side.items).describe(item)

    def readings(self) -> dict[str, Reading]:
        return {
            kind: side.scan.reading(roles_in(side.scan.reading({}).schema, side.settings))
            for kind, side in (("input", self.corpus), ("against", self.against))
            if side
        }

    def summary(self) -> Summary:
        settings, corpus, against = self.settings, self.corpus, self.against
        banding = None if settings.exact or self.measure != "jaccard" else settings.banding
        unit, ngram = (None, None) if corpus.format == "shingles" or self.recall else settings.shingling()
        return Summary(
            items=len(corpus.items),
            against_items=len(against.items) if against else None,
            indexed_items=None if self.index is None else self.index.documents,
            rerun=None if self.index is None else self.index.is_rerun,
            pairs=int(self.findings.histogram.sum()),
            empty=sum(part.empty for part in corpus.scan.parts),
            skipped=sum(side.scan.skipped for side in self.sides),
            measure=self.measure,
            threshold=settings.least_similarity,
            bands=banding.bands if banding else None,
            rows=banding.rows if banding else None,
            recall_at_threshold=banding.recall(settings.least_similarity)
            if banding
            else (self.recall or Recall()).at_threshold,
            measured_recall=self.recall.measured if self.recall else None,
            sampled_pairs=self.recall.pairs if self.recall else None,
            format=corpus.format,
            unit=unit,
            ngram=ngram,
            preset=settings.preset,
        )

    def notes(self) -> list[str]:
        summary, settings, notes = self.summary(), self.settings, []
        if summary.against_items == 0:
            notes.append("--against has no items, so nothing could match.")
        if self.recall:
            empty = [f"Vectors that are empty or all zeros match nothing: {summary.empty:,}."] * bool(
                summary.empty
            )
            is_low = (self.recall.measured or 1) < COSINE_RECALL
            return (
                notes
                + empty
                + [f"Only {self.recall.measured or 0:.1%} of a sample's pairs were found; --exact finds all."]
                * is_low
            )
        if summary.empty == summary.items > 0:
            notes.append("No item has any shingles. Is --format right?")
        if round(summary.recall_at_threshold, 3) < TARGET_RECALL:
            notes.append(
                f"This banding finds {summary.recall_at_threshold:.1%} of the pairs at the threshold; "
                f"without --bands and --rows, dmtool finds {TARGET_RECALL:.1%}."
            )
        if self.measure != "jaccard" and (settings.bands or settings.rows):
            notes.append(f"--measure {self.measure} misses no pair, and uses no --bands or --rows.")
        if self.index is not None and self.index.is_rerun:
            notes.append(
                f"{self.index.name} has this batch already, so it was matched only with the ones before it."
            )
        if (
            self.measure == "within"
            and not settings.measure
            and _mean_size(self.corpus) > LONGER * _mean_size(self.sides[1]) > 0
        ):
            notes.append(
                "The input's records are the longer ones. To find those that hold another, give --measure contains."
            )
        if self.index is not None and "duplicates" in vars(self) and (resent := self._resent()):
            notes.append(f"{resent:,} of the duplicates have the id of their match, in an earlier batch.")
        return notes + self._notes_on_short_records()

    def _resent(self) -> int:
        kept, dropped = (
            items[self.duplicates.firsts < self.corpus.items.start] for items in self.duplicates[:2]
        )
        return int((names_of(self.names, kept).hashes() == names_of(self.names, dropped).hashes()).sum())

    def _notes_on_short_records(self) -> list[str]:
        side = self.other if self.measure == "contains" and self.other else self.corpus
        short, empty = (sum(getattr(part, name) for part in side.scan.parts) for name in ("short", "empty"))
        unit, n = self.settings.shingling()
        problem = f"shorter than a shingle of {n} {'words' if unit == 'word' else 'characters'}"
        if 2 * short > len(side.items) - empty and not self.settings.preset:
            return [
                f"Most records are {problem}, and match only their like. For names or titles, give --preset names."
            ]
        if short and self.measure != "jaccard":
            return [
                f"{short:,} of the records looked for are {problem}, and are not found in longer ones; see --ngram."
            ]
        return []


def _mean_size(side: Corpus) -> float:
    return sum(part.shingles for part in side.scan.parts) / max(len(side.items), 1)


def _pairs(
    matcher: Matcher, names: Sequence[Names], measure: Measure, digits: int | None, task: slice
) -> tuple[Table, Findings]:
    found = matcher.similar_pairs(task)
    values = found.similarities if digits is None else found.similarities.round(digits)
    table = {"id_a": names_of(names, found.firsts), "id_b": names_of(names, found.seconds), measure: values}
    return table, Findings.of(found)


def _clusters(names: Sequence[Names], kept: Stored, members: Stored, span: slice) -> tuple[Table, None]:
    return {
        "kept_id": names_of(names, kept[span].load()),
        "member_id": names_of(names, members[span].load()),
    }, None


def _marks(names: Sequence[Names], keepers: Stored, span: slice) -> tuple[Table, None]:
    marks = Verdicts(keepers, names, "").marks(keepers[span].load()).tolist()
    return {
        "id": names_of(names, np.arange(span.start, span.stop)),
        MARK: [mark or None for mark in marks],
    }, None
