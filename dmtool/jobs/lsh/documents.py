"""A corpus as splits, and where each record's text and id are."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Shared
from dmtool.errors import InputError, require
from dmtool.io import IN_MEMORY, Batch, Expected, Input, Request, Schema, Shard, Split, Strings, split_inputs
from dmtool.io.columns import MISSING, TEXT, Cells
from dmtool.io.compression import format_suffix
from dmtool.io.formats.lines import ID_COLUMN, TEXT_COLUMN
from dmtool.io.formats.text import MAX_LINE_BYTES, SPLIT_BYTES
from dmtool.io.sources import ENCODING_HINT, File, bundles, files_under, read_file, shards_of
from dmtool.jobs.lsh.settings import Settings
from dmtool.options import Options

SHARD_SUFFIXES = (".jsonl", ".ndjson", ".parquet", ".csv", ".tsv")


@dataclass(frozen=True)
class DocumentFiles(Split):
    """Files that are a document each."""

    files: list[File]
    encoding: str

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        batch, texts, causes = (
            Batch(self.schema, np.arange(len(self.files)) if only is None else only),
            [],
            {},
        )
        files = [self.files[position] for position in batch.positions]
        for place, file in enumerate(files):
            try:
                texts.append(_text_of(file, self.encoding))
            except InputError as error:
                texts.append("")
                causes[place] = str(error)
        names = Strings.of(file.name for file in files)
        batch.columns = {TEXT_COLUMN: Cells.of(Strings.of(texts)), ID_COLUMN: Cells.of(names)}
        batch.reject(np.array(list(causes), int), causes.__getitem__)
        yield batch

    def place(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        return self.schema.source


@dataclass(frozen=True)
class StoredTexts(Split):
    """Documents from memory."""

    texts: Shared[Strings]

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        texts = self.texts.load()
        batch = Batch(self.schema, np.arange(len(texts)) if only is None else only)
        batch.columns = {TEXT_COLUMN: Cells.of(texts[batch.positions])}
        yield batch


def split_texts(texts: Iterable[str | None], format: str, scratch: Scratch) -> list[Split]:
    batches: list[list[str]] = [[]]
    size = 0
    for place, text in enumerate(texts):
        if not isinstance(text, str | None):
            raise InputError(f"{IN_MEMORY}: item {place} is not text")
        if size >= SPLIT_BYTES * len(batches):
            batches.append([])
        batches[-1].append(text or "")
        size += len(text or "") + 64
    schema = Schema(IN_MEMORY, format)
    return [StoredTexts(schema, (Shard(IN_MEMORY),), scratch.share(Strings.of(batch))) for batch in batches]


def split_corpus(
    engine: Engine, inputs: Input, options: Options, settings: Settings, keeps_records: bool
) -> Iterable[Split]:
    """Candidates are read a second time, so Parquet is decoded into scratch: all of it, if records are kept."""
    is_table = bool(settings.text_field or settings.id_field)
    expected = Expected("documents", options, (settings.text_field or "text",), is_table)
    if callable(inputs) or (len(inputs) == 1 and not os.path.isdir(inputs[0])):
        splits = split_inputs(engine, inputs, expected)
    else:
        splits = []
        for are_documents, paths in itertools.groupby(inputs, partial(_holds_documents, expected=expected)):
            if are_documents:
                splits += [split for folder in paths for split in _split_folder(folder, options.encoding)]
            else:
                splits += split_inputs(engine, list(paths), expected)
    hold = partial(_held, engine.scratch, settings, keeps_records)
    if not isinstance(splits, list):
        return itertools.chain.from_iterable(map(hold, splits))
    decoded = iter(list(engine.map(hold, [split for split in splits if split.schema.format == "parquet"])))
    return [
        new for split in splits for new in (next(decoded) if split.schema.format == "parquet" else [split])
    ]


def request_for(schema: Schema, settings: Settings) -> Request:
    return Request(columns=[column for column in _columns(schema, settings) if column is not None])


def texts_and_ids(batch: Batch, settings: Settings) -> tuple[Strings, Strings]:
    """Of the good records. An empty id stands for the record's position."""
    text, id = _columns(batch.schema, settings)
    if batch.schema.format == "jsonl":
        name, kinds = settings.text_field or "text", batch.kinds(text, absent=-1)
        is_bad = (kinds != TEXT) & (kinds != MISSING)
        batch.reject(
            is_bad, lambda row: f"the field {name!r} is {'missing' if kinds[row] < 0 else 'not text'}"
        )
        if settings.id_field:
            batch.reject(batch.kinds(id) == MISSING, f"the field {settings.id_field!r} is missing")
    batch.drop_bad()
    return batch.texts(text), batch.texts(id)


def _columns(schema: Schema, settings: Settings) -> tuple[int | None, int | None]:
    """The text's and the id's."""
    if schema.format not in ("csv", "jsonl", "parquet"):
        return TEXT_COLUMN, ID_COLUMN
    if not schema.width:
        return None, None
    ids = [schema.find(settings.id_field, "--id-field")] if settings.id_field else schema.named("id")
    return schema.find(settings.text_field or "text", "--text-field"), ids[0] if ids else None


def _held(scratch: Scratch, settings: Settings, keeps_records: bool, split: Split) -> list[Split]:
    if split.schema.format != "parquet":
        return [split]
    return split.held(scratch, None if keeps_records else request_for(split.schema, settings).columns)


def _holds_documents(path: str, expected: Expected) -> bool:
    """Whether it is a folder whose files are documents, rather than shards of records."""
    if not os.path.isdir(path) or expected.options.format == "text":
        return os.path.isdir(path)
    files = shards_of(path)
    others = [file for file in files if format_suffix(file) not in SHARD_SUFFIXES]
    if expected.options.format or expected.is_table or not others:
        return not files
    require(
        2 * len(others) > len(files),
        f"{path} holds files of records, and others such as {others[0]}; "
        "name the former with a wildcard, or give --format text for a document a file",
    )
    return True


def _split_folder(folder: str, encoding: str) -> list[Split]:
    tasks = bundles(map(File.at, files_under(folder)), SPLIT_BYTES) or [[]]
    return [DocumentFiles(Schema(folder, "folder"), (Shard(folder),), files, encoding) for files in tasks]


def _text_of(file: File, encoding: str) -> str:
    name, data = read_file(file, MAX_LINE_BYTES)
    require(len(data) <= MAX_LINE_BYTES, f"{name}: over the limit of {MAX_LINE_BYTES >> 20} MiB")
    try:
        text = data.decode(encoding)
    except UnicodeError:
        text = "\0"
    require("\0" not in text, f"{name}: undecodable text; if it is text at all, {ENCODING_HINT}")
    return text
