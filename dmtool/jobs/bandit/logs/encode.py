"""Encodes the contexts of a whole log, either afresh or as a saved policy knows them."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.engine import Engine, Matrix, Scratch, SparseRows, Stored, offsets_of
from dmtool.errors import InputError
from dmtool.features.notes import note_on_filled_gaps
from dmtool.jobs.bandit.logs.encoder import MAX_FEATURES, FeatureEncoder, FeatureMap
from dmtool.jobs.bandit.logs.events import contexts_of, load_events
from dmtool.jobs.bandit.logs.log import Log, StoredChunk


def encode_log(
    engine: Engine,
    log: Log,
    known: FeatureEncoder | None = None,
    *,
    sparse_columns: Collection[str] = (),
    kept_apart: Collection[str] = (),
) -> Log:
    """Merge the spellings of a log's categories, and fill and flag its gaps.

    A log that has no gaps takes no pass, since its features are only renamed.

    Args:
        engine: Runs the passes over the log.
        log: The log as `read_log` returns it, with raw features.
        known: A saved policy's encoder. Its features keep their numbers and fills, and new ones follow them.
        sparse_columns: The columns in which that policy takes a missing value as 0.
        kept_apart: Categories that get a feature each, even if they spell another one or a gap.
    """
    known = known or FeatureEncoder()
    schema = log.reading.schema
    encoder = known.extended(log.raw_features, schema, sparse_columns, kept_apart)
    require_few_features(encoder.names[len(known.names) :])
    mappings = [encoder.map_features(raw, schema) for raw in log.raw_features]
    tasks = list(zip(log.chunks, mappings, strict=True))

    columns = encoder.columns_to_measure(log.raw_features)
    if columns:
        tables = engine.map(partial(_store_number_table, engine.scratch, encoder, columns), tasks)
        encoder = encoder.with_fills(columns, Matrix.of(tables, len(columns)))

    if all(mapping.only_renames for mapping in mappings):
        chunks = [replace(chunk, log_features=mapping.targets) for chunk, mapping in tasks]
    else:
        chunks = list(engine.map(partial(_encode_chunk, engine.scratch, encoder), tasks, "Encoding"))

    with_gaps = {column for mapping in mappings for column in (*mapping.gaps, *mapping.absent)}
    filled = [column for column, fill in encoder.gaps.items() if column in with_gaps and fill is not None]
    notes = list(log.notes)
    if filled:
        notes.append(note_on_filled_gaps(filled))
    required = [column for column in log.required if column not in with_gaps]
    return replace(log, chunks=chunks, encoder=encoder, raw_features=[], required=required, notes=notes)


def require_few_features(features: list[str]) -> None:
    """Refuse a log with more features than a policy can learn from."""
    if len(features) > MAX_FEATURES:
        raise InputError(
            f"the log has more than the limit of {MAX_FEATURES:,} features, such as {features[-1]!r}; "
            "each category counts as one, and --columns picks fewer"
        )


def _store_number_table(
    scratch: Scratch, encoder: FeatureEncoder, columns: list[str], task: tuple[StoredChunk, FeatureMap]
) -> Stored:
    chunk, mapping = task
    (stored,) = scratch.store(encoder.number_table(contexts_of(load_events(chunk.events)), mapping, columns))
    return stored


def _encode_chunk(
    scratch: Scratch, encoder: FeatureEncoder, task: tuple[StoredChunk, FeatureMap]
) -> StoredChunk:
    chunk, mapping = task
    contexts = _without_zeros(encoder.encode(contexts_of(load_events(chunk.events)), mapping))
    encoded = chunk.with_arrays(
        scratch, feature_offsets=contexts.offsets, features=contexts.indices, values=contexts.values
    )
    return replace(encoded, log_features=np.arange(len(encoder.names), dtype=np.int32))


def _without_zeros(rows: SparseRows) -> SparseRows:
    """Drop the zeros that are listed. Which ones are depends on the file's format, and would change the rounding."""
    is_kept = rows.values != 0
    return SparseRows(rows.values[is_kept], rows.indices[is_kept], offsets_of(is_kept)[rows.offsets])
