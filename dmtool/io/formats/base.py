"""What a file format is, and how a job says which formats it reads.

Other code asks what a format can do, and never compares its name. To add a format, subclass `TextFormat` or
`BinaryFormat`, and list an instance in `catalog`, or in the list of the one job that reads it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from dmtool.io.sources import after_last_line

if TYPE_CHECKING:  # These modules are built on this one.
    from dmtool.engine import Array, Scratch
    from dmtool.io.batch import Batch, Request
    from dmtool.io.formats.text import TextSplit
    from dmtool.io.schema import Schema
    from dmtool.io.sniff.sample import Sample
    from dmtool.io.sources import Source
    from dmtool.io.splits import SmallFile, Split
    from dmtool.io.zips import UnpackedZip
    from dmtool.options import Options

# The bytes that give a line its structure, and how far into a first line they are looked for.
_STRUCTURAL_BYTES = b'\t ,;|"#:[{'
_OTHER_BYTES = bytes(set(range(256)) - set(_STRUCTURAL_BYTES))
_FINGERPRINTED_BYTES = 200


class Format:
    """A way in which records are stored.

    Attributes:
        name: What summaries, messages, manifests and saved models call the format. Related formats share one.
        title: What a sentence calls it, where the name would not tell a person much.
        suffixes: The suffixes of its files' names, the usual one first.
        has_records: False only for the stand-in for files that a run passes over.
        is_table: Its records have columns that a user can name.
        cells_are_text: Every cell is plain text, and a separator parts the cells.
        has_keyed_records: Each record names its own fields, so it may lack some, or bring new ones.
        is_columnar: It stores typed columns, and its splits give Arrow's record batches.
        allows_nested_fields: A cell may be an object, whose fields a path such as `meta.url` names.
        is_array: It is a dense array of one type, whose columns have no names.
        is_sparse: Its rows hold only the values that are not zero.
        has_own_indices: Each row spells out its label and its indices, and nothing states the rows' width.
        has_label_words: A record has a word for each of its labels, so its label's column may have several values.
        has_separator: The schema's `separator` applies to it.
        holds_pictures: Each record is an image file, with any files that belong to it.
    """

    name: str
    title = ""
    suffixes: tuple[str, ...] = (".txt",)
    has_records = True
    is_table = False
    cells_are_text = False
    has_keyed_records = False
    is_columnar = False
    allows_nested_fields = False
    is_array = False
    is_sparse = False
    has_own_indices = False
    has_label_words = False
    has_separator = False
    holds_pictures = False

    def __eq__(self, other: object) -> bool:
        """Compare by class, since each worker has its own copy of a format."""
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def describe(self, schema: Schema) -> str:
        """Return the words that complete "Read the input as ..." in a summary."""
        return self.title or self.name


class Sniffed(NamedTuple):
    """What a text format has found in a file's first lines.

    Attributes:
        schema: How the file is laid out.
        start: The byte at which its records start, past any titles and header.
    """

    schema: Schema
    start: int = 0


class TextFormat(Format):
    """A format of text, which is known by a sample of its lines and can be cut between any two records."""

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        """Return the layout of the sampled file, or None to leave the file to the job's next format."""
        raise NotImplementedError

    def fingerprint(self, first_line: bytes, body: bytes, schema: Schema) -> object:
        """Return the signs that another file must also show, to take this schema without being sniffed.

        Args:
            first_line: The first line of the file's records.
            body: The start of its records, from that line on.
            schema: The schema that it may take.
        """
        structural_bytes = first_line[:_FINGERPRINTED_BYTES].translate(None, delete=_OTHER_BYTES)
        return set(structural_bytes)

    def find_cut(self, block: bytes) -> int:
        """Return the offset past the last record that ends in a block, or 0 if none does.

        The block may come from anywhere in a file, so unlike the text of `whole_records`, it may start inside a record.
        """
        return after_last_line(block)

    def whole_records(self, text: bytes, schema: Schema) -> int:
        """Return how many bytes are whole records, in a text that starts with a record and may stop inside one."""
        return after_last_line(text)

    def read(self, split: TextSplit, request: Request, only: Array | None) -> Batch:
        """Return a split's records, or on a second reading `only` the good ones at those positions."""
        raise NotImplementedError


class BinaryFormat(Format):
    """A format that is known by its first bytes, and that cuts its files itself, since no line break shows where to.

    Attributes:
        magic: The bytes with which its files start.
        option: The value of --format that chooses it whatever a file starts with, if there is one.
        is_known_by_suffix: Its files have no magic, and are known by their names instead.
    """

    magic: bytes
    option = ""
    is_known_by_suffix = False

    def recognises(self, head: bytes) -> bool:
        """Return whether a file that starts with these bytes has this format."""
        return head.startswith(self.magic)

    def split_file(
        self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool
    ) -> Iterable[Split | SmallFile]:
        """Cut an open file into splits. If it `may_join` other files, a small one is held in memory instead."""
        raise NotImplementedError


@dataclass(frozen=True)
class ArrayChoice:
    """Which arrays to read from a file that holds several.

    Attributes:
        matrix: The user's name for the features. It counts only if an array has that name.
        labels: The user's name for the labels.
        wants_labels: Whether a flat array beside the matrix is read as labels, even if it was not named.
    """

    matrix: str | None = None
    labels: str | None = None
    wants_labels: bool = False


@dataclass(frozen=True)
class InputSpec:
    """What a job reads, which settles what a file's bytes leave open.

    Attributes:
        options: The user's options for reading.
        formats: The job's formats, in the order in which they are tried. The last text format must take any text.
        header_names: Names of columns that the job expects, by which it can tell a header from a record.
        text_column: The name of a column of prose. The line that has it is the header, and shows the separator.
        names_a_column: Whether the user has named a column, so that the input must be a table.
        arrays: Which arrays to read from an .npz.
        needs_column_types: Whether Arrow's columns of strings get their types from their cells, as CSV's do.
            A job that names every column that it reads can spare that work.
        needs_labels: Whether each record must have a label.
        model_format: The name of the format that a model was trained on, if the input is for one.
        model_decimal: The decimal mark of that model's training table, if it had one.
        split_documents: For a job that can read each file of a folder as one record. It returns the splits of a zip
            that holds such files, or else none.
        takes_pictures: Whether image files, and folders, zips and tars of them, are read as a table of pictures.
        picture_column: The user's name for the pictures. In a tar, it picks one where a sample has several.
    """

    options: Options
    formats: Sequence[Format]
    header_names: tuple[str, ...] = ()
    text_column: str = ""
    names_a_column: bool = False
    arrays: ArrayChoice = ArrayChoice()
    needs_column_types: bool = True
    needs_labels: bool = False
    model_format: str = ""
    model_decimal: str = ""
    split_documents: Callable[[UnpackedZip], list[Split]] | None = None
    takes_pictures: bool = False
    picture_column: str = ""
