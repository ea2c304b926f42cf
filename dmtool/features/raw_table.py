"""A table that has been read but not yet encoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from dmtool.engine import Array, Matrix, Stored, offsets_of
from dmtool.features.dates import DateForm
from dmtool.features.kinds import term_kinds
from dmtool.features.mappers import StoredBatch
from dmtool.features.terms import Terms
from dmtool.features.text.counting import StoredTexts
from dmtool.io.schema import NUMBERS, TEXTS


@dataclass(frozen=True)
class RawTable:
    """A table's batches before they are encoded. `features/kinds.py` says how its columns are counted.

    Attributes:
        batches: The cells.
        kinds: A letter for the kind of each feature column.
        dates: For each feature column whose numbers are dates, how it writes them.
    """

    batches: Sequence[StoredBatch]
    kinds: str
    dates: Mapping[int, DateForm] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return sum(len(batch) for batch in self.batches)

    @property
    def numbers(self) -> Matrix:
        """The columns of numbers, with NaN for gaps and words."""
        return Matrix.of((cast(Stored, batch.rows) for batch in self.batches), self.kinds.count(NUMBERS))

    def texts(self, place: int, masks: Sequence[Array | None]) -> list[StoredTexts]:
        """Return the rows that the masks select of the column of text at this place."""
        return [
            StoredTexts(batch.terms[place], np.arange(len(batch)) if mask is None else np.flatnonzero(mask))
            for batch, mask in zip(self.batches, masks, strict=True)
        ]

    def words(self, feature: int, masks: Sequence[Array | None]) -> list[Terms | None]:
        """Return each batch's words in a column of numbers, in the masks' rows, or None if it has none."""
        return [
            batch.words[feature].load().where(mask) if feature in batch.words else None
            for batch, mask in zip(self.batches, masks, strict=True)
        ]

    @property
    def text_places(self) -> list[int]:
        """The place of each column of text."""
        return [place for place, kind in enumerate(term_kinds(self.kinds)) if kind == TEXTS]

    def text_bytes(self) -> int:
        """Return how many bytes all the columns of text have."""
        places = self.text_places
        return sum(int(batch.terms[place].load().lengths.sum()) for batch in self.batches for place in places)

    def masks_of(self, rows: Array | None) -> Sequence[Array | None]:
        """Return a mask for each batch of which of its rows are among these. As `rows` or a mask, None means all."""
        if rows is None or len(rows) == self.row_count:
            return [None] * len(self.batches)
        is_meant = np.zeros(self.row_count, bool)
        is_meant[rows] = True
        batch_offsets = offsets_of([len(batch) for batch in self.batches])
        return np.split(is_meant, batch_offsets[1:-1])
