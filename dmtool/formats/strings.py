"""Many short strings as two arrays, so that no Python object is made until one is needed."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dmtool.kernels.bits import PADDING
from dmtool.kernels.hashing import encode, hash_spans
from dmtool.kernels.text import join_spans
from dmtool.storage import Array, Scratch, Stored, offsets_of


@dataclass(frozen=True)
class Strings:
    data: Array
    offsets: Array

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        return cls.of_bytes([string.encode(errors="backslashreplace") for string in strings])

    @classmethod
    def of_bytes(cls, encoded: list[bytes]) -> "Strings":
        return cls(np.frombuffer(bytearray().join(encoded), np.uint8), offsets_of(list(map(len, encoded))))

    @classmethod
    def from_spans(cls, data: Array, starts: Array, ends: Array) -> "Strings":
        return cls(join_spans(data, starts, ends), offsets_of(ends - starts))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def hashes(self) -> Array:
        return hash_spans(np.pad(self.data, (0, PADDING)), self.offsets[:-1], self.offsets[1:])

    def select(self, which: Array) -> "Strings":
        return Strings.from_spans(self.data, self.offsets[which], self.offsets[which + 1])

    def take(self, which: Array) -> list[str]:
        chosen = self.select(which)
        joined = chosen.data.tobytes()
        return [joined[start:end].decode() for start, end in itertools.pairwise(chosen.offsets.tolist())]

    def categories(self) -> tuple[list[str], Array]:
        """The distinct strings as they first occur, and which of them each one is."""
        firsts, codes = encode(self.hashes())
        return self.take(firsts), codes

    def store(self, scratch: Scratch) -> "StoredStrings":
        return StoredStrings(*scratch.store(self.data, np.diff(self.offsets).astype(np.int32)))

    @classmethod
    def joined(cls, scratch: Scratch, parts: Sequence["StoredStrings"]) -> "Strings":
        data = scratch.concatenate([part.data for part in parts], np.uint8)
        lengths = scratch.concatenate([part.lengths for part in parts], np.int32)
        return cls(data.load(), offsets_of(lengths.load()))


@dataclass(frozen=True)
class StoredStrings:
    data: Stored
    lengths: Stored


class Numbering(dict[str, int]):
    """Numbers names as they come."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]
