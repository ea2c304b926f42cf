"""Many short strings as two arrays, so that no Python object is made until one is needed."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dmtool.kernels.bits import PADDING
from dmtool.kernels.hashing import hash_spans
from dmtool.kernels.text import join_spans
from dmtool.storage import Array, offsets_of


@dataclass(frozen=True)
class Strings:
    data: Array
    offsets: Array

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        encoded = [string.encode() for string in strings]
        return cls(np.frombuffer(bytearray().join(encoded), np.uint8), offsets_of(list(map(len, encoded))))

    @classmethod
    def from_spans(cls, data: Array, starts: Array, ends: Array) -> "Strings":
        return cls(join_spans(data, starts, ends), offsets_of(ends - starts))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def hashes(self) -> Array:
        return hash_spans(np.pad(self.data, (0, PADDING)), self.offsets[:-1], self.offsets[1:])

    def take(self, which: Array) -> list[str]:
        starts, ends = self.offsets[which], self.offsets[which + 1]
        joined = join_spans(self.data, starts, ends).tobytes()
        return [joined[a:b].decode() for a, b in itertools.pairwise(offsets_of(ends - starts).tolist())]
