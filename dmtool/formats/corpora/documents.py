"""What every corpus reader makes of a piece of its input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.formats.columns import Header
from dmtool.formats.lines import Tally
from dmtool.formats.strings import Strings
from dmtool.kernels.bits import PADDING
from dmtool.storage import Array


@dataclass(frozen=True)
class Spans:
    data: Array  # With padding at its end.
    starts: Array
    ends: Array

    def __getitem__(self, which: Array) -> "Spans":
        return Spans(self.data, self.starts[which], self.ends[which])

    @classmethod
    def of(cls, strings: Strings) -> "Spans":
        return cls(
            np.pad(strings.data, (0, PADDING)), strings.offsets[:-1].copy(), strings.offsets[1:].copy()
        )

    def strings(self) -> Strings:
        return Strings.from_spans(self.data, self.starts, self.ends)


@dataclass(frozen=True)
class Documents:
    texts: Spans
    ids: Strings  # An empty one stands for the record's position.
    numbers: Array  # Where each stands in its piece.
    tally: Tally


@dataclass(frozen=True)
class Collection:
    """One input. `read(piece, numbers)` gives a piece's documents, or with numbers only those."""

    kind: str
    name: str
    pieces: Iterable[Any]
    read: Callable[[Any, Array | None], Documents]
    records: Callable[[Any, Array], Spans] | None = None  # The same as they came, in a text format.
    heading: bytes = b""  # What comes before them.
    separator: str = " "  # Between shingles.
    path: str = ""


@dataclass(frozen=True)
class Fields:
    text: str | None = None
    id: str | None = None

    def find(self, header: Header) -> tuple[int, int | None]:
        ids = [header.find(self.id, "--id-field")] if self.id else header.named("id")
        return header.find(self.text or "text", "--text-field"), ids[0] if ids else None
