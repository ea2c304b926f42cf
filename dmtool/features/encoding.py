"""Encodes a dataset that was read with its cells as they are, by an encoder that is fitted to some of its rows."""

from dataclasses import replace

from dmtool.engine import Array, Engine
from dmtool.errors import require
from dmtool.features.alternatives import Choices, choose_encodings
from dmtool.features.backfitting import JudgeMaker
from dmtool.features.dataset import Dataset
from dmtool.features.encoder import Encoder
from dmtool.features.fitting import encode_table, fit_encoder, with_choices
from dmtool.features.matrices import join_rows
from dmtool.features.notes import (
    Surprises,
    encoded_roles,
    notes_on_fitting,
    notes_on_left_out,
    notes_on_new_rows,
)
from dmtool.features.text.content_words import content_words_of
from dmtool.features.text.vocabulary import TextVocabulary


def encode_dataset(
    engine: Engine,
    dataset: Dataset,
    rows: Array | None = None,
    make_judge: JudgeMaker | None = None,
    content_words_only: bool = False,
) -> Dataset:
    """Fit an encoder to a dataset's table, and return the dataset with all its rows encoded.

    Args:
        engine: Runs the passes over the table.
        dataset: From `read_unencoded`. One that has no table is vectors already, and is returned as it is.
        rows: The numbers of the rows to fit to. By default they all are.
        make_judge: Measures the columns' alternative encodings. Without it, each column gets its simplest.
        content_words_only: Whether texts lose their stop words and their rarest ones.
    """
    table = dataset.table
    if table is None:
        return dataset
    assert dataset.reading and dataset.roles
    schema = dataset.reading.schema

    encoder = fit_encoder(engine, table, rows)
    if content_words_only:
        vocabularies = [
            content_words_of(vocabulary) if isinstance(vocabulary, TextVocabulary) else vocabulary
            for vocabulary in encoder.vocabularies
        ]
        encoder = replace(encoder, vocabularies=vocabularies)
    require(
        encoder.width, f"{schema.source}: no column gives any feature; --text-column names columns of text"
    )
    choices = choose_encodings(engine, table, encoder, make_judge) if make_judge else Choices()
    encoder = with_choices(engine, table, encoder, choices, rows)
    encoded, _ = _encoded(engine, dataset, encoder)
    notes = notes_on_fitting(schema, dataset.roles, encoder)
    if not dataset.are_features_named:
        notes = notes_on_left_out(schema, dataset.roles, uses_dates=make_judge is not None) + notes
    return replace(encoded, notes=[*dataset.notes, *notes])


def encode_as_before(engine: Engine, dataset: Dataset, encoder: Encoder) -> Dataset:
    """Encode a dataset's table with a model's encoder, and note where it is unlike the training table."""
    assert dataset.table and dataset.reading and dataset.roles
    encoded, surprises = _encoded(engine, dataset, encoder)
    notes = notes_on_new_rows(dataset.reading.schema, dataset.roles, encoder, surprises, len(dataset.matrix))
    return replace(encoded, notes=[*notes, *dataset.notes])


def _encoded(engine: Engine, dataset: Dataset, encoder: Encoder) -> tuple[Dataset, Surprises]:
    """Return the dataset with the encoder's features, and how its rows differ from those that it was fitted to."""
    assert dataset.table and dataset.reading and dataset.roles
    table = dataset.table
    batches, surprises = encode_table(engine, table, encoder)
    encoded = replace(
        dataset,
        matrix=join_rows(engine, [batch.rows for batch in batches], encoder.width),
        largest=max(batch.largest for batch in batches),
        texts=[table.texts(place, table.masks_of(None)) for place in table.text_places],
        table=None,
        encoder=encoder,
        reading=replace(dataset.reading, roles=encoded_roles(dataset.roles, encoder)),
    )
    return encoded, surprises
