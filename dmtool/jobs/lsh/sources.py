"""Cuts a corpus into splits: files of records or pictures, folders that hold a document a file, or texts in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array, Engine, Scratch, StoredObject
from dmtool.errors import InputError
from dmtool.io import (
    IN_MEMORY,
    Batch,
    Format,
    Input,
    InputSpec,
    Request,
    Schema,
    Shard,
    Split,
    Strings,
)
from dmtool.io.columns import Cells
from dmtool.io.documents import files_read_with_documents, holds_documents, split_with_documents
from dmtool.io.folders import members_of
from dmtool.io.formats.lines import TEXT_COLUMN
from dmtool.io.formats.text import SPLIT_BYTES
from dmtool.jobs.lsh.formats import corpus_spec
from dmtool.jobs.lsh.settings import BY_SHARD, Settings
from dmtool.options import Options

# When texts in memory are cut into splits, each counts as this much longer, so that many empty ones also fill a split.
TEXT_OVERHEAD_BYTES = 64


def split_corpus(
    engine: Engine, inputs: Input, options: Options, settings: Settings, *, is_lazy: bool
) -> Iterable[Split]:
    """Return the splits of one side: as a list, or as an iterator if any file is opened only as it is needed.

    Args:
        engine: Opens and cuts the files.
        inputs: The paths, or what stores data from memory.
        options: How to read.
        settings: The fields that are named, which help to tell a file's format.
        is_lazy: Whether to open files only a few ahead of the reader, which may then stream them.
    """
    return split_with_documents(engine, inputs, _spec_for(options, settings), _is_document_folder, is_lazy)


def files_read(settings: Settings, path: str, options: Options) -> list[str]:
    """Return the files that a run would read at this path, so that none of them is overwritten."""
    return files_read_with_documents(_spec_for(options, settings), _is_document_folder, path)


def _spec_for(options: Options, settings: Settings) -> InputSpec:
    """Tell the sniffer which field to expect, and whether the user has named any."""
    main_fields = settings.vector_field or settings.text_field
    takes_pictures = bool(settings.picture_field) or not main_fields
    names_a_field = bool(main_fields or settings.picture_field) or settings.id_field not in (None, BY_SHARD)
    first_field = (main_fields or "text").split(",")[0].strip()
    spec = corpus_spec(options, first_field, names_a_field=names_a_field)
    return replace(spec, takes_pictures=takes_pictures, picture_column=settings.picture_field or "")


def _is_document_folder(spec: InputSpec, path: str) -> bool:
    """Return whether a path is a folder whose files are a document each, rather than shards of records."""
    if spec.options.format == "text":
        return members_of(path) is not None
    return holds_documents(spec, path)


@dataclass(frozen=True)
class StoredTexts(Split):
    """Documents from memory, which have no ids."""

    texts: StoredObject[Strings]

    @property
    def size(self) -> int:
        return self.texts.whole.nbytes

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        texts = self.texts.load()
        batch = Batch(self.schema, np.arange(len(texts)) if only is None else only)
        batch.columns = {TEXT_COLUMN: Cells.of(texts[batch.positions])}
        yield batch


def split_texts(texts: Iterable[object], format: Format, scratch: Scratch) -> list[Split]:
    """Store texts from memory as splits. None is the empty text, and `format` says if they are lists of shingles."""
    groups: list[list[str]] = [[]]
    total_size = 0
    for place, text in enumerate(texts):
        if text is None:
            text = ""
        if not isinstance(text, str):
            raise InputError(f"{IN_MEMORY}: item {place} is not text")
        if total_size >= SPLIT_BYTES * len(groups):
            groups.append([])
        groups[-1].append(text)
        total_size += len(text) + TEXT_OVERHEAD_BYTES
    schema = Schema(IN_MEMORY, format)
    return [
        StoredTexts(schema, (Shard(IN_MEMORY),), scratch.store_object(Strings.of(group))) for group in groups
    ]
