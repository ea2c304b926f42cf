"""Writes the input's own records again as one file, in the input's own format.

`Output.write_pieces` expects each task to return its bytes and some figures about them. There are no such figures here,
so the tasks are wrapped in `without_figures`.
"""

import codecs
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from dmtool.engine import Array, Engine, Stored
from dmtool.errors import require
from dmtool.io import Output, Shard, Strings
from dmtool.io.compression import format_suffix
from dmtool.io.documents import DocumentFiles
from dmtool.io.formats.json_array import ArrayItems, lines_to_items
from dmtool.io.formats.npy import ArraySplit
from dmtool.io.formats.pictures import FileSamples, TarSamples
from dmtool.io.formats.text import TextSplit
from dmtool.io.formats.tsv import TSV
from dmtool.io.formats.wet import WetSplit
from dmtool.io.output import without_figures
from dmtool.io.sources import File
from dmtool.jobs.lsh.marks import marked_heading, marked_lines
from dmtool.jobs.lsh.search import NOT_REPLACED
from dmtool.jobs.lsh.selection import RecordRange, RecordSelection
from dmtool.jobs.lsh.tar_records import write_tar_records
from dmtool.jobs.lsh.wet_records import write_wet_records
from dmtool.kernels.text import LF


def write_records(
    engine: Engine,
    output: Output,
    selection: RecordSelection,
    ranges: Sequence[RecordRange],
    shard: Shard | None = None,
) -> None:
    """Write the selected records of some ranges, which all have one format.

    Args:
        engine: Runs a task for each range.
        output: The file to write.
        selection: Which records to write, and with what marks.
        ranges: The records to choose from. There must be one range at least.
        shard: The input file that the output stands for, if it stands for only one. It is then stored as that was.
    """
    split = ranges[0].split
    if split.schema.format.is_columnar:
        from dmtool.jobs.lsh.arrow_records import write_arrow_records  # Arrow is slow to import.

        write_arrow_records(engine, output, selection, ranges, shard)
    elif split.schema.format.is_array:
        _write_array(engine, output, selection, ranges)
    elif isinstance(split, TarSamples):
        write_tar_records(engine, output, selection, ranges)
    elif isinstance(split, DocumentFiles | FileSamples):
        require(
            selection.trims is None,
            "--trim rewrites documents, which a list of their paths cannot show; write a folder, such as clean/",
        )
        output.write_pieces(
            engine, partial(without_figures, partial(_listed_paths, selection)), ranges, "Writing"
        )
    elif isinstance(split, WetSplit):
        write_wet_records(engine, output, selection, ranges)
    elif _stay_an_array(ranges, output):
        _write_json_array(engine, output, selection, ranges)
    else:
        _write_lines(engine, output, selection, ranges)


def _write_lines(
    engine: Engine, output: Output, selection: RecordSelection, ranges: Sequence[RecordRange]
) -> None:
    """Write records of text after their header, in the encoding that they came in."""
    schema = ranges[0].split.schema
    heading = marked_heading(schema) if selection.is_marked and schema.heading else schema.heading

    is_utf8 = _is_utf8(selection.encoding)
    if not is_utf8:
        # Even an empty heading is encoded, since that writes the byte order mark of an encoding that has one.
        output.write(heading.decode("utf-8-sig").encode(selection.encoding))
    elif heading:
        output.write(heading)

    if is_utf8 and not selection.is_marked and selection.trims is None:
        # The records are unchanged, so their sizes are known, and workers can write straight into the file.
        output.write_sized(engine, partial(_lines, selection), ranges, _kept_bytes(selection, ranges))
    else:
        make = partial(_lines if is_utf8 else _encoded_lines, selection)
        output.write_pieces(engine, partial(without_figures, make), ranges, "Writing")


def _kept_bytes(selection: RecordSelection, ranges: Sequence[RecordRange]) -> list[int]:
    """Return the size of the kept lines of each range."""
    replacements = selection.replacements.load()
    all_starts = Stored.load_all([records.positions for records in ranges])
    all_stops = Stored.load_all([records.stops for records in ranges])
    return [
        int((stops - starts)[replacements[records.items] == NOT_REPLACED].sum())
        for records, starts, stops in zip(ranges, all_starts, all_stops, strict=True)
    ]


def _lines(selection: RecordSelection, records: RecordRange) -> Array:
    """Return the selected lines of a range as UTF-8, end to end."""
    rows = selection.rows(records)
    if not len(rows):
        return np.empty(0, np.uint8)
    starts = records.positions.load()[rows].astype(np.int64)
    stops = records.stops.load()[rows].astype(np.int64)

    # Only the text from the first of these lines to the last is read.
    split = cast(TextSplit, records.split)
    start = int(starts[0])
    stop = int(stops[-1])
    data = replace(split, start=split.start + start, end=min(split.start + stop, split.end)).data()
    last_byte = stop - start - 1
    if data[last_byte] == 0:  # This is padding, because the file's last line has no break.
        data[last_byte] = LF

    lines = Strings(data, starts - start, stops - start)
    if selection.trims is not None:
        lines = selection.trims.trim_records(lines, selection.items(records), split.schema)
    if selection.is_marked:
        lines = marked_lines(lines, selection.marks(records), split.schema)
    return lines.joined()


def _encoded_lines(selection: RecordSelection, records: RecordRange) -> bytes:
    return _encoded(_lines(selection, records).tobytes(), selection.encoding)


def _encoded(text: bytes, encoding: str) -> bytes:
    """Convert a later part of a file from UTF-8."""
    encoder = codecs.getincrementalencoder(encoding)()
    encoder.encode("")  # This uses up any BOM, which the file has already.
    return encoder.encode(text.decode(), final=True)


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


def _stay_an_array(ranges: Sequence[RecordRange], output: Output) -> bool:
    """Return whether the records came in JSON arrays, and the output's name does not ask for JSON Lines."""
    are_items = all(isinstance(records.split, ArrayItems) for records in ranges)
    return are_items and format_suffix(output.name) not in (".jsonl", ".ndjson")


def _write_json_array(
    engine: Engine, output: Output, selection: RecordSelection, ranges: Sequence[RecordRange]
) -> None:
    """Write the items of JSON arrays as one array, each with the line breaks and the indentation that it had."""
    ranges = [records for records in ranges if len(selection.rows(records))]
    opening = "[" if ranges else "[]\n"
    output.write(opening.encode("utf-8" if _is_utf8(selection.encoding) else selection.encoding))
    if ranges:
        make = partial(_array_items, selection, ranges[-1].items)
        output.write_pieces(engine, partial(without_figures, make), ranges, "Writing")


def _array_items(selection: RecordSelection, last_items: slice, records: RecordRange) -> bytes:
    """Return a range's selected items with their commas. The range that has the `last_items` closes the array."""
    split = replace(cast(ArrayItems, records.split), keeps_breaks=True)
    text = lines_to_items(_lines(selection, replace(records, split=split)).tobytes())
    if records.items == last_items:
        closing = b"\n]\n" if b"\n" in text else b"]\n"
        text = text.removesuffix(b",").rstrip() + closing
    return text if _is_utf8(selection.encoding) else _encoded(text, selection.encoding)


def selected_files(selection: RecordSelection, records: RecordRange) -> list[File]:
    """Return the selected files of a range, in a folder that holds a document or a picture a file."""
    split = records.split
    if isinstance(split, FileSamples):
        return [split.files[split.samples[position].picture] for position in selection.positions(records)]
    files = cast(DocumentFiles, split).files
    return [files[position] for position in selection.positions(records)]


def selected_companions(selection: RecordSelection, records: RecordRange) -> list[File]:
    """Return the files that belong to a range's selected pictures, such as their captions."""
    split = records.split
    if not isinstance(split, FileSamples):
        return []
    samples = [split.samples[position] for position in selection.positions(records)]
    return [split.files[path] for sample in samples for path in sample.companions]


def _listed_paths(selection: RecordSelection, records: RecordRange) -> bytes:
    """Return a line for each selected file of a folder, with its path and any mark."""
    paths = [_listed_path(file.name) for file in selected_files(selection, records)]
    if not selection.is_marked:
        return b"".join(path + b"\n" for path in paths)
    marks = TSV.spell_texts(selection.marks(records).packed()).tolist()
    return b"".join(path + f"\t{mark}\n".encode() for path, mark in zip(paths, marks, strict=True))


def _listed_path(path: str) -> bytes:
    """Return a path as the system spells it. Only one that would pass for several lines or fields is escaped."""
    has_separator = any(separator in path for separator in "\t\n\r")
    return os.fsencode(TSV.escape(path) if has_separator else path)


def _write_array(
    engine: Engine, output: Output, selection: RecordSelection, ranges: Sequence[RecordRange]
) -> None:
    """Write the kept rows as a file of the input's kind, with the type and the shape of a row that the input has."""
    array = cast(ArraySplit, ranges[0].split).array
    dtype = array.stored.dtype
    row_counts = [len(selection.rows(records)) for records in ranges]
    output.write(array.header(sum(row_counts)))
    sizes = [count * array.row_bytes for count in row_counts]
    output.write_sized(engine, partial(_array_bytes, selection, dtype), ranges, sizes)


def _array_bytes(selection: RecordSelection, dtype: np.dtype[Any], records: RecordRange) -> Array:
    split = cast(ArraySplit, records.split)
    rows = split.array.stored_rows(split.rows)[selection.positions(records)]
    return np.ascontiguousarray(rows, dtype).reshape(-1).view(np.uint8)
