"""The input's own records again, in its own format: those that are kept, or all with `duplicate_of`."""

import codecs
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Stored
from dmtool.errors import require
from dmtool.io import Output, Request, Schema, Strings
from dmtool.io.formats.npy import npy_header
from dmtool.io.formatting import text_fields
from dmtool.io.output import without_figures
from dmtool.io.splits import ARROW_FILE, ARROW_STREAM, Shard
from dmtool.io.strings import separator_byte
from dmtool.jobs.lsh.corpus import Block, Names, names_of
from dmtool.jobs.lsh.settings import MARK
from dmtool.kernels.text import CR, LF, QUOTE, SPACE

KEPT = -1


@dataclass(frozen=True)
class Stretch:
    """Some consecutive records of a block."""

    split: Any
    positions: Stored
    stops: Stored
    items: slice

    @classmethod
    def of(cls, block: Block, start: int = 0, stop: int | None = None) -> "Stretch":
        rows, mapped = slice(start, stop), block.mapped
        items = range(block.items.start, block.items.stop)[rows]
        return cls(block.split, mapped.positions[rows], mapped.stops[rows], slice(items.start, items.stop))

    @classmethod
    def by_shard(cls, block: Block) -> Iterator[tuple[Shard, "Stretch"]]:
        shards, positions = block.split.shards, block.mapped.positions.load()
        cuts = positions.searchsorted([shard.start for shard in shards[1:]]).tolist()
        for shard, start, stop in zip(shards, [0, *cuts], [*cuts, len(positions)], strict=True):
            yield shard, cls.of(block, start, stop)


@dataclass(frozen=True)
class Verdicts:
    keepers: Stored  # For each item, the one that replaces it, or KEPT.
    names: Sequence[Names] | None  # Given where records are marked, and not dropped.
    encoding: str

    def of(self, stretch: Stretch) -> tuple[Array, Array]:
        """The places of the records to write, and their keepers."""
        keepers = self.keepers[stretch.items].load()
        rows = np.arange(len(keepers)) if self.names else np.flatnonzero(keepers == KEPT)
        return rows, keepers[rows]

    def marks(self, keepers: Array) -> Strings:
        """Empty for a kept record."""
        places = np.flatnonzero(keepers != KEPT)
        return Strings.empty(len(keepers)).replaced(places, names_of(self.names or (), keepers[places]))


def write_records(
    engine: Engine,
    output: Output,
    verdicts: Verdicts,
    stretches: Sequence[Stretch],
    shard: Shard | None = None,
) -> None:
    """As one file. One that stands for a `shard` is stored as that was, and its folders keep the partition columns."""
    schema = stretches[0].split.schema
    if schema.format == "parquet":
        _write_tables(engine, output, verdicts, stretches, shard)
        return
    if schema.format == "npy":
        _write_arrays(engine, output, verdicts, stretches)
        return
    is_utf8 = schema.format == "folder" or codecs.lookup(verdicts.encoding).name.startswith("utf-8")
    heading = _marked_heading(schema) if verdicts.names and schema.heading else schema.heading
    if heading or not is_utf8:
        output.write(heading if is_utf8 else heading.decode("utf-8-sig").encode(verdicts.encoding))
    make = partial(_text, verdicts) if is_utf8 else partial(_encoded_text, verdicts)
    if is_utf8 and not verdicts.names and schema.format != "folder":
        output.write_sized(engine, make, stretches, _kept_sizes(verdicts, stretches))
    else:
        output.write_pieces(engine, partial(without_figures, make), stretches, "Writing")


def _kept_sizes(verdicts: Verdicts, stretches: Sequence[Stretch]) -> list[int]:
    keepers = verdicts.keepers.load()
    starts, stops = (
        Stored.load_all([getattr(each, name) for each in stretches]) for name in ("positions", "stops")
    )
    return [
        int((stop - start)[keepers[each.items] == KEPT].sum())
        for each, start, stop in zip(stretches, starts, stops, strict=True)
    ]


def _text(verdicts: Verdicts, stretch: Stretch) -> Any:
    (rows, keepers), split = verdicts.of(stretch), stretch.split
    starts, stops = (stored.load()[rows].astype(np.int64) for stored in (stretch.positions, stretch.stops))
    if not len(rows):
        return b""
    if split.schema.format == "folder":  # Its records are its files, which are listed.
        paths = [os.fsencode(split.files[file].name) for file in starts]
        marks = text_fields(verdicts.marks(keepers).packed(), "tsv").tolist() if verdicts.names else None
        return b"".join(
            path + (f"\t{marks[row]}\n" if marks else "\n").encode() for row, path in enumerate(paths)
        )
    first = int(starts[0])
    data = replace(split, start=split.start + first, end=min(split.start + int(stops[-1]), split.end)).data()
    data[stops[-1] - first - 1] = data[stops[-1] - first - 1] or LF  # The last line may have no break.
    lines = Strings(data, starts - first, stops - first)
    return (_marked(lines, verdicts.marks(keepers), split.schema) if verdicts.names else lines).joined()


def _encoded_text(verdicts: Verdicts, stretch: Stretch) -> bytes:
    encoder = codecs.getincrementalencoder(verdicts.encoding)()
    encoder.encode("")  # Any BOM is already in the file.
    return encoder.encode(bytes(_text(verdicts, stretch)).decode(), final=True)


def _marked_heading(schema: Schema) -> bytes:
    line = Strings.of([schema.heading.decode()])
    return _marked(line, Strings.of([MARK]), schema).raw(0)


def _marked(lines: Strings, marks: Strings, schema: Schema) -> Strings:
    """Each line, with its mark as one more field."""
    data, starts, stops = lines.spans
    ends = stops - 1 - ((data[stops - 1] == LF) & (data[stops - 2] == CR))
    if schema.format == "jsonl":
        while (is_blank := data[ends - 1] <= SPACE).any():
            ends = ends - is_blank
        kept = np.flatnonzero(marks.lengths == 0)
        values = text_fields(marks.packed(), "jsonl").replaced(kept, Strings.of(["null"])[kept * 0])
        records, ends, joint = Strings(data, starts, ends - 1), ends - 1, f', "{MARK}": '
    elif schema.format == "csv":
        joint = schema.separator or ","
        records, values = (
            _with_all_cells(Strings(data, starts, ends), schema),
            text_fields(marks.packed(), "csv", joint),
        )
    else:
        records, values, joint = Strings(data, starts, ends), text_fields(marks.packed(), "tsv"), "\t"
    return Strings.side_by_side([records, values, Strings(data, ends, stops).packed()], ["", joint, "", ""])


def _with_all_cells(records: Strings, schema: Schema) -> Strings:
    """Just as many as the table has columns. A row may end early, or in spare separators."""
    if not schema.separator:  # A lone column needed no quotes.
        bare = np.flatnonzero((records.data[records.starts] != QUOTE) & (records.count(ord(",")) > 0))
        quoted = ('"{}"'.format(cell.replace('"', '""')) for cell in records[bare].tolist())
        return records.replaced(bare, Strings.of(quoted))
    lacking = schema.width - schema.partitions - np.diff(records.split(separator_byte(schema.separator))[0])
    odd = np.flatnonzero(lacking)
    rows = (
        row + schema.separator * count if count > 0 else row.rsplit(schema.separator, -count)[0]
        for row, count in zip(records[odd].tolist(), lacking[odd].tolist(), strict=True)
    )
    return records.replaced(odd, Strings.of(rows))


def _write_arrays(engine: Engine, output: Output, verdicts: Verdicts, stretches: Sequence[Stretch]) -> None:
    array, counts = stretches[0].split.array, [len(verdicts.of(stretch)[0]) for stretch in stretches]
    dtype = array.stored.dtype
    output.write(npy_header(dtype, (sum(counts), *array.shape[1:])))
    sizes = [count * array.width * dtype.itemsize for count in counts]
    output.write_sized(engine, partial(_array_rows, verdicts, dtype), stretches, sizes)


def _array_rows(verdicts: Verdicts, dtype: Any, stretch: Stretch) -> Array:
    split, rows = stretch.split, stretch.positions.load()[verdicts.of(stretch)[0]]
    return np.ascontiguousarray(split.array.rows(split.rows)[rows], dtype).reshape(-1).view(np.uint8)


def _write_tables(
    engine: Engine, output: Output, verdicts: Verdicts, stretches: Sequence[Stretch], shard: Shard | None
) -> None:
    import pyarrow as pa

    from dmtool.io.parquet_output import write_arrow, write_parquet

    schema = _common_schema(stretches) if shard is None else next(stretches[0].split.tables()).schema
    schema = schema.append(pa.field(MARK, pa.string())) if verdicts.names else schema
    make, container = partial(_table, verdicts, shard is None), shard.container if shard else ""
    if container in (ARROW_FILE, ARROW_STREAM):
        write_arrow(output, schema, map(make, stretches), container == ARROW_STREAM)
    else:
        codec = {"": "snappy", "UNCOMPRESSED": "none"}.get(container, container)
        write_parquet(engine, output, schema, make, stretches, compression=codec)


def _table(verdicts: Verdicts, with_partitions: bool, stretch: Stretch) -> Any:
    from dmtool.io.formats.parquet import without_views
    from dmtool.io.parquet_output import arrow_strings

    rows, keepers = verdicts.of(stretch)
    table = _with_partitions(stretch.split) if with_partitions else next(stretch.split.tables())
    table = without_views(table).take(stretch.positions.load()[rows])
    return (
        table.append_column(MARK, arrow_strings(verdicts.marks(keepers), keepers == KEPT))
        if verdicts.names
        else table
    )


def _common_schema(stretches: Sequence[Stretch]) -> Any:
    """The shards' own, or a looser one where they differ in how they store their columns."""
    import pyarrow as pa

    from dmtool.io.formats.parquet import relaxed

    examples = {stretch.split.schema: stretch.split for stretch in stretches}
    first, *others = (_with_partitions(split).schema for split in examples.values())
    if all(other.equals(first) for other in others):
        return first
    columns = {field.name: relaxed(field.type) for field in first}
    for schema, other in zip(list(examples)[1:], others, strict=True):
        is_same = {field.name: relaxed(field.type) for field in other} == columns
        require(is_same, f"{schema.source} has other columns than {stretches[0].split.schema.source}")
    return pa.schema(columns)


def _with_partitions(split: Any) -> Any:
    from dmtool.io.parquet_output import arrow_strings

    table, schema = next(split.tables()), split.schema
    if schema.partitions:
        (batch,) = split.batches(Request())
        for column in range(schema.width - schema.partitions, schema.width):
            table = table.append_column(schema.names[column], arrow_strings(batch.texts(column)))
    return table
