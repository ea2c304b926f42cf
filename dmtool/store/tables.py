"""Parquet tables in one of dmtool's own formats. The JSON header is their metadata's entry "dmtool"."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dmtool.engine import Engine
from dmtool.engine.base import Task
from dmtool.errors import require
from dmtool.io import Output, Schema
from dmtool.io.sources import blaming_input
from dmtool.store.kinds import Kind


def write_stored_table(
    engine: Engine,
    output: Output,
    kind: Kind,
    column_types: Mapping[str, str],
    make_columns: Callable[[Task], Any],
    tasks: Iterable[Task],
) -> None:
    """Write a Parquet table that names its kind and format version.

    Args:
        engine: Runs the tasks, each of which gives one piece of the table.
        output: The file to write.
        kind: What the table is.
        column_types: For each column, Arrow's alias of its type, such as "i4" or "string".
        make_columns: Returns the columns of a task's rows, by name.
        tasks: The tasks, in the order of their rows.
    """
    import pyarrow as pa

    from dmtool.io.parquet_output import write_parquet

    arrow_types = {name: pa.type_for_alias(alias) for name, alias in column_types.items()}
    schema = pa.schema(arrow_types, metadata={"dmtool": json.dumps(kind.header({}))})
    repetitive_columns = []
    codecs = {}
    for name, alias in column_types.items():
        # URLs, 64-bit hashes and binary cells seldom repeat, so a dictionary of their values would save nothing.
        # Arrow's aliases count bytes, so a hash is "u8".
        if name != "url" and alias not in ("u8", "binary"):
            repetitive_columns.append(name)
        codecs[name] = "zstd" if alias == "binary" else "snappy"
    write_parquet(
        engine, output, schema, make_columns, tasks, use_dictionary=repetitive_columns, compression=codecs
    )


def require_table_kind(schema: Schema, kind: Kind) -> None:
    """Refuse a table that `write_stored_table` did not write as this kind, or that a later release wrote."""
    with blaming_input(schema.source):
        header = json.loads(schema.about or "{}")
        require(kind.is_named_in(header), f"{schema.source}: not a dmtool table of {kind.name}")
        kind.read(schema.source, header)
