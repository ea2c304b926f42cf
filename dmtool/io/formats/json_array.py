"""A file that is one JSON array of records. Its splits present their items as JSON Lines, and are read as those are."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from dmtool.engine import Array, Scratch
from dmtool.errors import InputError, require
from dmtool.io.formats.base import BinaryFormat, InputSpec
from dmtool.io.formats.jsonl import JSON_LINES, JsonLines
from dmtool.io.formats.sequential import Cutter, SequentialSplit
from dmtool.io.formats.text import count_lines
from dmtool.io.schema import Schema
from dmtool.io.sniff import sniff
from dmtool.io.sources import BLOCK_BYTES, Source, as_utf8
from dmtool.io.splits import Split
from dmtool.io.strings import padded
from dmtool.kernels.json_array import NOT_CLOSED, items_to_lines
from dmtool.kernels.text import SPACE

_ARRAY_START = re.compile(
    rb"""
    (?:\xef\xbb\xbf)?           # A byte order mark.
    (?:\s*(?:\#|//).*\n)* \s*   # Comments.
    \[
    (?= \s* \{ \s* ["}]         # The first item is an object,
      | \s* \] \s* \Z )         # or there is none.
    """,
    re.VERBOSE,
)

# In lines that are to become an array again, these two blanks stand for LF and CR. Valid JSON has neither.
_BREAK_STAND_INS = b"\v\f"
_LINES_TO_ITEMS = bytes.maketrans(b"\n" + _BREAK_STAND_INS, b",\n\r")


class JsonArray(JsonLines):
    """The format of the records that came in an array."""

    name = "json"
    title = "a JSON array"
    suffixes = (".json", ".jsonl", ".ndjson")


class JsonArrayFile(BinaryFormat):
    """Cuts an array for any job that reads JSON Lines. Its splits have the format that the job sees in their lines."""

    name = "json"
    title = "a JSON array"

    def takes(self, head: bytes, spec: InputSpec) -> bool:
        """Return whether a file starts as an array of objects does, and is one for this job and these options."""
        reads_json = any(isinstance(format, JsonLines) for format in spec.formats)
        if not reads_json or spec.options.format not in (None, "jsonl", "dsjson"):
            return False
        if not spec.options.is_utf8:
            head = head.decode(spec.options.encoding, errors="replace").encode(errors="replace")
        return starts_array(head)

    def split_file(
        self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool
    ) -> Iterator[Split]:
        blocks = source.blocks(BLOCK_BYTES)
        if spec.options.is_utf8:
            cutter = Cutter(source.name, blocks, source.path)
        else:
            cutter = Cutter(source.name, as_utf8(blocks, source.name, spec.options.encoding), path=None)
        schema = None
        for lines, item_count in _runs_of_items(cutter):
            schema = schema or _schema_of(lines.tobytes(), source.name, spec)
            yield cutter.cut(scratch, ArrayItems, schema, len(lines), item_count)


JSON_ARRAY = JsonArray()
JSON_ARRAY_FILE = JsonArrayFile()


@dataclass(frozen=True)
class ArrayItems(SequentialSplit):
    """Some items of an array, with the commas between them.

    Attributes:
        keeps_breaks: Whether its lines remember the line breaks within each item, for `lines_to_items`.
    """

    keeps_breaks: bool = False

    def data(self) -> Array:
        """Return the items as JSON Lines, and then the padding."""
        data = super().data()
        lf_stand_in, cr_stand_in = _BREAK_STAND_INS if self.keeps_breaks else b"  "
        items_to_lines(data, lf_stand_in, cr_stand_in)
        return data

    def records_before(self, position: int) -> int:
        return count_lines(self.data()[:position].tobytes())


def lines_to_items(lines: bytes) -> bytes:
    """Return the lines of a split that `keeps_breaks` as they lay in their array, each with a comma after it."""
    return lines.translate(_LINES_TO_ITEMS)


def starts_array(text: bytes) -> bool:
    """Return whether a text in UTF-8 starts as an array of objects does."""
    return bool(_ARRAY_START.match(text))


def may_start_array(text: bytes) -> bool:
    """Return whether a text is too short to show if it starts an array of objects."""
    return b"".join(text.removeprefix(codecs.BOM_UTF8).split(maxsplit=2)) in (b"", b"[", b"[{")


def array_as_lines(name: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the items of the array in some blocks of UTF-8, as runs of whole lines. Messages call it `name`."""
    cutter = Cutter(name, blocks, path=None)
    for lines, item_count in _runs_of_items(cutter):
        yield lines.tobytes()
        cutter.skip(len(lines), item_count)


def _runs_of_items(cutter: Cutter) -> Iterator[tuple[Array, int]]:
    """Yield the whole items that wait in the cutter, as lines, with the number of commas after them.

    The caller must take as many bytes from the cutter before it asks for the next run. There is at least one run.
    """
    cutter.read_more()
    start = _ARRAY_START.match(cutter.waiting)
    if start is None:  # The first bytes ended just after [], which then looked like the whole file.
        raise _text_after_end(cutter)
    cutter.skip(start.end())

    while True:
        lines = padded(cutter.waiting)
        item_count, end_of_items, array_end = items_to_lines(lines, SPACE, SPACE)
        if array_end != NOT_CLOSED:
            yield lines[:array_end], item_count
            _require_end(cutter)
            return
        if item_count:
            yield lines[:end_of_items], item_count
        require(
            cutter.read_more(),
            f"{cutter.name}, record {cutter.next_record}: the JSON array is cut off, or a quote or a bracket is "
            "never closed",
        )


def _schema_of(lines: bytes, name: str, spec: InputSpec) -> Schema:
    """Sniff an array's first items, which have been made lines."""
    options = replace(spec.options, format=spec.options.format or "jsonl")
    schema = sniff(lines, name, replace(spec, options=options)).schema
    return replace(schema, format=JSON_ARRAY) if schema.format == JSON_LINES else schema


def _require_end(cutter: Cutter) -> None:
    """Refuse a file unless all that is left of it is the array's closing bracket, and blanks."""
    require(
        cutter.waiting.startswith(b"]"),
        f"{cutter.name}, record {cutter.next_record}: a }} has no {{ before it",
    )
    cutter.skip(1)
    while cutter.waiting or cutter.read_more():
        if cutter.waiting.strip():
            raise _text_after_end(cutter)
        cutter.skip(len(cutter.waiting))


def _text_after_end(cutter: Cutter) -> InputError:
    return InputError(
        f"{cutter.name}: more text follows the JSON array; a file holds one array, or else an object a line"
    )
