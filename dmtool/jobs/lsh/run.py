"""The job: sign every item, bring together those that share a band, and check them exactly."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.engine import Engine, Stored
from dmtool.errors import require
from dmtool.io import Input, Schema, Split
from dmtool.io.scan import Scan
from dmtool.io.splits import PASSED_OVER
from dmtool.jobs.lsh.buckets import Join, bucket_by_bands, link
from dmtool.jobs.lsh.checks import Checker
from dmtool.jobs.lsh.containment import find_inclusions
from dmtool.jobs.lsh.corpus import Corpus, Mapped, map_shingles
from dmtool.jobs.lsh.crowds import thin_crowds
from dmtool.jobs.lsh.documents import Side, readable_twice, refuse_vectors_as_text, request_for, split_corpus
from dmtool.jobs.lsh.findings import Search
from dmtool.jobs.lsh.index import Index
from dmtool.jobs.lsh.prefixes import bucket_by_prefixes
from dmtool.jobs.lsh.sets import read_sets
from dmtool.jobs.lsh.settings import PAIRS, RECORDS, Emit, Settings
from dmtool.jobs.lsh.signing import sign
from dmtool.options import Options


def search(
    engine: Engine, inputs: Input, against: Input | None, options: Options, settings: Settings, emit: Emit,
    index: Index | None = None, written_as: str = "",
) -> Search:  # fmt: skip
    """`written_as` is the format that the output's name says, if it is to hold the input's records."""
    settings.check_use(emit, bool(against), index is not None)
    own, schema = _open(engine, inputs, options, settings, is_lazy=bool(against))
    own.settings.check_use(emit, bool(against), index is not None)
    is_other = written_as in ("parquet", "jsonl", "npy", "npz") or (
        written_as == "csv" and schema.format in ("parquet", "jsonl")
    )
    if schema.format == "npy":  # An array has no room for a mark, so `marked` is a table.
        is_other = emit == "unique" and written_as in ("parquet", "jsonl", "npz", "csv", "tsv", "txt")
        require(
            emit == "unique" or written_as != "npy",
            "--emit marked gives a table for an array; name it .tsv or .csv",
        )
    require(
        written_as == schema.format or not is_other,
        f"--emit {emit} keeps the input's format, which is {schema.format}, not {written_as}",
    )
    own = replace(own, needs_ids=emit != "unique", needs_digest=index is not None, is_marked=emit == "marked")
    other = None
    if against:
        other = replace(
            _open(engine, against, options, own.settings.for_other_side(), True)[0], needs_ids=own.needs_ids
        )
        require(
            other.settings.measure == own.settings.measure,
            "--against holds vectors, but the input is read as text; see --vector-field",
        )
    if own.settings.measure == "cosine":
        found = _by_cosine(engine, own, other, emit)
    elif other:
        found = _against(engine, own, other, schema, emit)
    elif index is not None:
        found = _with_index(engine, own, index, emit)
    else:
        corpus = Corpus.of(_signed(engine, own, emit in RECORDS), settings)
        found = Search(corpus, None, "jaccard", _checker(engine, [corpus], Join(corpus.items, corpus.items)))
    return found


def _by_cosine(engine: Engine, own: Side, other: Side | None, emit: Emit) -> Search:
    from dmtool.jobs.lsh.cosine.matcher import CosineMatcher
    from dmtool.jobs.lsh.cosine.read import matrix_of, read_side
    from dmtool.jobs.lsh.cosine.search import InvertedFile

    sides: list[Corpus] = []
    for side in filter(None, (own, other)):
        is_reread = (side is own and emit in RECORDS) or side.settings.text_field
        found = read_side(engine, readable_twice(engine, side, emit in RECORDS) if is_reread else side)
        sides.append(Corpus.of(found, side.settings, sides[0].items.stop if sides else 0))
    matrix = matrix_of(engine.scratch, sides)
    join, priorities = Join(sides[0].items, sides[-1].items), _priorities(engine, sides)
    file, recall = InvertedFile.build(engine, matrix, join, own.settings, priorities)
    matcher = CosineMatcher.of(engine, file, join.queries, own.settings.transitive, emit in PAIRS)
    return Search(sides[0], sides[1] if other else None, "cosine", matcher, recall=recall)


def _against(engine: Engine, own: Side, other: Side, schema: Schema, emit: Emit) -> Search:
    settings = own.settings
    measure = settings.measure or ("jaccard" if schema.format == "shingles" or settings.preset else "within")
    if measure != "jaccard":
        corpus, others, found = find_inclusions(
            engine, own, other, measure == "within", emit in PAIRS, emit in RECORDS
        )
        _check_formats([corpus, others])
        return Search(corpus, others, measure, found)
    corpus = Corpus.of(_signed(engine, own, emit in RECORDS), settings)
    others = Corpus.of(_signed(engine, other), other.settings, corpus.items.stop)
    # For pairs, each input item looks for later ones. For cleaning, each kept item looks for those that it replaces.
    join = Join(corpus.items, others.items) if emit in PAIRS else Join(others.items, corpus.items)
    return Search(corpus, others, measure, _checker(engine, [corpus, others], join))


def _with_index(engine: Engine, own: Side, index: Index, emit: Emit) -> Search:
    """The earlier documents that may match come first, as they would in one run over all the batches."""
    batch, plain = _signed(engine, own, emit in RECORDS), own.settings.for_saved_documents()
    saved = Side(index.candidates(batch, with_duplicates=emit in PAIRS), plain, needs_ids=False)
    earlier = Corpus.of(_signed(engine, saved), plain)
    corpus = Corpus.of(batch, own.settings, earlier.items.stop, index.records)
    if corpus.items:
        index.require_format(corpus.format)
    checker = _checker(engine, [earlier, corpus], Join(range(corpus.items.stop), corpus.items))
    return Search(corpus, earlier, "jaccard", checker, index)


def _checker(engine: Engine, sides: list[Corpus], join: Join) -> Checker:
    _check_formats(sides)
    settings, blocks = sides[-1].settings, [block for side in sides for block in side.blocks]
    buckets, candidates, crowded = bucket_by_bands(engine, blocks, join, settings.exact)
    sets = read_sets(engine, blocks, candidates)
    crowds = bucket_by_prefixes(engine, sets, crowded, join, settings.least_similarity)
    crowd_buckets, sketches = thin_crowds(engine, crowds, sets, crowded, settings)
    links = link(engine, buckets + crowd_buckets, join.items)
    return Checker(links, sets, sketches, settings, join, _priorities(engine, sides))


def _open(
    engine: Engine, inputs: Input, options: Options, settings: Settings, is_lazy: bool
) -> tuple[Side, Schema]:
    """With its first schema, whose fields are checked before any long work."""
    splits = split_corpus(engine, inputs, options, settings, is_lazy)
    rest, opened = iter(splits), list[Split]()
    while not opened or opened[-1].schema.format == PASSED_OVER:
        opened.append(next(rest))
    if opened[-1].schema.format == "npy":
        require(
            settings.measure in (None, "cosine"),
            f"vectors are compared by cosine, not --measure {settings.measure}",
        )
        settings = replace(settings, measure="cosine")
    request_for(opened[-1].schema, settings)
    refuse_vectors_as_text(opened[-1], settings)
    side = Side(
        splits if isinstance(splits, list) else itertools.chain(opened, rest), settings, options.skip_bad
    )
    return side, opened[-1].schema


def _signed(engine: Engine, side: Side, keeps_records: bool = False) -> Scan[Mapped]:
    side = readable_twice(engine, side, keeps_records)
    return map_shingles(engine, side, partial(sign, engine.scratch, side.settings), "Signing")


def _priorities(engine: Engine, sides: list[Corpus]) -> Stored | None:
    parts = [part for side in sides for part in side.scan.parts]
    if all(part.priorities is None for part in parts):
        return None
    (equal,) = engine.scratch.store(np.zeros(max(map(len, parts))))
    return engine.concatenate(
        [equal[: len(part)] if part.priorities is None else part.priorities for part in parts], float
    )


def _check_formats(sides: list[Corpus]) -> None:
    settings = sides[0].settings
    schemas = [block.split.schema for side in sides for block in side.blocks if len(block.mapped)]
    if lists := [schema.source for schema in schemas if schema.format == "shingles"]:
        is_alone = len(lists) == len(schemas) and not (settings.ngram or settings.unit or settings.preset)
        require(
            is_alone,
            f"{lists[0]} reads as lists of shingles; if it holds documents, give --format text or lines",
        )
