"""Image files and tars of them, read as a table with a row for each picture.

The columns are `id`, `picture`, any `label`, and the fields of the samples' `.json` files. So a job reads pictures
from here just as it reads them from a column of Parquet.
"""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import orjson

from dmtool.engine import Array, Engine, Scratch, spans_by_work
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Binaries, Cells, Column
from dmtool.io.compression import format_suffix
from dmtool.io.formats.archives import listed_tar
from dmtool.io.formats.base import BinaryFormat, Format, InputSpec
from dmtool.io.formats.warc import Archive, TarMember
from dmtool.io.image_files import TAR_SUFFIXES, is_image_member, is_svg_name
from dmtool.io.picture_samples import (
    FIELDS_SUFFIX,
    LABEL_SUFFIX,
    Sample,
    fields_in,
    paths_outside,
    samples_by_key,
    samples_by_name,
)
from dmtool.io.schema import CATEGORIES, IDS, PICTURES, TEXTS, Schema
from dmtool.io.sources import BYTES_PER_OPENING, File, Source, blaming_input, is_tar
from dmtool.io.splits import Shard, Split, passed_over
from dmtool.io.strings import Strings
from dmtool.locations import open_binary, size_of

ID = "id"
PICTURE = "picture"
LABEL = "label"

# A file of more bytes is a bad record, as a line of text is. The limit bounds a worker's memory.
MAX_FILE_BYTES = 128 << 20
# The least and the most bytes of pictures for one task. They are rules of thumb, which only share out the work.
TASK_BYTES = 1 << 20, 8 << 20
# The first `.json` that has any fields shows which there are. It is sought among so many, since some may be empty or
# damaged, while a data set's may all be lists.
SAMPLED_FIELD_FILES = 100

# A function from a path in a sample to the file's bytes. It raises an `InputError` if they cannot be read.
ReadFile = Callable[[str], bytes]


class PictureFiles(Format):
    """Files that are a picture each."""

    name = "pictures"
    title = "image files"
    suffixes = (".txt",)  # This is only for output, which is a list of their paths.
    is_table = True
    holds_pictures = True


class PictureTar(BinaryFormat):
    """A tar of pictures, such as a shard of WebDataset."""

    name = "tar"
    title = "a tar of image files"
    suffixes = TAR_SUFFIXES
    is_table = True
    holds_pictures = True

    def takes(self, name: str, head: bytes) -> bool:
        """Return whether a file is a tar. One with no members is only zeros, and so is known by its name."""
        return is_tar(head) or (format_suffix(name) in self.suffixes and not head.strip(b"\0"))

    def split_file(self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool) -> list[Split]:
        path = source.as_file(scratch)
        tar = listed_tar(Archive(source.name, path, start=0, size=size_of(path) or 0, is_gzipped=False))
        require(not tar.is_cut_off, f"{tar.name}: the file is cut off")
        members = _visible_members(tar)
        with tar.opened() as reader:
            pictures = dict.fromkeys(
                path
                for path, member in members.items()
                if is_image_member(reader, member) and not is_svg_name(path)
            )
        require(pictures or not members, f"{tar.name} is a tar without pictures; unpack it first")
        is_grouped_by_key = spec.options.format != PICTURE_FILES.name
        if is_grouped_by_key:
            samples = samples_by_key(members, pictures, spec.picture_column, tar.name)
        else:
            samples = samples_by_name(members, list(pictures))

        unlisted = replace(tar, tar_members=())  # Each split carries only its own members.
        whole = TarSamples(
            Schema(tar.name, self), (Shard(tar.name),), samples, unlisted, members, is_grouped_by_key
        )
        others = [f"{tar.name}/{path}" for path in paths_outside(samples, members)]
        return [*whole.cut(), *([passed_over(others)] if others else [])]


PICTURE_FILES = PictureFiles()
PICTURE_TAR = PictureTar()


@dataclass(frozen=True)
class SampleSplit(Split):
    """Some samples. A record's position is its sample's place here."""

    samples: Sequence[Sample]

    def name_of(self, path: str) -> str:
        """Return what the output and messages call one of the samples' files."""
        raise NotImplementedError

    def folder_label(self, sample: Sample) -> str:
        """Return the name of the folder that a picture lies in, or nothing if that is the input itself."""
        return posixpath.basename(posixpath.dirname(sample.picture))

    def opened(self) -> AbstractContextManager[ReadFile]:
        """Make the samples' files ready to be read, for the length of a block."""
        raise NotImplementedError

    def _size_of(self, path: str) -> int:
        raise NotImplementedError

    def _with_only(self, samples: Sequence[Sample]) -> "SampleSplit":
        """Return a split that has these samples, and knows no other files."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return sum(self._size_of(sample.picture) for sample in self.samples)

    def cut(self) -> list[Split]:
        """Find the columns of all a folder's or a tar's samples, and cut those into at least one split."""
        schema = self._found_schema()
        work = [self._size_of(sample.picture) + BYTES_PER_OPENING for sample in self.samples]
        splits: list[Split] = []
        for span in spans_by_work(work, *TASK_BYTES) or [slice(0, 0)]:
            shard = self.shards[0]._replace(is_start=span.start == 0)
            splits.append(replace(self._with_only(self.samples[span]), schema=schema, shards=(shard,)))
        return splits

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        batch = Batch(self.schema, np.arange(len(self.samples)) if only is None else only)
        headings = self.schema.names or ()
        names = {column: headings[column] for column in request.columns}
        rows = []
        with self.opened() as read_file:
            for place, position in enumerate(batch.positions):
                try:
                    rows.append(self._cells(self.samples[position], set(names.values()), read_file))
                except InputError as error:
                    rows.append({})
                    batch.reject(np.array([place]), error.args[0])
        batch.columns = {column: _column_of(name, rows) for column, name in names.items()}
        yield batch

    def describe_position(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        return self.name_of(self.samples[position].picture)

    def _cells(self, sample: Sample, names: set[str], read_file: ReadFile) -> dict[str, Any]:
        """Return a sample's values by their columns' names. Only the files that `names` need are read."""
        cells = _read_fields(sample, read_file) if names - {ID, PICTURE} else {}
        cells[ID] = self.name_of(sample.picture)
        if PICTURE in names:
            cells[PICTURE] = self._read_within_limit(sample.picture, read_file)
        if LABEL in names:
            if label_path := sample.companion(LABEL_SUFFIX):
                cells[LABEL] = read_file(label_path).decode(errors="replace").strip()
            cells.setdefault(LABEL, self.folder_label(sample))
        return cells

    def _read_within_limit(self, path: str, read_file: ReadFile) -> bytes:
        require(self._size_of(path) <= MAX_FILE_BYTES, f"over the limit of {MAX_FILE_BYTES >> 20} MiB")
        return read_file(path)

    def _found_schema(self) -> Schema:
        """Return the columns. A field is text whatever its JSON type, as a cell of a CSV file is."""
        types = {ID: IDS, PICTURE: PICTURES}
        if any(self.folder_label(sample) or sample.companion(LABEL_SUFFIX) for sample in self.samples):
            types[LABEL] = CATEGORIES
        with_fields = (sample for sample in self.samples if sample.companion(FIELDS_SUFFIX))
        with self.opened() as read_file:
            for sample in islice(with_fields, SAMPLED_FIELD_FILES):
                if fields := _read_fields(sample, read_file):
                    types |= {name: TEXTS for name in fields if name not in types}
                    break
        return replace(self.schema, width=len(types), names=tuple(types), types="".join(types.values()))


@dataclass(frozen=True)
class FileSamples(SampleSplit):
    """Samples whose files lie in a folder. `files` has each of them by its path."""

    files: Mapping[str, File]

    def name_of(self, path: str) -> str:
        return self.files[path].name

    def opened(self) -> AbstractContextManager[ReadFile]:
        return nullcontext(self._read_file)

    def _read_file(self, path: str) -> bytes:
        with blaming_input(posixpath.basename(path)), open_binary(self.files[path].location) as file:
            return file.read(min(self._size_of(path), MAX_FILE_BYTES))

    def _size_of(self, path: str) -> int:
        return self.files[path].size or 0

    def _with_only(self, samples: Sequence[Sample]) -> "FileSamples":
        return replace(self, samples=samples, files={path: self.files[path] for path in _paths_in(samples)})


@dataclass(frozen=True)
class TarSamples(SampleSplit):
    """Samples whose files lie in an uncompressed tar.

    Attributes:
        tar: Where they lie.
        members: Each of the samples' files, by its path.
        is_grouped_by_key: Whether the samples are WebDataset's. Otherwise each picture is one, as in a folder.
    """

    tar: Archive
    members: Mapping[str, TarMember]
    is_grouped_by_key: bool

    def name_of(self, path: str) -> str:
        return f"{self.tar.name}/{path}"

    @contextmanager
    def opened(self) -> Iterator[ReadFile]:
        with self.tar.opened() as reader:
            yield lambda path: reader.read(
                self.members[path].offset, min(self._size_of(path), MAX_FILE_BYTES)
            )

    def _size_of(self, path: str) -> int:
        return self.members[path].size

    def _with_only(self, samples: Sequence[Sample]) -> "TarSamples":
        return replace(
            self, samples=samples, members={path: self.members[path] for path in _paths_in(samples)}
        )


def _read_fields(sample: Sample, read_file: ReadFile) -> dict[str, Any]:
    """Return the fields of a sample's `.json`, if it has one."""
    path = sample.companion(FIELDS_SUFFIX)
    return {} if path is None else fields_in(read_file(path))


def _visible_members(tar: Archive) -> dict[str, TarMember]:
    """Return a tar's members by their paths, without hidden ones, such as the `._a.jpg` that macOS adds."""
    members = {}
    for member in tar.tar_members or ():
        if not any(part.startswith(".") and part != ".." for part in member.name.split("/")):
            require(member.name not in members, f"{tar.name} has two members named {member.name}")
            members[member.name] = member
    return members


def _paths_in(samples: Sequence[Sample]) -> Iterator[str]:
    for sample in samples:
        yield sample.picture
        yield from sample.companions


def _column_of(name: str, rows: Sequence[dict[str, Any]]) -> Column:
    """Return one column of the samples' cells. A value that is no string is spelled as JSON, and a null is empty."""
    values = [row.get(name) for row in rows]
    if name == PICTURE:
        return Binaries.of(np.array(values, object))
    return Cells.of(Strings.of(map(_as_text, values)))


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else orjson.dumps(value).decode()
