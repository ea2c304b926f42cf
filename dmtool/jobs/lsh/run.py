"""The job: sign every item, bring together those that share a band, and check them exactly."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, spans
from dmtool.errors import require
from dmtool.io import TASK_ROWS, Input, Reading, Records, Table
from dmtool.jobs.lsh.buckets import Join, bucket_by_bands, link
from dmtool.jobs.lsh.checks import Checker, Matches
from dmtool.jobs.lsh.crowds import thin_crowds
from dmtool.jobs.lsh.documents import roles_in
from dmtool.jobs.lsh.prefixes import bucket_by_prefixes
from dmtool.jobs.lsh.sets import read_sets
from dmtool.jobs.lsh.settings import DEFAULT_NGRAM, TARGET_RECALL, Emit, Settings
from dmtool.jobs.lsh.signing import Corpus, Names, sign
from dmtool.options import Options

MAX_ITEMS = 2**30 - 1
SIMILARITY_BINS = 100
SAMPLE_PAIRS = 8


def search(
    engine: Engine, inputs: Input, against: Input | None, options: Options, settings: Settings, emit: Emit
) -> "Search":
    """Items are numbered through the input, and then through the collection that it is held against."""
    require(not (against and settings.transitive), "--transitive cannot be used with --against")
    corpus = sign(engine, inputs, options, settings, keeps_records=emit == "unique")
    other = sign(engine, against, options, settings, corpus.items.stop) if against else corpus
    sides = [corpus, other] if against else [corpus]
    _check_inputs(sides, settings, needs_ids=emit != "unique")
    # For pairs, each input item looks for later ones. For cleaning, each kept item looks for those that it replaces.
    join = Join(corpus.items, other.items) if emit in ("pairs", "course") else Join(other.items, corpus.items)
    blocks = [block for side in sides for block in side.blocks]

    buckets, candidates, crowded = bucket_by_bands(engine, blocks, join, settings.exact)
    sets = read_sets(engine, blocks, candidates, settings)
    crowds = bucket_by_prefixes(engine, sets, crowded, join, settings.threshold)
    crowd_buckets, sketches = thin_crowds(engine, crowds, sets, settings.threshold)
    links = link(engine, buckets + crowd_buckets, join.items)
    return Search(engine, settings, corpus, other, Checker(links, sets, sketches, settings, join))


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


@dataclass
class Findings:
    """How alike the pairs are, and a few of them."""

    histogram: Array = field(
        default_factory=lambda: np.zeros(SIMILARITY_BINS + 1, np.int64)
    )  # By whole per cent.
    samples: list[tuple[int, int, float]] = field(default_factory=list)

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
    """The candidates, ready to be checked. Its findings grow as they are."""

    engine: Engine
    settings: Settings
    corpus: Corpus
    other: Corpus  # The same, but with --against.
    checker: Checker
    findings: Findings = field(default_factory=Findings)

    def pairs(self, digits: int | None = None) -> Records:
        """In input order, and in tasks of about equal work, so that pairs stream out however many there are."""
        check = partial(_pairs, self.checker, self.corpus.names, self.other.names, digits)
        return Records(check, self.checker.tasks(), "Checking", self.findings.add)

    @cached_property
    def duplicates(self) -> Matches:
        """Kept items, the ones that they replace, and their similarities."""
        return self.checker.duplicates(self.engine)

    def clean(self) -> Cleaning:
        """Counts the duplicates as the run's pairs."""
        self.findings = Findings.of(self.duplicates)
        dropped = len(self.duplicates.seconds)
        return Cleaning(len(self.corpus.items) - dropped, dropped, len(self.cluster_sizes()))

    def clusters(self) -> Records:
        kept, members = self.engine.scratch.store(*self.duplicates[:2])
        make = partial(_clusters, self.other.names, self.corpus.names, kept, members)
        return Records(make, spans(len(kept), *TASK_ROWS))

    def readings(self) -> dict[str, Reading]:
        scans = {"input": self.corpus.scan} | (
            {} if self.other is self.corpus else {"against": self.other.scan}
        )
        return {
            kind: scan.reading(roles_in(scan.reading({}).schema, self.settings))
            for kind, scan in scans.items()
        }

    def cluster_sizes(self) -> Array:
        return np.unique(self.duplicates.firsts, return_counts=True)[1] + 1

    def describe(self, item: int) -> tuple[str, str]:
        """Its id and its text."""
        side = self.corpus if item in self.corpus.items else self.other
        block, place = side.find(item)
        text = side.blocks[block].texts(self.settings, np.array([place])).raw(0)
        return side.names.of(np.array([item])).tolist()[0], text.decode(errors="replace")

    def summary(self) -> Summary:
        settings, banding, corpus = self.settings, self.settings.banding(), self.corpus
        is_against, is_text = self.other is not corpus, corpus.format != "shingles"
        return Summary(
            items=len(corpus.items),
            against_items=len(self.other.items) if is_against else None,
            pairs=int(self.findings.histogram.sum()),
            empty=sum(part.empty for part in corpus.scan.parts),
            skipped=corpus.scan.skipped + self.other.scan.skipped * is_against,
            threshold=settings.threshold,
            bands=None if settings.exact else banding.bands,
            rows=None if settings.exact else banding.rows,
            recall_at_threshold=1.0 if settings.exact else banding.recall(settings.threshold),
            format=corpus.format,
            unit=settings.unit or "word" if is_text else None,
            ngram=settings.ngram or DEFAULT_NGRAM if is_text else None,
        )

    def notes(self) -> list[str]:
        summary, notes = self.summary(), []
        if summary.empty == summary.items > 0:
            notes.append("No item has any shingles. Is --format right?")
        if summary.against_items == 0:
            notes.append("--against has no items, so nothing could match.")
        if round(summary.recall_at_threshold, 3) < TARGET_RECALL:
            notes.append(
                f"This banding finds {summary.recall_at_threshold:.1%} of the pairs at the threshold; "
                f"without --bands and --rows, dmtool finds {TARGET_RECALL:.1%}."
            )
        return notes


def _check_inputs(sides: list[Corpus], settings: Settings, needs_ids: bool) -> None:
    require(sides[-1].items.stop <= MAX_ITEMS, f"the input has more than the limit of {MAX_ITEMS:,} items")
    schemas = [block.split.schema for side in sides for block in side.blocks if len(block.signed)]
    lists = [schema.source for schema in schemas if schema.format == "shingles"]
    if lists:
        is_alone = len(lists) == len(schemas) and not (settings.ngram or settings.unit)
        require(
            is_alone,
            f"{lists[0]} reads as lists of shingles; if it holds documents, give --format text or lines",
        )
    for side in sides if needs_ids else ():
        side.refuse_repeated_ids()


def _pairs(
    checker: Checker, names: Names, other_names: Names, digits: int | None, items: slice
) -> tuple[Table, Findings]:
    found = checker.similar_pairs(items)
    jaccard = found.similarities if digits is None else found.similarities.round(digits)
    return {
        "id_a": names.of(found.firsts),
        "id_b": other_names.of(found.seconds),
        "jaccard": jaccard,
    }, Findings.of(found)


def _clusters(
    kept_names: Names, names: Names, kept: Stored, members: Stored, span: slice
) -> tuple[Table, None]:
    return {"kept_id": kept_names.of(kept[span].load()), "member_id": names.of(members[span].load())}, None
