"""Vectors from Parquet: a column a feature, or one column of lists."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.errors import InputError, require
from dmtool.formats.columns import Columns, Selection
from dmtool.formats.lines import Tally
from dmtool.formats.parquet import ParquetFile, RowGroups, is_list, is_numeric, numbers, plain, strings
from dmtool.formats.source import Source
from dmtool.formats.tables import Rows
from dmtool.formats.vectors.parts import Part, Plan, checked_part
from dmtool.storage import Scratch


def plan_parquet(source: Source, columns: Columns, scratch: Scratch) -> Plan | None:
    file = ParquetFile(source.as_file(scratch), source.name)
    fields = list(file.schema)
    lists = [field.name for field in fields if is_list(field.type) and is_numeric(field.type.value_type)]
    if len(lists) == 1 and not columns.features:
        selection = replace(columns, features=lists[0]).select(file.header)
        selection = replace(
            selection, note=f"The features are the lists in column {lists[0]!r}." if len(fields) > 1 else None
        )
    else:
        selection = columns.select(file.header)
    features, texts = (
        [fields[column].name for column in part] for part in (selection.features, selection.texts)
    )
    if len(features) == 1 and features[0] in lists:
        lengths = (
            n
            for split in file.splits
            for batch, _ in split.batches(features)
            for n in _lengths(batch[0])
            if n
        )
        selection = replace(selection, features=list(range(next(lengths, 0))), names=None)
    else:
        for field in (fields[column] for column in selection.features):
            if not is_numeric(field.type):
                raise InputError(
                    f"{source.name}: column {field.name!r} holds {field.type}, not numbers; "
                    "choose with --columns or --id-column"
                )
        require(len(set(features)) == len(features), f"{source.name}: two columns have the same name")
    read = partial(_read, scratch, selection, features, texts)
    return Plan(selection, read, file.splits) if selection.features else None


def _read(
    scratch: Scratch, selection: Selection, features: list[str], texts: list[str], split: RowGroups
) -> list[Part]:
    batches = split.batches([*features, *texts])
    return [
        checked_part(scratch, selection, _rows(*batch, features, texts, len(selection.features)))
        for batch in batches
    ]


def _rows(batch: Any, tally: Tally, features: list[str], texts: list[str], width: int) -> Rows:
    good = np.arange(len(batch))
    if is_list(batch[features[0]].type):
        lengths = _lengths(batch[features[0]])
        if len(ragged := np.flatnonzero(lengths != width)):
            tally.reject(ragged, f"{lengths[ragged[0]]} values, where the first row has {width}")
            good = np.flatnonzero(lengths == width)
            batch = batch.take(good)
        values = numbers(plain(batch[features[0]]).flatten()).reshape(-1, width)
    else:
        values = np.stack([numbers(batch[name]) for name in features], axis=1)
    return Rows(values, [strings(batch[name], tally.name) for name in texts], good, tally)


def _lengths(lists: Any) -> Any:
    return plain(lists).value_lengths().fill_null(0).to_numpy()
