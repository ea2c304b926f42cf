"""Reads any input as a `Dataset`: to fit a model to, or for a model that is fitted."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from dmtool.engine import Array, Engine, Stored
from dmtool.errors import Doubt, require
from dmtool.features.choice import ColumnChoice
from dmtool.features.dataset import Dataset
from dmtool.features.embedding.run import embed_texts
from dmtool.features.embedding.source import Embedding
from dmtool.features.encoding import encode_as_before, encode_dataset
from dmtool.features.kept import KeptColumns
from dmtool.features.label_cells import LabelKind
from dmtool.features.labels import kept_labels, read_labels
from dmtool.features.late_numbers import recognise_numbers
from dmtool.features.layouts import in_one_layout
from dmtool.features.mappers import StoredBatch
from dmtool.features.matrices import AnyMatrix, join_rows
from dmtool.features.pipeline import Pipeline
from dmtool.features.planner import Planner, ReadPlan
from dmtool.features.raw_table import RawTable
from dmtool.features.roles import ColumnRoles
from dmtool.features.text.blocks import STRETCH_BYTES
from dmtool.features.text.counting import StoredTexts, spans_of_text
from dmtool.io import Input, InputSpec, Schema, Split, StringTable, scan, split_inputs
from dmtool.io.documents import files_read_with_documents, holds_prose, split_with_documents
from dmtool.io.formats.base import ArrayChoice
from dmtool.io.formats.catalog import VECTOR_AND_PROSE_FORMATS, VECTOR_FORMATS
from dmtool.io.scan import Scan, name_of
from dmtool.io.schema import IDS, TEXTS
from dmtool.options import Options
from dmtool.text.kernels import WORDS


@dataclass(frozen=True)
class Examples:
    """The rows to read, and what comes with them.

    Attributes:
        rows: Paths, or data in memory.
        options: How to read them, and which columns the user names.
        is_labelled: Whether the rows have labels. None means that they do if a column is to spare.
        labels: The labels, if they stand apart from the rows.
        labels_name: The name of those labels. A column of that name among the rows is then no feature.
        label_kind: What each label is.
        known_classes: A model's classes. One such as NA is then no gap among the labels.
        weights: A weight for each record, if they stand apart from the rows.
        fills_arrays: Whether a NaN in an array is a gap to fill, as it is in a table. Otherwise it is a bad record.
        may_be_empty: Whether it is no error to find no good record, as in one piece of a stream.
        takes_documents: Whether a folder of prose is read as a table, with a text and an id for each file, and
            so is a file with a text on each line.
        content_words_only: Whether texts lose their stop words and their rarest ones, when an encoder is fitted.
    """

    rows: Input
    options: Options
    is_labelled: bool | None = False
    labels: Input | None = None
    labels_name: str | None = None
    label_kind: LabelKind = "class"
    known_classes: Collection[str] = ()
    weights: Array | None = None
    fills_arrays: bool = True
    may_be_empty: bool = False
    takes_documents: bool = False
    content_words_only: bool = False


def read_dataset(engine: Engine, examples: Examples, pipeline: Pipeline | None = None) -> Dataset:
    """Read the examples as one stored matrix of features, which are encoded but not yet scaled.

    Args:
        engine: Runs the passes over the input.
        examples: What to read.
        pipeline: A model's pipeline. The columns are then matched with those of its training table, and encoded as
            they were. Without one, the columns' roles and a table's encoder are fitted to all the examples.
    """
    dataset = _read_examples(engine, examples, _plan_for(examples, pipeline))
    if pipeline and examples.options.text_column:
        _require_known_texts(dataset, examples.options.text_column, pipeline)
    if dataset.table and pipeline and pipeline.encoder:
        return encode_as_before(engine, dataset, pipeline.encoder)
    return encode_dataset(engine, dataset, content_words_only=examples.content_words_only)


def _require_known_texts(dataset: Dataset, named: str, pipeline: Pipeline) -> None:
    """Refuse a --text-column that the model does not read as text. One that it does is harmless to repeat."""
    assert dataset.reading is not None and dataset.roles is not None
    kinds = pipeline.encoder.kinds if pipeline.encoder else ""
    texts = [column for column, kind in zip(dataset.roles.features, kinds, strict=False) if kind == TEXTS]
    if pipeline.embedding:
        texts = dataset.roles.features
    require(
        texts and set(dataset.reading.schema.find_all(named, "--text-column")) <= set(texts),
        f"--text-column {named}: the model was not trained on that as text",
    )


def read_unencoded(engine: Engine, examples: Examples) -> Dataset:
    """Read labelled examples to train on. A table's cells are left for `encode_dataset`, once the rows are split."""
    return _read_examples(engine, examples, replace(_plan_for(examples, None), is_measured=True))


def _read_examples(engine: Engine, examples: Examples, plan: ReadPlan) -> Dataset:
    """Read the rows, and any labels and weights that stand apart from them."""
    require(
        examples.weights is None or not examples.options.weight_column,
        "give --weights or --weight-column, not both",
    )
    dataset = _read(engine, examples, plan)
    if examples.labels is not None:
        labels = read_labels(
            engine,
            examples.labels,
            examples.options,
            dataset.record_count,
            examples.label_kind,
            plan.kept_labels,
        )
        labels = labels[np.delete(np.arange(dataset.record_count), dataset.dropped)]
        dataset = replace(dataset, labels=StringTable.of(engine, [labels.store(engine.scratch)]))
    if examples.weights is not None:
        dataset = replace(dataset, weights=_store_weights(engine, dataset, examples.weights))
    require(dataset.weights is None or dataset.weights.load().any(), "every row has the weight 0")
    return dataset


def read_dense_numbers(engine: Engine, examples: Examples) -> Dataset:
    """Read an input that must hold numbers alone, such as a file of centres. Its matrix is always dense."""
    return _read(engine, examples, ReadPlan(ColumnChoice.of(examples.options), is_dense=True))


def input_spec_for(examples: Examples, pipeline: Pipeline) -> InputSpec:
    """Return what the sniffer is told of these examples, for a caller that cuts them into splits itself."""
    names = pipeline.roles.names if pipeline.roles else None
    if pipeline.embedding and pipeline.text_heading:
        names = (pipeline.text_heading,)
    return replace(_input_spec(examples.options, _plan_for(examples, pipeline)), header_names=names or ())


def files_read(path: str, options: Options) -> list[str]:
    """Return the files that would be read at this path for examples that may be documents."""
    spec = InputSpec(options, VECTOR_FORMATS, takes_pictures=True)
    return files_read_with_documents(spec, holds_prose, path)


def _plan_for(examples: Examples, pipeline: Pipeline | None) -> ReadPlan:
    choice = replace(ColumnChoice.of(examples.options), is_labelled=examples.is_labelled)
    if examples.labels is not None:
        require(not choice.label, "give --labels or --label-column, not both")
        ignored = (examples.labels_name,) if examples.labels_name else ()
        choice = replace(choice, is_labelled=False, ignored=ignored)

    label_kind = examples.label_kind if choice.is_labelled else None
    require(
        not examples.options.keep_labels or examples.label_kind != "number",
        "--keep-labels names classes, which regression does not have",
    )
    kept = kept_labels(examples.options.keep_labels, examples.known_classes)
    if pipeline is None:
        first_text_column = (choice.text or "").split(",")[0].strip()
        return ReadPlan(
            choice,
            embedding=_embedding_for(examples.options, pipeline),
            fits_encoder=True,
            fills_arrays=examples.fills_arrays,
            text_heading=first_text_column,
            label_kind=label_kind,
            kept_labels=kept,
        )
    # The model's encoder already knows which columns are text, and only training rows are split.
    return ReadPlan(
        replace(choice, text=None, group=None, time=None, known=pipeline.roles),
        encoder=pipeline.encoder,
        embedding=_embedding_for(examples.options, pipeline),
        text_heading=pipeline.text_heading,
        first_index=pipeline.scaler.first_index,
        is_piece=examples.may_be_empty,
        label_kind=label_kind,
        kept_labels=kept,
    )


def _embedding_for(options: Options, pipeline: Pipeline | None) -> Embedding | None:
    """Open the embedding that a model was trained on, or else the one that --embed names, if there is either."""
    if pipeline and pipeline.embedding:
        return pipeline.embedding.opened_again(options.embed, options.embed_cache)
    if not options.embed:
        require(not options.embed_cache, "--embed-cache needs --embed")
        return None
    # Bare centres know nothing of their rows, and may well be those of embeddings.
    require(
        pipeline is None or pipeline.roles is None, "--embed: the model was not trained on embeddings of text"
    )
    return Embedding.open(options.embed, options.embed_cache)


def _input_spec(options: Options, plan: ReadPlan) -> InputSpec:
    choice = plan.choice
    arrays = ArrayChoice(
        matrix=choice.features, labels=choice.label, wants_labels=choice.is_labelled is not False
    )
    return InputSpec(
        options,
        VECTOR_FORMATS,
        text_column=plan.text_heading,
        arrays=arrays,
        needs_labels=bool(choice.is_labelled),
        model_format=choice.known.format if choice.known else "",
        model_decimal=choice.known.decimal if choice.known else "",
        takes_pictures=plan.takes_pictures and choice.may_take_pictures,
        picture_column=choice.picture or "",
    )


def _read(engine: Engine, examples: Examples, plan: ReadPlan) -> Dataset:
    """Map every batch of the input, and join the batches."""
    spec = _input_spec(examples.options, plan)
    if examples.takes_documents:
        spec = replace(spec, formats=VECTOR_AND_PROSE_FORMATS)
        splits = split_with_documents(engine, examples.rows, spec, holds_prose)
    else:
        splits = split_inputs(engine, examples.rows, spec)
    return _read_splits(engine, examples, plan, splits)


def _read_splits(engine: Engine, examples: Examples, plan: ReadPlan, splits: Iterable[Split]) -> Dataset:
    planner = Planner(engine.scratch, plan)
    scanned = scan(
        engine,
        splits,
        planner.mapper_for,
        examples.options.skip_bad,
        "Reading",
        may_be_empty=examples.may_be_empty,
    )
    has_rows = examples.may_be_empty or any(len(batch) for batch in scanned.parts)
    require(planner.roles and has_rows, f"{name_of(examples.rows)}: no rows")

    # Only the whole input can show that a supposed id repeats. It is then read again, with that as a feature.
    repeating = _repeating_ids(scanned.parts)
    if repeating and not plan.choice.repeating:
        plan = replace(plan, choice=replace(plan.choice, repeating=repeating))
        return _read_splits(engine, examples, plan, scanned.splits)

    if planner.kinds:
        return _join_table(engine, scanned, planner, plan)
    batches = scanned.parts
    if plan.embedding:
        return _join_embedded(engine, scanned, planner, plan)
    if any(batch.unlisted_zeros for batch in batches):
        batches = in_one_layout(
            engine, batches, planner.dimensions, plan.first_index, must_be_dense=plan.is_dense
        )
    # LIBSVM's lines do not state their width.
    matrix = join_rows(engine, [batch.rows for batch in batches], planner.dimensions or None)
    return _join(engine, scanned, planner, batches, matrix)


def _join_embedded(engine: Engine, scanned: Scan[StoredBatch], planner: Planner, plan: ReadPlan) -> Dataset:
    """Join the batches, with the embeddings of their texts as the features."""
    assert plan.embedding is not None
    texts = StringTable.of(engine, [batch.texts for batch in scanned.parts if batch.texts is not None])
    embedded = embed_texts(engine, plan.embedding, texts)
    require(
        plan.choice.known or not embedded.is_zero.all(),
        f"no row has a text that {plan.embedding.name} can read; see --text-column, or try a multilingual model",
    )
    dataset = _join(engine, scanned, planner, scanned.parts, embedded.matrix)
    stretches = spans_of_text(texts.load(), STRETCH_BYTES[WORDS])
    batches = [StoredTexts(texts, np.arange(span.start, span.stop)) for span in stretches]
    notes = _notes_on_empty_rows(scanned) if plan.choice.known else []
    return replace(dataset, texts=[batches], notes=[*notes, *embedded.notes])


def _notes_on_empty_rows(scanned: Scan[StoredBatch]) -> list[str]:
    """Warn the user of a model, who may expect an answer for every line."""
    if not scanned.empty_rows:
        return []
    return [
        Doubt(f"Rows with no value in any cell are no records, and got no answer: {scanned.empty_rows:,}.")
    ]


def _repeating_ids(batches: list[StoredBatch]) -> tuple[str, ...]:
    """Return the names of the columns that seemed to hold ids, but in which most rows share their value.

    A column with fewer repeats would give no features either, so it stays an id.
    """
    repeating = []
    for name in batches[0].id_hashes if batches else ():
        if all(name in batch.id_hashes for batch in batches):
            hashes = np.concatenate([batch.id_hashes[name].load() for batch in batches])
            _, counts = np.unique(hashes, return_counts=True)
            rows_that_share = counts[counts > 1].sum()
            if 2 * rows_that_share >= len(hashes):
                repeating.append(name)
    return tuple(repeating)


def _join_table(engine: Engine, scanned: Scan[StoredBatch], planner: Planner, plan: ReadPlan) -> Dataset:
    """Join a table's batches, and leave their cells to be encoded."""
    table = RawTable(scanned.parts, planner.kinds, planner.dates)
    notes: list[str] = []
    if plan.encoder is None:
        schema = scanned.reading(roles={}).schema  # This is the schema of the first file that has columns.
        declared = [
            *_declared_features(schema, cast(ColumnRoles, planner.roles)),
            *planner.categorical_features,
        ]
        table = recognise_numbers(engine, schema, table, declared, is_measured=plan.is_measured)
    else:
        notes = _notes_on_empty_rows(scanned)
    dataset = _join(engine, scanned, planner, list(table.batches), table.numbers)
    return replace(dataset, table=table, are_features_named=bool(plan.choice.features), notes=notes)


def _declared_features(schema: Schema, roles: ColumnRoles) -> list[int]:
    """Return the places among the features of those whose type the file declares, as a pandas category's is.

    No file declares a column to hold ids. That type is always a guess, and such a column may hold numbers.
    """
    return [
        feature
        for feature, column in enumerate(roles.features)
        if not schema.has_sampled_type(column) and schema.types[column] != IDS
    ]


def _join(
    engine: Engine,
    scanned: Scan[StoredBatch],
    planner: Planner,
    batches: list[StoredBatch],
    matrix: AnyMatrix,
) -> Dataset:
    """Make a dataset of the batches' joined rows, and join each thing that they carry into one table of strings."""
    roles = cast(ColumnRoles, planner.roles)
    carried_by_column = zip(*(batch.carried for batch in batches), strict=True)
    carried = [StringTable.of(engine, pieces) for pieces in carried_by_column]
    ids = None if roles.id is None else carried.pop(0)
    labels = None if roles.label is None else carried.pop(0)
    groups = None if roles.group is None else carried.pop(0)
    times = None if roles.time is None else carried.pop(0)
    kept = KeptColumns(planner.kept_names, carried.pop(0) if planner.kept_names else None)
    weights = None
    if roles.weight is not None:
        weights = engine.concatenate([cast(Stored, batch.weights) for batch in batches], np.float64)

    return Dataset(
        matrix,
        largest=max(batch.largest for batch in batches),
        dropped=np.array(scanned.dropped, int),
        roles=roles,
        reading=scanned.reading(roles.by_column()),
        ids=ids,
        labels=labels,
        weights=weights,
        groups=groups,
        times=times,
        kept=kept,
    )


def _store_weights(engine: Engine, dataset: Dataset, weights: Array) -> Stored:
    """Check that there is a sound weight for each record, and store those of the good records."""
    require(
        weights.shape == (dataset.record_count,),
        f"there are {dataset.record_count:,} rows, but the weights have the shape {weights.shape}",
    )
    require(np.isfinite(weights).all() and weights.min() >= 0, "a weight is no number from 0 up")
    return engine.scratch.store(np.delete(weights, dataset.dropped).astype(float))[0]
