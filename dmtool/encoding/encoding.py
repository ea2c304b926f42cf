"""What was learnt of a table's columns, and the features that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.encoding.terms import Terms, Vocabulary
from dmtool.engine import Array, SparseRows, offsets_of
from dmtool.io import Strings
from dmtool.io.schema import NUMBERS, TEXTS
from dmtool.io.strings import padded


@dataclass(frozen=True)
class Encoding:
    """The features are the numbers, then the flags on their gaps, then each other column's terms."""

    kinds: str  # A letter for each column: NUMBERS, CATEGORIES or TEXTS.
    fills: Array  # For each column of numbers, what stands in for a gap.
    flagged: Array  # Those of them that had gaps in training.
    vocabularies: Sequence[Vocabulary] = ()
    is_sparse: bool = False  # Then the features count from 1, and every row has all the numbers, zeros too.

    @property
    def width(self) -> int:
        return len(self.fills) + len(self.flagged) + sum(map(len, self.vocabularies))

    @property
    def is_plain(self) -> bool:
        """Whether the features are just the columns of numbers."""
        return self.width == len(self.fills)

    def apply(self, numbers: Array, terms: Sequence[Terms]) -> Array | SparseRows:
        is_gap, count = np.isnan(numbers), len(numbers)
        numbers = np.where(is_gap, self.fills.astype(numbers.dtype), numbers)
        if self.is_plain:
            return numbers
        rows, flags = np.nonzero(is_gap[:, self.flagged])
        parts, first = (
            [(rows, len(self.fills) + flags, np.ones(len(rows)))],
            len(self.fills) + len(self.flagged),
        )
        for vocabulary, own in zip(self.vocabularies, terms, strict=True):
            rows, features, values = vocabulary.features(own)
            parts.append((rows, first + features, values))
            first += len(vocabulary)
        rows, features, values = map(np.concatenate, zip(*parts, strict=True))
        if not self.is_sparse:
            table = np.zeros((count, self.width))
            table[:, : len(self.fills)], table[rows, features] = numbers, values
            return table
        every_row, every_number = np.indices(numbers.shape).reshape(2, -1)
        rows, features = np.append(every_row, rows), np.append(every_number, features)
        order = (rows << 32 | features).argsort()
        offsets = offsets_of(np.bincount(rows, minlength=count))
        return SparseRows(np.append(numbers, values)[order], (features[order] + 1).astype(np.int32), offsets)

    def decode(self, rows: Array | SparseRows, columns: Sequence[str]) -> dict[str, Any]:
        """Each column's cells, as far as the features tell them. Text and unused columns are left out."""
        table = rows if isinstance(rows, np.ndarray) else rows.to_scipy(self.width + 1)[:, 1:]
        numbers, first, cells = iter(range(len(self.fills))), len(self.fills) + len(self.flagged), {}
        vocabularies, flags = (
            iter(self.vocabularies),
            dict(zip(self.flagged, range(len(self.fills), first), strict=True)),
        )
        dense = table[:, :first] if isinstance(table, np.ndarray) else table[:, :first].toarray()
        for name, kind in zip(columns, self.kinds, strict=True):
            if kind == NUMBERS:
                values: Any = dense[:, number := next(numbers)]
                cells[name] = (
                    np.ma.array(values, mask=dense[:, flags[number]]).tolist() if number in flags else values
                )
                continue
            vocabulary = next(vocabularies)
            if len(vocabulary) and kind != TEXTS:
                places = table[:, first : first + len(vocabulary)] @ np.arange(1, len(vocabulary) + 1)
                cells[name] = Strings.of(["", *vocabulary.names.tolist()])[places.astype(int)]
            first += len(vocabulary)
        return cells

    def feature_names(self, columns: Sequence[str]) -> list[str]:
        """Such as `age`, `age is missing`, `city=Oslo` and `text:hello`."""
        numbers = [name for name, kind in zip(columns, self.kinds, strict=True) if kind == NUMBERS]
        others = [(name, kind) for name, kind in zip(columns, self.kinds, strict=True) if kind != NUMBERS]
        names = numbers + [f"{numbers[column]} is missing" for column in self.flagged]
        for (name, kind), vocabulary in zip(others, self.vocabularies, strict=True):
            mark = ":" if kind == TEXTS else "="
            names += [
                f"{name}{mark}{term}" if term else f"{name} is missing" for term in vocabulary.names.tolist()
            ]
        return names

    def saved(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        """As JSON and arrays."""
        arrays: dict[str, Array | None] = {"fills": self.fills, "flagged": self.flagged}
        for number, own in enumerate(self.vocabularies):
            parts = {
                "hashes": own.hashes,
                "names": own.names.joined(),
                "lengths": own.names.lengths,
                "idf": own.idf,
            }
            arrays |= {f"terms_{number}_{name}": array for name, array in parts.items()}
        return {"kinds": self.kinds, "is_sparse": self.is_sparse}, arrays

    @classmethod
    def of_saved(cls, about: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Encoding":
        vocabularies = []
        for number in range(len(about["kinds"].replace(NUMBERS, ""))):
            hashes, names, lengths = (
                arrays[f"terms_{number}_{name}"] for name in ("hashes", "names", "lengths")
            )
            spellings = Strings.at(padded(names.tobytes()), offsets_of(lengths))
            vocabularies.append(Vocabulary(hashes, spellings, arrays.get(f"terms_{number}_idf")))
        return cls(about["kinds"], arrays["fills"], arrays["flagged"], vocabularies, about["is_sparse"])
