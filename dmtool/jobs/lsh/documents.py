"""A corpus as splits, and where each record's text and id are."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, StoredObject
from dmtool.errors import InputError, require
from dmtool.io import IN_MEMORY, Batch, Expected, Input, Request, Schema, Shard, Split, Strings, split_inputs
from dmtool.io.columns import LIST, MISSING, OBJECT, Cells
from dmtool.io.fields import Field
from dmtool.io.folders import holds_documents, members_of, shards_read
from dmtool.io.formats.lines import ID_COLUMN, TEXT_COLUMN
from dmtool.io.formats.text import MAX_LINE_BYTES, SPLIT_BYTES
from dmtool.io.sources import ENCODING_HINT, File, bundles, read_file
from dmtool.jobs.lsh.priorities import by_field, by_length
from dmtool.jobs.lsh.settings import Settings
from dmtool.options import Options

BY_SHARD = "shard:row"  # As --id-field.
TABLES = ("csv", "jsonl", "parquet")
LEAST_VECTOR, TELLING_RECORDS = 3, 20
PRIORITY_COLUMN = -1  # Where a saved document says how it fared.


@dataclass(frozen=True)
class Side:
    """One of a search, yet to be read."""

    splits: Iterable[Split]
    settings: Settings
    skip_bad: bool = False
    needs_ids: bool = True  # So that a repeated one is refused.
    needs_digest: bool = False
    is_marked: bool = False


class Documents(NamedTuple):
    texts: Strings
    ids: Strings  # An empty one stands for the record's position.
    priorities: Array | None  # For --keep. One that is NaN can replace no other.


@dataclass(frozen=True)
class DocumentFiles(Split):
    """Files that are a document each."""

    files: list[File]
    encoding: str

    @property
    def size(self) -> int:
        return sum(file.size or 0 for file in self.files)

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
                causes[place] = error.args[0]
        names = Strings.of(file.name for file in files)
        batch.columns = {TEXT_COLUMN: Cells.of(Strings.of(texts)), ID_COLUMN: Cells.of(names)}
        batch.reject(np.array(list(causes), int), causes.__getitem__)
        yield batch

    def place(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        return self.schema.source


@dataclass(frozen=True)
class StoredTexts(Split):
    """Documents from memory."""

    texts: StoredObject[Strings]

    @property
    def size(self) -> int:
        return self.texts.whole.nbytes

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
    return [
        StoredTexts(schema, (Shard(IN_MEMORY),), scratch.store_object(Strings.of(batch))) for batch in batches
    ]


def split_corpus(
    engine: Engine, inputs: Input, options: Options, settings: Settings, is_lazy: bool
) -> Iterable[Split]:
    expected = _expected(options, settings)
    if callable(inputs):
        return inputs(engine.scratch)
    groups: list[Iterable[Split]] = []
    for are_documents, paths in itertools.groupby(inputs, partial(_holds_documents, expected=expected)):
        if are_documents:
            groups += [_split_folder(folder, options) for folder in paths]
        else:
            groups.append(split_inputs(engine, list(paths), expected, is_lazy))
    splits = itertools.chain.from_iterable(groups)
    return list(splits) if all(isinstance(group, list) for group in groups) else splits


def files_read(settings: Settings, path: str, options: Options) -> list[str]:
    """The files that a run would read in this folder."""
    if _holds_documents(path, _expected(options, settings)):
        return [file.location for file in (members_of(path, options.include) or {}).values()]
    return shards_read(path, options)


def readable_twice(engine: Engine, side: Side, keeps_records: bool) -> Side:
    """Parquet is decoded into scratch: all of it, if records are kept."""
    hold = partial(_held, engine.scratch, side.settings, keeps_records)

    def decoded(splits: Iterable[Split]) -> Iterator[Split]:
        return itertools.chain.from_iterable(engine.map(hold, splits))

    def held() -> Iterator[Split]:
        for is_parquet, splits in itertools.groupby(
            side.splits, lambda split: split.schema.format == "parquet"
        ):
            yield from (decoded if is_parquet else iter)(splits)

    return replace(side, splits=list(held()) if isinstance(side.splits, list) else held())


def request_for(schema: Schema, settings: Settings) -> Request:
    roles = roles_in(schema, settings)
    return Request(columns=[] if schema.format == "npy" else list(roles))


def roles_in(schema: Schema, settings: Settings) -> dict[int, str]:
    if schema.format == "npy":
        _fields(schema, settings)
        return dict.fromkeys(range(schema.width), "feature")
    texts, ids = _fields(schema, settings)
    vector = vector_field(schema, settings)
    roles = {field.column: "priority" for field in _priority_field(schema, settings)}
    roles |= {vector.column: "vector"} if vector else {}
    return roles | {field.column: "id" for field in ids} | {field.column: "text" for field in texts}


def documents_of(batch: Batch, settings: Settings) -> Documents:
    """Of the good records."""
    text_fields, id_fields = _fields(batch.schema, settings)
    texts = [field.texts(batch) for field in text_fields]
    ids = [
        field.texts(batch, numbers_are_text=True, is_needed=bool(settings.id_field)) for field in id_fields
    ]
    if settings.id_field and ids and batch.schema.format == "jsonl":
        batch.reject(ids[0].lengths == 0, f"the field {settings.id_field!r} is missing")
    ranked = [
        by_field(batch, field, settings.keep.startswith("max"))
        for field in _priority_field(batch.schema, settings)
    ]
    ranked += [batch.columns[PRIORITY_COLUMN].numbers()] if PRIORITY_COLUMN in batch.columns else []
    is_good = batch.is_good
    batch.drop_bad()
    text, id = _joined(texts, "\n", len(is_good))[is_good], _joined(ids, ",", len(is_good))[is_good]
    priorities = ranked[0][is_good] if ranked else None if settings.keep == "first" else by_length(text)
    return Documents(text, id, priorities)


def vector_field(schema: Schema, settings: Settings) -> Field | None:
    """An array has none, and neither has a file with no records."""
    if (
        settings.measure != "cosine"
        or schema.format == "npy"
        or (schema.format in TABLES and not schema.width)
    ):
        return None
    flag = settings.flag_for("vector")
    require(
        schema.format in TABLES,
        f"{schema.source} holds no vectors: it is no array, and has no fields",
    )
    require(settings.vector_field, f"{schema.source}: {flag} names the field that holds its vectors")
    field, *others = Field.find_all(schema, settings.vector_field or "", flag)
    require(not others, f"{flag}: expected one field")
    return field


def refuse_vectors_as_text(split: Split, settings: Settings) -> None:
    """Their digits would make shingles."""
    for field in _fields(split.schema, settings)[0] if settings.text_field else ():
        column = field.column_in(next(split.batches(Request(columns=[field.column]))))
        column = column[np.flatnonzero(column.kinds() != MISSING)[:TELLING_RECORDS]]
        if (
            not len(column)
            or OBJECT in column.kinds()
            or {LIST, OBJECT} & set((items := column.items()[1]).kinds())
        ):
            continue
        numbers = items.numbers()
        require(
            len(numbers) < LEAST_VECTOR * len(column)
            or not np.isfinite(numbers).all()
            or not (numbers % 1).any(),
            f"{split.schema.source}: {field.name!r} holds vectors, not text; "
            f"give {settings.flag_for('vector')} {field.name}",
        )


def _priority_field(schema: Schema, settings: Settings) -> list[Field]:
    """One at most."""
    name, has_fields = settings.keep.partition(":")[2], schema.format in TABLES
    require(has_fields or not name, f"--keep {settings.keep}: {schema.source} has no fields")
    fields = Field.find_all(schema, name, "--keep") if name and schema.width else []
    require(len(fields) <= 1, f"--keep {settings.keep}: expected one field")
    return fields


def _joined(columns: list[Strings], mark: str, count: int) -> Strings:
    if len(columns) > 1:
        return Strings.side_by_side(columns, ["", *mark * (len(columns) - 1), ""])
    return columns[0] if columns else Strings.empty(count)


def _fields(schema: Schema, settings: Settings) -> tuple[list[Field], list[Field]]:
    """The text's and the id's."""
    if schema.format == "npy":
        require(
            settings.measure == "cosine", f"{schema.source} holds vectors, which cannot be compared with text"
        )
        require(
            settings.keep == "first", f"--keep {settings.keep}: {schema.source} has no text and no fields"
        )
        return [], []
    if schema.format not in TABLES:
        return [Field("text", TEXT_COLUMN)], [Field("id", ID_COLUMN)] * (settings.id_field != BY_SHARD)
    if not schema.width:
        return [], []
    id = settings.id_field or "id" * bool(schema.named("id"))
    ids = Field.find_all(schema, id, settings.flag_for("id")) if id and id != BY_SHARD else []
    if settings.measure == "cosine" and not (settings.text_field or settings.keep == "longest"):
        return [], ids
    return Field.find_all(schema, settings.text_field or "text", settings.flag_for("text")), ids


def _held(scratch: Scratch, settings: Settings, keeps_records: bool, split: Split) -> list[Split]:
    return split.held(scratch, None if keeps_records else request_for(split.schema, settings).columns)


def _expected(options: Options, settings: Settings) -> Expected:
    field = settings.vector_field or settings.text_field
    is_table = bool(field or settings.id_field not in (None, BY_SHARD))
    return Expected("documents", options, ((field or "text").split(",")[0].strip(),), is_table)


def _holds_documents(path: str, expected: Expected) -> bool:
    options = expected.options
    if options.format == "text":
        return members_of(path) is not None
    return not (options.format or expected.is_table) and holds_documents(path, options.include)


def _split_folder(folder: str, options: Options) -> list[Split]:
    tasks = bundles((members_of(folder, options.include) or {}).values(), SPLIT_BYTES) or [[]]
    schema = Schema(folder, "folder")
    return [
        DocumentFiles(schema, (Shard(folder, is_start=files is tasks[0]),), files, options.encoding)
        for files in tasks
    ]


def _text_of(file: File, encoding: str) -> str:
    name, data = read_file(file, MAX_LINE_BYTES)
    require(len(data) <= MAX_LINE_BYTES, f"{name}: over the limit of {MAX_LINE_BYTES >> 20} MiB")
    try:
        text = data.decode(encoding)
    except UnicodeError:
        text = "\0"
    require("\0" not in text, f"{name}: undecodable text; if it is text at all, {ENCODING_HINT}")
    return text
