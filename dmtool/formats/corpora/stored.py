"""Parquet files and folders, whose documents are copied to scratch once, in pieces of a handy size."""

import itertools
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import InputError, require
from dmtool.formats.corpora.documents import Collection, Documents, Fields, Spans
from dmtool.formats.inputs import files_under
from dmtool.formats.lines import Tally
from dmtool.formats.source import Source, open_source
from dmtool.formats.splits import ENCODING_HINT, MAX_LINE_BYTES, SPLIT_BYTES
from dmtool.formats.strings import Strings
from dmtool.storage import Array, Scratch, Shared

BYTES_PER_OPENING = 8192  # What opening a file is worth, in bytes read.


def parquet_collection(engine: Engine, source: Source, fields: Fields) -> Collection:
    from dmtool.formats.parquet import ParquetFile

    path = source.as_file(engine.scratch)
    file = ParquetFile(path, source.name)
    names = [file.schema.names[column] for column in fields.find(file.header) if column is not None]
    copies = engine.map(partial(_copy_rows, engine.scratch, names), file.splits, f"Reading {source.name}")
    return Collection(
        "parquet", source.name, [piece for pieces in copies for piece in pieces], _read, path=path
    )


def folder_collection(engine: Engine, folder: str, encoding: str) -> Collection:
    copies = engine.map(
        partial(_copy_files, engine.scratch, folder, encoding), _batches(folder), f"Reading {folder}"
    )
    return Collection("folder", folder, list(copies), _read)


def _read(piece: Shared[Documents], numbers: Array | None) -> Documents:
    whole = piece.load()
    which = np.arange(len(whole.numbers)) if numbers is None else whole.numbers.searchsorted(numbers)
    return Documents(whole.texts[which], whole.ids.select(which), whole.numbers[which], whole.tally)


def _copy_rows(scratch: Scratch, names: list[str], split: Any) -> list[Shared[Documents]]:
    from dmtool.formats.parquet import strings

    pieces = []
    for batch, tally in split.batches(names):
        texts, *ids = (strings(batch[name], split.name) for name in names)
        named = ids[0] if ids else Strings.of([""] * len(batch))
        pieces.append(scratch.share(Documents(Spans.of(texts), named, np.arange(len(batch)), tally)))
    return pieces


def _batches(folder: str) -> Iterator[list[tuple[str, str]]]:
    """Each file's name, and its path for a worker anywhere."""
    batch, size = [], 0
    for path in files_under(folder):
        batch.append((path, os.path.abspath(path)))
        size += os.path.getsize(path) + BYTES_PER_OPENING
        if size >= SPLIT_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _copy_files(
    scratch: Scratch, folder: str, encoding: str, files: list[tuple[str, str]]
) -> Shared[Documents]:
    tally, found = Tally(folder, False, len(files), ""), {}
    for number, (name, path) in enumerate(files):
        try:
            found[number] = _text_of(name, path, encoding)
        except InputError as error:
            tally.reject([number], str(error))
    ids = Strings.of(files[number][0] for number in found)
    return scratch.share(
        Documents(Spans.of(Strings.of(found.values())), ids, np.array(list(found), int), tally)
    )


def _text_of(name: str, path: str, encoding: str) -> str:
    with open_source(path) as source:
        data = b"".join(
            itertools.islice(iter(partial(source.read, 1 << 16), b""), (MAX_LINE_BYTES >> 16) + 1)
        )
    require(len(data) <= MAX_LINE_BYTES, f"{name}: over the limit of {MAX_LINE_BYTES >> 20} MiB")
    try:
        text = data.decode(encoding)
    except UnicodeError:
        text = "\0"
    require("\0" not in text, f"{name}: undecodable text; if it is text at all, {ENCODING_HINT}")
    return text
