"""Folders, and zips, whose files are a document each."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Cells
from dmtool.io.folders import (
    CODE_SUFFIXES,
    FolderSample,
    members_of,
    might_be_table,
    shards_read,
    without_metadata,
)
from dmtool.io.formats.base import Format, InputSpec
from dmtool.io.formats.lines import ID_COLUMN, TEXT_COLUMN
from dmtool.io.formats.text import MAX_LINE_BYTES, SPLIT_BYTES
from dmtool.io.picture_folders import PictureFolder
from dmtool.io.scan import Input, end_to_end, split_inputs
from dmtool.io.schema import IDS, TEXTS, Schema
from dmtool.io.sources import ENCODING_HINT, ZIP_MAGIC, File, bundles, is_tar, open_source, read_file
from dmtool.io.splits import Shard, Split
from dmtool.io.strings import Strings
from dmtool.io.zips import UnpackedZip
from dmtool.options import Options

# A job's own test of whether a path is a folder of documents.
DocumentTest = Callable[[InputSpec, str], bool]


class DocumentFolder(Format):
    """A folder whose files are a document each."""

    name = "folder"
    title = "a document in each file"


DOCUMENT_FOLDER = DocumentFolder()


def split_with_documents(
    engine: Engine, inputs: Input, spec: InputSpec, is_documents: DocumentTest, is_lazy: bool = False
) -> Iterable[Split]:
    """Do as `split_inputs`, but read each file as one record in the folders and zips that pass `is_documents`."""
    if callable(inputs):
        return split_inputs(engine, inputs, spec)
    require(inputs, "no input given")

    options = spec.options
    spec = replace(spec, split_documents=partial(_split_zipped_documents, spec, is_documents))
    groups: list[Iterable[Split]] = []
    for are_document_folders, paths in itertools.groupby(inputs, partial(is_documents, spec)):
        if are_document_folders:
            groups += [_split_documents(folder, _files_in(folder, options), options) for folder in paths]
        else:
            groups.append(split_inputs(engine, list(paths), spec, is_lazy=is_lazy))
    return end_to_end(groups)


def files_read_with_documents(spec: InputSpec, is_documents: DocumentTest, path: str) -> list[str]:
    """Return the files that `split_with_documents` would read at this path, so that none of them is overwritten."""
    if spec.takes_pictures and (pictures := PictureFolder.at(path, spec.options)):
        return [file.location for file in pictures.files_read]
    if is_documents(spec, path):
        return [file.location for file in _files_in(path, spec.options)]
    return shards_read(path, spec.options)


def holds_documents(spec: InputSpec, path: str) -> bool:
    """Return whether a path is a folder of files that are a document each, rather than shards of records.

    Raises:
        InputError: If the folder has so much of both kinds that either reading would lose data.
    """
    sample = _sample_of_folder(spec, path)
    return sample is not None and _shows_documents(sample, path)


def holds_prose(spec: InputSpec, path: str) -> bool:
    """Do as `holds_documents` for a job that also reads bare tables, whose shards may be named like any text file."""
    sample = _sample_of_folder(spec, path)
    if sample is None:
        return False
    prose = [file for file in sample.others if _is_prose(file)]
    return 2 * len(prose) > len(sample.others) and _shows_documents(sample, path)


def _sample_of_folder(spec: InputSpec, path: str) -> FolderSample | None:
    """Open some of a folder's files. Return None if it is no folder, or if it or the options rule documents out."""
    options = spec.options
    if options.format or spec.names_a_column:
        return None
    if spec.takes_pictures and PictureFolder.at(path, options):
        return None
    members = members_of(path, options.include)
    return None if members is None else FolderSample.of(without_metadata(members, options.include))


def _shows_documents(sample: FolderSample, path: str) -> bool:
    """Return whether a folder's sample is mostly documents, and refuse one that has much of both kinds."""
    if not sample.records or not sample.is_mostly_records:
        return True
    others_are_code = all(file.name.lower().endswith((*CODE_SUFFIXES, ".json")) for file in sample.others)
    if len(sample.records) > len(sample.others) or others_are_code:
        return False
    raise InputError(
        f"{path} has both records, such as {sample.records[0].name}, and documents, such as "
        f"{sample.others[0].name}; --include picks either kind, and for lsh --format text makes each file a document"
    )


def _is_prose(file: File) -> bool:
    """Return whether a file starts with more letters than digits, and with no sign of a table or an archive."""
    with open_source(file) as source:
        head = source.head
    text = head.decode(errors="replace")
    letters = sum(map(str.isalpha, text))
    digits = sum(map(str.isdigit, text))
    is_archive = head.startswith(ZIP_MAGIC) or is_tar(head)
    return letters > digits and not is_archive and not might_be_table(head)


@dataclass(frozen=True)
class DocumentFiles(Split):
    """Files that are a document each. A document's id is the name of its file, and its position is its place here."""

    files: list[File]
    encoding: str

    @property
    def size(self) -> int:
        return sum(file.size or 0 for file in self.files)

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        batch = Batch(self.schema, np.arange(len(self.files)) if only is None else only)
        files = [self.files[position] for position in batch.positions]
        texts = []
        faults: dict[int, str] = {}
        for row, file in enumerate(files):
            try:
                texts.append(_read_document(file, self.encoding))
            except InputError as error:
                texts.append("")
                faults[row] = error.args[0]
        batch.columns = {
            TEXT_COLUMN: Cells.of(Strings.of(texts)),
            ID_COLUMN: Cells.of(Strings.of(file.name for file in files)),
        }
        batch.reject(np.array(list(faults), int), lambda row: faults[row])
        yield batch

    def describe_position(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        return self.schema.source  # The fault's own words name the file.


def _files_in(folder: str, options: Options) -> list[File]:
    members = members_of(folder, options.include)
    return list(members.values()) if members else []


def _split_zipped_documents(
    spec: InputSpec, is_documents: DocumentTest, unpacked: UnpackedZip
) -> list[Split]:
    """Return the splits of a zip whose members are a document each, or none if they are shards of records."""
    options = replace(spec.options, include=unpacked.globs(spec.options.include))
    if not is_documents(replace(spec, options=options), unpacked.folder):
        return []
    files = [unpacked.member(file) for file in _files_in(unpacked.folder, options)]
    return _split_documents(unpacked.name, files, options)


def _split_documents(folder: str, files: list[File], options: Options) -> list[Split]:
    """Bundle a folder's files into splits. Even an empty folder has one."""
    schema = Schema(folder, DOCUMENT_FOLDER, 2, ("text", "id"), TEXTS + IDS)
    file_bundles = bundles(files, SPLIT_BYTES) or [[]]
    return [
        DocumentFiles(schema, (Shard(folder, is_start=number == 0),), bundle, options.encoding)
        for number, bundle in enumerate(file_bundles)
    ]


def _read_document(file: File, encoding: str) -> str:
    """Return a file's text, and refuse one that is too long or is not text."""
    name, content = read_file(file, MAX_LINE_BYTES)
    require(len(content) <= MAX_LINE_BYTES, f"{name}: over the limit of {MAX_LINE_BYTES >> 20} MiB")
    refusal = f"{name}: undecodable text; if it is text at all, {ENCODING_HINT}"
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise InputError(refusal) from None
    require("\0" not in text, refusal)
    return text
