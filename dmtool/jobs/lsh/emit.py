"""Writes what --emit asks for."""

import codecs
import itertools
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Stored
from dmtool.errors import require
from dmtool.io import Output, RecordWriter, Request, Strings
from dmtool.io.compression import format_suffix
from dmtool.jobs.lsh.run import Search
from dmtool.jobs.lsh.signing import Block
from dmtool.jobs.lsh.truth import CourseNumbers, Truth
from dmtool.kernels.text import CR, LF


def write_pairs(search: Search, writer: RecordWriter, as_course: bool, truth: Truth | None) -> None:
    records, numbers = search.pairs(digits=6), CourseNumbers()
    if not (as_course or truth):
        writer.write_records(search.engine, records)
        return
    for table in itertools.chain(
        [records.make(slice(0, 0))[0]], records.tables(search.engine)
    ):  # Both need every id.
        firsts, seconds = table["id_a"].tolist(), table["id_b"].tolist()
        if truth:
            truth.add(zip(firsts, seconds, strict=True))
        if as_course:
            a, b = [numbers[name] for name in firsts], [numbers[name] for name in seconds]
            table = {
                "id_a": np.array(list(map(min, a, b)), object),
                "id_b": np.array(list(map(max, a, b)), object),
            }
            table = {
                name: ids.astype(int) if ids.max(initial=0) < 2**63 else ids.tolist()
                for name, ids in table.items()
            }
        writer.write(table)


def write_unique(search: Search, output: Output, as_json: bool, encoding: str) -> None:
    """The kept records as they came, in the input's own format."""
    engine, corpus = search.engine, search.corpus
    blocks = [block for block in corpus.blocks if len(block.signed)] or corpus.blocks[:1]
    schema = blocks[0].split.schema
    _check_formats(blocks, "jsonl" if as_json else format_suffix(output.name)[1:])
    is_kept = np.ones(len(corpus.items), bool)
    is_kept[search.duplicates.seconds] = False
    (stored,) = engine.scratch.store(is_kept)
    if schema.format == "parquet":
        from dmtool.io.parquet_output import write_parquet

        write_parquet(engine, output, _common_schema(blocks), partial(_kept_rows, stored), blocks)
        return
    is_utf8 = schema.format == "folder" or codecs.lookup(encoding).name.startswith("utf-8")
    output.write(schema.heading if is_utf8 else schema.heading.decode("utf-8-sig").encode(encoding))
    output.write_pieces(engine, partial(_kept_text, stored, None if is_utf8 else encoding), blocks, "Writing")


def _check_formats(blocks: list[Block], wanted: str) -> None:
    first, *others = dict.fromkeys(block.split.schema for block in blocks)
    is_other = wanted in ("parquet", "jsonl") or (wanted == "csv" and first.format in ("parquet", "jsonl"))
    require(
        wanted == first.format or not is_other,
        f"--emit unique keeps the input's format, which is {first.format}, not {wanted}",
    )
    require(
        first.format == "parquet" or not any(schema.partitions for schema in (first, *others)),
        "--emit unique keeps records of text unchanged, and so would lose the columns in their folders' names; "
        "name the files with a wildcard to leave those out",
    )
    for other in others:
        forms = {(s.format, s.heading.removeprefix(codecs.BOM_UTF8).strip().lower()) for s in (first, other)}
        require(
            len(forms) == 1,
            f"--emit unique needs one format and one header, but {first.source} and {other.source} differ",
        )


def _common_schema(blocks: list[Block]) -> Any:
    """The shards' own, or a looser one where they differ in how they store their columns."""
    import pyarrow as pa

    from dmtool.io.formats.parquet import relaxed

    examples = {block.split.schema: block for block in blocks}
    first, *others = (_with_partitions(block).schema for block in examples.values())
    if all(other.equals(first) for other in others):
        return first
    columns = {field.name: relaxed(field.type) for field in first}
    for schema, other in zip(list(examples)[1:], others, strict=True):
        is_same = {field.name: relaxed(field.type) for field in other} == columns
        require(is_same, f"{schema.source} has other columns than {blocks[0].split.schema.source}")
    return pa.schema(columns)


def _with_partitions(block: Any) -> Any:
    from dmtool.io.parquet_output import arrow_strings

    table, schema = next(block.split.tables()), block.split.schema
    if schema.partitions:
        (batch,) = block.split.batches(Request())
        for column in range(schema.width - schema.partitions, schema.width):
            table = table.append_column(schema.names[column], arrow_strings(batch.texts(column)))
    return table


def _kept_rows(is_kept: Stored, block: Block) -> Any:
    from dmtool.io.formats.parquet import without_views

    return without_views(_with_partitions(block)).take(
        block.signed.positions.load()[is_kept[block.items].load()]
    )


def _kept_text(is_kept: Stored, encoding: str | None, block: Any) -> tuple[Any, None]:
    kept = is_kept[block.items].load()
    starts, ends = (
        stored.load()[kept].astype(np.int64) for stored in (block.signed.positions, block.signed.ends)
    )
    if block.split.schema.format == "folder":  # Its records are its files.
        return "".join(f"{block.split.files[file].name}\n" for file in starts).encode(
            errors="surrogateescape"
        ), None
    data = block.split.data()
    data[ends[data[ends] == 0]] = LF  # The last line may have no break.
    text = Strings(data, starts, ends + 1 + ((data[ends] == CR) & (data[ends + 1] == LF))).joined()
    if encoding is None:
        return text, None
    encoder = codecs.getincrementalencoder(encoding)()
    encoder.encode("")  # Any BOM is already in the file.
    return encoder.encode(text.tobytes().decode(), final=True), None
