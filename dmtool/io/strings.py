"""Many strings as spans of one buffer, so that no Python object is made until one is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of
from dmtool.kernels.bits import PADDING
from dmtool.kernels.hashing import encode, hash_spans
from dmtool.kernels.jit import read_only
from dmtool.kernels.tables import NO_SEPARATOR, count_bytes, find_first_cells, split_cells, undouble_quotes
from dmtool.kernels.text import LF, join_rows, join_spans


@dataclass(frozen=True)
class Strings:
    data: Array  # UTF-8, and then the padding that kernels need.
    starts: Array
    ends: Array

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        encoded = [string.encode(errors="backslashreplace") for string in strings]
        return cls.at(padded(b"".join(encoded)), offsets_of(list(map(len, encoded))))

    @classmethod
    def at(cls, data: Array, offsets: Array) -> "Strings":
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def empty(cls, count: int) -> "Strings":
        return cls.at(padded(b""), np.zeros(count + 1, np.int64))

    @classmethod
    def side_by_side(cls, columns: Sequence["Strings"], marks: Sequence[str] = ()) -> "Strings":
        """Joins each row's strings. `marks` go before each of them, and the last after all."""
        fixed = cls.of(marks or [""] * (len(columns) + 1))
        buffers, spans = (
            [part.data for part in (fixed, *columns)],
            np.array([(c.starts, c.ends) for c in columns]),
        )
        joined = np.empty(
            spans[:, 1].sum() - spans[:, 0].sum() + spans.shape[2] * fixed.ends[-1] + PADDING, np.uint8
        )
        shifts = offsets_of(list(map(len, buffers)))[1:-1]
        return cls.at(
            joined, join_rows(np.concatenate(buffers), spans, shifts, offsets_of(fixed.lengths), joined)
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Array | slice) -> "Strings":
        return Strings(self.data, self.starts[which], self.ends[which])

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    @property
    def spans(self) -> tuple[Array, Array, Array]:
        """As kernels take them: always of one type, so that each is compiled once."""
        data, starts, ends = (read_only(np.ascontiguousarray(a)) for a in (self.data, self.starts, self.ends))
        return data, starts, ends

    def raw(self, index: Any) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def tolist(self) -> list[str]:
        view = self.data.data
        return [
            str(view[start:end], "utf-8")
            for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        ]

    def hashes(self) -> Array:
        return hash_spans(*self.spans)

    def count(self, lowest: int, highest: int | None = None) -> Array:
        """How often each string has this byte, or bytes of this range."""
        return count_bytes(*self.spans, lowest, lowest if highest is None else highest)

    def categories(self) -> tuple[list[str], Array]:
        """The distinct strings as they first occur, and which of them each one is."""
        firsts, codes = encode(self.hashes())
        return self[firsts].tolist(), codes

    def packed(self) -> "Strings":
        """End to end, in a buffer of their own."""
        offsets = offsets_of(self.lengths)
        joined = np.empty(offsets[-1] + PADDING, np.uint8)
        join_spans(*self.spans, joined)
        return Strings.at(joined, offsets)

    def replaced(self, places: Array, others: "Strings") -> "Strings":
        if not len(places):
            return self
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[places], ends[places] = others.starts + len(self.data), others.ends + len(self.data)
        return Strings(np.concatenate([self.data, others.data]), starts, ends)

    def joined(self) -> Array:
        return self.packed().data[:-PADDING]

    def split(self, separators: Array | int) -> tuple[Array, "Strings"]:
        """Each string's offset among the cells, and the cells without their quotes."""
        # In this copy a line feed follows each string, so that no string starts right after another's quote.
        lines = Strings(self.data, self.starts, self.ends + 1).packed()
        lines.data[lines.ends - 1] = LF
        strings = Strings(lines.data, lines.starts, lines.ends - 1)
        offsets, cells = split_cells(*strings.spans, np.full(len(self), separators, np.int64))
        return offsets, Strings(strings.data, cells[:, 0], cells[:, 1]).unquoted()

    def first_cells(self, separator: int) -> tuple["Strings", "Strings"]:
        """Each string's first cell, and its rest."""
        starts, ends, rests = find_first_cells(*self.spans, separator)
        return Strings(self.data, starts, ends), Strings(self.data, rests, self.ends)

    def unquoted(self) -> "Strings":
        """For cells that the tokeniser found. It changes their buffer."""
        return Strings(self.data, self.starts, undouble_quotes(self.data, *self.spans[1:]))

    def store(self, scratch: Scratch) -> "StoredStrings":
        return StoredStrings(*scratch.store(self.joined(), self.lengths.astype(np.int32)))


@dataclass(frozen=True)
class StoredStrings:
    """One task's strings."""

    data: Stored
    lengths: Stored

    def __len__(self) -> int:
        return len(self.lengths)


@dataclass(frozen=True)
class StringTable:
    """All the tasks' strings, for any task to look up."""

    data: Stored
    offsets: Stored

    @classmethod
    def of(cls, engine: Engine, parts: Sequence[StoredStrings]) -> "StringTable":
        lengths = engine.concatenate([part.lengths for part in parts], np.int32)
        data = engine.concatenate([part.data for part in parts], np.uint8, PADDING)
        return cls(data, engine.scratch.store(offsets_of(lengths.load()))[0])

    def load(self) -> Strings:
        return Strings.at(self.data.load(), self.offsets.load())


class Numbering(dict[str, int]):
    """Numbers names as they come."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]

    def of(self, names: Iterable[str]) -> Array:
        return np.array([self[name] for name in names], np.int32)


def padded(text: bytes) -> Array:
    return np.frombuffer(bytearray().join([text, bytes(PADDING)]), np.uint8)


def separator_byte(separator: str) -> int:
    return ord(separator) if separator else NO_SEPARATOR
