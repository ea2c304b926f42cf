"""What a run says for itself: its figures, its notes and its closing sentence."""

import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from dmtool.errors import Doubt
from dmtool.io import Reading
from dmtool.jobs.lsh.banding import TARGET_RECALL, Banding
from dmtool.jobs.lsh.containment import ContainmentMatcher
from dmtool.jobs.lsh.corpus import Corpus
from dmtool.jobs.lsh.formats import holds_shingles
from dmtool.jobs.lsh.many_pairs import CLUSTERS_ADVICE, MANY_PAIRS
from dmtool.jobs.lsh.matchers import Recall
from dmtool.jobs.lsh.names import names_of
from dmtool.jobs.lsh.search import Search
from dmtool.jobs.lsh.settings import COSINE_RECALL
from dmtool.jobs.lsh.trimming.figures import Trimming
from dmtool.jobs.lsh.truth import Truth, TruthScores
from dmtool.outcome import Outcome
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.jobs.lsh.trimming.run import TrimmedCorpus
    from dmtool.report import Page


@dataclass(frozen=True)
class Summary:
    """The figures of every run. One that does not apply to a run is None.

    Attributes:
        items: The input's good records.
        against_items: The good records of --against.
        indexed_items: The earlier documents of the index that the input was matched with.
        batch: What the index calls this batch.
        rerun: Whether the index had this batch already.
        replaced: Whether it takes the place of another version of itself.
        pairs: The pairs or the links that were found, or when cleaning the items that were dropped.
        empty: The input's items that have no shingle, or a vector of zeros.
        skipped: The bad records of all the sides.
        measure: The measure of similarity.
        threshold: The least similarity of a pair.
        bands: The bands of a MinHash signature.
        rows: The values in each band.
        recall_at_threshold: The chance that a pair just at the threshold is found.
        measured_recall: For vectors, the share of a sample's pairs that was found.
        sampled_pairs: The pairs in that sample.
        format: The input's format.
        unit: What a shingle of text is made of.
        ngram: How many of those a shingle has.
        preset: The preset that was used.
        embed: The embedding that was used.
    """

    items: int
    against_items: int | None
    indexed_items: int | None
    batch: str | None
    rerun: bool | None
    replaced: bool | None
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
    embed: str | None


@dataclass(frozen=True)
class Cleaning:
    """The figures of a run that drops duplicates: the items kept and dropped, and the groups of duplicates."""

    kept: int
    dropped: int
    clusters: int


@dataclass(frozen=True)
class IndexUpdate:
    """The figure of a run with --update: the documents that it adds to the index."""

    added: int


@dataclass(frozen=True)
class RunFacts:
    """All that a run's outcome is made from, once somebody asks for it. Only its charts need the engine.

    Attributes:
        search: The search, whose pairs or duplicates have been read.
        is_cleaning: Whether it was the duplicates.
        update: What is added to the index, if that is updated.
        scores: How the pairs compare with the known ones, if any were given.
        sent_again: How many duplicates have the same id as their match in an earlier batch.
        trimmed: What --trim has cut, if it was given.
    """

    search: Search
    is_cleaning: bool
    update: IndexUpdate | None
    scores: TruthScores | None
    sent_again: int
    trimmed: "TrimmedCorpus | None"

    @classmethod
    def gather(
        cls,
        search: Search,
        *,
        is_cleaning: bool,
        added: int | None,
        truth: Truth | None,
        trimmed: "TrimmedCorpus | None",
    ) -> "RunFacts":
        """Note all that depends on scratch. `added` counts the documents that an update of the index takes."""
        # A run that only lists pairs has not found its duplicates, and a note is not worth finding them for.
        knows_duplicates = is_cleaning or added is not None
        return cls(
            search,
            is_cleaning,
            update=None if added is None else IndexUpdate(added),
            scores=truth.scores() if truth else None,
            sent_again=_count_sent_again(search) if search.index and knows_duplicates else 0,
            trimmed=trimmed,
        )


def outcome_of(facts: RunFacts) -> Outcome:
    """Return a run's closing sentence, figures and notes, and what draws its report."""
    search = facts.search
    summary = summary_of(search)
    trimming = facts.trimmed.figures if facts.trimmed else None
    cleaning = _cleaning_of(search, trimming) if facts.is_cleaning else None
    notes = notes_on(search, facts.sent_again)
    if not facts.is_cleaning and summary.pairs >= MANY_PAIRS:
        notes.append(CLUSTERS_ADVICE)
    return Outcome.of(
        _closing_sentence(summary, cleaning, trimming, "pair" if search.links is None else "link"),
        summary,
        cleaning,
        trimming,
        facts.update,
        facts.scores,
        notes=notes,
        read_as={"input": _reading_of(search.corpus), "against": _reading_of(search.against)},
        draw=partial(_draw, facts),
    )


def _draw(facts: RunFacts, page: "Page") -> None:
    from dmtool.jobs.lsh.report import draw  # Matplotlib is slow to import.

    draw(page, facts.search, facts.trimmed)


def summary_of(search: Search) -> Summary:
    """Return the figures of a search whose pairs or duplicates have been read."""
    settings = search.settings
    corpus = search.corpus
    banding = banding_of(search)
    if banding:
        recall_at_threshold = banding.recall(settings.least_similarity)
    else:
        recall_at_threshold = (search.recall or Recall()).at_threshold
    unit, ngram = settings.shingling() if compares_ngrams(search) else (None, None)
    return Summary(
        items=len(corpus.items),
        against_items=len(search.against.items) if search.against else None,
        indexed_items=search.index.earlier_documents if search.index else None,
        batch=search.index.batch_name if search.index else None,
        rerun=search.index.is_rerun if search.index else None,
        replaced=search.index.replaced is not None if search.index else None,
        pairs=search.statistics.count,
        empty=_empty_items(search),
        skipped=sum(side.scan.skipped for side in search.corpora),
        measure=search.measure,
        threshold=settings.least_similarity,
        bands=banding.bands if banding else None,
        rows=banding.rows if banding else None,
        recall_at_threshold=recall_at_threshold,
        measured_recall=search.recall.measured if search.recall else None,
        sampled_pairs=search.recall.sampled_pairs if search.recall else None,
        format=corpus.schema.format.name,
        unit=unit,
        ngram=ngram,
        preset=settings.preset,
        embed=os.fspath(settings.embed) if settings.embed else None,
    )


def banding_of(search: Search) -> Banding | None:
    """Return the banding that a search used, if it used one."""
    if search.measure != "jaccard" or search.settings.exact:
        return None
    return search.settings.banding


def compares_ngrams(search: Search) -> bool:
    """Return whether a search made shingles of text, and was not given shingles or vectors."""
    return not search.settings.compares_vectors and not holds_shingles(search.corpus.schema.format)


def _count_sent_again(search: Search) -> int:
    """Return how many duplicates have the same id as their match in an earlier batch of the index."""
    duplicates = search.duplicates
    of_earlier_batches = duplicates[duplicates.firsts < search.corpus.items.start]
    kept_ids = names_of(search.names, of_earlier_batches.firsts)
    dropped_ids = names_of(search.names, of_earlier_batches.seconds)
    return int((kept_ids.hashes() == dropped_ids.hashes()).sum())


def notes_on(search: Search, sent_again: int = 0) -> list[str]:
    """Return whatever else the user should know. `sent_again` is as in `RunFacts`."""
    summary = summary_of(search)
    if search.settings.compares_vectors:
        return _notes_on_vectors(search, summary)

    settings = search.settings
    notes: list[str] = []
    if round(summary.recall_at_threshold, 3) < TARGET_RECALL:
        notes.append(
            Doubt(
                f"This banding finds {summary.recall_at_threshold:.1%} of the pairs at the threshold; "
                f"without --bands and --rows, dmtool finds {TARGET_RECALL:.1%}."
            )
        )
    if search.measure != "jaccard" and (settings.bands or settings.rows):
        notes.append(f"--measure {search.measure} misses no pair, and uses no --bands or --rows.")
    if search.index:
        notes += search.index.notes()
    if sent_again:
        notes.append(f"{sent_again:,} of the duplicates have the id of their match, in an earlier batch.")
    return notes + _notes_on_short_records(search)


def _notes_on_vectors(search: Search, summary: Summary) -> list[str]:
    notes: list[str] = []
    if search.embedded:
        notes += search.embedded.notes
    elif summary.empty:
        empty = (
            "Pictures that are missing or of one flat colour"
            if search.compares_pictures
            else "Vectors that are empty or all zeros"
        )
        notes.append(Doubt(f"{empty} match nothing: {summary.empty:,}."))
    if summary.measured_recall is not None and summary.measured_recall < COSINE_RECALL:
        notes.append(
            Doubt(f"Only {summary.measured_recall:.1%} of a sample's pairs were found; --exact finds all.")
        )
    return notes


def _notes_on_short_records(search: Search) -> list[str]:
    """Warn of the records that are too short to match any but their like."""
    if isinstance(search.matcher, ContainmentMatcher):
        too_short = search.matcher.too_short
        if not too_short:
            return []
        return [Doubt(f"{too_short:,} of the records looked for are too short to be found in longer ones.")]

    corpus = search.corpus
    short = sum(batch.short_items for batch in corpus.scan.parts)
    if 2 * short <= len(corpus.items) - _empty_items(search) or search.settings.preset:
        return []
    unit, n = search.settings.shingling()
    units = "words" if unit == "word" else "characters"
    return [
        Doubt(
            f"Most records are shorter than a shingle of {n} {units}, and match only their like. "
            "For names, give --preset names, and for entries of a list, --preset records."
        )
    ]


def _empty_items(search: Search) -> int:
    if search.embedded:
        return int(search.embedded.is_zero[: len(search.corpus.items)].sum())
    return sum(batch.empty_items for batch in search.corpus.scan.parts)


def _cleaning_of(search: Search, trimming: Trimming | None) -> Cleaning:
    dropped = len(search.duplicates)
    if trimming:
        dropped += trimming.emptied_records
    return Cleaning(len(search.corpus.items) - dropped, dropped, len(search.cluster_sizes()))


def _reading_of(corpus: Corpus | None) -> Reading | None:
    if corpus is None:
        return None
    return corpus.scan.reading(corpus.fields.roles)


def _closing_sentence(
    summary: Summary, cleaning: Cleaning | None, trimming: Trimming | None, pair_noun: str
) -> str:
    items = counted(summary.items, "item")
    if cleaning:
        sentence = f"Kept {cleaning.kept:,} of {items}"
    else:
        sentence = f"Found {counted(summary.pairs, pair_noun)} among {items}"
    if summary.against_items:
        sentence += f", matched with {counted(summary.against_items, 'other one')}"
    elif summary.indexed_items:
        sentence += f", matched with {counted(summary.indexed_items, 'earlier one')}"
    if trimming:
        sentence += f", and {trimming.describe()}"
    return f"{sentence}."
