"""The job: find the similar items within a corpus, between two, or between a batch and an index of earlier ones."""

from collections.abc import Callable
from functools import partial

from dmtool.engine import Engine
from dmtool.errors import require
from dmtool.io.scan import Scan
from dmtool.jobs.lsh.buckets import bucket_by_bands, link_items
from dmtool.jobs.lsh.checks import JaccardMatcher
from dmtool.jobs.lsh.containment import find_inclusions
from dmtool.jobs.lsh.corpus import Corpus, priorities_of, require_shingled_alike
from dmtool.jobs.lsh.crowds import merge_large_buckets, sketch_crowds
from dmtool.jobs.lsh.formats import holds_shingles
from dmtool.jobs.lsh.index import SavedIndex
from dmtool.jobs.lsh.mapping import MappedBatch
from dmtool.jobs.lsh.matchers import Join
from dmtool.jobs.lsh.method import with_quicker_method
from dmtool.jobs.lsh.prefixes import bucket_by_prefixes
from dmtool.jobs.lsh.search import Search
from dmtool.jobs.lsh.sets import read_sets
from dmtool.jobs.lsh.settings import PAIR_OUTPUTS, Emit, Measure
from dmtool.jobs.lsh.sides import Side
from dmtool.jobs.lsh.signing import minhash
from dmtool.jobs.lsh.spelling import read_names
from dmtool.pairs.matches import StoredMatches


def find_near_duplicates(engine: Engine, side: Side) -> Search:
    """Find the records of one corpus whose Jaccard similarity reaches the threshold.

    MinHash (Broder, 1997) with banding proposes candidates. Each is then checked exactly, so no pair is false.
    """
    (side,) = with_quicker_method(engine, [side])
    corpus = Corpus.of(minhash(engine, side), side.settings)
    matcher = match_by_jaccard(engine, [corpus], Join(queries=corpus.items, targets=corpus.items))
    return Search(corpus, None, "jaccard", matcher)


def match_by_jaccard(engine: Engine, corpora: list[Corpus], join: Join) -> JaccardMatcher:
    """Bring together the signed items that may be alike, and prepare their exact check.

    Args:
        engine: Runs the tasks.
        corpora: The sides, which have been signed, in the order of their items.
        join: Which items look for which.
    """
    require_shingled_alike(corpora)
    settings = corpora[-1].settings
    blocks = [block for corpus in corpora for block in corpus.blocks]

    # Items that agree on a band are candidates, and only their shingles are read again.
    by_bands = bucket_by_bands(engine, blocks, join, is_exact=settings.exact)
    sets = read_sets(engine, blocks, by_bands.is_candidate)

    # A crowded bucket would have too many pairs. Its items meet by their rarest shingles instead, and where even those
    # leave large buckets, sketches rule most pairs out.
    by_prefixes = bucket_by_prefixes(engine, sets, by_bands.is_crowded, join, settings.least_similarity)
    crowd_buckets = merge_large_buckets(engine, by_prefixes, join.item_count)
    sketches = sketch_crowds(engine, crowd_buckets, sets, by_bands.is_crowded, settings)

    graph = link_items(engine, by_bands.buckets + crowd_buckets, join.item_count)
    names = read_names(engine, blocks, by_bands.is_candidate) if settings.preset == "names" else None
    return JaccardMatcher(graph, sets, sketches, settings, join, priorities_of(engine, corpora), names)


def find_similar(
    engine: Engine, side: Side, other: Side | None, index: SavedIndex | None, emit: Emit
) -> Search:
    """Run the search that suits the measure and the sides.

    Args:
        engine: Runs the tasks.
        side: The input.
        other: What the input is matched with instead of itself, if anything.
        index: Earlier batches that the input is matched with as well as itself, if any.
        emit: What will be asked of the search. A keeper for each duplicate takes less work than every pair.
    """
    wants_all_pairs = emit in PAIR_OUTPUTS
    if side.settings.preset == "records":
        return _by_tfidf(engine, side, other, emit)
    if side.settings.compares_vectors:
        return _by_cosine(engine, side, other, wants_all_pairs=wants_all_pairs)
    if index is not None:
        return _with_index(engine, side, index, wants_all_pairs=wants_all_pairs)
    if other is None:
        return find_near_duplicates(engine, side)

    measure = side.settings.measure or _default_measure_against(side, emit)
    if measure == "jaccard":
        return _against_by_jaccard(engine, side, other, wants_all_pairs=wants_all_pairs)
    corpus, other_corpus, matcher = find_inclusions(
        engine, side, other, measure, wants_all_pairs=wants_all_pairs
    )
    require_shingled_alike([corpus, other_corpus])
    return Search(corpus, other_corpus, measure, matcher)


def _default_measure_against(side: Side, emit: Emit) -> Measure:
    """Return the measure for two sides.

    Lists of shingles, the strings of --preset names, and records that are to be linked are compared whole. Of two other
    texts, either may hold the other. But to drop texts, the wrong direction would keep leaks or delete good documents,
    so the user must choose.
    """
    if holds_shingles(side.schema.format) or side.settings.preset or emit == "links":
        return "jaccard"
    require(
        emit in PAIR_OUTPUTS,
        "dropping texts with --against needs --measure: contains drops the records that hold one of the other side, "
        "as for a training set; within drops those that lie in one, as for a test set; jaccard drops whole copies",
    )
    return "overlap"


def _against_by_jaccard(engine: Engine, side: Side, other: Side, *, wants_all_pairs: bool) -> Search:
    """Find the pairs of one record of each side whose Jaccard similarity reaches the threshold."""
    side, other = with_quicker_method(engine, [side, other])
    (corpus, other_corpus), join = _read_sides(partial(minhash, engine), side, other)
    if not wants_all_pairs:
        # In cleaning, each query that is kept claims its matches. Only the input's items may be dropped, so the queries
        # are those of the other side.
        join = Join(queries=other_corpus.items, targets=corpus.items)
    return Search(corpus, other_corpus, "jaccard", match_by_jaccard(engine, [corpus, other_corpus], join))


def _with_index(engine: Engine, side: Side, index: SavedIndex, *, wants_all_pairs: bool) -> Search:
    """Match a batch with itself, and with those of an index's documents that share a band with it.

    The earlier documents are numbered first, as they would be in one run over all the batches.
    """
    batch = minhash(engine, side)
    saved_side = index.candidates(batch, with_duplicates=wants_all_pairs)
    earlier = Corpus.of(minhash(engine, saved_side), saved_side.settings)
    corpus = Corpus.of(
        batch, side.settings, first_item=earlier.items.stop, first_position=index.first_position
    )
    index.require_same_format(corpus)

    # Every item looks for matches, but only in the new batch, so two earlier documents are never paired again.
    join = Join(queries=range(corpus.items.stop), targets=corpus.items)
    return Search(corpus, earlier, "jaccard", match_by_jaccard(engine, [earlier, corpus], join), index)


def _by_tfidf(engine: Engine, side: Side, other: Side | None, emit: Emit) -> Search:
    """Find the records whose tf-idf vectors of n-grams reach the threshold, by an index of their rarest n-grams."""
    # A run on documents should not wait for these kernels.
    from dmtool.jobs.lsh.tfidf.matcher import TfidfMatcher, find_all_pairs, find_links
    from dmtool.jobs.lsh.tfidf.vectors import count_grams, weigh_grams

    corpora, join = _read_sides(partial(count_grams, engine), side, other)
    require_shingled_alike(corpora)
    vectors = weigh_grams(engine, [block for corpus in corpora for block in corpus.blocks])

    threshold = side.settings.least_similarity
    if emit == "links":
        pairs = find_links(engine, vectors, join, threshold)
    elif emit in PAIR_OUTPUTS:
        pairs = find_all_pairs(engine, vectors, join, threshold)
    else:
        pairs = StoredMatches.of([])
    priorities = priorities_of(engine, corpora)
    matcher = TfidfMatcher(pairs, vectors, join, threshold, priorities, side.settings.transitive)
    return Search(corpora[0], corpora[1] if other else None, "cosine", matcher)


def _read_sides(
    read: Callable[[Side], Scan[MappedBatch]], side: Side, other: Side | None
) -> tuple[list[Corpus], Join]:
    """Read the input and any other side. The input's items look for those of the other side, or else for each other."""
    corpora = [Corpus.of(read(side), side.settings)]
    if other is not None:
        corpora.append(Corpus.of(read(other), other.settings, first_item=corpora[0].items.stop))
    return corpora, Join(queries=corpora[0].items, targets=corpora[-1].items)


def _by_cosine(engine: Engine, side: Side, other: Side | None, *, wants_all_pairs: bool) -> Search:
    """Find the vectors whose cosine reaches the threshold, by an inverted file and an exact check."""
    # These bring in k-means, which a run on text should not wait for.
    from dmtool.features.embedding.source import Embedding
    from dmtool.jobs.lsh.cosine.inverted_file import build_inverted_file
    from dmtool.jobs.lsh.cosine.matcher import CosineMatcher
    from dmtool.jobs.lsh.cosine.read import embed_corpora, matrix_of, read_vectors

    settings = side.settings
    embedding = Embedding.open(settings.embed, settings.embed_cache) if settings.embed else None
    corpora, join = _read_sides(partial(read_vectors, engine), side, other)
    embedded = embed_corpora(engine, embedding, corpora) if embedding else None
    matrix = embedded.matrix if embedded else matrix_of(engine.scratch, corpora)
    priorities = priorities_of(engine, corpora)
    inverted_file, recall = build_inverted_file(engine, matrix, join, settings, priorities)
    matcher = CosineMatcher.search(
        engine,
        inverted_file,
        len(join.queries),
        is_transitive=settings.transitive,
        wants_all_pairs=wants_all_pairs,
    )
    return Search(
        corpora[0], corpora[1] if other else None, "cosine", matcher, recall=recall, embedded=embedded
    )
