"""Side files that are small enough to read in this process."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.errors import InputError, require
from dmtool.formats.columns import Header
from dmtool.formats.inputs import Inputs
from dmtool.formats.layout import find_layout, numeric_columns
from dmtool.formats.lines import Ledger
from dmtool.formats.source import MAGIC_BYTES, Source, open_source, reading
from dmtool.formats.splits import ENCODING_HINT, Text
from dmtool.formats.tables import TableReader
from dmtool.storage import Scratch


@dataclass(frozen=True)
class SmallTable:
    header: Header
    columns: list[list[Any]]  # Each of floats, or of strings.

    def texts(self, column: int) -> list[str]:
        return [
            cell if isinstance(cell, str) else repr(cell).removesuffix(".0") for cell in self.columns[column]
        ]


def read_small_table(inputs: Inputs, scratch: Scratch) -> SmallTable:
    with open_source(inputs.paths[0]) as source:
        table = _parquet_table(source, scratch) if source.is_parquet else _text_table(source, inputs, scratch)
    require(table.columns and table.columns[0], f"{table.header.source}: no rows")
    return table


def _text_table(source: Source, inputs: Inputs, scratch: Scratch) -> SmallTable:
    text = Text(source, inputs, scratch)
    layout, ledger = find_layout(text, inputs), Ledger(inputs.skip_bad)
    # Ids stay as spelled.
    numeric = sorted(numeric_columns(text, layout) - set([0] if layout.names is None else []))
    reader = TableReader(layout, numeric, sorted(set(range(layout.width)) - set(numeric)))
    columns: list[list[Any]] = [[] for _ in range(layout.width)]
    for rows in map(reader.read, text.splits(layout.skip_lines)):
        ledger.add(rows.tally)
        require(np.isfinite(rows.values).all(), f"{source.name}: a number is infinite")
        cells = (*rows.values.T.tolist(), *(own.take(np.arange(len(own))) for own in rows.texts))
        for column, own in zip((*reader.numeric, *reader.textual), cells, strict=True):
            columns[column] += own
    return SmallTable(Header(source.name, layout.width, layout.names, layout.blank), columns)


def _parquet_table(source: Source, scratch: Scratch) -> SmallTable:
    from dmtool.formats import parquet

    file = parquet.ParquetFile(source.as_file(scratch), source.name)
    columns: list[list[Any]] = [[] for _ in file.schema]
    for batch, _ in (batch for split in file.splits for batch in split.batches()):
        for own, column in zip(columns, batch.columns, strict=True):
            if parquet.is_numeric(column.type):
                require(
                    np.isfinite(values := parquet.numbers(column)).all(),
                    f"{source.name}: a number is missing or infinite",
                )
                own += values.tolist()
            else:
                own += parquet.strings(column, source.name).take(np.arange(len(column)))
    return SmallTable(file.header, columns)


def numbered_lines(path: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, stripped, as soon as it arrives."""
    with open_source(path, MAGIC_BYTES) as source, reading(source.name):
        try:
            for number, line in enumerate(io.TextIOWrapper(source.stream, encoding), 1):
                text = line.lstrip("\ufeff").strip()
                if text.strip(",;\t ") and text.split()[0] != "#":
                    yield number, text
        except UnicodeError:
            raise InputError(f"{source.name}: not {encoding} text; {ENCODING_HINT}") from None
