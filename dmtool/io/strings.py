"""Many strings as spans of one buffer, so that no Python object is made until one is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of
from dmtool.kernels.bits import PADDING
from dmtool.kernels.hashing import factorise, hash_spans
from dmtool.kernels.jit import read_only
from dmtool.kernels.tables import NO_SEPARATOR, count_bytes, find_first_cells, split_cells, undouble_quotes
from dmtool.kernels.text import LF, join_rows, join_spans


@dataclass(frozen=True)
class Strings:
    """A sequence of strings. String i is `data[starts[i] : ends[i]]`, so strings may overlap or lie in any order.

    Attributes:
        data: UTF-8 bytes, and then the `PADDING` spare bytes that kernels need.
        starts: Where each string starts.
        ends: Where each string ends.
    """

    data: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        """Encode Python strings. A lone surrogate has no UTF-8, and becomes a backslash escape."""
        encoded = [string.encode(errors="backslashreplace") for string in strings]
        return cls.at(padded(b"".join(encoded)), offsets_of(list(map(len, encoded))))

    @classmethod
    def at(cls, data: Array, offsets: Array) -> "Strings":
        """Return the strings that lie end to end in padded text, at these offsets."""
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def empty(cls, count: int) -> "Strings":
        """Return so many empty strings."""
        return cls.at(padded(b""), np.zeros(count + 1, np.int64))

    @classmethod
    def side_by_side(cls, columns: Sequence["Strings"], marks: Sequence[str] = ()) -> "Strings":
        """Join each row of some equally long columns into one string. The results lie end to end.

        Args:
            columns: The columns.
            marks: The text to put before each column, and then the text to put after the last. By default there is
                none. For tab-separated lines of two columns, give ["", "\\t", "\\n"].
        """
        mark_strings = cls.of(marks or [""] * (len(columns) + 1))
        mark_offsets = offsets_of(mark_strings.lengths)
        # The kernel takes one buffer, which has the marks and then each column's data, shifted by all before it.
        buffers = [mark_strings.data, *(column.data for column in columns)]
        column_shifts = offsets_of(list(map(len, buffers)))[1:-1]
        spans = np.array([(column.starts, column.ends) for column in columns])

        cell_bytes = spans[:, 1].sum() - spans[:, 0].sum()
        mark_bytes = len(columns[0]) * mark_offsets[-1]
        joined = np.empty(cell_bytes + mark_bytes + PADDING, np.uint8)
        offsets = join_rows(np.concatenate(buffers), spans, column_shifts, mark_offsets, joined)
        return cls.at(joined, offsets)

    @classmethod
    def separated(cls, columns: Sequence["Strings"], separator: str) -> "Strings":
        """Join each row of at least one equally long columns, with a separator between their values."""
        if len(columns) == 1:
            return columns[0]
        return cls.side_by_side(columns, ["", *[separator] * (len(columns) - 1), ""])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Array | slice) -> "Strings":
        """Select strings by a mask, by their places or by a slice. They share this buffer."""
        return Strings(self.data, self.starts[which], self.ends[which])

    @property
    def lengths(self) -> Array:
        """The length of each string in bytes."""
        return self.ends - self.starts

    @property
    def spans(self) -> tuple[Array, Array, Array]:
        """The data, starts and ends, for a kernel. They are contiguous and read-only, so it is compiled only once."""
        return _for_kernel(self.data), _for_kernel(self.starts), _for_kernel(self.ends)

    def raw(self, index: Any) -> bytes:
        """Return the bytes of one string."""
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def tolist(self) -> list[str]:
        """Decode all the strings."""
        view = self.data.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [str(view[start:end], "utf-8") for start, end in spans]

    def hashes(self) -> Array:
        """Return the uint64 hash of each string's bytes."""
        return hash_spans(*self.spans)

    def exact_hashes(self) -> Array:
        """Return a hash for each string that also tells apart those that differ only in NULs at their ends."""
        return self.hashes() + self.lengths.astype(np.uint64)

    def count(self, lowest: int, highest: int | None = None) -> Array:
        """Return how often each string has the byte `lowest`, or any byte from `lowest` to `highest`."""
        return count_bytes(*self.spans, lowest, lowest if highest is None else highest)

    def categories(self) -> tuple[list[str], Array]:
        """Return the distinct strings in the order in which they first occur, and each string's place among them."""
        first_places, codes = factorise(self.exact_hashes())
        return self[first_places].tolist(), codes

    def packed(self) -> "Strings":
        """Return a copy in which the strings lie end to end, in a buffer of their own."""
        offsets = offsets_of(self.lengths)
        joined = np.empty(offsets[-1] + PADDING, np.uint8)
        join_spans(*self.spans, joined)
        return Strings.at(joined, offsets)

    def joined(self) -> Array:
        """Return the bytes of all the strings, end to end and without padding."""
        return self.packed().data[:-PADDING]

    def replaced(self, places: Array, others: "Strings") -> "Strings":
        """Return these strings with the others at the given places. Both buffers are copied whole."""
        if not len(places):
            return self
        starts = self.starts.copy()
        ends = self.ends.copy()
        starts[places] = others.starts + len(self.data)
        ends[places] = others.ends + len(self.data)
        return Strings(np.concatenate([self.data, others.data]), starts, ends)

    def split(self, separators: Array | int) -> tuple[Array, "Strings"]:
        """Split each string into cells, as a line of CSV is.

        Args:
            separators: The byte between cells, either for all the strings or for each.

        Returns:
            The offsets of each string's cells, and all the cells without their quotes.
        """
        # In this copy a line feed follows each string, so that no string starts right after another's quote.
        lines = Strings(self.data, self.starts, self.ends + 1).packed()
        lines.data[lines.ends - 1] = LF
        strings = Strings(lines.data, lines.starts, lines.ends - 1)
        offsets, cells = split_cells(*strings.spans, np.full(len(self), separators, np.int64))
        return offsets, Strings(strings.data, cells[:, 0], cells[:, 1]).unquoted()

    def first_cells(self, separator: int) -> tuple["Strings", "Strings"]:
        """Return each string's first cell, and the rest of the string after that cell's separator."""
        starts, ends, rest_starts = find_first_cells(*self.spans, separator)
        return Strings(self.data, starts, ends), Strings(self.data, rest_starts, self.ends)

    def unquoted(self) -> "Strings":
        """Undo the doubling of quotes in cells that the tokeniser has found. This changes their buffer."""
        _, starts, ends = self.spans
        return Strings(self.data, self.starts, undouble_quotes(self.data, starts, ends))

    def store(self, scratch: Scratch) -> "StoredStrings":
        """Save the strings in scratch."""
        data, lengths = scratch.store(self.joined(), self.lengths.astype(np.int32))
        return StoredStrings(data, lengths)


@dataclass(frozen=True)
class StoredStrings:
    """The strings that one task has saved: their bytes end to end, and the length of each."""

    data: Stored
    lengths: Stored

    def __len__(self) -> int:
        return len(self.lengths)


@dataclass(frozen=True)
class StringTable:
    """The strings of all the tasks in one padded buffer in scratch, where any later task can look them up."""

    data: Stored
    offsets: Stored

    @classmethod
    def of(cls, engine: Engine, parts: Sequence[StoredStrings]) -> "StringTable":
        """Join what the tasks have saved, in this order."""
        lengths = engine.concatenate([part.lengths for part in parts], np.int32)
        data = engine.concatenate([part.data for part in parts], np.uint8, PADDING)
        (offsets,) = engine.scratch.store(offsets_of(lengths.load()))
        return cls(data, offsets)

    def load(self) -> Strings:
        """Map the strings into memory."""
        return Strings.at(self.data.load(), self.offsets.load())


class Numbering(dict[str, int]):
    """A dict that gives each new name the next number, from 0, when that name is first looked up."""

    def __missing__(self, name: str) -> int:
        number = len(self)
        self[name] = number
        return number

    def of(self, names: Iterable[str]) -> Array:
        """Return the number of each name, as int32."""
        return np.array([self[name] for name in names], np.int32)


def padded(text: bytes) -> Array:
    """Return a writable copy of a text, followed by the spare bytes that kernels need."""
    return np.frombuffer(bytearray().join([text, bytes(PADDING)]), np.uint8)


def separator_byte(separator: str) -> int:
    """Return a separator as the tokeniser takes it. An empty one makes each line a single cell."""
    return ord(separator) if separator else NO_SEPARATOR


def _for_kernel(array: Array) -> Array:
    return read_only(np.ascontiguousarray(array))
