"""Writes the input's own records again where Arrow reads them: from Parquet, Arrow's own files, or a data frame."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import pyarrow as pa

from dmtool.engine import Engine
from dmtool.errors import require
from dmtool.io import Output, Request, Shard, Split
from dmtool.io.formats.arrow import ArrowSplit
from dmtool.io.formats.arrow_columns import relaxed, without_views
from dmtool.io.formats.columnar import PARQUET
from dmtool.io.parquet_output import arrow_strings
from dmtool.jobs.lsh.selection import RecordRange, RecordSelection
from dmtool.jobs.lsh.settings import MARK_FIELD


def write_arrow_records(
    engine: Engine,
    output: Output,
    selection: RecordSelection,
    ranges: Sequence[RecordRange],
    shard: Shard | None,
) -> None:
    """Write the selected records with all their columns.

    An output that stands for one `shard` is stored as that was, and lies in folders that name its partitions. Any
    other is Parquet, and has the partitions as columns.
    """
    schema = _common_schema(ranges) if shard is None else _stored_table(ranges[0].split).schema
    if selection.is_marked:
        schema = schema.append(pa.field(MARK_FIELD, pa.string()))
    make_table = partial(_selected_table, selection, adds_partitions=shard is None)
    stored_as = shard.stored_as if shard else None
    (stored_as or PARQUET).write_tables(engine, output, schema, make_table, ranges)


def _selected_table(selection: RecordSelection, records: RecordRange, *, adds_partitions: bool) -> pa.Table:
    table = _table_with_partitions(records.split) if adds_partitions else _stored_table(records.split)
    table = without_views(table).take(selection.positions(records))
    if selection.is_marked:
        marks = selection.marks(records)
        table = table.append_column(MARK_FIELD, arrow_strings(marks, marks.lengths == 0))
    return table


def _common_schema(ranges: Sequence[RecordRange]) -> pa.Schema:
    """Return the files' own Arrow schema, or a looser one where they differ only in how they store their columns."""
    split_of_schema = {records.split.schema: records.split for records in ranges}
    arrow_schemas = {
        schema: _table_with_partitions(split).schema for schema, split in split_of_schema.items()
    }
    first_schema = ranges[0].split.schema
    first = arrow_schemas[first_schema]
    if all(other.equals(first) for other in arrow_schemas.values()):
        return first

    column_types = _relaxed_types(first)
    for schema, other in arrow_schemas.items():
        require(
            _relaxed_types(other) == column_types,
            f"{schema.source} has other columns than {first_schema.source}",
        )
    return pa.schema(column_types)


def _relaxed_types(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: relaxed(field.type) for field in schema}


def _stored_table(split: Split) -> pa.Table:
    """Return a split's rows. It was held in scratch for this second reading, and so is a single table."""
    return next(cast(ArrowSplit, split).tables())


def _table_with_partitions(split: Split) -> pa.Table:
    """Return a split's rows, with the columns whose values are in the names of its files' folders."""
    table = _stored_table(split)
    schema = split.schema
    if schema.partitions and schema.names:
        (batch,) = split.batches(Request())
        for column in range(schema.stored_width, schema.width):
            table = table.append_column(schema.names[column], arrow_strings(batch.texts(column)))
    return table
